"""Creates, changes and deletes experiments. Every method blocks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import orjson

from armful import limits
from armful.bandits.auto.evidence import Fitted
from armful.errors import ArmfulError, Conflict, Outdated
from armful.live.budgets import check_arms
from armful.live.experiments import defaults, patches, soundness
from armful.live.experiments.arms import ArmSpec
from armful.live.experiments.consistency import check_experiment, model_too_large
from armful.live.experiments.definition import Definition
from armful.live.experiments.experiment import Experiment, checked, load, locked, unknown_experiment
from armful.live.experiments.fields import STORED
from armful.live.experiments.patches import ArmPatch, ExperimentPatch
from armful.live.experiments.setup import (
    Lengths,
    MetricStart,
    Setup,
    SetupChange,
    note_length,
    wrong_length,
)
from armful.live.learning import archive, carry_over, states
from armful.live.learning.cache import LARGE_BYTES, Cache
from armful.live.learning.carry_over import Arrays
from armful.live.management import layers, verdicts
from armful.live.management.changes import difference
from armful.live.runtime import workers
from armful.live.runtime.clock import Clock
from armful.live.runtime.threads import Throttle
from armful.storage import experiments, learning, log, names
from armful.storage.database import Collision, Connection, Database, ExperimentLock
from armful.tuning import Tuning

LOCK_WAIT_SECONDS = 5.0


class Editor:
    """`by` is the name of the caller's key, for the record of changes."""

    def __init__(
        self, database: Database, cache: Cache, clock: Clock, throttle: Throttle, tuning: Tuning
    ) -> None:
        self._database, self._cache, self._clock, self._throttle = database, cache, clock, throttle
        self._most_rows_here = tuning.rebuild_here_rows

    def create(self, definition: Definition, by: str | None = None) -> tuple[Experiment, bool]:
        """The experiment, and whether it is new."""
        setup = drafted(definition).setup
        try:
            with self._database.writing() as connection:
                is_new, now = experiments.find(connection, definition.id) is None, self._clock()
                if is_new:
                    texts = setup.model_dump_json(), setup.definition.model_dump_json()
                    experiments.create(connection, definition.id, *texts, now)
                experiment, row = load(connection, definition.id)
                if is_new:
                    experiment = _placed(connection, None, experiment)
                    if experiment.setup.layer_ranges:
                        stored = experiment.setup.model_dump_json()
                        experiments.redefine(connection, row.key, stored)
                        experiment, row = load(connection, row.key)
                    check_arms(connection, experiment)
                    names.set_listeners(connection, row.key, experiment.event_names)
                    fields = orjson.loads(row.created_as)
                    experiments.add_change(connection, row.key, now, by, {}, fields)
        except Collision:
            return self.create(definition, by)
        original = Definition.model_validate(orjson.loads(row.created_as), context=STORED)
        unknowable = {"overrides"} if experiment.setup.scrubbed else None
        known = [each.model_dump(exclude=unknowable) for each in (experiment.definition, original)]
        meant = definition if experiment.setup.predates_defaults else setup.definition
        if meant.model_dump(exclude=unknowable) not in known:
            raise Conflict(
                f"The experiment {definition.id!r} exists, with other settings. "
                "Change it with PATCH, or pick another id.",
                "experiment_exists",
            )
        return experiment, is_new

    def delete(self, id: str) -> None:
        """Its log is swept away later."""
        key = self._key(id)
        with self._database.locking(key, LOCK_WAIT_SECONDS) as lock:
            if _is_locked(lock, key):
                raise locked("Deleting it would destroy its record")
            with lock.writing() as connection:
                experiments.mark_deleted(connection, key, self._clock())
        self._cache.drop(key)

    def patch(
        self, id: str, patch: ExperimentPatch, by: str | None = None, if_match: str | None = None
    ) -> Experiment:
        return self._redefine(id, by, if_match, lambda old: patches.patched(old, patch))

    def add_arm(
        self, id: str, arm: ArmSpec, by: str | None = None, if_match: str | None = None
    ) -> Experiment:
        return self._redefine(id, by, if_match, lambda old: patches.with_arm(old, arm))

    def patch_arm(
        self, id: str, arm: str, patch: ArmPatch, by: str | None = None, if_match: str | None = None
    ) -> Experiment:
        return self._redefine(id, by, if_match, lambda s: patches.with_arm_patched(s, arm, patch))

    @contextmanager
    def previewing(
        self, id: str
    ) -> Iterator[tuple[Experiment, Callable[[SetupChange], Experiment]]]:
        """The experiment, and a function that gives it as a change would leave it, or raises the
        refusal that the change would meet. Nothing is stored, and no lock is taken."""
        with self._database.reading(consistent=True) as connection:
            learned = states.read(connection, checked(id), self._clock)
            old = learned.experiment

            def after(change: SetupChange) -> Experiment:
                new = replace(old, setup=_completed(change(old.setup), self._clock()))
                soundness.check_unlocked(old.definition, new.definition)
                return _checked(connection, learned, new)

            yield old, after

    def doubt_verdict(self, key: int) -> None:
        """The stored verdict now stands only if the next report bears it out."""
        self.edit(key, verdicts.with_doubt)

    def fix_lengths(self, key: int, lengths: Lengths) -> None:
        self.edit(key, lambda setup: _with_lengths(setup, lengths))

    def edit(self, key: int, change: SetupChange, by: str | None = None) -> Experiment:
        """Stores the setup that `change` makes of the present one, together with its state."""
        with self._database.locking(key, LOCK_WAIT_SECONDS) as lock:
            old, _ = load(lock.connection, key)
            setup = _completed(change(old.setup), self._clock())
            if not _differs(old.setup, setup):
                return old
            new = replace(old, revision=old.revision + 1, setup=setup)
            learned = states.read(lock.connection, key, self._clock)
            before, after = difference(old.definition, new.definition)
            new = _checked(lock.connection, learned, new)
            learned, arrays, archived = self._carry_over(lock, learned, new)
            knowledge = new.knowledge(None)
            knowledge.restore(arrays)
            new.policy.conclude(knowledge)
            state = learning.pack(knowledge.dump())
            with lock.writing() as connection:
                new = _placed(connection, old, new)
                experiments.redefine(connection, key, new.setup.model_dump_json())
                learning.save_state(connection, key, state, list(learned.unsaved))
                if archived:
                    learning.save_archive(connection, key, archived)
                if new.event_names != old.event_names:
                    names.set_listeners(connection, key, new.event_names)
                if after:
                    experiments.add_change(connection, key, self._clock(), by, before, after)
        self._cache.add(states.State(new, knowledge, learned.version + 1))
        return new

    def _redefine(
        self, id: str, by: str | None, if_match: str | None, change: SetupChange
    ) -> Experiment:
        """An edit that the owner asks for. `if_match` is the header of that name."""
        key = self._key(id)

        def if_allowed(setup: Setup) -> Setup:
            changed = change(setup)
            old, new = setup.definition, changed.definition
            is_current = _matches(if_match, Experiment(key, 0, 0, setup).etag)
            # An edit that changes nothing overwrites nothing. It is most often a retry.
            if not is_current and _differs(setup, changed):
                raise Outdated(
                    "Someone has changed this experiment since you read it. "
                    "Read it again, and repeat your change if you still want it."
                )
            soundness.check_unlocked(old, new)
            if old.locked:
                return setup.model_copy(update={"definition": new})
            is_first = setup.first_holdout is None and new.holdout != old.holdout
            first_holdout = old.holdout if is_first else setup.first_holdout
            return changed.model_copy(update={"first_holdout": first_holdout})

        try:
            return self.edit(key, if_allowed, by)
        except Collision:  # another experiment of its layer was changed at the same moment
            return self._redefine(id, by, if_match, change)

    def _key(self, id: str) -> int:
        with self._database.reading() as connection:
            row = experiments.find(connection, checked(id))  # unread, so a damaged one can go
        if row is None:
            raise unknown_experiment(id)
        return row.key

    def _carry_over(
        self, lock: ExperimentLock, learned: states.State, new: Experiment
    ) -> tuple[states.State, Arrays, bytes | None]:
        """The old state, the arrays from which the new one starts, and any new archive.

        What has to be learned again comes from the log, while the old experiment keeps serving.
        """
        old, now, archived = learned.experiment, self._clock(), None
        gone, keys = carry_over.obsolete(old, new), carry_over.to_relearn(old, new)
        if old.pruned_before is not None and (gone or keys):
            pruned = archive.read(lock.connection, old, now).dump()
            archived = learning.pack(carry_over.without(pruned, gone))
        if keys:
            progress = self._throttle.while_locked(lock)
            arguments = new, archived, now, Fitted.key in keys
            if self._is_small(learned, new):
                relearned = carry_over.relearn(progress, self._database, *arguments)
            else:
                work, url = carry_over.relearn_in_a_worker, self._database.url
                relearned = workers.run(work, progress, url, *arguments)
            learned = states.read(lock.connection, old.key, self._clock, relearned.covered)
        arrays = carry_over.without(learned.knowledge.dump(), gone)
        if keys:
            arrays = carry_over.merged(arrays, relearned.arrays, keys)
        _check_growth(arrays, old.problem.size, new.problem.size)
        return learned, arrays, archived

    def _is_small(self, learned: states.State, new: Experiment) -> bool:
        """Whether relearning is so quick that starting a process would take longer."""
        decisions = learned.knowledge.ledger.tally().issued.sum()
        is_simple = not new.policy.contextual and learned.size() <= LARGE_BYTES
        return bool(decisions <= (self._most_rows_here if is_simple else 0))


