"""Snapshots, branches, known files, and tables with a history."""

import json
import random
import subprocess
import time

import pyarrow as pa
import pytest
from harness import EVOLVE, ID, NAME, ROUTE, live_files, local, repeat


def manifests(job):
    table = job.table()
    return table.current_snapshot().manifests(table.io)


def test_the_snapshot_row_describes_the_snapshot(job):
    job.create([ID]).append(pa.table({"id": [0]}))
    size = job.parquet("a.parquet", {"id": [1, 2]}).stat().st_size
    run = job.add(*repeat("--snapshot-properties", "job=nightly", "query=a=b"))
    parent, snapshot = job.table().snapshots()
    summary = {"added-data-files": "1", "added-records": "2", "added-files-size": str(size)}
    summary |= {"total-records": "3", "job": "nightly", "query": "a=b"}
    (row,) = run.summary["snapshots"]
    assert summary.items() <= row.pop("summary").items()
    assert summary.items() <= snapshot.summary.additional_properties.items()
    assert row == {
        "manifest_list_location": snapshot.manifest_list,
        "operation": "append",
        "parent_id": parent.snapshot_id,
        "schema_id": 0,
        "sequence_number": 2,
        "snapshot_id": snapshot.snapshot_id,
        "table_identifier_string": "db.t",
        "timestamp_millis": snapshot.timestamp_ms,
    }


def test_counters(job):
    job.create([ID])
    job.parquet("known.parquet", {"id": [0]})
    job.add()
    job.parquet("a.parquet", {"id": [1]})
    job.parquet("b.parquet", {"id": [2]})
    job.path("bad.parquet").touch()
    job.workers = 1
    run = job.add()
    expected = {"numFilesListed": 4, "numDataFilesAdded": 2, "numManifestFilesAdded": 1}
    expected |= {"numErrorFiles": 1, "numCommitAttempts": 1, "numColumnScans": 0}
    assert {name: run.counter(name) for name in expected} == expected
    assert run.counts == (2, 1, 1)


@pytest.mark.usefixtures("each_worker_count")
@pytest.mark.parametrize("size", [1, 7])
def test_any_number_of_manifests_makes_one_snapshot(job, size):
    for n in range(110):
        job.parquet(f"{n}.parquet", {"id": [n]})
    run = job.add("--manifest-file-size", size)
    counts = [manifest.added_files_count for manifest in manifests(job)]
    assert (max(counts), sum(counts)) == (size, 110)
    assert run.counter("numManifestFilesAdded") == len(counts)
    assert len(job.table().snapshots()) == 1
    assert job.sql("SELECT count(DISTINCT id) FROM t") == [(110,)]


def test_a_branch_leaves_main_alone(job):
    job.parquet("a.parquet", {"id": [1]})
    job.add()
    job.parquet("b.parquet", {"id": [2]})
    assert job.add("--branch", "audit").counts == (1, 1, 0)
    assert job.add("--branch", "audit").counts == (0, 2, 0)
    table = job.table()
    on_branch = table.scan(snapshot_id=table.refs()["audit"].snapshot_id).to_arrow()
    assert sorted(on_branch["id"].to_pylist()) == [1, 2]
    assert job.scan("id") == [(1,)]
    assert job.add().counts == (1, 1, 0), "main does not know the branch's files"


def test_a_tag_is_not_a_branch(job):
    table = job.create([ID])
    table.append(pa.table({"id": [0]}))
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "release").commit()
    job.parquet("a.parquet", {"id": [1]})
    command = job.command("--branch", "release")
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode in (1, 2) and "release" in done.stderr
    assert job.table().metadata_location == table.metadata_location


@pytest.mark.parametrize("version", ["1", "2"])
def test_tags_and_branches_survive_a_commit(job, version):
    table = job.create([ID], properties={"format-version": version})
    table.append(pa.table({"id": [0]}))
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "release", max_ref_age_ms=10**12).commit()
    table.manage_snapshots().create_branch(first, "audit").commit()
    before = {name: table.refs()[name] for name in ("release", "audit")}
    job.parquet("a.parquet", {"id": [1], "email": ["x"]})
    job.add(*EVOLVE)
    assert {name: job.table().refs().get(name) for name in before} == before
    assert job.table().format_version == int(version)
    assert job.scan("id") == [(0,), (1,)]


def test_a_deleted_file_comes_back_only_when_asked(job):
    job.parquet("a.parquet", {"id": [1]})
    job.parquet("b.parquet", {"id": [2]})
    job.add()
    job.table().delete("id = 1")
    job.table().append(pa.table({"id": [3]}))  # the removal is now in an ancestor
    assert job.add().counts == (0, 2, 0)
    assert job.scan("id") == [(2,), (3,)]
    assert job.add("--readd-removed-files").counts == (1, 1, 0)
    assert job.add("--readd-removed-files").counts == (0, 2, 0)
    assert job.scan("id") == [(1,), (2,), (3,)]


def test_a_file_that_was_rolled_back_is_added_again(job):
    job.parquet("a.parquet", {"id": [1]})
    first = job.add().summary["snapshots"][0]["snapshot_id"]
    job.parquet("b.parquet", {"id": [2]})
    job.add()
    job.table().manage_snapshots().rollback_to_snapshot(first).commit()
    assert job.add().counts == (1, 1, 0)
    assert job.scan("id") == [(1,), (2,)]


