"""Applies the rewards and voids in one commit, each to a decision that the commit has locked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from armful.errors import ArmfulError, Invalid, NotFound
from armful.live.experiments.experiment import Experiment, unknown_decision
from armful.live.runtime.clock import SECOND
from armful.live.serving.outcomes import combined, reward_value
from armful.live.serving.requests import RewardRequest, reused_key
from armful.live.serving.transaction import Draft
from armful.live.serving.writer import Write
from armful.storage import ids
from armful.storage.records import Decision, RewardEvent

Outcome = dict[str, Any] | ArmfulError


@dataclass(slots=True)
class Claim:
    """A reward that has been checked against its experiment."""

    request: RewardRequest
    value: float
    decision: bytes | None
    subject: bytes | None
    receipt: bytes | None
    outcome: Outcome | None = None


@dataclass(slots=True)
class Rewarding(Write):
    claims: list[Claim]


@dataclass(slots=True)
class Voiding(Write):
    decision: bytes


def prepare(experiment: Experiment, request: RewardRequest, decision: bytes | None) -> Claim:
    if request.experiment_id not in (None, experiment.id):
        raise Invalid(f"That decision belongs to the experiment {experiment.id!r}.")
    key, subject = request.idempotency_key, request.subject
    return Claim(
        request,
        reward_value(experiment, request.reward, request.observation),
        decision,
        subject=None if subject is None else ids.for_subject(experiment.key, subject),
        receipt=None if key is None else ids.for_receipt(experiment.key, b"r", key),
    )


def reward(draft: Draft, calls: Sequence[Rewarding], voids: Sequence[Voiding]) -> None:
    claims = [claim for call in calls for claim in call.claims]
    draft.read_assignments({claim.subject for claim in claims if claim.subject})
    for claim in claims:
        if claim.subject in draft.assignments:  # what was shown last, at the first position
            claim.decision = ids.split(draft.assignments[claim.subject].decisions)[0]
    wanted = {claim.decision for claim in claims if claim.decision}
    draft.read_decisions(wanted | {void.decision for void in voids}, lock=True)
    drawn = {row.stands_in_for for row in draft.decisions.values() if row.stands_in_for}
    draft.read_decisions(drawn - draft.decisions.keys(), lock=True)
    # After the lock, so that a twin which another replica was committing is seen.
    draft.read_receipts({claim.receipt for claim in claims if claim.receipt})

    for call in calls:
        for claim in call.claims:
            try:
                claim.outcome = _settle(draft, call.served.experiment, claim)
            except ArmfulError as error:
                claim.outcome = error
    for void in voids:
        decision = draft.decisions.get(void.decision)
        if decision is None:
            void.error = unknown_decision()
            continue
        for row in (decision, draft.decisions.get(decision.stands_in_for or b"")):
            if row and not row.void:
                draft.changes[void.served.experiment.key].add_whole(row, sign=-1)
                draft.update(row._replace(void=True))


def _settle(draft: Draft, experiment: Experiment, claim: Claim) -> dict[str, Any]:
    if claim.receipt in draft.receipts:
        receipt = draft.receipts[claim.receipt]
        if receipt.fingerprint != claim.request.fingerprint():
            raise reused_key()
        return {**orjson.loads(receipt.answer), "status": "duplicate"}
    shown = draft.decisions.get(claim.decision or b"")
    drawn = draft.decisions.get(shown.stands_in_for or shown.id) if shown else None
    if shown is None or drawn is None:
        if claim.subject is None:
            raise unknown_decision()
        detail = "That subject has no decision here. Send the same `subject` to choose first."
        raise NotFound(detail, "unknown_subject")
    decision, status = _apply(draft, experiment, drawn, shown, claim)
    named = decision if claim.subject else shown
    answer = {"decision_id": named.id.hex(), "status": status, "reward": decision.reward}
    if decision.void:
        answer["reward"] = None
    if claim.receipt is not None:
        draft.add_receipt(claim.receipt, claim.request.fingerprint(), answer)
    return answer


def _apply(
    draft: Draft, experiment: Experiment, before: Decision, shown: Decision, claim: Claim
) -> tuple[Decision, str]:
    aggregate, changes = experiment.definition.reward.aggregate, draft.changes[experiment.key]
    observation = claim.request.observation and orjson.dumps(claim.request.observation).decode()
    number = before.reward_events or 0
    after = before._replace(reward_events=number + 1)
    if before.void:
        status = "void"
    elif aggregate != "sum" and (claim.value, observation) == (before.reward, before.observation):
        return before, "duplicate"  # a retry without a key, which leaves nothing to record
    elif aggregate == "first" and before.reward is not None:
        status = "duplicate"
    elif draft.now > experiment.expiry(before):
        status, after = "late", after._replace(late_events=(before.late_events or 0) + 1)
        changes.add(before, late=1)
    else:
        # Not below zero, which it could be if this replica's clock is behind.
        delay = max(draft.now - before.created_at, 0) / SECOND
        status, reward = "applied", combined(experiment, before.reward, claim.value)
        after = after._replace(
            reward=reward,
            observation=observation or None,
            delay=delay if before.delay is None else before.delay,
            reward_value=_reward_value(experiment, before, shown, reward),
        )
        if before.reward is not None:
            changes.add(before, observed=-1)
        changes.add(after, observed=1)
    draft.update(after)
    event = RewardEvent(ids.for_reward(before.id, number), draft.now, claim.value, status)
    draft.reward_events.append(event)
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
