"""Checks rewards, and inside a commit applies them and voids to decisions that it has locked."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from armful.errors import ArmfulError, Invalid, NotFound
from armful.live.experiments.experiment import Experiment, unknown_decision
from armful.live.runtime.clock import SECOND
from armful.live.serving.outcomes import combined, reward_value
from armful.live.serving.requests import RewardRequest, reused_key
from armful.live.serving.transaction import Transaction
from armful.storage import ids
from armful.storage.records import Decision, RewardEvent

Outcome = dict[str, Any] | ArmfulError


class CheckedReward(NamedTuple):
    request: RewardRequest
    value: float
    decision: bytes | None
    subject: bytes | None
    receipt: bytes | None


class Rewards(NamedTuple):
    experiment: Experiment
    items: list[CheckedReward | Invalid]

    @property
    def size(self) -> int:
        return len(self.items)


class Void(NamedTuple):
    experiment: Experiment
    decision: bytes
    size: int = 1


def check_reward(
    experiment: Experiment, request: RewardRequest, decision: bytes | None
) -> CheckedReward | Invalid:
    if request.experiment_id not in (None, experiment.id):
        return Invalid(f"That decision belongs to the experiment {experiment.id!r}.")
    try:
        value = reward_value(experiment, request.reward, request.observation)
    except Invalid as error:
        return error
    key, subject = request.idempotency_key, request.subject
    return CheckedReward(
        request,
        value,
        decision,
        subject=None if subject is None else ids.for_subject(experiment.key, subject),
        receipt=None if key is None else ids.for_receipt(experiment.key, b"r", key),
    )


def record_rewards(transaction: Transaction, calls: Sequence[Rewards | Void]) -> list[Any]:
    """For each call of rewards their outcomes, and for each void None or its error."""
    if calls:
        _read(transaction, calls)
    return [
        _void(transaction, call)
        if isinstance(call, Void)
        else [_outcome(transaction, call.experiment, item) for item in call.items]
        for call in calls
    ]


def _read(transaction: Transaction, calls: Sequence[Rewards | Void]) -> None:
    items = [item for call in calls if isinstance(call, Rewards) for item in call.items]
    rewards = [item for item in items if isinstance(item, CheckedReward)]
    transaction.read_assignments({reward.subject for reward in rewards if reward.subject})
    wanted = {id for reward in rewards if (id := _target(transaction, reward))}
    wanted |= {call.decision for call in calls if isinstance(call, Void)}
    transaction.read_decisions(wanted, lock=True)
    drawn = {row.stands_in_for for row in transaction.decisions.values() if row.stands_in_for}
    transaction.read_decisions(drawn - transaction.decisions.keys(), lock=True)
    # After the lock, so that a twin which another replica was committing is seen.
    transaction.read_receipts({reward.receipt for reward in rewards if reward.receipt})


def _target(transaction: Transaction, reward: CheckedReward) -> bytes | None:
    """The decision named, or what the subject was shown last at the first position."""
    if reward.subject in transaction.assignments:
        return ids.split(transaction.assignments[reward.subject].decisions)[0]
    return reward.decision


def _void(transaction: Transaction, void: Void) -> NotFound | None:
    decision = transaction.decisions.get(void.decision)
    if decision is None:
        return unknown_decision()
    for row in (decision, transaction.decisions.get(decision.stands_in_for or b"")):
        if row and not row.void:
            transaction.changes[void.experiment.key].add_whole(row, sign=-1)
            transaction.update(row._replace(void=True))
    return None


def _outcome(
    transaction: Transaction, experiment: Experiment, item: CheckedReward | Invalid
) -> Outcome:
    try:
        return item if isinstance(item, Invalid) else _settle(transaction, experiment, item)
    except ArmfulError as error:
        return error


def _settle(
    transaction: Transaction, experiment: Experiment, checked: CheckedReward
) -> dict[str, Any]:
    if checked.receipt in transaction.receipts:
        receipt = transaction.receipts[checked.receipt]
        if receipt.fingerprint != checked.request.fingerprint():
            raise reused_key()
        return {**orjson.loads(receipt.answer), "status": "duplicate"}
    shown = transaction.decisions.get(_target(transaction, checked) or b"")
    drawn = transaction.decisions.get(shown.stands_in_for or shown.id) if shown else None
    if shown is None or drawn is None:
        if checked.subject is None:
            raise unknown_decision()
        detail = "That subject has no decision here. Send the same `subject` to choose first."
        raise NotFound(detail, "unknown_subject")
    decision, status = _apply(transaction, experiment, drawn, shown, checked)
    named = decision if checked.subject else shown
    answer = {"decision_id": named.id.hex(), "status": status, "reward": decision.reward}
    if decision.void:
        answer["reward"] = None
    if checked.receipt is not None:
        transaction.add_receipt(checked.receipt, checked.request.fingerprint(), answer)
    return answer


def _apply(
    transaction: Transaction,
    experiment: Experiment,
    before: Decision,
    shown: Decision,
    checked: CheckedReward,
) -> tuple[Decision, str]:
    aggregate, changes = experiment.definition.reward.aggregate, transaction.changes[experiment.key]
    observation = checked.request.observation and orjson.dumps(checked.request.observation).decode()
    number = before.reward_events or 0
    after = before._replace(reward_events=number + 1)
    if before.void:
        status = "void"
    elif aggregate != "sum" and (checked.value, observation) == (before.reward, before.observation):
        return before, "duplicate"  # a retry without a key, which leaves nothing to record
    elif aggregate == "first" and before.reward is not None:
        status = "duplicate"
    elif transaction.now > experiment.expiry(before):
        status, after = "late", after._replace(late_events=(before.late_events or 0) + 1)
        changes.add(before, late=1)
    else:
        # Not below zero, which it could be if this replica's clock is behind.
        delay = max(transaction.now - before.created_at, 0) / SECOND
        status, reward = "applied", combined(experiment, before.reward, checked.value)
        after = after._replace(
            reward=reward,
            observation=observation or None,
            delay=delay if before.delay is None else before.delay,
            reward_value=_reward_value(experiment, before, shown, reward),
        )
        if before.reward is not None:
            changes.add(before, observed=-1)
        changes.add(after, observed=1)
    transaction.update(after)
    event = RewardEvent(ids.for_reward(before.id, number), transaction.now, checked.value, status)
    transaction.reward_events.append(event)
    return after, status


def _reward_value(
    experiment: Experiment, drawn: Decision, shown: Decision, reward: float
) -> float | None:
    """What the new `reward` is worth, if that is not what the drawn arm is.

    A sale at a stand-in's price earns that price.
    """
    own, value = experiment.value_of(drawn), experiment.value_of(shown)
    earlier = own if drawn.reward_value is None else drawn.reward_value
    if drawn.reward == reward:
        value = earlier
    elif drawn.reward and value != earlier and experiment.definition.reward.aggregate == "sum":
        share = min(max(drawn.reward / reward, 0), 1) if reward else 1
        value = share * earlier + (1 - share) * value
    return None if value == own else value
