"""`armful evaluate`"""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from armful import limits
from armful.cli import options
from armful.cli.options import check_readable, given, policies_from, validated
from armful.cli.output import (
    ABSENT,
    number,
    policy_name,
    progress_bar,
    say,
    show_json,
    show_table,
    warn,
    with_interval,
)
from armful.cli.plots import check_plot, plot_evaluation
from armful.errors import Invalid

if TYPE_CHECKING:
    from armful.bandits.problem import Problem
    from armful.offline.evaluation.estimators import Estimate
    from armful.offline.evaluation.evaluate import Evaluation
    from armful.offline.logs.row import LoggedRow

FEW_ARMS = 8
ESTIMATORS = ("IPS", "SNIPS", "doubly robust", "replay")


class Missing(StrEnum):
    zero = "zero"
    ignore = "ignore"


def evaluate(
    log: Annotated[
        Path, typer.Argument(help="CSV or JSON Lines with arm, reward and probability.")
    ],
    policy: options.Policies = None,
    missing: Annotated[
        Missing, typer.Option(help="Whether an empty reward is a zero, or was not observed.")
    ] = Missing.zero,
    clip: Annotated[float | None, typer.Option(help="The largest weight for one row.")] = None,
    confidence: Annotated[float, typer.Option(help="That of the intervals.")] = 0.95,
    seed: options.Seed = None,
    as_json: options.AsJson = False,
    plot: options.Plot = None,
    date_order: options.DateOrderOption = None,
    decimal: options.DecimalOption = None,
    timezone: options.TimezoneOption = None,
    ignore: options.IgnoreOption = None,
) -> None:
    """Estimate from a log what other policies would have earned, with no server.

    Without --policy: an even split, Thompson sampling, and each arm alone if there are few.
    """
    from armful.offline.evaluation import evaluate as evaluation
    from armful.offline.logs.reading import ReadOptions, read_log

    check_plot(plot)
    check_readable(log)
    spellings = given(date_order=date_order, decimal=decimal, timezone=timezone, ignore=ignore)
    reading = validated(ReadOptions, spellings)
    fields = given(policies=policies_from(policy), clip=clip, confidence=confidence, seed=seed)
    request = validated(evaluation.EvaluationRequest, fields)
    with progress_bar("Evaluating") as progress:
        problem = _problem_of(read_log(log, reading), missing)
        if not policy:
            request = validated(
                evaluation.EvaluationRequest, fields | {"policies": _usual(problem)}
            )
        answer = evaluation.evaluate(problem, read_log(log, reading), request, progress)
    if as_json:
        show_json(answer.model_dump(mode="json"))
    else:
        _show(answer, confidence)
    if plot:
        plot_evaluation(answer, plot)


def _problem_of(rows: Iterable["LoggedRow"], missing: Missing) -> "Problem":
    """The experiment that the log implies."""
    from armful.bandits.problem import Arm, Problem

    ids: set[str] = set()
    binary = True
    for row in rows:
        ids.update(row.candidates or (), (row.arm,))
        binary = binary and row.reward in (0, 1, None)
        if len(ids) > limits.ARMS:
            raise Invalid(f"Line {row.line}: the log has more than {limits.ARMS:,} arms.")
    if not ids:
        raise Invalid("The log has no rows.")
    ordered = sorted(ids, key=lambda arm: (len(arm) if arm.isdigit() else 0, arm))
    return Problem(tuple(map(Arm, ordered)), binary=binary, silence_is_zero=missing == "zero")


def _usual(problem: "Problem") -> list[Any]:
    alone = problem.slots if problem.size <= FEW_ARMS else ()
    return ["uniform", "thompson", *({"name": "fixed", "arm": arm} for arm in alone)]


def _show(answer: "Evaluation", confidence: float) -> None:
    say(f"Reward per decision, with {100 * confidence:g}% intervals.", "bold")
    say(f"The log's {answer.decisions:,} decisions earned {_estimate(answer.logged)}.")
    rows = []
    for result in answer.results:
        estimates = result.ips, result.snips, result.dr, result.replay
        heading = [policy_name(result.policy), number(round(result.effective_sample_size))]
        for name, estimate in zip(ESTIMATORS, estimates, strict=True):
            ends = (estimate.value, *estimate.interval) if estimate else (None,) * 3
            rows.append([*heading, name, *map(number, ends)])
            heading = ["", ""]
    show_table(("Policy", "Effective rows", "Estimator", "Estimate", "From", "To"), rows)
    concerned: dict[str, list[str]] = {}
    for result in answer.results:
        name = policy_name(result.policy)
        if result.policy.learns and result.ips:
            say(
                f"{name} learns. Replay starts it from scratch, for {result.replay_steps:,} "
                "decisions; the other estimates teach it the log as they go.",
                "dim",
            )
        for warning in result.warnings:
            concerned.setdefault(warning.detail, []).append(name)
    warn(
        detail if len(names) == len(answer.results) else f"({', '.join(names)}) {detail}"
        for detail, names in concerned.items()
    )


def _estimate(estimate: "Estimate | None") -> str:
    return with_interval(estimate.value, estimate.interval) if estimate else ABSENT
