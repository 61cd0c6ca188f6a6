"""`bergflow sync` makes a table follow a folder."""

import json
import os
import random
import shutil
import subprocess
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import EVOLVE, ID, audit, repeat, tree
from maintenance import (
    MASS_REMOVAL,
    REWRITE,
    SparkJob,
    changes,
    command,
    history,
    ids,
    live_paths,
    numbered,
    run,
    sync,
    verify,
)


def metadata(job):
    return job.table().metadata_location


@pytest.mark.usefixtures("each_worker_count")
@pytest.mark.parametrize("version", [1, 2, 3])
def test_additions_removals_and_changes_make_one_snapshot(job, version):
    gone, *_ = numbered(job, 1, 2, 3, 4, 5, folder="region=eu")
    assert changes(sync(job, "--table-properties", f"format-version={version}")) == (5, 0)
    before = history(job)
    gone.unlink()
    job.parquet("region=eu/2.parquet", {"id": [20, 21]})
    numbered(job, 6, folder="region=us")
    sources = tree(job.lake)

    synced = sync(job)
    assert changes(synced) == (2, 2)
    assert (synced.summary["records_added"], synced.rows) == (3, [])
    assert history(job) == [synced.summary["snapshots"][0]["snapshot_id"], *before]
    assert job.table().current_snapshot().summary.operation.value == "overwrite"
    assert (ids(job), audit(job.table())) == ([3, 4, 5, 6, 20, 21], [])
    assert ids(job, "region = 'eu' AND id > 5") == [20, 21]
    assert tree(job.lake) == sources
    assert verify(job).findings == []


def test_nothing_to_do_reads_no_footer_and_commits_nothing(job):
    for path in numbered(job, 1, 2):
        os.utime(path, (time.time() - 86_400,) * 2)
    job.add()
    before = metadata(job)
    synced = sync(job)
    assert (changes(synced), synced.counts) == ((0, 0), (0, 2, 0))
    assert (synced.counter("numFootersRead"), metadata(job)) == (0, before)


def test_a_change_that_keeps_the_size_is_found_by_its_footer(job):
    path, *_ = numbered(job, 1, 2, 3)
    sync(job)
    size = path.stat().st_size
    assert job.parquet(path.name, {"id": [9]}).stat().st_size == size
    numbered(job, 4)
    job.add()  # a later commit does not hide the change
    assert changes(sync(job)) == (1, 1)
    assert (ids(job, "id > 3"), audit(job.table())) == ([4, 9], [])
    assert changes(sync(job)) == (0, 0)


def test_another_size_is_a_change_whatever_the_file_s_date(job):
    path, *_ = numbered(job, 1, 2, 3)
    sync(job)
    os.utime(job.parquet(path.name, {"id": [8, 9]}), (10**9, 10**9))
    assert changes(sync(job)) == (1, 1)
    assert ids(job) == [2, 3, 8, 9]


@pytest.mark.parametrize("writer", ["bergflow", "pyiceberg"])
def test_a_file_that_was_only_touched_is_not_a_change(job, writer):
    rows = {"id": [1], "name": ["a long name " * 9], "score": [0.5]}
    path = job.parquet("a.parquet", rows)
    if writer == "bergflow":
        job.add()
    else:
        job.create(pa.table(rows).schema).add_files([str(path)])
    before = metadata(job)
    os.utime(path, (time.time() + 60,) * 2)
    assert (changes(sync(job)), metadata(job)) == ((0, 0), before)


@pytest.mark.parametrize("mode", ["truncate(4)", "full"])
def test_another_metrics_mode_does_not_make_a_file_look_changed(job, mode):
    path = job.parquet("a.parquet", {"name": ["a long name " * 3, "the last name " * 3]})
    job.add()
    modes = {"write.metadata.metrics.default": mode}
    job.table().transaction().set_properties(modes).commit_transaction()
    os.utime(path, (time.time() + 60,) * 2)
    assert changes(sync(job)) == (0, 0)


