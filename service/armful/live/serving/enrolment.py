"""Answers for those whom `traffic` or `overrides` leave out. Nothing of them is stored."""

from typing import Any

from armful.live.experiments.experiment import Experiment
from armful.live.serving.check import CheckedRequest, can_serve, is_pinned
from armful.live.serving.columns import given
from armful.live.serving.quotes import nearest
from armful.storage import ids
from armful.storage.records import Decision


def unenrolled_answers(
    experiment: Experiment, checked: CheckedRequest, now: int
) -> list[dict[str, Any]]:
    id = ids.for_unlogged(experiment.key, now)
    draws = given(experiment, checked, _arms(experiment, checked))
    return [experiment.answer(Decision(id, now, *draw)) | {"enrolled": False} for draw in draws]


def _arms(experiment: Experiment, checked: CheckedRequest) -> list[str]:
    """The first that can be served of: the override, the pin, the baseline, the control."""
    definition, options = experiment.definition, checked.options
    override = definition.overrides.get(checked.request.subject or "")
    wanted = [override, definition.pinned_arm if is_pinned(experiment, options) else None]
    wanted += checked.baseline or [definition.control]
    named = [arm for arm in wanted if arm is not None]
    if options and experiment.quotes_prices and named:
        return [options.ids[nearest(experiment, options, experiment.problem.slots[named[0]])]]
    arms = [arm for arm in named if can_serve(experiment, options, arm)]
    if not arms or (checked.positions and not checked.baseline):
        active = (experiment.arms[slot].id for slot in experiment.active_slots)
        arms += options.ids if options else active
    return list(dict.fromkeys(arms))[: checked.positions or 1]
