"""Imports a file of past decisions, and undoes that: all or nothing, and holding up no live ones.

Another process checks the whole file and spools its rows. They are then stored in small
transactions, unseen, and one last transaction reveals them together with what they taught.

To undo an import, one transaction hides its rows again and marks the state for a rebuild. What
follows, rebuilding and sweeping the rows away, is taken up by any server after a crash.
"""

import hashlib
import io
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple, cast

from armful.bandits.auto.evidence import ChangeCounts, Fitted
from armful.bandits.calendar import DAY
from armful.errors import Conflict, NotFound, Unavailable
from armful.live.background import spooling
from armful.live.background.recognition import Fingerprint, check_new
from armful.live.background.spooling import Imported
from armful.live.experiments.experiment import Experiment, load, locked
from armful.live.experiments.setup import Setup
from armful.live.learning import states
from armful.live.learning.cache import Cache
from armful.live.learning.rebuild import Rebuilder
from armful.live.management.editor import Editor
from armful.live.runtime import workers
from armful.live.runtime.clock import SECOND, Clock, Lease
from armful.live.runtime.threads import Throttle
from armful.live.serving.requests import reused_key
from armful.offline.logs.options import ReadOptions
from armful.offline.results import Caveat
from armful.storage import experiments, ids, imports, learning, log, scans
from armful.storage.database import Collision, Connection, Database
from armful.storage.records import Import, Receipt

LOCK_WAIT_SECONDS = 60.0
LEASE_SECONDS = 600
KEPT_DAYS = 7
"""Retention spares an import for this long, or for its own period if that is shorter."""
REBUILD_WAIT_SECONDS, POLL_SECONDS = 600.0, 0.25


class _Attempt(NamedTuple):
    """An import whose file has been read."""

    record: Import
    fingerprint: Fingerprint
    receipts: list[Receipt]
    again: bool
    by: str | None


