"""Tests by group and by period: false winners, plans, a peer's estimates, and the gain from cycles.

    python -m benchmarks.units [--runs 1000] [--only SECTION]

The policy and the verdict are the server's own. Each unit's decisions between two looks are one row
of totals, and the verdict is read at every look. The section `peer` needs statsmodels.
"""

import argparse
from dataclasses import replace
from functools import partial
from itertools import count, islice
from unittest.mock import patch

import numpy as np
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from armful.bandits.calendar import Calendar
from armful.bandits.comparison import unit_totals
from armful.bandits.comparison.leader import (
    LeaderComparison,
    against_all,
    leader_evidence,
    restart_if_reversed,
)
from armful.bandits.comparison.units import count_units
from armful.bandits.events import Call, Events
from armful.bandits.knowledge import Knowledge
from armful.bandits.planned import sized
from armful.bandits.policies.registry import parse_policy
from armful.bandits.problem import Problem
from armful.bandits.query import Query
from armful.bandits.sample_plan import SamplePlan
from armful.bandits.snapshot import Snapshot
from armful.offline.environments.base import numbered
from armful.offline.evaluation.estimators import OutcomeRange, WeightedLog
from armful.offline.forecast import PlanRequest, forecast
from benchmarks.stopping import show

HOUR, DAY = 3_600, 86_400
START = 20_000 * DAY
POLICIES = "uniform", "ab_test", "thompson"
RUNS_AT_ONCE = 125
GROUPS, HOURS = {"by_group": True}, {"calendar": Calendar(HOUR)}


class Test:
    """Runs of one experiment. `naive` learns the same events as if they were independent."""

    def __init__(self, policy, runs, seed, plan=None, **sharing):
        self.policy, self.rng, self.runs = parse_policy(policy), np.random.default_rng(seed), runs
        self.has_plan = plan is not None
        plain = Problem(numbered(2), runs, plan=sized(plan, self.policy, 2))
        self.knowledge, self.naive = (
            Knowledge(problem, [*self.policy.evidence(problem), *leader_evidence(problem)])
            for problem in (replace(plain, **sharing), plain)
        )

    def draw(self, units):
        """The arms (R, units) of new units, and the chances (R, units, 2) they were drawn with."""
        snapshot = Snapshot(self.policy, self.knowledge, self.rng)
        choice = snapshot.choose(Query(units, np.arange(2)), self.rng)
        return choice.column, np.broadcast_to(choice.distribution, (self.runs, units, 2))

    def teach(self, arm, chances, size, rate, time, **columns):
        hits, ones = self.rng.binomial(size, rate.clip(0, 1)), np.ones(arm.shape)
        columns = {name: np.broadcast_to(own, arm.shape) for name, own in columns.items()}
        rows = arm, time * ones, 1.0 * size, 1.0 * hits, ones, np.nan * ones, 0 * arm
        for knowledge in (self.knowledge, self.naive)[: 1 if self.has_plan else 2]:
            knowledge.learn(Events(*rows, distribution=chances, **columns), np.max(time))

    def lognormal(self, spread, units):
        """(R, units), with a mean of 1 and this standard deviation."""
        sigma = np.sqrt(np.log1p(spread**2))
        return self.rng.lognormal(-(sigma**2) / 2, sigma, (self.runs, units))