def test_known_files_are_not_read_whoever_added_them_and_however_spelt(job):
    a, b = (job.parquet(f"{name}.parquet", {"id": [1]}) for name in "ab")
    table = job.create([ID])
    table.add_files([str(a), f"file:{b}"])
    run = job.add()
    assert (run.counts, run.counter("numFootersRead")) == ((0, 2, 0), 0)
    assert job.table().metadata_location == table.metadata_location


def test_a_live_file_whose_size_changed_is_an_error_row(job):
    job.parquet("a.parquet", {"id": [1]})
    job.add()
    job.parquet("a.parquet", {"id": list(range(100))})
    run = job.add()
    assert (run.kinds, run.counts) == ({"a.parquet": "size_changed"}, (0, 0, 1))
    assert len(job.table().snapshots()) == 1


@pytest.mark.parametrize(("version", "partition"), [("1", (None, "y")), ("2", ("y",))])
def test_files_go_under_the_current_spec_of_a_table_with_older_ones(job, version, partition):
    table = job.create([ID, NAME], properties={"format-version": version})
    table.append(pa.table({"id": [1], "name": ["w"]}))
    table.update_spec().add_identity("id").commit()
    table.append(pa.table({"id": [2], "name": ["x"]}))
    table.update_spec().remove_field("id").add_identity("name").commit()
    job.parquet("a.parquet", {"id": [3, 4], "name": ["y", "y"]})
    job.add()
    assert job.files()["a.parquet"].spec_id == job.table().spec().spec_id == 2
    assert job.partitions()["a.parquet"] == partition
    assert job.scan("id") == [(1,), (2,), (3,), (4,)]
    assert job.scan("id", where="name = 'y'") == [(3,), (4,)]


def test_version_3_hands_out_row_ids_that_do_not_overlap(job):
    job.parquet("a.parquet", {"id": [1, 2, 3]})
    job.add("--table-properties", "format-version=3")
    job.parquet("b.parquet", {"id": [4, 5]})
    job.add()
    metadata = json.loads(local(job.table().metadata_location).read_text())
    assert sorted((s["first-row-id"], s["added-rows"]) for s in metadata["snapshots"]) == [
        (0, 3),
        (3, 2),
    ]
    assert metadata["next-row-id"] == 5
    assert job.sql("SELECT sum(id) FROM t") == [(15,)]


@pytest.mark.parametrize("flags", [[], [*EVOLVE, *ROUTE]], ids=["fixed", "evolving"])
def test_one_answer_whatever_the_order_and_worker_count(job, flags):
    shapes = [
        {"code": [1]},
        {"code": ["one"]},  # as common as the first shape, so a tie has to be broken
        {"n": pa.array([1], pa.int32()), "home": [{"city": "Oslo"}]},
        {"n": [2**40], "home": [{"zip": 1}]},
    ]
    paths = [job.parquet(f"{n:02}.parquet", {"id": [n], **shapes[n % 4]}) for n in range(24)]
    answers = []
    for workers in (1, 2, 3, 8):
        random.Random(workers).shuffle(paths)
        job.workers, job.name = workers, f"db.t{workers}"
        run = job.add(*flags, inputs=paths)
        table = job.table()
        entries = {name: (f.lower_bounds, f.upper_bounds) for name, f in job.files().items()}
        answers.append((table.schema().model_dump(), table.name_mapping(), entries, run.kinds))
        assert run.counts == (18, 0, 6)
    assert answers[1:] == answers[:-1]


@pytest.mark.parametrize("flags", [[], EVOLVE], ids=["fixed", "evolving"])
def test_a_killed_run_added_everything_or_nothing(job, flags):
    total = 200
    for n in range(total):
        job.parquet(f"part={n % 5}/{n}.parquet", {"id": [n]})
    flags = [*flags, "--manifest-file-size", 20, "--workers", 2]
    started = time.monotonic()
    job.add(*flags)
    whole_run = time.monotonic() - started  # only spreads the moments over a run

    rng, killed = random.Random(9), 0
    for attempt in range(12):
        job.warehouse = job.root / f"warehouse{attempt}"
        with subprocess.Popen(job.command(*flags), stdout=subprocess.DEVNULL) as victim:
            time.sleep(whole_run * attempt * rng.uniform(0.9, 1.1) / 11)
            victim.kill()
        killed += victim.returncode == -9
        assert job.add(*flags).counts in ((total, 0, 0), (0, total, 0))
        paths = [file.file_path for file in live_files(job.table())]
        assert (len(paths), len(set(paths)), len(job.table().snapshots())) == (total, total, 1)
    assert killed > 0
    assert job.sql("SELECT count(*), count(DISTINCT id) FROM t") == [(total, total)]


def test_importers_racing_to_create_the_table_register_each_file_once(job):
    for n in range(60):
        job.parquet(f"{n}.parquet", {"id": [n]})
    command = job.command("--json", "--workers", 1)
    importers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    outputs = [importer.communicate(timeout=120)[0] for importer in importers]
    assert [importer.returncode for importer in importers] == [0, 0, 0]
    summaries = [json.loads(output) for output in outputs]
    assert sum(summary["files_added"] for summary in summaries) == 60
    assert {summary["files_added"] + summary["files_skipped"] for summary in summaries} == {60}
    assert len(job.files()) == 60
