"""Fits an environment to an experiment's log, so that other policies can be tried on it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from armful.bandits.problem import Problem
from armful.bandits.types import Array
from armful.errors import Invalid
from armful.offline.environments.base import Environment
from armful.offline.environments.registry import AnyEnvironment
from armful.offline.estimation import CallValues, check_per_decision
from armful.offline.fitting.parameters import describe, fitted_sharing
from armful.offline.logs.gathering import Gathered, gather
from armful.offline.logs.row import LoggedRow
from armful.offline.results import Caveat, Progress, portion, unwatched
from armful.offline.simulation.compare import (
    Simulation,
    SimulationRequest,
    SimulationSettings,
    simulate,
)

FEWEST_OUTCOMES = 20
"""The outcomes needed in all, and those that one arm needs before its mean is worth much."""
FITTING_SHARE = 0.2

_parse_environment = TypeAdapter[Any](AnyEnvironment).validate_python


def simulate_fitted(
    problem: Problem,
    rows: Iterable[LoggedRow],
    settings: SimulationSettings,
    progress: Progress = unwatched,
) -> Simulation:
    """Fits an environment to `rows` and simulates it. Policies name arms by their real ids."""
    check_per_decision(problem)
    playable = _playable(problem)
    # Simulated arms are known by their numbers.
    numbers = {arm: str(slot) for arm, slot in playable.slots.items()}
    policies = [policy.renamed(problem, numbers) for policy in settings.policies]
    gathered = gather(playable, rows, portion(progress, 0, FITTING_SHARE / 2))
    environment, warnings = _fit(gathered, portion(progress, FITTING_SHARE / 2, FITTING_SHARE / 2))
    fields = dict(settings) | {"environment": environment, "policies": policies}
    if problem.shares_arms and settings.sharing is None:
        fields["sharing"] = fitted_sharing(problem, gathered.log)
    if settings.control is not None:
        if settings.control not in numbers:
            raise Invalid(f"`control` is {settings.control!r}, which is not an active arm.")
        fields["control"] = numbers[settings.control]
    simulation = simulate(
        SimulationRequest.model_validate(fields),
        portion(progress, FITTING_SHARE, 1 - FITTING_SHARE),
    )
    results = [
        result.model_copy(update={"policy": policy})
        for result, policy in zip(simulation.results, settings.policies, strict=True)
    ]
    found: dict[str, Any] = {"results": results, "environment": environment, "warnings": warnings}
    found |= {"arms": list(playable.slots), "sharing": fields["sharing"]}
    return simulation.model_copy(update=found)


def _playable(problem: Problem) -> Problem:
    """The active arms, in their order, or along their line if they have one."""
    if problem.is_catalogue:
        raise Invalid(
            "A catalogue's log fits no one set of arms. Simulate the environment `catalogue`, "
            "with the elasticities that GET /experiments/{id}/items shows."
        )
    arms = [arm for arm in problem.arms if arm.active]
    if not arms:
        raise Invalid("The experiment has no active arm to simulate.", "too_little_data")
    if not problem.priced and all(arm.position is not None for arm in arms):
        arms.sort(key=lambda arm: arm.position or 0.0)
    return replace(problem, arms=tuple(arms), control=None, pinned=None, unlisted=None)


def _fit(gathered: Gathered, progress: Progress) -> tuple[Environment, list[Caveat]]:
    problem, log = gathered.problem, gathered.log
    warnings = [caveat for caveat in gathered.caveats if caveat.code != "unlisted_arms"]
    if len(log) < FEWEST_OUTCOMES:
        raise Invalid(
            f"Fitting needs {FEWEST_OUTCOMES} decisions with a final outcome, and there are "
            f"{len(log)}. {' '.join(caveat.detail for caveat in warnings)} "
            "Wait, import a log, or simulate an `environment` of your own.".replace("  ", " "),
            "too_little_data",
        )
    values = CallValues(problem, log)
    means, varied = values.means()
    arms = zip(problem.arms, means.tolist(), strict=True)
    problem = replace(problem, arms=tuple(replace(arm, value=value) for arm, value in arms))
    description, caveats = describe(problem, gathered, progress)
    warnings += caveats
    try:
        environment: Environment = _parse_environment(description)
    except ValidationError as error:
        reason = error.errors()[0]["msg"]
        raise Invalid(f"The log fits no `{description['type']}` environment: {reason}.") from None
    if values.per_call:
        warnings += _about_values(environment, means, varied)
    played = np.append(log.arm, log.partner[(log.partner >= 0) & gathered.duels])
    scarce = np.bincount(played, minlength=problem.size) < FEWEST_OUTCOMES
    if scarce.any() and environment.type != "curve":
        detail = (
            f"{scarce.sum()} of {problem.size} arms, such as {problem.arms[scarce.argmax()].id!r}, "
            f"have fewer than {FEWEST_OUTCOMES} outcomes, so their fitted means are guesses."
        )
        warnings.append(Caveat(code="few_outcomes", detail=detail))
    return environment, warnings


def _about_values(environment: Environment, means: Array, varied: bool) -> list[Caveat]:
    if not np.allclose(environment.problem().values, means):
        detail = f"The log's per-call values are not used: a `{environment.type}` has no values."
        return [Caveat(code="values_not_fitted", detail=detail)]
    detail = (
        "Values differ from call to call, and the simulation fixes each arm's at its mean. "
        "It leaves out what a policy gains by following them, which an evaluation measures."
    )
    return [Caveat(code="values_not_fitted", detail=detail)] if varied else []
