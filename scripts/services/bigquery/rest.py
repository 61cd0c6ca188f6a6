"""The fake's REST API: datasets, tables, and load, copy and query jobs."""

import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq
from grpc import StatusCode

from ..proxy import Request, Response
from .tables import Catalog, Dataset, Json, Table, column_of, names_of, run_sql
from .wire import Refusal, duplicate, invalid, not_found, route


def job_and_media(request: Request) -> tuple[Json, bytes]:
    """The parts of a `jobs.insert` request."""
    if request.query.get("uploadType") != "multipart":
        return request.json(), b""
    kind = re.fullmatch(
        r'multipart/related; *boundary="?([^"]+)"?', request.headers["content-type"]
    )
    parts = (b"\r\n" + request.body).split(f"\r\n--{kind[1]}".encode()) if kind else []
    if len(parts) != 4 or not parts[3].startswith(b"--"):
        raise invalid("Invalid multipart request")
    job, media = (part.partition(b"\r\n\r\n")[2] for part in parts[1:3])
    return json.loads(job), media


@dataclass
class _Upload:
    job: Json
    received: bytearray = field(default_factory=bytearray)
    outcome: Json | None = None


class RestApi:
    """A job takes effect when it is inserted, and says so only when it is polled."""

    def __init__(self, catalog: Catalog) -> None:
        self.jobs: dict[tuple[str, str], Json] = {}
        self.job_failure: Callable[[Json], str | None] = lambda job: None
        """The reason, such as `backendError`, for which a new job is to fail."""
        self._catalog = catalog
        self._uploads: dict[str, _Upload] = {}
        self._upload_ids = itertools.count()

    def expire_uploads(self) -> None:
        self._uploads.clear()

    def answer(self, request: Request) -> Response:
        method, names = route(request)
        if not names:
            raise Refusal(StatusCode.UNIMPLEMENTED, f"the fake does not have {method}")
        answer = getattr(self, "_" + method.replace(".", "_"))(request, *names)
        return answer if isinstance(answer, Response) else Response.of_json(answer)

    def _datasets_insert(self, request: Request, project: str) -> Json:
        resource = {"location": "US"} | request.json()
        resource["datasetReference"]["projectId"] = project
        name = resource["datasetReference"]["datasetId"]
        if not re.fullmatch(r"\w{1,1024}", name, re.ASCII):
            raise invalid(f"Invalid dataset ID {name!r}")
        if (project, name) in self._catalog.datasets:
            raise duplicate(f"Dataset {project}:{name}")
        self._catalog.datasets[project, name] = Dataset(resource)
        return resource

    def _datasets_list(self, request: Request, project: str) -> Json:
        datasets = self._catalog.datasets.items()
        return {"datasets": [each.resource for (owner, _), each in datasets if owner == project]}

    def _datasets_get(self, request: Request, project: str, name: str) -> Json:
        return self._catalog.dataset(project, name).resource

    def _datasets_delete(self, request: Request, project: str, name: str) -> Response:
        in_use = self._catalog.dataset(project, name).tables
        if in_use and request.query.get("deleteContents", "").lower() != "true":
            raise Refusal(StatusCode.FAILED_PRECONDITION, f"Dataset {name} is still in use")
        del self._catalog.datasets[project, name]
        return Response(204)

    def _tables_insert(self, request: Request, project: str, dataset: str) -> Json:
        if names_of(request.json()["tableReference"])[:2] != (project, dataset):
            raise invalid("The table reference does not match the path")
        return self._catalog.create_table(request.json()).resource

    def _tables_list(self, request: Request, project: str, dataset: str) -> Json:
        tables = self._catalog.dataset(project, dataset).tables
        return {"tables": [table.resource for table in tables.values()]}

    def _tables_get(self, request: Request, *names: str) -> Json:
        table = self._catalog.table(*names)
        return table.resource | {"numRows": str(sum(map(len, table.chunks)))}

    def _tables_delete(self, request: Request, project: str, dataset: str, name: str) -> Response:
        self._catalog.table(project, dataset, name)
        del self._catalog.dataset(project, dataset).tables[name]
        return Response(204)

    def _jobs_get(self, request: Request, project: str, name: str) -> Json:
        job = self.jobs.get((project, name))
        # Only a job in a multi-region is found without its location.
        locations = [request.query["location"]] if request.query.get("location") else ["US", "EU"]
        if job is None or job["jobReference"]["location"] not in locations:
            raise not_found(f"Job {project}:{name}")
        return job

    def _jobs_insert(self, request: Request, project: str) -> Json | Response:
        job, media = job_and_media(request)
        if request.query.get("uploadType") != "resumable":
            return self._submit(project, job, media)
        upload_id = str(next(self._upload_ids))
        self._uploads[upload_id] = _Upload(job)
        url = f"http://{request.headers['host']}{request.target}&upload_id={upload_id}"
        return Response(200, headers={"location": url})

    def _jobs_upload(self, request: Request, project: str) -> Json | Response:
        upload = self._uploads.get(request.query["upload_id"])
        if upload is None:
            raise not_found("Upload")
        if upload.outcome:
            return upload.outcome
        whole = f"bytes 0-{len(request.body)}/{len(request.body)}"
        span, total = request.headers.get("content-range", whole).removeprefix("bytes ").split("/")
        if span != "*":
            start = int(span.partition("-")[0])
            if start > len(upload.received):
                raise invalid("The chunk leaves a gap in the upload")
            upload.received[start:] = request.body
        if total != str(len(upload.received)):
            held = {"range": f"bytes=0-{len(upload.received) - 1}"} if upload.received else {}
            return Response(308, headers=held)
        upload.outcome = self._submit(project, upload.job, bytes(upload.received))
        upload.received.clear()
        return upload.outcome

    def _submit(self, project: str, job: Json, media: bytes) -> Json:
        reference = job.setdefault("jobReference", {})
        reference["projectId"] = project
        name = reference.setdefault("jobId", f"job_{len(self.jobs)}")
        if not re.fullmatch(r"[-\w]{1,1024}", name, re.ASCII):
            raise invalid(f"Invalid job ID {name!r}")
        if (project, name) in self.jobs:
            raise duplicate(f"Job {project}:{name}")
        (kind,) = job["configuration"].keys() & {"load", "copy", "query"}
        config = job["configuration"][kind]
        if job["configuration"].get("dryRun"):
            rows, sources = self._query(project, config)
            reference["location"] = sources[0].resource["location"] if sources else "US"
            statistics = {
                "schema": _schema_of(rows),
                "referencedTables": [table.resource["tableReference"] for table in sources],
            }
            return job | {"status": {"state": "DONE"}, "statistics": {"query": statistics}}

        dataset = self._catalog.dataset(*names_of(config["destinationTable"])[:2])
        location = reference["location"] = reference.get("location") or dataset.resource["location"]
        if location != dataset.resource["location"]:
            raise not_found(f"the destination's dataset in location {location}")
        error = None
        if reason := self.job_failure(job):
            error = {"reason": reason, "message": f"injected {reason}"}
        else:
            try:
                self._run(kind, project, location, config, media)
            except Refusal as refusal:
                error = refusal.error_proto()
        outcome = {"errorResult": error, "errors": [error]} if error else {}
        self.jobs[project, name] = job | {"status": {"state": "DONE", **outcome}}
        return job | {"status": {"state": "RUNNING"}}

    def _run(self, kind: str, project: str, location: str, config: Json, media: bytes) -> None:
        sources: list[Table] = []
        if kind == "load":
            rows, schema = _parquet(config, media), config["schema"]
        elif kind == "copy":
            references = config.get("sourceTables") or [config["sourceTable"]]
            sources = [self._catalog.table(*names_of(reference)) for reference in references]
            rows = pa.concat_tables(table.rows() for table in sources)
            schema = sources[0].resource["schema"]
        else:
            rows, sources = self._query(project, config)
            schema = _schema_of(rows)
        if any(table.resource["location"] != location for table in sources):
            raise not_found(f"a source's dataset in location {location}")
        default = "WRITE_APPEND" if kind == "load" else "WRITE_EMPTY"
        self._write(config, config.get("writeDisposition") or default, schema, rows)

    def _write(self, config: Json, disposition: str, schema: Json, rows: pa.Table) -> None:
        project, dataset, name = names_of(config["destinationTable"])
        parent = self._catalog.dataset(project, dataset)
        table = parent.tables.get(name)
        if table is None and config.get("createDisposition") == "CREATE_NEVER":
            raise not_found(f"Table {project}:{dataset}.{name}")
        if table and table.chunks and disposition == "WRITE_EMPTY":
            raise duplicate(f"Table {project}:{dataset}.{name}")
        if table is None or disposition == "WRITE_TRUNCATE":
            resource = {"tableReference": config["destinationTable"], "schema": schema}
            resource |= {"type": "TABLE", "location": parent.resource["location"]}
            if key := config.get("destinationEncryptionConfiguration"):
                resource["encryptionConfiguration"] = key
            table = Table(resource)
        if errors := table.row_errors(rows):
            raise invalid(f"Error while reading data: {next(iter(errors.values()))}")
        table.chunks += [table.conform(rows)] if len(rows) else []
        parent.tables[name] = table

    def _query(self, project: str, config: Json) -> tuple[pa.Table, list[Table]]:
        """The result and the tables read, whose names must be in backticks."""
        if config.get("useLegacySql", True):
            raise invalid("The fake has no legacy SQL, which is the default")
        sources = {
            name: self._catalog.table(*[project, *name.split(".")][-3:])
            for name in re.findall("`([^`]+)`", config["query"])
        }
        tables = {name: table.rows() for name, table in sources.items()}
        return run_sql(config["query"].replace("`", '"'), tables), list(sources.values())


def _schema_of(rows: pa.Table) -> Json:
    return {"fields": [column_of(each) for each in rows.schema]}


def _parquet(config: Json, media: bytes) -> pa.Table:
    if config.get("sourceFormat") != "PARQUET" or not media or "schema" not in config:
        raise invalid("The fake loads only uploaded Parquet, with an explicit schema")
    try:
        rows = pq.ParquetFile(pa.BufferReader(media)).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise invalid(f"Error while reading data: {error}") from error
    has_lists = any(pa.types.is_list(each.type) for each in rows.schema)
    if has_lists and not config.get("parquetOptions", {}).get("enableListInference"):
        raise invalid("Without enableListInference, a list is loaded as a record")
    return rows
