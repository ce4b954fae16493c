"""Sorts decisions into segments by one field of their context, and compares the arms in each.

Outcomes have no say in the sorting, and each segment is learned and compared as an experiment is.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from armful import limits
from armful.bandits.caps import Caps
from armful.bandits.comparison.arms import AgainstControl
from armful.bandits.comparison.settling import Outcomes
from armful.bandits.comparison.units import unit_evidence
from armful.bandits.events import Events
from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.reports.amounts import Amounts
from armful.bandits.evidence.windows.timeline import settled_prefix
from armful.bandits.knowledge import Knowledge
from armful.bandits.outcomes import as_problem
from armful.bandits.problem import Metric, Problem
from armful.bandits.reporting.metrics import against_control
from armful.bandits.reporting.models.comparisons import Segment
from armful.bandits.reporting.outcomes import ArmOutcomes, outcome_fields
from armful.bandits.types import Array

MISSING, OTHER, NUMBER = 0, 1, 2
"""The codes that stand for no one text."""
MOST_TEXTS = 100_000
FEW_NUMBERS = 12
"""Up to this many different numbers are segments as they stand, such as ratings."""
RANGES = 5
CROWD = 20
"""A value that fewer subjects share could name one of them."""
ROWS_AT_ONCE = 50_000


class FieldValues:
    """One field's value in each decision, gathered a page at a time."""

    def __init__(self) -> None:
        self._texts: dict[Hashable, int] = {}
        self._codes: list[Array] = []
        self._numbers: list[Array] = []

    def add(self, values: Iterable[Any]) -> None:
        codes, numbers = [], []
        for value in values:
            if type(value) in (int, float) and abs(value) <= limits.CONTEXT_MAGNITUDE:
                codes.append(NUMBER)
                numbers.append(value)
            else:
                codes.append(self._code(value))
        self._codes.append(np.array(codes, np.int32))
        self._numbers.append(np.array(numbers, float))

    def _code(self, value: Any) -> int:
        if type(value) is not str:
            if type(value) is dict:
                return OTHER
            if type(value) is list:
                value = ", ".join(sorted(map(str, value)))
            else:
                value = "" if value is None else str(value).lower()
        if not value:
            return MISSING
        text = value[: limits.TEXT_CHARACTERS]
        if text not in self._texts and len(self._texts) < MOST_TEXTS:
            self._texts[text] = NUMBER + 1 + len(self._texts)
        return self._texts.get(text, OTHER)

    def segments(self, subjects: Array | None, repeats: Array | None = None) -> "Segments":
        """With `subjects`, a code for each decision's own, only crowds get a segment.

        `repeats` says how many decisions each row stands for.
        """
        codes = np.concatenate([np.zeros(0, np.int32), *self._codes])
        kinds: list[dict[str, Any]] = [{"value": None, "kind": "missing"}]
        kinds += [{"value": "(other)", "kind": "other"}] * 2
        kinds += [{"value": text, "kind": "value"} for text in self._texts]
        texts = len(kinds)
        places, groups = _group_numbers(np.concatenate([np.zeros(0), *self._numbers]))
        codes[codes == NUMBER] = texts + places
        kinds += groups

        sizes = np.bincount(codes, repeats, len(kinds))
        own = (np.arange(len(kinds)) > NUMBER) & (sizes > 0)
        notes = []
        if subjects is not None:
            pairs = np.unique(codes.astype(np.int64) << 32 | subjects)
            crowded = np.bincount(pairs >> 32, minlength=len(kinds)) >= CROWD
            if (own & ~crowded).any():
                notes.append(f"A viewer is not shown values that under {CROWD} subjects share.")
            own &= crowded
        largest = [code for code in np.argsort(-sizes, kind="stable").tolist() if own[code]]
        if len(largest) > limits.SEGMENTS:
            notes.append(
                f'Only the {limits.SEGMENTS} commonest values are shown apart from "(other)".'
            )
        shown = sorted(largest[: limits.SEGMENTS], key=lambda code: code * (code >= texts))
        shown += [OTHER, MISSING]
        index = np.full(len(kinds), len(shown) - 2)
        index[shown] = range(len(shown))
        return Segments(index[codes], [kinds[code] for code in shown], notes)


@dataclass(frozen=True)
class Segments:
    """The segments of a breakdown, and which decision is in which."""

    index: Array
    """(n,): each decision's segment."""
    kinds: list[dict[str, Any]]
    """The fields of `Segment` that say which it is. Some may have no decisions."""
    notes: list[str]


