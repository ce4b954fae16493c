"""Which features matter, for the report."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.evidence.models.moments import LinearMoments
from armful.bandits.inference.ridge import fit_in_batches
from armful.bandits.types import Array, divide, positive_part

SHOWN = 5
FALSE_ALARMS = 0.05
"""The chance that any feature of any arm is listed when none matters, at one reading."""


def feature_effects(evidence: LinearMoments, counts: Counts) -> list[dict[str, Any]]:
    """For each model, the strongest slopes of the reward, per standard deviation of a feature."""
    design, problem = evidence.design, counts.problem
    unit = counts.pooled_sd[0, 0]
    fits = fit_in_batches(evidence, design.standardiser(), counts, ridge=1.0)
    parts = [(fit.theta[0, :, 1:], _leverage(fit.root[0] / unit)[:, 1:]) for fit in fits]
    slopes, leverage = (np.concatenate(column) for column in zip(*parts, strict=True))
    own = 0.0 if design.shared else divide(counts.scatter, counts.heard)[0, :, None]
    noise = np.maximum(own, unit**2)
    if problem.binary:  # or one click in a rare category would pass for a finding
        noise = np.minimum(noise + 2 * np.abs(slopes), 0.25)
    threshold = -ndtri(FALSE_ALARMS / 2 / max(slopes.size, 1))
    clear = np.abs(slopes) > np.maximum(threshold * np.sqrt(noise * leverage), 1e-6 * unit)

    labels = design.labels()[1:]
    return [
        {
            "arm": None if design.shared else problem.arms[model].id,
            "weights": [
                {"feature": labels[column], "weight": float(slopes[model, column])}
                for column in np.argsort(-np.abs(slopes[model]) * clear[model])[:SHOWN]
                if clear[model, column]
            ],
        }
        for model in range(design.models)
        if design.shared or problem.listed[model]
    ]


def _leverage(root: Array) -> Array:
    """(g, p): each estimate's own variance, the diagonal of V⁻¹ − V⁻², in units of the noise.

    The posterior's variance would hide every category, as the values of one feature always add
    up to the intercept.
    """
    inverse = root @ root.mT
    return positive_part(np.linalg.diagonal(inverse) - np.vecdot(inverse, inverse))
