"""Levers that a test can pull while a server runs: files in its folder."""

import importlib
import os
import signal
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from armful.api import server
from armful.live.learning import states
from armful.live.learning.learner import Learner
from armful.live.runtime.clock import SECOND, system_clock
from armful.storage import bulk, learning
from armful.storage.sqlite import Sqlite


def shifted_clock(levers):
    with suppress(FileNotFoundError):
        return system_clock() + round(float((levers / "skew").read_text()) * SECOND)
    return system_clock()


def set_traps(levers):
    """A fold that reaches a stage whose file exists removes the file, and dies by SIGKILL."""
    fold, save_state, delete = states.fold, learning.save_state, bulk.delete
    thread = threading.local()

    def reach(stage):
        with suppress(FileNotFoundError):
            (levers / stage).unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    def trapped_fold(*arguments, **options):
        thread.saved = False
        learned = fold(*arguments, **options)
        if thread.saved:
            reach("before serving")
        return learned

    def trapped_save_state(*arguments, **options):
        reach("before writing")
        save_state(*arguments, **options)
        thread.saved = True
        reach("before committing")

    def trapped_delete(connection, table, *arguments, **options):
        if table.name == "inbox":
            reach("between state and inbox")
        return delete(connection, table, *arguments, **options)

    states.fold, learning.save_state = trapped_fold, trapped_save_state
    bulk.delete = trapped_delete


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
    Learner._fold = lambda *_: 0.0  # or a fold would commit it moments later, and hide the bug


def override(constants):
    for path, value in constants.items():
        module, _, name = f"armful.{path}".rpartition(".")
        getattr(importlib.import_module(module), name)  # a renamed constant must not go unnoticed
        setattr(importlib.import_module(module), name, value)


def fit(folder, constants, hasty):
    """Runs in the server's process, before the command does."""
    levers = Path(folder)
    override(constants)
    set_traps(levers)
    if hasty:
        answer_before_committing()
    server.serve = partial(server.serve, clock=partial(shifted_clock, levers))
