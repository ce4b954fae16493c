"""Answers the requests for decisions in one commit: from a receipt, an assignment or a draw."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from armful.errors import ArmfulError
from armful.live.asks import Ask
from armful.live.catalog import Served
from armful.live.clock import SECOND
from armful.live.draft import Draft
from armful.live.drawing import Drawer
from armful.live.experiment import Experiment
from armful.live.requests import reused_key
from armful.live.writer import Write
from armful.storage import ids
from armful.storage.records import Decision


@dataclass(slots=True)
class Choosing(Write):
    """One call, whose asks are answered all or not at all."""

    asks: list[Ask]


def decide(draft: Draft, calls: Sequence[Choosing], drawer: Drawer) -> None:
    _read(draft, calls)
    fingerprints = {id: receipt.fingerprint for id, receipt in draft.receipts.items()}
    accepted: defaultdict[Served, list[Ask]] = defaultdict(list)
    for call in calls:
        call.error = _refusal(draft, call, fingerprints)
        if call.error is None:
            accepted[call.served] += call.asks
    for served, asks in accepted.items():
        while asks:
            fresh, asks = _answer_repeats(draft, served.experiment, asks)
            _answer_afresh(draft, served, fresh, drawer)


def _read(draft: Draft, calls: Sequence[Choosing]) -> None:
    draft.read_receipts({ask.receipt for call in calls for ask in call.asks if ask.receipt})
    sticky = [call for call in calls if call.served.experiment.definition.sticky]
    subjects = {ask.subject for call in sticky for ask in call.asks if ask.subject}
    draft.read_assignments(subjects)
    held = [draft.assignments[subject] for subject in subjects & draft.assignments.keys()]
    wanted = {id for assignment in held for id in ids.split(assignment.decisions)}
    draft.read_decisions(wanted - draft.decisions.keys(), lock=False)


def _refusal(draft: Draft, call: Choosing, fingerprints: dict[bytes, bytes]) -> ArmfulError | None:
    """Why the call must fail, if it must. Otherwise its keys are added to `fingerprints`."""
    own: dict[bytes, bytes] = {}
    for ask in call.asks:
        if ask.receipt is None:
            continue
        first = fingerprints.get(ask.receipt) or own.setdefault(ask.receipt, ask.fingerprint)
        if first != ask.fingerprint:
            return reused_key()
        if ask.refusal and ask.receipt not in draft.receipts:
            return ask.refusal
    fingerprints |= own
    return None


def _answer_repeats(
    draft: Draft, experiment: Experiment, asks: list[Ask]
) -> tuple[list[Ask], list[Ask]]:
    """Answer what has an answer. Returns the asks to draw for, and those that wait on them."""
    sticky = experiment.definition.sticky
    fresh: list[Ask] = []
    waiting: list[Ask] = []
    taken: set[tuple[str, bytes]] = set()
    for ask in asks:
        subject = ask.subject if sticky else None
        if ask.receipt is None and subject is None:
            fresh.append(ask)
        elif ask.receipt in draft.receipts:
            ask.answer = orjson.loads(draft.receipts[ask.receipt].answer)
        elif not taken.isdisjoint(claims := _claims(ask.receipt, subject)):
            waiting.append(ask)
        elif subject and (held := _held(draft, experiment, ask, subject)):
            _answer(draft, experiment, ask, held)
        else:
            taken.update(claims)
            fresh.append(ask)
    return fresh, waiting


def _claims(receipt: bytes | None, subject: bytes | None) -> list[tuple[str, bytes]]:
    return [(kind, id) for kind, id in (("receipt", receipt), ("subject", subject)) if id]


def _held(draft: Draft, experiment: Experiment, ask: Ask, subject: bytes) -> list[Decision] | None:
    """The subject's decisions, unless they have expired or may no longer be served."""
    assignment, lifetime = draft.assignments.get(subject), experiment.definition.sticky_seconds
    if assignment is None or (lifetime and draft.now - assignment.created_at > lifetime * SECOND):
        return None
    held = [draft.decisions[id] for id in ids.split(assignment.decisions) if id in draft.decisions]
    if len(held) != (ask.positions or 1) or (held[0].position is None) != (ask.positions is None):
        return None
    pinned = experiment.problem.pinned
    if pinned is not None and (ask.options is None or pinned in ask.options.slots):
        return held if held[0].slot == pinned else None
    if ask.options:
        return held if all(decision.arm in ask.options.ids for decision in held) else None
    return held if all(experiment.arms[decision.slot].active for decision in held) else None


def _answer_afresh(draft: Draft, served: Served, asks: list[Ask], drawer: Drawer) -> None:
    experiment, made = served.experiment, []
    for ask, decisions in drawer.draw(served, asks, draft.now):
        made += decisions
        if ask.subject is not None:
            draft.assign(ask.subject, decisions, experiment.definition.sticky)
        _answer(draft, experiment, ask, decisions)
    draft.new_decisions += made
    draft.changes[experiment.key].add_new(made)


def _answer(draft: Draft, experiment: Experiment, ask: Ask, decisions: list[Decision]) -> None:
    if ask.positions is None:
        ask.answer = experiment.answer(decisions[0])
    else:
        ask.answer = {"decisions": [experiment.answer(decision) for decision in decisions]}
    if ask.receipt is not None:
        draft.add_receipt(ask.receipt, ask.fingerprint, ask.answer)
