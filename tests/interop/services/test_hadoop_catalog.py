"""The hadoop catalog's layout, which Java must be able to follow and extend."""

from pathlib import Path

import catalogs
import pytest
import stores
from importer import table_properties


def version_hint(lake):
    return Path(lake.table().metadata_location.removeprefix("file://")).with_name(
        "version-hint.text"
    )


def test_the_version_hint_names_the_newest_metadata(importer, hadoop, local):
    lake = importer(hadoop, local)
    for n in range(2):
        local.numbered([n])
        lake.add()
        newest = lake.table().metadata_location
        assert newest.endswith(f"/metadata/v{version_hint(lake).read_text()}.metadata.json")


@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda hint: hint.write_text("1")], ids=["lost", "stale"]
)
def test_a_bad_version_hint_hides_no_commit(importer, hadoop, local, damage):
    lake = importer(hadoop, local)
    lake.create().add_files(local.numbered([1]))
    damage(version_hint(lake))
    local.numbered([2])
    assert lake.add().counts == (1, 1, 0)
    assert lake.ids() == [1, 2]


@pytest.mark.parametrize("kind", ["s3", "azure"])
def test_a_version_taken_meanwhile_is_not_overwritten(request, importer, kind):
    store = request.getfixturevalue(kind)
    lake = importer(catalogs.hadoop(store), store)
    files = store.numbered(range(3))
    lake.add(inputs=files[:1])

    def let_a_rival_in(request):
        if request.method == "PUT" and request.path.endswith(".metadata.json"):
            store.proxy.handler = store.proxy.forward
            lake.add(inputs=files[1:2])
        return store.proxy.forward(request)

    store.proxy.handler = let_a_rival_in
    assert lake.add(inputs=files[1:]).counts == (1, 1, 0)
    assert lake.paths() == files


@pytest.mark.parametrize("version", [1, 2, 3])
def test_spark_reads_and_then_appends(importer, local, spark, spark_warehouse, version):
    warehouse = Path(spark_warehouse)
    lake = importer(catalogs.hadoop(stores.Local(warehouse.parent), warehouse.name), local)

    def spark_rows():
        spark.sql(f"REFRESH TABLE peer.{lake.name}")
        query = f"SELECT id, region FROM peer.{lake.name} ORDER BY id"
        return [tuple(row) for row in spark.sql(query).collect()]

    local.parquet("lake/region=eu/a.parquet", {"id": [1]})
    lake.add(*table_properties({"format-version": version}))
    assert spark_rows() == [(1, "eu")]

    spark.sql(f"INSERT INTO peer.{lake.name} (id, region) VALUES (2, 'us')")
    local.parquet("lake/region=us/b.parquet", {"id": [3]})
    assert lake.add().counts == (1, 1, 0)
    assert spark_rows() == [(1, "eu"), (2, "us"), (3, "us")]
