"""The definitions of experiments, for writes that reach several and name none."""

from collections.abc import Mapping
from contextlib import suppress

from armful.errors import ArmfulError
from armful.live.experiments.experiment import Experiment, load
from armful.live.learning.cache import Cache
from armful.storage.database import Connection

MOST_KEPT = 10_000


class Directory:
    """It needs no state, so an event never brings a large model into memory."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._kept: dict[int, Experiment] = {}

    def current(
        self, connection: Connection, revisions: Mapping[int, int]
    ) -> dict[int, Experiment]:
        """By key. One that is damaged, or has just been deleted, is left out."""
        if len(self._kept) > MOST_KEPT:
            self._kept.clear()
        found = {}
        for key, revision in revisions.items():
            loaded = self._cache.get(key)
            experiment = loaded.experiment if loaded else self._kept.get(key)
            if experiment is None or experiment.revision != revision:
                experiment = self._kept.get(key)
            with suppress(ArmfulError):
                if experiment is None or experiment.revision != revision:
                    experiment = self._kept[key] = load(connection, key)[0]
                found[key] = experiment
        return found
