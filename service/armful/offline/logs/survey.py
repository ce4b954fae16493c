"""The experiment that a log file implies, for use without a server."""

from collections.abc import Iterable
from dataclasses import replace

from armful import limits
from armful.bandits.problem import Arm, Problem
from armful.errors import Invalid
from armful.offline.logs.names import plain
from armful.offline.logs.row import LoggedRow
from armful.offline.results import Caveat

OWN_VALUES = Caveat(
    code="missing_values",
    detail="Some choices have no per-call value, and a file does not hold the arms' own, so "
    "they are taken as 1. Fill them in, or evaluate the experiment on its server.",
)
VALUE_AS_CONTEXT = Caveat(
    code="value_as_context",
    detail="`value` is read as context, and does not multiply the reward. If it is what each "
    "call was worth, add a `candidate_values` column, which may be empty.",
)


def survey(rows: Iterable[LoggedRow], silence_is_zero: bool) -> tuple[Problem, list[Caveat]]:
    ids: set[str] = set()
    active: set[str] = set()
    names: set[str] = set()
    binary, valued, unvalued, is_catalogue = True, False, False, False
    for row in rows:
        # A study finds a large catalogue's candidates itself, in the rows that it holds.
        is_catalogue |= bool(row.candidates) and len(ids) >= limits.ARMS // 2
        named = () if is_catalogue and row.candidates else (*(row.candidates or ()), row.arm)
        ids.update(named)
        if len(ids) > limits.ARMS and not row.candidates:
            raise Invalid(f"Line {row.line}: the log has more than {limits.ARMS:,} arms.")
        if not row.counts:
            continue
        active.update(named)
        binary = binary and row.reward in (0, 1, None)
        values = row.candidate_values or [row.value]
        valued = valued or values.count(None) < len(values) or row.reward_value is not None
        unvalued = unvalued or None in values
        if isinstance(row.context, dict) and len(names) < limits.FEATURES:
            names.update(row.context)
    if not ids:
        raise Invalid("The log has no rows.")
    ordered = sorted(ids, key=lambda arm: (len(arm) if arm.isdigit() else 0, arm))
    arms = tuple(Arm(id, active=id in active) for id in ordered)
    caveats = [OWN_VALUES] if valued and unvalued else []
    if not valued and "value" in map(plain, names):
        caveats.append(VALUE_AS_CONTEXT)
    problem = Problem(arms, binary=binary, silence_is_zero=silence_is_zero)
    if is_catalogue:
        problem = replace(problem, arms=(*arms, Arm("", active=False)), unlisted=len(arms))
    return problem, caveats
