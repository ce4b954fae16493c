"""How often the policy would have chosen what shadow traffic was given."""

import numpy as np

from armful.bandits.events import Events, Group
from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.reports.holdout import has_baseline
from armful.bandits.problem import Problem

RECENT_DECISIONS = 1_000


class Agreement(Evidence):
    """Totals over the first run's shadow decisions, and the latest of them one by one."""

    key = "agreement"
    stored = ("decisions", "with_baseline", "compared", "agreed", "recent")

    def __init__(self, problem: Problem) -> None:
        self.decisions = np.zeros(1)
        self.with_baseline = np.zeros(1)
        self.compared = np.zeros(1)  # those with a baseline or a control to agree with
        self.agreed = np.zeros(1)  # the sum of the policy's chances of agreeing
        self.recent = np.zeros(0)

    def update(self, events: Events) -> None:
        if events.holdout is None:
            return
        signs = (events.issued * (events.group == Group.HOLDOUT) * (events.holdout == 1))[0]
        if not signs.any():
            return
        self.decisions += signs.sum()
        self.with_baseline += signs @ has_baseline(events)[0]
        if events.agreement is None:
            return
        known = ~np.isnan(events.agreement[0])
        signs, chances = signs[known], events.agreement[0, known]
        self.compared += signs.sum()
        self.agreed += signs @ chances
        recent = np.append(self.recent, chances[signs > 0])
        for chance, count in zip(*np.unique(chances[signs < 0], return_counts=True), strict=True):
            recent = np.delete(recent, np.flatnonzero(recent == chance)[-count:])  # voided
        self.recent = recent[-RECENT_DECISIONS:]
