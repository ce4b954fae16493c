"""Plays policies against environments, and compares them.

`CurvePoint` must be defined here. The report has a class of the same name, so the API's schema
names each of them after its module, and clients are generated from those names.
"""

from armful.offline.results import Result


class Average(Result):
    """Over the runs."""

    mean: float
    stderr: float
    """The standard error of the mean. 0 for a single run."""


class CurvePoint(Average):
    """Cumulative regret so far. Nine runs in ten lie between `low` and `high`."""

    step: int
    low: float
    high: float
