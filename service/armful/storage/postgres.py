"""Postgres: any number of servers, with no other coordination between them.

Nothing here outlives a transaction, so PgBouncer's transaction pooling works.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from sqlalchemy import URL, Connection, create_engine, func, select

from armful.storage.database import Busy, Database, Hold, plain_errors

LOCK_SPACE = 0x61726D66
"""Keeps our advisory locks apart from those of other programs."""
SCHEMA_LOCK = 0
"""No experiment has this key."""
CONNECTION_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "10",
    "application_name": "armful",
}


class Postgres(Database):
    shared = True

    def __init__(self, url: URL) -> None:
        self.url = url.render_as_string(hide_password=False)
        self._engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=CONNECTION_DEFAULTS | dict(url.query)),
            connect_args={"prepare_threshold": None},
            isolation_level="READ COMMITTED",
            pool_size=4,
            max_overflow=24,
            pool_timeout=3,
            pool_pre_ping=True,
            hide_parameters=True,
        )

    @contextmanager
    def reading(self, consistent: bool = False) -> Iterator[Connection]:
        with plain_errors(), self._engine.connect() as connection:
            if consistent:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with plain_errors(), self._engine.begin() as connection:
            yield connection

    @contextmanager
    def holding(self, experiment: int, wait: float) -> Iterator[Hold]:
        with self.writing() as connection:
            if not connection.scalar(
                select(func.pg_try_advisory_xact_lock(LOCK_SPACE, experiment))
            ):
                if not wait:
                    raise Busy
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = {round(wait * 1000)}")
                connection.execute(select(func.pg_advisory_xact_lock(LOCK_SPACE, experiment)))
            yield Hold(connection, lambda: nullcontext(connection))

    def close(self) -> None:
        self._engine.dispose()
