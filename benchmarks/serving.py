"""Throughput and latency, as ratios to a plain FastAPI route measured in the same rounds."""

import argparse
from collections import defaultdict
from contextlib import ExitStack
from statistics import median

from benchmarks import load

ARMS = [str(arm) for arm in range(10)]
# Each work's wrk workload and count, its experiment, and its target on SQLite and on Postgres.
WORK = {
    "choose": ("choose", 0, {}, (1.5, 1.1)),
    "mixed": ("mixed", 0, {}, (1.0, 0.8)),
    "sticky": ("sticky", 0, {"sticky": True}, (1.0, 0.8)),
    "linucb": ("context", 16, {"policy": "linucb"}, (0.9, 0.7)),
    "batch": ("batch", 100, {}, (8, 5)),
}


def measure(kind, names, rounds, seconds):
    figures, ratios = defaultdict(list), defaultdict(list)
    with load.databases(kind) as new_url, ExitStack() as stack:
        plain = stack.enter_context(load.peer("plain"))
        server = stack.enter_context(load.armful(new_url(stack)))
        runs = {}
        for name in names:
            if name == "usual":
                runs[name] = stack.enter_context(load.peer(name, new_url(stack))), "choose", 0
                continue
            workload, count, fields, _ = WORK[name]
            server.api.create(ARMS, id=name, **fields)
            load.warm_up(server.api, name, features=count if workload == "context" else 0)
            runs[name] = server, workload, count
        for _ in range(rounds):
            figures["plain"].append(load.wrk(plain, "choose", "plain", seconds))
            for name, (target, workload, count) in runs.items():
                figures[name].append(load.wrk(target, workload, name, seconds, count))
                ratios[name].append(figures[name][-1].rate / figures["plain"][-1].rate)
                if target is server:
                    server.api.report(name)  # leave nothing to learn during the next run
        peak = load.memory(server.process.pid, "VmHWM")

    row = "{:<9}{:>10}{:>9}{:>8}{:>8}{:>8}{:>9}".format
    print(row(kind, "a second", "× plain", "target", "p50 ms", "p99 ms", "p99/p50"))
    for name, own in figures.items():
        rate, p50, p99 = load.medians(own)
        target = WORK[name][3][kind == "postgres"] if name in WORK else ""
        ratio = median(ratios.get(name, [1]))
        latency = (f"{value:.1f}" for value in (p50, p99, p99 / p50))
        print(row(name, f"{rate:,.0f}", f"{ratio:.2f}", target, *latency))
    print(f"peak memory {peak:.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--databases", nargs="+", default=["sqlite", "postgres"])
    parser.add_argument("--work", nargs="+", choices=[*WORK, "usual"], default=[*WORK, "usual"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3)
    options = parser.parse_args()
    for kind in options.databases:
        measure(kind, options.work, options.rounds, options.seconds)


if __name__ == "__main__":
    main()
