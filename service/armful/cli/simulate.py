"""`armful simulate` compares policies, and with `--means` advises a bandit or an A/B test."""

from itertools import islice
from math import ceil
from pathlib import Path
from statistics import NormalDist
from typing import TYPE_CHECKING, Annotated, Any

import typer
from threadpoolctl import threadpool_limits

from armful import limits
from armful.cli import options
from armful.cli.options import check_readable, given, parse_json, policies_from, validated
from armful.cli.output import (
    ABSENT,
    number,
    percent,
    policy_name,
    progress_bar,
    say,
    show_json,
    show_table,
)
from armful.cli.plots import check_plot, plot_simulation
from armful.errors import Invalid, TooLarge

if TYPE_CHECKING:
    from armful.offline.simulation.compare import Average, SimulatedPolicy, Simulation, VerdictSteps

POWER, LEVEL = 0.8, 0.05
CLEAR_ERRORS = 2
ROLES = {"thompson": "bandit", "uniform": "even split", "etc": "A/B test, then ship"}
DATASET_POLICIES = ["linucb", "lints", "thompson"]
COLUMNS = (
    "Policy",
    "Regret",
    "Mean reward",
    "Wrong pick",
    "Names a winner",
    "Verdict after",
    "Decisions to finish",
    "Finished",
)


def simulate(
    file: Annotated[
        Path | None,
        typer.Argument(help="JSON: a body for POST /simulate, or only its environment."),
    ] = None,
    means: Annotated[
        str | None, typer.Option(help="Each arm's click rate, such as 0.05,0.06.")
    ] = None,
    sigma: Annotated[
        float | None, typer.Option(help="Make --means those of amounts with this much noise.")
    ] = None,
    dataset: Annotated[
        Path | None, typer.Option(help="A file of labelled rows, to play as a bandit.")
    ] = None,
    label: Annotated[str, typer.Option(help="The data set's column of right answers.")] = "label",
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Mix the data set's rows.")] = False,
    policy: options.Policies = None,
    horizon: Annotated[
        int | None, typer.Option(help="Your traffic: decisions in a run. Default 10,000.")
    ] = None,
    runs: Annotated[int | None, typer.Option(help="Runs to average. Default 100.")] = None,
    delay: Annotated[int | None, typer.Option(help="Steps until an outcome is known.")] = None,
    seed: options.Seed = None,
    as_json: options.AsJson = False,
    plot: options.Plot = None,
    decimal: options.DecimalOption = None,
    ignore: options.IgnoreOption = None,
) -> None:
    """Compare policies on a model or a data set, with no server.

    `--means 0.05,0.06` alone compares a bandit with an A/B test.
    """
    from armful.offline.simulation import compare as simulation

    check_plot(plot)
    if sum(source is not None for source in (file, means, dataset)) != 1:
        raise Invalid("Give one of --means, --dataset or a JSON file. Try --means 0.05,0.06.")
    if sigma is not None and means is None:
        raise Invalid("--sigma goes with --means.")
    if file:
        body = _read_request(file)
    elif dataset:
        rows = _read_dataset(dataset, label, given(decimal=decimal, ignore=ignore))
        world = {"type": "dataset", "rows": rows, "label": label, "shuffle": shuffle}
        body = {"environment": world, "policies": DATASET_POLICIES}
    else:
        rates = _parse_means(means or "", clicks=sigma is None)
        kind = "bernoulli" if sigma is None else "gaussian"
        body = {"environment": given(type=kind, means=rates, sigma=sigma)}
    body |= given(
        policies=policies_from(policy), horizon=horizon, runs=runs, delay=delay, seed=seed
    )
    request = validated(simulation.SimulationRequest, body)
    if advising := means is not None and not policy:
        size = trial_size(rates, sigma)
        steps = horizon or request.environment.natural_horizon
        body["policies"] = contenders(size, len(rates), steps)
        request = validated(simulation.SimulationRequest, body)

    # The matrices are small, and on a busy machine BLAS threads spin while they wait for a core.
    with progress_bar("Simulating") as progress, threadpool_limits(1):
        answer = simulation.simulate(request, progress)
    if as_json:
        show_json(answer.model_dump(mode="json"))
    else:
        _show(answer, ROLES if advising else {})
        if advising:
            say(" ".join(advise(answer, size, "clicks" if sigma is None else "units")))
    if plot:
        plot_simulation(answer, plot)


def _parse_means(text: str, clicks: bool) -> list[float]:
    try:
        parts = [part.strip() for part in text.split(",")]
        means = [float(part[:-1]) / 100 if part.endswith("%") else float(part) for part in parts]
    except ValueError:
        raise Invalid("--means takes numbers separated by commas, such as 0.05,0.06.") from None
    if clicks and not all(0 <= mean <= 1 for mean in means):
        raise Invalid("Click rates are from 0 to 1, such as 0.05 or 5%. For amounts, add --sigma.")
    return means


