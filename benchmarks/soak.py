"""Every kind of traffic at a steady rate, with retention on: does anything keep growing?

Windows, periods and retention last about a minute, so that half an hour holds many rounds of each.
Subjects keep arriving and never return after a few minutes, as on a real site.
"""

import argparse
import random
import sqlite3
import time
from contextlib import ExitStack, closing, suppress
from statistics import quantiles

import psycopg

from benchmarks import load
from tests.support.server import ok

RETENTION_SECONDS = 120
SHORT = {"window_seconds": 30}
STEPS = [{"id": id, "factor": factor} for id, factor in (("less", 0.9), ("same", 1), ("more", 1.1))]
ADS = [{"id": f"ad-{n}", "value": 1 + n / 10, "budget": f"b{n % 3}"} for n in range(9)]
METRICS = {"order": {"aggregate": "mean"}, "error": {"better": "lower", "guardrail": True}}
TEST = {"policy": "ab_test", "control": "a", "sticky_seconds": 60}
EXPERIMENTS = {
    "plain": {},
    "test": TEST | {"metrics": METRICS, "layer": "page", "traffic": 0.8},
    "groups": TEST | {"assign_by": "group"},
    "periods": {"policy": "ab_test", "control": "a", "period_seconds": 60, "washout_seconds": 5},
    "prices": {"arms": STEPS, "policy": "pricing", "control": "same", "period_seconds": 60}
    | {"holdout": 0.2, "reward": SHORT | {"type": "real"}},
    "ads": {"arms": [*ADS, {"id": "house", "value": 0.01}]},
    "auto": {"policy": "auto", "control": "a", "holdout": 0.1},
}
SIZES = {
    "sqlite": "SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) GROUP BY 1",
    "postgres": "SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables",
}
STATES = "SELECT id, length(arrays) FROM experiments JOIN states ON key = experiment"


def visit(api, rng, step):
    """One round of calls, of which every kind comes once."""

    def post(path, **body):
        return ok(api.post(path, json=body))

    def people(count):
        return [f"user-{5 * step + rng.randrange(500)}" for _ in range(count)]

    def context():
        return {"age": rng.randrange(80), "country": rng.choice(["FR", "JP", "US"])}

    visitors, items = people(10), [f"item-{rng.randrange(200)}" for _ in range(10)]
    calls = {
        "test": [{"subject": name} for name in visitors],
        "groups": [{"subject": name, "group": name[-2:]} for name in visitors],
        "periods": [{"group": f"city-{rng.randrange(20)}"} for _ in range(10)],
        "prices": [{"item": {"id": id, "price": 40, "cost": 20}} for id in items],
        "auto": [{"subject": name, "context": context()} for name in people(40)],
    }
    shown = {id: api.choose_many(id, requests) for id, requests in calls.items()}
    shown["plain"] = [api.choose("plain", idempotency_key=f"view-{step}")]
    shown["ads"] = post("/experiments/ads/rank", k=3, subject=visitors[0])["decisions"]
    del shown["prices"]
    rewards = [
        {"decision_id": decision["decision_id"]}
        for decisions in shown.values()
        for decision in decisions
        if rng.random() < 0.1
    ]
    sales = [{"experiment_id": "prices", "item": id, "reward": 2} for id in items[:3]]
    post("/reward/batch", rewards=rewards + sales)
    order = {"metric": "order", "value": rng.uniform(10, 90), "idempotency_key": f"order-{step}"}
    post("/events", subject=visitors[0], **order)
    post("/events", subject=visitors[1], metric="error", at=time.time())
    post("/alias", subject=visitors[2], previous=f"anonymous-{step}")
    if step % 10 == 0:
        api.report(rng.choice(list(EXPERIMENTS)))


def megabytes(kind, url, query):
    connect = sqlite3.connect if kind == "sqlite" else psycopg.connect
    with closing(connect(url.removeprefix("sqlite:///"))) as connection:
        return {name: size / 1e6 for name, size in connection.execute(query)}


def listed(sizes):
    return ", ".join(f"{name} {size:.2f}" for name, size in sorted(sizes.items()) if size > 0.05)


def soak(server, options):
    api, pid, rng, step = server.api, server.process.pid, random.Random(0), 0
    for budget in {ad["budget"] for ad in ADS}:
        ok(api.put(f"/budgets/{budget}", json={"amount": 5, "period_seconds": 60}))
    for id, fields in EXPERIMENTS.items():
        api.create(**{"id": id, "reward": SHORT} | fields)
    answers, started = [], time.monotonic()
    api.event_hooks["response"] = [answers.append]
    for minute in range(options.every, options.minutes + 1, options.every):
        used, memory = load.processor_seconds(pid), []
        while time.monotonic() - started < 60 * minute:
            with suppress(AssertionError):  # a refusal is counted below
                visit(api, rng, step)
            step += 1
            memory.append(load.memory(pid))
            time.sleep(1 / options.rate - time.monotonic() % (1 / options.rate))
        times = quantiles([1000 * each.elapsed.total_seconds() for each in answers], n=100)
        cost = 1000 * (load.processor_seconds(pid) - used) / len(answers)
        failed = sum(each.is_error for each in answers)
        sizes, states = (
            megabytes(options.database, server.database_url, query)
            for query in (SIZES[options.database], STATES)
        )
        print(
            f"minute {minute:>3}: {len(answers):,} calls, {failed} failed, p50 {times[49]:.0f} ms, "
            f"p99 {times[98]:.0f} ms, {cost:.1f} ms of processor a call, "
            f"memory {min(memory):.0f} to {max(memory):.0f} MB, "
            f"tables {sum(sizes.values()):.1f} MB\n"
            f"    tables: {listed(sizes)}\n    states: {listed(states)}",
            flush=True,
        )
        answers.clear()
    assert "Traceback" not in server.output, server.output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=SIZES, default="postgres")
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument("--every", type=int, default=3, help="minutes between readings")
    parser.add_argument("--rate", type=float, default=1, help="rounds of calls a second")
    options = parser.parse_args()
    with load.databases(options.database) as new_url, ExitStack() as stack:
        server = load.armful(new_url(stack))
        server.arguments += ["--retention-days", str(RETENTION_SECONDS / 86_400)]
        soak(stack.enter_context(server), options)


if __name__ == "__main__":
    main()
