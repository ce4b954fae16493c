"""Creates, changes and deletes experiments. Every method blocks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
from pydantic import ValidationError

from armful import limits
from armful.bandits.inference.planning import check_plan
from armful.bandits.policies.base import Policy
from armful.bandits.reporting.models.verdict import Verdict
from armful.bandits.types import Array
from armful.errors import Conflict, Invalid, NotFound
from armful.live.experiments.arms import ArmSpec
from armful.live.experiments.definition import Definition
from armful.live.experiments.experiment import (
    Experiment,
    Lengths,
    MetricStart,
    Setup,
    checked,
    load,
    note_length,
    unknown_experiment,
    wrong_length,
)
from armful.live.experiments.fields import STORED
from armful.live.experiments.patches import ArmPatch, ExperimentPatch
from armful.live.learning import archive, replay, states
from armful.live.learning.cache import Cache
from armful.live.runtime import workers
from armful.live.runtime.clock import Clock
from armful.live.runtime.throttle import Throttle
from armful.storage import experiments, learning
from armful.storage.database import Collision, Database, ExperimentLock
from armful.validation import describe

LOCK_WAIT_SECONDS = 5.0


class Editor:
    def __init__(self, database: Database, cache: Cache, clock: Clock, throttle: Throttle) -> None:
        self._database, self._cache, self._clock, self._throttle = database, cache, clock, throttle

    def create(self, definition: Definition) -> tuple[Experiment, bool]:
        """The experiment, and whether it is new."""
        setup = _completed(Setup(definition=definition), None)
        _check(Experiment(0, 0, 0, setup))
        try:
            with self._database.writing() as connection:
                is_new = experiments.find(connection, definition.id) is None
                if is_new:
                    texts = setup.model_dump_json(), definition.model_dump_json()
                    experiments.create(connection, definition.id, *texts, self._clock())
                experiment, row = load(connection, definition.id)
        except Collision:
            return self.create(definition)
        original = Definition.model_validate(orjson.loads(row.created_as), context=STORED)
        known = experiment.definition, original
        if definition.model_dump() not in [version.model_dump() for version in known]:
            raise Conflict(
                f"The experiment {definition.id!r} exists, with other settings. "
                "Change it with PATCH, or pick another id.",
                "experiment_exists",
            )
        return experiment, is_new

    def delete(self, id: str) -> None:
        """Its log is swept away later."""
        key = self._key(id)
        with self._database.locking(key, LOCK_WAIT_SECONDS) as lock, lock.writing() as connection:
            experiments.mark_deleted(connection, key, self._clock())
        self._cache.drop(key)

    def patch(self, id: str, patch: ExperimentPatch) -> Experiment:
        fields = {name: getattr(patch, name) for name in patch.model_fields_set}
        return self._edit(self._key(id), lambda setup: _redefined(setup, **fields))

    def add_arm(self, id: str, arm: ArmSpec) -> Experiment:
        def change(setup: Setup) -> Setup:
            if any(other.id == arm.id for other in setup.definition.arms):
                raise Conflict(f"The arm {arm.id!r} exists. Change it with PATCH.", "arm_exists")
            return _redefined(setup, arms=[*setup.definition.arms, arm])

        return self._edit(self._key(id), change)

    def patch_arm(self, id: str, arm_id: str, patch: ArmPatch) -> Experiment:
        def change(setup: Setup) -> Setup:
            arms: list[Any] = list(setup.definition.arms)
            index = next((at for at, arm in enumerate(arms) if arm.id == arm_id), None)
            if index is None:
                raise NotFound(f"{id!r} has no arm {arm_id[:256]!r}.", "unknown_arm")
            derived = set() if arms[index].price is None else {"value"}
            arms[index] = arms[index].model_dump(exclude=derived) | patch.model_dump(
                exclude_unset=True
            )
            return _redefined(setup, arms=arms)

        return self._edit(self._key(id), change)

    def store_verdict(self, experiment: Experiment, verdict: Verdict | None) -> Verdict | None:
        """Keep `verdict`, or none, unless `experiment` was edited since. Returns what is stored."""

        def change(setup: Setup) -> Setup:
            if setup != experiment.setup:
                return setup
            return setup.model_copy(update={"verdict": verdict, "verdict_in_doubt": False})

        return self._edit(experiment.key, change).setup.verdict

    def fix_lengths(self, key: int, lengths: Lengths) -> None:
        self._edit(key, lambda setup: with_lengths(setup, lengths))

    def _key(self, id: str) -> int:
        with self._database.reading() as connection:
            row = experiments.find(connection, checked(id))  # unread, so a damaged one can go
        if row is None:
            raise unknown_experiment(id)
        return row.key

    def _edit(self, key: int, change: Callable[[Setup], Setup]) -> Experiment:
        with self._database.locking(key, LOCK_WAIT_SECONDS) as lock:
            old, _ = load(lock.connection, key)
            setup = _completed(change(old.setup), self._clock())
            if setup.model_dump() == old.setup.model_dump():
                return old
            new = replace(old, revision=old.revision + 1, setup=setup)
            _check(new)
            learned, arrays = self._carry_over(lock, old, new)
            archived = _archive_for(lock, old, new, self._clock())
            knowledge = new.knowledge(None)
            knowledge.restore(arrays)
            new.policy.conclude(knowledge)
            state = learning.pack(knowledge.dump())
            with lock.writing() as connection:
                experiments.redefine(connection, key, setup.model_dump_json())
                learning.save_state(connection, key, state, list(learned.unsaved))
                if archived:
                    learning.save_archive(connection, key, archived)
        self._cache.add(states.State(new, knowledge, learned.version + 1))
        return new

    def _carry_over(
        self, lock: ExperimentLock, old: Experiment, new: Experiment
    ) -> tuple[states.State, dict[str, Array]]:
        """The old state, and the arrays from which the new one starts.

        A new policy's own evidence is rebuilt from the log while the old policy keeps serving.
        The report's evidence is kept, since retention may have pruned what it rests on.
        """
        now, covered = self._clock(), None
        rebuilt: dict[str, Array] = {}
        replaced = _replaced(old, new)
        if _model_of(new.policy) != _model_of(old.policy):
            _check_succession(old.policy, new.policy)
            if new.policy.evidence(new.problem):
                url, progress = self._database.url, self._throttle.while_locked(lock)
                rebuilt, covered = workers.run(replay.rebuild, progress, url, new, now)
        learned = states.read(lock.connection, old.key, self._clock, covered)
        arrays = {n: a for n, a in learned.knowledge.dump().items() if _owner(n) not in replaced}
        arrays |= {n: a for n, a in rebuilt.items() if _owner(n) in replaced}
        if rebuilt:
            arrays["now"] = np.maximum(arrays["now"], rebuilt["now"])
        _check_growth(arrays, old.problem.size, new.problem.size)
        return learned, arrays


def _replaced(old: Experiment, new: Experiment) -> set[str]:
    """The keys of the evidence that a change of policy makes obsolete."""
    if _model_of(new.policy) == _model_of(old.policy):
        return set()
    return {item.key for e in (old, new) for item in e.policy.evidence(e.problem)}


def _archive_for(lock: ExperimentLock, old: Experiment, new: Experiment, now: int) -> bytes | None:
    """The archive without the old policy's evidence, or None if it needs no change."""
    if old.pruned_before is None or not (replaced := _replaced(old, new)):
        return None
    arrays = archive.read(lock.connection, old, now).dump()
    return learning.pack({n: a for n, a in arrays.items() if _owner(n) not in replaced})


