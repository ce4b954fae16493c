"""The answer of an identification policy, and the verdict that goes with it."""

from armful.bandits.evidence.arms.search import Search
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.bandits.policies.identification.base import Identification, survivors
from armful.bandits.policies.identification.clustering import Clustering, named_groups, open_rows
from armful.bandits.policies.identification.condorcet import Condorcet
from armful.bandits.policies.identification.top_two import TopTwo
from armful.bandits.reporting.models import Identified, Verdict
from armful.bandits.reporting.wording import amount, percent, quoted


def identified(policy: Policy, knowledge: Knowledge) -> Identified | None:
    answer = policy.answer(knowledge)
    if answer is None or not answer.conclusive[0]:
        return None
    if answer.groups is not None:
        return Identified(groups=named_groups(knowledge.problem, answer.groups[0]))
    assert answer.arm is not None
    return Identified(arm=knowledge.problem.arms[answer.arm[0]].id)


def reconcile(compared: Verdict, policy: Identification, knowledge: Knowledge) -> Verdict:
    """The verdict under a best-arm policy, given the one from comparing the arms.

    That one also holds under drift, so it is preferred. But a finished search serves one arm,
    and after that the comparison can get no further.
    """
    search = knowledge[Search]
    if not search.finished[0]:
        if compared.state in ("winner", "equivalent") or compared.reason == "too_few_arms":
            return compared
        by_itself = compared.reason == "too_many_arms" or not isinstance(policy, TopTwo)
        return judge_search(policy, knowledge) if by_itself else compared
    searched = judge_search(policy, knowledge)
    agrees = compared.arm == searched.leader
    if compared.state == "winner" and not agrees:  # drift has misled the search
        return compared
    stronger = compared.state == "winner" or searched.state == "inconclusive"
    return compared if agrees and stronger and search.conclusive[0] else searched


def judge_search(policy: Identification, knowledge: Knowledge) -> Verdict:
    problem, search = knowledge.problem, knowledge[Search]
    spent = round(policy.spent(knowledge)[0])
    if search.conclusive[0]:
        verdict = _found(policy, knowledge)
        if (problem.active & ~search.contenders).any():
            verdict.summary += " Arms added since were not part of the search."
    elif not search.finished[0]:
        clustering = isinstance(policy, Clustering)
        left = (open_rows if clustering else survivors)(problem, search).sum()
        summary = (
            f"The search has used {spent:,} of its {policy.budget:,} decisions, with {left:,} of "
            f"{problem.active.sum():,} arms still {'to place' if clustering else 'in the running'}."
        )
        verdict = Verdict(state="collecting", summary=summary)
    elif contradiction := _contradiction(policy, knowledge):
        verdict = Verdict(state="inconclusive", reason="contradiction", summary=contradiction)
    else:
        summary = (
            f"The budget of {policy.budget:,} decisions ran out before there was an answer; "
            "a higher `budget` would carry on from here."
        )
        verdict = Verdict(state="inconclusive", reason="budget_spent", summary=summary)
    if spent > 0 and not isinstance(policy, Clustering):
        verdict.leader = problem.arms[search.best[0]].id
    return verdict


def _found(policy: Identification, knowledge: Knowledge) -> Verdict:
    problem, best = knowledge.problem, knowledge[Search].best[0]
    name, arm = quoted(problem, best), problem.arms[best].id
    if not isinstance(policy, TopTwo | Condorcet | Clustering):
        summary = (
            f"{name} did best within the budget of {policy.budget:,} decisions, but its lead is "
            "too small to rule out luck."
        )
        return Verdict(state="inconclusive", reason="budget_spent", summary=summary)
    confidence = 1 - policy.delta
    sure = f"with {percent(confidence)} confidence"
    if isinstance(policy, Clustering):
        summary = f"The arms fall into {policy.groups} groups of equivalent arms, {sure}."
        return Verdict(state="equivalent", summary=summary, confidence=confidence)
    if isinstance(policy, Condorcet):
        summary = f"{name} wins the duels, {sure}: every other arm has been shown to lose to one."
    elif policy.epsilon:
        summary = f"No arm beats {name} by more than {amount(policy.epsilon)} per decision, {sure}."
        return Verdict(
            state="equivalent",
            arm=arm,
            summary=summary,
            confidence=confidence,
            tolerance=policy.epsilon,
        )
    else:
        summary = f"{name} is the best arm, {sure}."
    return Verdict(state="winner", arm=arm, summary=summary, confidence=confidence)


def _contradiction(policy: Identification, knowledge: Knowledge) -> str | None:
    """What the data has shown to be wrong with the policy's premise."""
    search = knowledge[Search]
    if isinstance(policy, Clustering) and search.differs[0].all(axis=1).any():
        return f"The arms fall into more than {policy.groups} groups, or `sigma` is too low."
    if isinstance(policy, Condorcet) and search.eliminated[0, search.best[0]]:
        return "Every arm loses to some other, so there is no winner."
    return None
