"""Runs `local-bigquery` without downloads, and with room for large and concurrent calls.

run_bigquery_emulator.py EXTENSION_FOLDER [ARGUMENT...]
"""

import importlib
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import duckdb
import grpc


def main() -> None:
    extensions = sys.argv.pop(1)
    connect, serve = duckdb.connect, grpc.server

    def connect_offline(database: str = ":memory:", config: object = None) -> Any:
        # The emulator's `config` sets a time zone, which needs a download when it is set so early.
        connection = connect(
            database,
            config={
                "extension_directory": extensions,
                "custom_extension_repository": extensions,
                "autoinstall_known_extensions": False,
            },
        )
        connection.execute("SET GLOBAL TimeZone = 'UTC'")
        return connection

    def roomy_server(_: object) -> Any:
        # Each open append connection holds a thread, and the emulator's own pool has 16.
        options = [("grpc.max_receive_message_length", 10_000_000)]
        return serve(ThreadPoolExecutor(256), options=options)

    for file in Path(sysconfig.get_path("purelib")).glob(
        "duckdb_extension_*/**/*.duckdb_extension"
    ):
        connect_offline().install_extension(str(file))
    with mock.patch("duckdb.connect", connect_offline), mock.patch("grpc.server", roomy_server):
        importlib.import_module("local_bigquery.cli").main()


if __name__ == "__main__":
    main()
