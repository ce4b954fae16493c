"""Step 3 of a choose or a reward: one transaction for all the writes that are waiting."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from armful.live.learning.cache import Loaded
from armful.live.runtime.clock import Clock
from armful.live.runtime.metrics import Metrics
from armful.live.serving.choose import Choices, record_choices
from armful.live.serving.reward import Rewards, Void, record_rewards
from armful.live.serving.transaction import Transaction
from armful.storage import experiments, ids
from armful.storage.database import Database


class Stale(Exception):
    """A request was prepared on an outdated view of its experiment, and must start again."""


class Write(NamedTuple):
    loaded: Loaded
    after_pause: bool
    """The experiment had been idle here, so another replica may have learned much since."""
    change: Choices | Rewards | Void


class Committer:
    def __init__(self, database: Database, metrics: Metrics, clock: Clock) -> None:
        self._database, self._metrics, self._clock = database, metrics, clock
        self._ids = ids.DecisionIds()

    def commit(self, writes: Sequence[Write]) -> list[Any]:
        """Each write's answer, or the exception that refuses it."""
        results: dict[int, Any] = {}
        choices: dict[int, Choices] = {}
        outcomes: dict[int, Rewards | Void] = {}
        with self._database.writing() as connection:
            keys = list({write.loaded.experiment.key for write in writes})
            heads = experiments.heads(connection, keys)
            for index, (loaded, after_pause, change) in enumerate(writes):
                revision, version = heads.get(loaded.experiment.key, (0, 0))
                is_behind = after_pause and version > loaded.state.version
                if revision != loaded.experiment.revision or is_behind:
                    results[index] = Stale()
                elif isinstance(change, Choices):
                    choices[index] = change
                else:
                    outcomes[index] = change
            transaction = Transaction(connection, self._clock(), self._ids)
            answers = record_rewards(transaction, list(outcomes.values()))
            answers += record_choices(transaction, list(choices.values()))
            results.update(zip([*outcomes, *choices], answers, strict=True))
            transaction.write()
        size = sum(write.change.size for write in writes)
        self._metrics.committed(size, len(transaction.new_decisions))
        return [results[index] for index in range(len(writes))]
