"""Fields of many rows as sparse columns. Fitting and serving both read their input here."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from typing import Any
from zlib import crc32

import numpy as np
import orjson

from armful.bandits.features.fields import Fields, Kind, read_column, read_fields
from armful.bandits.types import Array

MAX_DIMENSIONS = 128
"""A longer vector is folded to this length with random signs, which keeps its dot products."""
CROWD = 10
"""A text that this many people have sent is taken to be no one's own."""

FieldName = tuple[str, Kind]


@dataclass(frozen=True)
class Entries:
    """The non-zero entries of a sparse matrix, each (e,), in the order of their rows."""

    rows: Array
    keys: Array
    """32 bits that name the column: the hash of a category or word, or an index in a vector."""
    values: Array

    @classmethod
    def of_keys(cls, keys: Array) -> "Entries":
        """A single 1 in each row."""
        return cls(np.arange(len(keys)), keys.astype(np.uint32), np.ones(len(keys)))

    @classmethod
    def joined(cls, parts: Sequence["Entries"]) -> "Entries":
        if len(parts) == 1:
            whole = parts[0]
        else:
            whole = cls(
                np.concatenate([part.rows for part in parts]),
                np.concatenate([part.keys for part in parts]),
                np.concatenate([part.values for part in parts]),
            )
        if (whole.rows[1:] >= whole.rows[:-1]).all():
            return whole
        return whole[np.argsort(whole.rows, kind="stable")]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Array) -> "Entries":
        return Entries(self.rows[index], self.keys[index], self.values[index])

    def starts(self, rows: int) -> Array:
        """(rows + 1,): where each row's entries begin."""
        starts = np.zeros(rows + 1, np.intp)
        np.cumsum(np.bincount(self.rows, minlength=rows), out=starts[1:])
        return starts


def spans(starts: Array, rows: Array) -> tuple[Array, Array]:
    """Every entry of each of `rows`, as an index into `rows` and an index into the entries."""
    first = starts[rows]
    counts = starts[rows + 1] - first
    which = np.repeat(np.arange(len(rows)), counts)
    return which, np.arange(len(which)) + (first + counts - counts.cumsum())[which]


def compact(numbers: Array, size: int) -> tuple[Array, Array]:
    """Renumber `numbers`, which are below `size`, from 0 without gaps. Also gives the old ones."""
    if size > 8 * len(numbers):  # otherwise marking them is quicker than sorting
        used, numbers = np.unique(numbers, return_inverse=True)
        return numbers, used
    present = np.zeros(size, bool)
    present[numbers] = True
    used = np.flatnonzero(present)
    if len(used) == size:
        return numbers.astype(np.intp, copy=False), used
    new = np.empty(size, np.intp)
    new[used] = np.arange(len(used))
    return new[numbers], used


def overlaps(left: Entries, right: Entries, rows: int) -> Array:
    """(rows,): the dot product in each row, so what two sets share or how two vectors agree."""
    places = [side.rows.astype(np.int64) << 32 | side.keys for side in (left, right)]
    _, a, b = np.intersect1d(places[0], places[1], return_indices=True)
    return np.bincount(left.rows[a], left.values[a] * right.values[b], rows)


def look_up(keys: Array, values: Array, wanted: Array) -> Array:
    """The `values` (..., L) at each of `wanted` among the ordered `keys` (L,), or 0."""
    if not len(keys):
        return np.zeros((*values.shape[:-1], len(wanted)))
    index = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.asarray(values.take(index, axis=-1) * (keys[index] == wanted))


@lru_cache(maxsize=1 << 14)
def key_of(text: str | int) -> int:
    """A hash that is the same in every process. A number is a text that is already hashed."""
    return text if isinstance(text, int) else crc32(text.encode(errors="surrogatepass"))


def keys_of(texts: Iterable[str]) -> Array:
    texts = list(texts)
    try:  # twice as quick, for all but texts that are hashed already or broken
        return np.fromiter(map(crc32, map(str.encode, texts)), np.uint32, len(texts))
    except (TypeError, UnicodeError):
        return np.fromiter(map(key_of, texts), np.uint32, len(texts))


