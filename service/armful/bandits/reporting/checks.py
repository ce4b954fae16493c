"""Warnings that a comparison cannot be taken at face value, or that the traffic goes against it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from armful.bandits.comparison.arms import ArmPairs
from armful.bandits.comparison.changes import last_change
from armful.bandits.comparison.covariates import Covariate
from armful.bandits.comparison.guardrails import (
    BLOCKED_HOLDOUT,
    POLICY,
    blocked_by,
    breaches,
    harmful_arms,
    suspected,
)
from armful.bandits.comparison.leader import LeaderComparison
from armful.bandits.comparison.sequences import mixture_radius
from armful.bandits.comparison.settling import Outcomes
from armful.bandits.evidence.arms.ledger import Tally
from armful.bandits.evidence.reports.amounts import Amounts
from armful.bandits.evidence.reports.usage import Split
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Metric
from armful.bandits.reporting.lift import policy_harm
from armful.bandits.reporting.models.report import Caution
from armful.bandits.reporting.wording import amount, percent, quoted, sure
from armful.bandits.types import Array

SPLIT_ALPHA = 0.001
"""The share of sound experiments whose split may ever be doubted."""
ROUNDED_PROBABILITY = 0.02
"""An imported 0.33 may stand for a third."""
MOST_DOMINANT = 5
FEWEST_OTHERS = 5
DOMINANT_SHARE = 0.5
"""An amount's squared distance from the mean, over that of all the others together. One this large
widens an interval by a fifth."""
DOMINANT_SIZE = 10
"""While there are few amounts, it must also be this many times the size of a usual one."""
FEWEST_DECISIONS = 100
LEAST_COVERAGE = 0.05
CLEAR_LEAD = 0.1
"""In share of traffic, or in chance of being the best."""
IF_ACCEPTABLE = "If the harm is acceptable, edit the metric so that it is no longer a `guardrail`."
PLAIN_MEANS = (
    "plain means, which mislead when the base rate moves along with the split, or when imported "
    "rows or priors differ from live traffic"
)


def check_comparison(knowledge: Knowledge, confidence: float) -> Iterator[Caution]:
    """The warnings that a comparison may mislead, with each code at most once."""
    found = {
        "guardrail": _broken_guardrails(knowledge, confidence),
        "sample_ratio": [*_uneven_draws(knowledge), *_uneven_imports(knowledge)],
        "dominant_subject": [*_held_back(knowledge), *_dominant_amounts(knowledge)],
        "covariate_unusable": _absent_covariates(knowledge),
    }
    for code, sentences in found.items():
        if detail := " ".join(sentences):
            yield Caution(code=code, detail=detail)


def _broken_guardrails(knowledge: Knowledge, confidence: float) -> Iterator[str]:
    problem = knowledge.problem
    worse = breaches(knowledge, confidence)[0] & problem.active
    for metric, arms in zip(problem.metrics, worse, strict=True):
        if names := [quoted(problem, slot) for slot in np.flatnonzero(arms)]:
            yield (
                f"{' and '.join(names)} {'are' if len(names) > 1 else 'is'} worse than the control "
                f"on the guardrail `{metric.id}`, {sure(confidence)}."
            )
    if worse.any():
        yield f"Retire such an arm. {IF_ACCEPTABLE}"
    if broken := blocked_by(knowledge, POLICY, confidence):
        yield (
            f"With {percent(confidence)} confidence, {policy_harm(knowledge, broken)}. A policy "
            f"that learns then gets at most {percent(1 - BLOCKED_HOLDOUT)} of the traffic, until "
            f"the harm has stopped. Stop sending what causes it. {IF_ACCEPTABLE}"
        )


def _uneven_draws(knowledge: Knowledge) -> Iterator[str]:
    problem, split = knowledge.problem, knowledge.get(Split)
    if split is None:
        return
    drawn, expected = split.drawn[0], split.expected[0]
    variance = np.maximum(split.variance[0], 0)
    radius = mixture_radius(variance, np.ones(1), SPLIT_ALPHA / problem.size)
    gap = (drawn - expected) / radius * problem.listed
    if np.abs(gap).max() > 1:
        slot = gap.argmin()
        yield (
            f"{quoted(problem, slot)} has {drawn[slot]:,.0f} of {drawn.sum():,.0f} decisions, "
            f"where the logged probabilities call for about {expected[slot]:,.0f}. That is beyond "
            "chance. Look for voids, or decisions never confirmed, that fall more on one arm. "
            + (
                "The verdict counts the missing subjects as having earned nothing."
                if problem.sticky and problem.silence_is_zero
                else "The arms may not have the same kind of subjects, so the verdict may be wrong."
            )
        )


def _uneven_imports(knowledge: Knowledge) -> Iterator[str]:
    """Over n rows, an arm's Σ 1/p is n on average, or less if it was not always on offer."""
    problem, split = knowledge.problem, knowledge.get(Split)
    if split is None or not split.imported[0, 0].any():
        return
    counts, inverses, squares = split.imported[0]
    n = counts.sum()
    variance = np.maximum(squares - 2 * inverses + n, 0)
    radius = mixture_radius(variance, np.ones(1), SPLIT_ALPHA / problem.size)
    excess = (inverses - n) / np.maximum(radius, ROUNDED_PROBABILITY * n) * problem.listed
    if excess[slot := excess.argmax()] > 1:
        yield (
            f"{quoted(problem, slot)} has {counts[slot]:,.0f} of {n:,.0f} imported rows, where "
            f"their `probability` calls for about {counts[slot] * n / inverses[slot]:,.0f}. That "
            "is beyond chance: other arms' rows were lost, or the probabilities are wrong."
        )


