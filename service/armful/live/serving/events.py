"""Inside a commit: takes each event to the experiments that name its metric, all or none."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import orjson

from armful.errors import ArmfulError, Invalid
from armful.live.experiments.experiment import Experiment
from armful.live.runtime.clock import SECOND
from armful.live.serving import reward
from armful.live.serving.confirm import confirm
from armful.live.serving.directory import Directory
from armful.live.serving.outcomes import combined, is_repeat, metric_value, reward_value
from armful.live.serving.requests import EventRequest, reused_key
from armful.live.serving.reward import Outcome
from armful.live.serving.transaction import Target, Transaction
from armful.storage import experiments, ids, names
from armful.storage.database import Connection
from armful.storage.records import Decision

DUE = "due"


class MetricEvents(NamedTuple):
    """One call, as it came."""

    requests: Sequence[EventRequest | Invalid]

    @property
    def size(self) -> int:
        return len(self.requests)


class Address(NamedTuple):
    experiment: Experiment
    target: Target


class AddressedEvents(NamedTuple):
    requests: Sequence[EventRequest | Invalid]
    addresses: list[list[Address] | None]
    """None where no experiment names the metric."""

    def targets(self) -> Iterable[Target]:
        return [address.target for own in self.addresses for address in own or ()]

    def record(self, transaction: Transaction) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for request, addresses in zip(self.requests, self.addresses, strict=True):
            try:
                if isinstance(request, Invalid):
                    raise request
                outcomes.append(_deliver(transaction, request, addresses))
            except ArmfulError as error:
                outcomes.append(error)
        return outcomes


def address(
    connection: Connection, directory: Directory, calls: Sequence[MetricEvents]
) -> list[AddressedEvents]:
    valid = [each for call in calls for each in call.requests if isinstance(each, EventRequest)]
    pairs = names.find_listeners(connection, {request.metric for request in valid})
    heads = experiments.heads(connection, list({key for _, key in pairs}))
    known = directory.current(connection, {key: head[0] for key, head in heads.items()})
    listeners: defaultdict[str, list[Experiment]] = defaultdict(list)
    for metric, key in pairs:
        if key in known and metric in known[key].event_names:
            listeners[metric].append(known[key])
    return [
        AddressedEvents(call.requests, [_addresses(each, listeners) for each in call.requests])
        for call in calls
    ]


def _addresses(
    request: EventRequest | Invalid, listeners: dict[str, list[Experiment]]
) -> list[Address] | None:
    if isinstance(request, Invalid) or request.metric not in listeners:
        return None
    decision = ids.parse_decision(request.decision_id or "")
    addresses = []
    for experiment in listeners[request.metric]:
        key, subject, receipt = experiment.key, None, None
        if request.decision_id is None:
            item = request.item if experiment.problem.is_catalogue else None
            subject = ids.for_subject(key, request.subject or "", item)
        elif decision is None or ids.experiment_of(decision) != key:
            continue
        if request.idempotency_key is not None:  # so that one order's id can key all its metrics
            receipt = ids.for_receipt(key, b"e", f"{request.metric}\0{request.idempotency_key}")
        addresses.append(Address(experiment, Target(decision, subject, receipt)))
    return addresses


def _deliver(
    transaction: Transaction, request: EventRequest, addresses: list[Address] | None
) -> dict[str, Any]:
    if addresses is None:
        return {"status": "unknown_metric", "experiments": []}
    # Every experiment may refuse it before any takes it.
    statuses = [_foreseen(transaction, request, *address) for address in addresses]
    results = []
    for (experiment, target), status in zip(addresses, statuses, strict=True):
        if status is None:
            continue
        result = {"experiment_id": experiment.id, "status": status}
        if status == DUE:
            result["status"], decision = _apply(transaction, request, experiment, target)
            if target.receipt is not None:  # it names the decision, so that an erasure finds it
                answer = {"decision_id": decision.id.hex()}
                transaction.add_receipt(target.receipt, request.fingerprint(), answer)
        results.append(result)
    reached = {result["status"] for result in results}
    if not reached:
        reached = {"unknown_subject" if request.decision_id is None else "unknown_decision"}
    status = "applied" if "applied" in reached else min(reached)
    return {"status": status, "experiments": results}


def _foreseen(
    transaction: Transaction, request: EventRequest, experiment: Experiment, target: Target
) -> str | None:
    """`DUE`, a status that changes nothing, or None if the experiment does not know the subject."""
    if receipt := transaction.receipts.get(target.receipt or b""):
        if receipt.fingerprint != request.fingerprint():
            raise reused_key()
        return "duplicate"
    if experiment.problem.is_catalogue and target.subject and request.item is None:
        return "item_required"
    shown = transaction.shown(target)
    if reward.counts_nowhere(experiment, request.subject, target, shown):
        return "not_enrolled" if shown or target.decision else None
    if (row := transaction.drawn_for(shown)) is None:
        return None
    try:
        if request.metric == experiment.definition.reward.metric:
            reward.judge(experiment, row, _reward(experiment, request), transaction.now)
        if request.metric in experiment.definition.metrics:
            _judge(experiment, row, request, transaction.now)
    except Invalid as error:
        detail = (
            f"{experiment.id!r} cannot take this {request.metric!r}, so none did. {error.detail}"
        )
        raise Invalid(detail, error.code) from None
    return DUE


def _apply(
    transaction: Transaction, request: EventRequest, experiment: Experiment, target: Target
) -> tuple[str, Decision]:
    """An event by subject confirms nothing: if it did, only the buyers would count."""
    shown, statuses = transaction.shown(target), []
    assert shown is not None
    if request.metric == experiment.definition.reward.metric:
        value = _reward(experiment, request)
        statuses.append(reward.apply(transaction, experiment, shown, value, confirms=False)[1])
        if target.decision and (row := transaction.drawn_for(shown)):
            confirm(transaction, experiment, row)
    if request.metric in experiment.definition.metrics:
        statuses.append(_measure(transaction, experiment, shown, request))
    row = transaction.drawn_for(shown) or shown
    if "applied" not in statuses:
        return statuses[0], row
    return "unconfirmed" if row.unconfirmed else "applied", row


def _reward(experiment: Experiment, request: EventRequest) -> float:
    assumes_one = request.value is None and not experiment.definition.locked
    return reward_value(experiment, 1.0 if assumes_one else request.value, None)


def _judge(
    experiment: Experiment, row: Decision, request: EventRequest, now: int
) -> tuple[str, dict[str, float]]:
    """The event's status as a metric, and the decision's totals after it."""
    name, rules = request.metric, experiment.definition.metrics[request.metric]
    totals: dict[str, float] = orjson.loads(row.metrics or "{}")
    value, before = metric_value(experiment, name, request.value), totals.get(name)
    if row.void:
        return "void", totals
    if row.created_at < (experiment.setup.metrics[name].since or 0):
        return "before_metric", totals
    if is_repeat(rules, before, value) or (rules.aggregate == "first" and before is not None):
        return "duplicate", totals
    if now > experiment.expiry(row, round(rules.window_seconds * SECOND)):
        return "late", totals
    return "applied", totals | {name: combined(experiment, before, value, name)}


def _measure(
    transaction: Transaction, experiment: Experiment, shown: Decision, request: EventRequest
) -> str:
    row, name = transaction.drawn_for(shown), request.metric
    assert row is not None
    status, totals = _judge(experiment, row, request, transaction.now)
    if status == "applied":
        after = row._replace(metrics=orjson.dumps(totals).decode())
        transaction.update(after)
        if row.counts:
            changes, before = transaction.changes[experiment.key], orjson.loads(row.metrics or "{}")
            if name in before:
                changes.add_metric(row, name, -1, before[name])
            changes.add_metric(after, name, 1, totals[name])
    return status
