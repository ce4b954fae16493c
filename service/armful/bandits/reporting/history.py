"""Allocation and reward per arm over time."""

from collections.abc import Iterator

import numpy as np

from armful.bandits.evidence.reports.periods import Periods, Series
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.reporting.models.history import ArmPeriod, History, Period
from armful.bandits.types import Array

RECENT_DECISIONS = 200
FURTHEST_SECOND = 1.9e10
"""Pydantic reads a larger timestamp as milliseconds."""


def build_history(experiment_id: str, knowledge: Knowledge) -> History:
    problem, periods = knowledge.problem, knowledge[Periods]
    imported = _periods(periods.imported, problem, imported=True)
    served = _periods(periods.served, problem, imported=False)
    return History(experiment_id=experiment_id, periods=[*imported, *served])


def recent_traffic(knowledge: Knowledge) -> Array:
    """(K,): each arm's decisions in the fewest latest periods that give a fair picture."""
    issued = knowledge[Periods].served.sums[0, ::-1, 0]
    too_few = issued.sum(axis=1).cumsum() < RECENT_DECISIONS
    return np.asarray(issued[: too_few.sum() + 1].sum(axis=0))


def _periods(series: Series, problem: Problem, imported: bool) -> Iterator[Period]:
    for start, (issued, observed, total) in zip(series.starts, series.sums[0], strict=True):
        if not (decisions := round(issued.sum())):
            continue
        outcomes = issued if problem.silence_is_zero else observed
        columns = (column.tolist() for column in (issued, observed, total, outcomes))
        arms = [
            ArmPeriod(
                id=arm.id,
                decisions=round(count),
                allocation=count / decisions,
                rewarded=round(rewarded),
                reward_sum=earned,
                mean=earned / n if n > 0 else None,
            )
            for arm, count, rewarded, earned, n in zip(problem.arms, *columns, strict=True)
            if arm.id in problem.slots
        ]
        span = np.clip([start, start + series.width], -FURTHEST_SECOND, FURTHEST_SECOND).tolist()
        yield Period(start=span[0], end=span[1], imported=imported, decisions=decisions, arms=arms)
