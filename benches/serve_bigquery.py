#!/usr/bin/env python3
"""Serve a fake BigQuery until stdin closes, after printing its REST and gRPC addresses.

    serve_bigquery.py PARQUET_FILE FILE_ROWS [TABLE_ROWS...]

The table `bench.rows_N` is read as N rows, from a response that is encoded once, so the server
costs its clients little. PARQUET_FILE is written with rows of the same kind.
"""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))
from services.bigquery.fake import Fake
from services.bigquery.gateway import Gateway
from services.bigquery.storage import rows_response
from services.bigquery.tables import Dataset, column_of
from services.servers import BIGQUERY_PROJECT

STREAMS = 8
RESPONSE_ROWS = 25_000


def events(count: int) -> pa.RecordBatch:
    """About 70 bytes a row."""
    dice = np.random.default_rng(0)
    return pa.record_batch(
        {
            "id": np.arange(count),
            "at": pa.array(dice.integers(1 << 50, 1 << 51, count), pa.timestamp("us", "UTC")),
            "amount": dice.random(count),
            "region": dice.choice(["emea", "apac", "amer"], count),
            "token": [dice.bytes(16).hex() for _ in range(count)],
        }
    )


class Prepared(Fake):
    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        batch = events(RESPONSE_ROWS)
        self._response = rows_response(batch).SerializeToString()
        self.catalog.datasets[BIGQUERY_PROJECT, "bench"] = Dataset({"location": "US"})
        schema = {"fields": [column_of(each) for each in batch.schema]}
        for size in sizes:
            reference = {"projectId": BIGQUERY_PROJECT, "datasetId": "bench"}
            reference["tableId"] = f"rows_{size}"
            self.catalog.create_table({"tableReference": reference, "schema": schema})

    def unary(self, method: str, request: Any) -> Any:
        reply = super().unary(method, request)
        if method == "CreateReadSession":
            responses = int(reply.table.rpartition("_")[2]) // RESPONSE_ROWS // STREAMS
            for index in range(STREAMS):
                reply.streams.add(name=f"{reply.name}/streams/{index}_{responses}")
        return reply

    def read_rows(self, request: Any) -> Iterator[bytes]:
        responses = int(request.read_stream.rpartition("_")[2])
        return itertools.repeat(self._response, responses - request.offset // RESPONSE_ROWS)


def main() -> None:
    file, file_rows, *sizes = sys.argv[1:]
    pq.write_table(pa.table(events(int(file_rows))), file)
    with Gateway(Prepared([int(size) for size in sizes]), record=False) as gateway:
        print(gateway.rest_address, gateway.grpc_address, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
