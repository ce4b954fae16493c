"""Remembers which fields a model has lately been unable to use."""

from collections.abc import Mapping

import numpy as np
import orjson

from armful.bandits.state import Stateful
from armful.bandits.types import Array

RECENT_DECISIONS = 1_000
MOST_FIELDS = 32


class Dropped(Stateful):
    stored = ()  # but `latest`, as the bytes of a JSON object

    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, str]] = {}

    def note(self, decision: float, phrases: Mapping[str, str]) -> None:
        """The `decision`-th decision lost some of these fields. Each has a phrase that says how."""
        for field, phrase in phrases.items():
            self._latest.pop(field, None)
            self._latest[field] = decision, phrase
            if len(self._latest) > MOST_FIELDS:
                del self._latest[next(iter(self._latest))]

    def recent(self, decisions: float) -> list[str]:
        """The phrases that still apply, now that there have been so many `decisions`."""
        latest = sorted(self._latest.items())
        return [phrase for _, (at, phrase) in latest if decisions - at < RECENT_DECISIONS]

    def dump(self, prefix: str = "") -> dict[str, Array]:
        return {f"{prefix}latest": np.frombuffer(orjson.dumps(self._latest), np.uint8)}

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        if (latest := arrays.get(f"{prefix}latest")) is not None:
            self._latest = orjson.loads(latest.tobytes())
