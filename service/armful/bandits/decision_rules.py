"""Decision rules: what a policy makes of its evidence, and `Snapshot` turns into a distribution.

A rule is plain data. It can be pickled, and it shares nothing mutable with the evidence, which
goes on learning while the rule serves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from armful.bandits.query import Query
from armful.bandits.types import Array


class Guard(Protocol):
    """A limit on the policy's chances, which binds the floor too."""

    def restrain(self, chances: Array, query: Query) -> Array:
        """(R, B|1, C): `chances`, moved to keep within the limit."""


@dataclass(frozen=True)
class Scores:
    """Play the eligible arm with the highest score × value, in a row picked at random."""

    bank: Array
    """(R, M, K) posterior draws, or (R, 1, K) for an index. +inf means "try this first"."""
    explore: Array | float = 0.0
    """(R,): the share of uniform play, on top of the floor."""
    guard: Guard | None = None


class Scorer(Protocol):
    """A fitted model that scores the candidates of a query."""

    def score(self, query: Query) -> Array:
        """(R, B, M, C): the candidates' rewards under M posterior draws, or their one index."""


@runtime_checkable
class Estimating(Protocol):
    """A scorer that gives its estimate itself, where the mean of its scores would be off, as that
    of upper bounds is."""

    def expected(self, query: Query) -> Array:
        """(R, B, C): the expected rewards."""


@runtime_checkable
class Metered(Protocol):
    """A scorer whose cost follows from the requests, and not from the size of its state. It can
    tell that cost beforehand, and score many requests together."""

    def score_each(
        self,
        contexts: Sequence[Any],
        ids: Sequence[Sequence[str]],
        features: Sequence[Sequence[Any]],
    ) -> list[Array]:
        """(M, C) for each request, whose candidates are its own. It is quicker than one by one."""

    def cells(self, candidates: int, context_size: int, features_size: int) -> int:
        """About what one request costs, in array cells, given the length of its JSON."""


@dataclass(frozen=True)
class Contextual:
    """`Scores` that depend on the request."""

    scorer: Scorer
    explore: Array | float = 0.0
    guard: Guard | None = None

    def score(self, query: Query) -> Array:
        return self.scorer.score(query) if query.scores is None else query.scores

    def expected(self, query: Query) -> Array:
        """(R, B|1, C): the expected rewards, with nothing added for exploring."""
        if isinstance(self.scorer, Estimating):
            return self.scorer.expected(query)
        mean: Array = self.score(query).mean(axis=2)
        return mean


@dataclass(frozen=True)
class Chances:
    """Play eligible arms in proportion to these weights, or evenly if all of theirs are zero."""

    weights: Array
    """(R, K)"""


@dataclass(frozen=True)
class Pairs:
    """Play an arm and a partner in proportion to these weights."""

    weights: Array
    """(R, K, D)"""
    duel: bool
    """Whether partners are the other eligible arms, rather than D entries of the arm's row."""


DecisionRule = Scores | Contextual | Chances | Pairs


@dataclass(frozen=True)
class Recommendation:
    """What an identification policy recommends in each run, and whether its search has ended."""

    finished: Array
    """(R,): the search has met its stopping rule, or has spent its budget."""
    conclusive: Array
    """(R,): the search has met its stopping rule."""
    arm: Array | None = None
    """(R,): the arm identified as the best, or else the best guess."""
    groups: Array | None = None
    """(R, K): a label that arms of one group share, or −1 while an arm's group is open."""
