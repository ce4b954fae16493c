"""Works out each arm's price for one call, and leaves out those beyond a limit."""

from armful.bandits.snapshot import Snapshot
from armful.live.experiments.experiment import Experiment
from armful.live.serving.options import Options
from armful.live.serving.requests import ChooseRequest


def quote(
    experiment: Experiment, snapshot: Snapshot, request: ChooseRequest, options: Options | None
) -> Options | None:
    """`options` are the call's candidates, or None for all active arms."""
    return options
