"""What the results of simulation and evaluation have in common."""

from collections.abc import Callable
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Progress = Callable[[float], None]
"""Told the fraction of the work that is done. It cancels the work by raising."""

Confidence = Annotated[float, Field(ge=0.5, le=0.999999)]
Seed = Annotated[int, Field(ge=0, lt=1 << 63)]


class Result(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Caveat(Result):
    """A reason to read a result with care."""

    code: str
    detail: str


def unwatched(fraction: float) -> None:
    """A `Progress` callback that does nothing."""


def portion(progress: Progress, start: float, length: float) -> Progress:
    """Maps the progress of one part of the work onto its portion of the whole."""
    return lambda fraction: progress(min(start + length * fraction, 1.0))