def _held_back(knowledge: Knowledge) -> Iterator[str]:
    problem, caps = knowledge.problem, knowledge.caps
    lists = {"A reward": caps.held_back(), "A call's `value`": caps.held_back(column="value")}
    lists |= {f"A total of `{metric.id}`": caps.held_back(metric) for metric in problem.metrics}
    for name, amounts in lists.items():
        for held in amounts:
            where = f" under {quoted(problem, held.slot)}" if problem.listed[held.slot] else ""
            yield (
                f"{name} of {held.amount:,.10g}{where} dwarfs all the others, so it counts as "
                f"{amount(held.counted)} until such amounts recur."
            )
    if any(lists.values()):
        yield "Totals show the true amounts. Void the decision if it is a mistake."


def _dominant_amounts(knowledge: Knowledge) -> Iterator[str]:
    outcomes = None, *knowledge.problem.metrics
    sentences = [found for metric in outcomes if (found := _dominant(knowledge, metric))]
    yield from sentences
    if sentences:
        yield (
            "So few subjects can hide a real difference, or make a false one. Set a `cap` a little "
            "above the largest usual amount, or void the decision if it is a mistake."
        )


def _dominant(knowledge: Knowledge, metric: Metric | None) -> str | None:
    problem, amounts = knowledge.problem, knowledge.get(Amounts, metric)
    # A ratio's large total comes with a large denominator, and is no noise.
    if amounts is None or problem.arm_count < 2 or amounts.problem.is_mean:
        return None
    if problem.is_catalogue and problem.calendar:  # a best seller's day is large, and expected
        return None
    sizes, tally = amounts.sizes(), Tally.of(knowledge[Outcomes, metric].totals)
    outcomes = tally.outcomes(amounts.problem).sum()
    count, total, squares, slots = np.cumsum(sizes, axis=1)
    for top in np.flatnonzero(count <= MOST_DOMINANT)[::-1]:
        others, others_total, others_squares, _ = np.array(sizes)[:, top + 1 :].sum(axis=1)
        if others < FEWEST_OTHERS:
            continue
        mean = others_total / max(outcomes - count[top], others)
        scatter = max(others_squares - mean * others_total, 0)
        distance = (sizes.squares[top] - 2 * mean * sizes.total[top]) / sizes.n[top] + mean**2
        if distance > scatter * max(DOMINANT_SHARE, DOMINANT_SIZE**2 / others):
            name = "the reward" if metric is None else f"`{metric.id}`"
            own = squares[top] - 2 * mean * total[top] + count[top] * mean**2
            who = f"{count[top]:.0f} amounts of about {amount(total[top] / count[top])} make"
            if count[top] == 1:
                slot = round(slots[top])
                where = f" under {quoted(problem, slot)}" if problem.listed[slot] else ""
                who = f"One amount of {total[top]:,.10g}{where} makes"
            return (
                f"{who} {own / (own + scatter):.0%} of the noise in {name}, whose other amounts "
                f"average {amount(others_total / others)}."
            )
    return None


def _absent_covariates(knowledge: Knowledge) -> Iterator[str]:
    for item in knowledge.evidence.values():
        if isinstance(item, Covariate):
            decisions, present, _ = item.sums[0]
            if decisions >= FEWEST_DECISIONS and present < LEAST_COVERAGE * decisions:
                yield (
                    f"The covariate `{item.field}` was a number in the `context` of {present:,.0f} "
                    f"of {decisions:,.0f} decisions, so it cannot narrow the intervals. Check its "
                    "name, and send it as a JSON number, not as text."
                )


def find_disagreement(
    policy: Policy, knowledge: Knowledge, shares: Array, best: Sequence[Any], confidence: float
) -> Iterator[Caution]:
    """`shares` and `best` are each arm's share of the traffic and chance of being the best."""
    problem = knowledge.problem
    if knowledge.get(ArmPairs) is None or problem.active.sum() < 2:
        return
    comparison = LeaderComparison.of(knowledge, confidence, start=last_change(knowledge))
    leader, beaten = int(comparison.leader[0]), comparison.beaten()[0]
    if harmful_arms(knowledge)[leader] or suspected(knowledge, leader, confidence):
        return  # it is held back, and a warning says so
    if problem.pinned is None:  # the holdout is not the policy's doing
        shares = shares - problem.holdout * (np.arange(problem.size) == problem.control)

    def favourite(figures: Array) -> int | None:
        arm = int(np.where(problem.active, figures, -np.inf).argmax())
        return arm if beaten[arm] and figures[arm] > figures[leader] + CLEAR_LEAD else None

    name = quoted(problem, leader)
    if (loser := favourite(shares)) is not None:
        sign = f"gets the most traffic, because {_cause(policy, knowledge, name)}"
    elif (loser := favourite(np.array(best))) is not None:
        sign = f"has the highest `probability_best`. That rests on {PLAIN_MEANS}. Trust the verdict"
    else:
        return
    detail = f"{quoted(problem, loser)} has been proved worse than {name}, but {sign}."
    yield Caution(code="policy_disagrees", detail=detail)


def _cause(policy: Policy, knowledge: Knowledge, leader: str) -> str:
    if knowledge.problem.pinned is not None:
        return "it is pinned. Change or clear `pinned_arm`"
    cure = f"To act on the comparison, set `pinned_arm` to {leader}"
    if not policy.learns:
        return f"the policy `{policy.name}` does not learn. {cure}"
    if np.isfinite(policy.memory.span):
        return (
            "the policy goes by recent results and the verdict by all of them. The order of the "
            "arms may have changed since the start: look at the history before you ship"
        )
    return f"the policy goes by {PLAIN_MEANS}. {cure}"
