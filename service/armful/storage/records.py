"""The one description of what is stored: a record for each table, with a field for each column.

A field's type gives its column's type, and whether it may be NULL. The marks beside the type say
the rest. `tables` builds the schema from them, and the inbox, erasure and the log's views ask
`marked` which of a decision's columns are theirs. Nothing depends on the order of the fields.

Times are microseconds since 1970. The tables that grow with traffic are keyed by a binary `id` that
starts with the experiment's key (see `ids`). They have no foreign keys, so that deleting an
experiment takes a moment and its rows can be swept away later.
"""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from math import nan
from typing import Annotated, Any, NamedTuple, get_type_hints

import orjson

from armful.bandits.events import Call
from armful.storage.ids import DECISION_BYTES


class Mark(Enum):
    KEY = auto()
    """The primary key, or a part of it."""
    SERIAL = auto()
    """The primary key, which the database counts up."""
    INDEXED = auto()
    NAME = auto()
    """Unique, and set to NULL to free it for another row."""
    SHORT = auto()
    """An integer of 16 bits in place of 32."""
    LONG = auto()
    """An integer of 64 bits."""
    JSON = auto()
    OUTCOME = auto()
    """It may change after the decision is stored."""
    PERSONAL = auto()
    """It may tell of the subject, so an erasure rewrites it."""
    SHOWN = auto()
    """The API's view of the log has it as it is, under the same name."""


KEY, SERIAL, INDEXED, NAME = Mark.KEY, Mark.SERIAL, Mark.INDEXED, Mark.NAME
SHORT, LONG, JSON = Mark.SHORT, Mark.LONG, Mark.JSON
OUTCOME, PERSONAL, SHOWN = Mark.OUTCOME, Mark.PERSONAL, Mark.SHOWN


class Learned(NamedTuple):
    """Marks a column that inbox messages carry. It fills the field of `Events` with its name."""

    blank: float = nan
    """What stands for NULL in an array of numbers. An integer makes it an array of integers."""


Id = Annotated[bytes, KEY]
Time = Annotated[int, LONG]
Owner = Annotated[int, INDEXED]
"""The key of the experiment that a row belongs to."""


class Decision(NamedTuple):
    """A row of the log. A `Call` mark sets that flag in `Events` where the column is not NULL."""

    id: Id
    created_at: Annotated[Time, Learned()]
    arm: Annotated[str, Learned()]
    slot: Annotated[int, Learned(0)]
    probability: Annotated[float | None, Learned()]
    distribution: Annotated[bytes | None, Learned()] = None  # little-endian float32, by slot
    position: Annotated[int | None, SHORT, Learned(0)] = None
    shuffled: Annotated[int | None, SHORT, Learned(0)] = None
    """The length of the slate, if its order was random."""
    partner: Annotated[int | None, Learned(-1)] = None
    block: Annotated[int | None, SHOWN, Call.IN_BLOCK] = None  # counted from 1 in each stratum
    stands_in_for: bytes | None = None  # the decision that counts in this one's place

    subject: Annotated[str | None, PERSONAL] = None
    context: Annotated[str | None, JSON, PERSONAL, SHOWN, Learned()] = None
    features: Annotated[str | None, JSON, PERSONAL, SHOWN, Learned()] = None
    # These three may hold hashes in place of repeated texts. `repeats.in_full` reads them.
    candidates: Annotated[str | None, JSON, SHOWN, Call.CANDIDATES] = None
    candidate_values: Annotated[str | None, JSON, SHOWN] = None
    candidate_features: Annotated[str | None, JSON, PERSONAL, SHOWN] = None
    value: Annotated[float | None, Learned()] = None  # what the arm was worth on that call
    value_given: Annotated[bool | None, Call.CANDIDATES] = None
    """Whether the call gave the value, so that the arm's own does not apply."""
    item: Annotated[str | None, JSON, PERSONAL, SHOWN, Learned()] = None
    price: Annotated[float | None, Learned()] = None  # the quote, if it is not the arm's own price
    deferred: Annotated[bool | None, Call.DEFERRED] = None

    held_out: Annotated[bool | None, Learned()] = None
    holdout: Annotated[float | None, Learned()] = None  # the share held out on that call
    baseline: Annotated[str | None, SHOWN, Call.BASELINE] = None
    """What the caller's own logic would have shown."""
    agreement: Annotated[float | None, SHOWN, Learned()] = None
    """The policy's own chance of what the holdout gets."""
    cluster: Annotated[int | None, SHORT, Learned(-1)] = None
    """A hash of the subject, which outlasts their erasure."""

    group_name: Annotated[str | None, PERSONAL] = None  # `group` is a word of SQL
    group_key: Annotated[int | None, LONG, Learned(-1)] = None  # see `ids.group_key`
    period: Annotated[int | None, LONG, Learned()] = None  # its start
    washout: Annotated[bool | None, Call.WASHOUT] = None

    budget: Annotated[str | None, SHOWN] = None
    budget_key: Annotated[int | None, Call.CANDIDATES] = None
    """It tells the budget from a later one with its id. 0 if only other candidates had a budget."""
    unopposed: Annotated[bool | None, Call.UNOPPOSED] = None
    compared_at: Annotated[float | None, Learned()] = None  # in seconds

    import_id: Annotated[int | None, LONG, Learned(-1)] = None
    repeat: Annotated[int | None, LONG] = None
    """An imported row stands for this many decisions that are alike."""

    reward: Annotated[float | None, OUTCOME, Learned(0.0)] = None
    reward_value: Annotated[float | None, OUTCOME] = None
    """The value of the stand-in under which the reward was earned."""
    observation: Annotated[str | None, OUTCOME, JSON, SHOWN, Learned()] = None
    delay: Annotated[float | None, OUTCOME, Learned(0.0)] = None
    metrics: Annotated[str | None, OUTCOME, JSON, SHOWN, Call.HAS_METRICS] = None  # totals by name
    denominators: Annotated[str | None, OUTCOME, JSON] = None  # see `ratio_denominators`
    lags: Annotated[str | None, OUTCOME, JSON] = None  # see `delivery_lags`
    reward_events: Annotated[int | None, OUTCOME] = None
    late_events: Annotated[int | None, OUTCOME] = None
    overdue: Annotated[str | None, OUTCOME, JSON] = None  # see `overdue_delays`
    moved: Annotated[bool | None, OUTCOME] = None
    """Whether a stand-in was shown while this decision could still be rewarded."""
    unconfirmed: Annotated[bool | None, OUTCOME] = None
    void: Annotated[bool | None, OUTCOME] = None
    void_reason: Annotated[str | None, OUTCOME, PERSONAL, SHOWN] = None

    @property
    def counts(self) -> bool:
        """Whether learning and reports take it in."""
        return not (self.void or self.unconfirmed or self.stands_in_for)

    def overdue_delays(self) -> dict[str | None, float]:
        """For the reward (None) and each metric, the seconds until its first uncounted event."""
        return _by_outcome(self.overdue)

    def delivery_lags(self) -> dict[str | None, float]:
        """For each outcome with an event that was delivered slowly, the most seconds it took."""
        return _by_outcome(self.lags)

    def metric_totals(self) -> dict[str, float]:
        return orjson.loads(self.metrics) if self.metrics else {}

    def ratio_denominators(self) -> dict[str | None, float]:
        """For the reward (None) and each metric that is a ratio, what its total is divided by."""
        return _by_outcome(self.denominators)


