"""Hosts files and path lists, as people save them."""

import pytest
from background import (
    free_addresses,
)
from clusters import SOON
from harness import live_files

SAVED = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf_16_le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf_16_be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blank_lines": lambda text: ("\n" + text.replace("\n", "\n\n \t\n")).encode(),
    "spaces": lambda text: ("  " + text.replace("\n", " \t\u00a0\n  ")).encode(),
    "no_final_newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_hosts_file_and_a_path_list_as_people_save_them(job, runs, saved):
    names = ["données/été.parquet", "two words/a b.parquet", "日本/語.parquet", "#1/c.parquet"]
    paths = [job.parquet(name, {"id": [n]}) for n, name in enumerate(names)]
    job.parquet("unlisted.parquet", {"id": [9]})
    (job.root / "paths").write_bytes(SAVED[saved]("".join(f"{path}\n" for path in paths)))
    hosts = "# Zoë's machines\n" + "".join(f"{address}\n" for address in runs.hosts(2))
    (job.root / "saved-hosts").write_bytes(SAVED[saved](hosts))
    command = runs.command("--files-from", "paths", inputs=[])
    first = runs.start([*command, "--hosts", "saved-hosts", "--process", 0])
    run = runs.result(first, runs.join(command, 1))  # its hosts file is clean
    assert run.counts == (4, 0, 0)
    assert {f.file_path for f in live_files(job.table())} == {f"file://{path}" for path in paths}


def test_a_path_list_in_another_encoding_is_refused_and_not_misread(job):
    paths = [job.parquet(name, {"id": [1]}) for name in ("a.parquet", "été.parquet")]
    (job.root / "paths").write_bytes("".join(f"{path}\n" for path in paths).encode("cp1252"))
    stderr = job.run("--files-from", job.root / "paths", inputs=[], code=2).stderr
    assert "line 2" in stderr and "UTF-8" in stderr


@pytest.mark.parametrize(
    ("text", "process", "words"),
    [
        ("{0}\n127.0.0.1\n", 0, "`127.0.0.1` is not of the form host:port"),
        ("{0}\n127.0.0.1:70000\n", 0, "host:port"),
        ("{0}\n{0}\n", 0, "listed twice"),
        ("{0}\n{1}\n", 2, "numbered from 0"),
        ("\n# none yet\n", 0, "0 hosts"),
    ],
    ids=["no_port", "bad_port", "twice", "process_out_of_range", "empty"],
)
def test_a_bad_hosts_file_is_a_usage_error(job, runs, text, process, words):
    (job.root / "hosts").write_text(text.format(*free_addresses(2)))
    log = runs.join(runs.command(), process).ends(2, within=SOON).log
    assert "--hosts" in log and words in log
