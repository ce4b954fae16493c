"""The changes that an owner may ask for, and the definition that each leads to."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, StrictBool, ValidationError

from armful import limits
from armful.bandits.types import Label, Model
from armful.errors import Conflict, Invalid, NotFound
from armful.live.experiments.arms import ArmSpec, Factor
from armful.live.experiments.defaults import OF_AN_OUTCOME, left_out_of, left_out_of_policy, path_of
from armful.live.experiments.definition import CommonSettings, Definition
from armful.live.experiments.fields import Features, Number, Overrides, Payload
from armful.live.experiments.rules import MetricPatch, OutcomePatch, OutcomeRules, RewardPatch
from armful.live.experiments.setup import Setup
from armful.validation import describe


class ExperimentPatch(CommonSettings):
    """Fields left out stay as they are. Null clears one."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"pinned_arm": "blue"}]})

    reward: RewardPatch = RewardPatch()
    metrics: Annotated[dict[Label, MetricPatch | None], Field(max_length=2 * limits.METRICS)] = (
        Field(default_factory=dict)
    )
    """Metrics left out stay as they are. Null removes one."""
    overrides: Overrides | None = None
    """Takes the place of all the overrides before."""


class ArmPatch(Model):
    """Fields left out stay as they are."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"active": False}]})

    active: StrictBool = True
    payload: Payload = None
    features: Features | None = None
    value: Number = 1.0
    price: Number | None = None
    """Only until the arm has been served, as is `factor`."""
    cost: Number = 0.0
    factor: Factor | None = None
    budget: Label | None = None


def patched(setup: Setup, patch: ExperimentPatch) -> Setup:
    definition, fields, defaulted = setup.definition, _given(patch), set(setup.defaulted)
    defaulted -= fields.keys()
    if "policy" in fields and not setup.predates_defaults:
        defaulted = defaulted - {"policy.min_margin"} | left_out_of_policy(patch.policy)
    if "reward" in fields:
        fields["reward"] = _patched_outcome(None, definition.reward, patch.reward, defaulted)
    if "metrics" in fields:
        metrics: dict[str, Any] = dict(definition.metrics)
        for name, change in patch.metrics.items():
            if change is None:
                metrics.pop(name, None)
                defaulted -= {path_of(name, setting) for setting in OF_AN_OUTCOME}
            else:
                metrics[name] = _patched_outcome(name, metrics.get(name), change, defaulted)
        fields["metrics"] = metrics
    if "overrides" in fields:
        fields["overrides"] = patch.overrides or {}
    changed = {"definition": redefined(definition, **fields), "defaulted": sorted(defaulted)}
    return setup.model_copy(update=changed)


def _patched_outcome(
    metric: str | None, old: OutcomeRules | None, patch: OutcomePatch, defaulted: set[str]
) -> dict[str, Any]:
    """The outcome's fields. It also brings `defaulted` up to date."""
    given = _given(patch)
    if old is None:
        defaulted |= left_out_of(metric, patch)
    defaulted -= {path_of(metric, name) for name in given}
    if given.get("window_seconds", 0) is None:
        defaulted.add(path_of(metric, "window_seconds"))
        del given["window_seconds"]
    if given.get("cap") == "auto":
        defaulted.add(path_of(metric, "cap"))
        given["cap"] = None
    if given.get("type") == "binary" and path_of(metric, "aggregate") in defaulted:
        given["aggregate"] = "first"  # the default may have been a sum, which only amounts have
    return dict(old or {}) | given


def with_arm(setup: Setup, arm: ArmSpec) -> Setup:
    definition = setup.definition
    if any(other.id == arm.id for other in definition.arms):
        raise Conflict(f"The arm {arm.id!r} exists. Change it with PATCH.", "arm_exists")
    return _with_arms(setup, [*definition.arms, arm])


def with_arm_patched(setup: Setup, arm_id: str, patch: ArmPatch) -> Setup:
    definition = setup.definition
    arms: list[Any] = list(definition.arms)
    index = next((at for at, arm in enumerate(arms) if arm.id == arm_id), None)
    if index is None:
        raise NotFound(f"{definition.id!r} has no arm {arm_id[:256]!r}.", "unknown_arm")
    derived = set() if arms[index].price is None and patch.price is None else {"value"}
    arms[index] = arms[index].model_dump(exclude=derived) | _given(patch)
    return _with_arms(setup, arms)


def _with_arms(setup: Setup, arms: list[Any]) -> Setup:
    return setup.model_copy(update={"definition": redefined(setup.definition, arms=arms)})


def redefined(definition: Definition, **fields: Any) -> Definition:
    # A `sticky` that is off is left out, so that a new setting may imply it.
    document = {name: value for name, value in definition if name != "sticky" or value} | fields
    try:
        return Definition.model_validate(document)
    except ValidationError as error:
        raise Invalid(describe(error.errors(), document)) from None


def _given(patch: Model) -> dict[str, Any]:
    return {name: getattr(patch, name) for name in patch.model_fields_set}
