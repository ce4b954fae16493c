"""Plays labelled data against a server over HTTP, with raw columns as context and default policies.

The reward is 1 when the arm is the row's label. Only those successes are reported.
"""

import argparse
import csv
import gzip
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

from benchmarks import load

TARGETS = {
    "linucb": {"pendigits": 0.85, "mushroom": 0.98, "adult": 0.82, "satimage": 0.78},
    "kernel_ucb": {"pendigits": 0.93, "mushroom": 0.98, "adult": 0.83, "satimage": 0.85},
}


def typed(text):
    with suppress(ValueError):
        return float(text)
    return text


def play(api, policy, path, batch):
    with gzip.open(path, "rt") as file:
        rows = [(row.pop("label"), row) for row in csv.DictReader(file)]
    id = api.create(sorted({label for label, _ in rows}), policy=policy)
    earned, unplayed = 0, iter(rows)
    while chunk := list(islice(unplayed, batch)):
        requests = [{"context": {k: typed(v) for k, v in row.items()}} for _, row in chunk]
        decisions = zip(api.choose_many(id, requests), chunk, strict=True)
        if right := [(d, 1) for d, (label, _) in decisions if d["arm"] == label]:
            earned += len(api.reward_many(right))
    return earned / len(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of NAME.csv.gz files")
    parser.add_argument("--policies", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--batch", type=int, default=1, help="rows a request")
    options = parser.parse_args()
    with load.databases("sqlite") as new_url, ExitStack() as stack:
        api = stack.enter_context(load.armful(new_url(stack))).api
        for policy in options.policies:
            for name, target in TARGETS[policy].items():
                reward = play(api, policy, options.data / f"{name}.csv.gz", options.batch)
                print(f"{policy:<11}{name:<10} {reward:.3f}  target {target}", flush=True)


if __name__ == "__main__":
    main()
