"""Imports a file of past decisions, all or nothing, without holding up live ones.

Another process checks the whole file and spools its rows. They are then stored in small
transactions, unseen, and one last transaction reveals them together with what they taught.
"""

import hashlib
import io
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, cast

from armful.errors import Unavailable
from armful.live.background import spooling
from armful.live.background.spooling import Imported
from armful.live.experiments.experiment import Experiment
from armful.live.learning import states
from armful.live.learning.cache import Cache
from armful.live.management.editor import Editor
from armful.live.runtime import workers
from armful.live.runtime.clock import Clock
from armful.live.runtime.scratch import shared
from armful.live.runtime.throttle import Throttle
from armful.live.serving.requests import reused_key
from armful.offline.logs.options import ReadOptions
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

    def preview(self, experiment: Experiment, file: IO[bytes], options: ReadOptions) -> Imported:
        """What an import would understand. It stores nothing."""
        arguments = experiment, shared(file), options, None, 0, self._clock()
        return workers.run(spooling.write, self._throttle.check, *arguments)[0]

    def run(
        self, experiment: Experiment, file: IO[bytes], options: ReadOptions, key: str | None
    ) -> Imported:
        """Blocks."""
        receipt = None if key is None else self._receipt(experiment, file, options, key)
        if receipt and receipt.answer.isdigit():  # as schema 0001 kept it
            return Imported(imported=int(receipt.answer))
        if receipt and receipt.answer:
            return Imported.model_validate_json(receipt.answer)
        id = secrets.randbits(52)
        with TemporaryFile() as rows, TemporaryFile() as messages:
            spools = spooling.Spools(shared(rows), shared(messages))
            arguments = experiment, shared(file), options, spools, id, self._clock()
            answer, lengths = workers.run(spooling.write, self._throttle.check, *arguments)
            if lengths != experiment.setup.lengths:
                self._editor.fix_lengths(experiment.key, lengths)
            with self._database.writing() as connection:
                imports.begin(connection, id, experiment.key, self._clock())
            try:
                for chunk in spooling.spooled(rows):
                    with self._throttle.step(), self._database.writing() as connection:
                        _require(imports.keep_alive(connection, id, self._clock()))
                        log.add_decision_columns(connection, chunk)
                text = answer.model_dump_json().encode()
                receipts = [receipt._replace(answer=text)] if receipt else []
                self._reveal(experiment.key, id, spools.messages, receipts)
            except BaseException:
                with suppress(Unavailable), self._database.writing() as connection:
                    imports.abandon(connection, id)
                raise
        return answer

    def _receipt(
        self, experiment: Experiment, file: IO[bytes], options: ReadOptions, key: str
    ) -> Receipt:
        """The receipt for this idempotency key. A new one has no answer yet."""
        file.seek(0)
        digest = hashlib.file_digest(cast(io.BufferedIOBase, file), "blake2b")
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
                spooling.learn, self._throttle.while_locked(lock), experiment, before, spool, now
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
