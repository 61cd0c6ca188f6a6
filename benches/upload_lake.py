#!/usr/bin/env python3
"""Copy a local lake to the S3 server that the AWS_* environment names."""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3  # type: ignore[import-untyped]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lake", type=Path)
    parser.add_argument("destination", metavar="BUCKET/PREFIX")
    args = parser.parse_args()
    bucket, prefix = args.destination.split("/", 1)
    s3 = boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
    if bucket not in [known["Name"] for known in s3.list_buckets()["Buckets"]]:
        s3.create_bucket(Bucket=bucket)

    def upload(file: Path) -> None:
        key = f"{prefix}/{file.relative_to(args.lake)}"
        s3.put_object(Bucket=bucket, Key=key, Body=file.read_bytes())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(upload, args.lake.rglob("*.parquet")))


if __name__ == "__main__":
    main()
