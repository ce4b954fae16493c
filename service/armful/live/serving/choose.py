"""Gives each request of a choose its arm, by the rule that `deciding_rule` picks for it.

The rule is picked twice. Before any draw, `look_up_choices` answers the requests that store
nothing, from a transaction that only reads. The others are drawn for, and `record_choices` picks
again inside the commit, where the subject's rows are as the requests before have left them.
"""

import secrets
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import islice, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import orjson

from armful.bandits.assignment import Rule, Situation, deciding_rule, without_barred
from armful.bandits.features.fields import look_up
from armful.errors import ArmfulError, Invalid
from armful.live.experiments.experiment import Experiment
from armful.live.experiments.places import places_in_block
from armful.live.learning.inbox import DISTRIBUTION
from armful.live.serving import sticky, units
from armful.live.serving.check import PLAIN, CheckedRequest, can_serve, is_pinned, nearest
from armful.live.serving.columns import (
    Draw,
    decided,
    decided_columns,
    distinct,
    without_draw,
    write_down,
)
from armful.live.serving.requests import RankRequest, reused_key
from armful.live.serving.sticky import Assigned
from armful.live.serving.transaction import Target, Transaction
from armful.storage import ids
from armful.storage.records import Decision, OpenBlock

Answer = dict[str, Any]

_ties = attrgetter(
    "subject", "receipt", "unit", "options", "funding", "request.deferred", "request.group"
)
"""What may tie a request to something that is stored, or need more written than its decision."""
_is_enrolled = attrgetter("is_enrolled")


class Lookup(NamedTuple):
    """One call, of whose requests some may need no draw."""

    experiment: Experiment
    requests: list[CheckedRequest]
    likely: set[int]
    """The indices of those that are worth looking up."""
    size: int = 0
    """It writes no rows."""


class Choices(NamedTuple):
    """One call with its draws. Its requests are answered all or not at all."""

    experiment: Experiment
    requests: list[CheckedRequest]
    draws: list[list[Draw]]
    barred: list[int]
    """The arms that break a guardrail, by the snapshot that drew."""
    size: int
    """How many decisions it may write."""


def look_up_choices(transaction: Transaction, calls: Sequence[Lookup]) -> list[dict[int, Answer]]:
    """For each call, by index, the answers that change nothing."""
    _read(transaction, [call.requests[at] for call in calls for at in call.likely])
    return [_known_answers(transaction, call) for call in calls]


def record_choices(transaction: Transaction, calls: Sequence[Choices]) -> list[Any]:
    """For each call, its answers or the error that refuses it."""
    trials = [call for call in calls if call.experiment.definition.blocks]
    for call in sorted(trials, key=lambda call: call.experiment.key):  # one order, for the locks
        _read_blocks(transaction, call.experiment, call.requests)
    results: dict[int, Any] = {}
    alone: defaultdict[Experiment, dict[int, Choices]] = defaultdict(dict)
    for index, call in enumerate(calls):
        if _stand_alone(call.requests):
            alone[call.experiment][index] = call
    for experiment, own in alone.items():
        answers = iter(_record_as_drawn(transaction, experiment, own.values()))
        results |= {at: list(islice(answers, len(call.requests))) for at, call in own.items()}
    if rest := {index: call for index, call in enumerate(calls) if index not in results}:
        _read(transaction, [each for call in rest.values() for each in call.requests])
        for index, call in rest.items():
            each = map(_answer, repeat(transaction), repeat(call), call.requests, call.draws)
            results[index] = _refusal(transaction, call) or list(each)
        sticky.note_visits(transaction)
    return [results[index] for index in range(len(calls))]


def _stand_alone(requests: Sequence[CheckedRequest]) -> bool:
    """Whether each is one decision among all the arms, which nothing but its draw decides."""
    are_single = RankRequest not in {type(each.request) for each in requests}
    is_tied = any(map(any, map(_ties, requests)))
    return are_single and not is_tied and all(map(_is_enrolled, requests))


