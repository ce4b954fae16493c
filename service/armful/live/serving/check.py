"""The first step of a choose: all that can be worked out without the database.

A request is checked against its experiment, its eligible arms and their prices are worked out, and
`enrolment` says where its subject belongs.
"""

import secrets
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from armful.bandits.budgets import Funding
from armful.bandits.pricing.guard import quoter_of
from armful.bandits.pricing.items import Item, margin_of
from armful.bandits.pricing.quoting import rungs
from armful.bandits.snapshot import Snapshot
from armful.bandits.types import RawFeatures
from armful.errors import ArmfulError, Conflict, Invalid
from armful.live.budgets import check_can_spend
from armful.live.experiments.experiment import Experiment, locked
from armful.live.experiments.setup import Lengths, note_length
from armful.live.serving.enrolment import Unit, enrols, holdout_of
from armful.live.serving.requests import Candidate, ChooseRequest, RankRequest
from armful.storage import ids


@dataclass(slots=True)
class Options:
    """The eligible candidates of one request."""

    ids: list[str]
    slots: list[int]
    values: list[float]
    given: list[float | None]
    """The values that the call gave."""
    features: list[RawFeatures]
    has_unread_features: bool = False
    """Whether the call sent features to a policy that does not score by them."""
    prices: list[float] | None = None
    """The quotes, if they are not the arms' own prices."""
    allowed: Container[float] | None = None
    """The prices that an earlier quote may have, to be shown again."""
    are_named: bool = True
    """Whether the call named them, or limits left some arm out. If not, they are not logged."""
    warning: str | None = None
    """Why no arm could price the item, which then keeps its own price and is not enrolled."""
    budgets: dict[str, str] = field(default_factory=dict)
    """The budget's id, by the id of each candidate that has one."""


def _named_options(
    experiment: Experiment, candidates: list[Candidate | str], lengths: Lengths
) -> Options:
    arms, slots = experiment.arms, experiment.problem.slots
    shared, learns_ids = experiment.policy.scores_features, experiment.policy.learns_ids
    options, seen = Options([], [], [], [], []), set()
    for candidate in candidates:
        if isinstance(candidate, str):
            id, value, features, budget = candidate, None, None, None
        else:
            id, value, features = candidate["id"], candidate.get("value"), candidate.get("features")
            budget = candidate.get("budget")
            note_length(lengths, "features", features)
        if id in seen:
            raise Invalid(f"`candidates` lists {id!r} more than once.")
        seen.add(id)
        slot = slots.get(id)
        if slot is None:
            slot = experiment.setup.unlisted_slot
            if slot is None or not (learns_ids or (shared and features)):
                fix = "Send its `features`" if shared else "Add it to the experiment first"
                raise Invalid(f"The candidate {id!r} is not an arm. {fix}.", "unknown_arm")
        elif not arms[slot].active:
            continue
        options.ids.append(id)
        options.slots.append(slot)
        options.values.append(arms[slot].value if value is None else value)
        options.given.append(value)
        if budget := budget or arms[slot].budget:
            options.budgets[id] = budget
        if shared:
            options.features.append(features or experiment.features_of(slot))
        elif features:
            options.has_unread_features = True
    return options


class CheckedRequest(NamedTuple):
    """A request to choose or rank, with all that `check` has worked out from it."""

    request: ChooseRequest
    options: Options | None = None
    """None if every active arm is eligible."""
    positions: int | None = None
    """The length of the slate, if it is one."""
    context: str | None = None
    """The JSON text that is logged."""
    subject: bytes | None = None  # the id of their assignment
    receipt: bytes | None = None  # the id that its idempotency key gives
    fingerprint: bytes = b""
    refusal: ArmfulError | None = None
    """An error that is held back in case this is a retry, whose first answer must stand."""
    baseline: list[str] | None = None
    """Those arms of the request's `baseline` that can be shown."""
    is_enrolled: bool = True
    is_held_out: bool | None = None
    """None unless the holdout is by subject."""
    cluster: int | None = None
    unit: Unit | None = None
    is_sticky: bool = False
    """Whether its subject, or an item's look-ups, get the same decision again."""
    has_history: bool = False
    """Whether its answer depends on its subject's earlier calls, under any of their names."""
    funding: Funding | None = None
    """None unless some candidate has a budget."""

    @property
    def is_list_price(self) -> bool:
        return self.options is not None and self.options.warning is not None


