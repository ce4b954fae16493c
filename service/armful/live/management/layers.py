"""Shares a layer's subjects out among its experiments, so that no two enrol the same one.

Each subject has a fixed place in the layer, by a hash, and each experiment holds some ranges of
places. It keeps them while others come and go: more `traffic` adds free ranges, and less gives up
the last ones. The layer's row says who holds what, and is replaced whole, so two edits at once
cannot take the same range.
"""

import hashlib
from collections.abc import Collection
from operator import itemgetter
from typing import Any

import orjson

from armful.errors import Conflict
from armful.live.experiments.definition import Definition
from armful.live.experiments.setup import LAYER_PLACES, Ranges
from armful.storage import experiments, ids, names, people
from armful.storage.database import Connection
from armful.storage.records import Layer

Holding = dict[str, Any]


def includes(ranges: Ranges, layer: str, name: str) -> bool:
    """Whether these ranges hold the place of the subject with this name."""
    digest = hashlib.blake2b(f"{layer}\0{name}".encode(), digest_size=8, person=b"layer").digest()
    place = int.from_bytes(digest) % LAYER_PLACES
    return any(low <= place < high for low, high in ranges)


def first_to_decide(connection: Connection, layer: str, own: list[str]) -> int | None:
    """For a person whose names have different places, the experiment that they stay in.

    Of those that hold any of the places, it is the first that made a decision for them. Failing
    that, it may have made one on a device that has since turned out to be shared, and by the place
    of someone else who uses it.
    """
    row = experiments.find_layer(connection, layer)
    holdings = orjson.loads(row.holdings) if row else []

    def first_for(subjects: Collection[str], places: Collection[str]) -> int | None:
        firsts = (
            people.first_decision(connection, each["key"], subjects)
            for each in holdings
            if any(includes(each["ranges"], layer, name) for name in places)
        )
        first = min(filter(None, firsts), key=ids.time_of, default=None)
        return None if first is None else ids.experiment_of(first)

    if (home := first_for(own, own)) is not None:
        return home
    aliases = names.Aliases(connection)
    around = aliases.around(own)
    return first_for(aliases.before(own), around) if len(around) > len(own) else None


def hold(connection: Connection, key: int, definition: Definition, held: Ranges) -> Ranges:
    """Changes the ranges that an experiment has `held` in its layer to fit its `traffic`."""
    if definition.layer is None:
        return []
    unit = [definition.assign_by, definition.period_seconds, definition.timezone]
    before, others = _others(connection, definition.layer, key)
    if any(each["unit"] != unit for each in others):
        raise Conflict(
            f"The layer {definition.layer!r} has an experiment with another `assign_by`, "
            "`period_seconds` or `timezone`, so the two cannot be kept apart. Use another layer.",
            "layer_mismatch",
        )
    taken = [(low, high) for each in others for low, high in each["ranges"]]
    wanted = round(definition.traffic * LAYER_PLACES)
    left = LAYER_PLACES - sum(high - low for low, high in taken)
    # Thirds and sevenths are rounded, and must still add up to a whole.
    if wanted > left + len(others):
        rivals = ", ".join(repr(each["id"]) for each in others if each["ranges"])
        raise Conflict(
            f"The layer {definition.layer!r} has {round(100 * left / LAYER_PLACES, 4):g}% of its "
            f"subjects left beside {rivals}. Set a `traffic` that fits, or lower theirs.",
            "layer_full",
        )
    ranges = _first(wanted, [*held, *_gaps([*taken, *held])])
    own = {"key": key, "id": definition.id, "unit": unit, "ranges": ranges}
    _save(connection, definition.layer, before, [*others, own] if ranges else others)
    return ranges


def leave(connection: Connection, key: int, layer: str) -> None:
    _save(connection, layer, *_others(connection, layer, key))


def _others(connection: Connection, name: str, key: int) -> tuple[Layer | None, list[Holding]]:
    """The layer's row, and what is held by the other experiments that have not been deleted."""
    row = experiments.find_layer(connection, name)
    holdings = orjson.loads(row.holdings) if row else []
    others = (each for each in holdings if each["key"] != key)
    return row, [each for each in others if experiments.find(connection, each["key"])]


def _save(connection: Connection, name: str, before: Layer | None, held: list[Holding]) -> None:
    after = Layer(name, orjson.dumps(sorted(held, key=itemgetter("key"))).decode())
    if after != before:
        experiments.replace_layer(connection, after, before)


def _gaps(ranges: Ranges) -> Ranges:
    edges = [0, *(edge for each in sorted(ranges) for edge in each), LAYER_PLACES]
    return [(low, high) for low, high in zip(edges[::2], edges[1::2], strict=True) if low < high]


def _first(count: int, ranges: Ranges) -> Ranges:
    """The first `count` places of these ranges."""
    kept = []
    for low, high in ranges:
        if size := min(high - low, count):
            kept.append((low, low + size))
            count -= size
    return kept
