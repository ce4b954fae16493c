"""Which features matter, for the report."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from armful.bandits.evidence.arms.counts import Counts
from armful.bandits.evidence.models.moments import LinearMoments
from armful.bandits.inference.ridge import Ridge
from armful.bandits.types import divide, positive_part

SHOWN = 5
FALSE_ALARMS = 0.05
"""The chance that any feature of any arm is listed when none matters, at one reading."""


def feature_effects(evidence: LinearMoments, counts: Counts) -> list[dict[str, Any]]:
    """For each model, the strongest slopes of the reward, per standard deviation of a feature."""
    design, problem = evidence.design, counts.problem
    fit = Ridge.fit(*evidence.standardised(), counts, ridge=1.0)
    unit = counts.pooled_sd[0, 0]
    slopes, root = fit.theta[0, :, 1:], fit.root[0] / unit

    # The estimate's own variance, V⁻¹ − V⁻². The posterior's would hide every category, as the
    # values of one feature always add up to the intercept.
    inverse = root @ root.mT
    leverage = positive_part(np.einsum("gii->gi", inverse) - (inverse**2).sum(axis=-1))[:, 1:]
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
