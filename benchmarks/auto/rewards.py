"""What `auto` earns in worlds of raw JSON, beside Vowpal Wabbit and two baselines.

On recorded data the figure is the mean reward of one pass. In a simulated world it is the share
of the best possible gain over random choice, in expectation, over the rounds that are judged.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.auto import worlds
from benchmarks.auto.agents import PEERS, Setup, agent_for, listed_arms, values


class Case(NamedTuple):
    world: Callable
    """Takes a seed, or the folder of data if `recorded`."""
    target: str = ""
    judged_from: float = 0.5
    """The share of the rounds that is left for learning."""
    recorded: bool = False
    binary: bool = True
    window: int = 0


def dense(name, target):
    return Case(partial(worlds.labelled, name=name), target, recorded=True)


CASES = {
    "movielens": Case(worlds.movielens, "0.635", recorded=True),
    "ads": Case(worlds.ads, "0.80"),
    "ads-late": Case(partial(worlds.ads, mean_delay=500), "0.70", window=3_000),
    "useless": Case(worlds.five_arms, "0.9 of thompson", 0),
    "no-context": Case(partial(worlds.five_arms, useless=False), "0.9 of thompson", 0),
    "mushroom": dense("mushroom", "0.971"),
    "adult": dense("adult", "0.821"),
    "pendigits": dense("pendigits", "0.929"),
    "satimage": dense("satimage", "0.838"),
    "word": Case(worlds.word, "0.90"),
    "hour": Case(worlds.hour, "0.90"),
    "member": Case(worlds.member, "0.90"),
    "outlier": Case(worlds.outlier, "0.90"),
    "publisher": Case(worlds.publisher, "0.90", 12 / 14),
    "change": Case(worlds.change, judged_from=0.75),
    "change-all": Case(partial(worlds.change, segments=1), judged_from=0.75),
    "quiet-day": Case(partial(worlds.change, moves=0, later=0.5)),
    "shop": Case(worlds.shop, binary=False),
    "news": Case(worlds.news),
}


def play(agent, rounds, zeros, most):
    """Each round's choice. Requests go in batches of 0.5% of the decisions, up to `most`."""
    choices, due = [], defaultdict(list)
    while (start := len(choices)) < len(rounds):
        batch = rounds[start : start + min(start // 200 + 1, most)]
        choices += agent.choose(batch)
        for number, round in enumerate(batch, start):
            if (reward := float(round.rewards[choices[number]])) or zeros:
                due[number + round.delay].append((number, reward))
        agent.reward([pair for step in range(start, len(choices)) for pair in due.pop(step, ())])
    return choices


def figure(case, rounds, choices):
    worth = [round.means * values(round) for round in rounds]
    earned = np.array([own[choice] for own, choice in zip(worth, choices, strict=True)])
    if case.recorded:
        return earned.mean()
    first = int(case.judged_from * len(rounds))
    random, best = (sum(map(summary, worth[first:])) for summary in (np.mean, np.max))
    return (earned[first:].sum() - random) / (best - random)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all of: {', '.join(CASES)}")
    parser.add_argument("--data", type=Path, help="the folder of the recorded data sets")
    parser.add_argument(
        "--agents",
        nargs="+",
        default=["http:auto", "vw", "bid", "random"],
        help=f"any of {', '.join(PEERS)}; http:POLICY for a policy on a new local server; or, "
        "POLICY for one in this process",
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--batch", type=int, default=10, help="the most rounds in one request")
    options = parser.parse_args()
    with ExitStack() as stack:
        make = agent_for(options.agents, stack)
        for title in options.cases or [t for t in CASES if options.data or not CASES[t].recorded]:
            case, figures, seconds = CASES[title], defaultdict(list), defaultdict(float)
            if case.recorded and not options.data:
                parser.error(f"{title} needs --data")
            for seed in range(options.first_seed, options.first_seed + options.seeds):
                rounds = list(case.world(options.data if case.recorded else seed))
                setup, arms = Setup(seed, case.binary, case.window), listed_arms(rounds)
                for name in options.agents:
                    began = time.process_time()
                    agent = make(name, setup, arms)
                    choices = play(agent, rounds, not case.window, options.batch)
                    figures[name].append(figure(case, rounds, choices))
                    seconds[name] += (time.process_time() - began) / options.seeds
            for name, runs in figures.items():
                print(
                    f"{title:<11}{name:<10}{np.mean(runs):6.3f}  "
                    f"from {min(runs):.3f} to {max(runs):.3f}  {seconds[name]:5.1f} s a run"
                    + (f"  target {case.target}" if case.target and "auto" in name else ""),
                    flush=True,
                )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
