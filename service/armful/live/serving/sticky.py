"""What a sticky subject is shown when they come back.

The decisions that a subject was drawn for stay theirs. While those cannot be shown, because of a
pin, a retired arm or `candidates`, the subject gets stand-ins. A stand-in counts nowhere, and its
rewards go to the drawn decision. If it took that decision's place, the subjects of one arm would
lose their rewards and those of another would not.
"""

from typing import NamedTuple

from armful.live.experiments.experiment import Experiment
from armful.live.runtime.clock import SECOND
from armful.live.serving.check import CheckedRequest, is_pinned
from armful.live.serving.requests import RankRequest
from armful.live.serving.transaction import Transaction
from armful.storage import ids
from armful.storage.records import Decision


class Assigned(NamedTuple):
    drawn: list[Decision]
    stand_ins: list[Decision]


def assigned(
    transaction: Transaction, experiment: Experiment, checked: CheckedRequest
) -> Assigned | None:
    """The subject's decisions, unless they have expired or answer another kind of call."""
    assignment = transaction.assignments.get(checked.subject or b"")
    lifetime = experiment.definition.sticky_seconds
    if assignment is None or (
        lifetime and transaction.now - assignment.created_at > lifetime * SECOND
    ):
        return None
    rows = [
        transaction.decisions[id]
        for id in ids.split(assignment.decisions)
        if id in transaction.decisions
    ]
    drawn = [row for row in rows if row.stands_in_for is None]
    if not drawn or (drawn[0].position is None) != (checked.positions is None):
        return None
    most = checked.request.k if isinstance(checked.request, RankRequest) else 1
    if not (checked.positions or 1) <= len(drawn) <= most:
        return None
    return Assigned(drawn, [row for row in rows if row.stands_in_for is not None])


def shown(
    transaction: Transaction, experiment: Experiment, checked: CheckedRequest
) -> list[Decision] | None:
    """What the subject gets again, or None if something has to be drawn."""
    held = assigned(transaction, experiment, checked)
    if held is None:
        return None
    if _can_show(experiment, checked, held.drawn):
        if held.stand_ins:
            transaction.assign(checked.subject or b"", held.drawn, sticky=True)
        return held.drawn
    return held.stand_ins if _can_show(experiment, checked, held.stand_ins) else None


def assign(
    transaction: Transaction, experiment: Experiment, checked: CheckedRequest, new: list[Decision]
) -> list[Decision]:
    """Give the subject these new decisions. They become stand-ins if the subject has others."""
    assert checked.subject is not None
    held = assigned(transaction, experiment, checked)
    if held is None:
        transaction.assign(checked.subject, new, sticky=True)
        return new
    pairs = zip(new, held.drawn, strict=False)
    stand_ins = [row._replace(stands_in_for=drawn.id) for row, drawn in pairs]
    transaction.assign(checked.subject, [*stand_ins, *held.drawn], sticky=True)
    kept = {(row.arm, row.position) for row in new}
    transaction.moved += [(experiment, d.id) for d in held.drawn if (d.arm, d.position) not in kept]
    return stand_ins


def note_moves(transaction: Transaction) -> None:
    """Mark the decisions whose outcome a stand-in may now affect, so that the report can say so."""
    transaction.read_decisions({id for _, id in transaction.moved}, lock=True)
    for experiment, id in transaction.moved:
        row = transaction.decisions[id]
        is_final = row.reward is not None and experiment.problem.first_is_final
        if not (row.moved or row.void or is_final or transaction.now > experiment.expiry(row)):
            transaction.update(row._replace(moved=True))
            transaction.changes[experiment.key].add(row, moved=1)


def _can_show(experiment: Experiment, checked: CheckedRequest, decisions: list[Decision]) -> bool:
    if len(decisions) != (checked.positions or 1):
        return False
    if is_pinned(experiment, checked.options):
        return decisions[0].slot == experiment.problem.pinned
    if checked.options:
        return all(decision.arm in checked.options.ids for decision in decisions)
    return all(experiment.arms[decision.slot].active for decision in decisions)
