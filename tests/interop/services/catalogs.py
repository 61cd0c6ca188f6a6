"""Each kind of catalog, as bergflow's properties and as a PyIceberg client."""

import os
import re
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import psycopg2
import pyarrow as pa
from pyiceberg.catalog import Catalog as Client
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError
from pyiceberg.io import load_file_io
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata
from services import servers
from services.proxy import Proxy
from stores import unique_name


@dataclass
class Catalog:
    properties: dict
    connect: Callable[[dict], Client]
    """Takes storage properties. Connecting creates a SQL catalog's own tables, so it is put off."""
    proxy: Proxy | None = None


def sqlite(folder, warehouse=None):
    warehouse = warehouse or f"file://{folder}/warehouse"
    return Catalog(
        {"type": "jdbc", "uri": f"jdbc:sqlite:{folder}/catalog.db", "warehouse": warehouse},
        lambda storage: SqlCatalog(
            "default", uri=f"sqlite:///{folder}/catalog.db", warehouse=warehouse, **storage
        ),
    )


def postgres(address, folder):
    user, password, database = servers.POSTGRES_USER, servers.POSTGRES_PASSWORD, unique_name()
    login = f"{user}:{password}@{address}"
    with closing(psycopg2.connect(f"postgresql://{login}/postgres")) as connection:
        connection.autocommit = True
        connection.cursor().execute(f"CREATE DATABASE {database}")
    warehouse = f"file://{folder}/warehouse"
    return Catalog(
        {
            "type": "jdbc",
            "uri": f"jdbc:postgresql://{address}/{database}",
            "jdbc.user": user,
            "jdbc.password": password,
            "warehouse": warehouse,
        },
        lambda storage: SqlCatalog(
            "default",
            uri=f"postgresql+psycopg2://{login}/{database}",
            warehouse=warehouse,
            **storage,
        ),
    )


def rest(proxy):
    return Catalog(
        {"type": "rest", "uri": proxy.url},
        lambda storage: RestCatalog("default", uri=f"http://{proxy.upstream}", **storage),
        proxy,
    )


def is_commit(request):
    return request.method == "POST" and bool(re.search(r"/tables/[^/]+$", request.path))


def hadoop(store, folder="warehouse"):
    return Catalog(
        {"type": "hadoop", "warehouse": store.url(folder)},
        lambda storage: HadoopCatalog(store, folder, **storage),
    )


class HadoopCatalog(NoopCatalog):
    """Java's directory layout, which PyIceberg lacks. It reads any store and writes local ones."""

    def __init__(self, store, folder, **properties):
        super().__init__("default", **properties)
        self.store = store
        self.folder = folder

    def create_namespace_if_not_exists(self, namespace, properties=None):
        pass

    def create_table(self, identifier, schema: pa.Schema, properties=None):
        metadata = new_table_metadata(
            self._convert_schema_if_needed(schema),
            PartitionSpec(),
            UNSORTED_SORT_ORDER,
            self.store.url(self._table_folder(identifier)),
            dict(properties or {}),
        )
        self._publish(identifier, metadata, 1)
        return self.load_table(identifier)

    def load_table(self, identifier):
        keys = self.store.keys(f"{self._table_folder(identifier)}/metadata")
        versions = [version for key in keys if (version := _version(key))]
        if not versions:
            raise NoSuchTableError(identifier)
        location = self.store.url(self._metadata_key(identifier, max(versions)))
        io = load_file_io(self.properties, location)
        metadata = FromInputFile.table_metadata(io.new_input(location))
        return Table(self.identifier_to_tuple(identifier), metadata, location, io, self)

    def commit_table(self, table, requirements, updates):
        base = self.load_table(table.name())
        for requirement in requirements:
            requirement.validate(base.metadata)
        metadata = update_table_metadata(
            base.metadata, updates, metadata_location=base.metadata_location
        )
        location = self._publish(table.name(), metadata, _version(base.metadata_location) + 1)
        return CommitTableResponse(metadata=metadata, metadata_location=location)

    def _table_folder(self, identifier):
        return "/".join([self.folder, *self.identifier_to_tuple(identifier)])

    def _metadata_key(self, identifier, version):
        return f"{self._table_folder(identifier)}/metadata/v{version}.metadata.json"

    def _publish(self, identifier, metadata, version):
        key = self._metadata_key(identifier, version)
        path = Path(self.store.folder, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(str(uuid.uuid4()))
        draft.write_text(metadata.model_dump_json())
        try:
            os.link(draft, path)
        except FileExistsError as error:
            raise CommitFailedException(f"version {version} exists") from error
        finally:
            draft.unlink()
        draft.write_text(str(version))
        draft.rename(path.with_name("version-hint.text"))
        return self.store.url(key)


def _version(location):
    match = re.search(r"/v(\d+)\.metadata\.json$", location)
    return match and int(match[1])
