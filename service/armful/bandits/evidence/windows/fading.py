"""Sums that forget, by half-life or by sliding window."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armful.bandits.state import Stateful
from armful.bandits.types import Array

WINDOW_SLICES = 10


@dataclass(frozen=True)
class Memory:
    """How fast the past is forgotten, on the problem's clock. By default, never."""

    half_life: float | None = None
    window: float | None = None

    @property
    def span(self) -> float:
        return self.half_life or self.window or np.inf

    @property
    def slices(self) -> int:
        return WINDOW_SLICES + 1 if self.window else 1

    def weight(self, age: Array) -> Array:
        if self.half_life:
            return np.exp2(-age / self.half_life)
        return (age < self.span).astype(float)


class FadingSums(Stateful):
    """Sums weighted by the age of each decision. Priors are kept elsewhere, and never fade."""

    stored = ("sums", "now")

    def __init__(self, memory: Memory, runs: int, shape: tuple[int, ...]) -> None:
        self.memory = memory
        self.sums = np.zeros((memory.slices, runs, *shape))  # the newest slice first
        self.now = np.zeros(1)

    def advance(self, now: float) -> None:
        if self.memory.half_life:
            self.sums *= self.memory.weight(now - self.now[0])
        elif self.memory.window and (passed := int(self._slice(now) - self._slice(self.now[0]))):
            for index in range(len(self.sums) - 1, passed - 1, -1):  # in place: these are large
                self.sums[index] = self.sums[index - passed]
            self.sums[:passed] = 0
        self.now[0] = now

    def targets(self, time: Array) -> Iterator[tuple[Array, Array | float]]:
        """The arrays to which decisions made at `time` are added, each with their weights."""
        if self.memory.half_life:
            yield self.sums[0], self.memory.weight(self.now[0] - time)
        elif self.memory.window:
            age = self._slice(self.now[0]) - self._slice(time)
            for index in range(int(age.min()), min(int(age.max()) + 1, len(self.sums))):
                yield self.sums[index], (age == index).astype(float)
        else:
            yield self.sums[0], 1.0

    def total(self, part: slice = slice(None)) -> Array:
        """The sums as they stand, or a `part` of the axis after the runs. It may be a view."""
        sums = self.sums[:, :, part]
        if not self.memory.window:
            return np.asarray(sums[0])
        # The oldest slice fades out as the newest fills, so the window slides without jumps.
        filled = self.now[0] * WINDOW_SLICES / self.memory.window % 1
        total: Array = sums[:-1].sum(axis=0) + (1 - filled) * sums[-1]
        return total

    def _slice(self, time: Array | float) -> Array:
        return np.asarray(np.floor(time * WINDOW_SLICES / self.memory.span))
