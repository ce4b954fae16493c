"""Dumps a database of today's schema on SQLite and on Postgres, for later releases to open."""

import gzip
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from armful.bandits.policies.registry import POLICIES
from tests.support.policies import EXAMPLES, VARIANTS
from tests.support.postgres import Postgres
from tests.support.server import Server, ok
from tests.support.traffic import create_example, pay

FROZEN = Path(__file__).with_name("frozen")
# The server stops learning, so that the dump also holds an inbox.
WITHOUT_LEARNER = """
from armful.live.learning.learner import Learner
from armful.live.learning.update import Updater
Learner.notice = Learner._enqueue = lambda self, loaded: None
Updater.is_due = lambda self, loaded: True
from armful.cli.main import main
main()
"""


def fill(server):
    """Make experiments, and return what a later release must find."""
    api, experiments = server.api, {}
    for name, example in ({name: EXAMPLES[name] for name in POLICIES} | VARIANTS).items():
        create_example(api, name, sticky=True, reward={"window_seconds": 3600})
        requests = [{"subject": n, "context": example.context} for n in range(12)]
        decisions = api.choose_many(name, requests[:8])
        for decision in decisions[:4]:
            pay(api, decision)
        api.report(name)
        decisions += api.choose_many(name, requests[8:])
        pay(api, decisions[-1])
        experiments[name] = {"context": example.context, "pending": decisions[5]}

    name = api.create(id="ledger", reward={"type": "real", "aggregate": "sum"}, holdout=0.2)
    first = api.choose(name, idempotency_key="once", context=[1, 2], subject="buyer")
    api.reward(first, 20, idempotency_key="purchase")
    ok(api.post(f"/decisions/{api.choose(name)['decision_id']}/void"))
    ok(api.post(f"/experiments/{name}/import", content="arm,reward\na,3\nb,4\n"))
    name = api.create(id="bids", sticky=True, control="a", holdout=0.2)
    api.choose(name, subject="moved", candidates=[{"id": "a", "value": 2}])
    api.report(name)
    api.reward(api.choose(name, subject="moved", candidates=[{"id": "b", "value": 3}]))
    logs = {name: api.log(name) for name in (*experiments, "ledger", "bids")}
    now = time.time_ns() // 1000
    return {"now": now, "experiments": experiments, "first": first, "logs": logs}


def main():
    program = sys.executable, "-c", WITHOUT_LEARNER
    with tempfile.TemporaryDirectory() as folder:
        with Server(f"sqlite:///{folder}/armful.db", program=program) as server:
            expected = fill(server)
        with closing(sqlite3.connect(f"{folder}/armful.db")) as connection:
            [schema] = connection.execute("SELECT version_num FROM alembic_version").fetchone()
            save(schema, "sqlite", "\n".join(connection.iterdump()), expected)
    with Postgres() as postgres:
        with Server(postgres.url, program=program) as server:
            expected = fill(server)
        dump = [postgres.binaries / "pg_dump", "--inserts", "--no-owner", "--no-acl", postgres.url]
        lines = subprocess.run(dump, check=True, capture_output=True, text=True).stdout.splitlines()
        save(schema, "postgres", "\n".join(x for x in lines if not x.startswith("\\")), expected)


def save(schema, kind, sql, expected):
    for suffix, text in (("sql", sql), ("json", json.dumps(expected))):
        with (FROZEN / f"{schema}.{kind}.{suffix}.gz").open("xb") as file:  # never overwrite one
            file.write(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
