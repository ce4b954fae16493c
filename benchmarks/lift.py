"""How often the lift's interval is ever wrong, through a ramp, under drift and repeat visitors.

    python -m benchmarks.lift --runs 2000

Each run goes from shadow to a holdout of 50% and then 10%, while the base rate halves and then
doubles, and its interval is read after every batch. "Naive" is the same interval without weights
or clusters.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from armful.bandits.comparison.holdout import Holdout
from armful.bandits.comparison.units import unit_evidence
from armful.bandits.events import CLUSTERS, Events, HoldoutSide
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.offline.environments.base import numbered

RAMP = [(1.0, 1.5)] * 10 + [(0.5, 0.7)] * 30 + [(0.1, 1.3)] * 60
"""For each batch, the holdout's share and what multiplies the base rate."""
STEADY = [(0.1, 1.0)] * 100
RUNS_AT_ONCE = 100


@dataclass(frozen=True)
class World:
    subjects: int = 2_000
    skew: float = 1.5
    """The spread of the logarithm of how often a subject comes."""
    rate: float = 0.1
    likeness: float = 0.2
    """The correlation between two outcomes of one subject."""
    batch: int = 400
    positions: int = 1
    by_subject: bool = True
    amounts: bool = False
    lift: float = 0.0
    ramp: tuple[tuple[float, float], ...] = tuple(RAMP)


WORLDS = {
    "2,000 subjects, heavy repeat visitors": World(),
    "the same, at a steady 10%": World(ramp=tuple(STEADY)),
    "the same, with a true lift of 0.05": World(lift=0.05),
    "200 subjects": World(subjects=200),
    "a few subjects make most of the traffic": World(skew=2.5),
    "rare clicks, from a few keen subjects": World(rate=0.01, likeness=0.1),
    "skewed amounts": World(amounts=True),
    "slates of 5, holdout by decision": World(positions=5, by_subject=False, likeness=0.5),
    "50,000 subjects who seldom return": World(subjects=50_000, skew=0.5),
    "the same, with a true lift of 0.03": World(subjects=50_000, skew=0.5, lift=0.03),
}


def batches(world, runs, rng):
    size, run = (runs, world.subjects), np.arange(runs)[:, None]
    strength = 1 / world.likeness - 1
    rates = rng.beta(world.rate * strength, (1 - world.rate) * strength, size)
    hashed, cluster = rng.random(size), rng.integers(CLUSTERS, size=size)
    visits = rng.lognormal(0, world.skew, world.subjects)  # the same in each run, unlike the rates
    calls = runs, world.batch // world.positions
    for time, (share, season) in enumerate(world.ramp):
        who = run, rng.choice(world.subjects, calls, p=visits / visits.sum())
        sides = hashed[who] if world.by_subject else rng.random(calls)
        own = cluster[who] if world.by_subject else rng.integers(CLUSTERS, size=calls)
        held, rate, own = (
            column.repeat(world.positions, axis=1) for column in (sides < share, rates[who], own)
        )
        chance = np.minimum(rate * season, 1 - world.lift) + world.lift * ~held
        reward = 1.0 * (rng.random(held.shape) < chance)
        if world.amounts:
            reward *= rng.lognormal(-0.5, 1, held.shape)
        ones = np.ones(held.shape)
        side = np.where(held, HoldoutSide.HOLDOUT, HoldoutSide.POLICY)
        plain = Events(np.zeros(held.shape, int), time * ones, ones, ones, reward, ones, side)
        yield replace(plain, holdout=share * ones, cluster=own), plain


def measure(world, runs, rng):
    """(2, 3, runs): for the lift and the naive one, ever wrong, above 0 at the end, and radius."""
    problem = Problem(numbered(1), runs, binary=not world.amounts, holdout=0.1)
    both = [Knowledge(problem, [Holdout(problem), *unit_evidence(problem)]) for _ in range(2)]
    found = np.zeros((2, 3, runs))
    for pair in batches(world, runs, rng):
        for knowledge, events, own in zip(both, pair, found, strict=True):
            knowledge.learn(events, 0.0)
            lift = knowledge[Holdout].read(knowledge).difference()
            radius = lift.radius(0.05)
            wrong = np.maximum(own[0], np.abs(lift.value - world.lift) > radius)
            own[:] = wrong, lift.value > radius, radius
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=2_000)
    runs = parser.parse_args().runs
    print("| World | Ever wrong | Naive | Lift proved at the end | Median radius | Naive |")
    print("|---|---|---|---|---|---|")
    for name, world in WORLDS.items():
        rng = np.random.default_rng(1)
        sizes = np.diff([*range(0, runs, RUNS_AT_ONCE), runs])
        ours, naive = np.concatenate([measure(world, size, rng) for size in sizes], axis=-1)
        proved = f"{ours[1].mean():.0%}" if world.lift else ""
        print(
            f"| {name} | {ours[0].mean():.1%} | {naive[0].mean():.1%} | {proved} "
            f"| {np.median(ours[2]):.3f} | {np.median(naive[2]):.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
