"""What a fit found, as plain data for the report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from armful.bandits.auto.entries import fields_of, key_of
from armful.bandits.auto.kernel import Kernel
from armful.bandits.auto.likelihood import Likelihood, expected_reward
from armful.bandits.auto.regressors import CONSTANT, HISTORY, ID, TENTS, Column, FieldGroup, Table
from armful.bandits.auto.terms import CONVINCING, Block
from armful.bandits.types import Array, divide

CLEAR = 3.0
"""A preference is reported if its weight is this many standard deviations from zero."""
SHOWN = 20
LOOKED_AT = 50
"""Rows that are searched for a value's text, which those kept past retention may lack."""
ENOUGH_REWARDS = 10
"""A field is called noise only after so many for each pair of one of its values and a candidate."""
MOST_PAIRS = 300
"""Among more pairs than this, many weak hints add up, so no more rewards are asked for."""
LEAST_MIXING = 0.25
"""Below this `_mixing`, a field has all but decided the choice, and is never called noise."""


def summarise(
    table: Table,
    blocks: Sequence[Block],
    kernel: Kernel | None,
    likelihood: Likelihood,
    prediction: Array,
) -> dict[str, Any]:
    """Lists of JSON objects, under three names.

    `fields`: `side` ("context" or "candidate"), `field`, `strength` and `role`, strongest first.
    The role is "personalises" if the field changes which candidate is best for whom, "predicts" if
    it only moves the reward, and "jointly" if it is only an input to the kernel. Otherwise it is
    "undecided" if the evidence leans towards it or is too thin to dismiss it, and else "noise".
    The strength is the typical effect of its terms on predictions, even if they are undecided.

    `effects`: who prefers what, as `context` and `candidate` labels, the `effect`, and `since`, the
    time of a change or null. An effect is the reward that the pair added where it occurred, on
    average. Strengths are in units of the reward too, at its average.

    `dropped`: `side`, `field` and `reason`, which is "too_large" or "too_many_fields".
    """
    return {
        "fields": _fields(table, blocks, kernel, likelihood),
        "effects": _effects(table, list(filter(_is_convincing, blocks)), likelihood, prediction),
        "dropped": [
            {"side": side, "field": name, "reason": reason}
            for side, reasons in table.dropped.items()
            for name, reason in reasons.items()
        ],
    }


def _fields(
    table: Table, blocks: Sequence[Block], kernel: Kernel | None, likelihood: Likelihood
) -> list[dict[str, Any]]:
    # Each role that is assigned here overrules those before it.
    roles = dict.fromkeys(table.names, "noise")
    roles |= dict.fromkeys(_undecided(table, blocks, likelihood), "undecided")
    if kernel and kernel.log_odds >= CONVINCING:
        roles |= {("context", g.name): "jointly" for g in kernel.inputs if g in table.contexts}
    for block in sorted(filter(_is_convincing, blocks), key=_is_cross):
        roles |= dict.fromkeys(_names(block), "personalises" if _is_cross(block) else "predicts")
    squares = dict.fromkeys(table.names, 0.0)
    for block in blocks:
        square = float(np.var(_in_rewards(block.predict(table.count), likelihood)))
        for name in _names(block):
            squares[name] += square * (roles[name] != "noise")
    return [
        {"side": side, "field": name, "role": roles[side, name], "strength": square**0.5}
        for (side, name), square in sorted(squares.items(), key=lambda item: -item[1])
    ]


def _names(block: Block) -> list[tuple[str, str]]:
    """The side and name of each of the caller's fields that a term reads."""
    groups = zip(("context", "candidate"), block.term[:2], strict=True)
    return [(side, group.name) for side, group in groups if group not in (CONSTANT, ID, *HISTORY)]


def _undecided(
    table: Table, blocks: Sequence[Block], likelihood: Likelihood
) -> list[tuple[str, str]]:
    """The fields that the evidence leans towards, and those that it is too thin to dismiss."""
    # Rewards carry the information, unless failures are the rarer.
    rewards = table.repeats @ (table.rewards != 0)
    if likelihood.binary:
        rewards = min(rewards, table.repeats.sum() - rewards)
    offered = _variety(table.candidates[ID], table)
    pairs = dict.fromkeys(table.names, offered)
    for side, columns in ("context", table.contexts), ("candidate", table.candidates):
        for group, column in columns.items():
            if group.form in ("category", "set", "line") and (side, group.name) in pairs:
                partners = offered if side == "context" else 2
                pairs[side, group.name] = _variety(column, table) * partners
    names = [name for name, n in pairs.items() if rewards < ENOUGH_REWARDS * min(n, MOST_PAIRS)]
    names += [
        ("context", group.name)
        for group, column in table.contexts.items()
        if group.form in ("category", "curve") and _mixing(column, table) < LEAST_MIXING
    ]
    return names + [name for block in blocks if block.log_odds > 0 for name in _names(block)]


