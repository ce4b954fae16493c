"""Numbers, names and the findings of a comparison, as every verdict words them."""

from math import ceil

import numpy as np

from armful.bandits.comparison.units import count_units
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem

UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))
RAMP_UP = "lower `holdout`, say to 0.5"


def quoted(problem: Problem, slot: int | np.integer) -> str:
    return f'"{problem.arms[slot].id}"'


def amount(number: float) -> str:
    """To three significant digits, and never with an exponent."""
    return np.format_float_positional(number, 3, fractional=False, trim="-")


def is_rate(knowledge: Knowledge) -> bool:
    """Whether reward × value is a plain share of the decisions, rather than an amount."""
    problem, ledger = knowledge.problem, knowledge.ledger
    has_values = problem.is_catalogue or ledger.has_call_values or (problem.values != 1).any()
    return problem.binary and not has_values


def gap_text(knowledge: Knowledge, difference: float) -> str:
    """A difference in reward × value, which for plain rates is one in percentage points."""
    if is_rate(knowledge):
        return f"{amount(100 * difference)} percentage points"
    return f"{amount(difference)} per {'event' if knowledge.problem.is_mean else 'decision'}"


def unit_of(problem: Problem, otherwise: str = "decision") -> str:
    """What shares an arm, and so is counted."""
    if problem.calendar is None:
        return "group" if problem.by_group else otherwise
    return "item-period" if problem.is_catalogue else "group-" * problem.by_group + "period"


def decisions_per_unit(knowledge: Knowledge) -> float:
    units = count_units(knowledge)
    return float(knowledge.ledger.tally().issued.sum() / units) if units else 1.0


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (round(count) != 1)}"


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def sure(confidence: float) -> str:
    return f"with {percent(confidence)} confidence"


def side_of(difference: float) -> str:
    return "ahead of" if difference > 0 else "behind"


def within(knowledge: Knowledge, sides: str, margin: float, confidence: float) -> str:
    """Says that two or more `sides` have been proved equivalent."""
    return f"{sides} are within {gap_text(knowledge, margin)} of each other, {sure(confidence)}"


def worse_on(other: str, guardrails: list[str]) -> str:
    names = " and ".join(f"`{id}`" for id in guardrails)
    return f"proved worse than {other} on the guardrail{'s' * (len(guardrails) > 1)} {names}"


def unproved(standing: str) -> str:
    return f"{standing} but that could be luck"


def outlook(knowledge: Knowledge, needed: int | None) -> str:
    """What a verdict is waiting for, given the decisions that it needs, if that can be told."""
    if needed is None:
        return "it is too early to say how much more traffic a verdict needs"
    unit, count = unit_of(knowledge.problem), roughly(needed / decisions_per_unit(knowledge))
    if not needed:
        return f"the {unit}s that have yet to settle may be enough for a verdict"
    return f"a verdict needs roughly {counted(count, f'more {unit}')}"


def roughly(count: float) -> int:
    """To two significant digits."""
    return ceil(float(f"{count:.2g}"))


def scope(problem: Problem, since: float = -np.inf) -> str:
    """The clause that ends a verdict: which outcomes it counted, and of which decisions."""
    clause = f", comparing whole {unit_of(problem)}s" * problem.shares_arms
    if window := problem.window:
        unit, length = next((pair for pair in UNITS if window % pair[1] == 0), ("second", 1))
        clause += (
            f", counting outcomes within {window / length:.10g} {unit}{'s' * (window != length)}"
        )
    if np.isfinite(since):
        moment = str(np.datetime64(int(since // 60), "m")).replace("T", " ")
        clause += f", on the decisions since results changed at {moment} UTC"
    return clause


def duration(seconds: float) -> str:
    """Rounded up, in the largest unit of which there are at least two."""
    unit, length = next((pair for pair in UNITS if seconds >= 2 * pair[1]), ("second", 1))
    count = max(ceil(seconds / length), 1)
    return f"{count} {unit}{'s' * (count > 1)}"
