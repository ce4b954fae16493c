"""Runs the `armful` command on order. It imports everything once and forks for each run."""

import gc
import importlib
import json
import os
import pkgutil
import signal
import sys
from contextlib import suppress
from multiprocessing import forkserver, util
from pathlib import Path
from unittest.mock import patch

from armful.cli.main import main

PRELOADED = (
    "armful.api.server",
    "armful.offline.logs.reading",
    "armful.offline.logs.writing",
    "alembic.command",
    "httpx",
    "psycopg",
    "sqlalchemy.dialects.sqlite",
    "uvloop",
)


def launch():
    for name in PRELOADED:
        importlib.import_module(name)
    gc.freeze()  # so that forks neither scan nor copy it
    sys.path[0] = str(Path.cwd())  # each run has a folder of its own
    order = follow_orders()
    if order is None:
        return
    with Path(os.devnull).open() as nothing, Path(order["log"]).open("a") as log:
        for file, number in ((nothing, 0), (log, 1), (log, 2)):
            os.dup2(file.fileno(), number)
    os.chdir(order["folder"])
    os.environ.update(order["variables"])
    if order["arguments"][0] == "serve":
        start_fork_server()
    if order["prelude"]:
        function, *arguments = order["prelude"]
        pkgutil.resolve_name(function)(*arguments)
    sys.argv[1:] = order["arguments"]
    main()


def start_fork_server():
    """For the server's workers. Forked from here, it need not spend seconds on imports either."""

    def fork_instead(_, command, kept):
        if pid := os.fork():
            return pid
        for number in set(range(3, 64)) - set(kept):
            with suppress(OSError):
                os.close(number)
        try:
            exec(command[-1], {})
        finally:
            os._exit(0)

    with patch.object(util, "spawnv_passfds", fork_instead):
        forkserver.ensure_running()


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
