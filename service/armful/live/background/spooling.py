"""Checks a file against its experiment, and spools it as rows that are ready to store."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import orjson

from armful.errors import Invalid
from armful.live.experiments.experiment import Experiment, Lengths, note_length
from armful.live.runtime import workers
from armful.live.runtime.clock import SECOND
from armful.live.serving.outcomes import reward_value, within_bounds
from armful.offline.logs.reading import ReadOptions, read_log
from armful.offline.logs.row import LoggedRow
from armful.offline.logs.source import bad_row
from armful.storage import ids
from armful.storage.records import Decision

CHUNK_ROWS = 512


def write(
    progress: workers.Progress,
    experiment: Experiment,
    file: Path,
    options: ReadOptions,
    spool: Path,
    import_id: int,
    now: int,
) -> tuple[int, Lengths]:
    """Returns how many rows there are, and the lengths of their vectors."""
    lengths, count = experiment.setup.lengths.copy(), 0
    rows = read_log(file, options)
    with spool.open("wb") as output:
        while chunk := list(islice(rows, CHUNK_ROWS)):
            times = [now if row.time is None else round(row.time * SECOND) for row in chunk]
            # The row's number keeps the file's order among rows of one time.
            orders = (max(t, 0) * ids.ORDER_PER_MICROSECOND + n for n, t in enumerate(times, count))
            new_ids = ids.for_decisions(experiment.key, orders, len(chunk))
            decisions = []
            for row, id, moment in zip(chunk, new_ids, times, strict=True):
                decision = _decision(experiment, row, id, min(moment, now), import_id, lengths)
                decisions.append(tuple(decision))
            pickle.dump(decisions, output)
            count += len(chunk)
            progress(0)
    return count, lengths


def _decision(
    experiment: Experiment, row: LoggedRow, id: bytes, at: int, import_id: int, lengths: Lengths
) -> Decision:
    column, may_be_unlisted = "arm", bool(row.features) or experiment.policy.learns_ids
    try:
        slot = _slot(experiment, row.arm, may_be_unlisted)
        column, reward = "reward", None
        if row.reward is not None or row.observation is not None:
            reward = reward_value(experiment, row.reward, row.observation)
            if reward or not experiment.problem.silence_is_zero:
                within_bounds(experiment, reward)
        column = "context"
        note_length(lengths, "context", row.context)
        column = "features"
        note_length(lengths, "features", row.features)
        column = "opponent" if experiment.policy.plays_duels else "feature"
        partner = _partner(experiment, row, slot)
    except Invalid as error:
        raise bad_row(row.line, error.detail, column) from None
    features = row.features
    if experiment.policy.scores_features and not features:
        features = experiment.features_of(slot)
    return Decision(
        id,
        at,
        experiment.arms[slot].id or row.arm,
        slot,
        row.probability,
        held_out=row.holdout,
        subject=row.subject,
        context=_json(row.context),
        features=_json(features),
        candidates=_json(row.candidates),
        position=row.position,
        partner=partner,
        value=row.value,
        value_given=row.value is not None or None,
        candidate_values=_json(row.candidate_values),
        # An import gives new ids, so the file's cannot be followed. It still counts nowhere.
        stands_in_for=None if row.stands_in_for is None else ids.for_nothing(experiment.key),
        import_id=import_id,
        reward=reward,
        observation=_json(row.observation),
        void=row.void or None,
        reward_value=row.reward_value,
    )


def _slot(experiment: Experiment, arm: str, may_be_unlisted: bool = False) -> int:
    problem = experiment.problem
    if arm and arm in problem.slots:
        return problem.slots[arm]
    if may_be_unlisted and experiment.setup.unlisted_slot is not None:
        return experiment.setup.unlisted_slot
    if experiment.policy.points is None:
        raise Invalid(f"{arm!r} is not an arm of this experiment. Add it first.")
    with suppress(ValueError):
        if problem.positions.min() <= float(arm) <= problem.positions.max():
            return int(np.abs(problem.positions - float(arm)).argmin())
    raise Invalid(f"{arm!r} is not a number within this experiment's range.")


def _partner(experiment: Experiment, row: LoggedRow, slot: int) -> int | None:
    policy = experiment.policy
    if policy.plays_duels:
        if row.opponent is None or (opponent := _slot(experiment, row.opponent)) == slot:
            raise Invalid("A duel needs another arm as its opponent.")
        return opponent
    if policy.measures_entries:
        if row.feature is None or not 0 <= row.feature < (policy.row_length or 0):
            raise Invalid(f"It must be an index below {policy.row_length}.")
        return row.feature
    return None


def _json(value: object) -> str | None:
    return orjson.dumps(value).decode() if value else None


def chunks(spool: Path) -> Iterator[list[Decision]]:
    with spool.open("rb") as source:
        while source.peek(1):
            yield list(map(Decision._make, pickle.load(source)))
