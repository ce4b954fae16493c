"""Postgres: any number of servers, with no other coordination between them.

Nothing here outlives a transaction, so PgBouncer's transaction pooling works.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from sqlalchemy import URL, Connection, create_engine, exc

from armful.storage.database import Busy, Database, Hold, plain_errors

LOCK_SPACE = 0x61726D66
"""Keeps our advisory locks apart from those of other programs."""
SCHEMA_LOCK = 0
"""No experiment has this key."""

BEGIN_WRITING = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    -- Or the locks of a server that has gone silent would stall all the others.
    SET LOCAL idle_in_transaction_session_timeout = '{idle}';
    -- Writers go by key, but the planner would scan any table of up to tens of thousands of rows.
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off
"""
WRITER_IDLE, HOLDER_IDLE = "8s", "30s"
CONNECTION_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "application_name": "armful",
}


class Postgres(Database):
    shared = True

    def __init__(self, url: URL) -> None:
        self.url = url.render_as_string(hide_password=False)
        self._engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=CONNECTION_DEFAULTS | dict(url.query)),
            connect_args={"prepare_threshold": None},
            isolation_level="AUTOCOMMIT",  # `_transaction` begins them itself
            pool_size=4,
            max_overflow=24,
            pool_timeout=3,
            hide_parameters=True,
        )

    def reading(self, consistent: bool = False) -> AbstractContextManager[Connection]:
        level = "REPEATABLE READ" if consistent else "READ COMMITTED"
        return self._transaction(f"BEGIN ISOLATION LEVEL {level}")

    def writing(self) -> AbstractContextManager[Connection]:
        return self._transaction(BEGIN_WRITING.format(idle=WRITER_IDLE))

    @contextmanager
    def holding(self, experiment: int, wait: float) -> Iterator[Hold]:
        with self._transaction(BEGIN_WRITING.format(idle=HOLDER_IDLE)) as connection:
            lock = f"advisory_xact_lock({LOCK_SPACE}, {experiment:d})"
            if not connection.exec_driver_sql(f"SELECT pg_try_{lock}").scalar():
                if not wait:
                    raise Busy
                patience = f"SET LOCAL lock_timeout = {round(wait * 1000)}"
                connection.exec_driver_sql(f"{patience}; SELECT pg_{lock}")
            yield Hold(connection, lambda: nullcontext(connection))

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with plain_errors(), self._engine.connect() as connection:
            try:
                connection.exec_driver_sql(begin)
            except exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                connection.rollback()  # it had died in the pool, and the next query reconnects
                connection.exec_driver_sql(begin)
            yield connection
            connection.commit()
