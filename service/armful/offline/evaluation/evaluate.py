"""Evaluates policies on a log: the request, the result, and `evaluate`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from armful import limits
from armful.bandits.policies.base import Policy
from armful.bandits.policies.registry import any_policy_or
from armful.bandits.problem import Problem
from armful.bandits.types import Model, RawFeatures
from armful.offline.estimation import CallValues, RewardModel, check_per_decision, settled
from armful.offline.evaluation import caveats
from armful.offline.evaluation.estimators import Estimate, OutcomeRange, WeightedLog
from armful.offline.evaluation.propensities import propensities
from armful.offline.evaluation.replay import Replayed, replay_fixed, replay_learner
from armful.offline.evaluation.target import Baseline, TargetPolicy, usual_offer
from armful.offline.logs.gathering import Gathered, gather
from armful.offline.logs.row import LoggedRow
from armful.offline.logs.settled import SettledLog, unsorted
from armful.offline.results import Caveat, Confidence, Progress, Result, Seed, portion, unwatched

if TYPE_CHECKING:
    AnyTarget = Policy
else:
    AnyTarget = any_policy_or(Baseline)


class EvaluationRequest(Model):
    policies: Annotated[
        list[AnyTarget], Field(min_length=1, max_length=limits.SIMULATION_POLICIES)
    ] = Field(default=["uniform", "thompson"], validate_default=True)
    clip: Annotated[float, Field(ge=1)] | None = None
    """The largest weight that a row may have. It trades noise for bias. By default, none."""
    confidence: Confidence = 0.95
    seed: Seed = 0


class EvaluatedPolicy(Result):
    """An estimate is null where the log cannot give it, and `warnings` says why.

    For a policy that learns, `ips`, `snips` and `dr` tell what it would have earned at each row
    had it been taught the log up to that row. `replay` tells what it would have earned from
    scratch, by its own choices, over `replay_steps` decisions.
    """

    policy: AnyTarget
    ips: Estimate | None = None
    """Outcomes weighted by the policy's chance over the logged one. Unbiased, and noisy."""
    snips: Estimate | None = None
    """The same, divided by the sum of the weights. Steadier."""
    dr: Estimate | None = None
    """A linear model's prediction, corrected by its weighted errors. Gains from context."""
    replay: Estimate | None = None
    """The mean outcome of the rows that the policy would have chosen itself. For a policy that
    learns, the interval also allows for the luck of one run."""
    replay_steps: int = 0
    effective_sample_size: float = 0.0
    """How many decisions of the policy's own would say as much as this log."""
    warnings: list[Caveat]


class Evaluation(Result):
    results: list[EvaluatedPolicy]
    """One for each policy, in order."""
    decisions: int
    """How many rows were used."""
    measure: Literal["reward", "reward_times_value"]
    """What is estimated, for each decision. The latter if any arm's or call's `value` is not 1."""
    logged: Estimate | None
    """What the log's own policy earned."""


def check_evaluation(problem: Problem, request: EvaluationRequest) -> None:
    """Refuse, without reading the log, a policy that does not suit it."""
    check_per_decision(problem)
    for policy in request.policies:
        if not policy.serves_users:
            policy.refuse("seeks an answer and earns nothing, so simulate it instead.")
        if policy.points is not None and not np.array_equal(policy.points, problem.positions):
            policy.refuse("can only be evaluated on a log of the same range and points.")
        if problem.is_catalogue and policy.learns:
            policy.refuse("cannot be replayed on a catalogue's log. A `holdout` measures its gain.")
        if problem.unlisted is None:  # or else its arms are not known yet
            policy.check_suited(settled(problem))


def evaluate(
    problem: Problem,
    rows: Iterable[LoggedRow],
    request: EvaluationRequest,
    progress: Progress = unwatched,
) -> Evaluation:
    check_evaluation(problem, request)
    any_candidate = problem.unlisted is not None
    gathered = gather(settled(problem), rows, portion(progress, 0, 0.3), any_candidate)
    problem = gathered.problem
    if problem.size:
        check_evaluation(problem, request)
    log, logged, valued = gathered.log, None, bool((problem.values != 1).any())
    if obstacle := caveats.obstacle(gathered):
        warnings = [obstacle, *gathered.caveats]
        results = [EvaluatedPolicy(policy=policy, warnings=warnings) for policy in request.policies]
    else:
        evaluator = _Evaluator(problem, gathered, request, portion(progress, 0.3, 0.1))
        share = 0.6 / len(request.policies)
        results = [
            evaluator.evaluate(policy, portion(progress, 0.4 + index * share, share))
            for index, policy in enumerate(request.policies)
        ]
        logged = evaluator.as_logged()
        valued = valued or evaluator.values.extremes() != (1, 1)
    progress(1.0)
    return Evaluation(
        results=results,
        decisions=len(log),
        measure="reward_times_value" if valued else "reward",
        logged=logged,
    )


