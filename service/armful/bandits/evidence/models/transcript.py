"""The latest decisions in full, for a model that is fitted where no database holds the log."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from armful.bandits.auto.cache import RowCache
from armful.bandits.auto.rows import MAX_ROWS, Logged
from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence
from armful.bandits.problem import Problem
from armful.bandits.types import Array, raw_rows


class Transcript(Evidence):
    """Events have no ids, so a reward or a void finds its decision by all that describes it."""

    key = "transcript"
    stored = ()

    def __init__(self, problem: Problem) -> None:
        self._ids = [arm.id for arm in problem.arms]
        self._runs = [_Run() for _ in range(problem.runs)]

    def rows(self, run: int) -> list[Logged]:
        return list(self._runs[run].rows.values())

    def cache(self, run: int) -> RowCache:
        return self._runs[run].cache

    def update(self, events: Events) -> None:
        settled = np.zeros(events.arm.shape, bool) if events.settled is None else events.settled
        position = np.zeros_like(events.arm) if events.position is None else events.position
        numbers = events.time, position, events.issued, events.observed, events.reward, settled
        for index, run in enumerate(self._runs):
            raws = (raw_rows(raw, index, events.count) for raw in (events.context, events.features))
            ids = events.ids or [self._ids[slot] for slot in events.arm[index].tolist()]
            columns = *raws, ids, *(column[index].tolist() for column in numbers)
            for context, features, id, time, place, issued, observed, reward, final in zip(
                *columns, strict=True
            ):
                row = Logged(0, time, context, id, features, place or None, settled=final)
                if issued > 0:
                    run.add(row._replace(reward=reward if observed else None))
                elif issued < 0:
                    run.change(row._replace(reward=reward if observed else None), None)
                elif observed:
                    pair = row, row._replace(reward=reward)
                    run.change(*(pair if observed > 0 else pair[::-1]))

    def dump(self, prefix: str = "") -> dict[str, Array]:
        rows = [[row[1:] for row in run.rows.values()] for run in self._runs]
        return {f"{prefix}rows": np.frombuffer(orjson.dumps(rows), np.uint8)}

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        stored: list[list[Any]] = orjson.loads(arrays[f"{prefix}rows"].tobytes())
        for run, rows in zip(self._runs, stored, strict=True):
            for row in rows:
                run.add(Logged(0, *row))


class _Run:
    def __init__(self) -> None:
        self.rows: dict[Any, Logged] = {}  # by key, oldest first
        self.cache = RowCache()
        self._by_time: dict[float, list[int]] = {}
        self._count = 0

    def add(self, row: Logged) -> None:
        self.rows[self._count] = row._replace(key=self._count)
        self._by_time.setdefault(row.time, []).append(self._count)
        self._count += 1
        if self._count - MAX_ROWS - 1 in self.rows:
            self._remove(self._count - MAX_ROWS - 1)

    def change(self, old: Logged, new: Logged | None) -> None:
        for key in self._by_time.get(old.time, ()):
            if self.rows[key][1:] == old[1:]:
                if new is None:
                    self._remove(key)
                else:
                    self.rows[key] = new._replace(key=key)
                return

    def _remove(self, key: int) -> None:
        time = self.rows.pop(key).time
        self._by_time[time].remove(key)
        if not self._by_time[time]:
            del self._by_time[time]
