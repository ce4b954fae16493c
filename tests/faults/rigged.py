"""A server with levers to pull, and a look into its database."""

import signal
import sqlite3
from contextlib import closing

import psycopg

from tests.support.server import Server

STAGES = (
    "drawn but not stored",
    "learned in memory",
    "before serving",
    "before writing",
    "between state and inbox",
    "before committing",
    "after storing",
    "rebuilding",
)
"""Where a server can be made to die. Four of them are steps of a checkpoint."""


class RiggedServer(Server):
    def __init__(self, database_url, *options, key=None, tuning=None, hasty=False):
        """`tuning` replaces fields of `Tuning`, as in {"body_seconds": 1}."""
        super().__init__(database_url, *options, key=key)
        self.prelude = ("tests.faults.levers:fit", self.folder, tuning or {}, hasty)

    def set_skew(self, seconds):
        """Put its clock this far ahead of the machine's."""
        draft = self.folder / "draft"
        draft.write_text(str(seconds))
        draft.replace(self.folder / "skew")

    def kill_at(self, stage):
        """Returns once the server has reached `stage` and died there."""
        trap = self.folder / stage
        trap.touch()
        assert self.process.wait(60) == -signal.SIGKILL
        assert not trap.exists(), "the server died, but not at that stage"


def count_rows(database_url, table):
    """Straight from the database, so rows that the API hides count too."""
    if database_url.startswith("sqlite"):
        path = database_url.removeprefix("sqlite:///")
        connection = sqlite3.connect(f"file:{path}?mode=ro", uri=True)
    else:
        connection = psycopg.connect(database_url)
    with closing(connection):
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
