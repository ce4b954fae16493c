"""Stores once the long texts that many decisions repeat: lists of candidates, and their features.

Such a text is kept in the table `repeats`, under its hash, and a decision holds that hash as a JSON
string in its place. No list or set of features is itself a string, so a reader can tell the two
apart.

An erasure blanks a person's decisions, and cannot tell who else uses a repeated text. So features
are shared only once many different subjects have sent them, and until then stay in each decision.
"""

import hashlib
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
from sqlalchemy import Connection

from armful.storage import bulk, ids
from armful.storage.records import Decision, Repeat
from armful.storage.tables import repeats

LISTS = "candidates", "candidate_values"
COLUMNS = *LISTS, "candidate_features"
SHORT = 100
"""A column with no more characters than this stays as it is."""
REFERENCE_BYTES = 14
"""A hash in Base64, between quotes."""
FEW_SUBJECTS = 16
RENEWAL = 3_600_000_000
"""A text that is in use has its `used_at` renewed after this many microseconds, for retention."""
MOST_TEXTS, MOST_CHARACTERS = 200_000, 8 << 20


class Repeats:
    """What one writer remembers of the texts that it has met. It forgets them when it is full."""

    def __init__(self) -> None:
        self._senders: dict[bytes, int] = {}  # by a text's id, a bit for each hash of a sender
        # By an experiment's prefix and then by a text, what stands in its place.
        self._stored: defaultdict[bytes, dict[bytes, bytes]] = defaultdict(dict)
        self._characters = self._since = 0

    def shorten(self, connection: Connection, rows: list[Decision], now: int) -> list[Decision]:
        """Stores the texts that `rows` repeat, and returns the rows with hashes in their place."""
        is_full = len(self._senders) > MOST_TEXTS or self._characters > MOST_CHARACTERS
        if is_full or abs(now - self._since) > RENEWAL:
            self._forget()
            self._since = now
        new: dict[bytes, str] = {}
        rows = [self._row(row, new) if row.candidates else row for row in rows]
        own = [Repeat(id, now, text) for id, text in sorted(new.items())]
        bulk.insert(connection, repeats, own, replace=True)
        return rows

    @contextmanager
    def unless_it_fails(self) -> Iterator[None]:
        """Goes around a transaction, since what that stored is gone if it is rolled back."""
        try:
            yield
        except BaseException:
            self._forget()
            raise

    def _forget(self) -> None:
        """Each text will be stored again before it is used."""
        self._stored, self._characters = defaultdict(dict), 0
        if len(self._senders) > MOST_TEXTS:
            self._senders = {}

    def _row(self, row: Decision, new: dict[bytes, str]) -> Decision:
        long = [name for name in COLUMNS if len(getattr(row, name) or "") > SHORT]
        changes: dict[str, Any] = {name: self._column(row, name, new) for name in long}
        return row._replace(**changes) if long else row

    def _column(self, row: Decision, name: str, new: dict[bytes, str]) -> str:
        text, prefix = getattr(row, name), ids.prefix(ids.experiment_of(row.id))
        if name in LISTS:
            parts, sender, fewest = [text.encode()], hash(row.id), 2
        else:
            parts = list(map(orjson.dumps, orjson.loads(text)))
            sender, fewest = hash(row.subject or row.id), FEW_SUBJECTS
        stored = self._stored[prefix]
        for part in set(parts).difference(stored):
            if len(part) <= REFERENCE_BYTES:
                continue
            id = prefix + hashlib.blake2b(part, digest_size=9).digest()
            senders = self._senders[id] = self._senders.get(id, 0) | 1 << sender % 61
            if senders.bit_count() >= fewest:
                stored[part], new[id] = b'"%s"' % b64encode(id[len(prefix) :]), part.decode()
                self._characters += len(part)
        short = b",".join(map(stored.get, parts, parts)).decode()
        return short if name in LISTS else f"[{short}]"


def in_full(
    connection: Connection, experiment: int, name: str, column: Sequence[str | None]
) -> list[str | None]:
    """The values of one of the `COLUMNS`, with each hash replaced by its text."""
    parsed = {text: orjson.loads(text) for text in set(column) if text}
    lists = {text: [own] if name in LISTS else own for text, own in parsed.items()}
    wanted = {each for own in lists.values() for each in own if isinstance(each, str)}
    found = _texts(connection, experiment, wanted)
    whole: dict[str | None, str] = {}
    for text, own in lists.items() if wanted else ():
        filled = [found.get(each) if isinstance(each, str) else each for each in own]
        whole[text] = orjson.dumps(filled[0] if name in LISTS else filled).decode()
    return [whole.get(text, text) for text in column]


def _texts(connection: Connection, experiment: int, hashes: Iterable[str]) -> dict[str, Any]:
    wanted = {ids.prefix(experiment) + b64decode(each): each for each in hashes}
    rows = bulk.find(connection, repeats, Repeat, wanted)
    return {wanted[id]: orjson.Fragment(row.text) for id, row in rows.items()}
