"""What a commit works with: the rows that it has read and will write, and a directory."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Generic, NamedTuple

import orjson

from armful.errors import ArmfulError
from armful.live.budgets import Charges
from armful.live.experiments.experiment import Experiment, load
from armful.live.learning.cache import Cache
from armful.live.learning.inbox import Changes, plain_message
from armful.storage import budgets, bulk, experiments, ids, learning, log, names
from armful.storage.database import Connection
from armful.storage.records import Assignment, Decision, OpenBlock, Receipt, RewardEvent, UnitDraws
from armful.storage.repeats import Repeats

MOST_KEPT = 10_000


class Directory:
    """Finds what a write does not name: experiments' definitions, and its subjects' other names.

    It needs no state, so an event never brings a large model into memory.
    """

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._kept: dict[int, Experiment] = {}

    def people(
        self, connection: Connection, subjects: Collection[bytes]
    ) -> dict[bytes, list[bytes]]:
        """For each of these assignments' ids, those of all the person's names, the latest first.

        Subjects with no alias are left out. So are locked experiments, in which a caller could
        otherwise pick a participant's arm.
        """
        found = names.Aliases(connection).people({ids.name_in(id) for id in subjects})
        aliased = [id for id in subjects if ids.name_in(id) in found]
        known = self.find(connection, {ids.experiment_of(id) for id in aliased})
        unlocked = {key for key, each in known.items() if not each.definition.locked}
        return {
            id: [ids.renamed(id, name) for name in found[ids.name_in(id)]]
            for id in aliased
            if ids.experiment_of(id) in unlocked
        }

    def find(self, connection: Connection, keys: Collection[int]) -> dict[int, Experiment]:
        """These experiments by key, less any that is damaged or has just been deleted."""
        if len(self._kept) > MOST_KEPT:
            self._kept.clear()
        found = {}
        for key, (revision, _) in experiments.heads(connection, list(keys)).items():
            if (loaded := self._cache.get(key)) and loaded.experiment.revision == revision:
                found[key] = loaded.experiment
            elif (kept := self._kept.get(key)) and kept.revision == revision:
                found[key] = kept
            else:
                with suppress(ArmfulError):
                    found[key] = self._kept[key] = load(connection, key)[0]
        return found


UNREAD_FEATURES = '{"unread": true}'
"""Stands for features that the policy does not read. The report hears of it, but not the log.
A caller's own features never equal it, since they are written without spaces."""


class Target(NamedTuple):
    """How a write names the decision that it changes: by its id, or else by its subject."""

    decision: bytes | None
    subject: bytes | None = None
    receipt: bytes | None = None


def latest(assignments: Iterable[Assignment | None]) -> Assignment | None:
    return max(filter(None, assignments), key=lambda each: each.newest, default=None)


class Claims(Generic[bulk.Record]):
    """Rows that a commit adds or replaces. It fails, and is run again, if another replica has
    written one of them first."""

    def __init__(self) -> None:
        self.rows: dict[bytes, bulk.Record] = {}
        self.replaced: list[bulk.Record] = []

    def add(self, id: bytes, row: bulk.Record, known: dict[bytes, bulk.Record]) -> None:
        """`known` has the rows that were read, and gets this one."""
        if id in known and id not in self.rows:
            self.replaced.append(known[id])
        known[id] = self.rows[id] = row