def _record_as_drawn(
    transaction: Transaction, experiment: Experiment, calls: Collection[Choices]
) -> list[Answer]:
    """Stores and answers calls that stand alone, as `_answer` would, but several times as fast.

    No row is built for each decision: they stay columns from draw to insert.
    """
    draws, now = [draw for call in calls for [draw] in call.draws], transaction.now
    contexts = [each.context for call in calls for each in call.requests]
    new_ids = transaction.ids.take(experiment.key, now, len(draws))
    transaction.add_columns(experiment.key, decided_columns(draws, new_ids, now, contexts))
    told = {key: experiment.answer(decided(own, b"", now)) for key, own in distinct(draws).items()}
    answers = list(map(dict.copy, map(told.__getitem__, map(id, draws))))
    for answer, new_id in zip(answers, new_ids, strict=True):
        answer["decision_id"] = new_id.hex()
    return answers


def _read(transaction: Transaction, requests: Sequence[CheckedRequest]) -> None:
    transaction.read_receipts({each.receipt for each in requests if each.receipt})
    subjects = {each.subject for each in requests if each.subject and each.has_history}
    transaction.read_units({each.unit.id for each in requests if each.unit})
    transaction.read_assignments(subjects)
    assignments = filter(None, map(transaction.assignment, subjects))
    wanted = {id for each in assignments for id in ids.split(each.decisions)}
    transaction.read_decisions(wanted - transaction.decisions.keys(), lock=False)


def _rule_for(
    transaction: Transaction, experiment: Experiment, checked: CheckedRequest
) -> tuple[Rule, Assigned | None, Draw | None]:
    """The rule that decides this request, and what its subject and its unit have already.

    It changes nothing.
    """
    shared = None
    if checked.unit and not checked.refusal:
        shared = units.shared_draw(transaction, experiment, checked, checked.unit)
    past = sticky.assigned(transaction, experiment, checked, shared)
    call = Situation(checked.receipt in transaction.receipts, can_share=shared is not None)
    if experiment.leaves_some_out:
        call.is_enrolled = sticky.is_enrolled(transaction, experiment, checked, past)
    if checked.is_list_price:
        call.is_enrolled = False
    if past:
        call.has_decision, call.can_repeat = True, bool(past.shown)
        call.needs_renewal = sticky.needs_renewal(transaction, experiment, past)
        call.is_due_baseline = bool(past.drawn[0].held_out and checked.baseline)
    call.offers_pin = is_pinned(experiment, checked.options)
    if transaction.blocks and (count := transaction.blocks.get(ids.prefix(experiment.key))):
        call.placed = count.number
    return deciding_rule(experiment.problem, call), past, shared


def _known_answers(transaction: Transaction, call: Lookup) -> dict[int, Answer]:
    if len(call.requests) == 1:
        answer = _known_answer(transaction, call.experiment, call.requests[0])
        return {0: answer} if answer else {}
    answers: dict[int, Answer] = {}
    changing: set[bytes] = set()  # a request must not overtake an earlier one of its person or key
    for index, checked in enumerate(call.requests):
        own = [id for id in (checked.receipt, checked.subject) if id]
        is_free = index in call.likely and changing.isdisjoint(
            own + transaction.ids_of(checked.subject)
        )
        if is_free and (answer := _known_answer(transaction, call.experiment, checked)):
            answers[index] = answer
        else:
            changing.update(own)
    return answers


def _known_answer(
    transaction: Transaction, experiment: Experiment, checked: CheckedRequest
) -> Answer | None:
    """None if the request has to be drawn for, to be refused, or to leave a trace."""
    rule, past, _ = _rule_for(transaction, experiment, checked)
    if rule is Rule.RETRY:
        receipt = transaction.receipts[checked.receipt or b""]
        return orjson.loads(receipt.answer) if receipt.fingerprint == checked.fingerprint else None
    if checked.refusal or checked.positions == 0:
        return None
    if rule is Rule.UNENROLLED:
        arms = _unenrolled_arms(experiment, checked)
        if not sticky.moved_by(transaction, experiment, past, arms):
            return _unenrolled_answer(experiment, checked, arms, transaction.now)
    if rule is Rule.RETURNING and past and checked.receipt is None and past.is_at_rest:
        return _as_answer(checked, list(map(experiment.answer, past.shown)))
    return None


