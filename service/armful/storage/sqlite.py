"""SQLite: one process, one writing connection, and any number of reading ones."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import NoneType
from weakref import WeakValueDictionary

import filelock
from sqlalchemy import Connection, Engine, QueuePool, create_engine

from armful.errors import CannotStart, Unavailable, database_away
from armful.storage.database import Busy, Database, ExperimentLock, plain_errors
from armful.tuning import Tuning

OLDEST_VERSION = (3, 33)
"""The first with UPDATE ... FROM."""
PAGE_BYTES = 4096
OWNER_ONLY = 0o600
"""The mode of the files that we make. SQLite gives its side files that of the database."""
ROLLBACK_MODE = b"\x01\x01"
"""Bytes 18 and 19 of a database that has no write-ahead log, such as a backup."""
WRITER_PRAGMAS = (
    f"page_size = {PAGE_BYTES}",
    "journal_mode = WAL",
    "synchronous = FULL",  # NORMAL can lose acknowledged commits on power loss
    "secure_delete = ON",  # only some builds overwrite what is deleted without being told to
    "journal_size_limit = 67108864",
    "cache_size = -16000",
    "temp_store = MEMORY",  # or each many-row insert copies the pages that it changes to a file
    "wal_autocheckpoint = 4000",
)


# For a value of either type, the driver searches for a way to adapt it, which takes longer than
# storing it does. These tell it to leave the value as it is.
sqlite3.register_adapter(bytes, bytes)
sqlite3.register_adapter(NoneType, {None: None}.get)


class Sqlite(Database):
    shared = False

    def __init__(self, path: Path, serving: bool, tuning: Tuning) -> None:
        self._busy_seconds = tuning.sqlite_busy_seconds
        self.path = path.resolve()
        self.url = f"sqlite:///{self.path}"
        self._owner = filelock.FileLock(f"{self.path}.lock", mode=OWNER_ONLY, thread_local=False)
        self._check_not_cut_short()
        if serving:
            _check_version()
            self._take_ownership()
            self._check_journal_belongs()
        self._readers = self._engine(("query_only = ON",), connections=4, extra=32)
        self._writer = self._engine(WRITER_PRAGMAS, connections=1, extra=0)
        self._write_lock = threading.Lock()
        self._must_empty_journal = serving  # the last server may have died before it could
        self._locks: WeakValueDictionary[int, threading.Semaphore] = WeakValueDictionary()
        self._locks_guard = threading.Lock()

    @contextmanager
    def reading(self, consistent: bool = False) -> Iterator[Connection]:
        with plain_errors(), self._readers.connect() as connection:
            if consistent:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        if not self._write_lock.acquire(timeout=5 * self._busy_seconds):
            raise database_away("is busy")
        try:
            with plain_errors(), self._writer.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
            if self._must_empty_journal:
                self._must_empty_journal = not self._empty_journal()
        finally:
            self._write_lock.release()

    def drop_old_versions(self) -> None:
        with self.writing():
            self._must_empty_journal = True

    @contextmanager
    def locking(self, experiment: int, wait: float) -> Iterator[ExperimentLock]:
        with self._locks_guard:
            lock = self._locks.setdefault(experiment, threading.Semaphore())
        if not lock.acquire(timeout=wait):
            raise Busy
        try:
            with self.reading() as connection:
                yield ExperimentLock(connection, self.writing)
        finally:
            lock.release()

    def back_up(self, target: Path) -> None:
        """Copy one moment of the database. `target` appears whole or not at all.

        VACUUM INTO copies rows, where SQLite's backup API would copy pages, and with them the
        free space in which deleted rows may linger.
        """
        partial = target.absolute().with_name(f"{target.name}.partial")
        partial.unlink(missing_ok=True)
        try:
            partial.touch(OWNER_ONLY, exist_ok=False)
            with closing(sqlite3.connect(self.path, self._busy_seconds)) as source:
                source.execute("VACUUM INTO ?", [str(partial)])
            with partial.open("rb") as copy:
                os.fsync(copy)  # older versions of SQLite do not
            partial.replace(target)
        except (sqlite3.Error, OSError) as error:
            raise Unavailable(f"Could not copy {self.path} to {target}: {error}.") from None
        finally:
            partial.unlink(missing_ok=True)

    def close(self) -> None:
        self._readers.dispose()
        self._writer.dispose()
        self._owner.release()

    def _empty_journal(self) -> bool:
        """Empty the write-ahead log. False if a reader needs it, since writes must not wait."""
        with (
            suppress(sqlite3.Error),  # the commit before it stands, and the next one tries again
            closing(self._writer.raw_connection()) as connection,
            closing(connection.cursor()) as cursor,
        ):
            cursor.execute("PRAGMA busy_timeout = 0")
            try:
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                return not cursor.fetchall()[0][0]
            finally:
                cursor.execute(f"PRAGMA busy_timeout = {round(1000 * self._busy_seconds)}")
        return False

    def _check_not_cut_short(self) -> None:
        """SQLite would take a stub for a new database, and fill a cut page with zeros."""
        if not self.path.is_file() or self._has_journal():  # which repairs a full disk's ragged end
            return
        if self.path.stat().st_size % PAGE_BYTES:
            raise CannotStart(
                f"{self.path} is damaged, or is not a database: it ends in the middle of a page. "
                "It was left as it is. Restore a backup."
            )

    def _has_journal(self) -> bool:
        journal = Path(f"{self.path}-wal")
        return journal.is_file() and journal.stat().st_size > 0

    def _check_journal_belongs(self) -> None:
        """SQLite would lay the write-ahead log of a lost database over the backup in its place."""
        if not self._has_journal():
            return
        with suppress(OSError), self.path.open("rb") as file:  # opening it will give the cause
            if file.read(20)[18:] == ROLLBACK_MODE:
                self._owner.release()
                raise CannotStart(
                    f"{self.path} is a restored backup, but {self.path}-wal is left from the "
                    "database before it. Delete the -wal and -shm files, and start again."
                )

    def _take_ownership(self) -> None:
        try:
            self._owner.acquire(timeout=self._busy_seconds)
            with suppress(FileExistsError):
                self.path.touch(OWNER_ONLY, exist_ok=False)
        except filelock.Timeout:
            raise CannotStart(
                f"Another armful process is serving {self.path}. SQLite serves one process: "
                "stop the other, or use Postgres to run several."
            ) from None
        except OSError as error:
            raise CannotStart(f"Cannot write beside {self.path}: {error.strerror}.") from None

    def _engine(self, pragmas: tuple[str, ...], connections: int, extra: int) -> Engine:
        def connect() -> sqlite3.Connection:
            # With no isolation level, the driver leaves beginning transactions to us.
            connection = sqlite3.connect(
                self.path,
                self._busy_seconds,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=256,
            )
            try:
                for pragma in pragmas:
                    connection.execute(f"PRAGMA {pragma}")
            except sqlite3.Error:
                connection.close()
                raise
            return connection

        return create_engine(
            "sqlite://",
            creator=connect,
            poolclass=QueuePool,
            pool_size=connections,
            max_overflow=extra,
            hide_parameters=True,
        )


def _check_version() -> None:
    if sqlite3.sqlite_version_info < OLDEST_VERSION:
        found, needed = (
            ".".join(map(str, v)) for v in (sqlite3.sqlite_version_info, OLDEST_VERSION)
        )
        raise CannotStart(
            f"This Python has SQLite {found}, and armful needs {needed} or later. "
            "Use a Python built with a newer one, or use Postgres."
        )