class Transaction:
    """The rows that one commit has read and changed, which `write` stores all at once.

    Its requests see each other's work here, as if they had come one by one.
    """

    def __init__(
        self,
        connection: Connection,
        now: int,
        new_ids: ids.DecisionIds,
        directory: Directory | None = None,
    ) -> None:
        self.connection, self.now, self.ids = connection, now, new_ids
        self._directory = directory
        self._people: dict[bytes, list[bytes]] = {}
        self.receipts: dict[bytes, Receipt] = {}
        self.assignments: dict[bytes, Assignment] = {}
        self.looked_up: set[bytes] = set()
        """The subjects that have been read, with all their other names."""
        self.decisions: dict[bytes, Decision] = {}
        self.changes: defaultdict[int, Changes] = defaultdict(Changes)
        self.charges = Charges()
        self._new_rows: list[Decision] = []
        self._new_columns: list[tuple[int, bulk.Columns]] = []  # with their experiments' keys
        self.moved: list[tuple[Experiment, bytes]] = []  # decisions to mark as moved
        self.seen: list[tuple[Experiment, bytes]] = []  # deferred decisions to confirm
        self.blocks: dict[bytes, OpenBlock] = {}
        self.units: dict[bytes, UnitDraws] = {}
        self._claimed_units: Claims[UnitDraws] = Claims()
        self._saved_blocks: dict[bytes, OpenBlock] = {}
        self._events: dict[bytes, RewardEvent] = {}
        self._new_events: list[RewardEvent] = []
        self._restated: list[RewardEvent] = []
        self.updated: dict[bytes, Decision] = {}
        self._new_receipts: list[Receipt] = []
        self._latest: dict[bytes, Assignment] = {}
        self._claimed: Claims[Assignment] = Claims()

    def read_receipts(self, wanted: Collection[bytes]) -> None:
        if wanted:
            self.receipts |= log.find_receipts(self.connection, wanted)

    def read_assignments(self, wanted: Collection[bytes]) -> None:
        """Reads these assignments, and those that their subjects have under other names."""
        if not wanted:
            return
        found, has_aliases = names.assignments(self.connection, wanted)
        if has_aliases and self._directory:
            people = self._directory.people(self.connection, wanted)
            self._people |= {id: people.get(id, []) for id in wanted}
            others = set().union(*people.values()).difference(wanted)
            found |= log.find_assignments(self.connection, others)
        self.assignments = found | self.assignments
        self.looked_up.update(wanted)

    def assignment(self, subject: bytes | None) -> Assignment | None:
        """The latest assignment that the person has under any of their names."""
        if subject and (own := self._people.get(subject)):
            held = latest(map(self.assignments.get, own))
            return held and held._replace(id=subject)
        return self.assignments.get(subject or b"")

    def ids_of(self, subject: bytes | None) -> list[bytes]:
        """The id that the person's assignment has under each of `names_of`."""
        return self._people.get(subject or b"", [])

    def names_of(self, subject: bytes | None) -> list[str]:
        """The person's names, the latest first. It is empty if they have no alias."""
        return list(map(ids.name_in, self.ids_of(subject)))

    @contextmanager
    def as_of(self, time: int) -> Iterator[None]:
        """Sets `now` back, for an outcome that came earlier and only now reaches its decision."""
        now, self.now = self.now, time
        try:
            yield
        finally:
            self.now = now

    def read_decisions(self, wanted: Collection[bytes], lock: bool) -> None:
        if wanted:
            self.decisions |= log.find_decisions(self.connection, wanted, lock) | self.updated

    def lock_targets(self, targets: Sequence[Target]) -> None:
        self.read_assignments({each.subject for each in targets if each.subject})
        wanted = {each.decision or self.last_shown_id(each.subject) for each in targets}
        self.read_decisions({id for id in wanted if id}, lock=True)
        drawn = {row.stands_in_for for row in self.decisions.values() if row.stands_in_for}
        self.read_decisions(drawn - self.decisions.keys(), lock=True)
        # After the lock, so that a twin which another replica was committing is seen.
        self.read_receipts({each.receipt for each in targets if each.receipt})

    def shown(self, target: Target) -> Decision | None:
        return self.decisions.get(target.decision or self.last_shown_id(target.subject) or b"")

    def read_units(self, wanted: Collection[bytes]) -> None:
        if wanted:
            self.units = log.find_units(self.connection, wanted) | self.units

    def claim_unit(self, row: UnitDraws) -> None:
        self._claimed_units.add(row.id, row, self.units)

    def lock_block(self, id: bytes) -> None:
        if id not in self.blocks:
            self.blocks |= log.find_blocks(self.connection, [id], lock=True)
        if id not in self.blocks:
            log.add_blocks(self.connection, [self.blocks.setdefault(id, OpenBlock(id))])

    def read_blocks(self, wanted: Collection[bytes]) -> None:
        self.blocks = log.find_blocks(self.connection, wanted) | self.blocks

    def last_shown_id(self, subject: bytes | None) -> bytes | None:
        """What the subject was shown last, at the first position."""
        assignment = self.assignment(subject)
        return assignment.decisions[: ids.DECISION_BYTES] if assignment else None

    def drawn_for(self, shown: Decision | None) -> Decision | None:
        """The decision that counts for the one that was shown."""
        return self.decisions.get(shown.stands_in_for or shown.id) if shown else None

    def save_block(self, block: OpenBlock) -> None:
        self.blocks[block.id] = self._saved_blocks[block.id] = block

    def add_decisions(self, experiment: int, decisions: list[Decision]) -> None:
        self._new_rows += decisions
        self.charges.add(decisions)
        self.changes[experiment].add_new(
            [row for row in decisions if row.stands_in_for is None and not row.unconfirmed]
        )

    def add_columns(self, experiment: int, decisions: bulk.Columns) -> None:
        """Adds decisions by column. They must have no budget, and nothing here may name them."""
        self._new_columns.append((experiment, decisions))

    def count_decisions(self) -> int:
        return len(self._new_rows) + sum(len(own["id"]) for _, own in self._new_columns)

    def update(self, decision: Decision) -> None:
        if decision.budget_key is not None:
            self.charges.add([self.decisions[decision.id]], sign=-1)
            self.charges.add([decision])
        self.decisions[decision.id] = self.updated[decision.id] = decision

    def events_of(self, row: Decision, most: int | None = None) -> list[RewardEvent]:
        """The decision's logged events, or the latest `most` of them, oldest first."""
        wanted = log.event_ids([row], most)
        if not all(id in self._events for id in wanted):
            # One query for all that are locked, since a batch's other items will ask too.
            missing = (
                set(log.event_ids([row, *self.decisions.values()], most)) - self._events.keys()
            )
            self._events |= log.find_events(self.connection, missing)
        return [self._events[id] for id in wanted]

    def log_event(
        self,
        row: Decision,
        value: float,
        status: str,
        metric: str | None = None,
        reason: str | None = None,
        at: int | None = None,
    ) -> Decision:
        """Adds to the decision's events, and returns it with their new count."""
        number = row.reward_events or 0
        id = ids.for_reward(row.id, number)
        self._events[id] = RewardEvent(id, self.now, value, status, reason, metric, at)
        self._new_events.append(self._events[id])
        return row._replace(reward_events=number + 1)

    def restate(self, event: RewardEvent) -> None:
        """Changes the status of an event from an earlier commit."""
        self._events[event.id] = event
        self._restated.append(event)

    def add_receipt(self, id: bytes, fingerprint: bytes, answer: object) -> None:
        receipt = self.receipts[id] = Receipt(id, self.now, fingerprint, orjson.dumps(answer))
        self._new_receipts.append(receipt)

    def assign(self, subject: bytes, decisions: list[Decision], sticky: bool) -> None:
        """Gives a subject any stand-ins, then drawn decisions, which date the assignment."""
        joined = b"".join([row.id for row in decisions])
        assignment = Assignment(subject, decisions[-1].created_at, joined)
        for decision in decisions:
            self.decisions[decision.id] = decision
        if sticky:
            self.claim(assignment)
            return
        for name in self._people.get(subject) or [subject]:
            own = assignment if name == subject else assignment._replace(id=name)
            self.assignments[name] = self._latest[name] = own
            self._claimed.rows.pop(name, None)  # one statement cannot write a row twice

    def claim(self, assignment: Assignment) -> None:
        """Stores a sticky assignment under each of the person's names: see `Claims`."""
        for subject in self._people.get(assignment.id) or [assignment.id]:
            own = assignment if subject == assignment.id else assignment._replace(id=subject)
            self._claimed.add(subject, own, self.assignments)

    def write(self, repeats: Repeats | None = None) -> None:
        connection = self.connection
        messages = [(key, plain_message(own)) for key, own in self._new_columns]
        messages += [(key, changes.message()) for key, changes in self.changes.items() if changes]
        new = self._new_rows
        if self.moved or self.seen:  # a subject's second call can change a row not yet stored
            new = [self.updated.pop(row.id, row) for row in new]
        new = [
            row._replace(features=None) if row.features == UNREAD_FEATURES else row for row in new
        ]
        with bulk.together(connection):
            new = repeats.shorten(connection, new, self.now) if repeats else new
            log.add_receipts(connection, self._new_receipts)
            log.claim_assignments(connection, self._claimed.rows.values(), self._claimed.replaced)
            log.claim_units(
                connection, self._claimed_units.rows.values(), self._claimed_units.replaced
            )
            log.overwrite_assignments(connection, self._latest.values())
            for columns in bulk.joined(own for _, own in self._new_columns):
                log.add_decision_columns(connection, columns)
            log.add_decisions(connection, new)
            log.save_outcomes(connection, self.updated.values())
            log.add_reward_events(connection, self._new_events)
            log.save_statuses(connection, self._restated)
            log.save_blocks(connection, self._saved_blocks.values())
            learning.post(connection, messages, self.now)
            if self.charges:
                budgets.post(connection, self.charges.entries())
