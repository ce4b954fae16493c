"""What an experiment keeps of its knowledge through an edit, and what it learns again."""

from collections.abc import Container, Mapping
from contextlib import closing, nullcontext
from typing import Any, NamedTuple

import numpy as np

from armful.bandits.auto.evidence import Fitted
from armful.bandits.comparison.unit_totals import Units
from armful.bandits.evidence.arms.ledger import Ledger
from armful.bandits.policies.base import Policy
from armful.bandits.policies.etc import Commitment
from armful.bandits.searches.base import SearchProgress
from armful.bandits.types import Array
from armful.live.experiments.experiment import Experiment
from armful.live.experiments.soundness import needs_relearning
from armful.live.learning import replay
from armful.live.learning.fitter import fit_afresh
from armful.live.runtime.clock import SECOND
from armful.live.runtime.workers import Progress
from armful.storage import learning
from armful.storage.database import Database
from armful.storage.opening import connect

Arrays = dict[str, Array]

NOT_SUMS = frozenset({SearchProgress.key, Commitment.key, Fitted.key})
"""Evidence that is not learned again: conclusions stand, and a fit follows the log by itself."""


class Relearned(NamedTuple):
    arrays: Arrays
    covered: dict[int, int]
    """The inbox messages that it holds."""


def obsolete(old: Experiment, new: Experiment) -> set[str]:
    """The keys of the evidence that goes with the old policy, or comes with the new one."""
    if _model_of(new.policy) == _model_of(old.policy):
        return set()
    return {
        item.key for e in (old, new) for item in e.policy.evidence(e.problem) if not item.shared
    }


def to_relearn(old: Experiment, new: Experiment) -> set[str]:
    """The keys of the new experiment's evidence that must come from the log."""
    wanted, held = (each.knowledge(None).evidence.keys() for each in (new, old))
    keys = obsolete(old, new)
    if _model_of(new.policy) != _model_of(old.policy):
        keys |= wanted - held
    if needs_relearning(old, new):
        keys |= wanted - NOT_SUMS
    values = zip(old.problem.first_values, new.problem.first_values, strict=False)
    if any(after and not before for before, after in values):  # its rewards had counted as zeros
        keys.add(Units.key)
    return keys & wanted


def relearn(
    progress: Progress,
    database: Database,
    experiment: Experiment,
    archived: bytes | None,
    now: int,
    with_fit: bool,
) -> Relearned:
    knowledge = experiment.knowledge(archived)
    knowledge.learn(None, now / SECOND)
    with database.reading(consistent=True) as connection:
        covered = learning.waiting(connection, [experiment.key])[experiment.key]
        for page in replay.pages(lambda: nullcontext(connection), experiment.key):
            replay.teach(knowledge, page, now)
            progress(0)
        if with_fit:
            fit_afresh(connection, experiment, knowledge, now)
    return Relearned(knowledge.dump(), covered)


def relearn_in_a_worker(progress: Progress, url: str, *arguments: Any) -> Relearned:
    with closing(connect(url)) as database:
        return relearn(progress, database, *arguments)


def merged(kept: Arrays, relearned: Arrays, keys: Container[str]) -> Arrays:
    arrays = without(kept, keys) | {n: a for n, a in relearned.items() if _owner(n) in keys}
    if Ledger.key in keys:  # the flags that describe the state as a whole go with it
        arrays |= {name: array for name, array in relearned.items() if "." not in name}
    return arrays | {"now": np.maximum(kept["now"], relearned["now"])}


def without(arrays: Mapping[str, Array], keys: Container[str]) -> Arrays:
    return {name: array for name, array in arrays.items() if _owner(name) not in keys}


def _model_of(policy: Policy) -> dict[str, Any]:
    """The parameters that may bear on what a policy has learned or concluded."""
    return policy.model_dump(exclude={"floor"})


def _owner(array_name: str) -> str:
    return array_name.partition(".")[0]