class Hashed(bytes):
    """A row's fields as JSON, with texts replaced by their keys. A fit needs no more."""

    @classmethod
    def of_each(cls, raws: Sequence[Any], people: Sequence[str | None]) -> list["Hashed"]:
        """A text that `CROWD` of these people share is no one's own, and stays for the report."""
        rows, senders = list(map(fields_of, raws)), defaultdict(set)
        for fields, person in zip(rows, people, strict=True):
            for (_, kind), value in fields.items() if person else ():
                for text in {"category": [value], "set": value, "words": value}.get(kind, ()):
                    senders[text].add(person)

        def unless_common(text: str) -> str | int:
            return text if len(senders[text]) >= CROWD else key_of(text)

        def hidden(value: Any, kind: Kind) -> Any:
            if kind == "category":
                return unless_common(value)
            if kind in ("set", "words"):
                return list(map(unless_common, value))
            return _folded(value).tolist() if kind == "vector" else value

        hashed = ([(*name, hidden(v, name[1])) for name, v in own.items()] for own in rows)
        return [cls(orjson.dumps(own)) for own in hashed]


def fields_of(raw: Any, cut: set[str] | None = None) -> Fields:
    """Like `read_fields`, for a row that is raw, JSON in bytes, or `Hashed`."""
    if isinstance(raw, Hashed):
        return {(name, kind): value for name, kind, value in orjson.loads(bytes(raw))}
    return read_fields(orjson.loads(raw) if isinstance(raw, bytes) else raw, cut)


def gather(
    rows: Iterable[tuple[int, Fields]], wanted: Container[FieldName] | None = None
) -> dict[FieldName, Entries]:
    """Turn numbered rows of fields into the entries of each field."""
    found: dict[FieldName, tuple[list[int], list[Any]]] = {}
    for row, fields in rows:
        for field, value in fields.items():
            if field in found:
                numbers, values = found[field]
                numbers.append(row)
                values.append(value)
            elif wanted is None or field in wanted:
                found[field] = [row], [value]
    return {
        field: _entries(field[1], np.array(numbers), values)
        for field, (numbers, values) in found.items()
    }


def read_wanted(raws: Sequence[Any], wanted: Collection[FieldName]) -> dict[FieldName, Entries]:
    """What `gather` gives for these raw rows, with no more reading than the wanted fields need."""
    fields = {}
    for name, kind in wanted:
        if (values := read_column(raws, name, kind)) is not None:
            fields[name, kind] = _entries(kind, np.arange(len(raws)), values)
    if rest := {field for field in wanted if field not in fields}:
        heads = {name[:end] for name, _ in rest for end, c in enumerate(f"{name}.") if c == "."}
        trimmed = (
            {key: raw[key] for key in raw if key in heads} if isinstance(raw, dict) else raw
            for raw in raws
        )
        fields |= gather(enumerate(map(read_fields, trimmed)), rest)
    return fields


def _entries(kind: Kind, rows: Array, values: list[Any]) -> Entries:
    if kind == "number":
        return Entries(rows, np.zeros(len(rows), np.uint32), np.array(values, float))
    if kind == "category":
        return Entries(rows, keys_of(values), np.ones(len(rows)))
    if kind == "vector":
        vectors = [_folded(vector) for vector in values]
        sizes = np.fromiter(map(len, vectors), np.intp)
        indices = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
        return Entries(np.repeat(rows, sizes), indices.astype(np.uint32), np.concatenate(vectors))
    # At unit length, a long text has no more say than a short one.
    sizes = np.fromiter(map(len, values), np.intp)
    keys = keys_of(chain.from_iterable(values))
    return Entries(np.repeat(rows, sizes), keys, np.repeat(sizes**-0.5, sizes))


def _folded(vector: list[float]) -> Array:
    entries = np.clip(vector, -1e100, 1e100)  # so that squares stay finite
    if len(entries) <= MAX_DIMENSIONS:
        return entries
    indices = np.arange(len(entries))
    return np.bincount(indices % MAX_DIMENSIONS, entries * _signs()[indices % len(_signs())])


@cache
def _signs() -> Array:
    # The raw stream, because numpy does not promise to keep the others the same between versions.
    return np.where(np.random.PCG64(0).random_raw(1 << 14) & np.uint64(1), 1.0, -1.0)
