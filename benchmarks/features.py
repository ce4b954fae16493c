"""What events, metrics, a catalogue and a breakdown cost, each beside its plain counterpart."""

import argparse
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median

from benchmarks import load
from benchmarks.scale import compare, timed
from tests.support.server import Api, ok

SUM = {"type": "real", "aggregate": "sum"}
SUBJECTS = ITEMS = 10_000
FACTORS = [{"id": str(factor), "factor": factor} for factor in (0.8, 0.9, 1, 1.1, 1.25)]


def prepare(api):
    """For each comparison, the plain work and ours: a workload, an experiment and a count."""
    rng = random.Random(0)
    api.create(id="rewarded", policy="ab_test", reward=SUM)
    api.create(id="spend", policy="ab_test", metrics={"spend": SUM})
    for id in ("rewarded", "spend"):
        for start in range(1, SUBJECTS, 1_000):
            api.choose_many(id, [{"subject": f"s{n}"} for n in range(start, start + 1_000)])
    metrics = {f"m{n}": {"guardrail": n < 3} | (SUM if n % 2 else {}) for n in range(20)}
    api.create(id="none", policy="ab_test")
    api.create(id="twenty", policy="ab_test", metrics=metrics)
    load.warm_up(api, api.create("abcde", id="plain"))
    api.create(FACTORS, id="shop", policy="pricing", control="1")
    for _ in range(50):
        items = [{"id": f"i{rng.randint(1, ITEMS)}", "price": 40, "cost": 22} for _ in range(1_000)]
        quotes = api.choose_many("shop", [{"item": item} for item in items])
        api.reward_many((quote, rng.random() < 2 / quote["price"]) for quote in quotes)
    return {
        "a reward → an event": (("reward", "rewarded", SUBJECTS), ("event", "spend", SUBJECTS)),
        "choose, 0 → 20 metrics": (("sticky", "none", 0), ("sticky", "twenty", 0)),
        "choose → a quote of 10,000 items": (("choose", "plain", 0), ("item", "shop", ITEMS)),
    }


def costs(server, options):
    def cost(workload, id, count):
        rate = load.wrk(server, workload, id, 3, count).rate
        server.api.report(id)  # leave nothing to learn during the next run
        return 1e6 / rate

    for label, pair in prepare(server.api).items():
        rounds = [[cost(*work) for work in pair] for _ in range(options.rounds)]
        compare(label, "µs", *map(median, zip(*rounds, strict=True)))


def breakdown(server, options):
    api, rng = server.api, random.Random(0)
    api.create(id="large", policy="uniform", control="a", reward={"window_seconds": 1})
    contexts = [
        {"device": f"d{n % 20}", "age": rng.random() * 80, "page": "/a"} for n in range(1_000)
    ]
    for _ in range(options.decisions // 1_000):
        api.choose_many("large", [{"context": context} for context in contexts])
    load.warm_up(api, api.create("abcde", id="live"))
    alone = load.wrk(server, "choose", "live", 3)

    def ask(by):
        with Api(server.url, load.KEY) as own:
            assert ok(own.get(f"/experiments/large/report?by={by}"))["segments"]

    for by in ("device", "age"):
        print(f"  {options.decisions:,} decisions by {by}: {timed(lambda by=by: ask(by)):.1f} s")
    with ThreadPoolExecutor() as pool:
        task, beside = (
            pool.submit(timed, lambda: ask("device")),
            load.wrk(server, "choose", "live", 3),
        )
    compare(f"choose beside one of {task.result():.0f} s", "/s", alone.rate, beside.rate)
    compare("its p99", "ms", alone.p99, beside.p99)


def main():
    parts = {"costs": costs, "breakdown": breakdown}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--decisions", type=int, default=1_000_000)
    options = parser.parse_args()
    for part in options.parts:
        with load.databases(options.database) as new_url, ExitStack() as stack:
            parts[part](stack.enter_context(load.armful(new_url(stack))), options)


if __name__ == "__main__":
    main()