def drafted(definition: Definition) -> Experiment:
    """The experiment that a new definition would make, unless it is refused. It is not stored."""
    defaulted = sorted(defaults.left_out(definition))
    setup = Setup(definition=definition, defaulted=defaulted, predates_defaults=False)
    experiment = Experiment(0, 0, 0, _completed(setup, None))
    check_experiment(experiment)
    return experiment


def _checked(connection: Connection, learned: states.State, new: Experiment) -> Experiment:
    """`new`, unless it is refused, with what it leaves of the verdict."""
    old = learned.experiment
    check_experiment(new)
    check_arms(connection, new, old)
    soundness.check_succession(old.policy, new.policy)
    if old.pruned_before is not None or log.page(connection, old.key, None, 1):
        soundness.check_running(old, new, learned.knowledge)
    return replace(new, setup=verdicts.carried_over(old, new, learned.knowledge))


def _placed(connection: Connection, old: Experiment | None, new: Experiment) -> Experiment:
    """`new`, with the places that it takes in its layer."""
    layer = old.definition.layer if old else None
    if layer and layer != new.definition.layer:
        layers.leave(connection, new.key, layer)
    held = new.setup.layer_ranges if layer == new.definition.layer else []
    if (ranges := layers.hold(connection, new.key, new.definition, held)) == new.setup.layer_ranges:
        return new
    return replace(new, setup=new.setup.model_copy(update={"layer_ranges": ranges}))


