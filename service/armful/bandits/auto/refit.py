"""Fits `auto`'s model to a sample of the log, allowing for what only the other evidence knows.

That is how long rewards take, how much each position of a slate is seen, and what each candidate
has earned in all.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armful.bandits.auto.evidence import GROWTH, Sampled
from armful.bandits.auto.fitting import fit
from armful.bandits.auto.model import AutoModel
from armful.bandits.auto.rows import ArmPrior, Row, RowCache, Shown, Totals, room_for
from armful.bandits.auto.sample import LogSample, class_of
from armful.bandits.caps import capped
from armful.bandits.evidence.arms.delays import BIN_ENDS
from armful.bandits.evidence.arms.ledger import Tally
from armful.bandits.evidence.arms.positions import PositionWeights, band_of
from armful.bandits.evidence.reports.candidates import DECISIONS, REWARDED, TOTAL, Candidates
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.types import Array

LEAST_ARRIVED = 1e-3
"""Keeps a reward that came sooner than any before it from counting as impossible."""
WAITS = np.geomspace(1e-6, 1, 21)
"""The shares of the window after which another fit may be due."""
RECENT_REWARDS, REFUTING_ERRORS = 100, 3.0
"""The fewest rewards that show how long they take now, and by how many standard errors."""
MEASURED_ROWS = 100
"""Rows whose size is taken to be typical."""

Reader = Callable[[Sequence[bytes]], Sequence[Shown | None]]
"""Looks decisions up by their keys. It gives None for one that has gone."""


@dataclass(frozen=True)
class Inputs:
    """What a fit needs of one run's knowledge. It can be sent to another process."""

    problem: Problem
    sample: LogSample
    totals: dict[str, Totals]
    decisions: float
    """How many decisions can teach it anything."""
    weights: PositionWeights
    ages: Array
    """The ages of the ledger's open buckets, youngest first."""
    arrived: Array
    """The share of rewards that come within each of those ages."""

    @classmethod
    def of(cls, knowledge: Knowledge, run: int = 0) -> "Inputs":
        problem, ledger = knowledge.problem, knowledge.ledger
        ages, arrived, timeline = np.zeros(0), np.zeros(0), ledger.timeline
        if len(timeline.starts):
            young, old, ages = Tally.of(timeline.open), Tally.of(timeline.closed), timeline.ages()
            curves = ledger.delays.arrived_by(ages, young.issued, old.issued, pooled=True)
            arrived = curves[run, :, 0]
        tally = ledger.tally()
        counts = (tally.issued if problem.silence_is_zero else tally.observed)[run]
        totals = {}
        if others := knowledge.get(Candidates):
            sums = others.sums[:, [DECISIONS if problem.silence_is_zero else REWARDED, TOTAL]]
            totals = dict(zip(others.rows, map(Totals._make, sums.tolist()), strict=True))
        for id, slot in problem.slots.items():
            before = totals.get(id, Totals(0, 0))  # it may have been served before it was listed
            total = before.reward + float(tally.total[run, slot])
            totals[id] = Totals(before.decisions + float(counts[slot]), total)
        sample, weights = knowledge[Sampled].samples[run], ledger.positions.weights()
        return cls(problem, sample, totals, counts.sum(), weights, ages[::-1], arrived[::-1])


