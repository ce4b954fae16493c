"""Notices when the past has stopped being a guide: a favourite has fallen, or a lead has turned.

The two go together. A favourite has nearly all the traffic, so its own fall shows at once, but
nothing shows whether its starved rivals fell with it. A *fall* therefore only makes a policy
compare the arms again, as in Besson, Kaufmann, Maillard and Seznec, "Efficient change-point
detection for tackling piecewise-stationary bandits" (2022). A *reversal* is what that comparison
may then prove, and only a reversal touches a verdict.
"""

import numpy as np

from armful.bandits.comparison.arms import ArmPairs
from armful.bandits.comparison.overlap import Comparison, Contrast
from armful.bandits.comparison.sequences import BURN_IN, mixture_radius
from armful.bandits.comparison.settling import known_lag
from armful.bandits.comparison.sides import Difference, Weighted
from armful.bandits.comparison.units import design_effects
from armful.bandits.events import Events
from armful.bandits.evidence.arms.counts import StretchTally
from armful.bandits.evidence.arms.ledger import Tally, lower_columns
from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.windows.stretches import Stretches, onwards
from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Problem
from armful.bandits.types import Array, divide, positive_part

FALL = 0.3
"""A fall is a drop by this share of an arm's mean. Less is the ordinary swing of a day or week."""
CLEAR = 3.0
"""The standard errors by which a drop must exceed `FALL`. A false alarm costs only some traffic."""
BUSY = 0.5
"""A favourite has had at least this share of the busiest arm's decisions."""
MOST_FALLS = 4
SUGGESTIONS = 4
"""Where decisions are not independent, so many times are tried for a reversal."""
KEPT_SHARE = 0.2
"""While it is in question, the arm that the old evidence favours keeps this much of the traffic.
Starved, it could never be proved worse, and the verdict would go on naming it."""
REVERSAL_SHARE = 0.05
"""The share of a comparison's chance of error that a reversal may use. Each start gets the part of
this that its data make of the whole, as there are many short stretches for luck to strike in, and
few long ones."""


class Declared(Evidence):
    """The verdict that each run has been given, which a policy may act on.

    The server has one run, and stores its verdict with the experiment. The simulator's runs each
    get theirs at a different step, so it keeps them here.
    """

    key = "declared"
    stored = ("given", "slot")

    def __init__(self, problem: Problem) -> None:
        decided = problem.decided
        winner = decided.slot if decided else None
        # Only a plan can end a test without a winner.
        ended = winner is not None or bool(decided and problem.plan)
        self.given = np.full(problem.runs, ended)
        self.slot = np.full(problem.runs, -1 if winner is None else winner)

    def update(self, events: Events) -> None:
        """No event changes a verdict that has been given."""


def reversal(earlier: Difference, later: Difference, whole: Difference, alpha: float) -> Array:
    """How clearly a comparison turned at some time, in standard errors, or 0 if it did not.
    `earlier` is the comparison before then, and `later` since.

    The later data must prove a lead that the `whole` of them does not, and must differ from the
    earlier beyond chance. A base rate that moves changes the size of a lead but not its sign, so
    it cannot pass the first test against a true winner.
    """
    sign, share = np.sign(later.value), divide(later.information, whole.information)
    is_proved = later.is_proved(alpha * REVERSAL_SHARE * share.clip(1e-12, 1))
    is_news = sign * whole.value <= whole.radius(alpha)
    return np.asarray(positive_part(sign * shift(earlier, later, alpha)) * (is_proved & is_news))


