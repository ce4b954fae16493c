"""What a simulation will cost, estimated before it starts.

Work is counted in the units of `limits.SIMULATION_WORK`. The weights below were fitted to
timings, and are good to a factor of about three.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, log

from armful import limits
from armful.bandits.auto.sample import MAX_ROWS
from armful.bandits.auto.scoring import NOISE_OFFSETS
from armful.bandits.comparison.unit_totals import MOST_ROWS
from armful.bandits.evidence.windows.stretches import MOST_STRETCHES
from armful.bandits.policies.base import Policy
from armful.bandits.snapshot import BANK_DRAWS
from armful.errors import Invalid
from armful.offline.environments.base import Environment
from armful.offline.simulation.delay import Delay
from armful.offline.simulation.runner import BLOCK_CELLS, CURVE_POINTS, Design, problem_for
from armful.offline.simulation.sharing import SharedArms

GROUP_RUNS = 250
GROUP_CELLS = 8_000_000
"""Runs are played in groups no larger than these."""
OPEN_BUCKETS = 70
BLOCK_WORK = 4_000
"""Python's share of making one decision rule, however many runs there are."""
DUEL_WORK = 12
FIT_WORK, FIT_WORK_PER_FEATURE = 25_000, 3_000
ROW_WORK, ROW_WORK_PER_FEATURE = 30, 6
"""What a policy that refits spends in each run: on each fit, and on each row of it."""
FITS_PER_ROW = 40


