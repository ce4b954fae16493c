"""The columns of an encoded row, which are called slots: what each holds, and what gets one.

A model has room for only so many. `Room` shares them among the fields, so that one with endless
values leaves some for the rest. `Growth` gives them to what is new in some rows, and `Dropped`
remembers what got none, for the report to warn of.
"""

import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence

from armful import limits
from armful.bandits.features.flat import PRESENT, field_of, flatten
from armful.bandits.features.pseudonyms import PSEUDONYM, hide, hide_name
from armful.bandits.features.ranges import Range, place, rounded
from armful.bandits.state import Stateful, from_json_array, to_json_array
from armful.bandits.types import Array, RawFeatures

Key = tuple[str, str | int, str]
"""What a slot holds: its kind, the feature's name or index, and a category's value or a range.
A model's own keys have pseudonyms for names and values."""

INTERCEPT: Key = ("intercept", "", "")
VECTOR = -1
"""Names a vector as a whole, whose entries are present or absent together."""
BLANK = -1
"""The source of a new slot that was zero in every earlier row."""


def hidden(key: Key) -> Key:
    """The key that a model has for one with plain text."""
    kind, name, value = key
    own = hide_name(name) if isinstance(name, str) else name
    return kind, own, hide(value) if kind == "category" else value


def label(key: Key) -> str:
    """What a slot holds, for people."""
    kind, name, value = key
    if not isinstance(name, str):
        name = "the vector" if name == VECTOR else f"[{name}]"
    if kind == "present":
        return f"{name} is around {float(value):.3g}" if value else f"{name} is present"
    if value == PRESENT and (field := field_of(name)) != name:
        return f"{field} has {name[len(field) + 1 : -1]}"
    return {"number": name, "category": f"{name}={value}"}.get(kind, kind)


def whole_of(name: str | int) -> str | int:
    """What is present or absent along with this number."""
    return VECTOR if isinstance(name, int) else name


GREED = 3
"""A field gets another slot only while it holds fewer than this many times the free ones."""
NO_ROOM = "the model has no room for more"


class Room:
    """Decides what may have a slot. Slots are never given back, so what is refused once is refused
    for good, and a reward never gets a slot that its decision lacked."""

    def __init__(self, keys: Iterable[Key]) -> None:
        self._held: Counter[str] = Counter()
        self._values: Counter[tuple[str, int]] = Counter()
        for key in keys:
            self.take(key)

    def refusal(self, key: Key, free: int) -> str | None:
        """Why `key` cannot have one of the `free` slots, or None if it can."""
        if (quota := _quota(key)) and self._values[quota] >= quota[1]:
            return f"only the first {quota[1]} are learned"
        if free <= 0 or any(self._held[owner] >= GREED * free for owner in self._owners(key)):
            return NO_ROOM
        return None

    def take(self, key: Key) -> None:
        self._held.update(self._owners(key))
        if quota := _quota(key):
            self._values[quota] += 1

    def _owners(self, key: Key) -> list[str]:
        """A field, and for its first slot the object around it, whose names may be ids too."""
        kind, name, _ = key
        if kind == "present" or not isinstance(name, str):
            return []
        field = field_of(name)
        parent, dot, _ = field.rpartition(".")
        return [field, parent + dot] if dot and not self._held[field] else [field]


def _quota(key: Key) -> tuple[str, int] | None:
    """The field whose values `key` counts among, and how many of them get a slot."""
    kind, name, value = key
    if kind != "category" or not isinstance(name, str):
        return None
    if value == PRESENT and (field := field_of(name)) != name:
        return field, limits.SET_MEMBERS
    return name, limits.CATEGORY_VALUES


