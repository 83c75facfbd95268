"""The real programs, found on PATH. A missing one fails its tests.

Gitea and MinIO are slow to start, so all tests share one of each, and each makes its own repositories and buckets.
"""

import pytest

from tests.real.programs import Gitea, Minio, Ntfy, Prometheus, require


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    with Gitea(tmp_path_factory.mktemp("gitea")) as running:
        yield running


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as running:
        yield running


@pytest.fixture
def ntfy(tmp_path):
    with Ntfy(tmp_path / "ntfy") as running:
        yield running


@pytest.fixture
def prometheus(tmp_path, server):
    """It scrapes the `/metrics` route of `server`."""
    server.routes["/metrics"] = ""
    with Prometheus(tmp_path / "prometheus", server.port) as running:
        yield running


@pytest.fixture
def mailpit(request):
    """The fixture of the other tests, which would skip."""
    require("mailpit")
    return request.getfixturevalue("mailpit")
