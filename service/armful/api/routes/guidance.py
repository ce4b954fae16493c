"""What the dashboard asks so as to guide people: what a change would do, and the first calls.

The answers are words for people to read, so these routes are left out of the OpenAPI document.
"""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson
from fastapi import Response
from pydantic import Field

from armful.api import bodies
from armful.api.routing import Call, ExperimentId, make_router, reply
from armful.bandits.pricing.policy import Pricing
from armful.bandits.pricing.quoting import Quoter
from armful.bandits.types import Label, Model
from armful.errors import Conflict, Invalid
from armful.live.experiments import patches
from armful.live.experiments.arms import ArmSpec
from armful.live.experiments.definition import Definition
from armful.live.experiments.experiment import Experiment
from armful.live.experiments.rules import OutcomeRules
from armful.live.experiments.setup import Setup
from armful.live.management.editor import Editor, drafted
from armful.live.serving.enrolment import Unit, enrols

router = make_router("Experiments")
router.include_in_schema = False

Json = dict[str, Any]
MOST_VISITORS = 20_000
"""So many names are tried in the search for one that the experiment enrols."""


class Edit(Model):
    settings: patches.ExperimentPatch = patches.ExperimentPatch()
    arms: dict[Label, patches.ArmPatch] = Field(default_factory=dict, max_length=1)
    new_arm: ArmSpec | None = None

    def applied_to(self, setup: Setup) -> Setup:
        if self.new_arm:
            setup = patches.with_arm(setup, self.new_arm)
        for arm, patch in self.arms.items():
            setup = patches.with_arm_patched(setup, arm, patch)
        return patches.patched(setup, self.settings)


class Proposal(Edit):
    creation: Json | None = None
    """In place of an edit, the body of `POST /experiments`."""


@router.post("/experiments/{id}/effects")
async def foresee_effects(id: ExperimentId, call: Call, body: Proposal) -> Response:
    """What an edit or a creation would do besides the obvious, or why it would be refused.

    It stores nothing. `allowed` lists which of the edits that a page offers the experiment can
    take as it stands, so an empty body asks for that alone.
    """
    if body.creation is None:
        return reply(await call.run(_foresee_edit, call.service.editor, id, body))
    # Parsed apart, so that a refusal names its field just as the real creation would.
    new = await call.run(drafted, bodies.parse(Definition, orjson.dumps(body.creation)))
    return reply({"effects": list(_effects_on_prices(None, new))})


def _foresee_edit(editor: Editor, id: str, edit: Edit) -> Json:
    with editor.previewing(id) as (old, after):
        effects, allowed = [], []
        if edit.model_fields_set:
            new = after(edit.applied_to)
            effects = [*_effects(old, new), *_effects_on_prices(old, new)]
        for name, example in _example_edits(old.definition).items():
            with suppress(Conflict, Invalid):
                after(example.applied_to)
                allowed.append(name)
    return {"effects": effects, "allowed": allowed}


def _example_edits(definition: Definition) -> dict[str, Edit]:
    """The mildest edit of each kind that a page offers. If it is refused, so is any other."""
    arms, id = definition.arms, uuid.uuid4().hex
    twin = arms[-1].model_copy(update={"id": id, "active": True, "budget": None}) if arms else None
    edits = {"add_arm": Edit(new_arm=twin or ArmSpec(id=id))}
    others = [arm.id for arm in arms if arm.id != definition.control]
    if arms:
        other = patches.ExperimentPatch(control=next(iter(others), None))
        edits["change_control"] = Edit(settings=other)
    return edits


def _effects(old: Experiment, new: Experiment) -> Iterator[str]:
    before, after = old.definition, new.definition
    if new.setup.verdict_in_doubt and not old.setup.verdict_in_doubt:
        yield "This reopens the verdict, which will stand only if the results still bear it out."
    elif new.setup.verdict_recounted and not old.setup.verdict_recounted:
        yield "This reopens the verdict, which has to be proved again within the longer window."
    for name in sorted(old.setup.breaches.keys() - new.setup.breaches.keys()):
        yield f'What was proved to do harm on "{name}" will no longer be held back.'
    if not (new.active_slots.size or new.policy.scores_features):
        yield "No arm will be active, so every call for a decision will be refused."
    elif after.traffic < 1 and new.unenrolled_arm != old.unenrolled_arm:
        arm = f'"{new.unenrolled_arm}"' if new.unenrolled_arm else "another arm"
        yield f"Everyone outside the test will get {arm} from now on."
    retired = {
        was.id
        for was, now in zip(before.arms, after.arms, strict=False)
        if was.active and not now.active
    }
    for arm in sorted(retired.intersection(after.overrides.values())):
        yield f'The overrides that name "{arm}" will no longer apply.'
    if after.holdout and after.control in retired:
        yield "The holdout gets the control, so calls with no `baseline` will not be held out."


