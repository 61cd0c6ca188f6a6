"""scripts/local-cluster."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from background import (
    WATCH,
    total,
)
from clusters import SOON, fill, shares

LOCAL_CLUSTER = Path(__file__).parents[2] / "scripts" / "local-cluster"


@pytest.fixture
def local_cluster(runs):
    """Starts the script, which must be signalled, not killed, to take its processes with it."""

    def start(count, command, **options):
        return runs.start([LOCAL_CLUSTER, count, *command[1:]], secret="", **options)

    yield start
    for script in runs.started:
        for _ in range(2):
            script.terminate()
            with suppress(subprocess.TimeoutExpired):
                script.wait(SOON)


def test_local_cluster_runs_a_job_whose_paths_are_piped_in(job, runs, local_cluster):
    paths = fill(job, 60)
    command = runs.command("--files-from", "-", "--snapshot-properties", "by=a b", inputs=[])
    script = local_cluster(3, command, stdin=subprocess.PIPE)
    script.communicate("".join(f"{path}\n" for path in paths).encode(), timeout=60)
    run = runs.result(script)
    assert (run.counts, len(shares(run, "numFootersRead"))) == ((60, 0, 0), 3)
    assert job.table().current_snapshot().summary["by"] == "a b"


def test_local_cluster_returns_the_exit_code_of_process_0(job, local_cluster):
    fill(job, 3)
    job.path("torn.parquet").touch()
    assert "torn.parquet" in local_cluster(2, job.command()).ends(3).log
    unreadable = job.command("--files-from", "absent")  # which only process 0 opens
    assert "absent" in local_cluster(2, unreadable).ends(2, within=SOON).log


@pytest.mark.parametrize("how", ["sigterm", "ctrl_c"])
def test_local_cluster_forwards_a_signal_once(job, runs, local_cluster, how):
    fill(job, 12)
    # Tests run in the background inherit an ignored SIGINT, which a shell cannot trap.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    script = local_cluster(2, runs.command(*WATCH), process_group=0, preexec_fn=heed)
    script.until(lambda: total(job) == 12)
    if how == "ctrl_c":
        os.killpg(script.pid, signal.SIGINT)  # as a terminal does
    else:
        script.terminate()
    assert json.loads(script.ends().out.read_text())["files_added"] == 12


@pytest.mark.parametrize("count", ["0", "two", "add-files"])
def test_local_cluster_explains_its_usage(job, local_cluster, count):
    assert "usage: scripts/local-cluster N" in local_cluster(count, job.command()).ends(2).log
