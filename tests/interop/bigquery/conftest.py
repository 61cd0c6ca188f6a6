"""The emulator starts once. Each test gets its own dataset and gateway, and its own fake."""

import os
import sys
import warnings
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest

sys.path.insert(0, str(Path(__file__).parents[3] / "scripts"))
pytest.register_assert_rewrite("bq_harness")
from bq_harness import BigQuery  # noqa: E402
from services import servers  # noqa: E402
from services.bigquery.fake import Fake  # noqa: E402
from services.bigquery.gateway import Remote  # noqa: E402


@pytest.fixture(autouse=True)
def quiet_reader():
    """Google's reader warns on every page that it would rather be used through pandas."""
    warnings.filterwarnings("ignore", "Retrieving Arrow record batches", PendingDeprecationWarning)


@pytest.fixture(autouse=True)
def no_default_credentials():
    """A client that looked for credentials would find a closed port on loopback."""
    with servers.refusing_address() as nowhere:
        environment = servers.client_environment(nowhere)
        environment |= {"GCE_METADATA_HOST": nowhere, "GCE_METADATA_IP": nowhere}
        environment |= {"GOOGLE_APPLICATION_CREDENTIALS": os.devnull}
        with mock.patch.dict(os.environ, environment, clear=True):
            yield


@pytest.fixture(scope="session")
def emulator_server(tmp_path_factory):
    with servers.bigquery_emulator(tmp_path_factory.mktemp("bigquery")) as addresses:
        with closing(Remote(*addresses)) as remote:
            yield remote


@pytest.fixture
def emulator(emulator_server, tmp_path):
    with BigQuery(emulator_server, tmp_path, "US") as service:
        yield service


@pytest.fixture
def fake(tmp_path):
    # In a single region, a job is found only by those who say where it is.
    with BigQuery(Fake(), tmp_path, "europe-west1") as service:
        yield service


@pytest.fixture(params=["emulator", "fake"])
def either(request):
    return request.getfixturevalue(request.param)