def _refusal(transaction: Transaction, call: Choices) -> ArmfulError | None:
    experiment = call.experiment
    fingerprints: dict[bytes, bytes] = {}
    for request in call.requests:
        if request.receipt is not None:
            receipt = transaction.receipts.get(request.receipt)
            first = receipt.fingerprint if receipt else request.fingerprint
            if fingerprints.setdefault(request.receipt, first) != request.fingerprint:
                return reused_key()
            if request.refusal and not receipt:
                return request.refusal
        if (
            experiment.problem.strata
            and _rule_for(transaction, experiment, request)[0] is Rule.BLOCKS
        ):
            stratum = _stratum_of(experiment, request)
            if isinstance(stratum, Invalid):
                return stratum
    return None


def _answer(
    transaction: Transaction, call: Choices, checked: CheckedRequest, draws: list[Draw]
) -> Answer:
    """Carries out the request's rule. `draws` are used only if that leaves it to the snapshot."""
    experiment = call.experiment
    rule, past, shared = _rule_for(transaction, experiment, checked)
    if rule is Rule.RETRY:
        first: Answer = orjson.loads(transaction.receipts[checked.receipt or b""].answer)
        return first
    if checked.positions == 0:
        return _as_answer(checked, [])
    if rule is Rule.UNENROLLED:
        arms = _unenrolled_arms(experiment, checked)
        transaction.moved += sticky.moved_by(transaction, experiment, past, arms)
        return _unenrolled_answer(experiment, checked, arms, transaction.now)

    shown = sticky.show_again(transaction, experiment, checked, past) if past else []
    if shared is not None:
        draws = [shared]
    elif checked.unit is not None:
        draws = [units.share(transaction, experiment, checked.unit, draws[0])]
    elif rule is Rule.RENEWAL:
        draws = [sticky.renewed(experiment, checked, row) for row in shown]
    elif rule is Rule.HELD_OUT:
        draws = without_draw(experiment, checked, checked.baseline or [], held_out=True)
    elif rule is Rule.BLOCKS:
        draws = [_take_place(transaction, call, checked)]
    if rule is not Rule.RETURNING:
        shown = _store(transaction, experiment, checked, past, draws)
    answer = _as_answer(checked, list(map(experiment.answer, shown)))
    if checked.receipt is not None:
        transaction.add_receipt(checked.receipt, checked.fingerprint, answer)
    return answer


def _store(
    transaction: Transaction,
    experiment: Experiment,
    checked: CheckedRequest,
    past: Assigned | None,
    draws: list[Draw],
) -> list[Decision]:
    """Turns the draws into decisions of the request's subject."""
    now = transaction.now
    new_ids = transaction.ids.take(experiment.key, now, len(draws))
    decisions = [
        decided(draw, id, now, checked.request.subject, checked.context)
        for draw, id in zip(draws, new_ids, strict=True)
    ]
    if checked.unit or checked.request.group:
        decisions = [units.placed(row, checked) for row in decisions]
    if checked.request.deferred:
        decisions = [row._replace(unconfirmed=True) for row in decisions]
    if checked.subject is not None and checked.is_sticky:
        decisions = sticky.assign(transaction, experiment, checked.subject, past, decisions)
    elif checked.subject is not None and _is_latest(transaction, experiment, checked):
        transaction.assign(checked.subject, decisions, sticky=False)
    transaction.add_decisions(experiment.key, decisions)
    return decisions


def _as_answer(checked: CheckedRequest, decisions: list[Answer]) -> Answer:
    return decisions[0] if checked.positions is None else {"decisions": decisions}


def _is_latest(transaction: Transaction, experiment: Experiment, request: CheckedRequest) -> bool:
    """Whether rewards by subject go to the new decision. An unseen one displaces no seen one."""
    if not request.request.deferred:
        return True
    before = transaction.shown(Target(None, request.subject))
    return before is None or not before.counts or transaction.now > experiment.expiry(before)


def _unenrolled_answer(
    experiment: Experiment, checked: CheckedRequest, arms: list[str], now: int
) -> Answer:
    if checked.options or checked.unit or checked.funding or checked.positions:
        return _unlogged(experiment, checked, arms, now)
    return _plain_unlogged(experiment, arms[0], now).copy()


