"""The processor time and memory that `auto` takes to choose and to fit, in this process."""

import argparse
import resource
import time
from itertools import islice

import numpy as np
from safetensors.numpy import save

from armful.bandits.auto.cache import RowCache
from armful.bandits.auto.fitting import fit
from armful.bandits.auto.rows import GROWTH, MAX_ROWS, Row
from armful.bandits.auto.scoring import Candidate, Scorer
from armful.bandits.events import Events
from armful.bandits.knowledge import Knowledge
from armful.bandits.plans import Contextual
from armful.bandits.policies.linucb import LinUcb
from armful.bandits.problem import Arm, Problem
from armful.bandits.query import Query
from armful.bandits.snapshot import Snapshot
from benchmarks.auto import worlds


def milliseconds(work, repeats=1):
    """The least of three rounds, if there are repeats."""
    rounds = []
    for _ in range(3 if repeats > 1 else 1):
        began = time.process_time()
        for _ in range(repeats):
            work()
        rounds.append((time.process_time() - began) / repeats * 1_000)
    return min(rounds)


def context(rng):
    """30 flat fields, so that `linucb` can take them too."""
    numbers = {f"n{index}": rng.random() for index in range(20)}
    return numbers | {f"c{index}": f"v{rng.integers(4)}" for index in range(10)}


def candidate(rng):
    features = {"topic": f"t{rng.integers(8)}", "format": f"f{rng.integers(3)}"}
    return Candidate(f"ad{rng.integers(2_000)}", features | {"price": rng.random()})


def choosing():
    """Both policies learn the same log, and both are drawn from by a `Snapshot`."""
    rng, rows = np.random.default_rng(0), []
    for number in range(5_000):
        raw, (id, ad) = context(rng), candidate(rng)
        rate = 0.05 + 0.2 * (raw["c0"][1] == ad["format"][1]) + 0.3 * raw["n0"] * ad["price"]
        rate += 0.2 * (raw["c1"][1] == ad["topic"][1])
        rows.append(Row(number, number, raw, id, ad, float(rng.random() < rate)))
    scorer = Scorer(fit(rows, binary=True), rng)

    policy, problem = LinUcb(shared=True), Problem((Arm(""),))
    knowledge, ones = Knowledge(problem, policy.evidence(problem)), np.ones((1, len(rows)))
    slots, rewards = np.zeros(ones.shape, int), np.array([[row.reward for row in rows]])
    raws = {"context": [row.context for row in rows], "features": [row.features for row in rows]}
    for events in Events(slots, ones, ones, ones, rewards, ones, slots, **raws).split(500):
        knowledge.learn(events, 1.0)
    linear, auto = Snapshot(policy, knowledge, rng), Snapshot(policy, knowledge, rng)

    for count in (100, 1_000):
        offers = [candidate(rng) for _ in range(count)]
        auto.plan = Contextual(lambda query, own=offers: scorer.scores(query.context, own)[None])
        features, bids = [offer.features for offer in offers], rng.random((1, 1, count))
        query = Query(1, np.zeros(count, int), None, bids, [context(rng)], features)
        for name, snapshot in ("auto", auto), ("shared linucb", linear):
            cost = milliseconds(lambda s=snapshot, q=query: s.choose(q, rng), 20)
            print(f"choose among {count:>5}  {name:<14}{cost:8.2f} ms", flush=True)


def fitting(most):
    """The ad world, whose ids are ever new, logged at random. Only the window is kept."""
    rounds, rows, cache, model = enumerate(worlds.ads(0, 2 * most)), [], RowCache(), None

    def log(count):
        for number, round in islice(rounds, count):
            id, features = (round.candidates[0][name] for name in ("id", "features"))
            rows.append(Row(number, number, round.context, id, features, round.rewards[0]))
        del rows[:-MAX_ROWS]

    def refit():
        nonlocal model
        model = fit(rows, model, binary=True, cache=cache)

    logged = 0
    for size in (size for size in (100, 1_000, 10_000, 50_000, 100_000, 10**6) if size <= most):
        log(size - logged)
        model, step, routine = None, int(GROWTH * len(rows)), []
        scratch = milliseconds(refit)
        for _ in range(6):
            log(step)
            routine.append(milliseconds(refit))
        logged = size + 6 * step
        print(
            f"{size:>9,} logged  from scratch {scratch:7.0f} ms, routine {np.mean(routine):6.0f}"
            f" ms  model {len(save(model.dump())) / 1e3:5.0f} kB  peak memory"
            f" {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logged", type=int, default=100_000, help="the longest log to fit")
    options = parser.parse_args()
    choosing()
    fitting(options.logged)


if __name__ == "__main__":
    main()
