"""Takes erased subjects out of an experiment's settings, its record, and what it has learned."""

from collections.abc import Collection, Mapping
from typing import Any

import orjson

from armful.bandits.types import Array
from armful.errors import ArmfulError, Unavailable
from armful.live.experiments.experiment import Experiment, Setup, load
from armful.live.learning import carry_over, states
from armful.live.management.editor import Editor
from armful.live.runtime.clock import Clock
from armful.storage import changes, experiments, learning
from armful.storage.database import Database

AUTHOR = "erasure"
LOCK_WAIT_SECONDS = 5.0


class Forgetter:
    def __init__(self, database: Database, editor: Editor, clock: Clock) -> None:
        self._database, self._editor, self._clock = database, editor, clock

    def forget(self, key: int, names: Collection[str], had_contexts: bool) -> None:
        """`had_contexts` says that some have just been taken out of its log."""
        try:
            with self._database.reading() as connection:
                experiment, row = load(connection, key)
        except Unavailable:
            raise
        except ArmfulError:  # deleted, or damaged and so beyond editing
            return
        original = _without(row.created_as, names)
        if original != row.created_as or not experiment.definition.overrides.keys().isdisjoint(
            names
        ):
            self._editor.edit(key, lambda setup: _without_overrides(setup, names), AUTHOR)
            with self._database.writing() as connection:
                experiments.rewrite_original(connection, key, original)
        if experiment.pruned_before is not None and experiment.policy.contextual:
            had_contexts |= self._scrub_archive(experiment, names)
        if had_contexts and _learns_from_contexts(experiment):
            self._editor.edit(key, lambda setup: setup, AUTHOR, relearn=True)
        if had_contexts:
            with self._database.locking(key, LOCK_WAIT_SECONDS) as lock:  # it empties the inbox
                states.store(lock, states.read(lock.connection, key, self._clock))

    def scrub_changes(self, names: Collection[str]) -> None:
        with self._database.reading() as connection:
            rows = changes.about_overrides(connection)
        for row in rows:
            before, after = _without(row.before, names), _without(row.after, names)
            if (before, after) != (row.before, row.after):
                with self._database.writing() as connection:
                    changes.rewrite(connection, row.id, before, after)

    def _scrub_archive(self, experiment: Experiment, names: Collection[str]) -> bool:
        """Whether a model has a column for one of these names. Rows that retention has removed
        cannot be learned again without it, so the model gives up what they taught."""
        model = {
            item.key for item in experiment.policy.evidence(experiment.problem) if not item.shared
        }
        with self._database.locking(experiment.key, LOCK_WAIT_SECONDS) as lock:
            state = states.read(lock.connection, experiment.key, self._clock).knowledge.dump()
            stored = learning.load_archive(lock.connection, experiment.key)
            archive = learning.unpack(stored) if stored else {}
            if _mentions(archive, names):
                with lock.writing() as connection:
                    packed = learning.pack(carry_over.without(archive, model))
                    learning.save_archive(connection, experiment.key, packed)
        return _mentions(state, names)


def _learns_from_contexts(experiment: Experiment) -> bool:
    problem = experiment.problem
    covariates = problem.covariate, *(metric.covariate for metric in problem.metrics)
    return experiment.policy.contextual or any(covariates)


def _mentions(arrays: Mapping[str, Array], names: Collection[str]) -> bool:
    texts = [array.tobytes() for array in arrays.values() if array.itemsize == 1]
    return any(orjson.dumps(name) in text for name in names for text in texts)


def _without(fields: str, names: Collection[str]) -> str:
    """An experiment's fields as JSON, less these subjects' overrides."""
    parsed: dict[str, Any] = orjson.loads(fields)
    kept = {name: arm for name, arm in (parsed.get("overrides") or {}).items() if name not in names}
    if len(kept) == len(parsed.get("overrides") or {}):
        return fields
    return orjson.dumps(parsed | {"overrides": kept}).decode()


def _without_overrides(setup: Setup, names: Collection[str]) -> Setup:
    kept = {name: arm for name, arm in setup.definition.overrides.items() if name not in names}
    definition = setup.definition.model_copy(update={"overrides": kept})
    return setup.model_copy(update={"definition": definition, "scrubbed": True})
