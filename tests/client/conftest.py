import asyncio
import inspect
import socket
import uuid
from contextlib import ExitStack

import pytest

import armful
from tests.client.saboteur import Saboteur


class Awaited:
    """An `AsyncClient` on the test's own event loop, so that one test serves both clients."""

    def __init__(self, *arguments, **options):
        self._client, self._runner = armful.AsyncClient(*arguments, **options), asyncio.Runner()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
        self._runner.close()

    def __getattr__(self, name):
        def call(*arguments, **fields):
            work = getattr(self._client, name)(*arguments, **fields)
            return self._runner.run(_listed(work) if inspect.isasyncgen(work) else work)

        return call


async def _listed(items):
    return [item async for item in items]


@pytest.fixture(params=[armful.Client, Awaited], ids=["blocking", "async"])
def connect(request):
    """Makes clients of each kind. Unless a test says otherwise, they are in no hurry."""
    patient = {"deadline": 60, "fallback_deadline": 60, "attempt_timeout": 60}
    with ExitStack() as clients:
        yield lambda *arguments, **options: clients.enter_context(
            request.param(*arguments, **patient | options)
        )


@pytest.fixture
def client(connect, sqlite_server):
    return connect(sqlite_server.url)


@pytest.fixture
def new_id():
    return uuid.uuid4().hex


@pytest.fixture
def banner(one_api):
    return one_api.create(["red", "green", "blue"])


@pytest.fixture
def saboteur(sqlite_server):
    with Saboteur(sqlite_server.api) as proxy:
        yield proxy


@pytest.fixture
def dead_url():
    """A port that is held, so that nothing else takes it, and that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
