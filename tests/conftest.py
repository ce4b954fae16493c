import gc
import os

import pytest
from threadpoolctl import threadpool_limits

from tests.faults.rigged import RiggedServer
from tests.support.needs import missing
from tests.support.postgres import Postgres, find_binaries, new_database

DATABASES = ["sqlite", "postgres"]
SLOW_FOLDERS = {"dashboard", "examples", "faults"}
"""Their tests drive a browser, play whole examples or wait out outages."""


def pytest_itemcollected(item):
    if item.path.parent.name in SLOW_FOLDERS:
        item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # or the collector would keep scanning all that has been imported
    threadpool_limits(1)  # spinning BLAS threads would starve the other tests


@pytest.fixture(scope="session")
def postgres_server():
    """The URL of a server on which databases may be created."""
    if url := os.environ.get("ARMFUL_TEST_DATABASE_URL"):
        yield url
    elif find_binaries():
        with Postgres() as postgres:
            yield postgres.url
    else:
        missing("Postgres: install it, or set ARMFUL_TEST_DATABASE_URL")


@pytest.fixture
def postgres_url(postgres_server):
    with new_database(postgres_server) as url:
        yield url


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/armful.db"


@pytest.fixture(params=DATABASES)
def database_url(request):
    """An empty database of each kind."""
    return request.getfixturevalue(f"{request.param}_url")


def _without_bugs(server):
    yield server
    assert "Traceback" not in server.output, server.output


@pytest.fixture(scope="session")
def sqlite_server(tmp_path_factory):
    """Shared by many tests, each of which makes its own experiments. Never stop it."""
    with RiggedServer(f"sqlite:///{tmp_path_factory.mktemp('shared')}/armful.db") as server:
        yield from _without_bugs(server)


@pytest.fixture(scope="session")
def first_replica(postgres_server):
    with new_database(postgres_server) as url, RiggedServer(url) as server:
        yield from _without_bugs(server)


@pytest.fixture(scope="session")
def second_replica(first_replica):
    with RiggedServer(first_replica.database_url) as server:
        yield from _without_bugs(server)


@pytest.fixture(params=DATABASES)
def api(request):
    """A client of a shared server on each database."""
    return request.getfixturevalue(
        "sqlite_server" if request.param == "sqlite" else "first_replica"
    ).api


@pytest.fixture
def one_api(sqlite_server):
    """A client of one shared server, for what does not depend on the database."""
    return sqlite_server.api


@pytest.fixture
def seeded_api(sqlite_url):
    """A client of a new server whose draws repeat, for a check that luck could otherwise fail.

    Subjects are placed by the experiment's id, so give it one.
    """
    with RiggedServer(sqlite_url, tuning={"seed": 0}) as server:
        yield server.api
        assert "Traceback" not in server.output, server.output


@pytest.fixture
def replicas(first_replica, second_replica):
    """Clients of two shared servers on one Postgres."""
    return first_replica.api, second_replica.api
