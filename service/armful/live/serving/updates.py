"""Changes to decisions that exist: rewards, confirmations, voids and amendments.

Each kind names its `targets`, which the commit locks, and then has `record` apply it to them.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from armful.errors import ArmfulError, Conflict, Invalid, NotFound
from armful.live.experiments.experiment import Experiment, unknown_decision
from armful.live.runtime.clock import SECOND
from armful.live.serving import outcomes
from armful.live.serving.attribution import SEARCH_ROWS, attributed
from armful.live.serving.enrolment import Unit, enrols
from armful.live.serving.outcomes import Arrival, with_overdue
from armful.live.serving.requests import EventRequest, RewardRequest, reused_key
from armful.live.serving.transaction import Target, Transaction
from armful.live.serving.values import reward_value
from armful.storage import ids
from armful.storage.records import Decision, item_id, outcomes_text

Result = dict[str, Any] | ArmfulError
"""What one request of a batch comes to: its answer, or its error."""


class CheckedReward(NamedTuple):
    request: RewardRequest
    arrival: Arrival
    target: Target
    is_left_out: bool = False
    """Whether it is the sales of an item that `traffic` left out of that period."""


class Rewards(NamedTuple):
    experiment: Experiment
    items: list[CheckedReward | Invalid]

    @property
    def size(self) -> int:
        return sum(
            1 if isinstance(item, Invalid) else rows_for(item.request) for item in self.items
        )

    def targets(self) -> Iterable[Target]:
        return [item.target for item in self.items if isinstance(item, CheckedReward)]

    def record(self, transaction: Transaction) -> list[Result]:
        return [_answer_or_error(transaction, self.experiment, item) for item in self.items]


def rows_for(request: RewardRequest | EventRequest) -> int:
    """How many rows it counts as in a commit, in one experiment. It may have to search the log."""
    return SEARCH_ROWS if request.at and request.subject else 1


def check_reward(
    experiment: Experiment, request: RewardRequest, decision: bytes | None, now: int
) -> CheckedReward | Invalid:
    try:
        return _check_or_raise(experiment, request, decision, now)
    except Invalid as error:
        return error


def _check_or_raise(
    experiment: Experiment, request: RewardRequest, decision: bytes | None, now: int
) -> CheckedReward:
    if request.experiment_id not in (None, experiment.id):
        raise Invalid(f"That decision belongs to the experiment {experiment.id!r}.")
    is_by_item = decision is None and request.subject is None
    if is_by_item and not experiment.lists_prices:
        raise Invalid(
            "Send a `subject`. Only a catalogue with `period_seconds` takes sales by item."
        )
    if is_by_item and experiment.definition.reward.aggregate != "sum":
        raise Invalid('Sales by item add up, so they need "reward": {"type": "real"} and a sum.')
    value = reward_value(experiment, request.reward, request.observation)
    at = request.time(now, experiment.definition.timezone if is_by_item else None)
    key, subject, is_left_out = request.idempotency_key, None, False
    if is_by_item:
        unit = Unit.of(experiment, request.group, request.item, now if at is None else at)
        subject, is_left_out = ids.for_look_ups(unit.id), not enrols(experiment, unit.name)
    elif request.subject is not None:
        is_catalogue = experiment.problem.is_catalogue
        if is_catalogue and request.item is None:
            detail = "In a catalogue, a reward by subject must name the `item` too."
            raise Invalid(detail, "item_required")
        item = request.item if is_catalogue else None
        subject = ids.for_subject(experiment.key, request.subject, item)
    receipt = None if key is None else ids.for_receipt(experiment.key, b"r", key)
    observation = orjson.dumps(request.observation).decode() if request.observation else None
    arrival = Arrival(value, None, key is not None, observation, at)
    return CheckedReward(request, arrival, Target(decision, subject, receipt), is_left_out)


def counts_nowhere(
    transaction: Transaction,
    experiment: Experiment,
    subject: str | None,
    target: Target,
    shown: Decision | None,
) -> bool:
    """Whether a report is for someone who is not enrolled.

    Lowering `traffic` does not cut a subject off from the decision that they already have.
    """
    if target.decision is not None:
        return shown is None and ids.is_unlogged(target.decision)
    if subject is None or not experiment.leaves_some_out:
        return False
    is_overridden = subject in experiment.definition.overrides
    if experiment.problem.shares_arms:  # their group or period decided, and the report names none
        return is_overridden or (shown is None and experiment.definition.traffic < 1)
    own = transaction.names_of(target.subject)[:1]  # a person's latest name may be what decides
    is_enrolled = all(enrols(experiment, name) for name in (subject, *own))
    return is_overridden or (shown is None and not is_enrolled)


def _answer_or_error(
    transaction: Transaction, experiment: Experiment, item: CheckedReward | Invalid
) -> Result:
    try:
        return item if isinstance(item, Invalid) else _record_reward(transaction, experiment, item)
    except ArmfulError as error:
        return error


def _record_reward(
    transaction: Transaction, experiment: Experiment, checked: CheckedReward
) -> dict[str, Any]:
    request, arrival, target, is_left_out = checked
    if target.receipt in transaction.receipts:
        receipt = transaction.receipts[target.receipt]
        if receipt.fingerprint != request.fingerprint():
            raise reused_key()
        return {**orjson.loads(receipt.answer), "status": "duplicate"}
    shown = attributed(transaction, experiment, target, arrival)
    is_left_out = is_left_out and shown is None
    if is_left_out or counts_nowhere(transaction, experiment, request.subject, target, shown):
        id = target.decision or ids.for_unlogged(experiment.key, transaction.now)
        return {"decision_id": id.hex(), "status": "not_enrolled", "reward": None}
    if shown is None or (drawn := transaction.drawn_for(shown)) is None:
        if target.subject is None:
            raise unknown_decision()
        if request.subject is None:
            detail = "That item had no step of its price looked up in the period of `at`."
            raise NotFound(detail, "unknown_item")
        detail = "That subject has no decision here. Send the same `subject` to choose first."
        raise NotFound(detail, "unknown_subject")
    outcomes.count_overdue(transaction, experiment, drawn)  # so that they count in their order
    status = outcomes.apply(transaction, experiment, shown, arrival)
    decision = confirmed_by(transaction, experiment, drawn.id, arrival, status)
    named = decision if target.subject else shown
    answer = {"decision_id": named.id.hex(), "status": status, "reward": decision.reward}
    if decision.void:
        answer["reward"] = None
    if target.receipt is not None:
        transaction.add_receipt(target.receipt, request.fingerprint(), answer)
    return answer


class Confirmations(NamedTuple):
    experiment: Experiment
    decisions: list[bytes]

    @property
    def size(self) -> int:
        return len(self.decisions)

    def targets(self) -> Iterable[Target]:
        return map(Target, self.decisions)

    def record(self, transaction: Transaction) -> list[Result]:
        rows = [transaction.decisions.get(id) for id in self.decisions]
        _read_latest(transaction, self.experiment, [row for row in rows if row and row.unconfirmed])
        return [self._result(transaction, id) for id in self.decisions]

    def _result(self, transaction: Transaction, id: bytes) -> Result:
        row = transaction.decisions.get(id)
        if row is None and not ids.is_unlogged(id):
            return unknown_decision()
        status = confirm(transaction, self.experiment, row) if row else "not_enrolled"
        return {"decision_id": id.hex(), "status": status}


def confirm(transaction: Transaction, experiment: Experiment, row: Decision) -> str:
    """Lets a deferred decision count, and returns the status. Needs the decision's lock."""
    if row.void:
        return "void"
    if not row.unconfirmed:
        return "duplicate"
    if transaction.now > experiment.expiry(row):
        return "late"  # it would count as a failure that never had its chance
    row = row._replace(unconfirmed=None)
    transaction.update(row)
    transaction.changes[experiment.key].add_whole(row)
    _make_latest(transaction, experiment, row)
    return "applied"


