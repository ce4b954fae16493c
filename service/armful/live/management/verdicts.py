"""Keeps a verdict once it has been given, so that it has a time and cannot quietly lapse."""

from contextlib import suppress
from datetime import UTC, datetime

from armful.bandits.reporting.models.verdict import Verdict
from armful.bandits.sample_plan import own_confidence
from armful.errors import Unavailable
from armful.live.experiments.experiment import Experiment
from armful.live.management.editor import Editor
from armful.live.runtime.clock import SECOND


def is_official(experiment: Experiment, confidence: float, tolerance: float | None) -> bool:
    """Whether a report is on the experiment's own terms. Only such a verdict is stored."""
    own_tolerance = tolerance in (None, experiment.definition.tolerance)
    return own_tolerance and confidence == own_confidence(experiment.definition.plan)


def given(experiment: Experiment, confidence: float, tolerance: float | None) -> Verdict | None:
    """The stored verdict, if it stands for a report on these terms."""
    stands = not experiment.setup.verdict_in_doubt
    stored = experiment.setup.verdict
    if stored and stands and is_official(experiment, confidence, tolerance):
        return stored.model_copy(deep=True)
    return None


def keep(editor: Editor, experiment: Experiment, now: int, verdict: Verdict) -> Verdict:
    """Stores `verdict` if it is news, and returns it with its time."""
    stored, in_doubt = experiment.setup.verdict, experiment.setup.verdict_in_doubt
    wanted = None
    if verdict.is_final and _same(stored, verdict) and not in_doubt:
        wanted = stored
    elif verdict.is_final:
        moment = stored.decided_at if stored and _same(stored, verdict) else None
        moment = moment or datetime.fromtimestamp(now / SECOND, UTC)
        wanted = verdict.model_copy(update={"decided_at": moment})
    if wanted is not stored or in_doubt:
        with suppress(Unavailable):  # the report is still right, and the next one tries again
            stored = editor.store_verdict(experiment, wanted)
    moment = stored.decided_at if stored and _same(stored, verdict) else None
    return verdict.model_copy(update={"decided_at": moment})


def _same(stored: Verdict | None, verdict: Verdict) -> bool:
    return stored is not None and (stored.state, stored.arm) == (verdict.state, verdict.arm)
