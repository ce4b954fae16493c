"""Reads a whole column at a time. Arrow types the usual spellings, and any other is read once."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armful.offline.logs.numbers import PLAIN
from armful.offline.logs.source import bad_row
from armful.offline.logs.values import Reader

FEW = 64
"""Up to this many different cells are quicker to read one by one."""
NUMBERS = ("reward", "amount", "probability", "share", "number")
LABELS = ("arm", "label", "text")
PLAIN_LABEL = r"^[0-9A-Za-z](?:[ -~]{0,254}[!-~])?$"
ISO_TIME = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d"


def read_column(
    read: Reader, cells: Any, name: str, lines: Sequence[int], missing: Counter[str], utc: bool
) -> list[Any]:
    """Counts in `missing` each spelling that was taken as no value.

    `utc` says whether a time with no offset is in UTC.
    """
    if not isinstance(cells, pa.Array):
        own = _one_by_one(read, cells, name, lines)
        missing.update(str(c or "") for c, v in zip(cells, own, strict=True) if v is None)
        return own
    encoded = cells.dictionary_encode()
    distinct, index = encoded.dictionary, encoded.indices.to_numpy()
    values = _typed_by_arrow(read, distinct, utc) if len(distinct) > FEW else None
    if values is None:
        first = np.unique(index, return_index=True)[1]
        values = _one_by_one(read, distinct.to_pylist(), name, np.take(lines, first))
    table = np.fromiter(values, object, len(values))
    for code in np.flatnonzero(np.equal(table, np.array(None))).tolist():
        missing[distinct[code].as_py().strip()] += int((index == code).sum())
    return list(table[index].tolist())


def _one_by_one(read: Reader, cells: Sequence[Any], name: str, lines: Any) -> list[Any]:
    values: list[Any] = []
    try:
        values.extend(map(read, cells))
    except ValueError as error:
        raise bad_row(lines[len(values)], str(error), name.strip()) from None
    return values


def _typed_by_arrow(read: Reader, cells: Any, utc: bool) -> Any:
    """None unless every cell is spelled in the usual way, and the extremes are acceptable."""
    kind, cells = getattr(read, "__name__", ""), pc.if_else(pc.equal(cells, ""), None, cells)
    if kind in LABELS:
        is_whole = kind != "arm" or not cells.null_count
        return cells.to_pylist() if is_whole and _all_match(cells, PLAIN_LABEL) else None
    with suppress(ValueError):  # Arrow's refusals are of this kind too
        if kind in NUMBERS and _all_match(cells, PLAIN):
            numbers = cells.cast(pa.float64())
        elif kind == "time" and _all_match(cells, ISO_TIME):
            is_local = utc and _all_match(cells, rf"{ISO_TIME}(?:\.\d+)?$")
            moments = cells.cast(pa.timestamp("us", None if is_local else "UTC")).cast(pa.int64())
            numbers = pc.divide(moments.cast(pa.float64()), 1e6)
        else:
            return None
        for extreme in pc.min_max(numbers).values():
            read(cells[pc.index(numbers, extreme).as_py()].as_py())
        return numbers.to_pylist()
    return None


def _all_match(cells: Any, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())