PLAIN = CheckedRequest(ChooseRequest())


def check_all(
    experiment: Experiment,
    snapshot: Snapshot,
    requests: Sequence[ChooseRequest],
    lengths: Lengths,
    now: int,
) -> list[CheckedRequest]:
    """Checks each request. Empty ones share one check, unless each is enrolled by chance."""
    checked, blank = [], None
    for request in requests:
        if request.model_fields_set or experiment.leaves_some_out:
            checked.append(check(experiment, snapshot, request, lengths, now))
        else:
            blank = blank or check(experiment, snapshot, request, lengths, now)
            checked.append(blank)
    return checked


def check(
    experiment: Experiment, snapshot: Snapshot, request: ChooseRequest, lengths: Lengths, now: int
) -> CheckedRequest:
    """Checks one request that came at `now`, and notes the length of any vector in `lengths`."""
    options = positions = context = subject = receipt = refusal = None
    baseline = is_held_out = cluster = unit = None
    fingerprint, is_enrolled, problem = b"", True, experiment.problem
    item, is_sticky = request.item["id"] if request.item else None, problem.sticky
    if problem.shares_arms:
        unit = Unit.of(experiment, request.group, item, now)
        if experiment.lists_prices and request.subject is None:
            subject, is_sticky = ids.for_look_ups(unit.id), True
    if request.subject is not None:
        subject = ids.for_subject(experiment.key, request.subject, item)
        if problem.holdout_by_subject and problem.holdout:
            is_held_out, cluster = holdout_of(experiment, request.subject)
    if experiment.leaves_some_out:
        caller = request.subject or request.idempotency_key or secrets.token_hex()
        is_enrolled = enrols(experiment, unit.name if unit else caller)
        is_enrolled = is_enrolled and request.subject not in experiment.definition.overrides
    if request.idempotency_key is not None:
        receipt = ids.for_receipt(experiment.key, b"c", request.idempotency_key)
        fingerprint = request.fingerprint()
    if request.context:
        note_length(lengths, "context", request.context)
        context = orjson.dumps(request.context).decode()
    try:
        if experiment.has_demands:
            _check_demands(experiment, request)
        if request.candidates == []:
            return CheckedRequest(request, None, 0, None, None, receipt, fingerprint)
        if request.candidates is not None:
            options = _named_options(experiment, request.candidates, lengths)
        eligible = len(experiment.active_slots if options is None else options.ids)
        if not eligible or not experiment.policy.serves_users:
            _check_can_decide(experiment, snapshot, request, eligible)
        if experiment.quotes_prices or request.item:
            options = _quote(experiment, snapshot, request, options)
        if type(request) is RankRequest:
            if problem.is_mean:
                raise Invalid("A mean cannot be corrected for a slate's positions. Call choose.")
            positions = 1 if is_pinned(experiment, options) else min(request.k, eligible)
        if request.baseline is not None:
            baseline = _baseline(experiment, request, options)[: positions or 1]
            if positions and not baseline and problem.holdout == 1:
                positions = 0  # the caller would show nothing
    except ArmfulError as error:
        if receipt is None:
            raise
        refusal = error
    return CheckedRequest(
        request,
        options,
        positions,
        context,
        subject,
        receipt,
        fingerprint,
        refusal,
        baseline,
        is_enrolled,
        is_held_out,
        cluster,
        unit,
        is_sticky,
        is_sticky or request.deferred or experiment.definition.layer is not None,
    )


def is_pinned(experiment: Experiment, options: Options | None) -> bool:
    pinned = experiment.problem.pinned
    return pinned is not None and (options is None or pinned in options.slots)


