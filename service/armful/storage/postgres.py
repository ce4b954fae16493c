"""Postgres: any number of servers, with no other coordination between them.

Nothing here outlives a transaction, so PgBouncer's transaction pooling works.
"""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc
from sqlalchemy.engine import ExceptionContext

from armful.storage.database import SWOLLEN, Busy, Database, ExperimentLock, plain_errors
from armful.tuning import Tuning

logger = logging.getLogger(__name__)

LOCK_SPACE = 0x61726D66
"""Keeps our advisory locks apart from those of other programs."""
SCHEMA_LOCK, UPGRADE_LOCK = 0, -1
"""No experiment has these keys. The first is held while tables change. The second is held for a
whole upgrade, and so only by replicas that could not serve yet."""

IDLE_CONNECTIONS, FEWEST_CONNECTIONS = 4, 12
SPARE_CONNECTIONS = 8
"""For each worker's own processes, which fit models, rebuild states and run studies."""
CONNECTION_LIMIT = """
    SELECT least(
        current_setting('max_connections')::int
            - current_setting('superuser_reserved_connections')::int,
        (SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = session_user),
        (SELECT nullif(datconnlimit, -1) FROM pg_database WHERE datname = current_database())
    )
"""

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
        self._tuning, self._url = tuning, url
        self.url = url.render_as_string(hide_password=False)
        self._engine = self._new_engine()

    def share_connections(self, workers: int) -> None:
        """Keep to this worker's share of the connections that Postgres allows."""
        with self.reading() as connection:
            allowed = connection.exec_driver_sql(CONNECTION_LIMIT).scalar_one()
        share = allowed // workers - SPARE_CONNECTIONS
        if share < FEWEST_CONNECTIONS:
            logger.warning(
                "Postgres allows %d connections, and under load this server may need %d. "
                "Raise the limit, use fewer workers, or put PgBouncer in between.",
                allowed,
                workers * (FEWEST_CONNECTIONS + SPARE_CONNECTIONS),
            )
        self.connections = min(max(share, FEWEST_CONNECTIONS), self.connections)
        self.close()
        self._engine = self._new_engine()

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

    @contextmanager
    def outside_transactions(self) -> Iterator[Connection]:
        with plain_errors(), self._engine.connect() as connection:
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    def _new_engine(self) -> Engine:
        options = CONNECTION_DEFAULTS | dict(self._url.query)
        engine = create_engine(
            self._url.set(drivername="postgresql+psycopg", query=options),
            connect_args={"prepare_threshold": None},
            isolation_level="AUTOCOMMIT",  # `_transaction` begins them itself
            pool_size=IDLE_CONNECTIONS,
            max_overflow=self.connections - IDLE_CONNECTIONS,
            pool_timeout=3,
            hide_parameters=True,
        )
        event.listen(engine, "handle_error", _drop_useless_connections)
        return engine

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
            if connection.info.pop(SWOLLEN, False):
                connection.detach()


def _drop_useless_connections(context: ExceptionContext) -> None:
    """New ones can find the server that writes. An error with no state did not come from Postgres,
    so the socket has failed, although the driver may not know it yet."""
    state = getattr(context.original_exception, "sqlstate", None)
    is_broken = state is None and isinstance(context.sqlalchemy_exception, exc.OperationalError)
    if state == READ_ONLY or is_broken:
        context.is_disconnect = True
