"""Step 1 of a choose: checks each request against its experiment."""

from typing import NamedTuple

import orjson

from armful.bandits.snapshot import Snapshot
from armful.errors import ArmfulError, Conflict, Invalid
from armful.live.experiments.experiment import Experiment, Lengths, note_length
from armful.live.serving.options import Options
from armful.live.serving.quotes import quote
from armful.live.serving.requests import Candidate, ChooseRequest, RankRequest
from armful.storage import ids


class CheckedRequest(NamedTuple):
    request: ChooseRequest
    options: Options | None = None
    """None if every active arm is eligible."""
    positions: int | None = None
    """The length of the slate, if it is one."""
    context: str | None = None
    """As it is logged."""
    subject: bytes | None = None
    receipt: bytes | None = None
    fingerprint: bytes = b""
    refusal: ArmfulError | None = None
    """Held back in case this is a retry, whose first answer stands whatever has changed since."""


def check(
    experiment: Experiment, snapshot: Snapshot, request: ChooseRequest, lengths: Lengths
) -> CheckedRequest:
    """Notes the length of any vector in `lengths`."""
    options = positions = context = subject = receipt = refusal = None
    fingerprint = b""
    if request.subject is not None:
        subject = ids.for_subject(experiment.key, request.subject)
    if request.idempotency_key is not None:
        receipt = ids.for_receipt(experiment.key, b"c", request.idempotency_key)
        fingerprint = request.fingerprint()
    if request.context:
        note_length(lengths, "context", request.context)
        context = orjson.dumps(request.context).decode()
    try:
        if request.candidates is not None:
            options = _options(experiment, request.candidates, lengths)
        eligible = len(experiment.active_slots if options is None else options.ids)
        if not eligible or not experiment.policy.serves_users:
            _check_can_decide(experiment, snapshot, request, eligible)
        if experiment.quotes_prices:
            options = quote(experiment, snapshot, request, options)
        if type(request) is RankRequest:
            positions = 1 if is_pinned(experiment, options) else min(request.k, eligible)
    except ArmfulError as error:
        if receipt is None:
            raise
        refusal = error
    return CheckedRequest(
        request, options, positions, context, subject, receipt, fingerprint, refusal
    )


def is_pinned(experiment: Experiment, options: Options | None) -> bool:
    pinned = experiment.problem.pinned
    return pinned is not None and (options is None or pinned in options.slots)


def _options(
    experiment: Experiment, candidates: list[Candidate | str], lengths: Lengths
) -> Options:
    arms, slots = experiment.arms, experiment.problem.slots
    shared, learns_ids = experiment.policy.scores_features, experiment.policy.learns_ids
    options, seen = Options([], [], [], [], []), set()
    for candidate in candidates:
        if isinstance(candidate, str):
            id, value, features = candidate, None, None
        else:
            id, value, features = candidate["id"], candidate.get("value"), candidate.get("features")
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
        if shared:
            options.features.append(features or experiment.features_of(slot))
        elif features:
            options.has_unread_features = True
    return options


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