def _differs(old: Setup, new: Setup) -> bool:
    return old.model_dump() != new.model_dump()


def _matches(if_match: str | None, etag: str) -> bool:
    """A weak tag will do, since a proxy that compresses an answer marks its tag so."""
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in (if_match or "*").split(",")}
    return not tags.isdisjoint({"*", etag.strip('"')})


def _is_locked(lock: ExperimentLock, key: int) -> bool:
    try:
        return load(lock.connection, key)[0].definition.locked
    except ArmfulError:  # a damaged one can go
        return False


def _with_lengths(setup: Setup, lengths: Lengths) -> Setup:
    for vector, length in lengths.items():
        if setup.lengths.get(vector, length) != length:
            raise wrong_length(setup.lengths, vector, length)
    return setup.model_copy(update={"lengths": setup.lengths | lengths})


def _completed(setup: Setup, now: int | None) -> Setup:
    """`setup` with what its definition implies. `now` is None for a new experiment."""
    definition = defaults.filled_in(setup.definition, setup.defaulted)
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
            "definition": definition,
            "lengths": lengths,
            "unlisted_slot": slot,
            "metrics": metrics,
            "metrics_added": added,
        }
    )


def _check_growth(arrays: Arrays, arms_before: int, arms: int) -> None:
    """A model's width was capped for the arms that it had then, so more arms may not fit."""
    per_arm = [a.size for a in arrays.values() if a.ndim == 5 and a.shape[2] == arms_before > 1]
    if arms > arms_before and max(per_arm, default=0) * arms / arms_before > 2 * limits.MODEL_CELLS:
        raise model_too_large()
