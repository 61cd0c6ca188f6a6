"""The suite for `verify` and `sync`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from contenders import RELEASE, WORKERS, add_files, floor, scratch_folder
from lakes import MEDIUM
from measure import Contender, Sample, Stopwatch, execute
from suite import Row, slower, suite


def _command(warehouse: Path, *words: Path | str, expected: Mapping[str, object]) -> Sample:
    """One command on `db.t`, whose summary must hold `expected`."""
    flags = ["--table", "db.t", "--json", "--warehouse", warehouse, "--workers", WORKERS]
    sample = execute([RELEASE / "bergflow", *words, *flags])
    summary = json.loads(sample.stdout)
    if {key: summary[key] for key in expected} != expected:
        raise RuntimeError(f"expected {expected} from {words[0]}: {sample.stdout}")
    return sample


@suite
def maintenance(watch: Stopwatch) -> Iterator[Row]:
    """a table of 100,000 files: verifying it, and a sync with nothing to do"""
    lake = MEDIUM.path()
    sound = {"files_checked": MEDIUM.files, "findings": []}
    in_step = {"files_skipped": MEDIUM.files, "files_removed": 0, "snapshots": []}
    with scratch_folder() as warehouse:
        add_files(lake, warehouse, MEDIUM.files)
        verify, sync, least = watch.race(
            Contender("Verify", lambda: _command(warehouse, "verify", expected=sound)),
            Contender("Sync", lambda: _command(warehouse, "sync", lake, expected=in_step)),
            floor(MEDIUM),
        )
    yield slower("`verify` of 100,000 files", verify, least, "the floor", at_most=10)
    yield slower("`sync` of 100,000 files, nothing to do", sync, least, "the floor", at_most=4)
