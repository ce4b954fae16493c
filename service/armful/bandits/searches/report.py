"""Reports the result of an identification policy, and the verdict that goes with it."""

from collections.abc import Iterator

from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.reporting.models.comparisons import Identified, Verdict
from armful.bandits.reporting.models.report import Caution
from armful.bandits.reporting.wording import amount, percent, quoted
from armful.bandits.searches.base import Identification, SearchProgress
from armful.bandits.searches.clustering import Clustering, named_groups


def identified(policy: Policy, knowledge: Knowledge) -> Identified | None:
    answer = policy.answer(knowledge)
    if answer is None or not answer.conclusive[0]:
        return None
    if answer.groups is not None:
        return Identified(groups=named_groups(knowledge.problem, answer.groups[0]))
    assert answer.arm is not None
    return Identified(arm=knowledge.problem.arms[answer.arm[0]].id)


def search_warnings(policy: Policy, knowledge: Knowledge) -> Iterator[Caution]:
    if isinstance(policy, Clustering) and (noise := policy.excess_noise(knowledge)):
        yield Caution(
            code="sigma_too_low",
            detail=f"Repeated measurements vary by about {amount(noise)}, which is more than "
            "`sigma`, so the groups may be wrong. Raise `sigma`, or leave it out.",
        )


def reconcile(compared: Verdict, policy: Identification, knowledge: Knowledge) -> Verdict:
    """The verdict under a best-arm policy, given the one from comparing the arms.

    That one also holds under drift, so it is preferred. But a finished search serves one arm,
    and after that the comparison can get no further.
    """
    search = knowledge[SearchProgress]
    if not search.finished[0]:
        if compared.state in ("winner", "equivalent") or compared.reason == "too_few_arms":
            return compared
        by_itself = compared.reason == "too_many_arms" or policy.confidence is None
        return judge_search(policy, knowledge) if by_itself else compared
    searched = judge_search(policy, knowledge)
    agrees = compared.arm == searched.leader
    if compared.state == "winner" and not agrees:  # drift has misled the search
        return compared
    stronger = compared.state == "winner" or searched.state == "inconclusive"
    return compared if agrees and stronger and search.conclusive[0] else searched


def judge_search(policy: Identification, knowledge: Knowledge) -> Verdict:
    problem, search = knowledge.problem, knowledge[SearchProgress]
    clustering, spent = isinstance(policy, Clustering), round(policy.spent(knowledge)[0])
    if search.conclusive[0]:
        verdict = _found(policy, knowledge)
        if (problem.active & ~search.contenders).any():
            verdict.summary += " Arms added since were not part of the search."
    elif not search.finished[0]:
        undecided = policy.undecided(problem, search)[0].sum()
        summary = (
            f"The search has used {spent:,} of its {policy.budget:,} decisions, with "
            f"{undecided:,} of {problem.active.sum():,} arms still "
            f"{'to place' if clustering else 'in the running'}."
        )
        verdict = Verdict(state="collecting", summary=summary)
    elif contradiction := policy.contradiction(search):
        verdict = Verdict(state="inconclusive", reason="contradiction", summary=contradiction)
    else:
        summary = (
            f"The budget of {policy.budget:,} decisions ran out before there was an answer; "
            "a higher `budget` would carry on from here."
        )
        verdict = Verdict(state="inconclusive", reason="budget_spent", summary=summary)
    if spent > 0 and not clustering:
        verdict.leader = problem.arms[search.best[0]].id
    return verdict


def _found(policy: Identification, knowledge: Knowledge) -> Verdict:
    problem, best = knowledge.problem, knowledge[SearchProgress].best[0]
    name, arm = quoted(problem, best), problem.arms[best].id
    if (confidence := policy.confidence) is None:
        summary = (
            f"{name} did best within the budget of {policy.budget:,} decisions, but its "
            "lead is too small to rule out luck."
        )
        return Verdict(state="inconclusive", reason="budget_spent", summary=summary)
    sure = f"with {percent(confidence)} confidence"
    if isinstance(policy, Clustering):
        summary = f"The arms fall into {policy.groups} groups of equivalent arms, {sure}."
        return Verdict(state="equivalent", summary=summary, confidence=confidence)
    if policy.feedback == "duel":
        summary = f"{name} wins the duels, {sure}: every other arm has been shown to lose to one."
    elif policy.slack:
        summary = f"No arm beats {name} by more than {amount(policy.slack)} per decision, {sure}."
        return Verdict(
            state="equivalent",
            arm=arm,
            summary=summary,
            confidence=confidence,
            tolerance=policy.slack,
        )
    else:
        summary = f"{name} is the best arm, {sure}."
    return Verdict(state="winner", arm=arm, summary=summary, confidence=confidence)
