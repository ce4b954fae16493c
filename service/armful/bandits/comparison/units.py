"""Compares sides whose decisions are not independent, by the totals of their units.

Unit u has d outcomes that total y, and the overlap weight k. A side's mean is still m = Σky / Σkd,
but its noise is that of the residuals e = k (y − m d − θ (x − x̄ d)). Here x is what was `expected`
of the unit, or its covariate, and θ is fitted by least squares without regard to the sides.

The difference between two sides has the largest of three variances:

- The jackknife's, Σ (e / (Σkd − kd))² about each side's own mean. See MacKinnon, Nielsen and Webb,
  "Cluster-robust inference: a guide to empirical practice" (2023).
- That of level sides, Σe² / H² about their common mean, where H is the harmonic mean of Σkd on the
  two sides. A sum is then divided by the root of its own squares. So however large one unit is,
  its luck cannot make more than about one standard error.
- What that would average if the arms were drawn again, Σe² (1 − k)/k / H². It covers a small side
  that has yet to meet a large or a lucky unit.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from armful.bandits.comparison.sequences import BURN_IN, MIXING
from armful.bandits.comparison.sides import NEGLIGIBLE, ROUNDING, Side, UnitNoise, Weighted
from armful.bandits.comparison.unit_totals import (
    HOLDOUT,
    PLAIN,
    RIVALS,
    Label,
    Sum,
    UnitRows,
    Units,
    hash_rows,
)
from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.evidence.arms.ledger import Tally
from armful.bandits.evidence.base import Evidence
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Metric, Problem
from armful.bandits.sample_plan import USUAL_SPREAD
from armful.bandits.types import Array, divide

FEWEST_UNITS = 4
"""On each side, before there is an interval."""
MIXING_UNITS = 6
"""The mixture's ρ is the variance of this many units. It is tightest at about fifty."""
LARGE_GROUPS = 3
"""To the mixture, a period is at most this many units."""


def unit_evidence(problem: Problem, metric: Metric | None = None) -> list[Evidence]:
    return [Units(problem, metric)] if problem.shares_arms or problem.has_had_holdout else []


def count_units(knowledge: Knowledge) -> int | None:
    """The groups or periods of the first run. Past thousands of groups, it is good to 2% or so."""
    if not knowledge.problem.shares_arms:
        return None
    units = knowledge[Units]
    if "count" not in units.memo:
        rows = units.read(units.labels[:, Label.RUN] == 0, predicts=False)
        # A unit whose arm could no longer be served has a row for each arm that it got.
        _, first = np.unique(hash_rows(rows.labels[:, [Label.KEY, Label.END]]), return_index=True)
        folded = rows.sums[:, Sum.FOLDED_UNITS]
        units.memo["count"] = (rows.units - folded)[first].sum() + folded.sum()
    return round(float(units.memo["count"]))


def by_arm(knowledge: Knowledge, metric: Metric | None = None) -> Weighted:
    """(R, K): each arm's sums with a whole unit as one outcome, and no weights."""
    (at, d, y), problem = _plain(knowledge[Units, metric]), knowledge.problem
    shape = problem.runs, problem.size
    sums = _added_up(np.column_stack([d, y, d * d, d * y, y * y]), at, shape)
    return Weighted(*np.moveaxis(sums, 2, 0))


def in_units(counts: Counts, knowledge: Knowledge) -> Counts:
    """`counts` as a policy should read them: from as many outcomes as would say the same if they
    were independent, and with each mean moved to where it would be without the washouts."""
    problem, tally = knowledge.problem, counts.tally
    if not problem.shares_arms:
        return counts
    if problem.washout:
        whole, washed = knowledge.ledger.tally(), by_arm(knowledge)
        shift = (washed.mean - divide(whole.total, whole.outcomes(problem))) * (washed.k > 0)
        total = tally.total + shift * counts.heard
        tally = tally._replace(total=total, squares=tally.squares + shift * (total + tally.total))
    effects = design_effects(knowledge)
    tally = Tally(*(column / effects for column in tally))
    return replace(counts, tally=tally, in_flight=counts.in_flight / effects)


