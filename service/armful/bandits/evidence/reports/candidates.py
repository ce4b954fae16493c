"""The decisions and rewards of each candidate that is not an arm, for as many as there is room."""

from collections.abc import Mapping

import numpy as np

from armful import limits
from armful.bandits.events import Events
from armful.bandits.evidence.arms.positions import band_of, outcomes_of
from armful.bandits.evidence.base import Evidence
from armful.bandits.problem import Problem
from armful.bandits.state import from_json_array, padded, to_json_array
from armful.bandits.types import Array

DECISIONS, REWARDED, TOTAL, OUTCOMES = range(4)
"""The columns of `sums`. From the last one on, there is one for each band of positions."""
KEPT_BUSIEST, KEPT_NEWEST = 0.5, 0.25
"""The shares of a full table that stay. Without the second, old ads would keep new ones out."""


class Candidates(Evidence):
    """The first run's record of each id. It is exact up to `limits.TRACKED_CANDIDATES` ids."""

    key = "candidates"
    stored = ("sums", "times", "forgotten")

    def __init__(self, problem: Problem, room: int = limits.TRACKED_CANDIDATES) -> None:
        self.problem, self.room = problem, room
        self.rows: dict[str, int] = {}
        self.sums = np.zeros((0, OUTCOMES + 1))
        # The time up to which each id's decisions may be missing, and that of its latest one.
        self.times = np.zeros((0, 2))
        self.forgotten = np.array([-np.inf])  # the time of the latest decision that was dropped

    def update(self, events: Events) -> None:
        if events.ids is None:
            return
        # Parts are small enough for all their new ids to find room.
        for part in events.split(max(int(self.room * (1 - KEPT_BUSIEST - KEPT_NEWEST)), 1)):
            self._add(part)

    def dump(self, prefix: str = "") -> dict[str, Array]:
        ids = to_json_array(list(self.rows))
        return super().dump(prefix) | {f"{prefix}ids": ids}

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        ids = from_json_array(arrays[f"{prefix}ids"])
        self.rows = {id: row for row, id in enumerate(ids)}

    def _add(self, events: Events) -> None:
        own = np.flatnonzero(events.arm[0] == self.problem.unlisted)
        if events.ids is None or not len(own):
            return
        ids, is_new = [events.ids[index] for index in own.tolist()], events.issued[0, own] > 0
        self._admit([id for id, new in zip(ids, is_new.tolist(), strict=True) if new])
        if not self.rows:
            return
        row, time = np.array([self.rows.get(id, -1) for id in ids]), events.time[0, own]
        # A reward or a void is passed over if its decision may have been dropped.
        counts = (row >= 0) & (is_new | (time > self.times[row, 0]))
        own, row = own[counts], row[counts]
        band = np.zeros_like(own) if events.position is None else band_of(events.position[0, own])
        self.sums = padded(self.sums, (0, OUTCOMES + int(band.max(initial=0)) + 1))
        for column, amounts in (
            (DECISIONS, events.issued),
            (REWARDED, events.observed),
            (TOTAL, events.observed * events.reward),
            (OUTCOMES + band, outcomes_of(self.problem, events)),
        ):
            np.add.at(self.sums, (row, np.asarray(column)), amounts[0, own])
        np.maximum.at(self.times[:, 1], row, time[counts])

    def _admit(self, ids: list[str]) -> None:
        new = [id for id in dict.fromkeys(ids) if id not in self.rows]
        if len(self.rows) + len(new) > self.room:
            self._make_room()
            new = [id for id in dict.fromkeys(ids) if id not in self.rows]
        if new:
            self.rows |= {id: row for row, id in enumerate(new, len(self.rows))}
            self.sums = padded(self.sums, (len(self.rows), 0))
            self.times = np.vstack([self.times, [[self.forgotten[0], -np.inf]] * len(new)])

    def _make_room(self) -> None:
        kept, latest = np.zeros(len(self.rows), bool), self.times[:, 1]
        busiest = np.lexsort((-latest, -self.sums[:, DECISIONS]))
        kept[busiest[: int(KEPT_BUSIEST * self.room)]] = True
        newest = np.argsort(-latest, kind="stable")
        kept[newest[~kept[newest]][: int(KEPT_NEWEST * self.room)]] = True
        self.forgotten[0] = latest[~kept].max(initial=self.forgotten[0])
        ids = (id for id, stays in zip(self.rows, kept.tolist(), strict=True) if stays)
        self.rows = {id: row for row, id in enumerate(ids)}
        self.sums, self.times = self.sums[kept], self.times[kept]
