"""Decides when to fold: at once when the server is quiet, and within a budget when it is busy."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from armful.errors import NotFound, Unavailable
from armful.live.learning import states
from armful.live.learning.cache import Catalog, Served
from armful.live.learning.rebuild import Rebuilder
from armful.live.runtime.clock import SECOND, Clock
from armful.storage.database import Busy, Database

logger = logging.getLogger(__name__)

REST_PER_WORK = 12
"""While requests keep coming, learning rests this many times as long as it works."""
LONGEST_REST_SECONDS = 0.5
QUIET_SECONDS = 0.02
LAG_SHARE = 0.1
"""A reward waits for the fold if this share of the experiment's events is still unlearned."""
LAG_WAIT_SECONDS = 0.25


class Learner:
    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        rebuilder: Rebuilder,
        clock: Clock,
        idle_for: Callable[[], float],
    ) -> None:
        self._rebuilder = rebuilder
        self._database, self._catalog, self._clock = database, catalog, clock
        self._idle_for = idle_for
        self._due: dict[int, None] = {}  # oldest first
        self._waiters: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self._wake, self._hurry = asyncio.Event(), asyncio.Event()

    def notice(self, key: int) -> None:
        """The experiment may have something to learn."""
        self._due[key] = None
        self._wake.set()

    async def keep_up(self, served: Served) -> None:
        """Wait briefly for a fold if the snapshot is far behind.

        A script that replays data can outrun the budget just when each reward matters most.
        The wait is needed only about 20 times each time that the log triples, and never when
        other experiments are waiting too.
        """
        if served.unlearned <= LAG_SHARE * served.snapshot.decisions[0] or len(self._due) > 2:
            return
        if served.experiment.policy.learns:
            self.notice(served.experiment.key)
            self._hurry.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(LAG_WAIT_SECONDS):
                    await self._waiters[served.experiment.key].wait()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            while self._due:
                key = next(iter(self._due))
                del self._due[key]
                waiter = self._waiters.pop(key, None)
                work = await asyncio.to_thread(self._fold, key)
                if waiter:
                    waiter.set()
                await self._rest(min(work * REST_PER_WORK, LONGEST_REST_SECONDS))

    async def _rest(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while not self._waiters:
            left = min(end - time.monotonic(), QUIET_SECONDS - self._idle_for())
            if left <= 0:
                return
            self._hurry.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(max(left, 0.001)):
                    await self._hurry.wait()

    def _fold(self, key: int) -> float:
        """Returns the processor time that it took. What fails stays in the inbox for next time."""
        started = time.thread_time()
        try:
            served = self._catalog.get(key)
            try:
                with self._database.holding(key, wait=0) as hold:
                    learned = states.fold(hold, key, self._clock())
            except Busy:  # another replica is folding, and has probably got ahead of us
                learned = states.peek(self._database, key, self._clock(), inbox=False)
            if learned.knowledge.needs_rebuild(self._clock() / SECOND):
                self._rebuilder.request(key)
            if served:
                self._catalog.publish(learned)
        except NotFound:
            self._catalog.drop(key)
        except Unavailable:
            pass
        except Exception:
            logger.exception("Could not learn", extra={"experiment_key": key})
        return time.thread_time() - started