def test_only_entries_under_the_input_are_touched(job):
    job.create([ID]).append(pa.table({"id": [0]}))
    gone, *_ = numbered(job, 1, 2, 3, folder="day")
    gone_elsewhere, _ = numbered(job, 4, 5, folder="day2")
    job.add()
    gone.unlink()
    gone_elsewhere.unlink()
    job.parquet("day2/5.parquet", {"id": [50, 51]})
    numbered(job, 6, folder="day2")
    before = live_paths(job)
    assert changes(sync(job, inputs=[job.lake / "day"])) == (0, 1)
    assert live_paths(job) == [path for path in before if path != gone]


def test_a_glob_leaves_what_it_does_not_match(job):
    gone, *_ = (job.parquet(f"a{n}.parquet", {"id": [n]}) for n in (1, 2, 3))
    job.parquet("b.parquet", {"id": [4]})
    job.add()
    gone.unlink()
    assert changes(sync(job, inputs=[job.lake / "a*.parquet"])) == (0, 1)
    assert ids(job) == [2, 3, 4]


def test_a_registered_file_that_listings_skip_is_not_gone(job):
    hidden = [job.parquet(name, {"id": [0]}) for name in ("_a.parquet", ".staging/b.parquet")]
    job.add(inputs=[*hidden, *numbered(job, 1, 2, 3)])
    assert changes(sync(job)) == (0, 0)
    assert ids(job) == [0, 0, 1, 2, 3]


def test_entries_are_matched_however_they_are_spelt(job):
    paths = numbered(job, 1, 2, 3, 4, 5)
    job.create([ID]).add_files([f"file:{paths[0]}", *map(str, paths[1:])])
    assert changes(sync(job, inputs=[f"file://{job.lake}/./"])) == (0, 0)
    paths[0].unlink()
    paths[1].unlink()
    assert changes(sync(job)) == (0, 2)
    assert (ids(job), audit(job.table())) == ([3, 4, 5], [])


def test_a_file_that_sync_dropped_can_come_back(job):
    path, *_ = numbered(job, 1, 2, 3)
    sync(job)
    for _ in range(2):
        away = path.rename(job.root / path.name)
        assert changes(sync(job)) == (0, 1)
        away.rename(path)
        assert changes(sync(job)) == (1, 0)
    assert ids(job) == [1, 2, 3]
    job.table().delete("id = 1")  # the latest removal is not sync's own
    assert (changes(sync(job)), ids(job)) == ((0, 0), [2, 3])


def test_a_compacted_source_stays_out_and_is_reported_if_it_changes(job):
    numbered(job, 1, 2, 3)
    sync(job)
    table = job.table()
    table.overwrite(table.scan().to_arrow())
    synced = sync(job)
    assert (changes(synced), synced.rows) == ((0, 0), [])
    job.parquet("1.parquet", {"id": [10, 11]})
    synced = sync(job)
    assert (changes(synced), synced.kinds) == ((0, 0), {"1.parquet": "source_changed"})
    assert "1.parquet" in run(job, "sync", code=3).stderr
    assert ids(job) == [1, 2, 3]


@pytest.mark.parametrize("flags", [[], [MASS_REMOVAL]], ids=["plain", "mass_removal"])
@pytest.mark.parametrize("state", ["empty", "absent"])
def test_an_empty_or_absent_folder_drops_nothing(job, state, flags):
    paths = numbered(job, 1, 2)
    sync(job)
    shutil.rmtree(job.lake)
    if state == "empty":
        job.path("_SUCCESS").touch()
    run(job, "sync", *flags, code=1 if state == "empty" else 2)
    assert live_paths(job) == paths


def test_a_folder_that_cannot_be_listed_drops_nothing(job):
    volume = job.root / "volume"
    volume.mkdir()
    (job.lake / "mounted").symlink_to(volume)
    numbered(job, 1, folder="mounted")
    numbered(job, 2, 3, 4)
    sync(job)
    unmounted = volume.rename(job.root / "unmounted")
    numbered(job, 5)
    synced = sync(job, MASS_REMOVAL)
    assert (changes(synced), synced.kinds) == ((1, 0), {"mounted": "unreadable"})
    unmounted.rename(volume)
    assert ids(job) == [1, 2, 3, 4, 5]


