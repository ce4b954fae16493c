"""What an experiment has learned: the stored checkpoint, plus the inbox messages since.

The inbox makes every change durable. So a state lives in memory, and is stored only once replaying
its messages would cost more than storing it does.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from armful.bandits.knowledge import Knowledge
from armful.live.experiments.experiment import Experiment, load
from armful.live.learning.inbox import learn
from armful.live.runtime.clock import SECOND, Clock
from armful.storage import learning
from armful.storage.database import Connection, ExperimentLock

CHECKPOINT_BYTES = 1 << 20
"""What any checkpoint costs, however small, as the size of a state that takes as long to write."""
MESSAGE_BYTES = 16 << 10
"""The cost of keeping track of one message and replaying it, in the same unit."""
BYTES_PER_INBOX_BYTE = 16


@dataclass(eq=False)
class State:
    experiment: Experiment
    knowledge: Knowledge
    version: int
    """The version of the checkpoint that it started from."""
    unsaved: dict[int, int] = field(default_factory=dict)
    """The size of each inbox message, by id, that it holds and the checkpoint does not."""
    has_new_fit: bool = False
    """Whether it holds a fitted model that the checkpoint does not."""
    since: float = field(default_factory=time.monotonic)
    """When its checkpoint was read or stored."""

    @property
    def head(self) -> tuple[int, int]:
        return self.experiment.revision, self.version

    def size(self) -> int:
        return sum(array.nbytes for array in self.knowledge.dump().values())

    def is_worth_storing(self, size: int) -> bool:
        sizes = self.unsaved.values()
        replay = MESSAGE_BYTES * len(sizes) + BYTES_PER_INBOX_BYTE * sum(sizes)
        return replay >= CHECKPOINT_BYTES + size

    def needs_rebuild(self, now: int) -> bool:
        return self.knowledge.needs_rebuild(now / SECOND)

    def copy(self) -> "State":
        knowledge = self.experiment.knowledge(None)
        knowledge.restore({name: array.copy() for name, array in self.knowledge.dump().items()})
        for key, item in knowledge.evidence.items():
            item.inherit(self.knowledge.evidence[key])
        return replace(self, knowledge=knowledge, unsaved=self.unsaved.copy())

    def spoil(self) -> None:
        """Marks it as half changed by a failure, so that it is read again and never stored."""
        self.version = -1


def read_checkpoint(connection: Connection, name: str | int) -> State:
    """The stored state. Like all below, it needs the experiment's lock or a consistent read."""
    experiment, row = load(connection, name)
    return State(
        experiment, experiment.knowledge(learning.load_state(connection, row.key)), row.version
    )


def read(
    connection: Connection, name: str | int, clock: Clock, only: Mapping[int, int] | None = None
) -> State:
    """The checkpoint and the inbox, or `only` those messages of it."""
    state = read_checkpoint(connection, name)
    catch_up(connection, [state], clock, None if only is None else {state.experiment.key: only})
    return state


def catch_up(
    connection: Connection,
    states: Sequence[State],
    clock: Clock,
    waiting: Mapping[int, Mapping[int, int]] | None = None,
) -> set[State]:
    """Learn the messages that these states lack, and return the states that had any."""
    waiting = waiting or learning.waiting(connection, [state.experiment.key for state in states])
    now = clock()  # after the read, so that no message is from later
    owners = {
        id: state
        for state in states
        for id in waiting[state.experiment.key]
        if id not in state.unsaved
    }
    sizes = {id: waiting[state.experiment.key][id] for id, state in owners.items()}
    for messages in learning.messages(connection, sizes):
        for state, ids in groupby(messages, owners.__getitem__):
            own = {id: messages[id] for id in ids}
            learn(state.knowledge, own.values(), now)
            state.unsaved |= {id: sizes[id] for id in own}
    changed = set(owners.values())
    for state in set(states) - changed:
        state.knowledge.learn(None, now / SECOND)
    return changed


def conclude(state: State) -> bool:
    """Let the policy take the steps that it never takes back, and say whether it took any."""
    policy, knowledge = state.experiment.policy, state.knowledge
    if not policy.concludes:
        return False
    before = {name: array.copy() for name, array in knowledge.dump().items()}
    policy.conclude(knowledge)
    return not all(np.array_equal(array, before[name]) for name, array in knowledge.dump().items())


def store(lock: ExperimentLock, state: State) -> None:
    packed = learning.pack(state.knowledge.dump())
    with lock.writing() as connection:
        learning.save_state(connection, state.experiment.key, packed, list(state.unsaved))
    state.version, state.unsaved, state.has_new_fit = state.version + 1, {}, False
    state.since = time.monotonic()
