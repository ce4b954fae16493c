"""From a URL to a database with today's schema."""

from pathlib import Path

from sqlalchemy import Connection, exc, func, inspect, make_url, select

from armful.errors import CannotStart, Unavailable
from armful.storage import tables
from armful.storage.database import Database
from armful.storage.postgres import LOCK_SPACE, SCHEMA_LOCK, Postgres
from armful.storage.sqlite import Sqlite

EXAMPLES = "Use sqlite:///armful.db or postgresql://user:password@host/database."


def connect(url: str, serving: bool = False) -> Database:
    """Open a database as it is. Only one process may be `serving` an SQLite file."""
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise CannotStart(f"The database URL cannot be read. {EXAMPLES}") from None
    backend = parsed.get_backend_name()
    if backend in ("postgres", "postgresql"):
        return Postgres(parsed)
    if backend != "sqlite":
        raise CannotStart(f"`{backend}` is not a supported database. {EXAMPLES}")
    if parsed.database in (None, "", ":memory:"):
        raise CannotStart(f"An SQLite database must be a file. {EXAMPLES}")
    path = Path(str(parsed.database))
    if not serving and not path.is_file():
        raise CannotStart(f"There is no database at {path}.")
    return Sqlite(path, serving)


def open_for_serving(url: str) -> Database:
    database = connect(url, serving=True)
    try:
        _migrate(database)
    except (Unavailable, exc.DBAPIError) as error:
        database.close()
        where = make_url(url).render_as_string(hide_password=True)
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise CannotStart(
            f"Cannot open {where}: {cause}. It was left as it is. Check that it can be reached "
            "and written to, or if it is damaged, restore a backup."
        ) from None
    except BaseException:
        database.close()
        raise
    return database


def _migrate(database: Database) -> None:
    # Alembic is slow to import, and worker processes never need it.
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config()
    config.set_main_option("script_location", str(_migrations()).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if not database.shared:  # merely opening an SQLite file for writing may change its header
        with database.reading() as connection:
            _inspect(connection, known)
    with database.writing() as connection:
        if database.shared:  # replicas that start together take turns
            connection.execute(select(func.pg_advisory_xact_lock(LOCK_SPACE, SCHEMA_LOCK)))
            _inspect(connection, known)
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
        if lost := tables.metadata.tables.keys() - inspect(connection).get_table_names():
            raise CannotStart(
                f"The database is damaged: it has no table `{min(lost)}`. Restore a backup."
            )


def _inspect(connection: Connection, known_schemas: set[str]) -> None:
    """Refuse a database that is too new, damaged or someone else's."""
    names = set(inspect(connection).get_table_names())
    schema = None
    if "alembic_version" in names:
        schema = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if schema is not None and schema not in known_schemas:
        raise CannotStart(
            f"The database has schema {schema!r}, from a newer armful than this one. "
            "Upgrade armful, or restore a backup from before the upgrade."
        )
    if schema is None and (taken := names & tables.metadata.tables.keys()):
        raise CannotStart(
            f"The database has a table `{min(taken)}` but no schema version, so it is damaged or "
            "belongs to another program. Give armful a database of its own."
        )
    # Reading a row of each table finds a cut or overwritten file without scanning it all.
    for name in names & tables.metadata.tables.keys():
        connection.exec_driver_sql(f"SELECT 1 FROM {name} LIMIT 1").all()


def _migrations() -> Path:
    """Inside the package in a wheel, and at the root of a checkout."""
    package = Path(__file__).resolve().parents[1]
    shipped = package / "migrations"
    return shipped if shipped.is_dir() else package.parents[1] / "migrations"