def item_id(item: str | None) -> str | None:
    """The id in a decision's `item`."""
    return orjson.loads(item)["id"] if item else None


def _by_outcome(text: str | None) -> dict[str | None, float]:
    return dict(orjson.loads(text)) if text else {}


def outcomes_text(numbers: Mapping[str | None, float]) -> str | None:
    """The stored form of a number for each outcome: a list of pairs, since None is no JSON key."""
    return orjson.dumps(list(numbers.items())).decode() if numbers else None


class RewardEvent(NamedTuple):
    id: Id  # the decision's id, then a serial number
    created_at: Time
    value: float
    status: str
    reason: str | None = None  # for an amendment
    metric: str | None = None  # None for the reward
    at: Annotated[int | None, LONG] = None  # when it happened, if the caller said

    @property
    def time(self) -> int:
        """When it happened."""
        return self.created_at if self.at is None else self.at


class Assignment(NamedTuple):
    """The decisions that a subject was last given."""

    id: Id
    created_at: Time
    decisions: bytes  # ids: any stand-ins, then the drawn ones

    @property
    def newest(self) -> bytes:
        """The id of the last decision that was drawn."""
        return self.decisions[-DECISION_BYTES:]


class Repeat(NamedTuple):
    """A long text that many decisions hold. See `repeats`."""

    id: Id  # made from its hash
    used_at: Time
    text: str


class UnitDraws(NamedTuple):
    """What has been drawn for a group or a period, which all its calls share."""

    id: Id
    draws: bytes  # see `live.serving.units`


class Layer(NamedTuple):
    """Which places of a layer's hash each of its experiments holds."""

    name: Annotated[str, KEY]
    holdings: str  # see `live.management.layers`


class OpenBlock(NamedTuple):
    """The open block of a stratum, or under the bare key how many subjects blocks have taken."""

    id: Id
    number: int = 0
    taken: str = "[]"  # the slots that this block has given out


class Receipt(NamedTuple):
    id: Id  # made from an idempotency key
    created_at: Time
    fingerprint: bytes
    answer: bytes


class KeptRow(NamedTuple):
    """A pruned decision that is still in `auto`'s sample, with every text in it hashed."""

    id: Id  # the decision's
    context: str | None
    arm: str
    features: str | None
    position: Annotated[int | None, SHORT]
    person: Annotated[bytes | None, INDEXED]  # a hash of the subject, for erasure


