"""What a fit found, as plain data for the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from armful.bandits.auto.entries import key_of
from armful.bandits.auto.groups import CONSTANT, FAMILIARITY, ID, TENTS, Group
from armful.bandits.auto.kernel import Kernel
from armful.bandits.auto.likelihood import Likelihood, expected_reward
from armful.bandits.auto.rows import parsed
from armful.bandits.auto.table import Table
from armful.bandits.auto.terms import Block
from armful.bandits.features.fields import read_fields
from armful.bandits.types import Array

CONVINCING = 5.0
"""The log-odds of an effect from which a term is reported."""
CLEAR = 3.0
"""Standard deviations from zero from which a weight is."""
SHOWN = 20


def summarise(
    table: Table, blocks: Sequence[Block], kernel: Kernel | None, likelihood: Likelihood
) -> dict[str, Any]:
    """Lists of JSON objects, under three names.

    `fields`: `side` ("context" or "candidate"), `field`, `strength` and `role`, strongest first.
    The role is "personalises" if the field changes which candidate is best for whom, "predicts" if
    it only moves the reward, "jointly" if it is only an input to the kernel, and otherwise
    "noise": so far it adds nothing to the other fields. The strength is its terms' typical effect.

    `effects`: who prefers what, as `context` and `candidate` labels, the `effect`, and `since`, the
    time of a change or null. Effects and strengths are in units of the reward, at its average.

    `dropped`: `side`, `field` and `reason`, which is "too_large" or "too_many_fields".
    """
    convincing = [b for b in blocks if not b.term.permanent and b.log_odds >= CONVINCING]
    return {
        "fields": _fields(table, convincing, kernel, likelihood),
        "effects": _effects(table, convincing, likelihood),
        "dropped": [
            {"side": side, "field": name, "reason": reason}
            for side, reasons in table.dropped.items()
            for name, reason in reasons.items()
        ],
    }


def _fields(
    table: Table, blocks: Sequence[Block], kernel: Kernel | None, likelihood: Likelihood
) -> list[dict[str, Any]]:
    roles = dict.fromkeys(table.names, "noise")
    squares = dict.fromkeys(table.names, 0.0)
    if kernel and kernel.log_odds >= CONVINCING:
        roles |= {("context", g.name): "jointly" for g in kernel.inputs if g in table.contexts}
    for block in sorted(blocks, key=_is_cross):
        square = float(np.var(_in_rewards(block.predict(table.count), likelihood)))
        for side, group in zip(("context", "candidate"), block.term[:2], strict=True):
            if group not in (CONSTANT, ID, FAMILIARITY):
                roles[side, group.name] = "personalises" if _is_cross(block) else "predicts"
                squares[side, group.name] += square
    return [
        {"side": side, "field": name, "role": roles[side, name], "strength": square**0.5}
        for (side, name), square in sorted(squares.items(), key=lambda item: -item[1])
    ]


def _effects(table: Table, blocks: Sequence[Block], likelihood: Likelihood) -> list[dict[str, Any]]:
    found: list[tuple[float, Block, int]] = []
    for block in filter(_is_cross, blocks):
        entries = np.maximum(np.bincount(block.cells), 1)
        typical = block.weights * np.sqrt(np.bincount(block.cells, block.values**2) / entries)
        effects = _in_rewards(typical, likelihood) * (block.weights**2 > CLEAR**2 * block.variance)
        strongest = np.argsort(-np.abs(effects))[: SHOWN // 2]
        found += [(float(effects[cell]), block, cell) for cell in strongest if effects[cell]]

    described = []
    for effect, block, cell in sorted(found, key=lambda item: -abs(item[0]))[:SHOWN]:
        term, row = block.term, table.rows[block.rows[np.argmax(block.cells == cell)]]
        left, right = divmod(int(block.keys[cell]), 1 << 32)
        if term.matched:
            context, candidate = term.context.name, f"a matching {term.candidate.name}"
        else:
            context = _label(term.context, left, row.context, table.contexts[term.context].scale)
            scale = table.candidates[term.candidate].scale
            own = term.candidate == ID
            candidate = row.candidate if own else _label(term.candidate, right, row.features, scale)
        described.append(
            {"context": context, "candidate": candidate, "effect": effect, "since": term.since}
        )
    return described


def _label(group: Group, key: int, raw: Any, scale: Array) -> str:
    """Words for one of a group's regressors. Its text is read again from a row that has it."""
    value = read_fields(parsed(raw)).get(group.field)
    if group.form == "line":
        return f"higher {group.name}"
    if group.form == "curve":
        return f"{group.name} near {np.interp(key / (TENTS - 1), scale[1], scale[0]):.4g}"
    if group.form == "vector":
        return f"higher {group.name}[{key}]"
    if value is None:
        return group.name
    if group.form in ("set", "words"):
        return f"{group.name} has {next((text for text in value if key_of(text) == key), '?')}"
    return f"{group.name}={int(value) if group.form == 'levels' else value}"


def _is_cross(block: Block) -> bool:
    return CONSTANT not in (block.term.context, block.term.candidate)


def _reward(prediction: Array, likelihood: Likelihood) -> Array:
    return expected_reward(prediction, likelihood.binary, likelihood.centre, likelihood.unit)


def _in_rewards(change: Array, likelihood: Likelihood) -> Array:
    return np.asarray(_reward(change, likelihood) - _reward(np.zeros(1), likelihood))
