"""Checks rewards, and inside a commit applies them to decisions that it has locked."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from armful.errors import ArmfulError, Invalid, NotFound
from armful.live.experiments.experiment import Experiment, unknown_decision
from armful.live.runtime.clock import SECOND
from armful.live.serving import hashing
from armful.live.serving.confirm import confirm
from armful.live.serving.outcomes import combined, is_repeat, reward_value
from armful.live.serving.requests import RewardRequest, reused_key
from armful.live.serving.transaction import Target, Transaction
from armful.storage import ids
from armful.storage.records import Decision, RewardEvent

Outcome = dict[str, Any] | ArmfulError

REPEAT = "repeat"
"""A duplicate that is not even logged."""


class CheckedReward(NamedTuple):
    request: RewardRequest
    value: float
    target: Target


class Rewards(NamedTuple):
    experiment: Experiment
    items: list[CheckedReward | Invalid]

    @property
    def size(self) -> int:
        return len(self.items)

    def targets(self) -> Iterable[Target]:
        return [item.target for item in self.items if isinstance(item, CheckedReward)]

    def record(self, transaction: Transaction) -> list[Outcome]:
        return [_outcome(transaction, self.experiment, item) for item in self.items]


def check_reward(
    experiment: Experiment, request: RewardRequest, decision: bytes | None
) -> CheckedReward | Invalid:
    if request.experiment_id not in (None, experiment.id):
        return Invalid(f"That decision belongs to the experiment {experiment.id!r}.")
    try:
        value = reward_value(experiment, request.reward, request.observation)
    except Invalid as error:
        return error
    key, subject, receipt = request.idempotency_key, None, None
    if request.subject is not None:
        is_catalogue = experiment.problem.is_catalogue
        if is_catalogue and request.item is None:
            detail = "In a catalogue, a reward by subject must name the `item` too."
            return Invalid(detail, "item_required")
        item = request.item if is_catalogue else None
        subject = ids.for_subject(experiment.key, request.subject, item)
    if key is not None:
        receipt = ids.for_receipt(experiment.key, b"r", key)
    return CheckedReward(request, value, Target(decision, subject, receipt))


def counts_nowhere(
    experiment: Experiment, subject: str | None, target: Target, shown: Decision | None
) -> bool:
    """Whether a report is for someone who is not enrolled.

    Lowering `traffic` does not cut a subject off from the decision that they already have.
    """
    if target.decision is not None:
        return shown is None and ids.is_unlogged(target.decision)
    if subject is None or not experiment.leaves_some_out:
        return False
    is_overridden = subject in experiment.definition.overrides
    return is_overridden or (shown is None and not hashing.is_enrolled(experiment, subject))


def judge(
    experiment: Experiment, row: Decision, value: float, now: int, observation: str | None = None
) -> tuple[str, float | None]:
    """A reward's status, and what counts after it. Raises `Invalid` if that is out of bounds."""
    rules = experiment.definition.reward
    if row.void:
        return "void", row.reward
    if is_repeat(rules, row.reward, value) and observation == row.observation:
        return REPEAT, row.reward
    if rules.aggregate == "first" and row.reward is not None:
        return "duplicate", row.reward
    if now > experiment.expiry(row):
        return "late", row.reward
    return "applied", combined(experiment, row.reward, value)


def apply(
    transaction: Transaction,
    experiment: Experiment,
    shown: Decision,
    value: float,
    observation: str | None = None,
    confirms: bool = True,
) -> tuple[Decision, str]:
    """The decision that counts for `shown`, once the reward is in, and the reward's status."""
    before, changes = transaction.drawn_for(shown), transaction.changes[experiment.key]
    assert before is not None
    status, reward = judge(experiment, before, value, transaction.now, observation)
    if status == REPEAT and not (confirms and before.unconfirmed):
        return before, "duplicate"
    status = "duplicate" if status == REPEAT else status
    after = log_event(transaction, before, value, status)
    if status == "late":
        after = after._replace(late_events=(before.late_events or 0) + 1)
        if before.counts:
            changes.add(before, late=1)
    elif status == "applied":
        assert reward is not None
        # Not below zero, which it could be if this replica's clock is behind.
        delay = max(transaction.now - before.created_at, 0) / SECOND
        after = after._replace(
            reward=reward,
            observation=observation,
            delay=delay if before.delay is None else before.delay,
            reward_value=_reward_value(experiment, before, shown, reward),
        )
        changes.replace_reward(before, after)
    transaction.update(after)
    if confirms and after.unconfirmed:
        confirm(transaction, experiment, after)
    return transaction.decisions[after.id], status


def log_event(
    transaction: Transaction, row: Decision, value: float, status: str, reason: str | None = None
) -> Decision:
    """Adds to the decision's reward events, and returns it with their new count."""
    number = row.reward_events or 0
    id = ids.for_reward(row.id, number)
    transaction.reward_events.append(RewardEvent(id, transaction.now, value, status, reason))
    return row._replace(reward_events=number + 1)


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
    request, value, target = checked
    if target.receipt in transaction.receipts:
        receipt = transaction.receipts[target.receipt]
        if receipt.fingerprint != request.fingerprint():
            raise reused_key()
        return {**orjson.loads(receipt.answer), "status": "duplicate"}
    shown = transaction.shown(target)
    if counts_nowhere(experiment, request.subject, target, shown):
        id = target.decision or ids.for_unlogged(experiment.key, transaction.now)
        return {"decision_id": id.hex(), "status": "not_enrolled", "reward": None}
    if shown is None or transaction.drawn_for(shown) is None:
        if target.subject is None:
            raise unknown_decision()
        detail = "That subject has no decision here. Send the same `subject` to choose first."
        raise NotFound(detail, "unknown_subject")
    observation = orjson.dumps(request.observation).decode() if request.observation else None
    decision, status = apply(transaction, experiment, shown, value, observation)
    named = decision if target.subject else shown
    answer = {"decision_id": named.id.hex(), "status": status, "reward": decision.reward}
    if decision.void:
        answer["reward"] = None
    if target.receipt is not None:
        transaction.add_receipt(target.receipt, request.fingerprint(), answer)
    return answer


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
