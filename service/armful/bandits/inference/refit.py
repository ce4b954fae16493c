"""Fits `auto`'s model to logged rows, allowing for what only the ledger knows.

That is how long rewards take, how much each position of a slate is seen, and what each arm earned
in rows that are no longer at hand.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armful.bandits.auto.cache import RowCache
from armful.bandits.auto.fitting import fit
from armful.bandits.auto.model import Model
from armful.bandits.auto.rows import GROWTH, Logged, Prior, Row, carried_over
from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.evidence.arms.delays import BIN_ENDS
from armful.bandits.evidence.arms.ledger import Ledger, Tally
from armful.bandits.evidence.arms.positions import PositionWeights, band_of
from armful.bandits.problem import Problem
from armful.bandits.types import Array, divide

LEAST_ARRIVED = 1e-3
"""Keeps a reward that came sooner than any before it from counting as impossible."""
WAITS = np.geomspace(1e-6, 1, 21)
"""The shares of the window after which another fit may be due."""


@dataclass(frozen=True)
class Record:
    """What a fit needs of one run's ledger. It is small, so that it can go to another process."""

    problem: Problem
    weights: PositionWeights
    ages: Array
    """Of the ledger's open buckets, youngest first."""
    arrived: Array
    """The share of rewards that come within each of those ages."""
    rows: Array
    """(K,): decisions that a fit could use, over the whole life of the experiment."""
    heard: Array
    """Their outcomes, less those still on the way."""
    total: Array

    @classmethod
    def of_each_run(cls, ledger: Ledger) -> list["Record"]:
        problem, timeline, counts = ledger.problem, ledger.timeline, Counts.of(ledger)
        ages, curves = np.zeros(0), np.zeros((problem.runs, 0))
        if len(timeline.starts):
            young, old, ages = Tally.of(timeline.open), Tally.of(timeline.closed), timeline.ages()
            # With no rewards of its own, any arm is given the curve of all arms together.
            curves = ledger.delays.arrived_by(ages, young.issued, old.issued, 0 * old.hits)[..., 0]
        rows = counts.tally.issued if problem.silence_is_zero else counts.tally.observed
        runs = zip(curves, rows, counts.heard, counts.tally.total, strict=True)
        weights = ledger.positions.weights()
        return [cls(problem, weights, ages[::-1], curve[::-1], *sums) for curve, *sums in runs]


def refit(
    record: Record,
    logged: Sequence[Logged],
    now: float,
    previous: Model | None,
    cache: RowCache,
    is_whole: bool,
) -> tuple[Model, float]:
    """The model, and the time by which enough silent rows will have settled for another.

    `logged` is oldest first. Unless it `is_whole`, older rows are missing from it.
    """
    problem = record.problem
    # The log may have been read well after `now`. Its newest silent rows would then count for
    # nothing, and the rewarded ones beside them in full.
    now = max([now, *(row.time + (row.delay or 0) for row in logged if not row.settled)])
    if not problem.silence_is_zero:
        logged = [row for row in logged if row.reward is not None]
    arrived, wait = _arrivals(record, logged, now)
    # A share seen cannot exceed 1, so the model is of the best position, be it the top or not.
    top = 1 / float(record.weights.by_band.max())
    bands = band_of(np.array([row.position or 0 for row in logged]))
    seen = arrived * record.weights.of_band(bands) * top
    listed = {arm.id: arm.features for arm in problem.arms}
    cap = np.inf if problem.cap is None else problem.cap
    rows = [
        Row(key, time, context, id, features or listed.get(id), min(reward or 0.0, cap), share)
        for (key, time, context, id, features, _, reward, _, _), share in zip(
            logged, seen.tolist(), strict=True
        )
    ]
    priors = stated_priors(problem)
    if not is_whole:
        priors = _joined(priors, carried_over(_lifetime(record, rows, top), rows))
    model = fit(rows, previous, binary=problem.binary, priors=priors, cache=cache)
    return replace(model, top=top), now + wait


def stated_priors(problem: Problem) -> dict[str, Prior]:
    arms = (arm for arm in problem.arms if arm.prior_weight)
    return {arm.id: Prior(arm.prior_mean, arm.prior_weight, arm.features) for arm in arms}


def _arrivals(record: Record, logged: Sequence[Logged], now: float) -> tuple[Array, float]:
    """Each row's `arrived`, and how long their sum will take to grow by `GROWTH`."""
    problem, arrived = record.problem, np.ones(len(logged))
    if not (logged and problem.silence_is_zero and len(record.ages)):
        return arrived, np.inf
    numbers = [(row.time, row.reward, row.delay, row.settled) for row in logged]
    time, reward, delay, settled = np.array(numbers, float).T
    young = (settled == 0) & (now - time < problem.window)
    if problem.first_is_final and np.mean(~np.isnan(reward)) > 0.5:  # zeros are being reported
        young &= np.isnan(reward)
    ages = np.fmax(now - time, np.nan_to_num(delay))[young]
    # The ledger takes its first bin for no delay at all, which under a long window is a minute.
    quick = np.sort(delay[delay <= BIN_ENDS[0] * problem.window])

    def after(wait: float) -> Array:
        share = np.interp(ages + wait, record.ages, record.arrived)
        if len(quick):
            share *= np.searchsorted(quick, ages + wait, "right") / len(quick)
        return np.where(ages + wait < problem.window, np.clip(share, LEAST_ARRIVED, 1), 1.0)

    arrived[young] = after(0)
    enough = arrived[young].sum() + max(GROWTH * arrived.sum(), 0.5)
    waits = WAITS * problem.window if len(ages) >= enough else ()
    return arrived, next((float(wait) for wait in waits if after(wait).sum() >= enough), np.inf)


def _lifetime(record: Record, rows: Sequence[Row], top: float) -> dict[str, Prior]:
    """The whole record of each arm that has decisions older than `rows`."""
    present = Counter(row.candidate for row in rows)
    heard, arms = record.heard * top, record.problem.arms
    means = divide(record.total, heard)
    return {
        id: Prior(float(means[slot]), float(heard[slot]), arms[slot].features)
        for id, slot in record.problem.slots.items()
        if record.rows[slot] > present[id]
    }


def _joined(stated: Mapping[str, Prior], older: Mapping[str, Prior]) -> dict[str, Prior]:
    priors = {**stated, **older}
    for id in stated.keys() & older.keys():
        first, second = stated[id], older[id]
        weight = first.weight + second.weight
        mean = (first.mean * first.weight + second.mean * second.weight) / weight
        priors[id] = Prior(mean, weight, first.features)
    return priors
