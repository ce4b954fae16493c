"""Inside a commit: lets a subject share the decisions that they got under an earlier name."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from armful.live.experiments.experiment import Experiment
from armful.live.serving.directory import Directory
from armful.live.serving.sticky import has_lapsed
from armful.live.serving.transaction import Transaction
from armful.storage import ids, names
from armful.storage.records import Assignment


class Alias(NamedTuple):
    subject: str
    previous: str
    size: int = 1


def record_aliases(
    transaction: Transaction, directory: Directory, calls: Sequence[Alias]
) -> list[dict[str, Any]]:
    known = directory.current(transaction.connection, names.revisions(transaction.connection))
    people = {name for call in calls for name in (call.subject, call.previous)}
    transaction.read_assignments({ids.for_subject(key, name) for key in known for name in people})
    answers = []
    for call in calls:
        if call.subject != call.previous:
            names.add_alias(transaction.connection, call.subject, call.previous, transaction.now)
        statuses = {each.id: _share(transaction, each, call) for each in known.values()}
        results = [{"experiment_id": id, "status": own} for id, own in statuses.items() if own]
        answers.append({"experiments": results})
    return answers


def _share(transaction: Transaction, experiment: Experiment, alias: Alias) -> str | None:
    """None if `previous` has no decision here."""
    old, new = (ids.for_subject(experiment.key, name) for name in (alias.previous, alias.subject))
    if experiment.problem.is_catalogue:
        held = names.item_assignments(transaction.connection, old)
        transaction.read_assignments({new + each.id.removeprefix(old) for each in held})
    else:
        held = [transaction.assignments[old]] if old in transaction.assignments else []
    statuses = {
        _share_one(transaction, experiment, each._replace(id=new + each.id.removeprefix(old)))
        for each in held
        if not has_lapsed(experiment, each, transaction.now)
    }
    return "applied" if "applied" in statuses else min(statuses, default=None)


def _share_one(transaction: Transaction, experiment: Experiment, wanted: Assignment) -> str:
    own = transaction.assignments.get(wanted.id)
    if own and not has_lapsed(experiment, own, transaction.now):
        is_same = own.decisions[-ids.DECISION_BYTES :] == wanted.decisions[-ids.DECISION_BYTES :]
        return "duplicate" if is_same else "kept"
    if experiment.definition.locked:  # or a caller could pick a participant's arm
        return "locked"
    transaction.claim(wanted)
    return "applied"
