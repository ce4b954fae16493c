"""The stored form of an experiment: its definition, and what has been fixed or proved since."""

from collections.abc import Callable, Mapping
from typing import Literal

from pydantic import BaseModel

from armful.bandits.reporting.models.comparisons import Verdict
from armful.bandits.types import RawFeatures
from armful.errors import Invalid
from armful.live.experiments.definition import Definition

Vector = Literal["context", "features"]
Lengths = dict[Vector, int]
Ranges = list[tuple[int, int]]
LAYER_PLACES = 10**9


class MetricStart(BaseModel, frozen=True):
    number: int
    since: int | None
    """When it was added, if that was after the experiment's creation."""


class Setup(BaseModel, frozen=True):
    """What is stored of a definition: the owner's part, and what use has fixed since."""

    definition: Definition
    defaulted: list[str] = []
    """The paths of the settings that the owner left out, and that `defaults` therefore decides."""
    predates_defaults: bool = True
    """It was created when every default was a constant, so nothing of it was left to `defaults`."""
    lengths: Lengths = {}
    unlisted_slot: int | None = None
    first_holdout: float | None = None
    """Set once `holdout` has been changed."""
    first_values: dict[int, float] = {}
    """By slot, the first `value` of each arm that got another after it had been rewarded."""
    metrics: dict[str, MetricStart] = {}
    metrics_added: int = 0
    verdict: Verdict | None = None
    verdict_in_doubt: bool = False
    """What it rested on has changed, so it stands only if the data still bear it out."""
    verdict_recounted: bool = False
    """The reward's window has grown since, and the verdict is yet to be proved within it."""
    verdict_lag: float = 0
    """How many seconds it waited for events to be delivered."""
    compared_since: float | None = None
    """When the order of the arms last changed, in seconds. Older decisions are not compared."""
    breaches: dict[str, list[int]] = {}
    """For each guardrail, the slots of the arms that have been proved to break it, and
    `POLICY` if the policy has."""
    layer_ranges: Ranges = []
    """Which of its layer's `LAYER_PLACES` it holds."""
    scrubbed: bool = False
    """An erasure has changed its `overrides`."""


SetupChange = Callable[[Setup], Setup]
"""An edit, as a function from the stored setup to the one that takes its place."""


def note_length(lengths: Lengths, vector: Vector, features: RawFeatures) -> None:
    """Fix the length of `vector` in `lengths` if these are the first, or else hold them to it."""
    if isinstance(features, list) and lengths.setdefault(vector, len(features)) != len(features):
        raise wrong_length(lengths, vector, len(features))


def wrong_length(lengths: Mapping[Vector, int], vector: Vector, length: int) -> Invalid:
    return Invalid(
        f"`{vector}` has {length} numbers, but this experiment's first vector had "
        f"{lengths[vector]}. Send that many, or use named features, which may vary.",
        "wrong_length",
    )
