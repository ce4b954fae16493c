"""Which changes a running experiment can take, and what each does to its results."""

from typing import Any

import numpy as np

from armful.bandits.comparison.holdout import Holdout
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.errors import Conflict
from armful.live.experiments.definition import Definition
from armful.live.experiments.experiment import Experiment, locked
from armful.live.experiments.rules import OutcomeRules

NOT_DESIGN = frozenset({"description", "webhook", "archived"})
COUNTING = ("type", "min", "max", "window_seconds", "missing", "aggregate", "cap", "covariate")
"""The rules of an outcome that its evidence depends on."""
TOTALLING = ("type", "aggregate", "after_seconds", "per", "attribution")
"""Those under which the totals in the log were made."""
SHARING = ("assign_by", "period_seconds", "timezone")


def _changed_fields(old: Definition, new: Definition) -> list[str]:
    before, after = old.model_dump(), new.model_dump()
    return [name for name in before if before[name] != after[name]]


def check_unlocked(old: Definition, new: Definition) -> None:
    if old.locked and (design := [n for n in _changed_fields(old, new) if n not in NOT_DESIGN]):
        raise locked(f"`{design[0]}` is part of the design")


def check_succession(old: Policy, new: Policy) -> None:
    if (old.feedback, old.row_length) != (new.feedback, new.row_length):
        new.refuse("cannot read the outcomes in this log. Create a new experiment.")
    if not np.array_equal(np.asarray(old.points), np.asarray(new.points)):
        new.refuse("would change the range from which this log was drawn. Create a new experiment.")


def check_running(old: Experiment, new: Experiment, knowledge: Knowledge) -> None:
    """For an experiment that has made decisions. `knowledge` is what they have taught."""
    before, after = old.definition, new.definition
    if _plan_of(before) != _plan_of(after):
        raise _refuse("`plan` is set before the first decision, or the results could shape it")
    if before.plan and (len(before.arms) != len(after.arms) or before.control != after.control):
        raise _refuse("The `plan` was made for these arms and this control")
    if before.blocks != after.blocks:
        raise _refuse("`blocks` are set before the first decision, or they could not keep balance")
    sharing = [name for name in SHARING if getattr(before, name) != getattr(after, name)]
    if sharing and (old.problem.shares_arms or new.problem.shares_arms):
        raise _refuse(
            f"`{sharing[0]}` is set before the first decision, or results would mix units"
        )
    if before.sticky and not after.sticky:
        raise _refuse("Without `sticky`, subjects would see other arms than they count under")
    holdout = knowledge.get(Holdout)
    if before.control != after.control and holdout and holdout.rests_on_control:
        raise _refuse("The holdout has been getting the `control`, so the lift would mix two")
    served = knowledge.ledger.tally().issued[0]
    for arm, other in zip(before.arms, after.arms, strict=False):
        is_repriced = (arm.price, arm.factor) != (other.price, other.factor)
        if is_repriced and served[old.problem.slots[arm.id]]:
            why = f"{arm.id!r} has been served at its price, so its results would mix two"
            raise _refuse(why, "Add an arm at the new price, and retire this one")
    for name, (was, now) in _outcomes(before, after).items():
        if f"{name}.aggregate" in new.setup.defaulted:
            # The default only ever turns to a sum, of which the first amount is the first term.
            was = was.model_copy(update={"aggregate": now.aggregate})
        _check_outcome(name, was, now, is_whole=old.pruned_before is None)
    if old.pruned_before is not None and (names := _recapped(old, new)):
        raise _refuse(f"A new `{names[0]}.cap` needs the whole log, and retention has pruned it")


def needs_relearning(old: Experiment, new: Experiment) -> bool:
    """Whether the evidence was added up under rules that have changed."""
    before, after = old.definition, new.definition
    frame = before.control, before.position_weights, before.blocks
    if frame != (after.control, after.position_weights, after.blocks) or _recapped(old, new):
        return True
    return any(_differences(*pair) for pair in _outcomes(before, after).values())


def grounds_changed(old: Experiment, new: Experiment) -> set[str]:
    """Which of the things that a verdict rests on differ."""
    before, after = old.definition, new.definition
    arms = [[(arm.active, arm.value) for arm in each.arms] for each in (before, after)]
    changed = {"tolerance", "control"}.intersection(_changed_fields(before, after))
    if arms[0] != arms[1]:
        changed.add("arms")
    if "reward" in _recapped(old, new):
        changed.add("cap")
    return changed.union(_differences(before.reward, after.reward))


def _check_outcome(name: str, was: OutcomeRules, now: OutcomeRules, is_whole: bool) -> None:
    for field in TOTALLING:
        if getattr(was, field, None) != getattr(now, field, None):
            fix = "Create a new experiment" if name == "reward" else "Add a metric of another name"
            raise _refuse(f"The totals in the log were made under the old `{name}.{field}`", fix)
    for field in _differences(was, now):
        setting, value = f"`{name}.{field}`", getattr(now, field)
        if field in ("min", "max") and value is not None:
            limit = getattr(was, field)
            if limit is None or (value > limit if field == "min" else value < limit):
                raise _refuse(f"Outcomes in the log may lie beyond that {setting}", "Use `cap`")
        if field != "window_seconds" and not is_whole:
            raise _refuse(f"A new {setting} needs the whole log, and retention has pruned it")


def _outcomes(
    before: Definition, after: Definition
) -> dict[str, tuple[OutcomeRules, OutcomeRules]]:
    """The old and new rules of the reward, and of each metric that both definitions have."""
    kept = [name for name in before.metrics if name in after.metrics]
    metrics = {f"metrics.{name}": (before.metrics[name], after.metrics[name]) for name in kept}
    return {"reward": (before.reward, after.reward), **metrics}


def _recapped(old: Experiment, new: Experiment) -> list[str]:
    """The outcomes whose cap was found from the data and no longer is, or the other way round."""
    changed = {*old.setup.defaulted} ^ {*new.setup.defaulted}
    return [name for name in _outcomes(old.definition, new.definition) if f"{name}.cap" in changed]


def _differences(was: OutcomeRules, now: OutcomeRules) -> list[str]:
    return [field for field in COUNTING if getattr(was, field) != getattr(now, field)]


def _plan_of(definition: Definition) -> dict[str, Any] | None:
    """What bears on the verdict."""
    return definition.plan.model_dump(exclude={"daily_subjects"}) if definition.plan else None


def _refuse(why: str, fix: str = "Create a new experiment") -> Conflict:
    return Conflict(f"{why}. {fix}.", "unsound_change")
