"""Checks a request for a decision against its experiment, before it joins a commit."""

from dataclasses import dataclass
from typing import Any

from armful.bandits.types import RawFeatures
from armful.errors import ArmfulError, Conflict, Invalid
from armful.live.experiments.experiment import Experiment, Lengths, note_length
from armful.live.learning.cache import Served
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


@dataclass(slots=True)
class Ask:
    request: ChooseRequest
    options: Options | None = None
    """None if every active arm is eligible."""
    positions: int | None = None
    """The length of the slate, if it is one."""
    subject: bytes | None = None
    receipt: bytes | None = None
    fingerprint: bytes = b""
    refusal: ArmfulError | None = None
    """Held back in case this is a retry, whose first answer stands whatever has changed since."""
    answer: Any = None


def prepare(served: Served, request: ChooseRequest, lengths: Lengths) -> Ask:
    """Notes the length of any vector in `lengths`."""
    experiment, ask = served.experiment, Ask(request)
    if request.subject is not None:
        ask.subject = ids.for_subject(experiment.key, request.subject)
    if request.idempotency_key is not None:
        ask.receipt = ids.for_receipt(experiment.key, b"c", request.idempotency_key)
        ask.fingerprint = request.fingerprint()
    if request.context is not None:
        note_length(lengths, "context", request.context)
    try:
        if request.candidates is not None:
            ask.options = _options(experiment, request.candidates, lengths)
        eligible = len(experiment.active_slots if ask.options is None else ask.options.ids)
        if not eligible or experiment.policy.feedback != "reward":
            _check_can_decide(served, request, eligible)
        if type(request) is RankRequest:
            pinned = experiment.problem.pinned
            is_pinned = pinned is not None and (ask.options is None or pinned in ask.options.slots)
            ask.positions = 1 if is_pinned else min(request.k, eligible)
    except ArmfulError as refusal:
        if ask.receipt is None:
            raise
        ask.refusal = refusal
    return ask


def _options(
    experiment: Experiment, candidates: list[Candidate | str], lengths: Lengths
) -> Options:
    arms, slots = experiment.arms, experiment.problem.slots
    shared = experiment.policy.scores_features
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
            if slot is None or not (shared and features):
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
    return options


def _check_can_decide(served: Served, request: ChooseRequest, eligible: int) -> None:
    policy, answer = served.experiment.policy, served.snapshot.answer
    if policy.feedback != "reward":
        if answer is not None and answer.finished[0]:
            raise Conflict("This experiment has finished. Read its report.", "finished")
        if isinstance(request, RankRequest):
            policy.refuse("does not rank. Call choose.")
    needed = 2 if policy.feedback == "duel" else 1
    if eligible >= needed:
        return
    arms = "two active arms" if needed == 2 else "an active arm"
    if request.candidates is not None:
        raise Invalid(f"`candidates` must include {arms}.", "no_eligible_arm")
    fix = "send `candidates` with features" if policy.scores_features else "add or reactivate one"
    raise Conflict(f"This experiment needs {arms}: {fix}.", "no_eligible_arm")