def confirmed_by(
    transaction: Transaction, experiment: Experiment, id: bytes, reward: Arrival, status: str
) -> Decision:
    """The decision, after a reward has shown that it was seen by the time of that reward."""
    if transaction.decisions[id].unconfirmed and status != "before_decision":
        with transaction.as_of(reward.time(transaction.now)):
            confirm(transaction, experiment, transaction.decisions[id])
    return transaction.decisions[id]


def _read_latest(transaction: Transaction, experiment: Experiment, rows: list[Decision]) -> None:
    """Reads the latest decisions of these decisions' subjects, unless that has been done."""
    subjects = {subject for row in rows if (subject := _subject(experiment, row))}
    transaction.read_assignments(subjects - transaction.looked_up)
    latest = {id for subject in subjects if (id := transaction.last_shown_id(subject))}
    transaction.read_decisions(latest - transaction.decisions.keys(), lock=False)


def _make_latest(transaction: Transaction, experiment: Experiment, row: Decision) -> None:
    """A reward by subject now goes to this decision, unless a later one has been seen."""
    if subject := _subject(experiment, row):
        _read_latest(transaction, experiment, [row])
        before = transaction.assignment(subject)
        unseen = transaction.decisions.get(transaction.last_shown_id(subject) or b"")
        if before is None or before.newest <= row.id or (unseen and not unseen.counts):
            transaction.assign(subject, [row], sticky=False)