class _Evaluator:
    """Prepares a log once, and evaluates any number of policies on it."""

    def __init__(
        self, problem: Problem, gathered: Gathered, request: EvaluationRequest, progress: Progress
    ) -> None:
        log, self.sorted_by = unsorted(gathered.log)
        self.propensities = propensities(problem, log, self.sorted_by)
        self.log = replace(log, probability=self.propensities.probability)
        self.problem, self.gathered, self.request = problem, gathered, request
        self.values, self.unit = CallValues(problem, log), log.first_of_unit()
        self.outcome = log.reward * self.values.paid
        self.outcomes = _outcomes(problem, log, self.values.extremes(), request.confidence)
        self.model = RewardModel(problem, log, request.seed, progress)

    def as_logged(self) -> Estimate | None:
        return WeightedLog(
            np.ones(len(self.log)), self.outcome, self.outcomes, 0, self.unit
        ).snips()

    def evaluate(self, policy: Policy, progress: Progress) -> EvaluatedPolicy:
        log, known = self.log, ~np.isnan(self.log.probability)
        rng = np.random.default_rng([self.request.seed, 1])
        features = _arm_features(self.problem, log) if policy.scores_features else None
        if policy.learns_ids and not any(features or ()):
            features = None
        warnings = self.gathered.caveats + self.propensities.caveats
        warnings += caveats.about_rewards(self.problem, log)
        warnings += caveats.about_features(log, features) + caveats.about_values(self.values)
        if isinstance(policy, Baseline):
            known &= (has_baseline := log.baseline.astype(bool))
            warnings += caveats.about_baselines(int((~has_baseline).sum()), len(log))
        if not known.any():
            return EvaluatedPolicy(policy=policy, warnings=warnings)

        warnings += caveats.about_order(policy, self.sorted_by)
        half = 0.5 if policy.learns else 1.0
        offered = usual_offer(self.problem, log)
        fresh_policy = partial(
            TargetPolicy, policy, self.problem, self.values, features, offered, rng
        )
        followed = fresh_policy().follow(log, self.model, portion(progress, 0, half))
        # Rows of unlisted arms weigh nothing under any policy here, but were part of the draw.
        weight = (followed.chance / log.probability)[known] * self.gathered.listed_share
        weighted = WeightedLog(
            np.minimum(weight, self.request.clip or np.inf),
            self.outcome[known],
            self.outcomes,
            float(followed.unlogged[known].mean()),
            self.unit[known],
        )
        if policy.learns and self.problem.shares_arms:
            replayed = Replayed(np.zeros(len(weight)))
        elif policy.learns:
            rest = portion(progress, half, half)
            replayed = replay_learner(
                fresh_policy, log[known], followed.predicted[known], self.request.clip, rng, rest
            )
        else:
            replayed = replay_fixed(weighted.weight, rng)
        steps = replayed.steps
        result = EvaluatedPolicy(
            policy=policy,
            replay=replayed.estimate(weighted),
            replay_steps=steps,
            effective_sample_size=steps,
            warnings=warnings + caveats.about_replay(self.problem, policy, steps, len(weight)),
        )
        if self.propensities.assumed:
            return result
        estimates = {
            "ips": weighted.ips(),
            "snips": weighted.snips(),
            "dr": weighted.doubly_robust(followed.expected[known], followed.predicted[known]),
            "effective_sample_size": weighted.effective_size,
            "warnings": caveats.about_overlap(weighted, weight) + result.warnings,
        }
        return result.model_copy(update=estimates)


def _outcomes(
    problem: Problem, log: SettledLog, values: tuple[float, float], confidence: float
) -> OutcomeRange:
    seen = log.reward.min(), log.reward.max()
    if problem.binary or seen[0] == seen[1]:
        reach = abs(seen[0]) or 1.0
        seen = problem.bounds or (seen[0] - reach, seen[1] + reach)

    def worth(ends: tuple[float, float]) -> tuple[float, float]:
        products = np.outer(ends, values)
        return float(products.min()), float(products.max())

    possible = worth(problem.bounds) if problem.bounds else (-np.inf, np.inf)
    return OutcomeRange(worth(seen), possible, confidence)


def _arm_features(problem: Problem, log: SettledLog) -> list[RawFeatures]:
    """For the rows that lack their candidates' features, each arm is given its first."""
    first = dict(zip(log.arm[::-1].tolist(), log.features[::-1], strict=True))
    for ids, features in zip(log.candidates, log.candidate_features, strict=True):
        for id, own in zip(ids, features, strict=True) if features else ():
            if id in problem.slots and not first.get(problem.slots[id]):
                first[problem.slots[id]] = own
    return [first.get(slot) for slot in range(problem.size)]
