"""Java Iceberg, through Spark, reads what Bergflow registered and shares tables with it."""

import datetime as dt
import shutil
from decimal import Decimal

import pyarrow as pa
import pytest
from harness import EVOLVE, repeat, required

each_version = pytest.mark.parametrize("version", [1, 2, 3])


def rows(spark, query):
    return [tuple(row) for row in spark.sql(query).collect()]


def reader(spark, job):
    """A function from a query, in which `t` is the job's table, to the rows that Java returns."""
    spark.read.format("iceberg").load(job.table().metadata_location).createOrReplaceTempView("t")
    return lambda query: rows(spark, query)


def ids(read, where):
    return sorted(n for (n,) in read(f"SELECT id FROM t WHERE {where}"))


@each_version
def test_java_filters_a_table_partitioned_by_folders(job, spark, version):
    def write(folders, first, price):
        prices = pa.array([Decimal(price)] * 2, pa.decimal128(9, 2))
        columns = {"id": [first, first + 1], "price": prices, "note": [f"{first}" * 20, None]}
        job.parquet(f"{folders}/{first}.parquet", columns)

    write("dt=2024-01-01/city=Oslo", 1, "-1.50")
    write("dt=2024-01-02/city=S%C3%A3o Paulo", 3, "2.00")
    job.add("--table-properties", f"format-version={version}")
    write("dt=2024-01-02/city=__HIVE_DEFAULT_PARTITION__", 5, "300.00")
    job.add()
    assert job.table().format_version == version
    read = reader(spark, job)
    assert read("SELECT dt, city, price FROM t WHERE id = 2") == [
        (dt.date(2024, 1, 1), "Oslo", Decimal("-1.50"))
    ]
    assert ids(read, "dt = DATE '2024-01-02'") == [3, 4, 5, 6]
    assert ids(read, "city = 'São Paulo'") == [3, 4]
    assert ids(read, "city IS NULL AND note IS NULL") == [6]
    assert ids(read, "price < 0") == [1, 2]
    assert ids(read, f"note = '{'3' * 20}'") == [3]
    assert read("SELECT count(*), min(id), max(id) FROM t") == [(6, 1, 6)]
    if version == 3:
        table = spark.read.format("iceberg").load(job.table().metadata_location)
        lineage = table.select("_row_id", "id").collect()  # a view hides metadata columns
        assert sorted(row[0] for row in lineage) == list(range(6))