def test_dropping_more_than_half_needs_a_flag(job):
    paths = numbered(job, *range(8))
    sync(job)
    for path in paths[:4]:
        path.unlink()
    assert changes(sync(job)) == (0, 4), "exactly half"
    for path in paths[4:7]:
        path.unlink()
    numbered(job, 8)
    before = metadata(job)
    assert MASS_REMOVAL in sync(job, code=1).stderr
    assert MASS_REMOVAL in run(job, "sync", "--dry-run").stderr
    assert metadata(job) == before
    assert changes(sync(job, MASS_REMOVAL)) == (1, 3)
    assert ids(job) == [7, 8]


def test_half_is_counted_under_the_input_and_without_changed_files(job):
    small = numbered(job, 1, 2, 3, folder="small")
    numbered(job, *range(4, 12), folder="large")
    job.add()
    for path in small:
        job.parquet(path, {"id": [20, 21]})
    assert changes(sync(job, inputs=[job.lake / "small"])) == (3, 3)
    for path in small[1:]:
        path.unlink()
    assert MASS_REMOVAL in sync(job, inputs=[job.lake / "small"], code=1).stderr
    assert changes(sync(job)) == (0, 2)


def test_a_dry_run_shows_the_difference_and_writes_nothing(job):
    gone, *_ = numbered(job, 1, 2, 3, 4, 5)
    sync(job)
    gone.unlink()
    job.parquet("2.parquet", {"id": [20, 21]})
    numbered(job, 6)
    before = tree(job.root)
    shown = run(job, "sync", "--dry-run").stdout
    assert [n for n in range(1, 7) if f"/{n}.parquet" in shown] == [1, 2, 6]
    assert json.loads(run(job, "sync", "--dry-run", "--json").stdout)["changes"] == [
        {"file": f"file://{job.lake}/{n}.parquet", "change": change}
        for n, change in [(1, "remove"), (2, "replace"), (6, "add")]
    ]
    assert tree(job.root) == before


def test_a_bad_file_is_an_error_row_and_the_rest_goes_ahead(job):
    gone, *_ = numbered(job, 1, 2, 3)
    sync(job)
    gone.unlink()
    job.path("bad.parquet").write_bytes(b"PAR1")
    numbered(job, 4)
    synced = sync(job)
    assert (changes(synced), synced.kinds) == ((1, 1), {"bad.parquet": "corrupt"})
    assert ids(job) == [2, 3, 4]


def test_a_file_caught_half_written_is_taken_up_once_it_is_whole(job):
    path, *_ = numbered(job, 1, 2, 3)
    sync(job)
    path.write_bytes(path.read_bytes()[:40])
    assert sync(job).kinds == {"1.parquet": "corrupt"}
    assert ids(job) == [2, 3], "its old entry would fail every scan"
    job.parquet(path.name, {"id": [10, 11]})
    assert sync(job).rows == []
    assert (ids(job), audit(job.table())) == ([2, 3, 10, 11], [])


def test_a_changed_file_can_evolve_the_schema(job):
    numbered(job, 1, 2, 3)
    sync(job)
    job.parquet("1.parquet", {"id": [1], "name": ["x"]})
    assert changes(sync(job, *EVOLVE)) == (1, 1)
    assert job.scan("id", "name") == [(1, "x"), (2, None), (3, None)]


@pytest.mark.parametrize("flags", [["--watch"], ["--hosts", "hosts"]], ids=lambda flags: flags[0])
def test_sync_runs_once_and_in_one_process(job, flags):
    numbered(job, 1)
    assert flags[0] in run(job, "sync", *flags, code=2).stderr
    assert not job.exists()


def test_syncs_that_race_apply_each_change_once(job):
    paths = numbered(job, *range(20))
    sync(job)
    for path in paths[:3]:
        path.unlink()
    job.parquet("3.parquet", {"id": [30, 31]})
    numbered(job, 20, 21)
    words = command(job, "sync", "--workers", 1)
    rivals = [subprocess.Popen(words, stdout=subprocess.DEVNULL) for _ in range(3)]
    codes = [rival.wait(timeout=120) for rival in rivals]
    assert codes == [0, 0, 0]
    assert (ids(job), audit(job.table())) == ([*range(4, 22), 30, 31], [])


