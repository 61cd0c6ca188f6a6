"""Google's own Python clients, anonymous and pointed at loopback."""

from google.api_core.client_options import ClientOptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery
from google.cloud.bigquery_storage_v1 import BigQueryReadClient, BigQueryWriteClient
from google.cloud.bigquery_storage_v1.services.big_query_read import transports as read
from google.cloud.bigquery_storage_v1.services.big_query_write import transports as write

from .gateway import channel


def rest_client(address: str, project: str) -> bigquery.Client:
    options = ClientOptions(api_endpoint=f"http://{address}")
    return bigquery.Client(project, AnonymousCredentials(), client_options=options)


def read_client(address: str) -> BigQueryReadClient:
    return BigQueryReadClient(transport=read.BigQueryReadGrpcTransport(channel=channel(address)))


def write_client(address: str) -> BigQueryWriteClient:
    return BigQueryWriteClient(transport=write.BigQueryWriteGrpcTransport(channel=channel(address)))
