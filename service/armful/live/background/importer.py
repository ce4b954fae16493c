"""Imports a file of past decisions, all or nothing, without holding up live ones.

Another process checks the whole file and spools its rows. They are then stored in small
transactions, unseen, and one last transaction reveals them together with what they taught.
"""

import hashlib
import secrets
from contextlib import suppress
from itertools import islice
from pathlib import Path

from armful.errors import Unavailable
from armful.live.background import spooling
from armful.live.experiments.experiment import Experiment
from armful.live.learning import replay, states
from armful.live.learning.cache import Cache
from armful.live.management.editor import Editor
from armful.live.runtime import workers
from armful.live.runtime.clock import Clock
from armful.live.runtime.throttle import Throttle
from armful.live.serving.requests import reused_key
from armful.offline.logs.reading import ReadOptions
from armful.storage import ids, imports, learning, log
from armful.storage.database import Collision, Database
from armful.storage.records import Receipt

LOCK_WAIT_SECONDS = 60.0


class Importer:
    def __init__(
        self, database: Database, cache: Cache, editor: Editor, clock: Clock, throttle: Throttle
    ) -> None:
        self._database, self._cache, self._editor = database, cache, editor
        self._clock, self._throttle = clock, throttle

    def run(self, experiment: Experiment, file: Path, options: ReadOptions, key: str | None) -> int:
        """Blocks. `file` must be in a private folder, where the spool goes too."""
        receipt = None if key is None else self._receipt(experiment, file, options, key)
        if receipt and receipt.answer:
            return int(receipt.answer)
        id, spool = secrets.randbits(52), file.with_name("spool")
        arguments = experiment, file, options, spool, id, self._clock()
        count, lengths = workers.run(spooling.write, self._throttle.check, *arguments)
        if lengths != experiment.setup.lengths:
            self._editor.fix_lengths(experiment.key, lengths)
        with self._database.writing() as connection:
            imports.begin(connection, id, experiment.key, self._clock())
        try:
            for chunk in spooling.chunks(spool):
                with self._throttle.step(), self._database.writing() as connection:
                    _require(imports.keep_alive(connection, id, self._clock()))
                    log.add_decisions(connection, chunk)
            receipts = [receipt._replace(answer=b"%d" % count)] if receipt else []
            self._reveal(experiment.key, id, spool, receipts)
        except BaseException:
            with suppress(Unavailable), self._database.writing() as connection:
                imports.abandon(connection, id)
            raise
        return count

    def _receipt(
        self, experiment: Experiment, file: Path, options: ReadOptions, key: str
    ) -> Receipt:
        """The receipt for this idempotency key. A new one has no answer yet."""
        with file.open("rb") as source:
            digest = hashlib.file_digest(source, "blake2b")
        digest.update(options.model_dump_json(exclude_none=True).encode())
        new = Receipt(
            ids.for_receipt(experiment.key, b"i", key), self._clock(), digest.digest(), b""
        )
        with self._database.reading() as connection:
            receipt = log.find_receipts(connection, [new.id]).get(new.id, new)
        if receipt.fingerprint != new.fingerprint:
            raise reused_key()
        return receipt

    def _reveal(self, key: int, id: int, spool: Path, receipts: list[Receipt]) -> None:
        with self._database.locking(key, LOCK_WAIT_SECONDS) as lock:
            if log.find_receipts(lock.connection, [receipt.id for receipt in receipts]):
                raise Collision(
                    "Another request has just imported this file. Retry for its answer."
                )
            now = self._clock()
            learned = states.read(lock.connection, key, self._clock)
            experiment, before = learned.experiment, learning.pack(learned.knowledge.dump())
            state = workers.run(
                _learn, self._throttle.while_locked(lock), experiment, before, spool, now
            )
            with lock.writing() as connection:
                _require(imports.keep_alive(connection, id, now))
                imports.end(connection, id)
                log.add_receipts(connection, receipts)
                learning.save_state(connection, key, state, list(learned.unsaved))
        knowledge = experiment.knowledge(state)
        self._cache.add(states.State(experiment, knowledge, learned.version + 1))


def _require(alive: bool) -> None:
    if not alive:
        raise Unavailable("The import was interrupted, and nothing was imported. Send it again.")


def _learn(
    progress: workers.Progress, experiment: Experiment, state: bytes, spool: Path, now: int
) -> bytes:
    knowledge, chunks = experiment.knowledge(state), spooling.chunks(spool)
    while decisions := [row for chunk in islice(chunks, 4) for row in chunk]:
        replay.teach(knowledge, decisions, now)
        progress(0)
    experiment.policy.conclude(knowledge)
    return learning.pack(knowledge.dump())