class ExperimentRow(NamedTuple):
    key: Annotated[int, SERIAL]
    id: Annotated[str, NAME]  # NULL once it is deleted, and queries pass over such rows
    definition: str
    created_as: str  # so that repeating the creation stays harmless
    created_at: Time
    revision: int  # of the definition
    version: Annotated[int, LONG]  # of the state
    pruned_before: Annotated[int | None, LONG]
    deleted_at: Annotated[int | None, LONG]


class Change(NamedTuple):
    id: Annotated[int, SERIAL, LONG]
    experiment: Owner
    created_at: Time
    author: str | None  # a key's name
    before: str  # the fields that changed, as JSON
    after: str


class StoredArrays(NamedTuple):
    """A checkpoint, or an archive: what the decisions that retention has pruned had taught."""

    experiment: Annotated[int, KEY]
    format: int
    arrays: bytes


class InboxRow(NamedTuple):
    experiment: Owner
    created_at: Time
    changes: bytes
    id: Annotated[int | None, SERIAL, LONG] = None


class BudgetRow(NamedTuple):
    key: Annotated[int, SERIAL]
    id: Annotated[str, NAME]
    amount: float
    period_seconds: float
    timezone: str
    charge: str
    created_at: Time
    revision: int = 1
    changed_start: float = 0.0  # in seconds, the period in which it was last changed
    changed_end: float = 0.0


class ChargesRow(NamedTuple):
    """What one commit has charged to budgets."""

    entries: bytes
    id: Annotated[int | None, SERIAL, LONG] = None


class SpendingRow(NamedTuple):
    """The sums of the charges that have left the journal. The table has just this row."""

    version: Annotated[int, KEY, LONG]
    arrays: bytes | None


class AliasRow(NamedTuple):
    """Two names of one person, so that an erasure reaches what they did before they logged in."""

    subject: Annotated[str, KEY]
    previous: Annotated[str, KEY, INDEXED]
    created_at: Time


class Listener(NamedTuple):
    """An experiment that names a metric, so that an event finds it on any replica."""

    metric: Annotated[str, KEY]
    experiment: Annotated[int, KEY]


class Standing(NamedTuple):
    """What the latest look at an experiment found, for /metrics and for its webhook."""

    experiment: Annotated[int, KEY]
    secret: str  # signs its webhook's messages
    findings: str = "{}"
    head: Annotated[int, LONG] = -1  # the revision plus the version that were seen
    earliest: Time = 0  # for the next look, if the head has moved
    latest: Time = 0  # for the next look in any case


class Message(NamedTuple):
    """A webhook's message, in the outbox."""

    id: Annotated[str, KEY]
    experiment: Owner
    created_at: Time
    body: str
    attempts: int
    due_at: Annotated[int | None, LONG, INDEXED]  # None once it is delivered, or given up
    error: str | None = None  # of the last attempt


class Import(NamedTuple):
    id: Annotated[int, KEY, LONG]
    experiment: Owner
    created_at: Time
    decisions: Annotated[int, LONG]
    fingerprint: bytes | None  # hashes by which its file is known. None once undone
    kept_until: Time  # retention spares its rows until then
    pruned: bool | None = None  # retention has removed some, so it cannot be undone


class UnfinishedImport(NamedTuple):
    """It hides the import's decisions. Finishing deletes this row, and undoing puts it back."""

    id: Annotated[int, KEY, LONG]
    experiment: int
    seen_at: Time


class Erasure(NamedTuple):
    id: Annotated[str, KEY]
    created_at: Time
    names: str | None  # the subject and their aliases. None once it is done
    experiments: str = "[]"  # the keys of those whose states must follow
    decisions: Annotated[int, LONG] = 0  # how many have been erased
    seen_at: Time = 0  # by the replica that is at work on it


class JobRow(NamedTuple):
    id: Annotated[str, KEY]
    state: str
    progress: float
    outcome: str | None
    created_at: Time
    seen_at: Time


def marks_of(record: type[NamedTuple]) -> dict[str, tuple[object, ...]]:
    hints = get_type_hints(record, include_extras=True)
    return {name: getattr(hint, "__metadata__", ()) for name, hint in hints.items()}


def marked(mark: Mark | type) -> dict[str, Any]:
    """The columns of a decision that have this mark, or one of this class, each with its mark."""
    return {
        name: own
        for name, marks in marks_of(Decision).items()
        for own in marks
        if mark in (own, type(own))
    }


def columns_of(rows: Sequence[NamedTuple]) -> dict[str, Sequence[Any]]:
    """One or more records by column, without the columns that are None in all of them."""
    count = len(rows)
    return {
        name: values
        for name, values in zip(rows[0]._fields, zip(*rows, strict=True), strict=True)
        if values[0] is not None or values.count(None) < count
    }
