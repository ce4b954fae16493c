"""What `auto` keeps in the state: its latest model, and the sample of the log that it is fitted to.

`Fitted` holds the model, and counts how far the log has moved on since. `Sampled` holds the keys
and rewards of the sample, and is kept up to date as events arrive. In the server, what was shown to
whom is then read from the log by those keys, so no context is stored twice. Offline there is no
log, and `Transcript` holds that too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from math import ceil
from typing import Any, ClassVar, NamedTuple
from zlib import crc32

import numpy as np

from armful.bandits.auto import sample
from armful.bandits.auto.model import AutoModel, header_of
from armful.bandits.auto.rows import RowCache, Shown
from armful.bandits.auto.sample import ENTRY, KEY_BYTES, LogSample, boost_of
from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence
from armful.bandits.problem import Problem
from armful.bandits.state import from_json_array, to_json_array
from armful.bandits.types import Array, raw_rows

GROWTH = 0.03
"""A fit is due when this share of the rows is new or has changed."""


def refit_due(fitted: int, changes: int) -> bool:
    """Whether to fit again, after `changes` decisions, rewards or voids since `fitted` rows.

    Fits get rarer as they get dearer, so the work for each decision stays level.

    >>> refit_due(10, 1), refit_due(1_000, 29), refit_due(10**6, 1_500)
    (True, False, True)
    """
    return changes >= max(1, ceil(GROWTH * min(fitted, sample.MAX_ROWS)))


class ChangeCounts(NamedTuple):
    """Counts that only ever rise, so that any two replicas can tell whose fit is the newer."""

    decisions: float = 0
    outcomes: float = 0
    voids: float = 0

    @property
    def order(self) -> tuple[float, float]:
        """Voids come first, so that a fit from before an erasure never replaces one from after."""
        return self.voids, sum(self)


class Stamp(NamedTuple):
    """When and how a fit was made."""

    seen: ChangeCounts = ChangeCounts()
    """The changes to the log that the fit is known to include."""
    revision: float = 0
    """The revision of the experiment's definition."""
    from_scratch: bool = False
    """Whether the fit depends on the log alone, and not on the fits before it."""
    at: float = 0.0
    settles_at: float = np.inf
    """When silence alone will have told enough for another fit."""
    settings: float = 0
    """A hash of those settings that bear on a fit."""

    @property
    def order(self) -> tuple[float, ...]:
        return *self.seen.order, self.revision, self.at, self.from_scratch


@dataclass(frozen=True, eq=False)
class Fit:
    """One model for each run, in its stored form. Nothing in it is ever changed."""

    models: tuple[Mapping[str, Array], ...] = ()
    stamp: Stamp = field(default_factory=Stamp)

    def model(self, run: int = 0) -> AutoModel | None:
        """A copy of a run's model that the caller may change, or None before the first fit."""
        if not self.models:
            return None
        return AutoModel.restore({name: array.copy() for name, array in self.models[run].items()})

    def is_newer_than(self, other: "Fit") -> bool:
        return bool(self.models) and (not other.models or self.stamp.order > other.stamp.order)


class Fitted(Evidence):
    """The latest fit, and counts of the events learned. Whoever holds the log sets `fit`."""

    key = "fitted"
    stored = ("counts",)

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.counts = np.zeros(len(ChangeCounts._fields))  # of the first run
        self.fit = Fit()

    def update(self, events: Events) -> None:
        issued, observed = events.issued[0], events.observed[0]
        self.counts += [np.maximum(each, 0).sum() for each in (issued, observed, -issued)]

    def count_void(self) -> None:
        """Call for a new fit after a change to the log's rows that no event tells of."""
        self.counts += ChangeCounts(voids=1)

    def stamp(self, now: float, from_scratch: bool, revision: int = 0) -> Stamp:
        """The stamp of a fit that begins now."""
        return Stamp(self.changes, revision, from_scratch, now, settings=self._settings)

    @property
    def is_outdated(self) -> bool:
        """Whether the fit was made under other settings."""
        return bool(self.fit.models) and self.fit.stamp.settings != self._settings

    @cached_property
    def _settings(self) -> int:
        own = self.problem
        arms = [(arm.id, arm.features, arm.prior_mean, arm.prior_weight) for arm in own.arms]
        rules = own.binary, own.window, own.silence_is_zero, own.first_is_final
        return crc32(ascii((arms, rules, own.cap, own.auto_cap, own.position_weights)).encode())

    @property
    def changes(self) -> ChangeCounts:
        return ChangeCounts(*self.counts.tolist())

    @property
    def unseen(self) -> ChangeCounts:
        """The changes to the log since the fit."""
        return ChangeCounts(*np.abs(self.counts - self.fit.stamp.seen).tolist())

    @property
    def lag(self) -> float:
        """About how many rows are new to the fit, or have changed."""
        unseen = self.unseen
        return max(unseen.decisions, unseen.outcomes) + unseen.voids

    def dump(self, prefix: str = "") -> dict[str, Array]:
        seen, *rest = self.fit.stamp
        arrays = super().dump(prefix) | {f"{prefix}stamp": np.array([*seen, *rest], float)}
        for run, model in enumerate(self.fit.models):
            arrays |= {f"{prefix}{run}.{name}": array for name, array in model.items()}
        return arrays

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        """A model in another format is left out, and so is fitted again."""
        super().restore(arrays, prefix)
        models = tuple(_under(f"{prefix}{run}.", arrays) for run in range(self.problem.runs))
        if all(model and header_of(model) for model in models):
            numbers, counts = arrays[f"{prefix}stamp"].tolist(), len(ChangeCounts._fields)
            self.fit = Fit(models, Stamp(ChangeCounts(*numbers[:counts]), *numbers[counts:]))


