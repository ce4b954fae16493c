"""Arms against the control: on the reward, on each metric, and in each segment."""

from armful.bandits.reporting.models.base import Estimate, Output


class Gain(Estimate):
    """An arm less the control."""


class MetricReport(Output):
    """One metric."""


class Segment(Output):
    """The decisions whose context had one value of a field."""


class Breakdown(Output):
    """Which decisions a report's segments cover."""


class CovariateUse(Output):
    """What a covariate has done for the intervals."""