def can_serve(experiment: Experiment, options: Options | None, arm: str) -> bool:
    if options:
        return arm in options.ids
    slot = experiment.problem.slots.get(arm)
    return slot is not None and experiment.arms[slot].active


def _check_demands(experiment: Experiment, request: ChooseRequest) -> None:
    """Refuses a call that lacks a field which the settings require, or has one they rule out."""
    definition, problem = experiment.definition, experiment.problem
    if definition.locked or definition.blocks or problem.shares_arms:
        is_look_up = experiment.lists_prices and request.subject is None
        steering = {
            "`candidates`": request.candidates is not None,
            "`baseline`": request.baseline is not None,
            "`deferred`": request.deferred
            and (definition.locked or definition.blocks or is_look_up),
            "A slate": isinstance(request, RankRequest),
        }
        if used := next((name for name, is_used in steering.items() if is_used), None):
            if definition.locked:
                raise locked(f"{used} would let a caller steer who gets what")
            if definition.blocks:
                raise Invalid(f"{used} would upset the balance that `blocks` keep. Leave it out.")
            raise Invalid(f"{used} is one call's own, but calls here share an arm. Leave it out.")
    if request.group is None and problem.by_group:
        detail = "This experiment gives each group one arm, so send a `group`, such as an account."
        raise Invalid(detail, "group_required")
    is_by_subject = definition.blocks or (definition.layer and not problem.shares_arms)
    is_by_subject = is_by_subject or (experiment.policy.compares and not problem.calendar)
    if request.subject is None and is_by_subject:
        detail = (
            "This experiment gives each subject one arm, so send a `subject`, such as a user's id."
        )
        raise Invalid(detail, "subject_required")
    is_in_shadow = problem.holdout == 1 and problem.pinned is None
    if request.baseline is None and request.candidates != []:
        if is_in_shadow and definition.control not in _offered(experiment, request):
            raise _needs_baseline("`holdout` is 1, so every call gets what you would show anyway")
        if problem.traffic < 1 and definition.control is None:
            raise _needs_baseline("Those whom `traffic` leaves out get what you would show anyway")


def _needs_baseline(why: str) -> Invalid:
    detail = f"{why}. Send that as `baseline`, or offer the experiment's `control`."
    return Invalid(detail, "baseline_required")


def _offered(experiment: Experiment, request: ChooseRequest) -> Container[str | None]:
    if request.candidates is None:
        return experiment.problem.slots
    return {each if isinstance(each, str) else each["id"] for each in request.candidates}


def _baseline(experiment: Experiment, request: ChooseRequest, options: Options | None) -> list[str]:
    """The request's baseline, less the arms that are retired or beyond a price limit."""
    if experiment.policy.concludes:
        experiment.policy.refuse("decides for good on plain means, which a `baseline` would bias.")
    given = [request.baseline] if isinstance(request.baseline, str) else request.baseline or []
    offered = _offered(experiment, request)
    for id, count in Counter(given).items():
        if count > 1:
            raise Invalid(f"`baseline` lists {id!r} more than once.")
        if id not in offered:
            among = "an arm" if request.candidates is None else "among the `candidates`. Add it"
            raise Invalid(f"The baseline {id!r} is not {among}.", "unknown_arm")
    if options and len(given) > 1:
        eligible = set(options.ids)
        return [id for id in given if id in eligible]
    return [id for id in given if can_serve(experiment, options, id)]


def _check_can_decide(
    experiment: Experiment, snapshot: Snapshot, request: ChooseRequest, eligible: int
) -> None:
    policy, answer = experiment.policy, snapshot.answer
    if not policy.serves_users:
        if answer is not None and answer.finished[0]:
            raise Conflict("This experiment has finished. Read its report.", "finished")
        if isinstance(request, RankRequest):
            policy.refuse("does not rank. Call choose.")
    needed = policy.arms_per_decision
    if eligible >= needed:
        return
    arms = "two active arms" if needed == 2 else "an active arm"
    if request.candidates is not None:
        raise Invalid(f"`candidates` must include {arms}.", "no_eligible_arm")
    fix = "send `candidates`" if policy.scores_features else "add or reactivate one"
    fix += " with features" if policy.needs_features else ""
    raise Conflict(f"This experiment needs {arms}: {fix}.", "no_eligible_arm")


