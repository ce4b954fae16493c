"""Inside a commit: answers each request from its receipt, its subject's decision or its draw."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from armful.errors import ArmfulError
from armful.live.experiments.experiment import Experiment
from armful.live.serving import sticky
from armful.live.serving.check import CheckedRequest
from armful.live.serving.draw import Draw
from armful.live.serving.requests import reused_key
from armful.live.serving.transaction import Transaction
from armful.storage import ids
from armful.storage.records import Decision

UNSET = (None,) * (len(Decision._fields) - Decision._fields.index("context") - 1)


class Choices(NamedTuple):
    """One call, whose requests are answered all or not at all."""

    experiment: Experiment
    requests: list[CheckedRequest]
    draws: list[list[Draw]]

    @property
    def size(self) -> int:
        return len(self.requests)


def record_choices(transaction: Transaction, calls: Sequence[Choices]) -> list[Any]:
    """For each call, its answers or the error that refuses it."""
    _read(transaction, calls)
    results = [_refusal(transaction, call) or _answers(transaction, call) for call in calls]
    sticky.note_moves(transaction)
    return results


def _read(transaction: Transaction, calls: Sequence[Choices]) -> None:
    transaction.read_receipts(
        {each.receipt for call in calls for each in call.requests if each.receipt}
    )
    repeatable = [call for call in calls if call.experiment.definition.sticky]
    subjects = {each.subject for call in repeatable for each in call.requests if each.subject}
    transaction.read_assignments(subjects)
    held = [transaction.assignments[id] for id in subjects & transaction.assignments.keys()]
    wanted = {id for assignment in held for id in ids.split(assignment.decisions)}
    transaction.read_decisions(wanted - transaction.decisions.keys(), lock=False)


def _refusal(transaction: Transaction, call: Choices) -> ArmfulError | None:
    fingerprints: dict[bytes, bytes] = {}
    for request in call.requests:
        if request.receipt is None:
            continue
        receipt = transaction.receipts.get(request.receipt)
        first = receipt.fingerprint if receipt else request.fingerprint
        if fingerprints.setdefault(request.receipt, first) != request.fingerprint:
            return reused_key()
        if request.refusal and receipt is None:
            return request.refusal
    return None


def _answers(transaction: Transaction, call: Choices) -> list[Any]:
    experiment, answers = call.experiment, []
    for request, draws in zip(call.requests, call.draws, strict=True):
        if request.receipt in transaction.receipts:
            answers.append(orjson.loads(transaction.receipts[request.receipt].answer))
            continue
        decisions = _decide(transaction, experiment, request, draws)
        if request.positions is None:
            answers.append(experiment.answer(decisions[0]))
        else:
            answers.append({"decisions": [experiment.answer(row) for row in decisions]})
        if request.receipt is not None:
            transaction.add_receipt(request.receipt, request.fingerprint, answers[-1])
    return answers


def _decide(
    transaction: Transaction, experiment: Experiment, request: CheckedRequest, draws: list[Draw]
) -> list[Decision]:
    is_sticky = request.subject is not None and experiment.definition.sticky
    if is_sticky and (shown := sticky.shown(transaction, experiment, request)):
        return shown
    key, now, subject = experiment.key, transaction.now, request.request.subject
    decisions = [
        Decision._make(
            (transaction.ids.next(key, now), now, *draw, subject, request.context, *UNSET)
        )
        for draw in draws
    ]
    if is_sticky:
        decisions = sticky.assign(transaction, experiment, request, decisions)
    elif request.subject is not None:
        transaction.assign(request.subject, decisions, sticky=False)
    transaction.add_decisions(key, decisions)
    return decisions
