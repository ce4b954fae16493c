"""From a URL to a database with today's schema."""

import logging
import re
from contextlib import ExitStack
from pathlib import Path

from sqlalchemy import URL, Connection, exc, func, inspect, make_url, select

from armful.errors import CannotStart, Unavailable
from armful.storage import rolling, tables
from armful.storage.database import Database, outages_unlogged, schema_of
from armful.storage.postgres import LOCK_SPACE, SCHEMA_LOCK, Postgres
from armful.storage.sqlite import Sqlite
from armful.tuning import DEFAULT, Tuning

logger = logging.getLogger(__name__)

SCHEMA_NAME = re.compile(r"\d{4}")
TELLING_TABLES = 4
"""Another program may have a table or two with the name of one of ours, but not this many."""
EXAMPLES = "Use sqlite:///armful.db or postgresql://user:password@host/database."
HARMLESS_OPTIONS = ("host", "hostaddr", "port", "dbname", "user")
LACKS_A_RIGHT = "42501", "3F000"
"""The second says that there is no schema, which is how one that may not be used appears."""
RIGHTS = """
    SELECT quote_ident(current_user), quote_ident(coalesce(current_schema(), 'public')), (
        SELECT relowner::regrole::text FROM pg_class
        WHERE oid = to_regclass('experiments') AND NOT pg_has_role(relowner, 'USAGE')
    )
"""
_SEVERAL_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^:/]*(?::[^@]*)?@)?)([^/?@]*,[^/?@]*)([/?].*)?")
_HOST = re.compile(r"\[?(.*?)\]?(?::(\d+))?")


def connect(url: str, serving: bool = False, tuning: Tuning = DEFAULT) -> Database:
    """Open a database as it is. Only one process may be `serving` an SQLite file."""
    parsed = _parse_url(url)
    backend = parsed.get_backend_name()
    if backend in ("postgres", "postgresql"):
        try:
            return Postgres(parsed, tuning)
        except exc.ArgumentError:
            raise CannotStart(
                f"The database URL's hosts and ports do not match. {EXAMPLES}"
            ) from None
    if backend != "sqlite":
        raise CannotStart(f"`{backend}` is not a supported database. {EXAMPLES}")
    if parsed.database in (None, "", ":memory:"):
        raise CannotStart(f"An SQLite database must be a file. {EXAMPLES}")
    path = Path(str(parsed.database))
    if not serving and not path.is_file():
        raise CannotStart(f"There is no database at {path}.")
    return Sqlite(path, serving, tuning)


def open_for_serving(url: str, tuning: Tuning = DEFAULT, workers: int = 1) -> Database:
    """Open a database and bring its schema up to date, for one of a server's `workers`."""
    database = connect(url, serving=True, tuning=tuning)
    with ExitStack() as on_failure, outages_unlogged():  # the refusal below gives the cause
        on_failure.callback(database.close)
        try:
            _migrate(database)
            if isinstance(database, Postgres):
                database.share_connections(workers)
            database.check_ready()
        except (Unavailable, exc.DBAPIError) as error:
            raise CannotStart(_cannot_open(database, _parse_url(url), error)) from None
        on_failure.pop_all()
    return database


def _parse_url(text: str) -> URL:
    """libpq's `host1:port1,host2:port2` becomes options, the form that SQLAlchemy reads."""
    try:
        if not (several := _SEVERAL_HOSTS.fullmatch(text)):
            return make_url(text)
        start, hosts, rest = several.groups("")
        names, ports = zip(*map(_name_and_port, hosts.split(",")), strict=True)
        where = {"host": ",".join(names), "port": ",".join(ports)}
        return make_url(start + rest).update_query_dict(where)
    except (exc.ArgumentError, ValueError):
        raise CannotStart(f"The database URL cannot be read. {EXAMPLES}") from None


