"""The example jobs, as they are but for their project and endpoints."""

import json
from pathlib import Path

from google.cloud.bigquery import SchemaField
from harness import Job

EXAMPLES = Path(__file__).parents[3] / "examples"


def launch(bq, name):
    text = (EXAMPLES / name).read_text()
    placeholder = "  project: my-project\n"
    assert placeholder in text
    keys = ("project", "bigquery_endpoint", "bigquery_storage_endpoint")
    options = "".join(f"  {key}: {bq.options[key]}\n" for key in keys)
    # The emulator outlives a test, so each has its own dataset in place of `shop`.
    text = text.replace("table: shop.", f"table: {bq.dataset}.", 1)
    text = text.replace('table: "shop.', f'table: "{bq.dataset}.', 1)
    return bq.launch(text.replace(placeholder, options))


def test_bigquery_to_iceberg(emulator):
    kinds = {"id": "INTEGER", "region": "STRING", "total": "FLOAT", "note": "STRING"}
    rows = {"id": [1, 2, 3], "region": ["eu", "eu", "us"], "total": [1.5, 0.0, 2.5]}
    columns = [SchemaField(name, kind) for name, kind in kinds.items()]
    emulator.fill(rows | {"note": list("abc")}, *columns, table="orders")
    launch(emulator, "bigquery_to_iceberg.yaml").ends()

    job = Job(emulator.root)
    job.warehouse = emulator.root / "target/examples/bigquery_to_iceberg/warehouse"
    job.name = "shop.orders"
    assert list(job.columns()) == ["id", "region", "total"]
    assert job.scan("id", "region", "total") == [(1, "eu", 1.5), (3, "us", 2.5)]


def test_folder_to_bigquery(emulator):
    folder = emulator.root / "target/examples/folder_to_bigquery"
    (folder / "inbox").mkdir(parents=True)

    def stream(name, regions):
        rows = [{"id": row, "region": region, "total": 0.5} for row, region in regions.items()]
        (folder / "inbox" / name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        run = launch(emulator, "folder_to_bigquery.yaml")
        run.until(lambda: min(regions) in emulator.ids("events_eu")).stop()

    stream("first.jsonl", {1: "eu", 2: "us"})
    stream("second.jsonl", {3: "eu", 4: "other.dataset"})
    assert emulator.tables() == ["events_eu", "events_us"]
    assert emulator.rows("events_eu") == [{"id": 1, "total": 0.5}, {"id": 3, "total": 0.5}]
    assert emulator.ids("events_us") == [2]
    (refused,) = (folder / "refused.jsonl").read_text().splitlines()
    assert json.loads(refused)["failed_row"]["id"] == 4
