"""Inside a commit: takes each event to the experiments that name its metric, all or none."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from armful.errors import ArmfulError, Invalid
from armful.live.experiments.experiment import Experiment
from armful.live.serving import outcomes
from armful.live.serving.attribution import attributed
from armful.live.serving.outcomes import Arrival
from armful.live.serving.requests import EventRequest, reused_key
from armful.live.serving.transaction import Directory, Target, Transaction
from armful.live.serving.updates import Result, confirmed_by, counts_nowhere, rows_for
from armful.live.serving.values import event_value
from armful.storage import ids, names
from armful.storage.database import Connection
from armful.storage.records import Decision

Due = list[tuple[Decision, Arrival]]
"""What an event is to one experiment, each with the decision that was shown."""


class MetricEvents(NamedTuple):
    """The events of one call that are yet to be delivered."""

    requests: Sequence[EventRequest | Invalid]
    came_at: float

    @property
    def size(self) -> int:
        return len(self.requests)


class Address(NamedTuple):
    experiment: Experiment
    target: Target


class AddressedEvents(NamedTuple):
    requests: Sequence[EventRequest | Invalid]
    addresses: list[list[Address] | None]
    """For each request, where it goes. None where no experiment names the metric."""

    def targets(self) -> Iterable[Target]:
        firsts = [Target(None, None, id) for id in map(_first_delivery, self.requests) if id]
        return firsts + [address.target for own in self.addresses for address in own or ()]

    def record(self, transaction: Transaction) -> list[Result]:
        results: list[Result] = []
        for request, addresses in zip(self.requests, self.addresses, strict=True):
            try:
                if isinstance(request, Invalid):
                    raise request
                results.append(_deliver(transaction, request, addresses))
            except ArmfulError as error:
                results.append(error)
        return results


def address(
    connection: Connection, directory: Directory, calls: Sequence[MetricEvents], most_rows: int
) -> list[AddressedEvents]:
    """Finds where each call's first events go, until they reach about `most_rows` decisions.

    Calls take turns, the oldest first, so a large batch holds up no single event. An event is
    never split, however many experiments it reaches.
    """
    valid = [each for call in calls for each in call.requests if isinstance(each, EventRequest)]
    pairs = names.find_listeners(connection, {request.metric for request in valid})
    known = directory.find(connection, {key for _, key in pairs})
    listeners: defaultdict[str, list[Experiment]] = defaultdict(list)
    for metric, key in pairs:
        if key in known and metric in known[key].event_names:
            listeners[metric].append(known[key])
    found: list[list[list[Address] | None]] = [[] for _ in calls]
    turns = (
        (at, call.came_at, index) for index, call in enumerate(calls) for at in range(call.size)
    )
    for at, _, index in sorted(turns):
        request = calls[index].requests[at]
        found[index].append(addresses := _addresses(request, listeners))
        if addresses and isinstance(request, EventRequest):
            most_rows -= len(addresses) * rows_for(request)
        if most_rows <= 0:
            break
    return [
        AddressedEvents(call.requests[: len(own)], own)
        for call, own in zip(calls, found, strict=True)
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


def _first_delivery(request: EventRequest | Invalid) -> bytes | None:
    """The id of the receipt that dates a keyed event by subject, if it has no `at` of its own.

    Without it, an order that is delivered again would convert in a test that began since.
    """
    if isinstance(request, Invalid) or request.at or request.decision_id:
        return None
    key = request.idempotency_key
    return None if key is None else ids.for_first_delivery(key, request.fingerprint())


def _deliver(
    transaction: Transaction, request: EventRequest, addresses: list[Address] | None
) -> dict[str, Any]:
    first = _first_delivery(request)
    earlier = transaction.receipts.get(first or b"")
    at = earlier.created_at if earlier else request.time(transaction.now)
    # Every experiment may refuse it before any takes it.
    foreseen = [_foreseen(transaction, request, at, *address) for address in addresses or ()]
    if first and not earlier:
        transaction.add_receipt(first, b"", None)
    if addresses is None:
        return {"status": "unknown_metric", "experiments": []}
    results = []
    for (experiment, target), status in zip(addresses, foreseen, strict=True):
        if isinstance(status, list):
            status, decision = _apply(transaction, experiment, target, status)
            # The receipt names the decision, so that an erasure finds it. An event from before the
            # decision has none, or a retry would be told that it had counted.
            if target.receipt is not None and status != "before_decision":
                answer = {"decision_id": decision.id.hex()}
                transaction.add_receipt(target.receipt, request.fingerprint(), answer)
        if status is not None:
            results.append({"experiment_id": experiment.id, "status": status})
    reached = {result["status"] for result in results}
    if not reached:
        reached = {"unknown_subject" if request.decision_id is None else "unknown_decision"}
    status = "applied" if "applied" in reached else min(reached)
    return {"status": status, "experiments": results}


def _foreseen(
    transaction: Transaction,
    request: EventRequest,
    at: int | None,
    experiment: Experiment,
    target: Target,
) -> Due | str | None:
    """What is due, a status that changes nothing, or None if the subject is not known there."""
    if receipt := transaction.receipts.get(target.receipt or b""):
        if receipt.fingerprint != request.fingerprint():
            raise reused_key()
        return "duplicate"
    if experiment.problem.is_catalogue and target.subject and request.item is None:
        return "item_required"
    latest = transaction.shown(target)
    if counts_nowhere(transaction, experiment, request.subject, target, latest):
        return "not_enrolled" if latest or target.decision else None
    if transaction.drawn_for(latest) is None:
        return None
    due = []
    try:
        for arrival in _arrivals(experiment, request, at):
            shown = attributed(transaction, experiment, target, arrival)
            if shown and (row := transaction.drawn_for(shown)):
                outcomes.count_overdue(transaction, experiment, row)  # so that they keep order
                outcomes.judge(transaction, experiment, transaction.decisions[row.id], arrival)
                due.append((shown, arrival))
    except Invalid as error:
        detail = (
            f"{experiment.id!r} cannot take this {request.metric!r}, so none did. {error.detail}"
        )
        raise Invalid(detail, error.code) from None
    return due or "unattributed"


def _apply(
    transaction: Transaction, experiment: Experiment, target: Target, due: Due
) -> tuple[str, Decision]:
    """Applies what is due. An event by subject confirms nothing, or only buyers would count."""
    statuses = [outcomes.apply(transaction, experiment, *each) for each in due]
    shown, arrival = due[0]
    row = transaction.drawn_for(shown) or shown
    if target.decision and arrival.metric is None:
        row = confirmed_by(transaction, experiment, row.id, arrival, statuses[0])
    if "applied" not in statuses:
        return statuses[0], row
    return "unconfirmed" if row.unconfirmed else "applied", row


def _arrivals(experiment: Experiment, request: EventRequest, at: int | None) -> list[Arrival]:
    """The event as the experiment's reward, as one of its metrics, or as both."""
    definition, name = experiment.definition, request.metric
    metrics: list[str | None] = [None] if name == definition.reward.metric else []
    metrics += [name] if name in definition.metrics else []
    has_key = request.idempotency_key is not None
    return [
        Arrival(event_value(experiment, own, request.value), own, has_key, at=at) for own in metrics
    ]
