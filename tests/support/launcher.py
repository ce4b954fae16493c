"""Runs the `armful` command on order. It imports everything once and forks for each run."""

import gc
import importlib
import json
import os
import pkgutil
import signal
import sys
from pathlib import Path

from armful.cli.main import main

PRELOADED = (
    "armful.api.server",
    "alembic.command",
    "psycopg",
    "sqlalchemy.dialects.sqlite",
    "uvloop",
)


def launch():
    for name in PRELOADED:
        importlib.import_module(name)
    gc.freeze()  # so that forks neither scan nor copy it
    order = follow_orders()
    if order is None:
        return
    with Path(os.devnull).open() as nothing, Path(order["log"]).open("a") as log:
        for file, number in ((nothing, 0), (log, 1), (log, 2)):
            os.dup2(file.fileno(), number)
    if order["prelude"]:
        function, *arguments = order["prelude"]
        pkgutil.resolve_name(function)(*arguments)
    os.chdir(order["folder"])
    os.environ.update(order["variables"])
    sys.argv[1:] = order["arguments"]
    main()


def follow_orders():
    """Returns an order in the process forked for it, and None here once the tests are gone."""
    running = set()
    try:
        for order in map(json.loads, sys.stdin):
            if "poll" in order:
                ended, status = os.waitpid(order["poll"], os.WNOHANG)
                running.discard(ended)
                print(os.waitstatus_to_exitcode(status) if ended else "null", flush=True)
            elif pid := os.fork():
                running.add(pid)
                print(pid, flush=True)
            else:
                running.clear()
                return order
    finally:
        for pid in running:
            os.kill(pid, signal.SIGKILL)
    return None
