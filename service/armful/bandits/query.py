"""The input to a policy: requests, with their contexts and candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from armful.bandits.types import Array, FeatureRows

NO_BASELINE, UNAVAILABLE = -1, -2
HOLDOUT = 1
"""The holdout's index in `Query.paces`."""


@dataclass(frozen=True)
class Query:
    """B requests in each run, over C candidates."""

    requests: int
    arms: Array
    """(C,): each candidate's slot."""
    eligible: Array | None = None
    """(R|1, B|1, C), or None if all are."""
    values: Array | None = None
    """(R|1, B|1, C), or None if all are equal and positive."""
    context: FeatureRows | None = None
    """B raw rows, or (R, B, d)."""
    features: FeatureRows | None = None
    """C raw rows, or (R, B|1, C, f). A list's encoding is cached by the list's identity, so it
    must not be changed once it has been used."""
    ids: Sequence[str] | None = None
    """(C,), or None if every candidate is the arm in its slot."""
    items: Sequence[Mapping[str, Any]] | None = None
    """(B,): the items to price."""
    prices: Array | None = None
    """(R|1, B, C): the quotes, if they are not the arms' own prices."""
    baseline: Array | None = None
    """(B,): the candidate that the caller would show, `NO_BASELINE` or `UNAVAILABLE`. In a slate,
    those of its first positions."""
    held: Array | None = None
    """(B,): 1 or 0 if the subject's hash has settled whether they are held out, or else NaN."""
    paces: Array | None = None
    """(2, B|1, C): for the policy and then the holdout, what each candidate's budget multiplies
    its value by. It is 0 once the budget is spent. None if no candidate has a budget."""
    scores: Array | None = None
    """(R, B, M, C), if a contextual rule has already given them, along with other queries'."""


def telling_values(values: Array) -> Array | None:
    """Reshapes `values` for a `Query`, or gives None if they cannot change the order of arms."""
    return None if values.min() == values.max() > 0 else values.reshape(1, -1, values.shape[-1])
