"""Folding: taking an experiment's inbox into its state, in one transaction."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.base import Policy
from armful.errors import Unavailable
from armful.live.experiments.experiment import Experiment, load
from armful.live.learning.inbox import learn
from armful.live.runtime.clock import SECOND
from armful.storage import learning
from armful.storage.database import Connection, Database, Hold


@dataclass(frozen=True)
class Learned:
    experiment: Experiment
    knowledge: Knowledge
    version: int
    """That of the stored state on which this rests."""
    messages: list[int]
    """The inbox messages that `knowledge` holds and the stored state does not."""


def read(
    connection: Connection, name: str | int, now: int, inbox: Mapping[int, int] | None = None
) -> Learned:
    """The stored state plus the inbox, or just `inbox`. Needs a hold or a consistent read."""
    experiment, row = load(connection, name)
    knowledge = experiment.knowledge(learning.load_state(connection, row.key))
    inbox = learning.waiting(connection, row.key) if inbox is None else inbox
    for messages in learning.messages(connection, inbox):
        learn(knowledge, messages, now)
    if not inbox:
        knowledge.learn(None, now / SECOND)
    return Learned(experiment, knowledge, row.version, list(inbox))


def fold(hold: Hold, key: int, now: int) -> Learned:
    learned = read(hold.connection, key, now)
    policy, knowledge = learned.experiment.policy, learned.knowledge
    if knowledge.needs_rebuild(now / SECOND):
        return learned  # a rebuild will replace the state, and needs the inbox to stay
    if learned.messages:
        policy.conclude(knowledge)
    elif not _concludes_more(policy, knowledge):
        return learned
    state = learning.pack(knowledge.dump())
    with hold.writing() as connection:
        learning.save_state(connection, key, state, learned.messages)
    return Learned(learned.experiment, knowledge, learned.version + 1, [])


def catch_up(database: Database, key: int, now: int, wait: float) -> Learned:
    """Everything acknowledged so far. If the fold cannot be stored, it is left unsaved."""
    try:
        with database.holding(key, wait) as hold:
            return fold(hold, key, now)
    except Unavailable:
        return peek(database, key, now)


def peek(database: Database, name: str | int, now: int, inbox: bool = True) -> Learned:
    """Like a fold, but nothing is concluded or written."""
    with database.reading(consistent=True) as connection:
        return read(connection, name, now, None if inbox else {})


def _concludes_more(policy: Policy, knowledge: Knowledge) -> bool:
    """Whether time alone, by closing reward windows, has let the policy conclude something."""
    if not policy.concludes:
        return False
    before = {name: array.copy() for name, array in knowledge.dump().items()}
    policy.conclude(knowledge)
    return not all(np.array_equal(array, before[name]) for name, array in knowledge.dump().items())
