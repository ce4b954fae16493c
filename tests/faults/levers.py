"""Levers that a test can pull while a server runs: files in its folder."""

import os
import signal
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from armful.api import server
from armful.live.learning import states
from armful.live.learning.cache import Loaded
from armful.live.learning.rebuild import Rebuilder
from armful.live.learning.update import Updater
from armful.live.runtime.clock import SECOND, system_clock
from armful.live.serving import sample
from armful.storage import bulk, learning
from armful.storage.sqlite import Sqlite
from armful.tuning import Tuning


def shifted_clock(levers):
    with suppress(FileNotFoundError):
        return system_clock() + round(float((levers / "skew").read_text()) * SECOND)
    return system_clock()


def set_traps(levers):
    """On reaching a stage whose file exists, the server removes the file and dies by SIGKILL."""

    def reach(stage):
        with suppress(FileNotFoundError):
            (levers / stage).unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    def trap(owner, name, before=None, after=None, only=lambda *_: True):
        original = getattr(owner, name)

        def trapped(*arguments, **options):
            if before and only(*arguments):
                reach(before)
            result = original(*arguments, **options)
            if after:
                reach(after)
            return result

        setattr(owner, name, trapped)

    trap(learning, "save_state", before="before writing", after="before committing")
    trap(bulk, "delete", before="between state and inbox", only=lambda *a: a[1].name == "inbox")
    trap(states, "store", after="after storing")
    trap(states, "learn", after="learned in memory")
    trap(Loaded, "renew_snapshot", before="before serving")
    trap(sample, "draw", after="drawn but not stored")
    trap(Rebuilder, "request", after="rebuilding")


def answer_before_committing():
    """The bug that the checker must catch: the writer's transaction stays open until the next."""
    writing, turn, unfinished = Sqlite.writing, threading.Lock(), ExitStack()

    @contextmanager
    def hasty_writing(database):
        with turn:
            unfinished.close()
            if threading.current_thread().name.startswith("writer"):
                yield unfinished.enter_context(writing(database))
            else:
                with writing(database) as connection:
                    yield connection

    Sqlite.writing = hasty_writing
    Updater.is_due = lambda *_: False  # or a checkpoint would commit it, and hide the bug


def fit(folder, tuning, hasty):
    """Runs in the server's process, before the command does."""
    levers = Path(folder)
    set_traps(levers)
    if hasty:
        answer_before_committing()
    clock = partial(shifted_clock, levers)
    server.serve = partial(server.serve, clock=clock, tuning=Tuning(**tuning))
