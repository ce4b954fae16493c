"""How often verdicts and answers are wrong, and how much traffic they take.

    python -m benchmarks.stopping [--runs-scale 1] [--only verdicts|changes|searches|posteriors]

The simulator reads the verdict with the report's own code, after every block of steps.
"""

import argparse
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from armful.bandits.inference.best import beta_best
from armful.bandits.policies.registry import parse_policy
from armful.offline.environments.changing import Drifting
from armful.offline.environments.stationary import Bernoulli, Gaussian, Lognormal
from armful.offline.environments.structured import Clusters, Duels
from armful.offline.simulation.delay import RandomDelay
from armful.offline.simulation.runner import play
from tests.support.in_process import InProcess
from tests.support.meddling import MeddledTest

DELTA = 0.05
SLACK = 1.25
"""A search may take this many times the samples of the reference prototype."""
RUNS_AT_ONCE = 250


class Search(NamedTuple):
    name: str
    environment: object
    policy: dict
    reference: int
    """Mean samples of a prototype with the same stopping rule."""
    runs: int = 200


def drifting(rates, horizon):
    steps = horizon // len(rates)
    return Drifting(phases=[{"steps": steps, "means": [rate, rate]} for rate in rates])


def equal_arms(horizon):
    """Name → the environment, the policy and the delay."""
    floored = {"name": "thompson", "floor": 0.1}
    clicks, rising = Bernoulli(means=[0.05] * 2), drifting(np.linspace(0.03, 0.07, 20), horizon)
    wavy = drifting(0.05 + 0.02 * np.sin(np.arange(20) * np.pi / 2.5), horizon)
    slow = RandomDelay(mean=[horizon / 200, horizon / 40], window=horizon // 10)
    orders = Lognormal(means=[40, 40], sigma=2, max=2_000)
    return {
        "constant": (clicks, "thompson", 0),
        "constant, even split": (clicks, "uniform", 0),
        "constant at 50%, even split": (Bernoulli(means=[0.5] * 2), "uniform", 0),
        "rising from 3% to 7%": (rising, "thompson", 0),
        "rising, floor 0.1": (rising, floored, 0),
        "wavy, floor 0.1": (wavy, floored, 0),
        "one arm's clicks five times slower": (clicks, floored, slow),
        "five arms": (Bernoulli(means=[0.05] * 5), "thompson", 0),
        "five arms, floor 0.1": (Bernoulli(means=[0.05] * 5), floored, 0),
        "equal worth from unequal values": (
            Bernoulli(means=[0.5, 0.01], values=[1, 50]),
            floored,
            0,
        ),
        "skewed amounts with a max": (orders, "thompson", 0),
        "skewed amounts, floor 0.1": (orders, floored, 0),
        "normal amounts, floor 0.1": (Gaussian(means=[1_000] * 2), floored, 0),
    }


def clustered(name, sizes, centres, reference):
    rows = np.random.default_rng(0).permutation(np.repeat(centres, sizes, axis=0))
    policy = {"groups": len(sizes), "features": rows.shape[1], "sigma": 1}
    policy["name"] = "cluster_rows" if name.startswith("rows") else "cluster_entries"
    return Search(name, Clusters(matrix=rows.tolist()), policy, reference)


def triangle(length):
    """Three centres 2 apart, whose differences are spread over all the features."""
    return np.linalg.qr(np.random.default_rng(1).normal(size=(length, 3)))[0].T * np.sqrt(2)


def marked(*features):
    """For each group, a row of 50 entries that is 1 at the given features."""
    return np.array([np.isin(np.arange(50), ones) for ones in features], float)


def dueled(name, table, reference):
    """The winner is given first and placed last, where no tie falls its way."""
    return Search(
        name, Duels(preferences=table[::-1, ::-1].tolist()), {"name": "condorcet"}, reference
    )


def winner_over(others, edge):
    table = np.pad(others, (1, 0), constant_values=0.5)
    table[0, 1:], table[1:, 0] = edge, 1 - edge
    return table


def best_arm(means, epsilon, reference):
    policy = {"name": "top_two", "epsilon": epsilon}
    name = f"top_two: {len(means)} arms, best {max(means)}, ε {epsilon}"
    return Search(name, Bernoulli(means=means[::-1]), policy, reference, runs=300)


def searches():
    near = triangle(10)
    near[2] = (near[1] + near[2]) / 2
    strength = -0.25 * np.arange(10)
    ahead = (np.arange(9) - np.arange(9)[:, None]) % 9
    circle = np.select([ahead == 0, ahead <= 4], [0.5, 0.8], 0.2)
    return [
        clustered("rows: 30 × 10", [10] * 3, triangle(10), 1_357),
        clustered("rows: 30 × 200", [10] * 3, triangle(200), 3_442),
        clustered("rows: two small close groups", [24, 3, 3], near, 2_668),
        clustered("entries: two features differ", [10] * 2, marked([], [7, 31]), 8_832),
        clustered("entries: all features differ", [10] * 2, marked([], range(50)), 5_450),
        clustered("entries: three groups", [7, 7, 6], marked([3, 9], [20, 28], [35, 44]), 13_936),
        dueled("duels: Bradley–Terry", expit(strength[:, None] - strength), 2_604),
        dueled("duels: 55% over a circle", winner_over(circle, 0.55), 1_310),
        dueled("duels: 60% over ties", winner_over(np.full((9, 9), 0.5), 0.6), 7_981),
        best_arm([0.5, 0.45, 0.43, 0.4], 0.01, 9_912),
        best_arm([0.05, 0.04] + [0.03] * 8, 0.002, 75_925),
        best_arm([0.05] * 4, 0.01, 80_467),
    ]


def played(environment, policy, runs, **options):
    rng, policy = np.random.default_rng(2024), parse_policy(policy)
    sizes = [len(part) for part in np.array_split(range(runs), -(-runs // RUNS_AT_ONCE))]
    return [play(environment, policy, runs=size, rng=rng, **options) for size in sizes]


def show(name, figure, target, met):
    print(f"{name:<58}{figure:>16}   {target:<18}{'ok' if met else 'MISSED'}", flush=True)


def verdicts(scale):
    runs = round(1_000 * scale)
    for name, (environment, policy, delay) in equal_arms(100_000).items():
        parts = played(environment, policy, runs, horizon=100_000, delay=delay)
        rate = np.concatenate([part.declared >= 0 for part in parts]).mean()
        show(f"false winner: {name}", f"{rate:.1%}", "at most 5%", rate <= DELTA)
    policy = {"name": "thompson", "floor": 0.1}
    parts = played(Bernoulli(means=[0.05, 0.06]), policy, runs, horizon=200_000)
    rate = np.concatenate([part.declared == 1 for part in parts]).mean()
    show("right winner: 5% against 6%, floor 0.1", f"{rate:.1%}", "at least 90%", rate >= 0.9)


def changes(scale):
    """On the live service, since the simulator has no subjects."""
    with TemporaryDirectory() as folder, InProcess(f"sqlite:///{folder}/armful.db") as armful:
        seeds = range(round(200 * scale))
        rate = np.mean([MeddledTest(armful, seed).names_a_winner() for seed in seeds])
    show("false winner: changes during a sticky test", f"{rate:.1%}", "at most 5%", rate <= DELTA)


def answers(scale):
    for name, environment, policy, reference, runs in searches():
        # Outcomes come late and out of order, and a tenth of the duels and measurements are lost.
        lost = 0 if policy["name"] == "top_two" else 0.1
        delay = RandomDelay(
            mean=reference / 100, window=reference // 20, missing="ignore", lost=lost
        )
        parts = played(environment, policy, round(runs * scale), horizon=6 * reference, delay=delay)
        samples = np.concatenate([part.samples for part in parts])
        failed = [environment.is_wrong(part.answer, 0) | ~part.answer.conclusive for part in parts]
        rate, most = np.concatenate(failed).mean(), SLACK * reference
        figure = f"{samples.mean():,.0f} ± {samples.std() / np.sqrt(len(samples)):,.0f}"
        show(f"{name}: samples", figure, f"at most {most:,.0f}", samples.mean() <= most)
        show("    wrong or unfinished", f"{rate:.1%}", "at most 5%", rate <= DELTA)
    environment = Bernoulli(means=[0.4] * 12 + [0.45] * 3 + [0.5])
    policy = {"name": "sequential_halving", "budget": 6_400}
    parts = played(environment, policy, round(4_000 * scale), horizon=6_400)
    rate = np.concatenate([environment.is_wrong(part.answer, 0) for part in parts]).mean()
    show("sequential_halving: wrong", f"{rate:.1%}", "at most 8%", rate <= 0.08)


def posteriors(scale):
    chances = beta_best(np.array([601.0, 401, 2]), np.array([401.0, 601, 3]), np.ones(3))
    for name, chance, exact in zip(
        ("601, 401", "401, 601", "2, 3"), chances, (0.820, 0, 0.180), strict=True
    ):
        show(f"Beta({name}) is best", f"{chance:.6f}", f"{exact:.3f}", round(chance, 3) == exact)


def main():
    sections = {
        "verdicts": verdicts,
        "changes": changes,
        "searches": answers,
        "posteriors": posteriors,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs-scale", type=float, default=1.0, help="multiplies the runs")
    parser.add_argument("--only", choices=sections)
    arguments = parser.parse_args()
    for name, section in sections.items():
        if arguments.only in (None, name):
            section(arguments.runs_scale)


if __name__ == "__main__":
    main()
