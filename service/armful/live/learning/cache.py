"""The experiments that this process has in memory."""

import threading
import time

import numpy as np

from armful.bandits.auto.evidence import Fit, Fitted
from armful.bandits.decision_rules import Contextual, Metered
from armful.bandits.snapshot import BANK_DRAWS, Snapshot
from armful.live.learning.states import State

BANK_CELLS = 1 << 19
"""Bounds posterior draws × arms."""
LARGE_BYTES = 1 << 20
SLOW_SECONDS = 0.05
IDLE_SECONDS = 600.0
"""An experiment unused for this long leaves memory."""


class Loaded:
    """One revision of an experiment, with its state and the snapshot that it serves from."""

    def __init__(self, state: State, seed: int | None, fit: Fit | None = None) -> None:
        self.experiment, self.state, self._seed = state.experiment, state, seed
        self.lock = threading.Lock()
        """Guards `state`. The snapshot shares nothing with it, so serving needs no lock."""
        self.draws = min(BANK_DRAWS, BANK_CELLS // self.experiment.problem.size)
        self.size = state.size()
        self.update_seconds = 0.0
        self.used_at = time.monotonic()
        self.unlearned = 0
        """Decisions and rewards that this process has stored, and not yet learned."""
        self.behind_since: float | None = self.used_at
        """Since when it has had something to learn. At first, more may have come since the read."""
        self.awaits_rebuild = False
        self.fit = fit if fit and self.experiment.policy.refits else Fit()
        """The newest fitted model, which outlasts the states that come and go."""
        self.renew_snapshot()

    @property
    def is_large(self) -> bool:
        """Whether learning it could hold up other experiments."""
        return self.size > LARGE_BYTES or self.update_seconds > SLOW_SECONDS

    def adopt(self, fit: Fit) -> None:
        """Serve from a fit that has just been made, unless the state's has seen more."""
        if fitted := self.state.knowledge.get(Fitted):
            # Times are not compared, as a clock may have been wrong. Nor are counts from before a
            # change of policy and back, which starts them again.
            if not fit.stamp.seen.order < fitted.fit.stamp.seen.order <= fitted.changes.order:
                fitted.fit = Fit()
            self.fit = fit
            self.renew_snapshot()
            self.size = self.state.size()

    def renew_snapshot(self) -> None:
        """Replaces the snapshot with one of the state as it is now."""
        if fitted := self.state.knowledge.get(Fitted):
            if self.fit.is_newer_than(fitted.fit):
                fitted.fit, self.state.has_new_fit = self.fit, True
            self.fit = fitted.fit
        policy, key = self.experiment.policy, self.experiment.key
        rng = np.random.default_rng(None if self._seed is None else [self._seed, key])
        self.snapshot = Snapshot(policy, self.state.knowledge, rng, self.draws)
        scorer = rule.scorer if isinstance(rule := self.snapshot.rule, Contextual) else None
        self.metered = scorer if policy.refits and isinstance(scorer, Metered) else None
        # A policy that forgets must not act on a snapshot that has outlived its memory.
        self.good_until = time.monotonic() + max(policy.memory.span, 0.25)


class Cache:
    def __init__(self, seed: int | None) -> None:
        self._seed = seed
        self._by_name: dict[str | int, Loaded] = {}  # by id and by key
        self._lock = threading.Lock()

    def get(self, name: str | int) -> Loaded | None:
        return self._by_name.get(name)

    def all(self) -> list[Loaded]:
        return [loaded for name, loaded in self._by_name.copy().items() if isinstance(name, int)]

    def add(self, state: State) -> Loaded:
        """Serve from `state`, which the caller gives up, unless another thread has a newer one."""
        experiment, before = state.experiment, self.get(state.experiment.key)
        loaded = Loaded(state, self._seed, before.fit if before else None)
        with self._lock:
            current = self._by_name.get(experiment.id)
            if current and current.experiment.key > experiment.key:  # it has been deleted
                return loaded
            is_same = current and current.experiment.key == experiment.key
            if current and is_same and current.state.head >= state.head:
                return current
            self._by_name[experiment.id] = self._by_name[experiment.key] = loaded
        return loaded

    def drop(self, name: str | int) -> None:
        with self._lock:
            if loaded := self._by_name.get(name):
                for alias in (loaded.experiment.id, loaded.experiment.key):
                    if self._by_name.get(alias) is loaded:
                        del self._by_name[alias]

    def drop_idle(self) -> None:
        for loaded in self.all():
            if time.monotonic() - loaded.used_at > IDLE_SECONDS:
                self.drop(loaded.experiment.key)