def with_lengths(setup: Setup, lengths: Lengths) -> Setup:
    for vector, length in lengths.items():
        if setup.lengths.get(vector, length) != length:
            raise wrong_length(setup.lengths, vector, length)
    return setup.model_copy(update={"lengths": setup.lengths | lengths})


def _redefined(setup: Setup, **fields: Any) -> Setup:
    document = dict(setup.definition) | fields
    try:
        return setup.model_copy(update={"definition": Definition.model_validate(document)})
    except ValidationError as error:
        raise Invalid(describe(error.errors(), document)) from None


def _completed(setup: Setup, now: int | None) -> Setup:
    """`setup` with what its definition implies. `now` is None for a new experiment."""
    lengths, slot = setup.lengths.copy(), setup.unlisted_slot
    for arm in setup.definition.arms:
        note_length(lengths, "features", arm.features)
    if slot is None and setup.definition.policy.scores_features:
        slot = len(setup.definition.arms)
    metrics, added = {}, setup.metrics_added
    for name in setup.definition.metrics:
        metrics[name] = setup.metrics.get(name) or MetricStart(number=added, since=now)
        added += name not in setup.metrics
    return setup.model_copy(
        update={
            "lengths": lengths,
            "unlisted_slot": slot,
            "metrics": metrics,
            "metrics_added": added,
        }
    )


def _check(experiment: Experiment) -> None:
    problem, policy = experiment.problem, experiment.policy
    if len(problem.slots) < problem.arm_count:
        policy.refuse("has points too close together to tell apart. Widen its range.")
    policy.check(problem)
    if problem.plan:
        check_plan(problem.plan, problem, policy)
    if policy.contextual and not policy.scores_features:
        width = experiment.setup.lengths.get("context", 0) + 1
        if problem.size * policy.memory.slices * width**2 > limits.MODEL_CELLS:
            raise _too_large()


def _check_succession(old: Policy, new: Policy) -> None:
    if (old.feedback, old.row_length) != (new.feedback, new.row_length):
        new.refuse("cannot read the outcomes in this log. Create a new experiment.")
    if not np.array_equal(np.asarray(old.points), np.asarray(new.points)):
        new.refuse("would change the range from which this log was drawn. Create a new experiment.")


def _check_growth(arrays: dict[str, Array], arms_before: int, arms: int) -> None:
    """A model's width was capped for the arms that it had then, so more arms may not fit."""
    per_arm = [a.size for a in arrays.values() if a.ndim == 5 and a.shape[2] == arms_before > 1]
    if arms > arms_before and max(per_arm, default=0) * arms / arms_before > 2 * limits.MODEL_CELLS:
        raise _too_large()


def _too_large() -> Invalid:
    return Invalid(
        f"Arms × features² would pass the limit of {limits.MODEL_CELLS:,}. "
        'Send fewer features, or use a "shared": true model.',
        "model_too_large",
    )


def _model_of(policy: Policy) -> dict[str, Any]:
    """The parameters that may bear on what a policy has learned or concluded."""
    return policy.model_dump(exclude={"floor"})


def _owner(array_name: str) -> str:
    return array_name.partition(".")[0]
