"""Fits a model to the newest rows of an experiment's log. It runs in a worker process."""

from dataclasses import dataclass, field
from typing import NamedTuple

from armful.bandits.auto.cache import RowCache
from armful.bandits.auto.rows import MAX_ROWS, Logged
from armful.bandits.evidence.models.fitted import Fit, Fitted, Stamp
from armful.bandits.inference.refit import Record, refit
from armful.bandits.knowledge import Knowledge
from armful.live.experiments.experiment import Experiment
from armful.live.runtime.clock import SECOND
from armful.storage import experiments, log
from armful.storage.database import Connection
from armful.storage.fitting import find_facts
from armful.storage.opening import connect

LOG_BYTES = 64 << 20
"""Of contexts and features in one fit. Where rows are wide, it takes fewer."""
HELD_BYTES = 256 << 20
"""Of all experiments' rows between fits. Those fitted longest ago are read again when needed."""
ROW_BYTES = 600
"""What holding a row costs besides its JSON."""
HELD_PER_JSON_BYTE = 3
"""The JSON itself, and the fields that were read from it."""
PAGE_ROWS = 128


class Job(NamedTuple):
    key: int
    record: Record
    previous: Fit
    """Empty for a fit from scratch."""
    stamp: Stamp

    @classmethod
    def of(
        cls, experiment: Experiment, knowledge: Knowledge, now: int, from_scratch: bool
    ) -> "Job":
        """It shares nothing that changes with `knowledge`."""
        fitted, [record] = knowledge[Fitted], Record.of_each_run(knowledge.ledger)
        is_edited = fitted.fit.stamp.revision != experiment.revision
        previous = Fit() if from_scratch or is_edited else fitted.fit
        stamp = Stamp(fitted.changes, experiment.revision, not previous.models, now / SECOND)
        return cls(experiment.key, record, previous, stamp)


class _Facts(NamedTuple):
    """What never changes of a decision. Its JSON stays unparsed, in a tenth of the memory."""

    time: float
    context: bytes | None
    candidate: str
    features: bytes | None
    position: int | None

    @property
    def size(self) -> int:
        return len(self.context or b"") + len(self.features or b"")


@dataclass
class HeldRows:
    """One experiment's rows, kept from fit to fit."""

    facts: dict[bytes, _Facts] = field(default_factory=dict)
    cache: RowCache = field(default_factory=RowCache)
    size: int = 0
    revision: float = 0
    """Of the definition. An edit may change an arm's features, and an erasure counts as an edit."""

    def read(self, connection: Connection, job: Job) -> tuple[list[Logged], bool]:
        """The newest rows, oldest first, and whether they are all that there ever were.

        Outcomes are read afresh, and the rest only of the rows that are not held.
        """
        answered_only = not job.record.problem.silence_is_zero
        outcomes = log.latest_outcomes(connection, job.key, MAX_ROWS, answered_only)
        held, rows, size = self.facts, [], 0
        self.facts = {}
        for index, (id, reward, delay, import_id) in enumerate(outcomes):
            if id not in held:
                page = outcomes[index : index + PAGE_ROWS]
                held |= _facts(connection, [each[0] for each in page if each[0] not in held])
            facts = self.facts[id] = held[id]
            rows.append(Logged(id, *facts, reward, delay, import_id is not None))
            size += facts.size
            if size >= LOG_BYTES:
                break
        self.size = ROW_BYTES * len(rows) + HELD_PER_JSON_BYTE * size
        stored = experiments.find(connection, job.key)
        is_pruned = stored is not None and stored.pruned_before is not None
        # The search may also have given up among rows that do not count, such as unconfirmed ones.
        has_all = job.record.rows.sum() <= len(rows) < MAX_ROWS
        return rows[::-1], has_all and size < LOG_BYTES and not is_pruned

    def fit(self, job: Job, rows: list[Logged], is_whole: bool) -> Fit:
        if job.stamp.from_scratch:  # the cache remembers which fields it once had to drop
            self.cache = RowCache()
        previous = job.previous.model()
        model, settles_at = refit(job.record, rows, job.stamp.at, previous, self.cache, is_whole)
        return Fit((model.dump(),), job.stamp._replace(settles_at=settles_at))


class Fitter:
    def __init__(self, url: str) -> None:
        self._database = connect(url)
        self._held: dict[int, HeldRows] = {}  # the one fitted longest ago first

    def __call__(self, job: Job) -> Fit:
        held = self._held.pop(job.key, None)
        if held is None or held.revision != job.stamp.revision:
            held = HeldRows(revision=job.stamp.revision)
        while self._held and held.size + sum(h.size for h in self._held.values()) > HELD_BYTES:
            del self._held[next(iter(self._held))]
        with self._database.reading(consistent=True) as connection:
            rows, is_whole = held.read(connection, job)
        self._held[job.key] = held
        return held.fit(job, rows, is_whole)


def fit_afresh(
    connection: Connection, experiment: Experiment, knowledge: Knowledge, now: int
) -> None:
    """Give `knowledge`, which has just learned the whole log, its first model."""
    job, held = Job.of(experiment, knowledge, now, from_scratch=True), HeldRows()
    knowledge[Fitted].fit = held.fit(job, *held.read(connection, job))


def _facts(connection: Connection, ids: list[bytes]) -> dict[bytes, _Facts]:
    return {
        id: _Facts(created_at / SECOND, _json(context), arm, _json(features), position)
        for id, created_at, context, arm, features, position in find_facts(connection, ids)
    }


def _json(text: str | None) -> bytes | None:
    return text.encode() if text else None