def _effects_on_prices(old: Experiment | None, new: Experiment) -> Iterator[str]:
    """Tells of prices that newly earn nothing or are ruled out, and refuses a new margin that
    rules out all. `old` is None for a creation. A catalogue's prices come with its calls."""
    arms = [arm for arm in new.arms if arm.active and arm.price is not None]
    losing, ruled_out, margin = _unprofitable(new), _ruled_out(new), _min_margin(new)
    was_ruled_out, were_active = (_ruled_out(old), old.active_ids) if old else (set(), [])
    is_every_price = 0 < len(ruled_out) == len(arms)
    if ruled_out - was_ruled_out or (is_every_price and {*were_active} - was_ruled_out):
        if is_every_price and margin and margin != (old and _min_margin(old)):
            best = max((arm.value / arm.price for arm in arms if arm.price), default=0)
            raise Invalid(
                f"No price has this margin. The best is {100 * best:.3g}%, so lower `min_margin`.",
                "no_allowed_price",
            )
        yield (
            "The lowest margin rules out every price, so every call for one will be refused."
            if is_every_price
            else f"The lowest margin rules out {_prices(arms, ruled_out)}, which nobody will get."
        )
    if losing - (_unprofitable(old) if old else set()):
        where = "any price" if len(losing) == len(arms) > 1 else _prices(arms, losing)
        yield f"A sale at {where} would make no profit."


def _min_margin(experiment: Experiment) -> float | None:
    return experiment.policy.min_margin if isinstance(experiment.policy, Pricing) else None


def _ruled_out(experiment: Experiment) -> set[str]:
    """The active arms whose price is never quoted, for its margin."""
    policy, problem = experiment.policy, experiment.problem
    if not (isinstance(policy, Pricing) and problem.priced):
        return set()
    quoted = Quoter(problem, policy.min_margin, policy.ending).ladder
    return {id for id in experiment.active_ids if problem.slots[id] not in quoted}


def _unprofitable(experiment: Experiment) -> set[str]:
    priced = (arm for arm in experiment.arms if arm.active and arm.price is not None)
    return {arm.id for arm in priced if arm.value <= 0}


def _prices(arms: list[ArmSpec], ids: set[str]) -> str:
    """The prices of some of `arms`, as a phrase."""
    prices = sorted({arm.price or 0 for arm in arms if arm.id in ids})
    *rest, last = (f"{price:,.12g}" for price in prices)
    return f"{', '.join(rest)} and {last}" if rest else last


@router.get("/experiments/{id}/starters")
async def get_starters(id: ExperimentId, call: Call) -> Response:
    """Calls that work as they are, and make the experiment's first decision and outcomes."""
    experiment = await call.run(call.service.reader.experiment, id)
    steps = await call.run(list, _starters(experiment, call.service.clock()))
    return reply({"steps": steps})


def _starters(experiment: Experiment, now: int) -> Iterator[tuple[str, str, Json]]:
    """Each is a title, a path, and the body to post there."""
    definition, reward = experiment.definition, experiment.definition.reward
    subject = _enrolled_name(experiment, now)
    is_price_list = experiment.lists_prices
    visitor: Json = {} if is_price_list else {"subject": subject}
    request = visitor | _request(experiment)
    if experiment.problem.by_group:
        request["group"] = subject
    title = "Look up today's price" if is_price_list else "Ask which arm to show a visitor"
    yield title, f"experiments/{experiment.id}/choose", request

    if "item" in request:
        visitor["item"] = request["item"]["id"]
    if reward.metric is None:
        outcome: Json = {"reward": _example(reward)}
        if experiment.policy.feedback == "row":
            outcome = {"observation": [_example(reward)] * (experiment.policy.row_length or 1)}
        title = "Report the units sold" if is_price_list else "Report how it went"
        yield title, "reward", {"experiment_id": experiment.id} | visitor | outcome
    # An event names a subject, which a price list does not have.
    for name in filter(None, [] if is_price_list else [reward.metric, *[*definition.metrics][:1]]):
        event = {"metric": name, "value": _example(definition.metrics.get(name, reward))}
        yield f"Report the event “{name}”", "events", visitor | event


def _enrolled_name(experiment: Experiment, now: int) -> str:
    """For a visitor, and for their group. An event reaches every experiment that knows its subject,
    so each experiment has names of its own."""
    names = [f"{experiment.id}-visitor-{number}" for number in range(1, MOST_VISITORS)]
    for name in names:
        unit = Unit.of(experiment, name, None, now) if experiment.problem.by_group else None
        if enrols(experiment, unit.name if unit else name):
            return name
    return names[0]


def _request(experiment: Experiment) -> Json:
    """What a call must send besides its subject, or had better."""
    definition = experiment.definition
    request: Json = {}
    if experiment.problem.is_catalogue:
        # Every step keeps the lowest margin on this cost.
        margin = _min_margin(experiment) or 0
        lowest = 12 * min(arm.factor or 1 for arm in definition.arms)
        request["item"] = {"id": "mug", "price": 12, "cost": round(lowest * (1 - margin) / 2, 4)}
    if strata := experiment.problem.strata:
        request["context"] = dict.fromkeys(strata, "example")
    if experiment.policy.learns_ids:
        request.setdefault("context", {"device": "phone"})
        if not definition.arms:
            request["candidates"] = ["a", "b"]
        if definition.holdout or definition.traffic < 1:
            request["baseline"] = experiment.unenrolled_arm or "a"
    return request


def _example(rules: OutcomeRules) -> float:
    """1, or the nearest outcome that the rules allow."""
    example = 1 if rules.min is None else max(1, rules.min)
    return example if rules.max is None else min(example, rules.max)
