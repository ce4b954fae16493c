"""Puts columns that have been read together: a context from its fields, and rows from totals."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import orjson

from armful.bandits.features.fields import check_size
from armful.offline.logs.names import METRIC
from armful.offline.logs.row import Batch, json_text
from armful.offline.logs.source import BATCH_ROWS, bad_row


def assembled(batch: Batch, fields: Mapping[str, Sequence[Any]], is_flat: bool) -> Batch:
    """`fields` are the context's columns. `is_flat` says that none holds an object or a list."""
    if fields:
        batch["context"] = _contexts(batch, fields, is_flat)
    if metrics := {
        n.removeprefix(METRIC): batch.pop(n) for n in list(batch) if n.startswith(METRIC)
    }:
        batch["metrics"] = list(map(json_text, objects(metrics)))
    for name in ("candidate_values", "candidate_features"):
        if any(batch.get(name, ())):
            _check_lengths(batch, name)
    return batch


def objects(fields: Mapping[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    rows = map(zip, repeat(tuple(fields)), zip(*fields.values(), strict=True))
    if not any(None in column for column in fields.values()):
        return map(dict, rows)
    return ({name: value for name, value in row if value is not None} for row in rows)


def _contexts(batch: Batch, fields: Mapping[str, Sequence[Any]], is_flat: bool) -> list[str | None]:
    if is_flat and "context" not in batch:
        return [orjson.dumps(named).decode() if named else None for named in objects(fields)]
    contexts, lines = [], batch["line"]
    for line, text, named in zip(
        lines, batch.get("context", repeat(None)), objects(fields), strict=False
    ):
        if named and text and text.startswith("["):
            raise bad_row(line, "a vector cannot be mixed with other context columns.", "context")
        if named:
            try:
                check_size(context := (orjson.loads(text) if text else {}) | named)
            except ValueError as error:
                raise bad_row(line, f"{error}.", "context") from None
            text = json_text(context)
        contexts.append(text)
    return contexts


def _check_lengths(batch: Batch, name: str) -> None:
    rows = zip(batch["line"], batch[name], batch.get("candidates", repeat(None)), strict=False)
    for line, text, candidates in rows:
        given, needed = (len(orjson.loads(each or "[]")) for each in (text, candidates))
        if given and given != needed:
            reason = (
                f"there are {given} values for {needed} `candidates`. Give one for each, or null "
                "for an arm's own."
            )
            raise bad_row(line, reason, name)


def interleaved(parts: list[Batch]) -> Batch:
    """One batch, in the order of the file."""
    if len(parts) == 1:
        return parts[0]
    order = np.concatenate([part["line"] for part in parts]).argsort().tolist()
    whole: Batch = {}
    for name in {name for part in parts for name in part}:
        values = [value for part in parts for value in part.get(name) or [None] * len(part["line"])]
        whole[name] = [values[row] for row in order]
    return whole


def decisions_in(batch: Batch) -> Any:
    """(n,): how many decisions each row stands for."""
    sizes = np.ones(len(batch["line"]), np.int64)
    for name in batch.keys() & {"count", "repeat"}:
        if None in batch[name]:
            line = batch["line"][batch[name].index(None)]
            raise bad_row(line, "it must say how many decisions the row stands for.", name)
        sizes *= np.array(batch[name], np.int64)
    return sizes


def expanded(batch: Batch) -> Iterator[Batch]:
    """A row for each decision. With `repeat` each has the row's reward, and with `count` they
    share it: as that many ones among zeros if it can be, and otherwise evenly."""
    if batch.keys().isdisjoint({"count", "repeat"}):
        yield batch
        return
    sizes, totals = (
        decisions_in(batch),
        np.array(batch.get("reward") or [None] * len(batch["line"]), float),
    )
    counts = np.array(batch.pop("count", np.ones(len(sizes))), np.int64)
    batch.pop("repeat", None)
    if len(bad := np.flatnonzero((counts == 0) & (np.nan_to_num(totals) != 0))):
        raise bad_row(batch["line"][bad[0]], "no decisions cannot have earned a reward.", "count")
    are_ones = (totals % 1 == 0) & (totals >= 0) & (totals <= counts)
    columns = {name: np.fromiter(values, object, len(sizes)) for name, values in batch.items()}
    ends = sizes.cumsum()
    for start in range(0, int(ends[-1]), BATCH_ROWS):
        number = np.arange(start, min(start + BATCH_ROWS, ends[-1]))
        row = np.searchsorted(ends, number, "right")
        place, total, count = number - (ends - sizes)[row], totals[row], counts[row]
        ones = (place + 1) * total // count - place * total // count  # spread out evenly
        reward = np.where(are_ones[row], ones, total / count)
        part: Batch = {name: values[row].tolist() for name, values in columns.items()}
        yield part | {"reward": np.where(np.isnan(reward), np.array(None), reward).tolist()}
