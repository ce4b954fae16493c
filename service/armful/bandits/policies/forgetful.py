"""The parameters and evidence of policies that can forget."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from armful import limits
from armful.bandits.evidence.arms.counts import RecentTally
from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.windows.fading import Memory
from armful.bandits.policies.base import Policy
from armful.bandits.problem import Problem

Span = Annotated[float, Field(ge=0.001, le=limits.DURATION_SECONDS)]


class Forgetful(Policy):
    half_life_seconds: Span | None = None
    """A decision this old counts half as much as a new one."""
    window_seconds: Span | None = None
    """Decisions older than this are forgotten."""
    half_life_steps: Span | None = None
    """`half_life_seconds`, for the simulator."""
    window_steps: Span | None = None
    """`window_seconds`, for the simulator."""

    @model_validator(mode="after")
    def _forgets_one_way(self) -> Self:
        spans = self.half_life_seconds, self.window_seconds, self.half_life_steps, self.window_steps
        if sum(span is not None for span in spans) > 1:
            raise ValueError("give one half-life or one window, not several")
        return self

    @property
    def memory(self) -> Memory:
        return Memory(
            self.half_life_seconds or self.half_life_steps, self.window_seconds or self.window_steps
        )

    def check(self, problem: Problem) -> None:
        if problem.clock == "seconds" and (self.half_life_steps or self.window_steps):
            self.refuse("runs on a clock here: use `half_life_seconds` or `window_seconds`.")
        if problem.clock == "steps" and (self.half_life_seconds or self.window_seconds):
            self.refuse("has no clock in a simulation: use `half_life_steps` or `window_steps`.")

    def evidence(self, problem: Problem) -> list[Evidence]:
        return [] if self.memory == Memory() else [RecentTally(problem, self.memory)]
