"""Reference lines from theory, to draw beside simulated regret.

After Lattimore and Szepesvári, "Bandit Algorithms": chapters 6, 15, 16 and 19.
"""

from typing import Literal

import numpy as np
from scipy.special import kl_div

from armful.bandits.types import Array
from armful.offline.environments.base import Environment
from armful.offline.environments.changing import Adversarial
from armful.offline.environments.contextual import Featured
from armful.offline.environments.stationary import (
    Bernoulli,
    Exponential,
    Gaussian,
    Lognormal,
    Poisson,
    Stationary,
)
from armful.offline.results import Result

BERNOULLI_SIGMA = 0.5
"""Any reward between 0 and 1 is sub-Gaussian with this scale."""


class BoundPoint(Result):
    step: int
    value: float


class Bound(Result):
    """A reference line for cumulative regret."""

    kind: Literal["order", "asymptotic_lower_bound", "upper_bound"]
    """An `order` shows how regret grows, without its constants: it limits nothing."""
    formula: str
    label: str
    """What the line is, and what it is not."""
    value: float
    """At the horizon."""
    curve: list[BoundPoint]


def reference_bounds(environment: Environment, steps: list[int]) -> dict[str, Bound]:
    """The lines that apply to `environment`."""
    time = np.array(steps, float)
    with np.errstate(all="ignore"):  # a line that is not finite is left out
        lines = {
            "minimax": _minimax(environment, time),
            "lai_robbins": _lai_robbins(environment, time),
            "explore_then_commit": _explore_then_commit(environment, time),
            "linear": _linear(environment, time),
        }
    return {name: line for name, line in lines.items() if line}


def _minimax(environment: Environment, time: Array) -> Bound | None:
    if isinstance(environment, Adversarial):
        scale = float(np.ptp(environment.table)) / 2
    elif isinstance(environment, Bernoulli | Gaussian):
        scale = _sigma(environment)
    else:
        return None
    label = (
        "How the best policies' regret grows on the hardest problem of this size and noise, "
        "constants left out. Most problems are easier."
    )
    return _line("order", "σ√(KT)", label, time, scale * np.sqrt(environment.problem().size * time))


def _lai_robbins(environment: Environment, time: Array) -> Bound | None:
    if not isinstance(environment, Stationary) or any(environment.changes()):
        return None
    values, gaps = environment.problem().values, environment.gaps(int(time[-1]))
    if values.min() <= 0 or not gaps.any():
        return None
    mean = np.array(environment.means)[gaps > 0]
    needed = mean + (gaps / values)[gaps > 0]  # the mean with which each arm would be the best
    match environment:
        case Bernoulli():
            divergence = kl_div(mean, needed) + kl_div(1 - mean, 1 - needed)
        case Gaussian():
            divergence = (needed - mean) ** 2 / (2 * environment.sigma**2)
        case Lognormal(max=None):
            divergence = np.log(needed / mean) ** 2 / (2 * environment.sigma**2)
        case Poisson():
            divergence = kl_div(mean, needed)
        case Exponential():
            divergence = kl_div(1, mean / needed)
        case _:
            return None
    label = (
        "The least regret of a policy that does well on every problem, as the horizon grows "
        "without end. At a finite horizon, good policies often lose less."
    )
    regret = (gaps[gaps > 0] / divergence).sum() * np.log(time)
    return _line("asymptotic_lower_bound", "Σ Δ/KL · ln T", label, time, regret)


def _explore_then_commit(environment: Environment, time: Array) -> Bound | None:
    if not isinstance(environment, Bernoulli | Gaussian) or any(environment.changes()):
        return None
    gaps = environment.gaps(int(time[-1]))
    gaps, arms = gaps[gaps > 0], len(gaps)
    if not len(gaps) or time[-1] < arms:
        return None
    m = np.unique(np.geomspace(1, time[-1] // arms, 400).round())[:, None]
    mistakes = (gaps * np.exp(-m * gaps**2 / (4 * _sigma(environment) ** 2))).sum(1, keepdims=True)
    regret = m * gaps.sum() + np.maximum(time - m * arms, 0) * mistakes  # (each m, each time)
    label = (
        "The most that `etc` is expected to lose, with no floor or delay, if its `m` is picked "
        f"for each horizon knowing the gaps: {m[regret[:, -1].argmin(), 0]:.0f} for this one."
    )
    formula = "m ΣΔ + (T − mK) ΣΔ exp(−mΔ²/4σ²)"
    return _line("upper_bound", formula, label, time, regret.min(axis=0))


def _linear(environment: Environment, time: Array) -> Bound | None:
    if not isinstance(environment, Featured):
        return None
    theta = np.atleast_2d(environment.coefficients)
    sigma = environment.sigma if environment.type == "linear" else BERNOULLI_SIGMA
    label = "How a linear policy's regret grows at worst, constants and logarithms left out."
    formula = "σd√T" if len(theta) == 1 else "σd√(KT)"
    return _line("order", formula, label, time, sigma * theta.shape[1] * np.sqrt(len(theta) * time))


def _sigma(environment: Bernoulli | Gaussian) -> float:
    noise = environment.sigma if isinstance(environment, Gaussian) else BERNOULLI_SIGMA
    return noise * float(np.abs(environment.problem().values).max())


def _line(kind: str, formula: str, label: str, time: Array, regret: Array) -> Bound | None:
    if not np.isfinite(regret).all() or regret[-1] <= 0:
        return None
    curve = [BoundPoint(step=int(t), value=value) for t, value in zip(time, regret, strict=True)]
    fields = {"kind": kind, "formula": formula, "label": label, "value": regret[-1], "curve": curve}
    return Bound.model_validate(fields)