@pytest.mark.parametrize(("seed", "rewriting"), [(1, False), (2, False), (3, True)])
def test_the_table_follows_any_sequence_of_changes_and_kills(job, seed, rewriting):
    rng, fresh = random.Random(seed), iter(range(10**6))
    names = [f"part={n % 3}/{n}.parquet" for n in range(12)]  # few, so that names come back
    flags = [MASS_REMOVAL, "--manifest-file-size", 3, *([REWRITE] if rewriting else [])]

    def write(name):
        kind = pa.uint32() if rewriting and rng.random() < 0.5 else pa.int64()
        job.parquet(name, {"id": pa.array([next(fresh) for _ in range(rng.choice([1, 3]))], kind)})

    def change_the_folder():
        for name in rng.sample(names[1:], rng.randint(1, 5)):
            if job.path(name).exists() and rng.random() < 0.5:
                job.path(name).unlink()
            else:
                write(name)

    def folder_rows():
        files = job.lake.rglob("*.parquet")
        rows = ((path, pq.ParquetFile(path).read()["id"].to_pylist()) for path in files)
        return sorted((n, int(path.parent.name[-1])) for path, found in rows for n in found)

    for name in names[:6]:
        write(name)
    started = time.monotonic()
    sync(job, *flags)
    whole_run = time.monotonic() - started  # only spreads the moments over a run

    killed = 0
    for step in range(10):
        job.workers = rng.randint(1, 3)
        change_the_folder()
        before = history(job)
        with subprocess.Popen(command(job, "sync", *flags), stdout=subprocess.DEVNULL) as victim:
            time.sleep(whole_run * step * rng.uniform(0.9, 1.1) / 8)
            victim.kill()
        killed += victim.returncode == -9
        if history(job) != before:
            assert (history(job)[1:], job.scan("id", "part")) == (before, folder_rows())
        if rng.random() < 0.5:
            change_the_folder()
        assert sync(job, *flags).rows == []
        assert (job.scan("id", "part"), audit(job.table())) == (folder_rows(), [])
    assert killed > 0
    assert job.sql("SELECT id, part FROM t ORDER BY id") == folder_rows()
    assert changes(sync(job, *flags)) == (0, 0)


@pytest.mark.parametrize("version", [2, 3])
def test_old_deletes_spare_a_file_s_new_rows(tmp_path, spark, spark_warehouse, version):
    job = SparkJob(tmp_path, spark, spark_warehouse)
    for first in (10, 20, 30):
        job.parquet(f"{first}.parquet", {"id": [first, first + 1]})
    settings = (f"format-version={version}", "write.delete.mode=merge-on-read")
    sync(job, *repeat("--table-properties", *settings))
    job.query("DELETE FROM {t} WHERE id IN (10, 20)")
    job.parquet("10.parquet", {"id": [40, 41, 42]})
    assert changes(sync(job)) == (1, 1)
    assert job.ids() == [21, 30, 31, 40, 41, 42]


def test_spark_s_expiry_after_a_sync_deletes_no_live_file(tmp_path, spark, spark_warehouse):
    job = SparkJob(tmp_path, spark, spark_warehouse)
    respelt, returning, *_ = numbered(job, 1, 2, 3, 4, 5, 6, 7)
    job.query("CREATE TABLE {t} (id bigint) USING iceberg")
    job.with_pyiceberg(lambda table: table.add_files([str(respelt), str(returning)]))
    sync(job)
    job.parquet("1.parquet", {"id": [10, 11]})  # its new entry is spelt another way
    job.parquet("3.parquet", {"id": [30, 31]})
    away = returning.rename(job.root / returning.name)
    assert changes(sync(job)) == (2, 3)
    away.rename(returning)
    assert changes(sync(job)) == (1, 0)
    sources = tree(job.lake)
    for n in (8, 9):  # the second round expires the last sync's own snapshot
        job.expire()
        assert tree(job.lake) == sources
        job.query(f"INSERT INTO {{t}} VALUES ({n})")
    assert job.ids() == [2, 4, 5, 6, 7, 8, 9, 10, 11, 30, 31]