def _under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {n.removeprefix(prefix): array for n, array in arrays.items() if n.startswith(prefix)}


class Sampled(Evidence):
    """A `LogSample` for each run, which follows every decision, reward and void."""

    key = "sample"
    stored: ClassVar[tuple[str, ...]] = ("has_gaps",)

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.samples = [LogSample()] * problem.runs
        self.has_gaps = np.zeros(1, bool)
        """Whether it lacks decisions that it has room for, so that it must be drawn again."""

    @property
    def spoilt(self) -> bool:
        return bool(self.has_gaps[0])

    def update(self, events: Events) -> None:
        if events.keys is None:  # a recount under a new cap, or decisions from an earlier release
            self.has_gaps = self.has_gaps | (events.issued.sum() != 0)
            return
        before = self.samples[0]
        self._add(0, events, events.keys[0])
        # What was thinned to make room for decisions that are now void is wanted again.
        has_halved = len(self.samples[0]) < sample.MAX_ROWS / 2 <= len(before)
        if has_halved and len(before.ends) and events.issued.min() < 0:
            self.has_gaps = np.ones(1, bool)

    def dump(self, prefix: str = "") -> dict[str, Array]:
        arrays = super().dump(prefix)
        for run, own in enumerate(self.samples):
            arrays[f"{prefix}{run}.entries"] = own.entries.view(np.uint64)
            arrays |= {f"{prefix}{run}.ends": own.ends, f"{prefix}{run}.rates": own.rates}
        return arrays

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        for run in range(len(self.samples)):
            if (entries := arrays.get(f"{prefix}{run}.entries")) is not None:
                ends, rates = arrays[f"{prefix}{run}.ends"], arrays[f"{prefix}{run}.rates"]
                self.samples[run] = LogSample(entries.view(ENTRY), ends, rates)

    def _add(self, run: int, events: Events, keys: Array) -> None:
        """A reward moves its decision from a silent entry to a rewarded one."""
        silent, rewarded = entries = np.zeros((2, events.count), ENTRY)
        entries["key"], entries["time"] = keys, events.time[run]
        entries["boost"] = boost_of(events.probability[run])
        silent["reward"] = np.nan
        silent["repeat"] = (events.issued - events.observed)[run] * self.problem.silence_is_zero
        rewards = events.reward if events.uncapped is None else events.uncapped
        rewarded["reward"] = rewards[run] + 0.0  # so that −0 is 0
        rewarded["repeat"] = events.observed[run]
        if events.delay is not None:
            rewarded["delay"] = events.delay[run]
        if events.settled is not None:
            entries["delay"][:, events.settled[run]] = np.inf
        if len(changes := entries[entries["repeat"] != 0]):
            self.samples[run] = self.samples[run].with_changes(changes)


class Transcript(Sampled):
    """A sample that also holds what was shown to whom, for use where there is no log.

    Offline events have no keys, so a decision's key is a hash of all that describes it. Alike
    decisions then share an entry. Once entries are being dropped, that would lose count of them,
    so a decision that comes with its reward, and need not be found again, is numbered too.
    """

    stored = (*Sampled.stored, "count")

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.count = np.zeros(1, int)
        self._shown: list[dict[bytes, Shown]] = [{} for _ in range(problem.runs)]
        self.caches = [RowCache() for _ in range(problem.runs)]

    def read(self, run: int, keys: Sequence[bytes]) -> list[Shown | None]:
        return list(map(self._shown[run].get, keys))

    def update(self, events: Events) -> None:
        arms = self.problem.arms
        position = np.zeros_like(events.arm) if events.position is None else events.position
        numbers, self.count = self.count + np.arange(events.count), self.count + events.count
        for run, held in enumerate(self._shown):
            raws = events.context, events.features
            contexts, features = (raw_rows(raw, run, events.count) for raw in raws)
            ids = events.ids or [arms[slot].id for slot in events.arm[run].tolist()]
            shown = list(map(Shown, contexts, ids, features, position[run].tolist()))
            is_whole = (events.issued[run] > 0) & (events.observed[run] > 0)
            serials = numbers * is_whole * bool(len(self.samples[run].ends))
            keys = list(map(_key, events.time[run].tolist(), serials.tolist(), shown))
            self._add(run, events, np.frombuffer(b"".join(keys), ENTRY["key"]))
            held.update(zip(keys, shown, strict=True))
            if len(held) > 1.25 * sample.MAX_ROWS:
                self._shown[run] = {key: held[key] for key in self.samples[run].keys}

    def dump(self, prefix: str = "") -> dict[str, Array]:
        rows = [self.read(run, own.keys) for run, own in enumerate(self.samples)]
        return super().dump(prefix) | {f"{prefix}shown": to_json_array(rows)}

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        stored: list[list[Any]] = from_json_array(arrays[f"{prefix}shown"])
        for held, own, rows in zip(self._shown, self.samples, stored, strict=True):
            held.update(zip(own.keys, map(Shown._make, rows), strict=True))


def _key(time: float, serial: int, shown: Shown) -> bytes:
    return blake2b(ascii((time, serial, *shown)).encode(), digest_size=KEY_BYTES).digest()
