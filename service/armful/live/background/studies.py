"""Simulations, evaluations and exports, in the form that worker processes run."""

from collections.abc import Iterator

from armful.live.learning.replay import Source, logged_batches, logged_rows
from armful.live.runtime.clock import rfc3339
from armful.live.runtime.workers import Progress
from armful.offline.evaluation import evaluate as evaluation
from armful.offline.fitting import simulate as fitting
from armful.offline.logs.options import Format
from armful.offline.results import Caveat
from armful.offline.simulation import compare
from armful.storage.log import Filter


def simulate(progress: Progress, request: compare.SimulationRequest) -> str:
    return compare.simulate(request, progress).model_dump_json()


def simulate_fitted(
    progress: Progress, source: Source, settings: compare.SimulationSettings
) -> str:
    problem, rows = source.experiment.problem, logged_rows(source)
    return fitting.simulate_fitted(problem, rows, settings, progress).model_dump_json()


def evaluate(progress: Progress, source: Source, request: evaluation.EvaluationRequest) -> str:
    problem, rows = source.experiment.problem, logged_rows(source)
    evaluated = evaluation.evaluate(problem, rows, request, progress)
    if before := source.experiment.pruned_before:
        detail = f"Retention has removed decisions from before {rfc3339(before)}."
        for result in evaluated.results:
            result.warnings.append(Caveat(code="log_pruned", detail=detail))
    return evaluated.model_dump_json()


def export(
    progress: Progress, source: Source, format: Format, only: Filter, bom: bool
) -> Iterator[bytes]:
    from armful.offline.logs.writing import write_log  # Arrow is large, and only workers need it

    return write_log(logged_batches(source, only), format, bom)
