"""Databases that released versions wrote still open, whole, and go on working."""

import gzip
import json
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tests.compatibility.freeze import FROZEN
from tests.faults.rigged import RiggedServer, count_rows
from tests.support.server import ok
from tests.support.traffic import pay

SCHEMAS = sorted({file.name.partition(".")[0] for file in FROZEN.iterdir()})


def restore(schema, url):
    kind = "sqlite" if url.startswith("sqlite") else "postgres"
    sql, expected = (
        gzip.decompress((FROZEN / f"{schema}.{kind}.{suffix}.gz").read_bytes()).decode()
        for suffix in ("sql", "json")
    )
    if kind == "sqlite":
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(sql)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(sql)
    return json.loads(expected)


def test_every_schema_is_frozen():
    versions = Path(__file__).parents[2] / "migrations" / "versions"
    assert sorted(file.name.partition("_")[0] for file in versions.glob("*.py")) == SCHEMAS


@pytest.mark.parametrize("schema", SCHEMAS)
def test_a_released_database_opens_and_goes_on_working(schema, database_url):
    expected = restore(schema, database_url)
    assert count_rows(database_url, "inbox") > len(expected["experiments"])
    server = RiggedServer(database_url)
    server.set_skew(expected["now"] / 1e6 - time.time())  # so that pending decisions still are
    with server:
        api = server.api
        for name, rows in expected["logs"].items():
            assert all(
                old.items() <= new.items() for old, new in zip(rows, api.log(name), strict=True)
            )
            decisions, rewards = Counter(), Counter()
            for row in (row for row in rows if not row["void"] and "stands_in_for" not in row):
                decisions[row["arm"]] += 1
                rewards[row["arm"]] += row["reward"] or 0
            for id, arm in api.arms(name).items():
                assert (arm["decisions"], arm["reward_sum"]) == (decisions[id], rewards[id]), name

        for name, experiment in expected["experiments"].items():
            again = api.choose(name, subject=5, context=experiment["context"])
            assert experiment["pending"].items() <= again.items()
            assert pay(api, again) == "applied"
            api.choose(name, subject="new", context=experiment["context"])
            assert api.report(name)["decisions"] == 13

        own = expected["experiments"]["thompson"]["pending"]
        ok(api.patch("/experiments/thompson", json={"pinned_arm": "ab"[own["arm"] == "a"]}))
        assert api.choose("thompson", subject=5)["stands_in_for"] == own["decision_id"]
        ok(api.post(f"/decisions/{expected['logs']['linucb'][0]['decision_id']}/void"))
        assert (api.report("linucb")["decisions"], api.report("linucb")["warnings"]) == (12, [])

        first = api.choose("ledger", idempotency_key="once", context=[1, 2], subject="buyer")
        assert first == expected["first"]
        assert api.reward(first, 20, idempotency_key="purchase")["status"] == "duplicate"
        refund = {"experiment_id": "ledger", "subject": "buyer", "reward": -5}
        assert ok(api.post("/reward", json=refund))["reward"] == 15
        assert api.post("/experiments/ledger/choose", json={"context": [1]}).status_code == 422
        assert api.report(api.create())["decisions"] == 0
        assert "Traceback" not in server.output
