"""How often each estimator's 95% interval holds the truth, on logs where that is known.

    python -m benchmarks.estimators [--runs 1000] [--only WORD] [--data FOLDER]

With `--data`, it also evaluates the two Open Bandit logs in that folder (ZOZO Inc.; Saito,
Aihara, Matsutani and Narita, arXiv:2008.07146).
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits

from armful.bandits.problem import Problem
from armful.offline.environments.base import numbered
from armful.offline.evaluation.evaluate import EvaluationRequest, evaluate
from armful.offline.logs.reading import read_log
from armful.offline.logs.row import LoggedRow
from armful.offline.simulation.compare import SimulationRequest, simulate

ESTIMATORS = ("ips", "snips", "dr", "replay")
LAST = {"name": "fixed", "arm": "4"}
EVEN, SKEWED = [0.2] * 5, [0.7, 0.15, 0.1, 0.04, 0.01]
CLICKS = np.array([0.1, 0.2, 0.3, 0.4, 0.5])


def click(rng, mean):
    return rng.random(mean.shape) < mean


def normal(rng, mean):
    return rng.normal(mean, 1.0)


def order_value(rng, mean):
    """One visit in twenty buys, for a skewed amount."""
    return (rng.random(mean.shape) < 0.05) * 20 * mean * rng.lognormal(-0.5, 1.0, mean.shape)


def draw(rng, chances):
    return (rng.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)


def logged(arm, reward, chances, contexts=None):
    chance = chances[np.arange(len(arm)), arm]
    columns = arm.tolist(), reward.astype(float).tolist(), chance.tolist()
    return [
        LoggedRow(str(a), r, p, context=x)
        for a, r, p, x in zip(*columns, contexts or [None] * len(arm), strict=True)
    ]


def split(means, shares, rows, pay=click):
    def make(rng):
        chances = np.tile(shares, (rows, 1))
        arm = draw(rng, chances)
        return logged(arm, pay(rng, means[arm]), chances)

    return make, means, pay is click


def adaptive(means, rows, floor=0.01, batch=100):
    def make(rng):
        record, log = np.ones((2, len(means))), []
        for _ in range(rows // batch):
            best = rng.beta(*record, (256, len(means))).argmax(axis=1)
            wins = np.bincount(best, minlength=len(means)) / 256
            chances = np.tile((1 - floor) * wins + floor / len(means), (batch, 1))
            arm = draw(rng, chances)
            reward = click(rng, means[arm])
            np.add.at(record, (1 - reward, arm), 1)
            log += logged(arm, reward, chances)
        return log

    return make, means, True


def contextual(rows):
    slopes = np.linspace(-2, 2, 5)

    def rates(x):
        return expit(x[:, None] * slopes - 1)

    def make(rng):
        x = rng.uniform(-1, 1, rows)
        chances = softmax(x[:, None] * slopes, axis=1)
        arm = draw(rng, chances)
        reward = click(rng, rates(x)[np.arange(rows), arm])
        return logged(arm, reward, chances, [{"income": 5e4 + 1e4 * v} for v in x.tolist()])

    return make, rates(np.linspace(-1, 1, 100_001)).mean(axis=0), True


WORLDS = {
    "clicks of 10 to 50%, even split": split(CLICKS, EVEN, 2_000),
    "clicks of 10 to 50%, skewed split": split(CLICKS, SKEWED, 2_000),
    "clicks of 0.1 to 0.5%, even split": split(CLICKS / 100, EVEN, 2_000),
    "clicks of 0.1 to 0.5%, skewed split": split(CLICKS / 100, SKEWED, 5_000),
    "50 rows": split(CLICKS, EVEN, 50),
    "Thompson's log, starved arm": adaptive(CLICKS[::-1], 2_000),
    "Thompson's log, rare clicks": adaptive(CLICKS[::-1] / 10, 5_000),
    "logging that follows context": contextual(2_000),
    "normal amounts near 100": split(100 + CLICKS, SKEWED, 2_000, normal),
    "order values, mostly zero": split(10 * CLICKS, EVEN, 5_000, order_value),
}


def tally(name, policy, estimates, truths):
    cells = []
    for estimator in ESTIMATORS:
        given = [
            (*estimate.interval, truth)
            for result, truth in zip(estimates, truths, strict=True)
            if (estimate := getattr(result, estimator)) and estimator in truth
        ]
        held = [low <= truth[estimator] <= high for low, high, truth in given]
        widths = [high - low for low, high, _ in given]
        cells.append(f"{np.mean(held):.1%} ({np.median(widths):.2g})" if given else "")
    print(f"| {name} | {policy} | {' | '.join(cells)} |", flush=True)


def fixed_policies(name, runs):
    make, means, binary = WORLDS[name]
    problem, rng = Problem(numbered(len(means)), binary=binary), np.random.default_rng(1)
    results = [
        evaluate(
            problem, make(rng), EvaluationRequest(policies=["uniform", LAST], seed=run)
        ).results
        for run in range(runs)
    ]
    for index, (policy, truth) in enumerate((("uniform", means.mean()), ("last arm", means[-1]))):
        truths = [dict.fromkeys(ESTIMATORS, truth)] * runs
        tally(name, policy, [pair[index] for pair in results], truths)


def learning_policy(name, runs):
    """Replay's truth is a simulation from scratch. That of the others is a Thompson sampler,
    written here, that has seen each prefix of the same log."""
    make, means, _ = WORLDS[name]
    problem, rng = Problem(numbered(len(means))), np.random.default_rng(2)
    world = {"type": "bernoulli", "means": means.tolist()}
    request = SimulationRequest(environment=world, policies=["thompson"], horizon=1_000, runs=2_000)
    curve = [(point.step, point.mean) for point in simulate(request).results[0].curve]
    results, truths = [], []
    for run in range(runs):
        log = make(rng)
        result = evaluate(problem, log, EvaluationRequest(policies=["thompson"], seed=run)).results[
            0
        ]
        seen = np.zeros((len(log) + 1, 2, len(means)))
        for index, row in enumerate(log, start=1):
            seen[index, 1 - int(row.reward), int(row.arm)] = 1
        record = 1 + seen.cumsum(axis=0)[:-1]
        taught = means[rng.beta(record[:, 0], record[:, 1]).argmax(axis=1)].mean()
        steps = max(result.replay_steps, 1)
        regret = np.interp(steps, *zip((0, 0), *curve, strict=True))
        truth = dict.fromkeys(ESTIMATORS, 0.99 * taught + 0.01 * means.mean())
        results.append(result)
        truths.append(truth | {"replay": means.max() - regret / steps})
    tally(name, "thompson", results, truths)


def open_bandit(folder):
    print("\n| Log | Policy | IPS | SNIPS | SNIPS interval | Effective rows |")
    print("|---|---|---|---|---|---|")
    for log, arm in (("bts", None), ("random", "49"), ("random", "0")):
        request = EvaluationRequest(policies=[{"name": "fixed", "arm": arm} if arm else "uniform"])
        rows = read_log(folder / f"obd_{log}_all.csv.gz")
        (result,) = evaluate(Problem(numbered(80)), rows, request).results
        low, high = result.snips.interval
        print(
            f"| {log} | {f'arm {arm}' if arm else 'uniform'} | {result.ips.value:.8g} "
            f"| {result.snips.value:.8g} | {low:.3g} to {high:.3g} "
            f"| {result.effective_sample_size:.0f} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1_000)
    parser.add_argument("--only", default="", help="a word from the logs' names")
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    print("Coverage, and the median width in brackets.\n")
    print("| Log | Policy | IPS | SNIPS | Doubly robust | Replay |\n|---|---|---|---|---|---|")
    for name in WORLDS:
        if arguments.only in name:
            fixed_policies(name, arguments.runs)
            if name.startswith("clicks of 10"):
                learning_policy(name, arguments.runs)
    if arguments.data:
        open_bandit(arguments.data)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
