"""Recognises rows that an experiment already has, so that importing them again counts none twice.

An import leaves a fingerprint of hashes, which holds no text of its file. It tells three things:

- the same bytes, however they were packed and whatever options they were read with;
- the same first rows, as when a file has grown at its end;
- the same *groups*, in any order and format. A group is all the rows of one second, subject,
  context and item. Both files keep the groups whose hashes are smallest, so they sample the same
  ones: see Broder, "On the resemblance and containment of documents" (1997).

Single rows cannot be compared, since two honest files are full of the same `a,0`.
"""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from armful.bandits.types import Array
from armful.errors import Conflict
from armful.live.experiments.experiment import Experiment
from armful.live.runtime.clock import SECOND, rfc3339
from armful.offline.logs.names import DOCUMENTS
from armful.offline.logs.row import Batch, repeats_of
from armful.offline.logs.source import unpacked
from armful.storage import ids, imports, learning, log, scans
from armful.storage.database import Connection

STORED_GROUPS, HELD_GROUPS = 1_024, 65_536
"""A new file holds more, so that a short import is still found within a long file."""
SAME_SHARE = 0.75
"""Files overlap if this share of their groups agree. Late outcomes may have changed others."""
TELLING_DECISIONS = 20
"""Fewer than this may be alike by chance, if nothing sets them apart."""
MARKS = np.unique((1.1 ** np.arange(220)).astype(np.int64))
"""The numbers of rows at which a file's beginning is hashed."""
SAMPLED_PER_BATCH, MOST_SAMPLED = 20, 200
OUTCOME_TEXTS = "opponent", "feature", "position", "features", "observation"


class Groups(NamedTuple):
    """A file's groups of rows. Each field is (groups,), in the order of `key`."""

    key: Array
    time: Array
    """0 where the file has none."""
    content: Array
    """The sum of its decisions' hashes."""
    decisions: Array
    successes: Array

    def where(self, chosen: Array | slice) -> "Groups":
        return Groups(*(column[chosen] for column in self))


class Fingerprint:
    """A file's hashes. It is shown each batch, once the arms have their proper ids."""

    def __init__(self, experiment: Experiment) -> None:
        self._key, self._since = experiment.key, experiment.created_at
        self.digest, self.rows = b"", 0
        self.beginnings: list[int] = []
        self.groups = Groups(*(np.zeros(0, np.uint64) for _ in Groups._fields))
        self.own_ids: list[bytes] = []
        """A sample of the `decision_id`s that this experiment may have given."""
        self.own_times: list[tuple[int, str]] = []
        """A sample of the times that may be those of its live decisions, each with its arm."""
        self._running = np.zeros(1, np.uint64)

    def add(self, batch: Batch) -> None:
        size, repeats = len(batch["line"]), repeats_of(batch).astype(np.uint64)
        time, reward = (_numbers(batch, name) for name in ("time", "reward"))
        seconds, subject = np.maximum(time, 0).astype(np.uint64), _hashes(batch, "subject")
        key = _mixed(seconds, subject, _hashes(batch, "context"), _hashes(batch, "item"))
        amounts = (
            _numbers(batch, n).astype(np.float32).view(np.uint32) for n in ("reward", "price")
        )
        outcome = _mixed(*amounts, *(_hashes(batch, name) for name in OUTCOME_TEXTS))
        # A person and a moment name a decision, even if its outcome has been corrected.
        content = _mixed(_hashes(batch, "arm"), outcome * ((seconds == 0) | (subject == 0)))
        self._add_groups(Groups(key, seconds, content * repeats, repeats, repeats * (reward > 0)))

        numbers = np.arange(self.rows + 1, self.rows + size + 1)
        running = self._running + _mixed(numbers, key, content, repeats).cumsum()
        self.beginnings += running[np.isin(numbers, MARKS)].tolist()
        self._running, self.rows = running[-1:], self.rows + size
        self._add_own(batch, np.round(time * SECOND).astype(np.int64))

    def add_bytes(self, file: Path) -> None:
        digest = hashlib.sha256()
        with unpacked(file) as content:
            for chunk in iter(partial(content.read, 1 << 20), b""):
                digest.update(chunk.translate(None, b"\r\n\xef\xbb\xbf"))  # or a byte-order mark
        self.digest = digest.digest()

    def packed(self) -> bytes:
        arrays = self.groups.where(slice(STORED_GROUPS))._asdict()
        arrays["digest"] = np.frombuffer(self.digest, np.uint8)
        arrays["beginnings"] = np.array(self.beginnings, np.uint64)
        return learning.pack(arrays)

    def repeats(self, packed: bytes, decisions: int) -> bool:
        """Whether this file repeats rows of an earlier one, which had that many decisions."""
        earlier = learning.unpack(packed)
        if earlier["digest"].tobytes() == self.digest:
            return True
        last = min(len(earlier["beginnings"]), len(self.beginnings)) - 1
        is_telling = min(decisions, self.groups.decisions.sum()) >= TELLING_DECISIONS
        if is_telling and int(earlier["beginnings"][last]) == self.beginnings[last]:
            return True
        return _overlap(Groups(*(earlier[name] for name in Groups._fields)), self.groups)

    def _add_groups(self, rows: Groups) -> None:
        if len(self.groups.key) == HELD_GROUPS:
            rows = rows.where(rows.key <= self.groups.key[-1])
        both = Groups(*map(np.concatenate, zip(self.groups, rows, strict=True)))
        both = both.where(both.key.argsort(kind="stable"))
        starts = np.flatnonzero(np.r_[True, both.key[1:] != both.key[:-1]])
        sums = (np.add.reduceat(column, starts) for column in both[2:])
        self.groups = Groups(both.key[starts], both.time[starts], *sums).where(slice(HELD_GROUPS))

    def _add_own(self, batch: Batch, times: Array) -> None:
        prefix = ids.prefix(self._key).hex()
        named = [id for id in batch.get("decision_id", ()) if id and id.startswith(prefix)]
        parsed = filter(None, map(ids.parse_decision, _sample(named, SAMPLED_PER_BATCH)))
        self.own_ids = _sample([*self.own_ids, *parsed], MOST_SAMPLED)
        exact = np.flatnonzero((times >= self._since) & (times % SECOND != 0)).tolist()
        timed = [(int(times[row]), batch["arm"][row]) for row in _sample(exact, SAMPLED_PER_BATCH)]
        self.own_times = _sample([*self.own_times, *timed], MOST_SAMPLED)


