"""The settled part of a log, held in memory as arrays."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from armful.bandits.events import Events
from armful.bandits.types import Array, RawFeatures


@dataclass(frozen=True)
class SettledLog:
    """The columns of a log's settled rows, each (n,), in time order.

    Columns of objects hold None where a row had nothing.
    """

    arm: Array
    reward: Array
    probability: Array
    """NaN where it was not logged."""
    time: Array
    context: Array
    features: Array
    candidates: Array
    partner: Array
    """The opponent's slot, or the entry measured, or −1."""
    observation: Array
    value: Array
    """NaN where it is the arm's own."""
    candidate_values: Array
    candidate_features: Array
    reward_value: Array
    """NaN where it is `value`."""
    subject: Array
    """A hash, good only for telling subjects apart. 0 where there is none."""

    def __len__(self) -> int:
        return len(self.arm)

    def __getitem__(self, rows: slice | Array) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})

    @property
    def contexts(self) -> list[RawFeatures] | None:
        return _listed(self.context)

    def events(self) -> Events:
        """Each row as a decision whose outcome came with it."""
        ones = np.ones((1, len(self)))
        return Events(
            arm=self.arm[None],
            time=self.time[None],
            issued=ones,
            observed=ones,
            reward=self.reward[None],
            probability=self.probability[None],
            group=np.zeros(ones.shape, np.int8),
            context=self.contexts,
            features=_listed(self.features),
        )


def _listed(column: Array) -> list[RawFeatures] | None:
    rows: list[RawFeatures] = column.tolist()
    return rows if any(rows) else None
