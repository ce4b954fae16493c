"""Seeded runs of the simulator."""

from unittest.mock import patch

import numpy as np

from armful.bandits.policies.registry import parse_policy
from armful.offline.simulation import monitor, runner


def simulated(environment, policy, horizon, runs, seed=0, staleness=0.1, verdicts=False, **options):
    """Learning in long blocks is quick, and makes earning harder rather than easier.

    With a `staleness` of None, the blocks are as short as users get them. Checking for
    `verdicts` after each block is costly and changes no decision, so it is done only on request.
    """
    policy, rng = parse_policy(policy), np.random.default_rng(seed)
    with (
        patch.object(type(policy), "staleness", staleness or policy.staleness),
        patch.object(runner, "CURVE_POINTS", 20),
        patch.object(monitor, "MOST_CELLS", monitor.MOST_CELLS if verdicts else 0),
    ):
        return runner.play(environment, policy, horizon=horizon, runs=runs, rng=rng, **options)
