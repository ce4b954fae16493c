"""The evidence of a catalogue: its records in each run, and how old their offers are."""

from collections.abc import Mapping

import numpy as np

from armful import limits
from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.catalogue.records import Column, Records
from armful.bandits.evidence.reports.settled import counted
from armful.bandits.evidence.reports.usage import RECENT_DECISIONS, Recent
from armful.bandits.evidence.windows.fading import Memory
from armful.bandits.features.dropped import Dropped
from armful.bandits.problem import Problem
from armful.bandits.types import Array, positive_part, raw_rows

YOUTHS = np.array([1 / 512, 1 / 32, 1 / 2])
"""The half-lives of the counts of young offers, as shares of the reward's window."""
RECENT = "recent"
"""The name of the instance that a policy with a half-life keeps besides the report's."""


class Sales(Evidence):
    key = "sales"
    shared = True
    stored = ("now", "offers", "recent_below_cost", "dropped")  # and each run's records

    def __init__(self, problem: Problem, half_life: float | None = None) -> None:
        self.problem, self.memory = problem, Memory(half_life)
        self.runs = [Records(Column.YOUNG + len(YOUTHS)) for _ in range(problem.runs)]
        self.now, self.offers = np.zeros(1), np.zeros(1)
        self.recent_below_cost = Recent(RECENT_DECISIONS)
        self.dropped = Dropped()
        # How many times each column halves in a unit of time.
        self._fading = np.zeros(Column.YOUNG + len(YOUTHS))
        self._fading[Column.OUTCOMES :] = 1 / (half_life or np.inf)
        self._fading[Column.YOUNG :] += 1 / (YOUTHS * (problem.window or np.inf))

    def advance(self, now: float) -> None:
        if now > self.now[0] and self._fading.any():
            weights = np.exp2((self.now[0] - now) * self._fading)
            for records in self.runs:
                records.sums *= weights
        self.now[0] = now

    def update(self, events: Events) -> None:
        if events.items is None or events.price is None:
            return
        imported = np.zeros(events.arm.shape, bool) if events.settled is None else events.settled
        sums = self._sums(events, imported)
        wanted = (events.price > 0) & ((events.issued != 0) | (events.observed != 0))
        for run, records in enumerate(self.runs):
            rows, every = np.flatnonzero(wanted[run]), raw_rows(events.items, run, events.count)
            if not len(rows):
                continue
            items, own = [every[row] for row in rows.tolist()], sums[run, rows]
            price = events.price[run, rows]
            margin = price - np.array([item.get("cost") or 0.0 for item in items])
            own[:, Column.LOG_LIST] = np.log([item["price"] for item in items])
            own[:, Column.LOG_FACTOR] = np.log(price) - own[:, Column.LOG_LIST]
            own[:, Column.PROFIT] = own[:, Column.SALES] * margin
            cut = records.add(items, events.time[run, rows], imported[run, rows], own)
            if run == 0:
                self._note(events.issued[0, rows] * ~imported[0, rows], margin < 0, cut)

    def heard(self, run: int, in_flight: float) -> Array:
        """Each record's known outcomes, if `in_flight` are still to come in the whole run.

        Those are taken from the young offers, at the speed of fading that leaves about as many.
        """
        sums = self.runs[run].sums
        outcomes = sums[:, Column.OUTCOMES]
        if not self.problem.silence_is_zero or in_flight <= 0:
            return positive_part(outcomes)
        young = np.column_stack([0 * outcomes, sums[:, Column.YOUNG :], outcomes])
        speeds = np.arange(young.shape[1])
        speed = np.interp(in_flight, young.sum(axis=0), speeds)
        return positive_part(outcomes - young @ positive_part(1 - np.abs(speeds - speed)))

    def dump(self, prefix: str = "") -> dict[str, Array]:
        arrays = super().dump(prefix)
        for run, records in enumerate(self.runs):
            arrays |= records.dump(f"{prefix}{run}.")
        return arrays

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        for run, records in enumerate(self.runs):
            records.restore(arrays, f"{prefix}{run}.")

    def _sums(self, events: Events, imported: Array) -> Array:
        """(R, n, columns), but for the columns that need the item."""
        sums = np.zeros((*events.arm.shape, len(self._fading)))
        sold = events.observed * positive_part(events.reward)
        sums[..., Column.OFFERS] = events.issued
        sums[..., Column.SALES] = sums[..., Column.SOLD] = sold
        sums[..., Column.SQUARES] = sold * events.reward
        sums[..., Column.OUTCOMES] = counted(self.problem, events)
        sums[..., Column.YOUNG :] = (events.issued * ~imported)[..., None]
        if self._fading.any():
            sums *= np.exp2((events.time - self.now[0])[..., None] * self._fading)
        return sums

    def _note(self, served: Array, below_cost: Array, cut: set[str]) -> None:
        """What the report warns of."""
        self.offers += positive_part(served).sum()
        voided = below_cost[served < 0]
        self.recent_below_cost.add(below_cost[served > 0], voided if len(voided) else None)
        why = f"an item keeps {limits.ITEM_TERMS} values"
        self.dropped.note(float(self.offers[0]), {f: f"part of `{f}` ({why})" for f in sorted(cut)})
