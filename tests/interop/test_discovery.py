"""`discover_partitions`: `key=value` folders with no `location_prefix`."""

import datetime as dt

import pyarrow as pa
import pytest
from harness import EVOLVE, ID, NAME

DT = pa.field("dt", pa.date32())


@pytest.mark.parametrize("flags", [[], EVOLVE], ids=["fixed", "evolving"])
@pytest.mark.parametrize(
    ("folders", "kind", "values"),
    [
        (["2024-01-01", "2024-01-02"], "date", [19723, 19724]),
        (["-3", "10"], "long", [-3, 10]),
        (["7", "__HIVE_DEFAULT_PARTITION__"], "long", [7, None]),
        (["7", "007"], "string", ["7", "007"]),
        (["7", "+7"], "string", ["7", "+7"]),
        (["7", "9" * 20], "string", ["7", "9" * 20]),
        (["2024-01-01", "2024-1-2"], "string", ["2024-01-01", "2024-1-2"]),
        (["2024-01-01", "5"], "string", ["2024-01-01", "5"]),
    ],
    ids=str,
)
def test_a_folder_column_is_typed_by_all_of_its_values(job, flags, folders, kind, values):
    for n, folder in enumerate(folders):
        job.parquet(f"key={folder}/{n}.parquet", {"id": [n]})
    job.add(*flags)
    assert (job.columns(), job.spec()) == ({"id": "long", "key": kind}, [("key", "identity")])
    assert job.partitions() == {f"{n}.parquet": (value,) for n, value in enumerate(values)}


def test_a_column_that_the_files_hold_keeps_its_type(job):
    job.parquet("zip=123/a.parquet", {"id": [1], "zip": ["123"]})
    job.add()
    assert job.partitions() == {"a.parquet": ("123",)}


def test_a_daily_folder_can_be_the_input_for_an_existing_table(job):
    job.parquet("dt=2024-01-01/a.parquet", {"id": [1]})
    job.add()
    job.parquet("dt=2024-01-02/b.parquet", {"id": [2]})
    job.add(inputs=[job.lake / "dt=2024-01-02"])
    assert job.sql("SELECT id, dt FROM t WHERE dt > '2024-01-01'") == [(2, dt.date(2024, 1, 2))]


def test_a_new_table_is_partitioned_by_the_folders_below_the_input(job):
    job.parquet("tenant=acme/dt=2024-01-01/plain/a.parquet", {"id": [1]})
    job.add(inputs=[job.lake / "tenant=acme"])
    assert (job.columns(), job.spec()) == ({"id": "long", "dt": "date"}, [("dt", "identity")])


def test_a_folder_key_that_is_in_no_column_gets_one_warning(job):
    job.workers = 4
    job.create([ID])
    for n in range(8):
        job.parquet(f"shard={n}/{n}.parquet", {"id": [n]})
    assert len(job.add().lines("shard")) == 1
    assert (job.columns(), len(job.files())) == ({"id": "long"}, 8)


def test_a_field_with_no_folder_falls_back_to_statistics(job):
    job.create([ID, DT, NAME]).update_spec().add_identity("dt").add_identity("name").commit()
    job.parquet("dt=2024-01-01/a.parquet", {"id": [1], "name": ["x"]})
    job.add()
    assert job.partitions() == {"a.parquet": (19723, "x")}


def test_a_folder_may_be_named_for_the_source_column(job):
    table = job.create([ID, NAME])
    table.update_spec().add_field("name", "identity", "who").commit()
    job.parquet("who=x/a.parquet", {"id": [1]})
    job.parquet("name=y/b.parquet", {"id": [2]})
    job.add()
    assert job.partitions() == {"a.parquet": ("x",), "b.parquet": ("y",)}


@pytest.mark.parametrize(
    ("flags", "spec"),
    [(["--discover-partitions=false"], []), (["--partition-fields", "id"], [("id", "identity")])],
)
def test_discovery_can_be_off(job, flags, spec):
    job.parquet("dt=2024-01-01/a.parquet", {"id": [1]})
    job.add(*flags)
    assert (job.columns(), job.spec()) == ({"id": "long"}, spec)


def test_partition_fields_can_name_a_folder_column(job):
    job.parquet("dt=2024-01-01/a.parquet", {"id": [1]})
    job.add("--discover-partitions", "--partition-fields", "dt")
    assert job.partitions() == {"a.parquet": (19723,)}


def test_a_file_whose_folder_names_a_partition_never_lands_in_the_null_one(job):
    job.create([ID, DT]).update_spec().add_identity("dt").commit()
    job.parquet("dt=2024-01-01/a.parquet", {"id": [1]})
    run = job.add("--discover-partitions=false")
    rejected, placed = ({"a.parquet": "bad_folder"}, {}), ({}, {"a.parquet": (19723,)})
    assert (run.kinds, job.partitions()) in (rejected, placed)
