"""The base class of all evidence."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from armful.bandits.events import Events
from armful.bandits.outcomes import as_problem
from armful.bandits.problem import Metric, Problem
from armful.bandits.state import Stateful
from armful.bandits.types import Array


class Evidence(Stateful, ABC):
    """Statistics of the log, updated as events arrive."""

    key: str
    """Identifies this evidence in `Knowledge` and in storage. Each class sets a default."""
    reversible: ClassVar[bool] = True
    """Whether taking a decision back leaves no trace of it. If not, a void needs a rebuild."""
    shared: ClassVar[bool] = False
    """Whether several readers may ask for it. They then get one instance."""
    metric: Metric | None = None
    """If set, `update` is given that metric's events as if it were the reward."""

    @property
    def spoilt(self) -> bool:
        """Whether taking a huge number back has left its sums too inexact to use."""
        return False

    @classmethod
    def key_for(cls, name: str | Metric | None) -> str:
        if name is None:
            return cls.key
        return f"{cls.key}:{name.number if isinstance(name, Metric) else name}"

    def named(self, name: str) -> Self:
        """Give this instance its own key, so that one `Knowledge` can hold several of a class."""
        if "." in name:  # dots separate the parts of a stored array's name
            raise ValueError(f"The name of evidence cannot contain a dot: {name!r}")
        self.key = self.key_for(name)
        return self

    def inherit(self, original: Self) -> None:
        """Called on a copy, which may take over results that `original` caches but never stores."""

    def keep_apart(self, cuts: Array) -> None:
        """Receives the ticks of the earliest unanswered decisions, before each `advance`.

        Time buckets must not be merged across these ticks.
        """

    def advance(self, now: float) -> None:
        """Moves the clock to `now`. It never runs backwards, and no event is later than `now`."""

    @abstractmethod
    def update(self, events: Events) -> None: ...


class OutcomeEvidence(Evidence, ABC):
    """Evidence of which there can be one for the reward, and one for each metric."""

    def __init__(self, problem: Problem, metric: Metric | None = None) -> None:
        self.problem, self.metric = as_problem(problem, metric), metric
        self.key = self.key_for(metric)

    @property
    def values(self) -> Array:
        """(K,): what the outcome is worth under each arm."""
        return self.problem.values if self.metric is None else np.ones(self.problem.size)


def accumulate(sums: Array, index: tuple[Array | int, ...], amounts: Array) -> None:
    """Add `amounts[r, i]` to `sums[r, *index[r, i]]`, for a contiguous `sums`."""
    # One flat index is several times faster than `np.add.at` with a tuple.
    flat = np.arange(len(sums))[:, None]
    for length, part in zip(sums.shape[1:], index, strict=True):
        flat = flat * length + part
    np.add.at(sums.reshape(-1, copy=False), flat.ravel(), amounts.astype(float, copy=False).ravel())
