"""What the service needs from a database, whichever it is."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import ClassVar, NamedTuple

from sqlalchemy import Connection as Connection
from sqlalchemy import delete, exc, insert

from armful.errors import Unavailable, database_away
from armful.storage.tables import inbox

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())  # a command reports the error itself

UNIQUE_VIOLATION, DEADLOCK, LOCK_TIMEOUT = "23505", "40P01", "55P03"
NO_EXPERIMENT = -1
SWOLLEN, LARGE_VALUE_BYTES = "swollen", 1 << 19


Reading = Callable[[], AbstractContextManager[Connection]]
"""Opens a short read, so that no transaction stays open during long work."""


class Collision(Unavailable):
    """Another transaction got there first. Nothing was written, and trying again will see it."""


class Busy(Unavailable):
    """Someone else has locked the experiment."""

    def __init__(self) -> None:
        super().__init__("The experiment is busy relearning or importing. Retry shortly.", "busy")


class ExperimentLock(NamedTuple):
    """The sole right to change one experiment's definition and state."""

    connection: Connection
    """For reading while the lock is held."""
    writing: Callable[[], AbstractContextManager[Connection]]
    """Opens the one write that the lock allows. It is stored by the time of the release."""

    def keep_alive(self) -> None:
        """Call it now and then while waiting on other work, or Postgres ends the transaction."""
        self.connection.exec_driver_sql("SELECT 1")


class Database(ABC):
    url: str
    shared: ClassVar[bool]
    """Whether other servers may be using it too."""
    connections = 28
    """How many this process may have open at once."""
    schema: str | None = None
    """The version that start-up has brought it to."""

    @abstractmethod
    def reading(self, consistent: bool = False) -> AbstractContextManager[Connection]:
        """With `consistent`, every query sees the same moment."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[Connection]:
        """A transaction, durable once it has ended."""

    @abstractmethod
    def locking(self, experiment: int, wait: float) -> AbstractContextManager[ExperimentLock]:
        """Raises `Busy` after `wait` seconds. Decisions and rewards are never held up."""

    def drop_old_versions(self) -> None:  # noqa: B027
        """After an erasure, remove the earlier versions of rows from the database's files.

        SQLite does so at once, or with the first commit at which nobody is reading them. Postgres
        leaves it to its own vacuum.
        """

    def ping(self) -> None:
        with self.reading() as connection:
            connection.exec_driver_sql("SELECT 1")

    def check_ready(self) -> None:
        """Raises `Unavailable` unless writing works, and no newer release has taken over."""
        with self.writing() as connection:
            if schema_of(connection) != self.schema:
                detail = "A newer armful has upgraded the database. Upgrade this server."
                raise Unavailable(detail, "outdated_server")
            message = {"experiment": NO_EXPERIMENT, "created_at": 0, "changes": b""}
            connection.execute(insert(inbox), message)
            connection.execute(delete(inbox).where(inbox.c.experiment == NO_EXPERIMENT))

    @abstractmethod
    def close(self) -> None: ...


def note_transfer(connection: Connection, value: bytes | None) -> bytes | None:
    """Returns `value`, which is read or written on this connection.

    Postgres's driver keeps buffers of several times the largest value that a connection has
    carried. So one that carries a large value is marked `SWOLLEN`, and closed after its commit.
    """
    if value and len(value) > LARGE_VALUE_BYTES:
        connection.info[SWOLLEN] = True
    return value


def schema_of(connection: Connection) -> str | None:
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


@contextmanager
def outages_unlogged() -> Iterator[None]:
    """For start-up, when no other thread is using a database."""
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = False


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the driver's errors into ours, except those that only a bug could cause."""
    try:
        yield
    except exc.TimeoutError:
        raise database_away("has no connection to spare") from None
    except exc.DBAPIError as error:
        state = getattr(error.orig, "sqlstate", None)
        if state == LOCK_TIMEOUT:
            raise Busy from None
        if state in (UNIQUE_VIOLATION, DEADLOCK):
            raise Collision("Another request changed the same rows. Retry.") from None
        if isinstance(error, exc.IntegrityError | exc.ProgrammingError | exc.DataError):
            raise
        # Only the first line: the rest may quote users' data.
        cause = str(error.orig).partition("\n")[0]
        logger.warning("The database is unavailable: %s", cause)
        raise database_away("is unavailable") from OSError(cause)
