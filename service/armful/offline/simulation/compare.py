"""Compares policies in an environment: the request, the result, and `simulate`."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from armful import limits
from armful.bandits.policies.base import Policy
from armful.bandits.policies.registry import AnyPolicy
from armful.bandits.searches.base import Identification
from armful.bandits.types import Array
from armful.errors import Invalid
from armful.offline.environments.base import Environment
from armful.offline.environments.registry import AnyEnvironment
from armful.offline.results import Caveat, Confidence, Progress, Result, Seed, portion, unwatched
from armful.offline.simulation.bounds import Bound, reference_bounds
from armful.offline.simulation.delay import Delay
from armful.offline.simulation.runner import Design, Runs, play
from armful.offline.simulation.sharing import SharedArms
from armful.offline.simulation.workload import Workload, check_work

BAND = (0.05, 0.95)
REFITTING_RUNS = 3
"""The default where a policy fits each run apart, which takes seconds."""

Policies = Annotated[list[AnyPolicy], Field(min_length=1, max_length=limits.SIMULATION_POLICIES)]


class SimulationSettings(Design):
    policies: Policies = Field(default=["thompson", "uniform"], validate_default=True)
    horizon: Annotated[int, Field(ge=1, le=limits.SIMULATION_STEPS)] | None = None
    """Decisions in a run. By default 10,000, or all of a data set or of its phases."""
    runs: Annotated[int, Field(ge=1, le=limits.SIMULATION_RUNS)] | None = None
    """How many times each policy plays from scratch. By default 100, or 3 on a data set
    or with `auto`."""
    seed: Seed = 0
    delay: Delay = 0
    """How many steps an outcome takes to arrive."""
    confidence: Confidence = 0.95
    """That of the verdicts counted in `verdict_rate`."""


class SimulationRequest(SimulationSettings):
    environment: AnyEnvironment


class Average(Result):
    """Over the runs."""

    mean: float
    stderr: float
    """The standard error of the mean. 0 for a single run."""


class RegretPoint(Average):
    """Cumulative regret so far. Nine runs in ten lie between `low` and `high`."""

    step: int
    low: float
    high: float


class VerdictSteps(Result):
    """The decisions until a winner was named, or a plan ended without one."""

    median: int | None
    """Half of the runs had their verdict by then. Null if so many never did."""
    p80: int | None
    """The same for four runs in five."""


class SimulatedPolicy(Result):
    policy: AnyPolicy
    regret: Average
    """What the choices were expected to lose, in all, against the best ones."""
    mean_reward: float
    """Reward × value, for each decision."""
    pulls: list[float]
    """How often a run played each of `arms`, or each point of a policy with its own range."""
    simple_regret: float | None
    """How far the arm picked at the end is behind the best. Null if no one arm is best."""
    error_rate: float | None
    """How often the final answer was wrong. An unfinished search gives its best guess."""
    verdict_rate: float | None
    """How often the report ever declared a winner. Null where it has no verdict."""
    wrong_verdict_rate: float | None
    """How often the first winner declared was not a best arm."""
    verdict_steps: VerdictSteps | None
    """Null where the report has no verdict."""
    samples: Average | None
    """The decisions that an identification policy took. An unfinished run counts them all."""
    finished_rate: float | None
    """How often an identification policy stopped within the horizon."""
    curve: list[RegretPoint]


class Simulation(Result):
    results: list[SimulatedPolicy]
    """One for each policy, in order."""
    bounds: dict[str, Bound]
    """Those of `minimax`, `lai_robbins`, `explore_then_commit` and `linear` that apply."""
    arms: list[str]
    horizon: int
    runs: int
    environment: AnyEnvironment | None = None
    """What was fitted, if the simulation is of an experiment."""
    sharing: SharedArms | None = None
    """The same, for an experiment in which groups or periods share an arm."""
    warnings: list[Caveat] = Field(default_factory=list)


def check_simulation(request: SimulationRequest) -> None:
    """Refuse, without playing anything, a policy that does not suit or work past the limits."""
    check_work(_workloads(request), *_size(request))


def simulate(request: SimulationRequest, progress: Progress = unwatched) -> Simulation:
    check_simulation(request)
    environment, (horizon, runs) = request.environment, _size(request)
    loads = _workloads(request)
    work = np.array([load.work(horizon, runs) for load in loads])
    shares, results = work / work.sum(), []
    for index, load in enumerate(loads):
        part = portion(progress, float(shares[:index].sum()), float(shares[index]))
        groups = _play_in_groups(request, load, part)
        results.append(_summarise(environment.suit(load.policy), load.policy, groups, horizon))
    progress(1.0)
    return Simulation(
        results=results,
        bounds=reference_bounds(environment, [point.step for point in results[0].curve]),
        arms=list(environment.problem().slots),
        horizon=horizon,
        runs=runs,
    )


def _size(request: SimulationRequest) -> tuple[int, int]:
    natural = min(request.environment.natural_horizon, limits.SIMULATION_STEPS)
    runs = request.environment.natural_runs
    if any(policy.refits for policy in request.policies):
        runs = min(runs, REFITTING_RUNS)
    return request.horizon or natural, request.runs or runs


def _workloads(request: SimulationRequest) -> list[Workload]:
    environment, delay = request.environment, request.delay
    if request.plan and environment.contextual:
        raise Invalid(
            "A `plan` looks for one winner, and here the best arm depends on the context."
        )
    return [Workload.of(environment, policy, delay, request) for policy in request.policies]


def _play_in_groups(request: SimulationRequest, load: Workload, progress: Progress) -> list[Runs]:
    horizon, runs = _size(request)
    size, groups = load.group(horizon), []
    for first in range(0, runs, size):
        count = min(size, runs - first)
        played = play(
            request.environment,
            load.policy,
            horizon=horizon,
            runs=count,
            # Each policy starts from the same seed, so its company does not change its result.
            rng=np.random.default_rng([request.seed, first]),
            delay=request.delay,
            design=request,
            confidence=request.confidence,
            progress=portion(progress, first / runs, count / runs / horizon),
        )
        played.pulls = played.pulls.sum(axis=0, keepdims=True)  # runs × arms could be vast
        groups.append(played)
    return groups


def _summarise(
    environment: Environment, policy: Policy, groups: list[Runs], horizon: int
) -> SimulatedPolicy:
    def each_run(read: Callable[[Runs], Array | None]) -> Array | None:
        parts = [part for part in map(read, groups) if part is not None]
        return np.concatenate(parts) if parts else None

    gaps = environment.gaps(horizon)
    regret = np.concatenate([group.regret for group in groups], axis=1)
    picked, declared = each_run(lambda runs: runs.answer.arm), each_run(lambda runs: runs.declared)
    samples = each_run(lambda runs: runs.samples)
    simple_regret = wrong_verdict = None
    slack = policy.slack if isinstance(policy, Identification) else 0.0
    wrong = each_run(lambda runs: environment.is_wrong(runs.answer, horizon, slack))
    if gaps is not None and picked is not None:
        simple_regret = gaps[picked]
    if gaps is not None and declared is not None:
        wrong_verdict = (declared >= 0) & (gaps[declared] > 0)
    lows, highs = np.quantile(regret, BAND, axis=1)
    return SimulatedPolicy(
        policy=policy,
        regret=_average(regret[-1]),
        mean_reward=np.concatenate([group.earned for group in groups]).mean(),
        pulls=(sum(group.pulls[0] for group in groups) / np.array(regret.shape[1])).tolist(),
        simple_regret=_mean(simple_regret),
        error_rate=_mean(wrong),
        verdict_rate=None if declared is None else _mean(declared >= 0),
        wrong_verdict_rate=_mean(wrong_verdict),
        verdict_steps=_verdict_steps(each_run(lambda runs: runs.verdict_step)),
        samples=None if samples is None else _average(samples),
        finished_rate=None if samples is None else _mean(each_run(lambda r: r.answer.conclusive)),
        curve=[
            RegretPoint(step=step, low=low, high=high, **dict(_average(row)))
            for step, row, low, high in zip(groups[0].steps, regret, lows, highs, strict=True)
        ],
    )


def _verdict_steps(steps: Array | None) -> VerdictSteps | None:
    if steps is None:
        return None
    quantiles = np.quantile(steps, [0.5, 0.8], method="inverted_cdf")
    median, p80 = (round(step) if np.isfinite(step) else None for step in quantiles)
    return VerdictSteps(median=median, p80=p80)


def _mean(values: Array | None) -> float | None:
    return None if values is None else float(values.mean())


def _average(values: Array) -> Average:
    stderr = values.std() / np.sqrt(max(len(values) - 1, 1))
    return Average(mean=values.mean(), stderr=stderr)
