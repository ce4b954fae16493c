"""Each arm against the control on every metric, kept by decision time until outcomes settle."""

from collections.abc import Mapping

import numpy as np

from armful.bandits.events import Events
from armful.bandits.evidence.reports.covariates import Predictors, covariate_of
from armful.bandits.evidence.reports.metrics import Measurements, MetricEvidence
from armful.bandits.evidence.reports.pairs import (
    OUTCOME_COLUMNS,
    Pairing,
    outcome_terms,
    split_sides,
)
from armful.bandits.evidence.reports.sides import NEGLIGIBLE, Side, Weighted
from armful.bandits.problem import Problem
from armful.bandits.types import Array

STEPS = 8
"""A bucket spans this part of its metric's window."""
BUCKETS = STEPS + 2
"""The closed sums, the buckets that a window spans, and the one that is filling."""
NARROWEST_SECONDS = 0.001
ALONE = slice(OUTCOME_COLUMNS, OUTCOME_COLUMNS + Predictors.ALONE)


class MetricComparisons(MetricEvidence):
    """Every metric has the same number of buckets, whatever its window."""

    key = "metric_comparisons"
    stored = ("sums", "unanswered", "latest")

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        assert problem.control is not None
        metrics, self._control = problem.metrics, problem.control
        self._windows = np.array([metric.window for metric in metrics], float)
        self._widths = np.maximum(self._windows / STEPS, NARROWEST_SECONDS)
        self._silence_is_zero = np.array([metric.silence_is_zero for metric in metrics])
        self._first_is_final = np.array([metric.first_is_final for metric in metrics])
        fields = {metric.covariate for metric in metrics if metric.covariate is not None}
        self._covariates = {f: np.array([m.covariate == f for m in metrics]) for f in fields}

        columns = OUTCOME_COLUMNS + Predictors.COLUMNS * bool(fields)
        shape = problem.runs, len(metrics), BUCKETS
        self.sums = np.zeros((*shape, columns, 2, problem.size))
        self.unanswered = np.zeros(shape)
        self.latest = np.zeros((1, *shape[1:]))  # the time of each bucket's last decision
        self.now = 0.0

    def dump(self, prefix: str = "") -> dict[str, Array]:
        return super().dump(prefix) | {
            f"{prefix}now": np.array([self.now]),
            f"{prefix}control": np.array([self._control]),
            f"{prefix}windows": self._windows,
        }

    def restore(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        self.now = float(arrays[f"{prefix}now"][0])

    def carried_over(self, arrays: Mapping[str, Array], prefix: str) -> Array:
        """An archive outlives a change of control or window, but its comparisons cannot."""
        alike = arrays[f"{prefix}windows"][:, None] == self._windows
        alike &= arrays[f"{prefix}control"][0] == self._control
        return np.asarray(super().carried_over(arrays, prefix) & alike)

    def advance(self, now: float) -> None:
        steps = np.minimum(now // self._widths - self.now // self._widths, BUCKETS - 1).astype(int)
        self.now = now
        for metric in np.flatnonzero(steps):
            for array, merge in (
                (self.sums, np.sum),
                (self.unanswered, np.sum),
                (self.latest, np.max),
            ):
                buckets, step = array[:, metric], steps[metric]
                buckets[:, 0] = merge(buckets[:, : step + 1], axis=1)
                buckets[:, 1:-step] = buckets[:, step + 1 :]
                buckets[:, -step:] = 0

    def update(self, events: Events) -> None:
        if events.distribution is None:
            return
        chances = np.broadcast_to(events.distribution, (*events.arm.shape, self.problem.size))
        served = np.ones(events.arm.shape, bool) if events.settled is None else ~events.settled
        covariates = {field: covariate_of(events, field) for field in self._covariates}
        if (decided := served & (events.issued != 0)).any():
            self._add_decisions(events, np.nonzero(decided), chances, covariates)
        if found := self.measurements(events, served):
            self._add_measurements(events, found, chances, covariates)

    def settled(self) -> tuple[Side, Side]:
        """The arms' sides and the control's, each (R, M, K)."""
        sums = np.einsum("rmb,rmbcsk->crmsk", self._settled_buckets().astype(float), self.sums)
        sides = Side.at_fixed_value(Weighted(*sums[:OUTCOME_COLUMNS]), np.ones(1))
        return split_sides(sides, sums[OUTCOME_COLUMNS:] if self._covariates else None)

    def ready_at(self, index: int) -> float | None:
        """If all of a metric's decisions are waiting, the time by which some will have settled."""
        used = self.sums[0, index, :, 0].sum(axis=(1, 2)) > NEGLIGIBLE
        first = int(used.argmax())
        if not used.any() or self._settled_buckets()[0, index, first]:
            return None
        end = self._edges()[index, 0] + first * self._widths[index]
        last = end if first == BUCKETS - 1 else self.latest[0, index, first]
        return float(last + self._windows[index])

    def _settled_buckets(self) -> Array:
        """(R, M, buckets). Events are heard before silence is, so there must be no gaps."""
        windows = self._windows[:, None]
        closed = (self.latest + windows < self.now) | (windows == 0) | (np.arange(BUCKETS) == 0)
        answered = ~self._silence_is_zero[:, None] | (self.unanswered == 0)
        return np.logical_and.accumulate(closed | answered & self._first_is_final[:, None], axis=2)

    def _edges(self) -> Array:
        """(M, buckets − 1): where each open bucket starts."""
        widths = self._widths[:, None]
        return np.asarray((self.now // widths + np.arange(-STEPS, 1)) * widths)

    def _add_decisions(
        self, events: Events, at: tuple[Array, ...], chances: Array, covariates: dict[str, Array]
    ) -> None:
        """Sums them once for each stretch of time that no metric's buckets divide."""
        edges, time, issued = self._edges(), events.time[at], events.issued[at].astype(float)
        cuts = np.sort(np.append(edges, self.since))
        used, stretch = np.unique(cuts.searchsorted(time, "right"), return_inverse=True)
        runs, count = self.problem.runs, len(used)
        last = np.full(count, -np.inf)
        np.maximum.at(last, stretch, time)
        bucket = (last >= edges[..., None]).sum(axis=1)  # (M, stretches)
        falls_in = (bucket[:, None] == np.arange(BUCKETS)[:, None]) & (
            last >= self.since[:, None, None]
        )
        np.maximum(self.latest, (falls_in * last).max(axis=2), out=self.latest)

        cell = at[0] * count + stretch
        pairing = Pairing(cell, runs * count, events.arm[at], chances[at], self._control)

        def spread(sums: Array, metrics: Array) -> Array:
            """From (R × stretches, ...) to (R, M, buckets, ...), with zeros for other metrics."""
            shares = (falls_in & (metrics & self._silence_is_zero)[:, None, None]).reshape(
                -1, count
            )
            added = shares.astype(float) @ sums.reshape(runs, count, -1)
            return np.asarray(added.reshape(runs, *falls_in.shape[:2], *sums.shape[1:]))

        everyone = np.ones(len(self.numbers), bool)
        self.unanswered += spread(np.bincount(cell, issued, runs * count), everyone)
        self.sums[:, :, :, 0:3:2] += spread(pairing.sums([(issued, 1), (issued, 2)]), everyone)
        for field, metrics in self._covariates.items():
            terms = Predictors(covariates[field][at]).alone(issued)
            self.sums[:, :, :, ALONE] += spread(pairing.sums(terms), metrics)

    def _add_measurements(
        self, events: Events, found: Measurements, chances: Array, covariates: dict[str, Array]
    ) -> None:
        at, metric, sign, amount = found
        bucket = (events.time[at][:, None] >= self._edges()[metric]).sum(axis=1)
        place = np.ravel_multi_index((at[0], metric, bucket), self.unanswered.shape)
        used, cell = np.unique(place, return_inverse=True)
        awaited = self._silence_is_zero[metric]  # so its decision has been counted already
        count, total = sign * ~awaited, sign * amount
        terms = outcome_terms(count, total, total * amount)
        if covariates:
            values = np.full(len(metric), np.nan)
            for field, metrics in self._covariates.items():
                values = np.where(metrics[metric], covariates[field][at], values)
            predictors = Predictors(values)
            terms += [*predictors.alone(count), *predictors.times(total)]
        pairing = Pairing(cell, len(used), events.arm[at], chances[at], self._control)
        places = np.unravel_index(used, self.unanswered.shape)
        self.sums[places] += pairing.sums(terms)
        self.unanswered[places] -= np.bincount(cell, sign * awaited)
