#!/usr/bin/env python3
"""Have PyIceberg plan a query for one day of the table `db.t`, and count the manifests it opens.

plan_day.py WAREHOUSE
"""

import json
import sys
from pathlib import Path
from unittest import mock

from pyiceberg.catalog.sql import SqlCatalog

DAY = "2024-03-01"


def main() -> None:
    warehouse = Path(sys.argv[1]).resolve()
    uri = f"sqlite:///{warehouse}/catalog.db"
    table = SqlCatalog("default", uri=uri, warehouse=f"file://{warehouse}").load_table("db.t")
    with mock.patch.object(table.io, "new_input", wraps=table.io.new_input) as opens:
        files = len(list(table.scan(row_filter=f"dt = '{DAY}'").plan_files()))
    snapshot = table.current_snapshot()
    if snapshot is None or files == 0:
        sys.exit(f"the table has no files for {DAY}")
    manifests = {manifest.manifest_path for manifest in snapshot.manifests(table.io)}
    opened = manifests & {call.args[0] for call in opens.call_args_list}
    print(json.dumps({"opened": len(opened), "manifests": len(manifests), "files": files}))


if __name__ == "__main__":
    main()
