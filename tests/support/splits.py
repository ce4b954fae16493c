"""Logs of two arms, of which the second always converts 0.1 more than the first."""

from dataclasses import replace

import numpy as np

from armful.offline.logs.row import LoggedRow

ROWS = 4_000
EARLY = np.arange(ROWS) < ROWS / 2
FALLING = np.where(EARLY, 0.5, 0.1)
"""The first arm's rate. Over the whole log the arms earn 0.3 and 0.4."""
SWAPPED = np.where(EARLY, 0.1, 0.9)
"""The second arm's share: 90/10, and then 10/90."""


def played(share=0.5, rate=FALLING, *, logged=False, seed=0, **columns):
    rng = np.random.default_rng(seed)
    second = rng.random(ROWS) < share
    rewards = rng.random(ROWS) < rate + 0.1 * second
    chances = np.where(second, share, 1 - share).tolist() if logged else [None] * ROWS
    return [
        LoggedRow(str(int(arm)), float(reward), chance, **dict(zip(columns, rest, strict=True)))
        for arm, reward, chance, *rest in zip(
            second, rewards, chances, *columns.values(), strict=True
        )
    ]


def shuffled(rows):
    return [rows[index] for index in np.random.default_rng(1).permutation(len(rows))]


def by(rows, *fields):
    return sorted(rows, key=lambda row: [getattr(row, field) for field in fields])


def without_probability(rows, lost):
    return [replace(row, probability=None) if lost(n, row) else row for n, row in enumerate(rows)]