@dataclass(frozen=True)
class Workload:
    """One policy in one environment."""

    policy: Policy
    arms: int
    comparable: bool
    regressors: int
    models: int
    width: int
    pairs: int
    phases: int
    delay: int
    sharing: SharedArms | None

    @classmethod
    def of(
        cls, environment: Environment, policy: Policy, delay: Delay, design: Design
    ) -> "Workload":
        """Refuses a policy that cannot play `environment`."""
        problem = problem_for(environment, policy, 1, delay, design)
        arms, width = problem.arm_count, environment.width
        regressors = 1 + width + policy.extra_regressors
        partners = DUEL_WORK if policy.feedback == "duel" else ceil((policy.row_length or 0) / 4)
        return cls(
            policy,
            arms,
            problem.comparable,
            regressors=regressors if policy.contextual else 0,
            models=1 if policy.scores_features else arms,
            width=width,
            pairs=arms * arms * partners,
            phases=len({0, *environment.changes()}),
            delay=delay if isinstance(delay, int) else delay.window,
            sharing=design.sharing,
        )

    def cells(self, horizon: int) -> int:
        """How many numbers one run holds at its peak."""
        buckets = OPEN_BUCKETS if self.delay else 1
        compared = self.arms if self.comparable else 0
        sums = (buckets + MOST_STRETCHES) * (20 * self.arms + 8 * compared**2)
        bank = 4 * BANK_DRAWS * self.arms
        models = (6 + self.policy.memory.slices) * self.models * self.regressors**2
        row = 10 + compared + self.width + (self.policy.row_length or 0)
        in_flight = 3 * min(self.delay, horizon) * row
        if self.policy.refits:
            models = min(horizon, MAX_ROWS) * (80 + 10 * self.width) + 2 * NOISE_OFFSETS
        if self.sharing:
            sums += 4 * self._unit_cells(horizon) + self.sharing.groups * (4 + self.arms)
        return sums + bank + models + 6 * self.pairs + in_flight + 32 * self.arms * self.width

    def group(self, horizon: int) -> int:
        return min(max(GROUP_CELLS // self.cells(horizon), 1), GROUP_RUNS)

    def work(self, horizon: int, runs: int) -> float:
        group = min(self.group(horizon), runs)
        blocks = self._blocks(horizon, group)
        per_step = 1 + self.arms * self.width / 20 + (self.policy.row_length or 0) / 3
        per_block = 2 * self.arms + self.pairs / 3
        overhead = float(BLOCK_WORK)
        if self.policy.refits:
            fitted = min(FITS_PER_ROW, blocks * MAX_ROWS / horizon)
            per_step += fitted * (ROW_WORK + ROW_WORK_PER_FEATURE * self.width)
            per_step += self.arms * (2 + self.width)
            per_block += FIT_WORK + FIT_WORK_PER_FEATURE * self.width + 10 * self.arms
        elif self.policy.contextual:
            per_step += self.arms * (1 + self.regressors / 20 + self.regressors**2 / 1_000)
            per_block += self.models * self.regressors**2 * (0.2 + self.regressors / 400)
            overhead += BLOCK_WORK + 400 * self.models
        elif self.policy.learns:
            per_block += self.arms * min(horizon / blocks, BANK_DRAWS)
        per_block *= self.policy.fitting_cost
        if self.sharing:
            per_step += 10 + 3 * self.arms
            per_block += self._unit_cells(horizon)
            overhead += 6 * BLOCK_WORK
        if self.delay:
            per_step += 3
            per_block += OPEN_BUCKETS * self.arms + min(self.delay, horizon) / 10
            overhead += 3 * BLOCK_WORK
        return runs * (horizon * per_step + blocks * per_block) + (
            ceil(runs / group) * blocks * overhead
        )

    def _unit_cells(self, horizon: int) -> int:
        """The size of a run's table of units."""
        units = self.sharing.count(horizon) if self.sharing else 0
        return min(units, MOST_ROWS) * (20 + 3 * self.arms * self.comparable)

    def _blocks(self, horizon: int, runs: int) -> float:
        """How many times the simulator asks for a decision rule."""
        per_arm = 32 if self.width or self.policy.contextual else 1
        blocks = CURVE_POINTS + horizon * runs * (self.arms * per_arm + 8) / BLOCK_CELLS
        if self.policy.learns:
            share, span = self.policy.staleness, self.policy.memory.span
            growing = min(horizon / self.phases, span)
            blocks += self.phases * (1 + log(max(share * growing, 1))) / max(share, 1e-9)
            blocks += horizon / max(share * span, 1) if span < horizon else 0
        if self.sharing and self.sharing.period_steps:
            blocks += horizon / self.sharing.period_steps
        return min(blocks + self.phases, horizon)


def check_work(loads: Sequence[Workload], horizon: int, runs: int) -> None:
    """Refuse a simulation past the limits, and say what would fit."""

    def held(horizon: int) -> bool:
        return all(load.cells(horizon) <= limits.SIMULATION_CELLS for load in loads)

    def fits(horizon: int, runs: int) -> bool:
        work = sum(load.work(horizon, runs) for load in loads)
        return held(horizon) and work <= limits.SIMULATION_WORK

    if fits(horizon, runs):
        return
    cures = []
    if fewer := _largest(runs, lambda count: fits(horizon, count)):
        cures.append(f"`runs` {fewer} at this horizon")
    if shorter := _largest(horizon, lambda steps: fits(steps, runs)):
        cures.append(f"`horizon` {shorter} at this many runs")
    if not cures and (shorter := _largest(horizon, lambda steps: fits(steps, 1))):
        cures.append(f"`runs` 1 with `horizon` {shorter}")
    lack = "take too long" if held(horizon) else "need too much memory"
    cure = f"What would fit: {', or '.join(cures)}." if cures else "Use fewer arms or features."
    raise Invalid(f"{runs:,} runs of {horizon:,} steps would {lack}. {cure}", "too_much_work")


def _largest(limit: int, fits: Callable[[int], bool]) -> int:
    """The largest count up to `limit` that fits, rounded down to two digits, or 0."""
    count = bisect_left(range(1, limit + 1), True, key=lambda count: not fits(count))
    unit: int = 10 ** max(len(str(count)) - 2, 0)
    return count // unit * unit