def turning_point(
    comparison: Comparison,
    divided: list[Contrast],
    knowledge: Knowledge,
    alpha: float,
    among: Array | bool = True,
) -> Array:
    """(R,): the time of the clearest reversal, or −∞. `divided` has the sides before and since the
    start of each stretch, (R, stretches, ...), of which those `among` its last axis count.

    Stretches take decisions as independent. Where those share an arm or a slate, stretches only
    suggest the time, and the full comparison must then bear it out.
    """
    earlier, later = (sides.difference() for sides in divided)
    one, other, binary = divided[1]
    whole = Difference.between(one.take(np.s_[:, :1]), other.take(np.s_[:, :1]), binary)
    clarity = reversal(earlier, later, whole, alpha) * among
    clarity = clarity.reshape(*clarity.shape[:2], -1).max(axis=2)
    starts = np.where(clarity > 0, comparison.timeline.stretches.starts, -np.inf)
    suggested = np.take_along_axis(starts, np.argsort(-clarity, axis=1)[:, :SUGGESTIONS], axis=1).T
    if not (knowledge.problem.shares_arms or knowledge.ledger.has_slates):
        return np.asarray(suggested[0])
    found = np.full(len(starts), -np.inf)
    for start in suggested:
        if (is_open := np.isinf(found) & np.isfinite(start)).any():
            parts = comparison.read_before(knowledge, start), comparison.read(knowledge, start)
            earlier, later = (sides.difference() for sides in parts)
            clarity = reversal(earlier, later, comparison.read(knowledge).difference(), alpha)
            is_borne_out = (clarity * np.outer(among, among)).reshape(len(start), -1).any(axis=1)
            found = np.where(is_open & is_borne_out, start, found)
    return found


def shift(earlier: Difference, later: Difference, alpha: float) -> Array:
    """By how many standard errors a difference has risen, or 0 if its change could be chance."""
    change, variance = later.value - earlier.value, later.variance + earlier.variance
    differs = np.abs(change) > mixture_radius(variance, np.hypot(later.grain, earlier.grain), alpha)
    return divide(change, np.sqrt(variance) * (differs & earlier.known & later.known))


def declared_in(knowledge: Knowledge) -> Declared:
    """The verdicts that stand: the simulator's, or else the one that the server has stored."""
    return knowledge.get(Declared) or Declared(knowledge.problem)


def last_reversal(knowledge: Knowledge) -> Array:
    """(R,): the time from which the verdict compares the arms, or −∞."""
    comparisons = knowledge.get(ArmPairs)
    return (
        comparisons.timeline.restarted if comparisons else np.full(knowledge.problem.runs, -np.inf)
    )


def last_change(knowledge: Knowledge) -> Array:
    """(R,): the time of the last reversal, or of a later fall. −∞ if there has been neither.

    It finds the clearest fall, and then looks in what follows for another, or for a recovery. None
    is stored, so a passing dip is forgotten in time, and all the evidence counts again.
    """
    problem, since = knowledge.problem, last_reversal(knowledge)
    # The tally is of single decisions' totals, which say too little of a mean.
    stretches = _stretches_of(knowledge.get(ArmPairs if problem.is_mean else StretchTally))
    if stretches is None or len(starts := stretches.starts) < 2:
        return since
    after = _means_onwards(knowledge) if problem.is_mean else _heard_onwards(knowledge)
    after = np.ascontiguousarray(np.moveaxis(after, -1, 2))  # (sums, ways, K, R, stretches)
    runs, first = np.arange(problem.runs), starts.searchsorted(since)
    declared = (np.arange(problem.size)[:, None] == declared_in(knowledge).slot)[..., None]
    active, sign = problem.active[:, None, None], np.sign(problem.values)[:, None, None]
    has_fallen = np.zeros(problem.runs, bool)
    for _ in range(MOST_FALLS):
        before = after[..., runs, np.minimum(first, len(starts) - 1), None] - after
        decisions = before[0] * active
        is_favourite = (decisions >= BUSY * decisions.max(axis=1, keepdims=True)) | declared
        clarity = _clarity(before, after, sign)
        if has_fallen.any():
            clarity = np.maximum(clarity, _clarity(after, before, sign) * has_fallen[:, None])
        clarity = (clarity * (is_favourite & active)).max(axis=(0, 1))  # (R, stretches)
        if not (has_fallen := clarity.max(axis=1) > CLEAR).any():
            break
        first = np.where(has_fallen, clarity.argmax(axis=1), first)
        since = np.where(has_fallen, starts[clarity.argmax(axis=1)], since)
    return since


