"""Postgres: any number of servers, with no other coordination between them.

Nothing here outlives a transaction, so PgBouncer's transaction pooling works.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from sqlalchemy import URL, Connection, create_engine, event, exc
from sqlalchemy.engine import ExceptionContext

from armful.storage.database import Busy, Database, ExperimentLock, plain_errors
from armful.tuning import Tuning

LOCK_SPACE = 0x61726D66
"""Keeps our advisory locks apart from those of other programs."""
SCHEMA_LOCK = 0
"""No experiment has this key."""

READ_ONLY = "25006"
READER_IDLE_SECONDS = 600

BEGIN = """
    BEGIN ISOLATION LEVEL {level};
    -- A database or a role may set this to 0, which rounds the numbers that we read.
    SET LOCAL extra_float_digits = 3;
    -- Or a server that has gone silent would keep its locks, and hold back vacuuming.
    SET LOCAL idle_in_transaction_session_timeout = '{idle}s'
"""
BEGIN_WRITING = f"""
    {BEGIN.format(level="READ COMMITTED", idle="{idle}")};
    -- An answer must follow a durable commit. A stricter setting, for standbys, is kept.
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off';
    -- Writers go by key, but the planner would scan any table of up to tens of thousands of rows.
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off
"""
CONNECTION_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "application_name": "armful",
    "client_encoding": "utf8",
    "target_session_attrs": "read-write",  # in a failover, a name may lead to a standby
}


class Postgres(Database):
    shared = True

    def __init__(self, url: URL, tuning: Tuning) -> None:
        self._tuning = tuning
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
        event.listen(self._engine, "handle_error", _drop_useless_connections)

    def reading(self, consistent: bool = False) -> AbstractContextManager[Connection]:
        level = "REPEATABLE READ" if consistent else "READ COMMITTED"
        return self._transaction(BEGIN.format(level=level, idle=READER_IDLE_SECONDS))

    def writing(self) -> AbstractContextManager[Connection]:
        return self._transaction(BEGIN_WRITING.format(idle=self._tuning.writer_idle_seconds))

    @contextmanager
    def locking(self, experiment: int, wait: float) -> Iterator[ExperimentLock]:
        with self._transaction(
            BEGIN_WRITING.format(idle=self._tuning.lock_idle_seconds)
        ) as connection:
            lock = f"advisory_xact_lock({LOCK_SPACE}, {experiment:d})"
            if not connection.exec_driver_sql(f"SELECT pg_try_{lock}").scalar():
                if not wait:
                    raise Busy
                patience = f"SET LOCAL lock_timeout = {round(wait * 1000)}"
                connection.exec_driver_sql(f"{patience}; SELECT pg_{lock}")
            yield ExperimentLock(connection, lambda: nullcontext(connection))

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


def _drop_useless_connections(context: ExceptionContext) -> None:
    """New ones can find the server that writes. An error with no state did not come from Postgres,
    so the socket has failed, although the driver may not know it yet."""
    state = getattr(context.original_exception, "sqlstate", None)
    is_broken = state is None and isinstance(context.sqlalchemy_exception, exc.OperationalError)
    if state == READ_ONLY or is_broken:
        context.is_disconnect = True
