#!/usr/bin/env python3
"""Write a lake whose cost is all in its footers: files of 500 columns and 50 row groups.

    make_wide_lake.py DIR --files 200

Twenty files are distinct and the rest are hard links to them. Needs pyarrow and numpy.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

COLUMNS = 500
ROW_GROUPS = 50
ROWS_PER_GROUP = 4
DISTINCT = 20
TYPES = (pa.int64(), pa.int32(), pa.float64(), pa.string())


def rows(index: int) -> pa.Table:
    numbers = np.random.default_rng(index).integers(
        0, 10**9, (COLUMNS, ROW_GROUPS * ROWS_PER_GROUP)
    )
    return pa.table(
        {f"c{n}": pa.array(column).cast(TYPES[n % len(TYPES)]) for n, column in enumerate(numbers)}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a lake of files with very large footers.")
    parser.add_argument("dir", type=Path)
    parser.add_argument("--files", type=int, required=True)
    args = parser.parse_args()
    args.dir.mkdir(parents=True, exist_ok=True)
    paths = [args.dir / f"part-{index:08d}.parquet" for index in range(args.files)]
    for index, path in enumerate(paths):
        if index < DISTINCT:
            pq.write_table(rows(index), path, row_group_size=ROWS_PER_GROUP)
        else:
            os.link(paths[index % DISTINCT], path)


if __name__ == "__main__":
    main()
