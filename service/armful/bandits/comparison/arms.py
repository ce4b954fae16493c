"""Arms as the sides of a comparison: every pair of them, or each against the control."""

from collections.abc import Mapping

import numpy as np

from armful.bandits.comparison.overlap import Comparison, Contrast, add_weighted
from armful.bandits.comparison.sides import NEGLIGIBLE, Side, overlap_weight
from armful.bandits.events import Events
from armful.bandits.evidence.arms.ledger import Ledger
from armful.bandits.evidence.base import accumulate
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Metric, Problem
from armful.bandits.state import padded
from armful.bandits.types import Array, divide

UNEVEN = 4.5
"""Chance alone all but never makes two sides' sizes differ by this many standard errors."""
LEAST_SEEN = 1e-3


class ArmPairs(Comparison):
    """Each arm's rewards, weighted once for every rival. Sides are (R, K, K): arm, then rival."""

    key = "comparisons"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, None, (problem.size, problem.size))
        self.timeline.restart(np.full(problem.runs, problem.compared_since))

    def update(self, events: Events) -> None:
        if (chances := events.distribution) is None:
            return
        terms, arm = self._terms(events, self.problem.covariate), events.arm[..., None]
        places, slots = self._places(events, terms), np.arange(chances.shape[2])
        is_together = all(isinstance(bucket, int) for _, bucket in places)
        if is_together and chances.shape[1] == 1 and events.count > len(slots):
            # With one distribution for all the events, each arm's are summed before weighting.
            terms = [(self._by_arm(events.arm, amounts), power) for amounts, power in terms]
            arm = slots[None, :, None]
        k = overlap_weight(np.take_along_axis(chances, arm, axis=2), chances)
        add_weighted(places, arm, slots, k, terms)

    def divided(self, knowledge: Knowledge, arm: Array) -> list[Contrast]:
        """`arm` (R,) against each rival, before each stretch and from it on: (R, stretches, K)."""
        pairs = np.stack(np.broadcast_arrays(arm[:, None], np.arange(self.problem.size)), axis=-1)
        runs = np.arange(len(arm))[:, None, None, None]

        def by_pair(sums: Array) -> Array:
            """(R, stretches, columns, K, 2, 2): a small table for each pair, to save the rest."""
            cells = sums[runs, :, :, pairs[..., None], pairs[..., None, :]]
            return np.moveaxis(cells, (4, 5), (1, 2))

        def sides(columns: Array) -> tuple[Side, Side]:
            table = self._table(columns, self.values[pairs][:, None, ..., None], _transposed)
            return table.take(np.s_[..., 0, 1]), table.take(np.s_[..., 1, 0])

        return self._divided(knowledge, by_pair, sides)

    def own_onwards(self, knowledge: Knowledge) -> Array:
        """(columns, R, stretches, K): each arm's settled sums from the start of each stretch on.

        They are those against itself, in which all its decisions weigh alike.
        """
        before = self.settled_before(knowledge)
        sums = self.timeline.matured_onwards(before, lambda cells: cells.diagonal(0, -2, -1))
        return np.moveaxis(sums, 2, 0)[: self.columns]

    def _by_arm(self, arm: Array, amounts: Array) -> Array:
        total = np.zeros((len(arm), self.problem.size))
        accumulate(total, (arm,), amounts)
        return total

    def _slots(self) -> tuple[Array, Array]:
        return np.arange(self.problem.size)[:, None], np.arange(self.problem.size)

    def _sides(self, columns: Array) -> tuple[Side, Side]:
        return _both_ways(self._table(columns, self.values[:, None], _transposed))

    def _corrected(self, sides: tuple[Side, Side], knowledge: Knowledge) -> tuple[Side, Side]:
        problem, table = self.problem, sides[0]
        if problem.shares_arms or problem.is_mean:  # their weights do not count subjects
            return sides
        if knowledge.ledger.has_slates:
            weights = self.timeline.sums[:, :, 0].sum(axis=1)
            return _both_ways(_at_top(table, knowledge.ledger, weights))
        return _both_ways(_evened(table)) if problem.sticky and problem.silence_is_zero else sides


