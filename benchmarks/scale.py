"""How cost grows: with the log, with the size of the job, and beside heavy offline work."""

import argparse
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import product
from pathlib import Path
from statistics import median

import orjson

from benchmarks import load
from tests.support.processes import eventually
from tests.support.server import Api, ok

ARMS = [str(arm) for arm in range(10)]


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def compare(label, unit, small, large):
    print(
        f"  {label:<34}{small:>10,.2f} → {large:>10,.2f} {unit:<6} × {large / small:.2f}",
        flush=True,
    )


def finish_learning(api):
    time.sleep(1)  # the gauge is set twice a second
    eventually(lambda: "\narmful_learning_lag_seconds 0.0\n" in api.get("/metrics").text, 120)


def big_log(start, options):
    """A server with millions of decisions beside a fresh one."""
    small, large = servers = start(), start()
    for server in servers:
        server.api.create(ARMS, id="x")
        load.warm_up(server.api, "x")
    first, memories = large.api.choose("x"), []
    while (stored := large.api.report("x")["decisions"]) < options.decisions:
        load.wrk(large, "batch", "x", 3, count=100)
        memories.append(load.memory(large.process.pid))
    assert large.api.reward(first)["status"] == "applied"
    print(f"A new database, then one with {stored:,} decisions")
    compare("memory while it filled", "MB", memories[0], memories[-1])
    if large.database_url.startswith("sqlite"):
        size = Path(large.database_url.removeprefix("sqlite:///")).stat().st_size
        print(f"  {size / stored:.0f} bytes a decision")
    measures = {
        ("start-up", "s"): lambda server: (server.stop(), timed(server.start))[1],
        ("report", "ms"): lambda s: (
            1000 * median(timed(lambda: s.api.report("x")) for _ in range(30))
        ),
        ("choose", "/s"): lambda server: load.wrk(server, "choose", "x", 2).rate,
        ("choose and reward", "/s"): lambda server: load.wrk(server, "mixed", "x", 2).rate,
    }
    for (label, unit), measure in measures.items():
        rounds = [[measure(server) for server in (small, large)] for _ in range(5)]
        compare(label, unit, *map(median, zip(*rounds, strict=True)))


def big_job(start, options):
    """Ten times the usual arms, features, experiments and candidates."""
    server = start()
    api, pid, many = server.api, server.process.pid, [str(arm) for arm in range(100)]
    print("The usual size, then ten times it")

    def cost(id, workload="choose", count=0):
        rate = median(load.wrk(server, workload, id, 2, count).rate for _ in range(3))
        finish_learning(api)
        return 1e6 / rate

    def created(id, arms, features=0):
        api.create(arms, id=id, policy="linucb" if features else "thompson")
        load.warm_up(api, id, features)
        return cost(id, "context", features) if features else cost(id)

    def idle():
        before = load.processor_seconds(pid)
        time.sleep(5)
        return max(load.processor_seconds(pid) - before, 0.01) / 5 * 100

    usual, quiet = created("ten", ARMS), idle()
    compare("Thompson, 10 → 100 arms", "µs", usual, created("hundred", many))
    for number in range(1, 1001):
        api.choose(api.create(ARMS, id=f"e-{number}"))
    finish_learning(api)
    # The server is not idle until it has read each one's report, to look for a verdict.
    eventually(lambda: api.get("/metrics").text.count("\narmful_verdict{") >= 1_002, 600, 2)
    compare("idle, 1 → 1,000 experiments", "% CPU", quiet, idle())
    compare("one busy, beside 1,000 idle", "µs", usual, cost("ten"))
    print(f"  memory with 1,000 experiments: {load.memory(pid):.0f} MB")
    server.restart()
    narrow = created("narrow", ARMS, 16)
    compare("LinUCB, 16 → 160 features", "µs", narrow, created("wide", ARMS, 160))
    print(f"  peak memory with that model: {load.memory(server.process.pid, 'VmHWM'):.0f} MB")
    compare("the same, and 10 → 100 arms", "µs", narrow, created("both", many, 160))
    compare(
        "shared model, 100 → 1,000 candidates", "ms", *(candidates(api, n) for n in (100, 1000))
    )


def candidates(api, count):
    """The time of one request with `count` fresh candidates in 20 dimensions."""
    id, rng, times = (
        api.create(None, policy={"name": "linucb", "shared": True}),
        random.Random(0),
        [],
    )
    for step in range(60):
        offered = [
            {"id": f"{step}-{n}", "features": [round(rng.gauss(), 4) for _ in range(20)]}
            for n in range(count)
        ]
        body, started = orjson.dumps({"candidates": offered}), time.perf_counter()
        decision = ok(api.post(f"/experiments/{id}/choose", content=body))
        times.append(time.perf_counter() - started)
        api.reward(decision, rng.random() < 0.5)
    return 1000 * median(times)


def offline_work(start, options):
    """`choose` while an import, an export or a simulation runs."""
    server = start()
    for id in ("live", "archive"):
        server.api.create(ARMS, id=id)
    load.warm_up(server.api, "live")
    alone = median(load.wrk(server, "choose", "live", 2).rate for _ in range(3))
    print(f"Choose alone, then beside offline work on {options.rows:,} rows")

    with tempfile.TemporaryFile() as file, Api(server.url, load.KEY) as api:
        api.timeout = 3600
        file.write(b"arm,reward,probability,age,country\n")
        file.writelines(
            b"%d,%d,0.1,%d,FR\n" % (n % 10, n % 7 == 0, n % 80) for n in range(options.rows)
        )
        file.seek(0)

        def export():
            with api.stream("GET", "/experiments/archive/export") as response:
                assert sum(chunk.count(b"\n") for chunk in response.iter_raw()) == options.rows + 1

        study = {"environment": {"type": "bernoulli", "means": [0.05, 0.06]}, "horizon": 100_000}
        study |= {"policies": ["thompson"], "runs": 1000}
        work = {
            "import": lambda: ok(api.post("/experiments/archive/import", content=file)),
            "export": export,
            "simulation": lambda: ok(api.post("/simulate", json=study)),
        }
        for name, action in work.items():
            rates, memories = [], []
            with ThreadPoolExecutor() as pool:
                task = pool.submit(timed, action)
                while not task.done():
                    rates.append(load.wrk(server, "choose", "live", 1).rate)
                    memories.append(largest_memory(server.process.pid))
            compare(f"{name}, {task.result():.1f} s", "/s", alone, sum(rates) / len(rates))
            half = len(memories) // 2 or 1
            peaks = f"{max(memories[:half]):.0f} MB, then {max(memories[-half:]):.0f} MB"
            print(f"    slowest second × {min(rates) / alone:.2f}; largest process {peaks}")


def largest_memory(pid):
    """Of the server and its workers."""
    with suppress(OSError):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for file in lists for child in file.read_text().split()]
        return max([load.memory(pid), *map(largest_memory, children)])
    return 0.0


PARTS = {"log": big_log, "job": big_job, "offline": offline_work}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--decisions", type=int, default=5_000_000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--against", type=Path, help="another checkout, to measure after this")
    options = parser.parse_args()
    for part, (label, checkout) in product(options.parts, load.checkouts(options.against).items()):
        print(f"[{label}]")
        with load.databases(options.database) as new_url, ExitStack() as stack:

            def start(checkout=checkout):
                return stack.enter_context(load.armful(new_url(stack), checkout))

            PARTS[part](start, options)


if __name__ == "__main__":
    main()