# One transaction has one time, and so one answer for each arm. This nearly halves a look-up's cost.
@lru_cache(maxsize=16)
def _plain_unlogged(experiment: Experiment, arm: str, now: int) -> Answer:
    return _unlogged(experiment, PLAIN, [arm], now)


def _unlogged(experiment: Experiment, checked: CheckedRequest, arms: list[str], now: int) -> Answer:
    id = ids.for_unlogged(experiment.key, now)
    rows = (decided(draw, id, now) for draw in without_draw(experiment, checked, arms))
    if checked.unit:
        rows = (units.placed(row, checked) for row in rows)
    marks: dict[str, bool | str] = {"enrolled": False}
    if checked.options and checked.options.warning:
        marks["warning"] = checked.options.warning
    return _as_answer(checked, [experiment.answer(row) | marks for row in rows])


def _unenrolled_arms(experiment: Experiment, checked: CheckedRequest) -> list[str]:
    """What a request that is not enrolled is shown: one arm, or as many as its slate needs."""
    options, subject = checked.options, checked.request.subject
    named = experiment.unenrolled_order(subject, checked.baseline, is_pinned(experiment, options))
    if options and experiment.quotes_prices and named:
        return [options.ids[nearest(experiment, options, experiment.problem.slots[named[0]])]]
    arms = [arm for arm in named if can_serve(experiment, options, arm)]
    if not arms or (checked.positions and not checked.baseline):
        active = (experiment.arms[slot].id for slot in experiment.active_slots)
        arms += options.ids if options else active
    return list(dict.fromkeys(arms))[: checked.positions or 1]


def _read_blocks(
    transaction: Transaction, experiment: Experiment, requests: Sequence[CheckedRequest]
) -> None:
    """Locks the experiment's count of subjects, so that replicas enrol one after the other."""
    transaction.lock_block(ids.prefix(experiment.key))
    strata = (_stratum_of(experiment, request) for request in requests)
    transaction.read_blocks({id for id in strata if isinstance(id, bytes)})


def _stratum_of(experiment: Experiment, checked: CheckedRequest) -> bytes | Invalid:
    """The stratum's id, or why the context names none. Only a new subject needs one."""
    values = []
    for field in experiment.problem.strata or ():
        value = look_up(checked.request.context, field)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if not isinstance(value, str | int) or value == "":
            fault = "is missing" if value in (None, "") else 'must be a group, such as "over 65"'
            return Invalid(
                f"`context.{field}` {fault}. It is one of `blocks.strata`.", "bad_stratum"
            )
        values.append(str(value))
    return ids.for_stratum(experiment.key, orjson.dumps(values))


def _take_place(transaction: Transaction, call: Choices, checked: CheckedRequest) -> Draw:
    """Draws one of the places that are left in the subject's block.

    A block is never shuffled ahead, and the draw comes from the system's source of randomness, so
    nothing that is stored tells who gets what next.
    """
    experiment = call.experiment
    places = Counter(without_barred(places_in_block(experiment), call.barred))
    stratum = _stratum_of(experiment, checked)
    assert isinstance(stratum, bytes)
    block = transaction.blocks.get(stratum) or OpenBlock(stratum, 1)
    number, taken = block.number, orjson.loads(block.taken)
    if not (left := places - Counter(taken)):
        number, taken, left = number + 1, [], places
    slot = secrets.choice(list(left.elements()))
    count = transaction.blocks[ids.prefix(experiment.key)]
    transaction.save_block(count._replace(number=count.number + 1))
    transaction.save_block(OpenBlock(stratum, number, orjson.dumps([*taken, slot]).decode()))

    # Comparisons weigh by the split of the whole block, or its certain last place would be lost.
    split = np.array([places[slot] / places.total() for slot in range(experiment.problem.size)])
    logged = split.astype(DISTRIBUTION).tobytes() if experiment.problem.comparable else None
    arm, chance = experiment.arms[slot].id, left[slot] / left.total()
    return write_down(experiment, checked, arm, chance, logged)._replace(block=number)
