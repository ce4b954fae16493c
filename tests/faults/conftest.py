import pytest

from tests.support.needs import missing
from tests.support.postgres import Postgres, find_binaries


@pytest.fixture(scope="module")
def own_postgres():
    """One that these tests may crash."""
    if not find_binaries():
        missing("Postgres's programs")
    with Postgres() as postgres:
        yield postgres