def _cannot_open(database: Database, url: URL, error: Exception) -> str:
    """Why the database cannot be opened and what to do, without the URL's secrets."""
    if _may_be_split_in_a_password(url):  # then the host, and so the cause, holds a part of it
        return "Cannot open the database. If its URL has an @ in the password, write that as %40."
    options = {name: value for name, value in url.query.items() if name in HARMLESS_OPTIONS}
    where = url.set(query=options).render_as_string(hide_password=True)
    cause = str(error.__cause__ or error).partition("\n")[0]
    advice = "Check that it can be reached and written to"
    advice += "." if database.shared else ", or if it is damaged, restore a backup."
    if getattr(error.__cause__, "sqlstate", None) in LACKS_A_RIGHT:
        advice = _missing_grant(database)
    return f"Cannot open {where}: {cause}. It was left as it is. {advice}"


def _missing_grant(database: Database) -> str:
    with database.reading() as connection:
        user, schema, owner = connection.exec_driver_sql(RIGHTS).one()
    if owner:
        return (
            f"Its tables belong to {owner}. Connect as {owner}, or have an administrator run this "
            f"for each: ALTER TABLE ... OWNER TO {user};"
        )
    return (
        "Have its owner or an administrator run this in it: "
        f"GRANT USAGE, CREATE ON SCHEMA {schema} TO {user};"
    )


def _name_and_port(host: str) -> tuple[str, str]:
    match = _HOST.fullmatch(host)
    if match is None:
        raise ValueError
    return match[1], match[2] or "5432"


def _may_be_split_in_a_password(url: URL) -> bool:
    if url.get_backend_name() == "sqlite":
        return False
    return "@" in f"{url.host}{url.database}" or "password=" in f"{url.username}{url.password}"


def _migrate(database: Database) -> None:
    # Alembic is slow to import, and worker processes never need it.
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config()
    config.set_main_option("script_location", str(_migrations()).replace("%", "%%"))
    scripts = ScriptDirectory.from_config(config)
    known = {script.revision for script in scripts.walk_revisions()}
    database.schema = scripts.get_current_head()

    def is_outdated() -> bool:
        with database.reading() as connection:
            return _inspect(connection, known) not in (None, database.schema)

    def migrate(connection: Connection) -> None:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
        if lost := tables.metadata.tables.keys() - inspect(connection).get_table_names():
            raise CannotStart(
                f"The database is damaged: it has no table `{min(lost)}`. Restore a backup."
            )

    # It is read first, since merely opening an SQLite file for writing may change its header.
    if is_outdated() and isinstance(database, Postgres):
        rolling.upgrade(database, is_outdated, migrate)
    with database.writing() as connection:
        if database.shared:  # replicas that start together take turns
            connection.execute(select(func.pg_advisory_xact_lock(LOCK_SPACE, SCHEMA_LOCK)))
            _inspect(connection, known)
            _check_encoding(connection)
        migrate(connection)


def _inspect(connection: Connection, known_schemas: set[str]) -> str | None:
    """Its schema, if it has one. Refuses a database that is too new, damaged or someone else's."""
    names = set(inspect(connection).get_table_names())
    schema = None
    if "alembic_version" in names:
        schema = schema_of(connection)
        if _is_foreign(str(schema), names - {"alembic_version"}, known_schemas):
            raise CannotStart(
                "The database's `alembic_version` table belongs to another program. "
                "Give armful a database of its own."
            )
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
    return schema


def _is_foreign(schema: str, names: set[str], known_schemas: set[str]) -> bool:
    if len(names & tables.metadata.tables.keys()) >= TELLING_TABLES:
        return False
    # With no other table to go by, a name like ours that we do not know is taken for a later one.
    return bool(names) or schema in known_schemas or not SCHEMA_NAME.fullmatch(schema)


def _check_encoding(connection: Connection) -> None:
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding == "UTF8":
        return
    problem = (
        f"The database's encoding is {encoding}, and armful needs UTF-8 to store any text. "
        "Make one with: CREATE DATABASE armful ENCODING 'UTF8' TEMPLATE template0."
    )
    if not inspect(connection).has_table("alembic_version"):
        raise CannotStart(problem)
    logger.warning(problem)  # an earlier release has used it, so it must still open


def _migrations() -> Path:
    """Inside the package in a wheel, and at the root of a checkout."""
    package = Path(__file__).resolve().parents[1]
    shipped = package / "migrations"
    return shipped if shipped.is_dir() else package.parents[1] / "migrations"