@each_version
def test_java_prunes_by_transformed_partitions(job, spark, version):
    for n in range(8):
        at = dt.datetime(2024, 1, 1 + n // 2, 23, 59, tzinfo=dt.UTC)
        job.parquet(f"{n}.parquet", {"id": [n], "ts": [at], "name": [f"n{n % 2}-{n}"]})
    spec = repeat("--partition-fields", "day(ts)", "bucket(id, 4)", "truncate(name, 2)")
    job.add(*spec, "--table-properties", f"format-version={version}", "--manifest-file-size", 2)
    read = reader(spark, job)
    assert ids(read, "id IN (0, 3, 6)") == [0, 3, 6]
    assert ids(read, "ts >= TIMESTAMP '2024-01-03 23:59:00'") == [4, 5, 6, 7]
    assert ids(read, "name LIKE 'n1%'") == [1, 3, 5, 7]


def test_java_reads_an_evolved_table(job, spark):
    home = pa.struct([("city", pa.string())])
    job.create([("id", pa.int32()), required("name", pa.string()), ("home", home)])
    old = {"id": pa.array([1], pa.int32()), "name": ["x"], "home": [{"city": "Oslo"}]}
    job.parquet("old.parquet", old)
    job.add()
    job.parquet("wide.parquet", {"id": [2**40], "home": [{"zip": 5003, "city": "Bergen"}]})
    job.parquet("tags.parquet", {"tags": [["a", "b"]], "name": ["y"], "id": [3]})
    job.add(*EVOLVE)
    read = reader(spark, job)
    assert read("SELECT id, name, home.city, home.zip, tags FROM t ORDER BY id") == [
        (1, "x", "Oslo", None, None),
        (3, "y", None, None, ["a", "b"]),
        (2**40, None, "Bergen", 5003, None),
    ]
    assert ids(read, "id < 2") == [1]
    assert ids(read, "home.zip = 5003") == [2**40]
    assert ids(read, "name IS NULL") == [2**40]


def test_java_reads_a_mix_of_formats_and_writers(job, spark, spark_warehouse):
    def frame(n):
        return spark.sql(f"SELECT {n}L AS id, 'spark{n}' AS name")

    job.parquet("day=1/a.parquet", {"id": [1], "name": ["arrow1"]})
    job.orc("day=1/b.orc", {"id": [2], "name": ["arrow2"]})
    job.avro("day=1/c.avro", {"id": [3], "name": ["fastavro3"]})
    frame(4).write.mode("append").parquet(str(job.lake / "day=2"))
    frame(5).write.mode("append").orc(str(job.lake / "day=2"))
    frame(6).writeTo("peer.db.avro").tableProperty("write.format.default", "avro").create()
    (avro,) = (spark_warehouse / "db/avro/data").glob("[!.]*.avro")
    shutil.copy(avro, job.lake / "day=2")
    assert job.add().rows == []
    formats = sorted(file.file_format.name for file in job.files().values())
    assert formats == ["AVRO", "AVRO", "ORC", "ORC", "PARQUET", "PARQUET"]
    read = reader(spark, job)
    assert read("SELECT id, name, day FROM t ORDER BY id") == [
        (1, "arrow1", 1),
        (2, "arrow2", 1),
        (3, "fastavro3", 1),
        (4, "spark4", 2),
        (5, "spark5", 2),
        (6, "spark6", 2),
    ]
    assert ids(read, "day = 2 AND id > 4") == [5, 6]
    assert ids(read, "name IN ('arrow2', 'fastavro3', 'spark4')") == [2, 3, 4]


def test_orc_in_every_codec_that_spark_writes(job, spark):
    codecs = ["none", "zlib", "snappy", "lzo", "lz4", "zstd"]
    frame = spark.range(0, 2000, 1, 1).selectExpr("IF(id % 2 = 0, 1L, 10L) AS id")
    for codec in codecs:
        frame.write.orc(str(job.lake / codec), compression=codec)
    run = job.add("--partition-fields", "bucket(id, 2)")  # proven only by reading the rows
    assert (run.rows, run.summary["records_added"]) == ([], 2000 * len(codecs))
    assert set(job.partitions().values()) == {(0,)}
    assert reader(spark, job)("SELECT count(*) FROM t WHERE id = 10") == [(1000 * len(codecs),)]


@pytest.mark.parametrize("version", [2, 3])
def test_appends_to_a_spark_table_with_delete_files(job, spark, spark_warehouse, version):
    job.name, job.warehouse = f"db.deletes{version}", None
    table = f"peer.{job.name}"
    spark.sql(
        f"CREATE TABLE {table} (id bigint, region string) USING iceberg PARTITIONED BY (region)"
        f" TBLPROPERTIES ('format-version' = '{version}', 'write.delete.mode' = 'merge-on-read')"
    )
    spark.sql(f"INSERT INTO {table} SELECT id, 'eu' FROM range(1, 4, 1, 1)")
    spark.sql(f"DELETE FROM {table} WHERE id = 2")
    assert rows(spark, f"SELECT count(*) FROM {table}.delete_files") == [(1,)]

    job.parquet("region=eu/a.parquet", {"id": [2, 4]})
    job.parquet("region=us/b.parquet", {"id": [5]})
    catalog = repeat("--catalog-properties", "type=hadoop", f"warehouse={spark_warehouse}")
    (snapshot,) = job.add(*catalog).summary["snapshots"]
    totals = ("total-data-files", "total-delete-files", "total-position-deletes")
    assert [snapshot["summary"][key] for key in totals] == ["3", "1", "1"]
    spark.sql(f"REFRESH TABLE {table}")
    eu = rows(spark, f"SELECT id FROM {table} WHERE region = 'eu' ORDER BY id")
    assert eu == [(1,), (2,), (3,), (4,)]

    spark.sql(f"DELETE FROM {table} WHERE id IN (4, 5)")
    assert job.add(*catalog).counts == (0, 2, 0)
    spark.sql(f"REFRESH TABLE {table}")
    assert rows(spark, f"SELECT id FROM {table} ORDER BY id") == [(1,), (2,), (3,)]