def accounts(test, groups, looks):
    """Sizes differ a hundredfold, and large accounts convert better. All join in the first half of
    the test, and their traffic grows."""
    size = test.lognormal(4.0, groups)
    rate = 0.05 * test.lognormal(0.7, groups) * size**0.15
    arm, chances = np.zeros((test.runs, 0), int), np.zeros((test.runs, 0, 2))
    for look in range(1, looks + 1):
        if (joined := min(2 * groups * look // looks, groups)) > arm.shape[1]:
            new = test.draw(joined - arm.shape[1])
            arm, chances = np.hstack([arm, new[0]]), np.hstack([chances, new[1]])
        visits = test.rng.poisson(5 * look * size[:, :joined])
        time = START + look * DAY
        test.teach(arm, chances, visits, rate[:, :joined], time, group_key=np.arange(joined))
        yield


def switchback(test, lift=0.0, hourly=500):
    """A day at each look. The rate follows the day and the week, with shocks that last for hours.
    A switch to the second arm raises it by half in the washout."""
    shock, before = np.zeros(test.runs), np.zeros((test.runs, 1), int)
    for day in count():
        hour, (arm, chances), shocks = np.arange(24), test.draw(24), []
        for _ in hour:
            shock = 0.8 * shock + test.rng.normal(0, 0.06, test.runs)
            shocks.append(shock)
        rate = 0.1 * (1 + 0.6 * np.sin(hour * np.pi / 12)) * (1 + 0.4 * (day % 7 > 4))
        rate = rate * np.exp(np.transpose(shocks)) * (1 + lift * arm)
        traffic = np.broadcast_to(hourly * (1 + 0.6 * np.sin(hour * np.pi / 12 + 1)), arm.shape)
        has_switched, before = np.diff(arm, prepend=before) > 0, arm[:, -1:]
        start = START + day * DAY + hour * HOUR
        unit = {"group_key": 0, "period": start}
        early, late = test.rng.poisson(traffic / 6), test.rng.poisson(traffic * 5 / 6)
        washed = rate * (1 + 0.5 * has_switched)
        test.teach(arm, chances, early, washed, start, call=Call.WASHOUT.value, **unit)
        test.teach(arm, chances, late, rate, start + HOUR / 2, **unit)
        yield


def in_parts(runs, measure):
    """`measure(runs, seed)` gives (..., runs)."""
    sizes = np.diff([*range(0, runs, RUNS_AT_ONCE), runs])
    return np.concatenate([measure(int(size), seed) for seed, size in enumerate(sizes)], axis=-1)


def winners(knowledge):
    restart_if_reversed(knowledge, 0.95)
    return LeaderComparison.of(knowledge, 0.95).winner()


BY_GROUP = {
    "20 groups": lambda test: accounts(test, 20, 40),
    "200 groups": lambda test: accounts(test, 200, 20),
    "2,000 groups": lambda test: accounts(test, 2_000, 6),
}
BY_HOUR = {"4 weeks of hours": lambda test: islice(switchback(test), 28)}


def false_winners(worlds, sharing, runs):
    for name, world in worlds.items():
        for policy in POLICIES:

            def measure(size, seed, policy=policy, world=world):
                test = Test(policy, size, seed, **sharing)
                seen = [[winners(test.knowledge), winners(test.naive)] for _ in world(test)]
                return (np.array(seen) >= 0).any(axis=0)

            ours, naive = in_parts(runs, measure).mean(axis=1)
            label = f"false winner: {name}, {policy} (naive {naive:.0%})"
            show(label, f"{ours:.1%}", "at most 5%", ours <= 0.05)


def cycles(runs, lift=0.12, days=42):
    def measure(size, seed):
        test, first = Test("uniform", size, seed, **HOURS), np.full(size, np.inf)
        for day, _ in enumerate(islice(switchback(test, lift), days), 1):
            first[np.isinf(first) & (winners(test.knowledge) == 1)] = day
            if np.isfinite(first).mean() > 0.7:  # the median is known
                break
        return first

    ours = np.median(in_parts(runs, measure))
    with patch.object(unit_totals, "expected_totals", lambda *columns: 0 * columns[-1]):
        raw = np.median(in_parts(runs, measure))
    label = f"days to prove {lift:.0%} by the hour: {ours:g}, unpredicted {raw:g}"
    show(label, f"× {ours / raw:.2f}", "at most 0.5", ours <= raw / 2)


PLANS = {
    "few large groups": (GROUPS, {"lift": 0.5, "unit_size": 200, "size_spread": 0.5}),
    "uneven groups": (GROUPS, {"lift": 0.2, "unit_size": 50, "size_spread": 1.0}),
    "many small groups": (GROUPS, {"lift": 0.2, "unit_size": 10, "size_spread": 1.0}),
    "hours": (HOURS, {"lift": 0.1, "unit_size": 300, "size_spread": 0.3, "unit_spread": 0.15}),
}


def planned_test(test, plan, units, lift):
    """(2, R): the winner or −1, and the units used by the verdict. Units come in 25 batches."""
    ended, used, step = np.full((2, test.runs), -1), 0, max(round(units / 25), 1)
    while (ended[1] < 0).any():
        arm, chances = test.draw(step)
        size = test.rng.poisson(plan.unit_size * test.lognormal(plan.size_spread, step))
        rate = plan.baseline * test.lognormal(plan.unit_spread, step) * (1 + lift * arm)
        number, used = np.arange(used, used + step), used + step
        time, by_group = START + number * HOUR, test.knowledge.problem.by_group
        unit = {"group_key": number} if by_group else {"group_key": 0, "period": time}
        test.teach(arm, chances, size, rate, time, **unit)
        comparison = LeaderComparison.of(test.knowledge, 0.95)
        is_new = (ended[1] < 0) & ((comparison.winner() >= 0) | comparison.progress.complete)
        ended[0, is_new], ended[1, is_new] = comparison.winner()[is_new], used
    return ended


def classic_units(plan):
    """The textbook size of a cluster randomised trial, with two more units for Student's t."""
    rates = plan.baseline * np.array([1, 1 + plan.lift])
    company = plan.unit_size * (1 + plan.size_spread**2)
    variances = rates * (1 - rates) + (company - 1) * (plan.unit_spread * rates) ** 2
    z = ndtri(0.975) + ndtri(plan.power)
    return 2 * z**2 * variances.sum() / (plan.baseline * plan.lift) ** 2 / plan.unit_size + 2


def plans(runs):
    for name, (sharing, own) in PLANS.items():
        fields = {"baseline": 0.1, "unit_spread": 0.3, **own}
        plan, told = SamplePlan(**fields), forecast(PlanRequest(**fields))

        def measure(size, seed, lift, plan=plan, sharing=sharing, units=told.units):
            return planned_test(Test("ab_test", size, seed, plan, **sharing), plan, units, lift)

        winner, used = in_parts(runs, lambda *part, lift=plan.lift: measure(*part, lift))
        power, wrong = (
            (winner == 1).mean(),
            (in_parts(runs, lambda *p: measure(*p, 0))[0] >= 0).mean(),
        )
        ratio = told.units / classic_units(plan)
        show(f"{name}: power", f"{power:.1%}", "80% ± 5", abs(power - told.power) <= 0.05)
        label = f"{name}: {told.units} units planned, {used.mean():.0f} used"
        show(label, f"× {ratio:.2f}", "at most 1.25", ratio <= 1.25)
        show(f"{name}: false winner", f"{wrong:.1%}", "at most 5%", wrong <= 0.05)


def peer(runs, groups=200):
    """Each run's rows go to the comparison, and to a regression with clustered errors."""
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    for name, is_mean in (("a rate", False), ("a mean over events", True)):
        problem = Problem(numbered(2), binary=not is_mean, is_mean=is_mean, **GROUPS)
        gaps, errors = [], []
        for _ in range(runs):
            group = np.arange(groups).repeat(1 + rng.poisson(rng.lognormal(2, 0.7, groups)))
            arm, ones = rng.integers(2, size=groups)[group], np.ones(len(group))
            level = rng.lognormal(0, 0.4, groups)[group] * (1 + 0.1 * arm)
            events = 1.0 + rng.poisson(level) if is_mean else ones
            total = (
                rng.gamma(events, 50 * level)
                if is_mean
                else 1.0 * (rng.random(len(arm)) < level / 5)
            )
            rows = (each[None] for each in (arm, 0 * ones, ones, ones, total, ones / 2, 0 * arm))
            more = {"group_key": group[None], "denominator": events[None] if is_mean else None}
            knowledge = Knowledge(problem, leader_evidence(problem))
            knowledge.learn(Events(*rows, distribution=np.full((1, 1, 2), 0.5), **more), 0.0)
            assert count_units(knowledge) == groups
            ours = against_all(LeaderComparison.of(knowledge, 0.95).sides, np.array([1]), problem)
            model = sm.WLS(total / events, sm.add_constant(arm), events)
            fit = model.fit(cov_type="cluster", cov_kwds={"groups": group})
            gaps.append(abs(ours.value[0, 0] - fit.params[1]) / fit.bse[1])
            errors.append(ours.variance[0, 0] ** 0.5 / fit.bse[1])
        low, middle, high = np.quantile(errors, [0.05, 0.5, 0.95])
        label = f"{name}: largest gap from statsmodels, in its errors"
        show(label, f"{max(gaps):.0e}", "rounding", max(gaps) < 1e-9)
        label = f"{name}: standard error over theirs, {low:.2f} to {high:.2f}"
        show(label, f"× {middle:.3f}", "1 to 1.05", 1 <= middle <= 1.05)


def evaluations(runs):
    """How often an offline estimate of one arm's rate holds it, where subjects' rates differ."""
    rng, clicks = np.random.default_rng(0), OutcomeRange((0, 1), (0, 1), 0.95)
    worlds = {
        "100 subjects, 20 rows each": (100, 0, False),
        "the same, each keeping an arm": (100, 0, True),
        "20 uneven groups": (20, 1.5, True),
    }
    for name, (units, skew, keeps_arm) in worlds.items():
        held = []
        for _ in range(runs):
            unit = np.arange(units).repeat(np.ceil(20 * rng.lognormal(0, skew, units)).astype(int))
            arm = rng.integers(2, size=len(unit))[unit if keeps_arm else slice(None)]
            clicked = 1.0 * (rng.random(len(unit)) < rng.beta(0.25, 1, units)[unit])
            ends = (WeightedLog(2.0 * arm, clicked, clicks, 0, by).snips() for by in (unit, None))
            held.append([each.interval[0] <= 0.2 <= each.interval[1] for each in ends])
        ours, naive = np.mean(held, axis=0)
        label = f"evaluation holds: {name} (naive {naive:.0%})"
        show(label, f"{ours:.1%}", "at least 95%", ours >= 0.95)


def main():
    sections = {
        "groups": partial(false_winners, BY_GROUP, GROUPS),
        "periods": partial(false_winners, BY_HOUR, HOURS),
        "plans": plans,
        "peer": peer,
        "cycles": cycles,
        "evaluations": evaluations,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1_000)
    parser.add_argument("--only", choices=sections)
    arguments = parser.parse_args()
    for name, section in sections.items():
        if arguments.only in (None, name):
            section(arguments.runs)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
