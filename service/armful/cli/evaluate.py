"""`armful evaluate`"""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from threadpoolctl import threadpool_limits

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

FEW_ARMS = 8
ESTIMATORS = ("IPS", "SNIPS", "doubly robust", "replay")


class Missing(StrEnum):
    zero = "zero"
    ignore = "ignore"


@options.with_reading_options
def evaluate(
    log: Annotated[
        Path, typer.Argument(help="CSV, .xlsx, JSON Lines, DSJSON or Parquet, with rewards.")
    ],
    policy: options.Policies = None,
    missing: Annotated[
        Missing, typer.Option(help="Whether an empty reward is a zero, or was not observed.")
    ] = Missing.zero,
    clip: Annotated[float | None, typer.Option(help="The largest weight for one row.")] = None,
    cap: Annotated[
        float | None,
        typer.Option(help="A reward beyond ± this counts as this. By default, found from the log."),
    ] = None,
    confidence: Annotated[float, typer.Option(help="That of the intervals.")] = 0.95,
    seed: options.Seed = None,
    as_json: options.AsJson = False,
    plot: options.Plot = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Estimate from a log what other policies would have earned, with no server.

    Without --policy: an even split, Thompson sampling, and each arm alone if there are few.
    """
    from armful.offline.evaluation import evaluate as evaluation
    from armful.offline.logs.options import ReadOptions
    from armful.offline.logs.reading import LogFile
    from armful.offline.logs.row import rows_of
    from armful.offline.logs.summary import Summary, survey

    check_plot(plot)
    check_readable(log)
    if cap is not None and not cap > 0:
        raise Invalid("--cap must be above 0.")
    file = LogFile(log, validated(ReadOptions, reading))
    fields = given(policies=policies_from(policy), clip=clip, confidence=confidence, seed=seed)
    request = validated(evaluation.EvaluationRequest, fields)
    # The matrices are small, and on a busy machine BLAS threads spin while they wait for a core.
    with progress_bar("Evaluating") as progress, threadpool_limits(1), file.own_names():
        summary = Summary(file)
        problem, caveats = survey(rows_of(map(summary.add, file.batches())), missing == "zero")
        understood = summary.result(problem.silence_is_zero, problem.binary)
        caveats += understood.warnings + understood.notes
        problem = replace(problem, cap=cap, auto_cap=cap is None)
        if not policy:
            request = validated(
                evaluation.EvaluationRequest, fields | {"policies": _usual(problem)}
            )
        answer = evaluation.evaluate(problem, rows_of(file.batches()), request, progress)
    for result in answer.results:
        result.warnings.extend(caveats)
    if as_json:
        show_json(answer.model_dump(mode="json"))
    else:
        _show(answer, confidence)
    if plot:
        plot_evaluation(answer, plot)


def _usual(problem: "Problem") -> list[Any]:
    played = [arm.id for arm in problem.arms if arm.active]
    alone = played if len(played) <= FEW_ARMS else []
    return ["uniform", "thompson", *({"name": "fixed", "arm": arm} for arm in alone)]


def _show(answer: "Evaluation", confidence: float) -> None:
    measure = "Reward" if answer.measure == "reward" else "Reward × value"
    say(f"{measure} per decision, with {100 * confidence:g}% intervals.", "bold")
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