class Importer:
    """Every method blocks. `by` is the name of the caller's key, for the record of changes."""

    def __init__(
        self,
        database: Database,
        cache: Cache,
        editor: Editor,
        rebuilder: Rebuilder,
        clock: Clock,
        throttle: Throttle,
        retention_days: float | None,
    ) -> None:
        self._database, self._cache, self._editor = database, cache, editor
        self._rebuilder, self._clock, self._throttle = rebuilder, clock, throttle
        self._kept_for = round(min(retention_days or 0, KEPT_DAYS) * DAY * SECOND)
        self.lease = Lease(LEASE_SECONDS, clock, database.shared)

    def preview(
        self, experiment: Experiment, file: IO[bytes], options: ReadOptions, again: bool = False
    ) -> Imported:
        """What an import would understand, or why it would be refused. It stores nothing."""
        arguments = experiment, workers.shared(file), options, None, 0, self._clock()
        answer, _, fingerprint = workers.run(spooling.write, self._throttle.check, *arguments)
        try:
            if not (answer.error or again):
                with self._database.reading() as connection:
                    check_new(connection, experiment, fingerprint)
        except Conflict as refusal:
            error = Caveat(code=refusal.code, detail=refusal.detail)
            return answer.model_copy(update={"error": error})
        return answer

    def run(
        self,
        experiment: Experiment,
        file: IO[bytes],
        options: ReadOptions,
        key: str | None,
        again: bool = False,
        by: str | None = None,
    ) -> Imported:
        id, now = ids.for_import(), self._clock()
        receipt = None if key is None else self._receipt(experiment, file, options, key, now)
        if receipt and receipt.answer:
            return Imported.model_validate_json(receipt.answer)
        with TemporaryFile() as rows, TemporaryFile() as messages:
            spools = spooling.Spools(workers.shared(rows), workers.shared(messages))
            arguments = experiment, workers.shared(file), options, spools, id, now
            answer, lengths, fingerprint = workers.run(
                spooling.write, self._throttle.check, *arguments
            )
            answer = answer.model_copy(update={"import_id": ids.import_name(id)})
            packed, kept_until = fingerprint.packed(), now + self._kept_for
            record = Import(id, experiment.key, now, answer.imported, packed, kept_until)
            text = answer.model_dump_json().encode()
            receipts = [receipt._replace(answer=text)] if receipt else []
            attempt = _Attempt(record, fingerprint, receipts, again, by)
            with self._database.reading(consistent=True) as connection:
                _check(connection, attempt)  # and again under the lock, in case of a race
            if lengths != experiment.setup.lengths:
                self._editor.fix_lengths(experiment.key, lengths)
            with self.lease.holding(id):
                self._store(attempt, rows, spools.messages)
        return answer

    def undo(self, key: int, name: str, by: str | None = None) -> None:
        """Returns once the experiment knows what it would without that import."""
        with self._database.locking(key, LOCK_WAIT_SECONDS) as lock:
            id = ids.parse_import(name)
            record = None if id is None else imports.find(lock.connection, key, id)
            if record is None:
                detail = "This experiment has no such import. Its record of changes lists them."
                raise NotFound(detail, "unknown_import")
            if record.fingerprint is not None:
                learned = states.read(lock.connection, key, self._clock)
                setup = _without_import(learned, record)
                state = learning.pack(learned.knowledge.dump())
                with lock.writing() as connection:
                    imports.undo(connection, record)
                    experiments.redefine(connection, key, setup.model_dump_json())
                    learning.save_state(connection, key, state, list(learned.unsaved))
                    entries = _entry(record), _entry(None)
                    experiments.add_change(connection, key, self._clock(), by, *entries)
        self._free_lengths(self._rebuilt(key))

    def _receipt(
        self, experiment: Experiment, file: IO[bytes], options: ReadOptions, key: str, now: int
    ) -> Receipt:
        """The receipt for this idempotency key. A new one has no answer yet."""
        file.seek(0)
        digest = hashlib.file_digest(cast(io.BufferedIOBase, file), "blake2b")
        digest.update(options.model_dump_json(exclude_none=True).encode())
        new = Receipt(ids.for_receipt(experiment.key, b"i", key), now, digest.digest(), b"")
        with self._database.reading() as connection:
            receipt = log.find_receipts(connection, [new.id]).get(new.id, new)
        if receipt.fingerprint != new.fingerprint:
            raise reused_key()
        return receipt

    def _store(self, attempt: _Attempt, rows: IO[bytes], messages: Path) -> None:
        id = attempt.record.id
        with self._database.writing() as connection:
            imports.begin(connection, id, attempt.record.experiment, self._clock())
        try:
            for chunk in spooling.spooled(rows):
                with self._throttle.step(), self._database.writing() as connection:
                    _require(imports.keep_alive(connection, id, self._clock()))
                    log.add_decision_columns(connection, chunk)
            self._reveal(attempt, messages)
        except BaseException:
            with suppress(Unavailable), self._database.writing() as connection:
                imports.abandon(connection, id)
            raise

    def _reveal(self, attempt: _Attempt, spool: Path) -> None:
        record, key = attempt.record, attempt.record.experiment
        with self._database.locking(key, LOCK_WAIT_SECONDS) as lock:
            _check(lock.connection, attempt)
            now = self._clock()
            learned = states.read(lock.connection, key, self._clock)
            experiment, before = learned.experiment, learning.pack(learned.knowledge.dump())
            state = workers.run(
                spooling.learn, self._throttle.while_locked(lock), experiment, before, spool, now
            )
            with lock.writing() as connection:
                _require(imports.keep_alive(connection, record.id, now))
                imports.end(connection, record.id)
                imports.add(connection, record)
                experiments.add_change(
                    connection, key, now, attempt.by, _entry(None), _entry(record)
                )
                log.add_receipts(connection, attempt.receipts)
                learning.save_state(connection, key, state, list(learned.unsaved))
        knowledge = experiment.knowledge(state)
        self._cache.add(states.State(experiment, knowledge, learned.version + 1))

    def _rebuilt(self, key: int) -> Experiment:
        """Waits until the stored state has been learned again without the rows that are gone."""
        deadline = time.monotonic() + REBUILD_WAIT_SECONDS
        while time.monotonic() < deadline:
            self._throttle.check()
            with self._database.reading(consistent=True) as connection:
                state = states.read_checkpoint(connection, key)
            if not state.knowledge.has_traces:
                return state.experiment
            if rebuild := self._rebuilder.request(key):
                rebuild.result()
            else:  # it is resting
                time.sleep(POLL_SECONDS)
        raise Unavailable("The import is out of the log, and is still being unlearned.", "busy")

    def _free_lengths(self, experiment: Experiment) -> None:
        """Forgets the lengths of vectors that the log no longer has, so others may be sent."""
        if experiment.pruned_before is not None:  # the archive may have learned from vectors
            return
        with self._database.reading() as connection:
            fixed = experiment.setup.lengths
            unused = {v for v in fixed if not scans.has_vector(connection, experiment.key, v)}

        def freed(setup: Setup) -> Setup:
            lengths = {vector: n for vector, n in setup.lengths.items() if vector not in unused}
            return setup.model_copy(update={"lengths": lengths})

        if unused:
            self._editor.edit(experiment.key, freed)


def _check(connection: Connection, attempt: _Attempt) -> None:
    if log.find_receipts(connection, [receipt.id for receipt in attempt.receipts]):
        raise Collision("Another request has just imported this file. Retry for its answer.")
    if not attempt.again:
        check_new(connection, load(connection, attempt.record.experiment)[0], attempt.fingerprint)


def _without_import(learned: states.State, record: Import) -> Setup:
    """Marks the state as one that shows rows which are gone, and returns the setup to store."""
    experiment, knowledge = learned.experiment, learned.knowledge
    if experiment.definition.locked:
        raise locked("Undoing an import would take outcomes out of the record")
    if record.pruned:
        raise Conflict(
            "Retention has removed rows of this import, and what they taught can no longer be "
            "told from the rest. To be rid of it, create a new experiment.",
            "import_pruned",
        )
    knowledge.has_traces = True
    if fitted := knowledge.get(Fitted):
        fitted.counts += ChangeCounts(voids=record.decisions)
    # Only a search's verdict counts imported rows.
    in_doubt = experiment.setup.verdict is not None and experiment.policy.concludes
    return experiment.setup.model_copy(update={"verdict_in_doubt": True} if in_doubt else {})


def _entry(record: Import | None) -> dict[str, Any]:
    """One side of an entry in the record of changes."""
    fields = record and {"import_id": ids.import_name(record.id), "decisions": record.decisions}
    return {"import": fields}


def _require(alive: bool) -> None:
    if not alive:
        raise Unavailable("The import was interrupted, and nothing was imported. Send it again.")