def check_new(connection: Connection, experiment: Experiment, file: Fingerprint) -> None:
    """Raises `already_imported` if the experiment has rows of this file."""
    if not file.rows:
        return
    for earlier in imports.in_force(connection, experiment.key):
        if earlier.decisions and file.repeats(earlier.fingerprint or b"", earlier.decisions):
            raise _already_imported(
                f"This file repeats rows of the import {ids.import_name(earlier.id)}, made at "
                f"{rfc3339(earlier.created_at)}. Send only the new rows, or undo that import first"
            )
    if _is_own_export(connection, experiment, file):
        raise _already_imported("This file holds decisions that were exported from this experiment")


def _already_imported(why: str) -> Conflict:
    detail = f"{why}. To add it all the same, use `again=true`, or `--again` in `armful import`."
    return Conflict(detail, "already_imported")


def _is_own_export(connection: Connection, experiment: Experiment, file: Fingerprint) -> bool:
    """Whether the log bears out the file's ids, as another server may use the same key."""
    pruned = range(experiment.created_at, experiment.pruned_before or 0)
    if any(ids.time_of(id) in pruned for id in file.own_ids):
        return True
    if log.find_decisions(connection, file.own_ids):
        return True
    # Without its ids, an export is known by times that agree to the microsecond.
    found = sum(scans.was_served(connection, experiment.key, *row) for row in file.own_times)
    return found > SAME_SHARE * len(file.own_times)


def _overlap(earlier: Groups, later: Groups) -> bool:
    """Whether, over the time that both files cover, one holds nearly all the other's groups."""
    shortest = min(len(earlier.key), len(later.key))
    start, end = (
        max(earlier.time.min(), later.time.min()),
        min(earlier.time.max(), later.time.max()),
    )
    if start > end:
        return False
    samples = (earlier, STORED_GROUPS), (later, HELD_GROUPS)
    reach = min((own.key[-1] for own, most in samples if len(own.key) == most), default=2**64 - 1)
    old, new = (
        own.where((own.key <= reach) & (own.time >= start) & (own.time <= end))
        for own in (earlier, later)
    )
    _, in_old, in_new = np.intersect1d(old.key, new.key, assume_unique=True, return_indices=True)
    same = old.content[in_old] == new.content[in_new]
    if not same.any() or same.sum() < SAME_SHARE * min(len(old.key), len(new.key)):
        return False
    # The same people in another week mostly fail again, but those who succeed are others.
    succeeded = old.successes[in_old] > 0
    if 2 * (new.successes[in_new][succeeded] > 0).sum() < succeeded.sum():
        return False
    # One group alone may be a moment in which the first file ends and the second begins.
    return bool(
        same.sum() >= min(2, shortest) or old.decisions[in_old][same].sum() >= TELLING_DECISIONS
    )


def _numbers(batch: Batch, name: str) -> Array:
    """(n,), with 0 where there is none."""
    column = np.array(batch[name], float) if name in batch else np.zeros(len(batch["line"]))
    return np.asarray(np.nan_to_num(column))


def _hashes(batch: Batch, name: str) -> Array:
    """(n,), with 0 where there is no value."""
    if name not in batch:
        return np.zeros(len(batch["line"]), np.uint64)
    found: dict[Any, bytes] = dict.fromkeys((None, "", "{}", "[]"), bytes(8))
    values = list(set(batch[name]) - found.keys())
    texts = _plainly(values) if name in DOCUMENTS else [str(value).encode() for value in values]
    found.update(zip(values, (hashlib.blake2s(text).digest()[:8] for text in texts), strict=True))
    return np.frombuffer(b"".join(map(found.__getitem__, batch[name])), "<u8")


def _plainly(documents: list[str]) -> list[bytes]:
    """JSON texts, less what formats differ in: the order of keys, and 3, 3.0 or "3"."""
    parsed = orjson.loads(f"[{','.join(documents)}]")
    options = orjson.OPT_SORT_KEYS | orjson.OPT_APPEND_NEWLINE
    lines = b"".join([orjson.dumps(each, option=options) for each in parsed]).translate(None, b'"')
    for end in (b",", b"]", b"}"):
        lines = lines.replace(b".0" + end, end)
    return lines.splitlines()


def _mixed(*columns: Array) -> Array:
    """One hash for each row of these whole numbers, by the last step of SplitMix64."""
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed += column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ mixed >> 27) * np.uint64(0x94D049BB133111EB)
        mixed ^= mixed >> 31
    return mixed


def _sample(items: Sequence[Any], most: int) -> list[Any]:
    """At most this many, evenly spread."""
    return list(items[:: -(-len(items) // most) or 1])
