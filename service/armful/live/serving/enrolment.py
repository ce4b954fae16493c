"""Where a call belongs: in which unit, whether it is enrolled, and whether it is held out.

It all follows from hashes, which every replica gets alike, so nothing has to be stored.
"""

import hashlib
from typing import NamedTuple

from armful.bandits.events import CLUSTERS
from armful.live.experiments.experiment import Experiment
from armful.live.management import layers
from armful.live.runtime.clock import SECOND
from armful.storage import ids

PLACES = 1 << 48


class Unit(NamedTuple):
    """The group or the period whose calls share an arm."""

    id: bytes
    group_key: int
    period: int | None
    washout: bool | None

    @classmethod
    def of(cls, experiment: Experiment, group: str | None, item: str | None, time: int) -> "Unit":
        key = group_key(experiment, group, item)
        period = experiment.period_at(time)[0] if experiment.calendar else None
        is_early = period is not None and time < period + experiment.problem.washout * SECOND
        return cls(ids.for_unit(experiment.key, period, key), key, period, is_early or None)

    @property
    def name(self) -> str:
        """What `traffic` goes by. It is the same in every experiment, and is no subject's name."""
        return f"{self.group_key}\0{self.period}"


def group_key(experiment: Experiment, group: str | None, item: str | None) -> int:
    """Stands for the calls that share an arm. Only a price list draws for each item apart."""
    return ids.group_key(group, item if experiment.lists_prices else None)


def enrols(experiment: Experiment, subject: str) -> bool:
    """Whether the experiment takes in a subject of this name.

    Each name has a fixed place from 0 to 1, and a share takes those below it. Changing the share
    therefore moves subjects in one direction only. In a layer, the place is the layer's.
    """
    definition = experiment.definition
    if subject in definition.overrides:
        return False
    if definition.layer is not None:
        return layers.includes(experiment.setup.layer_ranges, definition.layer, subject)
    return (
        definition.traffic == 1
        or _place(_hash(experiment, b"traffic", subject)) < definition.traffic
    )


def holdout_of(experiment: Experiment, subject: str) -> tuple[bool, int]:
    """Whether the subject is held out, and their cluster, which is independent of that."""
    number = _hash(experiment, b"holdout", subject)
    return _place(number) < experiment.problem.holdout, number // PLACES % CLUSTERS


def _hash(experiment: Experiment, purpose: bytes, subject: str) -> int:
    text = f"{experiment.id}\0{experiment.key}\0{subject}".encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8, person=purpose).digest())


def _place(number: int) -> float:
    return number % PLACES / PLACES
