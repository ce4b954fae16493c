"""Compares a bandit with an A/B test for `armful simulate --means`, and words the advice."""

from math import ceil
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

from armful.cli.output import number

if TYPE_CHECKING:
    from armful.offline.simulation.compare import SimulatedPolicy, Simulation

POWER, LEVEL = 0.8, 0.05
CLEAR_ERRORS = 2
ROLES = {"thompson": "bandit", "uniform": "even split", "etc": "A/B test, then ship"}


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
