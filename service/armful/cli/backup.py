"""`armful backup`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from armful.errors import Invalid


def backup(
    target: Annotated[Path, typer.Argument(help="The file to write. It must not exist.")],
    database_url: Annotated[
        str, typer.Option(envvar="ARMFUL_DATABASE_URL", help="The SQLite database to copy.")
    ] = "sqlite:///armful.db",
) -> None:
    """Copy an SQLite database consistently, even while it is serving."""
    from armful.storage.opening import connect
    from armful.storage.sqlite import Sqlite

    if target.exists():
        raise Invalid(f"{target} exists. Pick a new name, so that no backup is overwritten.")
    with closing(connect(database_url)) as database:
        if not isinstance(database, Sqlite):
            raise Invalid("This command copies SQLite. For Postgres, use pg_dump.")
        database.back_up(target)
    typer.echo(f"Wrote {target} ({target.stat().st_size:,} bytes).")