class Growth:
    """One pass of `Encoder.extend`. It changes `slots`, `texts`, `ranges` and `room` in place."""

    def __init__(
        self,
        slots: dict[Key, int],
        texts: dict[str, str],
        ranges: dict[str | int, list[Range]],
        room: Room,
        verbatim: Container[str],
        capacity: int,
        first_row: bool,
    ) -> None:
        self.slots, self.texts, self.ranges, self.room = slots, texts, ranges, room
        self.verbatim, self.capacity, self.first_row = verbatim, capacity, first_row
        self.sources = list(range(len(slots)))
        self.shifts: dict[int, Array | float] = {}
        self.lost: dict[str, str] = {}
        self._name: str | None = None  # in plain text, of what is being read, unless it is a vector
        self.numbers = {whole_of(name) for kind, name, _ in self.slots if kind == "number"}
        self.always_present = {n for n in self.numbers if ("present", n, "") not in self.slots}

    def add(self, key: Key, source: int = BLANK, shift: Array | float = 0.0) -> bool:
        kind = key[0]
        if refusal := self.room.refusal(key, self.capacity - len(self.slots)):
            if kind != "present":
                self._lose("new values of {}" if kind == "category" else "{}", refusal)
            return False
        self.room.take(key)
        self.shifts[len(self.slots)] = shift
        self.slots[key] = len(self.slots)
        self.sources.append(source)
        return True

    def see(self, raw: RawFeatures) -> dict[str, str]:
        """Returns the fields that lost something, each with a phrase that says so."""
        cut: set[str] = set()
        row, self.lost, self._name = flatten(raw, cut, self.verbatim), {}, None
        present: set[str | int] = set()
        if isinstance(row, list):
            if row:
                present.add(VECTOR)
                self._see_vector(row)
        elif row:
            for text, value in row.items():
                name, self._name = hide_name(text), text
                if isinstance(value, str):
                    if (key := ("category", name, hide(value))) in self.slots or self.add(key):
                        self.texts[name], self.texts[key[2]] = text, value
                elif value is not None:
                    present.add(name)
                    if name not in self.numbers:
                        self._add_numbers(name, [(name, value)])
                    else:
                        self._see_number(name, value)
                    if name in self.numbers:
                        self.texts[name] = text
        if not self.always_present <= present:
            for absent in sorted(self.always_present - present, key=str):
                # Present in every row so far, so its past is a copy of the intercept's.
                self.add(("present", absent, ""), source=0)
            self.always_present &= present
        for text in sorted(cut):
            self._name = text
            self._lose("some of {}", "there is too much to read")
        self.first_row = False
        return self.lost

    def _see_vector(self, row: list[float]) -> None:
        if VECTOR not in self.numbers:
            self._add_numbers(VECTOR, list(enumerate(row)))
        for index, value in enumerate(row):
            if index not in self.ranges:
                self._lose("the end of {}", NO_ROOM)
                return
            self._see_number(index, value)

    def _see_number(self, name: str | int, value: float) -> None:
        ranges = self.ranges[name]
        if ranges[0].low <= value <= ranges[0].high:
            return
        part = place(ranges, float(value)).name
        if not part or (key := ("number", name, part)) in self.slots:
            return
        # It needs a second slot, which says when the number is in this range.
        if self.room.refusal(key, self.capacity - len(self.slots) - 1):
            self._lose("unusually large or small values of {}", NO_ROOM)
        else:
            self.add(key, shift=value)
            self.add(("present", name, part))

    def _add_numbers(self, whole: str | int, entries: Sequence[tuple[str | int, float]]) -> None:
        added = {
            name: [Range(rounded(first), rounded(first))]
            for name, first in entries
            if self.add(("number", name, ""), shift=first)
        }
        if not added:
            return
        self.ranges.update(added)
        self.numbers.add(whole)
        if self.first_row:
            self.always_present.add(whole)
        else:
            self.add(("present", whole, ""))

    def _lose(self, what: str, why: str) -> None:
        field = "the vector" if self._name is None else f"`{field_of(self._name)}`"
        self.lost.setdefault(field, f"{what.format(field)} ({why})")


RECENT_DECISIONS = 1_000
MOST_FIELDS = 32
_QUOTED = re.compile("(?<=`).*(?=`)", re.DOTALL)


class Dropped(Stateful):
    """The fields that a model has lately been unable to use. A field's name may be somebody's id,
    so only its pseudonym is stored."""

    stored = ()  # but `latest`, as the bytes of a JSON object

    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, str]] = {}

    def note(self, decision: float, phrases: Mapping[str, str]) -> None:
        """The `decision`-th decision lost some of these fields. Each has a phrase that says how."""
        for field, phrase in phrases.items():
            self._latest.pop(key := hide_name(field), None)
            self._latest[key] = decision, phrase
            if len(self._latest) > MOST_FIELDS:
                del self._latest[next(iter(self._latest))]

    def recent(self, decisions: float) -> list[str]:
        """The phrases that still apply, now that there have been so many `decisions`."""
        latest = sorted(self._latest.items())
        return [phrase for _, (at, phrase) in latest if decisions - at < RECENT_DECISIONS]

    def dump(self, prefix: str = "") -> dict[str, Array]:
        latest = {
            _hidden(key): (at, _QUOTED.sub(lambda name: _hidden(name[0]), phrase))
            for key, (at, phrase) in self._latest.items()
        }
        return {f"{prefix}latest": to_json_array(latest)}

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        if (latest := arrays.get(f"{prefix}latest")) is not None:
            self._latest = from_json_array(latest)


def _hidden(name: str) -> str:
    return name if PSEUDONYM.search(name) else hide_name(name)
