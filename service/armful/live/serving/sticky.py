"""What a sticky subject is shown when they come back.

The decisions that a subject was drawn for stay theirs. While those cannot be shown, because of a
pin, a retired arm or `candidates`, the subject gets stand-ins. A stand-in counts nowhere, and its
rewards go to the drawn decision. If it took that decision's place, the subjects of one arm would
lose their rewards and those of another would not.
"""

from typing import NamedTuple

from armful.live.experiments.experiment import Experiment
from armful.live.runtime.clock import SECOND
from armful.live.serving.check import Ask
from armful.live.serving.requests import RankRequest
from armful.live.serving.transaction import Draft
from armful.storage import ids
from armful.storage.records import Decision


class Assigned(NamedTuple):
    drawn: list[Decision]
    stand_ins: list[Decision]


def assigned(draft: Draft, experiment: Experiment, ask: Ask) -> Assigned | None:
    """The subject's decisions, unless they have expired or answer another kind of call."""
    assignment = draft.assignments.get(ask.subject or b"")
    lifetime = experiment.definition.sticky_seconds
    if assignment is None or (lifetime and draft.now - assignment.created_at > lifetime * SECOND):
        return None
    rows = [draft.decisions[id] for id in ids.split(assignment.decisions) if id in draft.decisions]
    drawn = [row for row in rows if row.stands_in_for is None]
    if not drawn or (drawn[0].position is None) != (ask.positions is None):
        return None
    most = ask.request.k if isinstance(ask.request, RankRequest) else 1
    if not (ask.positions or 1) <= len(drawn) <= most:
        return None
    return Assigned(drawn, [row for row in rows if row.stands_in_for is not None])


def shown(draft: Draft, experiment: Experiment, ask: Ask) -> list[Decision] | None:
    """What the subject gets again, or None if something has to be drawn."""
    held = assigned(draft, experiment, ask)
    if held is None:
        return None
    if _can_show(experiment, ask, held.drawn):
        if held.stand_ins:
            draft.assign(ask.subject or b"", held.drawn, sticky=True)
        return held.drawn
    return held.stand_ins if _can_show(experiment, ask, held.stand_ins) else None


def assign(draft: Draft, experiment: Experiment, ask: Ask, new: list[Decision]) -> list[Decision]:
    """Give the subject these new decisions. They become stand-ins if the subject has others."""
    assert ask.subject is not None
    held = assigned(draft, experiment, ask)
    if held is None:
        draft.assign(ask.subject, new, sticky=True)
        return new
    pairs = zip(new, held.drawn, strict=False)
    stand_ins = [row._replace(stands_in_for=drawn.id) for row, drawn in pairs]
    draft.assign(ask.subject, [*stand_ins, *held.drawn], sticky=True)
    kept = {(row.arm, row.position) for row in new}
    draft.moved += [(experiment, d.id) for d in held.drawn if (d.arm, d.position) not in kept]
    return stand_ins


def note_moves(draft: Draft) -> None:
    """Mark the decisions whose outcome a stand-in may now affect, so that the report can say so."""
    draft.read_decisions({id for _, id in draft.moved}, lock=True)
    for experiment, id in draft.moved:
        row = draft.decisions[id]
        is_final = row.reward is not None and experiment.problem.first_is_final
        if not (row.moved or row.void or is_final or draft.now > experiment.expiry(row)):
            draft.update(row._replace(moved=True))
            draft.changes[experiment.key].add(row, moved=1)


def _can_show(experiment: Experiment, ask: Ask, decisions: list[Decision]) -> bool:
    if len(decisions) != (ask.positions or 1):
        return False
    pinned = experiment.problem.pinned
    if pinned is not None and (ask.options is None or pinned in ask.options.slots):
        return decisions[0].slot == pinned
    if ask.options:
        return all(decision.arm in ask.options.ids for decision in decisions)
    return all(experiment.arms[decision.slot].active for decision in decisions)
