"""Real `armful` processes that start at once, because the launcher has done their importing."""

import atexit
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ARMFUL = (sys.executable, "-m", "armful")
"""The command as users run it, for when the way that it starts is what matters."""

_turn = threading.Lock()


def clean_environment(**variables):
    """This process's environment without its own armful settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("ARMFUL_")}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process would compile the source again
    return kept | variables


def eventually(condition, seconds=10.0, longest_pause=0.1):
    """The first true value of `condition`, which must come within `seconds`."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
        pause = min(1.2 * pause, longest_pause)
    return value


@cache
def _launcher():
    command = [sys.executable, "-c", "from tests.support.launcher import launch; launch()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen(command, cwd=ROOT, env=clean_environment(), text=True, **pipes)
    atexit.register(process.communicate)
    return process


def _order(**order):
    with _turn:
        print(json.dumps(order, default=str), file=_launcher().stdin, flush=True)
        return json.loads(_launcher().stdout.readline())


class Launched:
    """A run of `armful`, with as much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, folder, log, prelude=None, **variables):
        """`prelude` is a "module:function" that the process calls first, and its arguments."""
        self.returncode = None
        self.pid = _order(
            arguments=list(map(str, arguments)),
            folder=folder,
            log=log,
            prelude=prelude,
            # A killed server cannot remove its temporary files.
            variables={"TMPDIR": folder, **variables},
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
