"""Shares a model's slots among fields, so that one with endless values leaves some for the rest."""

from collections import Counter
from collections.abc import Iterable

from armful import limits
from armful.bandits.features.flat import PRESENT, field_of
from armful.bandits.features.slots import Key

GREED = 3
"""A field gets another slot only while it holds fewer than this many times the free ones."""
NO_ROOM = "the model has no room for more"


class Room:
    """Slots are never given back, so what is refused once is refused for good. A reward therefore
    never gets a slot that its decision lacked."""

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
