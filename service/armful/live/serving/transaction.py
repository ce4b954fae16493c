"""The rows that one commit has read, and those that it is about to write."""

from collections import defaultdict
from collections.abc import Collection

import orjson

from armful.live.experiments.experiment import Experiment
from armful.live.learning.inbox import Changes
from armful.storage import bulk, learning, log
from armful.storage.database import Connection
from armful.storage.ids import DecisionIds
from armful.storage.records import Assignment, Decision, Receipt, RewardEvent

UNREAD_FEATURES = '{"unread": true}'
"""Stands for features that the policy does not read. The report hears of it, but not the log.
A caller's own features never equal it, since they are written without spaces."""


class Transaction:
    """Requests in one commit see each other's work here, as if they had come one by one."""

    def __init__(self, connection: Connection, now: int, ids: DecisionIds) -> None:
        self.connection, self.now, self.ids = connection, now, ids
        self.receipts: dict[bytes, Receipt] = {}
        self.assignments: dict[bytes, Assignment] = {}
        self.decisions: dict[bytes, Decision] = {}
        self.changes: defaultdict[int, Changes] = defaultdict(Changes)
        self.new_decisions: list[Decision] = []
        self.reward_events: list[RewardEvent] = []
        self.moved: list[tuple[Experiment, bytes]] = []
        self._updated: dict[bytes, Decision] = {}
        self._new_receipts: list[Receipt] = []
        self._latest: dict[bytes, Assignment] = {}
        self._claimed: dict[bytes, Assignment] = {}
        self._replaced: list[Assignment] = []

    def read_receipts(self, wanted: Collection[bytes]) -> None:
        if wanted:
            self.receipts |= log.find_receipts(self.connection, wanted)

    def read_assignments(self, wanted: Collection[bytes]) -> None:
        if wanted:
            self.assignments |= log.find_assignments(self.connection, wanted)

    def read_decisions(self, wanted: Collection[bytes], lock: bool) -> None:
        if wanted:
            self.decisions |= log.find_decisions(self.connection, wanted, lock) | self._updated

    def add_decisions(self, experiment: int, decisions: list[Decision]) -> None:
        self.new_decisions += decisions
        for decision in decisions:
            if decision.stands_in_for is None:
                self.changes[experiment].add(decision, issued=1)

    def update(self, decision: Decision) -> None:
        self.decisions[decision.id] = self._updated[decision.id] = decision

    def add_receipt(self, id: bytes, fingerprint: bytes, answer: object) -> None:
        receipt = self.receipts[id] = Receipt(id, self.now, fingerprint, orjson.dumps(answer))
        self._new_receipts.append(receipt)

    def assign(self, subject: bytes, decisions: list[Decision], sticky: bool) -> None:
        """`decisions` are any stand-ins, then the drawn ones, whose age is the assignment's."""
        joined = b"".join([row.id for row in decisions])
        assignment = Assignment(subject, decisions[-1].created_at, joined)
        if not sticky:
            self._latest[subject] = assignment
            return
        if subject in self.assignments and subject not in self._claimed:
            self._replaced.append(self.assignments[subject])
        self.assignments[subject] = self._claimed[subject] = assignment
        for decision in decisions:
            self.decisions[decision.id] = decision

    def write(self) -> None:
        connection = self.connection
        messages = {key: changes.message() for key, changes in self.changes.items() if changes}
        # A subject who calls twice in one commit can change a decision that is not yet stored.
        new = self.new_decisions
        new = [self._updated.pop(row.id, row) for row in new] if self.moved else new
        new = [
            row._replace(features=None) if row.features == UNREAD_FEATURES else row for row in new
        ]
        with bulk.together(connection):
            log.add_receipts(connection, self._new_receipts)
            log.claim_assignments(connection, self._claimed.values(), self._replaced)
            log.overwrite_assignments(connection, self._latest.values())
            log.add_decisions(connection, new)
            log.save_outcomes(connection, self._updated.values())
            log.add_reward_events(connection, self.reward_events)
            learning.post(connection, messages, self.now)
