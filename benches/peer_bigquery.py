#!/usr/bin/env python3
"""Read a table into Arrow batches with Google's client, and print the rows and the seconds.

peer_bigquery.py GRPC_ADDRESS projects/P/datasets/D/tables/T
"""

import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))
from services.bigquery.clients import read_client


def main() -> None:
    address, table = sys.argv[1:]
    warnings.simplefilter("ignore", PendingDeprecationWarning)
    started = time.perf_counter()
    client = read_client(address)
    session = client.create_read_session(
        {
            "parent": table.partition("/datasets/")[0],
            "read_session": {"table": table, "data_format": "ARROW"},
        }
    )

    def count(stream: str) -> int:
        return sum(len(page.to_arrow()) for page in client.read_rows(stream).rows(session).pages)

    with ThreadPoolExecutor(len(session.streams)) as pool:
        rows = sum(pool.map(count, [stream.name for stream in session.streams]))
    print(rows, time.perf_counter() - started)


if __name__ == "__main__":
    main()
