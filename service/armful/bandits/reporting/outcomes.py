"""Each arm's mean of an outcome, and one side's gain over another, as the report shows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from armful.bandits.caps import given_range
from armful.bandits.comparison.arms import ArmPairs, pairs
from armful.bandits.comparison.leader import against_all, reward_radius
from armful.bandits.comparison.overlap import Contrast
from armful.bandits.comparison.sequences import BURN_IN, mean_interval, rate_interval
from armful.bandits.comparison.settling import Outcomes
from armful.bandits.comparison.sides import LEAST_VALUE, Side, Weighted, relative_bounds
from armful.bandits.comparison.units import by_arm
from armful.bandits.evidence.arms.ledger import Tally
from armful.bandits.evidence.reports.amounts import Amounts
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Metric, Problem
from armful.bandits.reporting.models import around
from armful.bandits.reporting.models.comparisons import Gain
from armful.bandits.types import Array, divide, positive_part


@dataclass(frozen=True)
class ArmOutcomes:
    """The first run's record of one outcome. Arrays are (K,)."""

    rules: Problem
    tally: Tally
    pending: Array
    whole: Weighted
    """Unweighted sums over whatever is independent: decisions, or units."""
    settled: Weighted
    """The part of `whole` that can no longer change."""
    has_negatives: bool

    @classmethod
    def of(cls, knowledge: Knowledge, metric: Metric | None) -> "ArmOutcomes":
        outcomes, amounts = knowledge[Outcomes, metric], knowledge.get(Amounts, metric)
        rules, totals, timeline = outcomes.problem, outcomes.totals[0], outcomes.timeline
        unsettled = timeline.sums.sum(axis=1) - timeline.matured(outcomes.settled_before(knowledge))
        whole, settled = (_plain(rules, totals - unsettled[0] * n) for n in (0, rules.comparable))
        if rules.shares_arms:
            # Units are not kept apart by what has settled, so its decisions tell their level.
            level = divide(np.abs(settled.mean), np.abs(whole.mean) * (settled.k > 0), 1.0)
            whole = Weighted(*(column[0] for column in by_arm(knowledge, metric)))
            settled = Weighted(*(np.array(whole) * level ** np.array([0, 1, 0, 1, 2])[:, None]))
        negatives = amounts is not None and bool(amounts.negative[0] > 0)
        pending = outcomes.pending()[0] * rules.comparable + np.zeros(rules.size)
        return cls(rules, Tally.of(totals), pending, whole, settled, negatives)

    @property
    def mean(self) -> Array:
        so_far = divide(self.whole.ky * (self.tally.hits > 0), self.whole.k, np.nan)
        # Where the window opens late, a young decision has had no chance of an event at all.
        return np.where(self.rules.after * self.settled.k > 0, self.settled.mean, so_far)

    def variances(self, sums: Weighted) -> Array:
        """An arm that has seen no sale yet looks noiseless, so it is given the others' noise."""
        scatter = sums.spread_about(sums.mean) * sums.n
        within = divide(scatter.sum(), sums.n.sum())
        return np.asarray(np.maximum((scatter + within) / (sums.n + 1), within))

    def amount_bounds(self, sums: Weighted, alpha: float) -> Array:
        """(2, K), NaN where there is too little data."""
        # Zeros alone say nothing of how large the other amounts are.
        telling = sums.n * (self.tally.hits.sum() >= BURN_IN) * sums.kkyy.any()
        bounds = np.array(
            mean_interval(
                telling, sums.mean, self.variances(sums), alpha, amounts=not self.has_negatives
            )
        )
        low, high = _range(self.rules)
        clipped = np.clip(bounds, low if self.has_negatives else positive_part(low), high)
        return np.where(np.isfinite(bounds), clipped, np.nan)


def _plain(rules: Problem, sums: Array) -> Weighted:
    tally = Tally.of(sums)
    n = tally.outcomes(rules)
    d, dd, dy = sums[len(tally) : -1] if rules.is_mean else (n, n, tally.total)
    return Weighted(d, tally.total, dd, dy, tally.squares)


