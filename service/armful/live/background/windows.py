"""Lengthens a window that proves too short, and lets late events count once a window covers them.

Both follow from what the experiment has learned, so nothing has to be remembered through a crash,
and any replica may do either. Every method blocks.
"""

from collections.abc import Callable
from functools import partial

from armful.bandits.evidence.reports.lateness import Lateness
from armful.live.experiments.experiment import Experiment, load
from armful.live.experiments.patches import redefined
from armful.live.experiments.setup import Setup
from armful.live.learning.states import State
from armful.live.management.editor import Editor
from armful.live.runtime.clock import Clock
from armful.live.runtime.threads import Throttle
from armful.live.serving.outcomes import count_overdue
from armful.live.serving.transaction import Transaction
from armful.storage import ids, log
from armful.storage.database import Database

AUTHOR = "late rewards"
STEP_ROWS = 200


class Windows:
    def __init__(
        self, database: Database, editor: Editor, throttle: Throttle, clock: Clock
    ) -> None:
        self._database, self._editor = database, editor
        self._throttle, self._clock = throttle, clock
        # By experiment, the late events that were looked for in vain, as retention has pruned them.
        self._out_of_reach: dict[int, float] = {}

    def work_for(self, state: State) -> Callable[[], None] | None:
        """What has to be done before `state` counts all that it should."""
        experiment, knowledge = state.experiment, state.knowledge
        if experiment.is_defaulted(None, "window_seconds") and (
            seconds := knowledge[Lateness].better_window()
        ):
            return partial(self._grow, experiment.key, seconds)
        outcomes = (each for each in knowledge.evidence.values() if isinstance(each, Lateness))
        covered = float(sum(each.now_in_time[0] for each in outcomes))
        if covered > 0 and covered != self._out_of_reach.get(experiment.key):
            return partial(self._count_known, experiment.key, covered)
        return None

    def count_covered(self, key: int) -> int:
        """Counts the late events that are now within their window. Gives how many rows had any."""
        found = 0
        for overdue in log.overdue(self._database, key):
            self._throttle.check()
            for start in range(0, len(overdue), STEP_ROWS):
                with self._throttle.step(), self._database.writing() as connection:
                    experiment = load(connection, key)[0]
                    transaction = Transaction(connection, self._clock(), ids.DecisionIds())
                    transaction.read_decisions(overdue[start : start + STEP_ROWS], lock=True)
                    rows = list(transaction.decisions.values())
                    found += sum(count_overdue(transaction, experiment, row) for row in rows)
                    transaction.write()
        return found

    def _count_known(self, key: int, expected: float) -> None:
        if not self.count_covered(key):
            self._out_of_reach[key] = expected

    def _grow(self, key: int, seconds: float) -> None:
        def grown(setup: Setup) -> Setup:
            reward = setup.definition.reward
            is_ours = Experiment(key, 0, 0, setup).is_defaulted(None, "window_seconds")
            if not is_ours or reward.window_seconds >= seconds:  # someone else was quicker
                return setup
            longer = reward.model_copy(update={"window_seconds": seconds})
            definition = redefined(setup.definition, reward=longer)
            return setup.model_copy(update={"definition": definition})

        self._editor.edit(key, grown, AUTHOR)
        self.count_covered(key)
