"""All the evidence of one experiment, and the single function by which it learns."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.ledger import Ledger
from armful.bandits.problem import Problem
from armful.bandits.types import Array

E = TypeVar("E", bound=Evidence)


class Knowledge:
    def __init__(self, problem: Problem, evidence: Iterable[Evidence] = ()) -> None:
        self.problem = problem
        self.now = 0.0
        self.ledger = Ledger(problem)
        self.evidence = {item.key: item for item in (self.ledger, *evidence)}

    def __getitem__(self, kind: type[E]) -> E:
        item = self.evidence[kind.key]
        assert isinstance(item, kind)
        return item

    def get(self, kind: type[E]) -> E | None:
        return self[kind] if kind.key in self.evidence else None

    def learn(self, events: Events | None, now: float) -> None:
        """Move the clock to `now` and take in `events`."""
        if events is not None and not events.count:
            events = None
        # Replicas' clocks differ, so time is the latest that any of them has seen.
        self.now = max(self.now, now, 0.0 if events is None else float(events.time.max()))
        for item in self.evidence.values():
            item.advance(self.now)
            if events is not None:
                item.update(events)

    def dump(self) -> dict[str, Array]:
        arrays = {"now": np.array([self.now])}
        for key, item in self.evidence.items():
            arrays |= item.dump(f"{key}.")
        return arrays

    def restore(self, arrays: Mapping[str, Array]) -> None:
        """Load a dump. Evidence that it does not hold stays empty."""
        self.now = float(arrays["now"][0])
        stored = {name.partition(".")[0] for name in arrays}
        for key in stored & self.evidence.keys():
            self.evidence[key].restore(arrays, f"{key}.")