def _group_numbers(numbers: Array) -> tuple[Array, list[dict[str, Any]]]:
    distinct, places = np.unique(numbers, return_inverse=True)
    if len(distinct) <= FEW_NUMBERS:
        return places, [{"value": _text(number), "kind": "value"} for number in distinct]
    edges = _edges(numbers)
    ranges = [
        {"value": _range_text(low, high), "kind": "range", "low": low, "high": high}
        for low, high in pairwise([None, *edges, None])
    ]
    return np.searchsorted(edges, numbers, "right"), ranges


def _edges(numbers: Array) -> list[float]:
    """Round numbers that part them about evenly. They seldom move as the log grows."""
    least = numbers.min()
    mostly_least = (numbers == least).mean() > 1 / RANGES  # such as those who never spent
    rest = numbers[numbers > least] if mostly_least else numbers
    cuts = np.quantile(rest, np.arange(not mostly_least, RANGES) / RANGES).tolist()
    for digits in range(2, 16):
        edges = sorted({float(f"{cut:.{digits}g}") for cut in cuts})
        if 2 * len(edges) > len(set(cuts)) and edges[0] > least:
            break
    return edges


def _range_text(low: float | None, high: float | None) -> str:
    if low is None:
        return f"under {_text(high or 0.0)}"
    return f"{_text(low)} and over" if high is None else f"{_text(low)} to {_text(high)}"


def _text(number: float) -> str:
    return np.format_float_positional(number, trim="-")


def compare_segments(
    caps: Caps,
    metric: Metric | None,
    decisions: Events,
    is_open: Array,
    segments: Segments,
    confidence: float,
) -> list[Segment]:
    """Each arm's record and gain in each segment, with intervals that all hold at once.

    `decisions` has a row for each, with its outcome, oldest first. `is_open` (n,) says whose events
    may yet come, and `caps` are the experiment's own.
    """
    used, rules = np.unique(segments.index).tolist(), as_problem(caps.problem, metric)
    signs = decisions.observed if decisions.measured is None else decisions.measured
    is_answered = signs[0] != 0
    is_settled = settled_prefix(~is_open, is_answered, rules.silence_is_zero, rules.first_is_final)
    is_settled |= ~decisions.is_served[0]
    # The rows say what has settled, so the evidence needs no windows.
    untimed = [replace(each, window=0.0, covariate=None) for each in caps.problem.metrics]
    problem = replace(caps.problem, window=0.0, covariate=None, metrics=tuple(untimed))
    metric = metric and untimed[caps.problem.metrics.index(metric)]
    alpha, records, gains = (1 - confidence) / len(used), [], []
    for code in used:
        evidence, is_inside = _evidence(problem, metric), segments.index == code
        knowledge = Knowledge(problem, evidence)
        knowledge.caps, knowledge.now = caps, float(decisions.time.max())
        stages: list[ArmOutcomes] = []
        for is_wanted in (is_inside & is_settled, is_inside & ~is_settled):
            for part in decisions.where(is_wanted).split(ROWS_AT_ONCE) if is_wanted.any() else ():
                knowledge.teach(evidence, part)
            if not stages:
                rivals = max(problem.arm_count - 1, 1)
                gains.append(against_control(knowledge, metric, alpha / rivals)[1])
            stages.append(ArmOutcomes.of(knowledge, metric))
        waiting = decisions.arm[0, is_inside & is_open & ~is_answered]
        pending = np.bincount(waiting, minlength=problem.size)
        records.append(replace(stages[1], settled=stages[0].whole, pending=pending))
    table = outcome_fields(records, alpha / max(problem.arm_count, 1))
    return [
        Segment(
            **segments.kinds[code],
            decisions=sum(arm["decisions"] for arm in arms),
            arms=[
                arms[slot] | {"id": id, "versus_control": found[slot]}
                for id, slot in problem.slots.items()
            ],
        )
        for code, arms, found in zip(used, table, gains, strict=True)
    ]


def _evidence(problem: Problem, metric: Metric | None) -> list[Evidence]:
    evidence: list[Evidence] = [Outcomes(problem, metric), Amounts(problem, metric)]
    if problem.control is not None and problem.comparable:
        evidence.append(AgainstControl(problem, metric))
    return evidence + (unit_evidence(problem, metric) if problem.shares_arms else [])
