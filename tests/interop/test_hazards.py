"""Valid files that some engine reads wrongly."""

import pyarrow as pa
import pytest
from harness import ID

MICROS, POINT = pa.timestamp("us"), pa.struct([("x", pa.int64())])
each_hazard = pytest.mark.parametrize(
    ("table_type", "values", "engine"),
    [
        (MICROS, pa.array([1], pa.timestamp("ms")), "Spark"),
        (MICROS, pa.array([1000], pa.timestamp("ns")), "Spark"),
        (pa.int64(), pa.array([1], pa.uint32()), "Spark"),
        (pa.string(), pa.nulls(1), "Spark"),
        (POINT, pa.array([{"x": 1, "unmapped": 2}]), "PyIceberg"),
    ],
    ids=["milliseconds", "nanoseconds", "unsigned", "null_type", "unmapped_nested_field"],
)


def lake(job, table_type, values):
    job.workers = 4
    job.create([ID, ("risky", table_type)])
    job.parquet("safe.parquet", {"id": [0]})
    return [job.parquet(f"{c}.parquet", {"id": [1], "risky": values}).name for c in "abcdefg"]


@each_hazard
def test_a_hazard_is_said_once_with_its_column_engine_and_files(job, table_type, values, engine):
    risky = lake(job, table_type, values)
    run = job.add()
    assert set(job.files()) == {"safe.parquet", *risky}
    assert len(run.lines("risky", engine)) == len(run.lines("risky", engine, "7")) == 1


@each_hazard
def test_a_hazard_can_be_rejected(job, table_type, values, engine):
    risky = lake(job, table_type, values)
    run = job.add("--reader-hazard-handling", "REJECT")
    assert run.kinds == dict.fromkeys(risky, "reader_hazard")
    assert "risky" in run.errors["a.parquet"] and engine in run.errors["a.parquet"]
    assert set(job.files()) == {"safe.parquet"}


def test_int96_and_legacy_list_names_are_no_hazard(job):
    rows = {"ts": pa.array([1], MICROS), "xs": [[1]]}
    options = {"use_deprecated_int96_timestamps": True, "use_compliant_nested_type": False}
    job.parquet("a.parquet", rows, **options)
    assert job.add("--reader-hazard-handling", "REJECT").counts == (1, 0, 0)
