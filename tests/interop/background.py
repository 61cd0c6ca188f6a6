"""Runs of the binary that go on while a test acts: watchers, and the processes of a cluster."""

import json
import os
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path

from harness import Run

PATIENCE = 60  # seconds; only a failing test waits this long
SECRET = "BERGFLOW_CLUSTER_SECRET"
WATCH = ["--watch", "--poll-seconds", 0.1, "--triggering-frequency-seconds", 1]


def free_addresses(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{probe.getsockname()[1]}" for probe in probes]


def scrape(address):
    """Metric -> value, or nothing while the port is closed."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://{address}/metrics", timeout=PATIENCE) as reply:
            lines = reply.read().decode().splitlines()
    except OSError:
        return {}
    return {name: int(n) for name, n in (line.split() for line in lines if line[0] != "#")}


def json_lines(path):
    """The whole lines of a file that may be missing or growing."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def arrive(job, name, rows):
    """Put a whole Parquet file in the lake at once."""
    return job.parquet(".staged", rows).rename(job.path(name))


def burst(job, folder, ids):
    """Put a folder of files in the lake at once, and return their names."""
    files = {job.parquet(f".burst/{n}.parquet", {"id": [n]}).name for n in ids}
    (job.lake / ".burst").rename(job.path(folder))
    return files


def total(job, name=None):
    """How many files the table's current snapshot says that it holds."""
    # Opening the catalog earlier would race with the run to create it.
    started = any(job.warehouse.rglob("*.metadata.json"))
    snapshot = started and job.exists(name) and job.table(name).current_snapshot()
    return int(snapshot.summary["total-data-files"]) if snapshot else 0


def history(job):
    """For each snapshot in order, the file names in each manifest that it added."""
    table = job.table()
    return [
        [
            [Path(entry.data_file.file_path).name for entry in m.fetch_manifest_entry(table.io)]
            for m in snapshot.manifests(table.io)
            if m.added_snapshot_id == snapshot.snapshot_id
        ]
        for snapshot in sorted(table.snapshots(), key=lambda snapshot: snapshot.sequence_number)
    ]


def commits(job):
    """For each snapshot in order, the names of the files that it added."""
    return [{name for manifest in added for name in manifest} for added in history(job)]


class Process(subprocess.Popen):
    """A process whose output goes to files, so that it can be read at any time."""

    def __init__(self, command, log, **options):
        self.out, self.err = log.with_suffix(".out"), log.with_suffix(".err")
        with self.out.open("w") as out, self.err.open("w") as err:
            super().__init__([str(word) for word in command], stdout=out, stderr=err, **options)

    @property
    def log(self):
        return self.err.read_text()

    def until(self, condition, pause=0.03):
        """Wait for something that this process must live to bring about."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.poll() is None, f"exited with {self.returncode}:\n{self.log}"
            assert time.monotonic() < deadline, f"still waiting:\n{self.log}"
            time.sleep(pause)

    def ends(self, code=0, within=PATIENCE):
        assert self.wait(within) == code, self.log
        assert "panicked" not in self.log
        return self

    def stop(self, how=signal.SIGTERM):
        self.send_signal(how)
        return self.ends()


class Background:
    """Starts processes in a job's folder, and kills those that are left when it is closed."""

    def __init__(self, job):
        self.job = job
        self.errors = job.root / "errors.jsonl"
        self.started = []

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()

    def start(self, command, secret="open sesame", **options):
        log = self.job.root / f"process{len(self.started)}"
        environment = {**os.environ, SECRET: secret}
        self.started.append(Process(command, log, cwd=self.job.root, env=environment, **options))
        return self.started[-1]

    def command(self, *flags, inputs=None):
        return self.job.command("--json", "--errors", self.errors, *flags, inputs=inputs)

    def watch(self, *flags, inputs=None):
        return self.start(self.command(*WATCH, *flags, inputs=inputs))

    def hosts(self, count):
        """Write the hosts file that `join` uses, and return its addresses."""
        addresses = free_addresses(count)
        (self.job.root / "hosts").write_text("".join(f"{address}\n" for address in addresses))
        return addresses

    def join(self, command, process, **options):
        return self.start([*command, "--hosts", "hosts", "--process", process], **options)

    def cluster(self, count, command):
        self.hosts(count)
        return [self.join(command, process) for process in range(count)]

    def rejected(self):
        """The names of the files in the error output so far, sorted, with any repeats."""
        return sorted(Path(row["file"]).name for row in json_lines(self.errors))

    def result(self, first, *others):
        """What a run reported, once all its processes have ended well."""
        for process in (first, *others):
            process.ends()
        assert [process.out.read_text() for process in others] == [""] * len(others)
        rows = json_lines(self.errors)
        messages = {Path(row["file"]).name: row["error"] for row in rows}
        return Run(0, first.log, json.loads(first.out.read_text()), messages, rows)
