"""Fits a model to the sample of an experiment's log. It runs in a worker process."""

from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from armful.bandits.auto.entries import Hashed
from armful.bandits.auto.evidence import Fit, Fitted, Sampled, Stamp
from armful.bandits.auto.refit import Inputs, refit
from armful.bandits.auto.rows import RowCache, Shown
from armful.bandits.knowledge import Knowledge
from armful.live.experiments.experiment import Experiment
from armful.live.runtime import workers
from armful.live.runtime.clock import SECOND
from armful.storage import experiments, fitting
from armful.storage.database import Connection, Reading
from armful.storage.opening import connect

HELD_BYTES = 256 << 20
"""Bounds the rows kept between fits. Those of the experiment fitted longest ago go first."""
ROW_BYTES = 600
"""What holding a row costs besides its JSON."""
HELD_PER_JSON_BYTE = 3
"""The JSON itself, and the fields that were read from it."""
PAGE_ROWS = 512


class FitJob(NamedTuple):
    key: int
    inputs: Inputs
    previous: Fit
    """Empty for a fit from scratch."""
    stamp: Stamp

    @classmethod
    def of(
        cls, experiment: Experiment, knowledge: Knowledge, now: int, from_scratch: bool
    ) -> "FitJob":
        """A job to fit `knowledge`, which may go on learning meanwhile."""
        fitted = knowledge[Fitted]
        previous = Fit() if from_scratch or fitted.is_outdated else fitted.fit
        stamp = fitted.stamp(now / SECOND, not previous.models, experiment.revision)
        return cls(experiment.key, Inputs.of(knowledge), previous, stamp)


@dataclass
class HeldRows:
    """One experiment's rows, kept from fit to fit as unparsed JSON, in a tenth of the memory."""

    shown: dict[bytes, Shown] = field(default_factory=dict)
    cache: RowCache = field(default_factory=RowCache)
    size: int = 0
    edition: object = None
    """Changes whenever rows in the log may have, through an erasure or retention."""

    def fit(self, reading: Reading, job: FitJob) -> Fit:
        with reading() as connection:
            stored, stamp = experiments.find(connection, job.key), job.stamp
        edition = stamp.seen.voids, stamp.revision, stored and stored.pruned_before
        if stamp.from_scratch:
            self.cache = RowCache()
        if edition != self.edition:
            self.edition = edition
            self._reread(reading)
        read, previous = partial(self._read, reading), job.previous.model()
        model, settles_at = refit(job.inputs, read, stamp.at, previous, self.cache)
        self.shown = {key: row for key, row in self.shown.items() if key in self.cache}
        self.size = sum(ROW_BYTES + HELD_PER_JSON_BYTE * row.size for row in self.shown.values())
        return Fit((model.dump(),), stamp._replace(settles_at=settles_at))

    def _read(self, reading: Reading, keys: Sequence[bytes]) -> list[Shown | None]:
        new = [key for key in keys if key not in self.shown]
        for start in range(0, len(new), PAGE_ROWS):
            self.shown |= _find(reading, new[start : start + PAGE_ROWS])
        return list(map(self.shown.get, keys))

    def _reread(self, reading: Reading) -> None:
        keys, changed = list(self.shown), []
        for start in range(0, len(keys), PAGE_ROWS):
            found = _find(reading, page := keys[start : start + PAGE_ROWS])
            changed += [key for key in page if found.get(key) != self.shown[key]]
        for key in changed:
            del self.shown[key]
        self.cache.forget(changed)


class Fitter:
    def __init__(self, url: str) -> None:
        self._database = connect(url)
        self._held: dict[int, HeldRows] = {}  # the one fitted longest ago first

    def __call__(self, job: FitJob) -> Fit:
        held = self._held.pop(job.key, None) or HeldRows()
        while self._held and held.size + sum(h.size for h in self._held.values()) > HELD_BYTES:
            del self._held[next(iter(self._held))]
        self._held[job.key] = held
        return held.fit(self._database.reading, job)


def fit_afresh(
    connection: Connection, experiment: Experiment, knowledge: Knowledge, now: int
) -> None:
    """Give `knowledge`, which has just learned the whole log, its first model."""
    job = FitJob.of(experiment, knowledge, now, from_scratch=True)
    knowledge[Fitted].fit = HeldRows().fit(lambda: nullcontext(connection), job)


def forget(
    progress: workers.Progress, url: str, experiment: Experiment, knowledge: Knowledge, now: int
) -> None:
    """After an erasure, replace the model, whose findings quote the rows that it was fitted on.

    It counts as a void, so that no replica goes back to an earlier model or to rows that it holds.
    """
    fitted = knowledge[Fitted]
    fitted.count_void()
    job = FitJob.of(experiment, knowledge, now, from_scratch=True)
    fitted.fit = Fit() if knowledge[Sampled].spoilt else workers.run(_fit_once, progress, url, job)


def _fit_once(_: workers.Progress, url: str, job: FitJob) -> Fit:
    with closing(connect(url)) as database:
        return HeldRows().fit(database.reading, job)


def _find(reading: Reading, keys: list[bytes]) -> dict[bytes, Shown]:
    found: dict[bytes, Shown] = {}
    for find, form in (fitting.find_logged, bytes), (fitting.find_kept, Hashed):
        with reading() as connection:
            rows = find(connection, keys)
        for key, context, arm, features, position in rows:
            context, features = (
                None if text in (None, "[]") else form(text.encode())
                for text in (context, features)
            )
            found[key] = Shown(context, arm, features, position)
        keys = [key for key in keys if key not in found]
    return found
