"""What the report needs besides the ledger, whatever the policy."""

from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.catalogue.sales import Sales
from armful.bandits.evidence.reports.comparisons import Comparisons
from armful.bandits.evidence.reports.periods import Periods
from armful.bandits.evidence.reports.rounding import Rounding
from armful.bandits.evidence.reports.usage import Usage
from armful.bandits.problem import Problem
from armful.bandits.reporting.serving import serving_evidence
from armful.bandits.reporting.shadow import holdout_evidence


def report_evidence(problem: Problem) -> list[Evidence]:
    evidence: list[Evidence] = [Usage(problem), Periods(problem), Rounding(problem)]
    if problem.is_catalogue:
        evidence.append(Sales(problem))
    if problem.comparable:
        evidence.append(Comparisons(problem))
    return [*evidence, *holdout_evidence(problem), *serving_evidence(problem)]
