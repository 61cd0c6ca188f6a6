"""ORC and Avro files."""

import datetime as dt
import struct
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest
from harness import EVOLVE, ID, NAME, VERIFY, long, required, typed

CODECS = {
    "orc": ["uncompressed", "zlib", "snappy", "lz4", "zstd"],  # LZO is in test_spark.py
    "avro": ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"],
    "parquet": ["none", "gzip", "snappy", "lz4", "zstd", "brotli"],
}
orc_and_avro = pytest.mark.parametrize("kind", ["orc", "avro"])


@pytest.mark.parametrize(("kind", "codec"), [(k, c) for k in CODECS for c in CODECS[k]])
def test_every_codec_is_counted_and_read(job, kind, codec):
    options = {"codec": codec, "sync_interval": 500} if kind == "avro" else {"compression": codec}
    write = getattr(job, kind)
    write(f"one.{kind}", {"id": [1, 10] * 1000}, **options)
    write(f"two.{kind}", {"id": [1, 10] * 1000 + [5]}, **options)
    run = job.add("--partition-fields", "bucket(id, 2)")  # only the rows can tell these apart
    assert run.kinds == {f"two.{kind}": "spans_partitions"}
    assert job.partitions() == {f"one.{kind}": (0,)}
    assert job.files()[f"one.{kind}"].record_count == 2000


def test_orc_statistics_become_bounds(job):
    rows = {
        "id": [9, None, -4],
        "name": ["b", "a", "é"],
        "x": [1.5, -2.5, 1.0],
        "day": [dt.date(2024, 1, n) for n in (2, 1, 3)],
        "price": pa.array([Decimal("3.50"), Decimal("-1.00"), None], pa.decimal128(9, 2)),
    }
    job.orc("a.orc", rows)
    job.add()
    assert {column: job.bounds("a.orc", column) for column in rows} == {
        "id": (long(-4), long(9)),
        "name": (b"a", "é".encode()),
        "x": (struct.pack("<d", -2.5), struct.pack("<d", 1.5)),
        "day": (struct.pack("<i", 19723), struct.pack("<i", 19725)),
        "price": (b"\x9c", b"\x01\x5e"),
    }
    assert job.files()["a.orc"].null_value_counts[1] == 1
    assert job.scan("name", where="id = 9") == [("b",)]


def test_orc_timestamp_bounds_enclose_the_microseconds(job):
    micros = [1_704_067_200_000_700, 1_704_067_201_000_300]
    job.orc("a.orc", {"ts": pa.array(micros, pa.timestamp("us", "UTC"))})
    job.add()
    lower, upper = (struct.unpack("<q", bound)[0] for bound in job.bounds("a.orc", "ts"))
    assert micros[0] - 1000 <= lower <= micros[0]
    assert micros[1] <= upper <= micros[1] + 1000


@orc_and_avro
def test_a_broken_file_is_one_error_row(job, kind):
    good = getattr(job, kind)(f"good.{kind}", {"id": list(range(100))}).read_bytes()
    broken = {"empty": b"", "magic": good[:4], "cut": good[:-20], "text": b"garbage " * 20}
    for stem, content in broken.items():
        job.path(f"{stem}.{kind}").write_bytes(content)
    assert job.add().kinds == {f"{stem}.{kind}": "corrupt" for stem in broken}
    assert set(job.files()) == {f"good.{kind}"}


@orc_and_avro
def test_embedded_ids_must_agree_with_the_table(job, kind):
    job.create([("a", pa.int64()), ("b", pa.int64())])
    for stem, ids in {"same": {"a": 1, "b": 2}, "swapped": {"a": 2, "b": 1}}.items():
        if kind == "orc":
            fields = [pa.field(c, pa.int64(), metadata={"iceberg.id": str(ids[c])}) for c in ids]
            job.orc(f"{stem}.orc", typed(fields, a=[1], b=[2]))
            continue
        fields = [{"name": c, "type": "long", "field-id": ids[c]} for c in ids]
        schema = {"type": "record", "name": "row", "fields": fields}
        with job.path(f"{stem}.avro").open("wb") as out:
            fastavro.writer(out, schema, [{"a": 1, "b": 2}])
    assert job.add().kinds == {f"swapped.{kind}": "field_id_mismatch"}
    assert set(job.files()) == {f"same.{kind}"}


def test_an_avro_union_of_two_types_is_unsupported(job):
    job.create([ID])
    job.avro("a.avro", {"id": [1]}, types={"id": ["long", "string"]})
    assert job.add().kinds == {"a.avro": "unsupported_type"}


@orc_and_avro
def test_folders_give_partitions(job, kind):
    getattr(job, kind)(f"dt=2024-01-01/a.{kind}", {"id": [1]})
    job.add()
    assert job.columns() == {"id": "long", "dt": "date"}
    assert job.partitions() == {f"a.{kind}": (19723,)}


@orc_and_avro
def test_verify_lets_a_file_evolve_the_table(job, kind):
    job.create([("id", pa.int32()), required("name", pa.string())])
    getattr(job, kind)(f"a.{kind}", {"id": [2**40, 1], "name": ["x", None], "email": ["e", "f"]})
    assert job.add(*EVOLVE, *VERIFY).counts == (1, 0, 0)
    assert job.columns() == {"id": "long", "name": "string", "email": "string"}


def test_verify_creates_a_table_from_all_three_formats(job):
    job.parquet("a.parquet", {"id": [1]})
    job.orc("b.orc", typed([ID, NAME], id=[2], name=["x"]))
    job.avro("c.avro", {"id": [3], "email": ["e"]})
    job.add(*EVOLVE, *VERIFY, "--required-columns", "id")
    assert job.columns() == {"id": "long!", "name": "string", "email": "string"}
    assert set(job.files()) == {"a.parquet", "b.orc", "c.avro"}
