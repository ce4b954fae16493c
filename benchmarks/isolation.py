"""What large models and many experiments cost, and whether they hurt their neighbours."""

import argparse
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import load
from tests.support.server import Api

TEN = [str(arm) for arm in range(10)]


def context(features):
    return {f"f{n + 1}": round(random.random() * 100, 2) for n in range(features)}


def latencies(server, id, until):
    """One caller's times in ms, and its statuses. httpx would cost more than the server does."""
    times, statuses = [], Counter()
    headers = {"Authorization": f"Bearer {load.KEY}"}
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        while not until():
            started = time.perf_counter()
            connection.request("POST", f"/experiments/{id}/choose", b"{}", headers)
            response = connection.getresponse()
            response.read()
            times.append(1000 * (time.perf_counter() - started))
            statuses[response.status] += 1
            time.sleep(0.002)
    return times, statuses


def neighbour(server):
    """A two-arm experiment, during batches of 1,000 on a 1,000-arm shared lints"""
    arms = [{"id": str(arm), "features": context(20)} for arm in range(1_000)]
    big = server.api.create(arms, policy={"name": "lints", "shared": True})
    small = server.api.create()
    load.warm_up(server.api, small)
    for _ in range(2):
        warm = server.api.choose_many(big, [{"context": context(20)} for _ in range(20)])
        server.api.reward_many((decision, random.random() < 0.2) for decision in warm)
    server.api.report(big)
    end = time.monotonic() + 5
    quiet, _ = latencies(server, small, lambda: time.monotonic() > end)

    def batches():
        body = {"requests": [{"context": context(20)} for _ in range(1_000)]}
        with Api(server.url, load.KEY) as api:
            path = f"/experiments/{big}/choose/batch"
            return [api.post(path, json=body) for _ in range(2)]

    with ThreadPoolExecutor() as pool:
        task = pool.submit(batches)
        busy, statuses = latencies(server, small, task.done)
    before, during = np.quantile(quiet, 0.99), np.quantile(busy, 0.99)
    answers = [f"{r.status_code} in {r.elapsed.total_seconds():.1f} s" for r in task.result()]
    return (
        f"p99 {before:.1f} → {during:.1f} ms, × {during / before:.1f}; slowest {max(busy):.0f} ms; "
        f"statuses {dict(statuses)}; the batches: {', '.join(answers)}"
    )


def written(server):
    """Written for each choose on a 10 × 500 linucb, at two calls a second"""
    id = server.api.create(TEN, policy="linucb")
    server.api.choose(id, context=context(500))
    server.api.report(id)

    def total():
        lines = Path(f"/proc/{server.process.pid}/io").read_text().splitlines()
        return int(dict(line.split(": ") for line in lines)["wchar"])

    def each(calls, pause):
        before = total()
        for _ in range(calls):
            server.api.choose(id, context=context(500))
            time.sleep(pause)
        return (total() - before) / calls / 1e6

    paced = each(20, 0.5)
    if paced > 1:
        return f"{paced:.2f} MB"
    return f"{paced:.2f} MB; {each(1_500, 0):.2f} MB over 1,500 calls, checkpoints included"


def reports(server):
    """One report, then sixteen at once, on a 30 MB model"""
    id = server.api.create([str(arm) for arm in range(15)], policy="linucb")
    server.api.choose_many(id, [{"context": context(500)} for _ in range(60)])
    server.api.report(id)
    server.restart()

    def read(confidence):
        with Api(server.url, load.KEY) as api:
            return api.get(f"/experiments/{id}/report?confidence={confidence}").status_code

    read(0.95)
    one = load.memory(server.process.pid, "VmHWM")
    with ThreadPoolExecutor(16) as pool:  # with four different questions among them
        statuses = Counter(pool.map(read, [0.8, 0.9, 0.95, 0.99] * 4))
    peak = load.memory(server.process.pid, "VmHWM")
    return f"{one:.0f} → {peak:.0f} MB, × {peak / one:.2f}; statuses {dict(statuses)}"


def memory(server):
    """Peak memory for 100 arms × 160 features, under load and with reports"""
    id = server.api.create([str(arm) for arm in range(100)], policy="linucb")
    load.warm_up(server.api, id, 160)
    rates = [load.wrk(server, "context", id, 3, 160).rate for _ in range(3)]
    server.api.report(id)
    return f"{load.memory(server.process.pid, 'VmHWM'):.0f} MB, at {median(rates):,.0f} a second"


def spread(server):
    """The same load on one experiment, then over 1,000"""
    server.api.create(TEN, id="one")
    for number in range(1, 1_001):
        server.api.choose(server.api.create(TEN, id=f"e-{number}"))

    def lag():
        lines = server.api.get("/metrics").text.splitlines()
        return float(next(x for x in lines if x.startswith("armful_learning_lag")).split()[1])

    def reward_lag():
        """The seconds until rewards change the chances of an experiment that had none."""
        id = server.api.create(policy="epsilon_greedy")
        decisions = server.api.choose_many(id, 20)
        server.api.reward_many((each, each["arm"] == "a") for each in decisions)
        started = time.monotonic()
        while server.api.choose(id)["probability"] == 0.5:
            time.sleep(0.05)
        return time.monotonic() - started

    def run(*arguments):
        lags, waits = [], []
        with ThreadPoolExecutor() as pool:
            task = pool.submit(load.wrk, server, *arguments)
            while not task.done():
                time.sleep(0.5)
                lags.append(lag())
                waits.append(reward_lag())
        while lag():
            time.sleep(0.5)
        time.sleep(3)  # for the checkpoints that follow a pause
        return task.result(), max(lags), max(waits)

    run("choose", "one", 1)
    one, (many, worst, wait) = run("choose", "one", 5)[0], run("spread", "e", 20, 1_000)
    return (
        f"{one.rate:,.0f} → {many.rate:,.0f} a second, × {one.rate / many.rate:.2f} the time and "
        f"× {many.processor / one.processor:.2f} the processor time; a reward is learned "
        f"within {wait:.1f} s, and a decision within {worst:.1f} s"
    )


PARTS = {part.__name__: part for part in (neighbour, written, reports, memory, spread)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--against", type=Path, help="another checkout, to measure beside this")
    options = parser.parse_args()
    for name in options.parts:
        if name == "written" and options.database != "sqlite":
            continue  # it counts the server's own writes
        print(PARTS[name].__doc__)
        for label, checkout in load.checkouts(options.against).items():
            with load.databases(options.database) as new_url, ExitStack() as stack:
                server = stack.enter_context(load.armful(new_url(stack), checkout))
                print(f"  {label:<7}{PARTS[name](server)}", flush=True)


if __name__ == "__main__":
    main()
