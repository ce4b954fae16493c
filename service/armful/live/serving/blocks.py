"""Inside a commit: allocates new subjects by permuted blocks.

A block is never shuffled ahead. Each subject draws one of its remaining places, from the system's
source of randomness, so nothing that is stored tells who gets what next.
"""

import secrets
from collections import Counter
from collections.abc import Sequence

import numpy as np
import orjson

from armful.bandits.features.lookup import look_up
from armful.errors import Invalid
from armful.live.experiments.experiment import Experiment
from armful.live.experiments.places import places_in_block
from armful.live.learning.inbox import DISTRIBUTION
from armful.live.serving.check import CheckedRequest, is_pinned
from armful.live.serving.columns import Draw, write_down
from armful.live.serving.transaction import Transaction
from armful.storage import ids
from armful.storage.records import Block

Stratum = bytes | Invalid
"""Its id, or why the context names none. A subject who returns need not send it again."""


def read(
    transaction: Transaction, experiment: Experiment, requests: Sequence[CheckedRequest]
) -> None:
    """Locks the experiment's count of subjects, so that replicas enrol one after the other."""
    transaction.lock_block(ids.prefix(experiment.key))
    strata = (stratum_of(experiment, request) for request in requests)
    transaction.read_blocks({id for id in strata if isinstance(id, bytes)})


def are_open(transaction: Transaction, experiment: Experiment, checked: CheckedRequest) -> bool:
    """Whether blocks would allocate a new subject."""
    rules = experiment.definition.blocks
    if rules is None or is_pinned(experiment, checked.options):
        return False
    return (
        rules.first is None or transaction.blocks[ids.prefix(experiment.key)].number < rules.first
    )


def stratum_of(experiment: Experiment, checked: CheckedRequest) -> Stratum:
    values = []
    for field in experiment.problem.strata or ():
        value = look_up(checked.request.context, field)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if not isinstance(value, str | int) or value == "":
            fault = "is missing" if value in (None, "") else 'must be a group, such as "over 65"'
            return Invalid(
                f"`context.{field}` {fault}. It is one of `blocks.strata`.", "bad_stratum"
            )
        values.append(str(value))
    return ids.for_stratum(experiment.key, orjson.dumps(values))


def allocate(transaction: Transaction, experiment: Experiment, checked: CheckedRequest) -> Draw:
    stratum, places = stratum_of(experiment, checked), places_in_block(experiment)
    assert isinstance(stratum, bytes)
    block = transaction.blocks.get(stratum) or Block(stratum, 1)
    number, taken = block.number, orjson.loads(block.taken)
    if not (left := places - Counter(taken)):
        number, taken, left = number + 1, [], places
    slot = secrets.choice(list(left.elements()))
    count = transaction.blocks[ids.prefix(experiment.key)]
    transaction.save_block(count._replace(number=count.number + 1))
    transaction.save_block(Block(stratum, number, orjson.dumps([*taken, slot]).decode()))

    # Comparisons weigh by the split of the whole block, or its certain last place would be lost.
    split = np.array([places[slot] / places.total() for slot in range(experiment.problem.size)])
    logged = split.astype(DISTRIBUTION).tobytes() if experiment.problem.comparable else None
    arm, chance = experiment.arms[slot].id, left[slot] / left.total()
    return write_down(experiment, checked, arm, chance, logged)._replace(block=number)