def design_effects(knowledge: Knowledge) -> Array | float:
    """(R, K): how many of an arm's rewards say as much as one independent one.

    It is Kish's 1 + (d̃ − 1) τ²/σ², where d̃ = Σd² / Σd is the size of the unit that a typical
    decision is in, σ² is the variance of a reward, and τ² that of the units' true rates. A unit
    tells of τ² as far as it is large enough to show its own rate.
    """
    if not knowledge.problem.shares_arms:
        return 1.0
    (at, d, y), runs = _plain(knowledge[Units]), knowledge.problem.runs
    counts, run, rate = Counts.of(knowledge.ledger), at[0], divide(y, d)
    noise = counts.pooled_sd[:, 0] ** 2
    usual = USUAL_SPREAD**2 * np.minimum(noise, counts.pooled_mean[:, 0] ** 2)
    weight = divide(d * usual[run], d * usual[run] + noise[run])
    share = divide(weight, np.bincount(run, weight, runs)[run])
    excess = (rate - np.bincount(run, share * rate, runs)[run]) ** 2
    excess -= (1 - share) * divide(noise[run], d)
    found, told = (np.bincount(run, weight**2 * each, runs) for each in (excess, 1 - share))
    likeness = np.minimum((np.maximum(found, 0) + usual) / (told + 1) / noise, 1)
    sizes = _added_up(np.column_stack([d * d, d]), at, counts.n.shape)
    return np.asarray(1 + likeness[:, None] * (divide(sizes[..., 0], sizes[..., 1]) - 1).clip(0))


def over_units(
    knowledge: Knowledge,
    metric: Metric | None,
    one: Side,
    other: Side,
    which: tuple[Array, Array] | None,
    start: Array | float,
    until: Array | float,
    per_decision: bool = False,
) -> tuple[Side, Side]:
    """`one` and `other` (R, ...), allowing for what their decisions have in common.

    `which` has their slots, or is None for the policy and its holdout. Only the decisions between
    `start` and `until` count. `per_decision` takes the weights of the lift's total: see `holdout`.
    """
    units, problem = knowledge.get(Units, metric), knowledge.problem
    if units is None or not (problem.shares_arms or (which is None and len(units.labels))):
        return one, other
    if not problem.shares_arms:
        effect = _design_effect(units.read(units.between(-np.inf, until)), problem.runs, one, other)
        return one._replace(design_effect=effect), other._replace(design_effect=effect)
    wanted, between_arms = units.between(start, until), which is not None
    if (question := (wanted.tobytes(), between_arms, per_decision)) not in units.memo:
        rows = units.read(wanted, per_decision=per_decision)
        units.memo[question] = _compare(rows, problem, between_arms)
    mean, noise = units.memo[question]
    run = np.arange(problem.runs).reshape(-1, *[1] * (one.value.ndim - 1))
    first, second = which or (np.array(0), np.array(1))

    def side_of(side: Side, own: Array, rival: Array) -> Side:
        at = tuple(np.broadcast_to(index, side.value.shape) for index in (run, own, rival))
        outcome = divide(mean[at] * np.sign(side.value), np.abs(side.value))
        own_noise = UnitNoise(*(part[at] for part in noise))
        ky = np.where(own_noise.number > 0, side.sums.k * outcome, side.sums.ky)
        return side._replace(sums=side.sums._replace(ky=ky), adjustment=None, units=own_noise)

    return side_of(one, first, second), side_of(other, second, first)


def _plain(units: Units) -> tuple[tuple[Array, Array], Array, Array]:
    """Each unit's run and arm, its size, and its total with no weights and no values."""
    if "plain" not in units.memo:
        rows = units.read(units.sums[:, Sum.DECISIONS] > 0, predicts=False)
        at = rows.column(Label.RUN), rows.column(Label.ARM)
        units.memo["plain"] = at, rows.size[:, PLAIN].copy(), rows.sums[:, Sum.OUTCOMES].copy()
    at, d, y = units.memo["plain"]
    return at, d, y


