"""`armful serve`."""

from typing import Annotated, Any

from typer import Option

from armful.errors import CannotStart


def _option(text: str, variable: str, default: str | bool = False) -> Any:
    # `Settings` reads the variables and holds the defaults. They are named here for the help.
    return Option(help=f"{text} Or set ARMFUL_{variable}.", show_default=default)


def serve(
    host: Annotated[str | None, _option("Where to listen.", "HOST", "127.0.0.1")] = None,
    port: Annotated[int | None, _option("The port.", "PORT", "8000")] = None,
    database_url: Annotated[
        str | None, _option("SQLite or Postgres.", "DATABASE_URL", "sqlite:///armful.db")
    ] = None,
    workers: Annotated[int | None, _option("Processes; Postgres only.", "WORKERS", "1")] = None,
    admin_key: Annotated[str | None, _option("Opens everything.", "ADMIN_KEY")] = None,
    client_key: Annotated[
        str | None, _option("Opens deciding and rewarding.", "CLIENT_KEY")
    ] = None,
    viewer_key: Annotated[
        str | None, _option("Opens reading results, with no subject or context.", "VIEWER_KEY")
    ] = None,
    key_names: Annotated[
        str | None, _option("NAME=KEY pairs, for the record of changes.", "KEY_NAMES")
    ] = None,
    no_auth: Annotated[
        bool, Option("--no-auth", help="Listen beyond loopback with no key. Or set ARMFUL_NO_AUTH.")
    ] = False,
    retention_days: Annotated[
        float | None, _option("Prune settled decisions older than this.", "RETENTION_DAYS", "never")
    ] = None,
    log_level: Annotated[
        str | None, _option("debug, info, warning or error.", "LOG_LEVEL", "info")
    ] = None,
) -> None:
    """Run the service."""
    given = {
        name: value for name, value in locals().items() if value is not None and value is not False
    }

    from pydantic import ValidationError

    from armful.api import server
    from armful.settings import Settings
    from armful.validation import describe

    try:
        settings = Settings(**given)
    except ValidationError as error:
        names = dict.fromkeys(Settings.model_fields)
        raise CannotStart(describe(error.errors(), names, whole="Cannot start")) from None
    server.serve(settings)