def _quote(
    experiment: Experiment, snapshot: Snapshot, request: ChooseRequest, options: Options | None
) -> Options | None:
    """Prices the call's candidates, or with None all active arms, and keeps those allowed."""
    _check_item(experiment, request, options)
    if options and options.budgets:
        check_can_spend(experiment)
    item, quoter = request.item, quoter_of(snapshot.rule, experiment.problem)
    if item is not None and quoter.min_margin and item.get("cost") is None:
        raise Invalid("`item.cost` is missing, and `min_margin` cannot be kept without it.")
    slots = experiment.active_slots.tolist() if options is None else options.slots
    kept, prices, margins, allowed = quoter.quotes(slots, item)
    if not kept:
        if item is None:
            raise quoter.refusal(slots)
        return _at_list_price(experiment, slots, item, quoter.refusal(slots, item).detail)
    is_whole = len(kept) == len(slots)
    has_own_prices = item is None and quoter.ending is None
    if is_whole and has_own_prices:
        return options

    slots = slots if is_whole else [slots[index] for index in kept]
    arms = experiment.arms
    quoted = Options([arms[slot].id for slot in slots], slots, margins, [*margins], [])
    quoted.allowed, quoted.are_named = allowed, options is not None or not is_whole
    if has_own_prices:  # its value goes on following the arm's cost
        quoted.given = [None] * len(kept)
    else:
        quoted.prices = prices
    if options is not None:
        quoted.has_unread_features = options.has_unread_features
        for column, index in enumerate(kept):
            if (value := options.given[index]) is not None:
                quoted.values[column] = quoted.given[column] = value
    if experiment.policy.scores_features:
        own = options.features if options else experiment.active_features
        quoted.features = [own[index] for index in kept]
    return quoted


def nearest(experiment: Experiment, options: Options, slot: int) -> int:
    """The index in `options` of this arm, or else of the allowed one nearest to its price."""
    if slot in options.slots:
        return options.slots.index(slot)
    line = rungs(experiment.problem)
    return int(abs(line[options.slots] - line[slot]).argmin())


def _at_list_price(experiment: Experiment, slots: list[int], item: Item, why: str) -> Options:
    """Offers an item that no arm can price, as in a clearance, at the price its seller set."""
    slot = slots[abs(rungs(experiment.problem)[slots] - 1).argmin()]
    id, price, margin = experiment.arms[slot].id, item["price"], margin_of(item, item["price"])
    return Options([id], [slot], [margin], [margin], [], prices=[price], warning=why)


def _check_item(experiment: Experiment, request: ChooseRequest, options: Options | None) -> None:
    problem = experiment.problem
    if request.item is not None and not problem.is_catalogue:
        raise Invalid("`item` is for an experiment whose arms have a `factor`. Leave it out.")
    if isinstance(request, RankRequest) and experiment.quotes_prices:
        raise Invalid("This experiment quotes one price at a time. Call choose.")
    if not problem.is_catalogue:
        return
    if request.item is None:
        raise Invalid(
            "This experiment prices a catalogue, so each call needs an `item`, such as "
            '{"id": "lamp", "price": 40, "cost": 22}.',
            "item_required",
        )
    if request.item.get("stock") is not None and problem.calendar is None:
        raise Invalid(
            "`item.stock` is the stock for a period. Set `period_seconds`, or leave it out."
        )
    if options is None:
        return
    if problem.unlisted in options.slots:
        id = options.ids[options.slots.index(problem.unlisted)]
        raise Invalid(f"The candidate {id!r} is not an arm, so it has no `factor`.", "unknown_arm")
    if options.given.count(None) < len(options.given):
        raise Invalid("A candidate's `value` is the quote less `item.cost` here. Leave it out.")
