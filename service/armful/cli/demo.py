"""`armful demo`."""

import os
import signal
import socket
from contextlib import suppress
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Annotated

from typer import Option, echo

from armful.errors import CannotStart

HOST = "127.0.0.1"
RETENTION_DAYS = 1 / 24
"""So that a demo left running does not fill the disk."""


def demo(
    port: Annotated[int, Option(min=0, max=65_535, help="The port, or 0 for a free one.")] = 8000,
) -> None:
    """See the dashboard with simulated traffic, on a database that is thrown away."""
    # Once it has stopped, the server raises its signal again, which must not skip the clean-up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), TemporaryDirectory(prefix="armful-demo-") as folder:
        _run(_unused(port), f"sqlite:///{folder}/demo.db")


def _run(port: int, database_url: str) -> None:
    from pydantic import SecretStr

    from armful.api.server import serve
    from armful.cli.demo_traffic import feed
    from armful.settings import Settings

    settings = Settings(  # all given, so that the variables of a real server do not apply
        host=HOST,
        port=port,
        database_url=database_url,
        workers=1,
        admin_key=SecretStr(""),
        client_key=SecretStr(""),
        viewer_key=SecretStr(""),
        key_names=SecretStr(""),
        no_auth=False,
        retention_days=RETENTION_DAYS,
        log_level="warning",
    )
    url, stopped = f"http://{HOST}:{port}", Event()

    def announce() -> None:
        echo(f"Open {url} to watch three experiments learn from simulated visitors.")
        echo("Press Ctrl-C to stop. Nothing is kept.")

    Thread(target=feed, args=(url, stopped, announce), name="demo", daemon=True).start()
    try:
        serve(settings)
    finally:
        stopped.set()


def _unused(port: int) -> int:
    """Checks that the port is free, so that demo traffic cannot reach a real server."""
    try:
        with socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise CannotStart(f"Cannot use port {port}: {cause}. Pick another with --port.") from None