def _stretches_of(evidence: Evidence | None) -> Stretches | None:
    if isinstance(evidence, ArmPairs):
        return evidence.timeline.stretches
    return evidence.stretches if isinstance(evidence, StretchTally) else None


def _clarity(before: Array, after: Array, sign: Array) -> Array:
    """By how many standard errors the mean has fallen by more than `FALL`."""
    (old, was, spread), (new, now, later_spread) = _moments(before), _moments(after)
    # A stretch with no reward looks noiseless, so it is given the noise that the limit implies.
    later_spread = np.maximum(later_spread, (1 - FALL) * spread)
    variance = (1 - FALL) ** 2 * spread / old.clip(1) + later_spread / new.clip(1)
    is_known = np.minimum(old, new) >= BURN_IN
    return divide(sign * (was - now) - FALL * np.abs(was), np.sqrt(variance) * is_known)


def _moments(sums: Array) -> tuple[Array, Array, Array]:
    """The number of outcomes, their mean and their variance. `sums` has their number, their sum and
    the sum of their squares, or else the `Weighted` sums of a mean."""
    if len(sums) == len(Weighted._fields):
        ratio = Weighted(*sums)
        return ratio.n, ratio.mean, ratio.spread_about(ratio.mean)
    mean, square = sums[1:] / sums[0].clip(1)  # fewer than `BURN_IN` are never read
    return sums[0], mean, positive_part(square - mean**2)


def _means_onwards(knowledge: Knowledge) -> Array:
    """As `_heard_onwards`, with the `Weighted` sums of the settled decisions."""
    comparisons = knowledge[ArmPairs]
    sums = comparisons.own_onwards(knowledge)[:, None]
    if not knowledge.problem.shares_arms:
        return sums
    sides = comparisons.read(knowledge)
    independent = sides._replace(one=sides.one._replace(units=None)).difference().variance
    effect = divide(sides.difference().variance, independent).max(axis=(1, 2), initial=1)
    return np.asarray(sums / effect[:, None, None])


def _heard_onwards(knowledge: Knowledge) -> Array:
    """The number, sum and sum of squares of the outcomes from the start of each stretch on, as if
    they were independent: (3, ways, R, stretches, K). The first stretch stands for the whole log.

    Young decisions would look like a fall, so a stretch waits until nearly all its rewards are in.
    Where rewards add up, only the first of them is sure to come before the window ends. So there
    are then two ways to count: whether a decision earned anything, and later how much.
    """
    problem, ledger = knowledge.problem, knowledge.ledger
    stretches = knowledge[StretchTally].stretches
    ages = knowledge.now - np.append(stretches.starts[1:], stretches.latest)
    lag = known_lag(knowledge)
    ways = [(ledger.longest_wait(), not problem.first_is_final)]
    if not problem.first_is_final:
        ways.append((np.full(problem.runs, problem.window), False))
    counted = []
    for wait, by_hits in ways:
        is_young = (ages < (wait + lag)[:, None])[..., None, None]
        sums = onwards(stretches.sums * ~is_young)
        whole = ledger.timeline.sums.sum(axis=1)[:, : sums.shape[2]]
        sums[:, 0] = whole - (stretches.sums * is_young).sum(axis=1)
        tally = Tally.of(sums)
        n = tally.outcomes(problem)
        if (lower := lower_columns(sums)).size:  # a slate's lower positions are seen less
            n = n - ledger.positions.weights().missed(lower.shape[2]) @ lower
        counted.append((n, tally.hits, tally.hits) if by_hits else (n, tally.total, tally.squares))
    effects = np.atleast_2d(design_effects(knowledge))[:, None]
    return np.asarray(np.array(counted).swapaxes(0, 1) / effects)