def _subject(experiment: Experiment, row: Decision) -> bytes | None:
    """The id of its subject's assignment, if a confirmation can make it their latest."""
    if experiment.definition.sticky or not row.subject or row.position not in (None, 1):
        return None
    return ids.for_subject(experiment.key, row.subject, item_id(row.item))


class Void(NamedTuple):
    experiment: Experiment
    decision: bytes
    reason: str | None
    size: int = 1

    def targets(self) -> Iterable[Target]:
        return [Target(self.decision)]

    def record(self, transaction: Transaction) -> int | ArmfulError:
        """Voids it, and returns when the decision that counted was made."""
        shown = transaction.decisions.get(self.decision)
        if shown is None:
            return unknown_decision()
        drawn = transaction.drawn_for(shown) or shown
        for row in {shown, drawn}:
            if not row.void:
                transaction.changes[self.experiment.key].add_whole(row, sign=-1)
                transaction.update(row._replace(void=True, void_reason=self.reason))
        return drawn.created_at


class Amendment(NamedTuple):
    experiment: Experiment
    decision: bytes
    reward: float | None
    reason: str
    size: int = 1

    def targets(self) -> Iterable[Target]:
        return [Target(self.decision)]

    def record(self, transaction: Transaction) -> int | ArmfulError:
        """Replaces the reward, and returns when the decision that counts was made."""
        before = transaction.drawn_for(transaction.decisions.get(self.decision))
        if before is None:
            return unknown_decision()
        if not before.counts:
            state = "is void" if before.void else "was never confirmed"
            return Conflict(f"That decision {state}, so it has no outcome to amend.", "not_counted")
        if before.reward == self.reward:
            return before.created_at
        after = with_overdue(transaction, self.experiment, before, None, None)
        if before.reward is not None and not before.reward_events:  # an import logs none
            after = transaction.log_event(after, before.reward, "applied")
        if self.reward is None:
            after = transaction.log_event(after, before.reward or 0, "withdrawn", None, self.reason)
            after = after._replace(reward=None, delay=None, observation=None, reward_value=None)
        else:
            waited = min(max(transaction.now - before.created_at, 0), self.experiment.window)
            delay = waited / SECOND if before.reward is None else before.delay
            after = transaction.log_event(after, self.reward, "amended", None, self.reason)
            after = after._replace(reward=self.reward, delay=delay)
        if self.experiment.problem.is_mean:  # the amendment is now the decision's only event
            counts = before.ratio_denominators() | {None: float(self.reward is not None)}
            after = after._replace(denominators=outcomes_text(counts))
        transaction.changes[self.experiment.key].replace_reward(before, after)
        transaction.update(after)
        return before.created_at