def _read_request(path: Path) -> dict[str, Any]:
    from armful.offline.logs.source import read_lines

    check_readable(path)
    body = parse_json("".join(read_lines(path, limits.SIMULATION_BODY_BYTES)), str(path))
    if not isinstance(body, dict):
        raise Invalid(f"{path} must hold a JSON object.")
    return {"environment": body} if "type" in body else body


def _read_dataset(path: Path, label: str, reading: dict[str, Any]) -> list[Any]:
    from armful.offline.logs.options import ReadOptions
    from armful.offline.logs.reading import read_labelled

    check_readable(path)
    rows = read_labelled(path, label, validated(ReadOptions, reading))
    first = list(islice(rows, 1))
    most = limits.EVALUATION_VALUES // max(len(first[0]), 4) if first else 0
    kept = first + list(islice(rows, most))
    if len(kept) > most:
        raise TooLarge(f"A data set with this many columns may have {most:,} rows. Use a sample.")
    return kept


def _show(answer: "Simulation", roles: dict[str, str]) -> None:
    say(f"Runs: {answer.runs:,}. Decisions in each: {answer.horizon:,}.", "bold")
    rows = (
        (
            policy_name(result.policy) + (f" ({roles[result.policy.name]})" if roles else ""),
            _average(result.regret),
            number(result.mean_reward),
            percent(result.error_rate),
            percent(result.verdict_rate),
            _steps(result.verdict_steps),
            _average(result.samples),
            percent(result.finished_rate),
        )
        for result in answer.results
    )
    show_table(COLUMNS, rows)
    say("Regret is the reward lost against always choosing best, ± its standard error.", "dim")


def _steps(steps: "VerdictSteps | None") -> str:
    return ABSENT if steps is None or steps.median is None else f"{steps.median:,}"


def _average(average: "Average | None") -> str:
    if average is None:
        return ABSENT
    stderr = average.stderr * (average.stderr > 1e-9 * abs(average.mean))  # not rounding error
    return f"{number(average.mean, digits=3)} ± {number(stderr, digits=2)}"


def trial_size(means: list[float], sigma: float | None) -> int | None:
    """Decisions for each arm in a classic test of the best against the next. None if all tie."""
    ranked = sorted(set(means), reverse=True)
    if len(ranked) < 2:
        return None
    best, second = ranked[:2]
    variance = best * (1 - best) + second * (1 - second) if sigma is None else 2 * sigma**2
    z = NormalDist().inv_cdf(1 - LEVEL / 2) + NormalDist().inv_cdf(POWER)
    return max(ceil(z**2 * variance / max((best - second) ** 2, 1e-100)), 1)


def contenders(size: int | None, arms: int, horizon: int) -> list[Any]:
    """The policies to compare. A test that ends after the horizon is an even split throughout."""
    ends = size is not None and size * arms < horizon
    return ["thompson", "uniform", *([{"name": "etc", "m": size, "floor": 0}] if ends else [])]


def advise(simulation: "Simulation", size: int | None, unit: str) -> list[str]:
    bandit, split, *shipped = simulation.results
    horizon = simulation.horizon
    if size is None:
        return ["The arms are equal, so neither a bandit nor an A/B test can gain anything."]
    test = shipped[0] if shipped else split
    rival = "an A/B test that ships its winner" if shipped else "an A/B test"
    gain = test.regret.mean - bandit.regret.mean
    if abs(gain) <= CLEAR_ERRORS * (test.regret.stderr**2 + bandit.regret.stderr**2) ** 0.5:
        earning = f"a bandit and {rival} earn about the same"
    else:
        share = f" ({gain / horizon / test.mean_reward:+.1%})" if test.mean_reward > 0 else ""
        more = f"{number(abs(gain), digits=2)} {unit} {'more' if gain > 0 else 'less'}"
        earning = f"a bandit earns about {more} than {rival}{share}"
    needed = size * len(simulation.arms)
    proving = f"A classic A/B test needs {needed:,} decisions to tell the best arm from the next"
    proving += "." if needed <= horizon else ", which is more than you have."
    return [f"Over {horizon:,} decisions, {earning}.", proving, *_verdicts(bandit, split)]


def _verdicts(bandit: "SimulatedPolicy", split: "SimulatedPolicy") -> list[str]:
    if bandit.verdict_rate is None or split.verdict_rate is None:
        return []
    return [
        f"The report names a winner in {split.verdict_rate:.0%} of runs with an even split, "
        f"and in {bandit.verdict_rate:.0%} with the bandit."
    ]