def pairs(knowledge: Knowledge, start: Array | None = None, so_far: bool = False) -> Side:
    """(R, K, K): every arm's rewards as a side against every rival. See `Comparison.read`."""
    return knowledge[ArmPairs].read(knowledge, start, so_far).one


class AgainstControl(Comparison):
    """Each arm's outcomes against the control's, and the control's against each arm: (R, K).

    That is all that a metric or a segment needs, and far smaller than every pair.
    """

    key = "against_control"
    stored = ("timeline", "control")

    def __init__(self, problem: Problem, metric: Metric | None = None) -> None:
        super().__init__(problem, metric, (2, problem.size))
        self.control = np.array([problem.control])

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        if arrays[f"{prefix}control"] == self.control:  # an archive outlives a change of control
            super().restore(arrays, prefix)

    def update(self, events: Events) -> None:
        if (chances := events.distribution) is None:
            return
        terms, arm = self._terms(events, self.problem.covariate), events.arm[..., None]
        own, slots = np.take_along_axis(chances, arm, axis=2), np.arange(chances.shape[2])
        is_control = arm == self.control
        rivals = np.where(is_control, chances, chances[..., self.control] * (slots == arm))
        k = overlap_weight(own, rivals)
        add_weighted(self._places(events, terms), is_control, slots, k, terms)

    def _slots(self) -> tuple[Array, Array]:
        return np.arange(self.problem.size), self.control

    def _sides(self, columns: Array) -> tuple[Side, Side]:
        values = np.array(np.broadcast_arrays(self.values, self.values[self.control]))
        table = self._table(columns, values, lambda cells: np.flip(cells, -2))
        return table.take(np.s_[..., 0, :]), table.take(np.s_[..., 1, :])


def _transposed(cells: Array) -> Array:
    return cells.mT


def _both_ways(table: Side) -> tuple[Side, Side]:
    slots = np.arange(table.value.shape[-1])
    return table, table.take(np.s_[:, slots, slots[:, None]])


def _evened(sides: Side) -> Side:
    """Where one side has clearly lost subjects, they count as having earned nothing.

    The weights of two sides add up to the same, but for chance. If one page loads so slowly that
    its least keen visitors are never confirmed, those who remain would otherwise make it win.
    """
    sums = sides.sums
    missing = sums.k.mT - sums.k
    missing = missing * (missing > UNEVEN * np.sqrt(np.abs(sums.k.mT))) * (sums.k > NEGLIGIBLE)
    if not missing.any():
        return sides
    growth = 1 + divide(missing, sums.k)
    # How many are missing is only estimated, which adds to the noise.
    noise = (missing > 0) * sums.mean**2 * (sums.kk + sums.kk.mT)
    evened = sums._replace(k=sums.k * growth, kk=sums.kk * growth, kkyy=sums.kkyy + noise)
    return sides._replace(sums=evened)


def _at_top(sides: Side, ledger: Ledger, k: Array) -> Side:
    """Differences as at the top position, with the noise of arms that share a slate. `k` sums the
    overlap weights of all decisions, settled or not.

    Overlap weights already give both sides of a comparison the same mix of positions, so its sign
    owes nothing to the position weights. Its size does, and so does its noise.

    Two arms in one slate are not independent: one takes the other's place, and perhaps its click.
    At worst that doubles the variance of their difference, and for rewards of one sign it cannot
    raise it past their mean square.
    """
    lower = padded(ledger.positions.overlaps, (0, *k.shape[1:]))
    unseen = np.tensordot(ledger.positions.weights().missed(len(lower)), lower, 1)
    seen = np.maximum(1 - divide(unseen + unseen.T, k + k.mT), LEAST_SEEN)
    sums = sides.sums
    square, mean = divide(sums.kkyy, sums.kk), sums.mean
    squares, variances = square + square.mT, square + square.mT - mean**2 - mean.mT**2
    noise = np.clip(divide(squares, variances, otherwise=1.0), 1, 2)
    sums = sums._replace(kk=sums.kk * noise, kky=sums.kky * noise, kkyy=sums.kkyy * noise)
    return sides._replace(sums=sums, value=sides.value / seen)
