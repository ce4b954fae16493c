"""What a hash of the subject settles, so that every replica agrees without storing anything.

Each subject has a fixed place from 0 to 1, and a share takes those below it. Changing the share
therefore moves subjects in one direction only.
"""

import hashlib

from armful.bandits.events import CLUSTERS
from armful.live.experiments.experiment import Experiment

PLACES = 1 << 48


def is_enrolled(experiment: Experiment, subject: str) -> bool:
    definition = experiment.definition
    if subject in definition.overrides:
        return False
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