def _compare(rows: UnitRows, problem: Problem, between_arms: bool) -> tuple[Array, UnitNoise]:
    """(R, S, S): the mean and the noise of each of the S sides, against each other one."""
    run, side = rows.column(Label.RUN), rows.column(Label.ARM if between_arms else Label.HELD)
    d, y, x = (
        part[:, RIVALS] if between_arms else part[:, HOLDOUT, None] * (side[:, None] != [0, 1])
        for part in (rows.size, rows.total, rows.expected)
    )  # each (n, S)
    at = run, side
    by_side = partial(_added_up, at=at, shape=(problem.runs, d.shape[1]))

    def by_pair(amounts: Array) -> Array:
        return np.asarray((sums := by_side(amounts)) + sums.mT)

    k, size = divide(d, rows.size[:, PLAIN, None]), by_side(d)
    count = by_side(rows.units[:, None] * (k > NEGLIGIBLE))
    common = divide(by_pair(y), size + size.mT)
    e = y - common[at] * d
    surprise = x - divide(by_pair(x), size + size.mT)[at] * d
    spread = by_pair(surprise**2)
    can_fit = (count + count.mT >= 2 * BURN_IN) & (spread > ROUNDING * by_pair(x**2))
    e -= surprise * divide(by_pair(e * surprise), spread * can_fit)[at]
    ahead = divide(by_side(e), size)

    rest = size[at] - d
    own = by_side(divide(e - ahead[at] * d, rest * (rest > NEGLIGIBLE)) ** 2)
    level = np.maximum(by_pair(e**2), by_pair(e**2 * divide(1 - k, k * (k > NEGLIGIBLE))))
    is_known = (np.minimum(count, count.mT) >= FEWEST_UNITS) & (level > ROUNDING * by_pair(y**2))
    variance = np.maximum(own + own.mT, level * divide(size + size.mT, 2 * size * size.mT) ** 2)

    steps = count + count.mT
    if problem.calendar:  # a few large groups make most of the noise, however many there are
        groups, periods = (len(np.unique(rows.labels[:, at])) for at in (Label.KEY, Label.END))
        steps = np.minimum(steps, LARGE_GROUPS * np.maximum(periods, steps / max(groups, 1)))
    grain = np.sqrt(divide(variance * is_known * MIXING_UNITS / MIXING, steps))
    information = by_pair(rows.units[:, None] * k) / 2
    return common + ahead, UnitNoise(count, own, variance, grain, information)


def _design_effect(rows: UnitRows, runs: int, one: Side, other: Side) -> Array:
    """How many of the holdout's outcomes say as much as one independent one, shaped as the sides.
    It is infinite while either has too few subjects or slates to tell.

    A small side that has yet to meet a keen subject looks steadier than it is. So this is the
    larger of the two sides' own ratios, and at least 1.
    """
    run, side = rows.column(Label.RUN), rows.column(Label.HELD)
    d, y = rows.size[:, HOLDOUT], rows.total[:, HOLDOUT]
    by_side = partial(_added_up, at=(run, side), shape=(runs, 2))
    columns = np.column_stack([d, y, rows.sums[:, Sum.KK :]])
    sums = Weighted(*np.moveaxis(by_side(columns), 2, 0))  # each (R, 2)
    scatter = sums.spread_about(sums.mean) * sums.kk
    independent = divide(scatter * (scatter > ROUNDING * sums.kkyy), sums.k**2)
    rest = sums.k[run, side] - d
    pull = divide(y - sums.mean[run, side] * d, rest * (rest > NEGLIGIBLE))
    clustered, clusters = np.moveaxis(by_side(np.column_stack([pull**2, d > NEGLIGIBLE])), 2, 0)

    effect, shape = np.ones(one.value.shape), (runs, *[1] * (one.value.ndim - 1))
    for at, whole in enumerate((one.sums, other.sums)):
        # Decisions with no cluster are independent.
        share = divide(sums.kk[:, at].reshape(shape), whole.kk).clip(max=1)
        ratio = divide(clustered, independent)[:, at].reshape(shape)
        has_enough = clusters[:, at].reshape(shape) + (1 - share) * whole.n >= BURN_IN
        effect = np.maximum(effect, np.where(has_enough, 1 + share * (ratio - 1), np.inf))
    return effect


def _added_up(amounts: Array, at: tuple[Array, Array], shape: tuple[int, int]) -> Array:
    """(R, S, columns): the sums of `amounts` (n, columns), by each row's run and side."""
    cell = np.ravel_multi_index(at, shape)
    sums = [np.bincount(cell, column, shape[0] * shape[1]) for column in amounts.T]
    return np.stack(sums, axis=-1, dtype=float).reshape(*shape, -1)
