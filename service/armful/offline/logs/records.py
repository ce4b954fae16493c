"""Files whose values have types: JSON Lines, Vowpal Wabbit's DSJSON, and Parquet."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet

from armful.errors import Invalid
from armful.offline.logs.documents import parse_json
from armful.offline.logs.source import BATCH_ROWS, Cells, bad_row, check_size, read_lines, shown

Object = dict[str, Any]

BATCH_CHARACTERS = 2 << 20
SNIFFED_LINES = 20


def json_lines(
    path: Path, translate: Callable[[Object, int], Object | None] | None = None
) -> Iterator[list[Cells]]:
    """Each batch's lines, in groups that have the same keys."""
    groups: dict[tuple[str, ...], list[tuple[Any, ...]]] = {}
    rows = size = empty = 0
    for line, text in enumerate(read_lines(path), 1):
        item = None if text.isspace() else _parse(text, line)
        item = translate(item, line) if translate and item is not None else item
        if item is None:
            check_size(0, empty := empty + 1)
            continue
        groups.setdefault(tuple(item), []).append((line, *item.values()))
        rows, size = rows + 1, size + len(text)
        if rows >= BATCH_ROWS or size >= BATCH_CHARACTERS:
            yield _as_cells(groups)
            groups, rows, size = {}, 0, 0
    if groups:
        yield _as_cells(groups)


def _parse(text: str, line: int) -> Object:
    try:
        item = parse_json(text)
    except orjson.JSONDecodeError as error:
        reason = f"this is not JSON, at character {error.pos + 1}: {shown(text[error.pos :])}."
        raise bad_row(line, f"{reason} Give one whole object a line.") from None
    if not isinstance(item, dict):
        raise bad_row(line, "each line must be a JSON object.")
    return item


def _as_cells(groups: dict[tuple[str, ...], list[tuple[Any, ...]]]) -> list[Cells]:
    tables = ((names, list(zip(*rows, strict=True))) for names, rows in groups.items())
    return [Cells(names, columns[1:], columns[0]) for names, columns in tables]


def is_dsjson(item: Object) -> bool:
    return "arm" not in item and ("_label_cost" in item or item.keys() >= {"EventId", "a", "p"})


def from_dsjson(event: Object, line: int) -> Object | None:
    """A line of Vowpal Wabbit's or Azure Personalizer's log, with our names. None for a reward
    that never met its decision."""
    if "_outcomes" in event:
        raise bad_row(line, "this is a multi-slot event. Only single choices can be read.")
    if "a" not in event and "_label_Action" not in event:
        return None
    try:
        shared = event.get("c") or {}
        actions = shared.get("_multi") or []
        ids = [_action_id(action) or str(number) for number, action in enumerate(actions, 1)]
        offered = event["a"] if isinstance(event.get("a"), list) else []
        chosen = event.get("_label_Action") or (offered or [event["a"]])[0]
        if min([chosen, *offered]) < 1:
            raise IndexError
        features = [_public(actions[each - 1]) for each in (chosen, *offered)] if actions else []
        names = [ids[each - 1] if ids else str(each) for each in (chosen, *offered)]
        cost = event.get("_label_cost")
        return {
            "arm": names[0],
            "reward": None if cost is None else 0 - cost,
            "probability": event.get("_label_probability") or (event.get("p") or [None])[0],
            "time": event.get("Timestamp"),
            "context": _public(shared),
            "features": features[0] if features else None,
            "candidates": names[1:] or None,
            "candidate_features": features[1:] or None,
            "unconfirmed": bool(event.get("_skipLearn")),
            "decision_id": event.get("EventId"),
        }
    except (AttributeError, LookupError, TypeError):
        reason = "this is not DSJSON: `a` must number the actions of `c._multi`, from 1."
        raise bad_row(line, reason) from None


def _action_id(action: Object) -> Any:
    inner = action.get("i")
    return action.get("_tag") or (inner.get("id") if isinstance(inner, dict) else None)


def _public(features: Object) -> Object | None:
    return {name: value for name, value in features.items() if name[:1] != "_"} or None


def parquet(path: Path) -> Iterator[list[Cells]]:
    """A row's line is its number."""
    line, size = 1, 0
    try:
        with path.open("rb") as file:
            reader = pa.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            check_size(reader.metadata.num_rows * 4)  # as CSV, at the very least
            # The rest is the index that pandas adds.
            names = [name for name in reader.schema_arrow.names if not name.startswith("__index_")]
            for rows in reader.iter_batches(BATCH_ROWS // 4, columns=names, use_threads=False):
                check_size(size := size + rows.nbytes)
                lines = range(line, line := line + len(rows))
                yield [Cells(tuple(rows.column_names), list(map(_as_json, rows.columns)), lines)]
    except (pa.ArrowException, OSError, orjson.JSONEncodeError) as error:
        raise Invalid(f"The Parquet file cannot be read: {str(error)[:200]}", "bad_file") from None


def _as_json(column: Any) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz and "UTC"), safe=False)
    values = column.to_pylist(maps_as_pydicts="lossy")
    return list(orjson.loads(orjson.dumps(values, _plain, orjson.OPT_NON_STR_KEYS)))


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def first_objects(path: Path) -> Iterator[Object]:
    lines = enumerate(islice(read_lines(path), SNIFFED_LINES), 1)
    return (_parse(text, line) for line, text in lines if not text.isspace())