def _range(rules: Problem) -> Array:
    if rules.binary:
        return np.array([0.0, 1.0])
    ends = -np.inf if rules.low is None else rules.low, np.inf if rules.high is None else rules.high
    low, high = ends if rules.cap is None else np.clip(ends, *given_range(rules.cap)).tolist()
    if rules.is_mean:  # bounds are those of a total
        low, high = -np.inf, np.inf
    return np.array([min(low, 0.0), max(high, 0.0)] if rules.silence_is_zero else [low, high])


def outcome_fields(records: Sequence[ArmOutcomes], alpha: float) -> list[list[dict[str, Any]]]:
    """For each record and slot, the fields of `ArmOutcome` that need no other arm."""
    sums = np.array([(each.whole, each.settled) for each in records])  # (records, 2, 5, K)
    n, successes = sums[:, :, 0], np.clip(sums[:, :, 1], 0, sums[:, :, 0])
    rates = np.where(n > 0, rate_interval(successes, n - successes, alpha), np.nan)  # slow if apart
    found = []
    for at, record in enumerate(records):
        tally, bounds = record.tally, rates[:, at].swapaxes(0, 1)
        if not record.rules.binary or record.rules.shares_arms:
            bounds = np.array([record.amount_bounds(Weighted(*each), alpha) for each in sums[at]])
        # The mean so far lacks the outcomes still to come, and that of settled decisions does not.
        (low, high), (least, most) = bounds
        low, high = np.minimum(low, np.fmin(low, least)), np.maximum(high, np.fmax(high, most))
        total = np.where(tally.hits > 0, tally.total, 0.0)  # not what is left of one taken back
        columns = tally.issued, tally.observed, record.pending, total, record.mean, low, high
        found.append([_fields(*numbers) for numbers in np.column_stack(columns).tolist()])
    return found


def _fields(
    issued: float, observed: float, pending: float, total: float, mean: float, *ends: float
) -> dict[str, Any]:
    return {
        "decisions": round(issued),
        "observed": round(observed),
        "pending": round(pending),
        "total": total,
        "mean": mean if isfinite(mean) else None,
        "interval": list(ends) if isfinite(sum(ends)) else None,
    }


def versus_control(knowledge: Knowledge, confidence: float) -> list[Gain | None]:
    """Each slot's gain in reward over the control, with simultaneous intervals."""
    problem = knowledge.problem
    if problem.control is None or knowledge.get(ArmPairs) is None:
        return [None] * problem.size
    control, alpha = np.array([problem.control]), (1 - confidence) / max(problem.arm_count - 1, 1)
    sides = pairs(knowledge)
    radius = reward_radius(knowledge, against_all(sides, control, problem), control, alpha)
    return gains_over(problem, sides, problem.control, radius)


def gains_over(problem: Problem, sides: Side, base: int, radius: Array) -> list[Gain | None]:
    """Each slot's gain over the arm `base`, from the sides of all the pairs."""
    arms, other = sides.take(np.s_[:, :, base]), sides.take(np.s_[:, base])
    found = gains(Contrast(arms, other, problem.binary), radius)
    return [None if slot == base else gain for slot, gain in enumerate(found)]


def gains(sides: Contrast, radius: Array) -> list[Gain | None]:
    """The first run's gains of one side over the other, or None where they have not met."""
    lead, worth = sides.difference(), sides.other.sums.mean * sides.other.value
    relative = divide(lead.value, worth * (worth > LEAST_VALUE), np.nan)
    least = np.where(sides.binary & (sides.one.value > 0), -1, -np.inf)  # no rate is below zero
    bounds = np.maximum(relative_bounds(lead, sides.one, sides.other, radius), least)
    table = np.stack([lead.information, lead.value + 0.0, radius, relative, *bounds], axis=-1)
    return [
        Gain(
            value=value,
            interval=around(value, reach),
            relative=share if isfinite(share) else None,
            relative_interval=[low, high] if isfinite(low + high) else None,
        )
        if information > 0
        else None
        for information, value, reach, share, low, high in np.atleast_2d(table[0]).tolist()
    ]
