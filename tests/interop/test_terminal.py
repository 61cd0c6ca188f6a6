"""What a person sees: the summary, exit codes and the progress bar."""

import json
import os
import pty
import re
import select
import sqlite3
import subprocess
import termios
from contextlib import closing

from harness import EVOLVE, ID, local, names


def test_the_summary_gives_counts_changes_rejections_and_the_metadata(job):
    job.create([ID])
    for n in range(13):
        job.parquet(f"good{n}.parquet", {"id": [1, 2, 3], "email": ["x"] * 3})
    for n in range(57):
        job.path(f"bad{n}.parquet").touch()
    text = job.run(*EVOLVE, "--errors", job.root / "errors.jsonl").stdout
    assert [word for word in ("db.t", "13", "39", "57", "email") if not names(text, word)] == []
    assert 0 < len(re.findall(r"bad\d+\.parquet", text)) < 57, "examples, not every file"
    assert local(job.table().metadata_location).name in text


def test_exit_code_3_still_commits_the_good_files(job):
    job.parquet("good.parquet", {"id": [1]})
    job.path("bad.parquet").touch()
    done = job.run("--json", code=3)
    summary = json.loads(done.stdout)
    assert (summary["files_added"], summary["files_failed"]) == (1, 1)
    assert "bad.parquet" in done.stderr
    assert set(job.files()) == {"good.parquet"}


def test_a_dry_run_with_rejections_exits_with_0(job):
    job.parquet("good.parquet", {"id": [1]})
    job.path("bad.parquet").touch()
    done = job.run("--dry-run")
    assert "bad.parquet" in done.stdout + done.stderr


def test_an_error_file_that_cannot_be_written_stops_the_run_before_a_commit(job):
    job.create([ID])
    job.parquet("good.parquet", {"id": [1]})
    job.path("bad.parquet").touch()
    command = job.command("--errors", job.lake / "good.parquet" / "rejected.jsonl")
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode in (1, 2) and "rejected.jsonl" in done.stderr
    assert job.table().snapshots() == []


def test_a_failure_to_write_manifests_exits_with_1_and_commits_nothing(job):
    job.parquet("a.parquet", {"id": [1]})
    job.add()
    job.parquet("b.parquet", {"id": [2]})
    obstacle = job.root / "obstacle"
    obstacle.write_text("a file, where the table's folder should be")
    job.edit_metadata(lambda metadata: metadata.update(location=f"file://{obstacle}"))
    run = job.add("--workers", 4, code=1)
    assert (run.rows, "obstacle" in run.stderr) == ([], True)
    assert set(job.files()) == {"a.parquet"}


def test_no_progress_is_drawn_into_a_pipe(job):
    job.parquet("a.parquet", {"id": [1]})
    done = subprocess.run(job.command(), capture_output=True, check=True, timeout=120)
    assert not re.search(b"[\r\x1b]", done.stdout + done.stderr)


def read_until(screen, pattern):
    """What appears on a terminal until the pattern does, or until it closes or falls silent."""
    seen = b""
    while not re.search(pattern, seen) and select.select([screen], [], [], 60)[0]:
        try:
            chunk = os.read(screen, 4096)
        except OSError:  # how Linux reports that the other side has closed
            break
        if not chunk:
            break
        seen += chunk
    return seen


def test_a_terminal_gets_a_progress_bar_and_stdout_stays_clean(job):
    job.create([ID])
    for n in range(37):
        job.parquet(f"{n}.parquet", {"id": [n]})
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    files_and_rate = rb"\b37\b[^\r\n]*/s|/s[^\r\n]*\b37\b"
    # Holding the catalog's write lock keeps the run alive until its bar has been drawn.
    with closing(sqlite3.connect(job.warehouse / "catalog.db")) as catalog:
        catalog.execute("BEGIN IMMEDIATE")
        environment = {**os.environ, "TERM": "xterm"}
        importer = subprocess.Popen(
            job.command("--json"), stdout=subprocess.PIPE, stderr=terminal, env=environment
        )
        os.close(terminal)
        drawn = read_until(screen, files_and_rate)
    read_until(screen, rb"(?!)")
    os.close(screen)
    stdout, _ = importer.communicate(timeout=120)
    assert re.search(files_and_rate, drawn), drawn
    assert json.loads(stdout)["files_added"] == 37
