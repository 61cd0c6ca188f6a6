"""Places to keep files. Tests fill them directly; bergflow reaches them through `proxy`."""

import io
import json
import re
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from azure.storage.blob import ContainerClient
from pyiceberg.io.pyarrow import PyArrowFileIO
from services import servers


def unique_name():
    return f"t{uuid.uuid4().hex[:12]}"


def parquet_bytes(rows, **options):
    buffer = io.BytesIO()
    pq.write_table(pa.table(rows), buffer, **options)
    return buffer.getvalue()


class Store:
    root: str
    properties: dict
    """What bergflow needs in order to reach the store."""
    reader_properties: dict
    """The same for PyIceberg, which goes round the proxy."""

    def url(self, key):
        return f"{self.root}/{key}"

    def parquet(self, key, rows, **options):
        return self.put(key, parquet_bytes(rows, **options))

    def numbered(self, ids, folder="lake"):
        """One file per id, whose only row holds that id."""
        return [self.parquet(f"{folder}/{n:04}.parquet", {"id": [n]}) for n in ids]


class Local(Store):
    def __init__(self, folder):
        self.folder = Path(folder)
        self.root = f"file://{folder}"
        self.properties = self.reader_properties = {}

    def put(self, key, data):
        path = self.folder / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return self.url(key)

    def keys(self, folder):
        paths = (self.folder / folder).rglob("*")
        return sorted(str(path.relative_to(self.folder)) for path in paths if path.is_file())


class S3(Store):
    def __init__(self, proxy):
        self.proxy = proxy
        self.bucket = unique_name()
        self.root = f"s3://{self.bucket}"
        self.properties = servers.s3_properties(proxy.address)
        self.reader_properties = servers.s3_properties(proxy.upstream)
        self.client = servers.aws_client("s3", proxy.upstream)
        self.client.create_bucket(Bucket=self.bucket)

    def put(self, key, data):
        self.client.put_object(Bucket=self.bucket, Key=key, Body=data)
        return self.url(key)

    def keys(self, folder):
        listing = self.client.list_objects_v2(Bucket=self.bucket, Prefix=f"{folder}/")
        return [item["Key"] for item in listing.get("Contents", [])]


class Gcs(S3):
    """A public MinIO bucket, since the XML API of GCS is S3's for listing, reading and writing.

    Google's credentials and its preconditions on writes are not exercised.
    """

    def __init__(self, proxy):
        super().__init__(proxy)
        self.root = f"gs://{self.bucket}"
        self.properties = {"gcs.service.host": proxy.url, "gcs.no-auth": "true"}
        self.reader_properties["py-io-impl"] = "stores.ReaderIO"
        resources = [f"arn:aws:s3:::{self.bucket}", f"arn:aws:s3:::{self.bucket}/*"]
        public = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": resources}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [public]})
        self.client.put_bucket_policy(Bucket=self.bucket, Policy=policy)


class Azure(Store):
    def __init__(self, proxy):
        account, key = servers.AZURE_ACCOUNT, servers.AZURE_KEY
        self.proxy = proxy
        self.bucket = unique_name()
        self.root = f"abfss://{self.bucket}@{account}.dfs.core.windows.net"
        self.properties = {
            "adls.auth.shared-key.account.name": account,
            "adls.auth.shared-key.account.key": key,
            f"adls.connection-string.{account}": f"{proxy.url}/{account}",
        }
        self.reader_properties = {
            "py-io-impl": "stores.ReaderIO",
            "adls.account-name": account,
            "adls.account-key": key,
            "adls.blob-storage-authority": proxy.upstream,
            "adls.dfs-storage-authority": proxy.upstream,
            "adls.blob-storage-scheme": "http",
            "adls.dfs-storage-scheme": "http",
        }
        credential = {"account_name": account, "account_key": key}
        self.client = ContainerClient(f"http://{proxy.upstream}/{account}", self.bucket, credential)
        self.client.create_container()

    def put(self, key, data):
        self.client.upload_blob(key, data, overwrite=True)
        return self.url(key)

    def keys(self, folder):
        return sorted(self.client.list_blob_names(name_starts_with=f"{folder}/"))


class ReaderIO(PyArrowFileIO):
    """Lets PyIceberg find `gs://` on MinIO, and an Azure container whose URL names its account."""

    @staticmethod
    def parse_location(location, properties=None):
        location = re.sub(r"^gs://", "s3://", location)
        location = re.sub(r"^(abfss?://\w+)@[^/]+", r"\1", location)
        return PyArrowFileIO.parse_location(location, properties or {})
