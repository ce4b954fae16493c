"""At start-up, stores in today's format whatever an earlier release has learned.

`storage.upgrades` converts an older state whenever it is read. This makes that last, since older
models held plain text that no erasure could find, and supplies the archives that format 1 lacked.
"""

import logging
from contextlib import nullcontext

from armful.bandits.evidence.reports.amounts import Rounding
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.etc import Commitment
from armful.bandits.searches.base import SearchProgress
from armful.errors import Unavailable
from armful.live.learning import replay, states
from armful.live.runtime.clock import Clock
from armful.storage import learning, scans
from armful.storage.database import Database, ExperimentLock

logger = logging.getLogger(__name__)

LOCK_WAIT_SECONDS = 3_600
"""A replica that started first may be going through the experiment's whole log."""


def store_anew(database: Database, clock: Clock) -> None:
    with database.reading() as connection:
        keys = learning.in_older_formats(connection)
    for key in sorted(keys):
        try:
            with database.locking(key, LOCK_WAIT_SECONDS) as lock:
                _store(database, lock, key, clock)
        except Unavailable:
            raise
        except Exception:  # it is damaged, which must not keep the others from being served
            logger.exception("Could not upgrade an experiment", extra={"experiment_key": key})


def _store(database: Database, lock: ExperimentLock, key: int, clock: Clock) -> None:
    state, archive = states.read_checkpoint(lock.connection, key), None
    if stored := learning.load_archive(lock.connection, key):
        archive = state.experiment.knowledge(stored)
    elif state.experiment.pruned_before is not None:
        archive = _beyond_the_log(database, lock, key, clock)
    if not state.knowledge.ledger.has_slates and scans.has_slates(lock.connection, key):
        state.knowledge.has_traces = True  # format 1 learned slates without their positions
    with lock.writing() as connection:
        learning.save_state(connection, key, learning.pack(state.knowledge.dump()), [])
        if archive is not None:
            learning.save_archive(connection, key, learning.pack(archive.dump()))


def _beyond_the_log(database: Database, lock: ExperimentLock, key: int, clock: Clock) -> Knowledge:
    """Makes an archive from all in the state that the remaining log does not account for."""
    with database.reading(consistent=True) as connection:
        state = states.read(connection, key, clock)
        knowledge, blank, now = state.knowledge, state.experiment.knowledge(None), clock()
        for page in replay.pages(lambda: nullcontext(connection), key):
            as_learned = [row._replace(position=None, shuffled=None) for row in page]
            replay.teach(knowledge, as_learned, now, sign=-1)
            lock.keep_alive()
    for name in knowledge.evidence.keys() & {Rounding.key, SearchProgress.key, Commitment.key}:
        knowledge.evidence[name] = blank.evidence[name]
    knowledge.has_traces = False
    return knowledge
