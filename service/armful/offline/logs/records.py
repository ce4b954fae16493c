"""Files with an object on each line: JSON Lines, and the DSJSON of Vowpal Wabbit."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from armful.offline.logs.source import (
    Cells,
    bad_row,
    batched,
    parse_json,
    read_lines,
    shown,
)

Object = dict[str, Any]
Objects = Iterator[tuple[int, tuple[int, Object] | None]]
"""Each line's size, and then its number and its object, if it has one."""


def json_objects(path: Path) -> Objects:
    for line, text in enumerate(read_lines(path), 1):
        text = text.removeprefix("\ufeff")  # each of several joined files may start with one
        if not text or text.isspace():
            yield 0, None
            continue
        try:
            item = parse_json(text)
        except orjson.JSONDecodeError as error:
            reason = f"this is not JSON, at character {error.pos + 1}: {shown(text[error.pos :])}."
            raise bad_row(line, f"{reason} Give one whole object a line.") from None
        if not isinstance(item, dict):
            raise bad_row(line, "each line must be a JSON object.")
        yield len(text), (line, item)


def json_cells(objects: Objects) -> Iterator[list[Cells]]:
    """Each batch's lines, in groups that have the same keys."""
    for batch in batched(objects):
        groups = defaultdict(list)
        for line, item in batch:
            groups[tuple(item)].append((line, *item.values()))
        tables = ((names, list(zip(*rows, strict=True))) for names, rows in groups.items())
        yield [Cells(names, columns[1:], columns[0]) for names, columns in tables]


def is_dsjson(item: Object) -> bool:
    signs = {"_label_cost"}, {"_outcomes"}, {"_label_ca"}, {"EventId", "a", "p"}
    return "arm" not in item and any(map(item.keys().__ge__, (*signs, {"EventId", "RewardValue"})))


def dsjson_objects(path: Path) -> Objects:
    """The events of Vowpal Wabbit's or Azure Personalizer's log, under our names."""
    remainders: defaultdict[tuple[Any, bool], float] = defaultdict(float)
    for size, found in json_objects(path):
        line, event = found or (0, {})
        for key, kind in (("_outcomes", "several slots"), ("_label_ca", "a continuous action")):
            if key in event:
                reason = f"this DSJSON event has {kind}. Only choices of one action can be read."
                raise bad_row(line, reason)
        if "a" not in event and "_label_Action" not in event:  # a reward that met no decision
            yield 0, None
            continue
        dropped = event.get("pdrop") or 0
        if type(dropped) not in (int, float) or not 0 <= dropped < 1:
            raise bad_row(line, f"{shown(dropped)} is not a chance below 1.", "pdrop")
        try:
            row = _decision(event)
            if dropped:
                # An event that was logged with a chance of 1 − pdrop stands for 1 / (1 − pdrop).
                # What rounding leaves over goes to the next of its kind, so totals come out right.
                alike = row["arm"], bool(row["reward"])
                remainders[alike] += 1 / (1 - dropped)
                row["repeat"] = max(round(remainders[alike]), 1)
                remainders[alike] -= row["repeat"]
        except (AttributeError, LookupError, TypeError, ValueError):
            reason = (
                "this is not DSJSON: `a` must number the actions of `c._multi`, from 1, and "
                "`_label_cost` must be a number."
            )
            raise bad_row(line, reason) from None
        yield size, (line, row)


def _decision(event: Object) -> Object:
    shared = event.get("c") or {}
    actions = shared.get("_multi") or []
    ids = [_action_id(action) or str(number) for number, action in enumerate(actions, 1)]
    offered = list(map(int, event["a"])) if isinstance(event.get("a"), list) else []
    chosen = int(event.get("_label_Action") or (offered or [event["a"]])[0])
    if min([chosen, *offered]) < 1:
        raise IndexError
    features = [_as_sent(actions[each - 1], "j") for each in (chosen, *offered)] if actions else []
    names = [ids[each - 1] if ids else str(each) for each in (chosen, *offered)]
    cost = event.get("_label_cost")
    return {
        "arm": names[0],
        "reward": None if cost is None else 0 - cost,
        "probability": event.get("_label_probability") or (event.get("p") or [None])[0],
        "time": event.get("Timestamp"),
        "context": _as_sent(shared, "FromUrl"),
        "features": features[0] if features else None,
        "candidates": names[1:] or None,
        "candidate_features": features[1:] or None,
        "unconfirmed": bool(event.get("_skipLearn")),
        "decision_id": event.get("EventId"),
    }


def _action_id(action: Object) -> Any:
    inner = action.get("i")
    return action.get("_tag") or (inner.get("id") if isinstance(inner, dict) else None)


def _as_sent(logged: Object, wrapper: str) -> Object | None:
    """The features under the names that their sender used, and will use in calls here.

    Personalizer puts them in a list under `wrapper`, and an action's id under `i`.
    """
    own = {name: value for name, value in logged.items() if name[:1] != "_"}
    if isinstance(own.get("i"), dict) and own["i"].keys() <= {"constant", "id"}:
        del own["i"]
    parts = own.get(wrapper)
    parts = [parts] if isinstance(parts, dict) and wrapper == "FromUrl" else parts
    if isinstance(parts, list) and all(isinstance(part, dict) for part in parts):
        del own[wrapper]
        for name, value in (pair for part in parts for pair in part.items() if pair[0][:1] != "_"):
            are_objects = isinstance(value, dict) and isinstance(own.get(name), dict)
            own[name] = own[name] | value if are_objects else value
    return own or None