def refit(
    inputs: Inputs, read: Reader, now: float, previous: AutoModel | None, cache: RowCache
) -> tuple[AutoModel, float]:
    """The model, and the time by which enough silent rows will have settled for another."""
    problem, sample = inputs.problem, inputs.sample
    typical = sample.entries["key"][:: len(sample) // MEASURED_ROWS + 1].tolist()
    sample = sample.within(room_for([row for row in read(typical) if row]))
    keys, entries = sample.keys, sample.entries
    shown, repeats, chances = read(keys), sample.repeats(), sample.chances()

    # Another replica's clock may be ahead. The newest silent rows would then count for nothing,
    # and the rewarded ones beside them in full.
    heard_at = entries["time"] + entries["delay"]
    now = float(heard_at[np.isfinite(heard_at)].max(initial=now))
    arrived, wait = _arrivals(inputs, entries, repeats / chances, now)
    # A share seen cannot exceed 1, so the model is of the best position, be it the top or not.
    top = 1 / float(inputs.weights.by_band.max())
    bands = band_of(np.array([(row and row.position) or 0 for row in shown], int))
    seen = arrived * inputs.weights.of_band(bands) * top

    rewards = np.nan_to_num(entries["reward"])
    rewards = rewards if problem.binary else capped(rewards, problem, repeats / chances)
    if problem.binary:
        corrections = sample.chances(class_of(np.ones(1))) / sample.chances(0)
    else:
        corrections = _amount_weights(sample, rewards)
    numbers = entries["time"], rewards, seen, repeats, chances, corrections
    listed = {arm.id: arm.features for arm in problem.arms}
    rows = [
        Row(key, time, own.context, own.candidate, own.features or listed.get(own.candidate), *rest)
        for key, own, (time, *rest) in zip(keys, shown, np.array(numbers).T.tolist(), strict=True)
        if own
    ]
    priors, totals = stated_priors(problem), inputs.totals
    model = fit(rows, previous, binary=problem.binary, priors=priors, totals=totals, cache=cache)
    findings = model.findings | {"decisions": round(inputs.decisions)}
    return replace(model, top=top, findings=findings), now + wait


def stated_priors(problem: Problem) -> dict[str, ArmPrior]:
    arms = (arm for arm in problem.arms if arm.prior_weight)
    return {arm.id: ArmPrior(arm.prior_mean, arm.prior_weight, arm.features) for arm in arms}


def _amount_weights(sample: LogSample, rewards: Array) -> Array:
    """Inverse chances, scaled so that a weighted row is as noisy as that many plain ones.

    The scale depends on the row's time and boost but not on its reward, so it adds no bias.
    """
    chances, classes = sample.chances(), class_of(sample.entries["reward"])
    if chances.min(initial=1) == 1:
        return chances
    stands_for = sample.repeats() / chances
    squares = stands_for * (rewards - np.average(rewards, weights=stands_for)) ** 2
    shares = np.bincount(classes, squares + 1e-300 * stands_for)
    inflation = sum(shares[own] / shares.sum() / sample.chances(own) for own in np.unique(classes))
    return np.asarray(1 / (chances * inflation))


def _arrivals(inputs: Inputs, entries: Array, stands_for: Array, now: float) -> tuple[Array, float]:
    """Each row's `arrived`, and how long their sum will take to grow by `GROWTH`."""
    problem, arrived = inputs.problem, np.ones(len(entries))
    if not (len(entries) and problem.silence_is_zero and len(inputs.ages)):
        return arrived, np.inf
    time, delay, is_answered = entries["time"], entries["delay"], ~np.isnan(entries["reward"])
    young = np.isfinite(delay) & (now - time < problem.window)
    if problem.first_is_final and np.average(is_answered, weights=stands_for) > 0.5:
        young &= ~is_answered  # zeros are being reported
    ages = np.maximum(now - time, delay)[young]
    # The ledger takes its first bin for no delay at all, which under a long window is a minute.
    quick = np.sort(delay[is_answered & (delay <= BIN_ENDS[0] * problem.window)])
    delays, lately, count = _recent_delays(entries, stands_for)

    def after(wait: float) -> Array:
        share = np.interp(ages + wait, inputs.ages, inputs.arrived)
        if len(quick):
            share *= np.searchsorted(quick, ages + wait, "right") / len(quick)
        if count:  # the ledger's curve is of all time, and holds unless recent rewards refute it
            recent = lately[np.searchsorted(delays, ages + wait, "right")]
            error = np.sqrt(np.maximum(share * (1 - share), 1 / count) / count)
            share = np.where(np.abs(recent - share) > REFUTING_ERRORS * error, recent, share)
        return np.where(ages + wait < problem.window, np.clip(share, LEAST_ARRIVED, 1), 1.0)

    arrived[young] = after(0)
    enough = arrived[young].sum() + max(GROWTH * arrived.sum(), 0.5)
    waits = WAITS * problem.window if len(ages) >= enough else ()
    return arrived, next((float(wait) for wait in waits if after(wait).sum() >= enough), np.inf)


def _recent_delays(entries: Array, stands_for: Array) -> tuple[Array, Array, float]:
    """The distribution of the latest rewards' delays.

    Gives the delays in order (m,), their cumulative shares from 0 to 1 (m + 1,), and their
    effective number. If rewards begin to come sooner, an old curve takes them for a leap in rates.
    """
    paid = np.flatnonzero((np.abs(entries["reward"]) > 0) & np.isfinite(entries["delay"]))
    if len(paid) < 2 * RECENT_REWARDS:
        return np.zeros(0), np.zeros(1), 0.0
    delays = entries["delay"][paid].astype(float)
    heard = entries["time"][paid] + delays
    # The span is long enough to take in the whole of a nightly upload.
    start = min(np.sort(heard)[-RECENT_REWARDS], heard.max() - np.median(delays) / 4)
    paid, delays = paid[heard >= start], delays[heard >= start]
    # Each is weighed by the decisions that could have given it, or a rush would look like haste.
    order = np.argsort(entries["time"])
    times, before = entries["time"][order], np.append(0, stands_for[order].cumsum())
    last, first = np.searchsorted(times, heard.max() - delays, "right"), start - delays
    could = before[last] - before[np.searchsorted(times, first)]
    weights = (stands_for[paid] / np.maximum(could, np.median(could) / 10 + 1))[np.argsort(delays)]
    shares = np.append(0, weights.cumsum()) / weights.sum()
    return np.sort(delays), shares, float(weights.sum() ** 2 / (weights @ weights))
