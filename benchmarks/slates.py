"""Whether a better ad that joins late reaches the top of a slate, as positions are learned.

python -m benchmarks.slates [--runs 10] [--slates 20000]
"""

import argparse

import numpy as np
from threadpoolctl import threadpool_limits

from tests.support.slates import Run, World


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--slates", type=int, default=20_000)
    parser.add_argument("--policies", nargs="+", default=["thompson", "auto", "ucb", "linucb"])
    options = parser.parse_args()
    print("| Policy | At the top of the last fifth | Worst run | Weights' error | Worst run |")
    print("|---|---|---|---|---|")
    for policy in options.policies:
        runs = [Run(policy, World(), options.slates, seed).play() for seed in range(options.runs)]
        tops = [run.late_top_share for run in runs]
        errors = [np.abs(run.weights / World.seen - 1).max() for run in runs]
        figures = np.mean(tops), min(tops), np.mean(errors), max(errors)
        print(f"| {policy} | {' | '.join(f'{figure:.0%}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
