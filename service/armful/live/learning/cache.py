"""The experiments that this process is serving, each with its latest snapshot.

Nothing polls. Every commit reads the revision and version of the experiments that it touches,
so a replica notices changes made elsewhere just when they matter, and idle experiments are free.
"""

import re
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import numpy as np

from armful.bandits.snapshot import BANK_DRAWS, Snapshot
from armful.errors import Conflict, Invalid, NotFound, Unavailable
from armful.live.experiments.experiment import unknown_experiment
from armful.live.experiments.fields import EXPERIMENT_ID
from armful.live.learning import states
from armful.live.runtime.clock import Clock
from armful.live.runtime.threads import SharedQuery
from armful.storage import experiments
from armful.storage.database import Database

T = TypeVar("T")

BANK_CELLS = 1 << 19
ATTEMPTS = 8
IDLE_SECONDS = 600.0
"""An experiment unused for this long leaves memory."""


class Stale(Exception):
    """A request was prepared on an outdated view of its experiment, and must start again."""


class Served:
    """One experiment at one moment."""

    def __init__(self, learned: states.Learned, seed: int | None) -> None:
        self.experiment, self.version = learned.experiment, learned.version
        self.unstored = len(learned.messages)
        policy, arms = self.experiment.policy, self.experiment.problem.size
        self.draws = min(BANK_DRAWS, BANK_CELLS // arms)
        rng = np.random.default_rng(None if seed is None else [seed, self.experiment.key])
        self.snapshot = Snapshot(policy, learned.knowledge, rng, self.draws)
        self.used_at = time.monotonic()
        # A policy that forgets must not act on a snapshot that has outlived its memory.
        self.good_until = self.used_at + max(policy.memory.span, 0.25)
        self.unlearned = 0
        """Decisions and rewards that this process has stored since."""

    @property
    def order(self) -> tuple[int, int, int, int]:
        return self.experiment.key, self.experiment.revision, self.version, self.unstored


class Catalog:
    def __init__(self, database: Database, clock: Clock, seed: int | None) -> None:
        self._database, self._clock, self.seed = database, clock, seed
        self._served: dict[str | int, Served] = {}  # by id and by key
        self._lock = threading.Lock()
        self._reload, self._revision = SharedQuery(self._load), SharedQuery(self._read_revision)

    async def using(self, name: str | int, action: Callable[[Served], Awaitable[T]]) -> T:
        """Run `action` on the experiment with this id or key, again if it proves outdated."""
        served = self._served.get(name) or await self._reload(name)
        for _ in range(ATTEMPTS):
            try:
                return await action(served)
            except Stale:
                pass
            except (Invalid, Conflict):
                # The refusal may rest on a definition that another replica has changed.
                key, revision = served.experiment.key, served.experiment.revision
                if not self._database.shared or await self._revision(key) == revision:
                    raise
            served = await self._reload(name)
        raise Unavailable("The experiment keeps changing. Retry shortly.")

    def get(self, name: str | int) -> Served | None:
        return self._served.get(name)

    def publish(self, learned: states.Learned) -> Served:
        """Serve from `learned`, unless another thread has something newer."""
        served = Served(learned, self.seed)
        with self._lock:
            current = self._served.get(served.experiment.id)
            if current and current.order > served.order:
                return current if current.experiment.key == served.experiment.key else served
            self._served[served.experiment.id] = self._served[served.experiment.key] = served
        return served

    def drop(self, name: str | int) -> None:
        with self._lock:
            if served := self._served.get(name):
                for alias in (served.experiment.id, served.experiment.key):
                    if self._served.get(alias) is served:
                        del self._served[alias]

    def drop_idle(self) -> None:
        for name, served in list(self._served.items()):
            if time.monotonic() - served.used_at > IDLE_SECONDS:
                self.drop(name)

    def _load(self, name: str | int) -> Served:
        try:
            return self.publish(
                states.peek(self._database, checked(name), self._clock(), inbox=False)
            )
        except NotFound:
            self.drop(name)
            raise

    def _read_revision(self, key: int) -> int:
        with self._database.reading() as connection:
            return experiments.heads(connection, [key]).get(key, (0, 0))[0]


def checked(name: str | int) -> str | int:
    """Keeps what cannot be an experiment's id away from the database."""
    if isinstance(name, str) and not re.fullmatch(EXPERIMENT_ID, name):
        raise unknown_experiment(name)
    return name
