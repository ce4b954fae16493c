"""Commands and servers started through the launcher, and a look into their databases."""

import atexit
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from functools import cache
from pathlib import Path

import psycopg

from tests.support.server import Server, clean_environment, eventually

ROOT = Path(__file__).resolve().parents[2]
FOLD_STAGES = ("before writing", "between state and inbox", "before committing", "before serving")

_turn = threading.Lock()


@cache
def _launcher():
    command = [sys.executable, "-c", "from tests.faults.launcher import launch; launch()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen(command, cwd=ROOT, env=clean_environment(), text=True, **pipes)
    atexit.register(process.communicate)
    return process


def _order(**order):
    with _turn:
        print(json.dumps(order), file=_launcher().stdin, flush=True)
        return json.loads(_launcher().stdout.readline())


class Launched:
    """A run of `armful`, with as much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, levers, log, constants=None, **variables):
        self.returncode = None
        self.pid = _order(
            arguments=list(map(str, arguments)),
            levers=str(levers),
            log=str(log),
            constants=constants or {},
            # A killed server cannot remove its temporary files.
            variables={"TMPDIR": str(levers), **variables},
        )

    def poll(self):
        if self.returncode is None:
            self.returncode = _order(poll=self.pid)
        return self.returncode

    def wait(self, seconds=60):
        eventually(lambda: self.poll() is not None, seconds)
        return self.returncode

    def terminate(self):
        if self.poll() is None:
            os.kill(self.pid, signal.SIGTERM)

    def kill(self):
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)


def run_armful(*arguments):
    """The exit status and the output of a command. One that starts serving has no status."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.touch()
        process = Launched(arguments, folder, log)
        try:
            eventually(lambda: process.poll() is not None or "running on" in log.read_text(), 60)
            return process.poll(), log.read_text()
        finally:
            process.kill()


class RiggedServer(Server):
    def __init__(self, database_url, *options, key=None, constants=None, hasty=False):
        """`constants` replaces limits, as in {"limits.BODY_SECONDS": 1}."""
        super().__init__(database_url, key=key)
        self._arguments = ["serve", "--port", self.port, "--database-url", database_url, *options]
        self._constants, self._key = constants, key or ""
        self._levers = Path(tempfile.mkdtemp(prefix="armful-levers-"))
        if hasty:
            (self._levers / "hasty").touch()

    def start(self, wait=True):
        places = self._levers, self._log.name
        self.process = Launched(
            self._arguments, *places, self._constants, ARMFUL_ADMIN_KEY=self._key
        )
        if wait:
            self.wait_until_ready()

    def __exit__(self, *exception):
        try:
            super().__exit__(*exception)
        finally:
            shutil.rmtree(self._levers, ignore_errors=True)

    def set_skew(self, seconds):
        """Put its clock this far ahead of the machine's."""
        draft = self._levers / "draft"
        draft.write_text(str(seconds))
        draft.replace(self._levers / "skew")

    def kill_in_fold(self, stage):
        """Returns once a fold has reached `stage` and the server has died there."""
        trap = self._levers / stage
        trap.touch()
        assert self.process.wait(60) == -signal.SIGKILL
        assert not trap.exists(), "the server died, but not in a fold"


def count_rows(database_url, table):
    """Straight from the database, so rows that the API hides count too."""
    if database_url.startswith("sqlite"):
        path = database_url.removeprefix("sqlite:///")
        connection = sqlite3.connect(f"file:{path}?mode=ro", uri=True)
    else:
        connection = psycopg.connect(database_url)
    with closing(connection):
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