def _mixing(column: Column, table: Table) -> float:
    """How much the choice varied within each of a field's values, as a share of how much it varied.

    It is 1 less Goodman and Kruskal's τ. If each value always got its own favourite, it is 0, and
    no number of rewards can tell whether the others would have done as well.
    """
    rows = column.entries.rows
    places = column.codes, table.candidates[ID].codes[rows]
    counts = csr_array((table.stands_for[rows] * column.entries.values, places))
    total, by_candidate = counts.sum(), counts.sum(axis=0)
    within = total - divide(counts.power(2).sum(axis=1), counts.sum(axis=1)).sum()
    overall = total - by_candidate @ by_candidate / max(total, 1)
    return float(within / overall) if overall >= 1 else 1.0


def _variety(column: Column, table: Table) -> float:
    """The number of equally common values that would vary as much: the inverse Simpson index."""
    counts = np.bincount(column.codes, table.stands_for[column.entries.rows])
    return float(np.round(counts.sum() ** 2 / max(counts @ counts, 1)))


def _effects(
    table: Table, blocks: Sequence[Block], likelihood: Likelihood, prediction: Array
) -> list[dict[str, Any]]:
    found: list[tuple[float, Block, int]] = []
    for block in filter(_is_cross, blocks):
        entries = np.maximum(np.bincount(block.cells), 1)
        typical = block.weights * np.sqrt(np.bincount(block.cells, block.values**2) / entries)
        without = prediction[block.rows] - block.values * block.weights[block.cells]
        added = _in_rewards(typical[block.cells], likelihood, without)
        decisions = table.stands_for[block.rows]
        effects = divide(*(np.bincount(block.cells, decisions * each) for each in (added, 1)))
        effects *= block.weights**2 > CLEAR**2 * block.variance
        strongest = np.argsort(-np.abs(effects))[: SHOWN // 2]
        found += [(float(effects[cell]), block, cell) for cell in strongest if effects[cell]]

    described = []
    for effect, block, cell in sorted(found, key=lambda item: -abs(item[0]))[:SHOWN]:
        term = block.term
        left, right = divmod(int(block.keys[cell]), 1 << 32)
        if term.matched:
            context, candidate = term.context.name, f"a matching {term.candidate.name}"
        else:
            context = _label(term.context, left, table, table.contexts, "context")
            candidate = _label(term.candidate, right, table, table.candidates, "features")
        described.append(
            {"context": context, "candidate": candidate, "effect": effect, "since": term.since}
        )
    return described


def _label(
    group: FieldGroup, key: int, table: Table, columns: Mapping[FieldGroup, Column], side: str
) -> str:
    """Words for one of a group's regressors. Its text is read from the newest rows that have it."""
    entries, scale = columns[group].entries, columns[group].scale
    rows = [table.rows[row] for row in entries.rows[entries.keys == key][-LOOKED_AT:].tolist()]
    if group == ID:
        return str(rows[0].candidate)
    if group.form == "line":
        return f"higher {group.name}"
    if group.form == "curve":
        return f"{group.name} near {np.interp(key / (TENTS - 1), scale[1], scale[0]):.4g}"
    if group.form == "vector":
        return f"higher {group.name}[{key}]"
    for row in reversed(rows):
        value = fields_of(getattr(row, side))[group.field]
        if group.form == "levels":
            return f"{group.name}={int(value)}"
        for text in [value] if group.form == "category" else value:
            if isinstance(text, str) and key_of(text) == key:
                return group.name + ("=" if group.form == "category" else " has ") + text
    return f"{group.name}: a value that is no longer in the log"


def _is_convincing(block: Block) -> bool:
    return not block.term.permanent and block.log_odds >= CONVINCING


def _is_cross(block: Block) -> bool:
    return CONSTANT not in (block.term.context, block.term.candidate)


def _in_rewards(change: Array, likelihood: Likelihood, base: Array | float = 0.0) -> Array:
    """What a change adds to the reward that `base` predicts, which by default is the average."""
    link = likelihood.binary, likelihood.centre, likelihood.unit
    return np.asarray(
        expected_reward(base + change, *link) - expected_reward(base + 0 * change, *link)
    )
