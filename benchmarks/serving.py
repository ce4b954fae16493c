"""Throughput and latency, as ratios to a plain FastAPI route measured in the same rounds."""

import argparse
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks import load

ARMS = [str(arm) for arm in range(10)]
# Each work's wrk workload and count, its experiment, and its target on SQLite and on Postgres.
WORK = {
    "choose": ("choose", 0, {}, (2, 1.5)),
    "mixed": ("mixed", 0, {}, (1.0, 0.8)),
    "sticky": ("sticky", 0, {"sticky": True}, (1.0, 0.8)),
    "linucb": ("context", 16, {"policy": "linucb"}, (0.9, 0.7)),
    "batch": ("batch", 100, {}, (8, 5)),
}


def measure(kind, names, rounds, seconds, against):
    figures = defaultdict(list)
    with load.databases(kind) as new_url, ExitStack() as stack:
        runs = {("plain", ""): (stack.enter_context(load.peer("plain")), "choose", 0)}
        servers = {
            label: stack.enter_context(load.armful(new_url(stack), checkout))
            for label, checkout in load.checkouts(against).items()
        }
        for name in names:
            if name == "usual":
                runs[name, ""] = stack.enter_context(load.peer(name, new_url(stack))), "choose", 0
                continue
            workload, count, fields, _ = WORK[name]
            for label, server in servers.items():
                server.api.create(ARMS, id=name, **fields)
                load.warm_up(server.api, name, features=count if workload == "context" else 0)
                runs[name, label] = server, workload, count
        for _ in range(rounds):
            for (name, label), (server, workload, count) in runs.items():
                figures[name, label].append(load.wrk(server, workload, name, seconds, count))
                if label:
                    server.api.report(name)  # leave nothing to learn during the next run
        peak = load.memory(servers["this"].process.pid, "VmHWM")

    row = "{:<14}{:>10}{:>9}{:>8}{:>8}{:>8}{:>8}{:>9}".format
    print(row(kind, "a second", "× plain", "target", "p50 ms", "p99 ms", "CPU µs", "× plain"))
    for (name, label), own in figures.items():
        rate, p50, p99, processor = load.medians(own)
        pairs = list(zip(own, figures["plain", ""], strict=True))
        speed = median(ours.rate / plain.rate for ours, plain in pairs)
        cost = median(ours.processor / plain.processor for ours, plain in pairs)
        target = WORK[name][3][kind == "postgres"] if name in WORK else ""
        times = f"{p50:.1f}", f"{p99:.1f}", f"{processor:.0f}", f"{cost:.2f}"
        print(row(f"{name} {label}", f"{rate:,.0f}", f"{speed:.2f}", target, *times))
    print(f"peak memory {peak:.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--databases", nargs="+", default=["sqlite", "postgres"])
    parser.add_argument("--work", nargs="+", choices=[*WORK, "usual"], default=[*WORK, "usual"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--against", type=Path, help="another checkout, to measure beside this")
    options = parser.parse_args()
    for kind in options.databases:
        measure(kind, options.work, options.rounds, options.seconds, options.against)


if __name__ == "__main__":
    main()
