"""Answers the requests for decisions in one commit: from a receipt, an assignment or a draw."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from armful.errors import ArmfulError
from armful.live.experiments.experiment import Experiment
from armful.live.learning.cache import Served
from armful.live.serving import sticky
from armful.live.serving.check import Ask
from armful.live.serving.requests import reused_key
from armful.live.serving.sample import Drawer
from armful.live.serving.transaction import Draft
from armful.live.serving.writer import Write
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
    sticky.note_moves(draft)


def _read(draft: Draft, calls: Sequence[Choosing]) -> None:
    draft.read_receipts({ask.receipt for call in calls for ask in call.asks if ask.receipt})
    repeatable = [call for call in calls if call.served.experiment.definition.sticky]
    subjects = {ask.subject for call in repeatable for ask in call.asks if ask.subject}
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
    fresh: list[Ask] = []
    waiting: list[Ask] = []
    taken: set[tuple[str, bytes]] = set()
    for ask in asks:
        subject = ask.subject if experiment.definition.sticky else None
        if ask.receipt is None and subject is None:
            fresh.append(ask)
        elif ask.receipt in draft.receipts:
            ask.answer = orjson.loads(draft.receipts[ask.receipt].answer)
        elif not taken.isdisjoint(claims := _claims(ask.receipt, subject)):
            waiting.append(ask)
        elif subject and (held := sticky.shown(draft, experiment, ask)):
            _answer(draft, experiment, ask, held)
        else:
            taken.update(claims)
            fresh.append(ask)
    return fresh, waiting


def _claims(receipt: bytes | None, subject: bytes | None) -> list[tuple[str, bytes]]:
    return [(kind, id) for kind, id in (("receipt", receipt), ("subject", subject)) if id]


def _answer_afresh(draft: Draft, served: Served, asks: list[Ask], drawer: Drawer) -> None:
    experiment, made = served.experiment, []
    for ask, decisions in drawer.draw(served, asks, draft.now):
        if ask.subject is not None and experiment.definition.sticky:
            decisions = sticky.assign(draft, experiment, ask, decisions)
        elif ask.subject is not None:
            draft.assign(ask.subject, decisions, sticky=False)
        made += decisions
        _answer(draft, experiment, ask, decisions)
    draft.new_decisions += made
    draft.changes[experiment.key].add_new([row for row in made if row.stands_in_for is None])


def _answer(draft: Draft, experiment: Experiment, ask: Ask, decisions: list[Decision]) -> None:
    if ask.positions is None:
        ask.answer = experiment.answer(decisions[0])
    else:
        ask.answer = {"decisions": [experiment.answer(decision) for decision in decisions]}
    if ask.receipt is not None:
        draft.add_receipt(ask.receipt, ask.fingerprint, ask.answer)
