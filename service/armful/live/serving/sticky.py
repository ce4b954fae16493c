"""What a sticky subject is shown when they come back.

The decisions that a subject was drawn for stay theirs. While those cannot be shown, because of a
pin, a retired arm, a price limit or `candidates`, the subject gets stand-ins. A stand-in counts
nowhere, and its rewards go to the drawn decision. If it took that decision's place, the subjects of
one arm would lose their rewards and those of another would not.

Under `pricing`, a customer who comes back after the window is making a new visit, in which they may
buy again. Their offer is renewed: a new decision at the same price takes the old one's place.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from armful.live.experiments.experiment import Experiment
from armful.live.management import layers
from armful.live.runtime.clock import SECOND
from armful.live.serving.check import CheckedRequest, can_serve, is_pinned
from armful.live.serving.columns import Draw, write_down
from armful.live.serving.enrolment import Unit, enrols
from armful.live.serving.requests import RankRequest
from armful.live.serving.transaction import Transaction
from armful.live.serving.updates import confirm
from armful.storage import ids
from armful.storage.records import Assignment, Decision


class Assigned(NamedTuple):
    """A sticky subject's decisions, as they bear on one request."""

    drawn: list[Decision]
    stand_ins: list[Decision]
    shown: list[Decision]
    """The drawn decisions if they fit the request, or else the stand-ins if those do, or none."""

    @property
    def is_at_rest(self) -> bool:
        """Whether `show_again` is sure to change nothing."""
        is_seen = not any(row.unconfirmed for row in self.drawn)
        return self.shown is not self.drawn or (is_seen and not self.stand_ins)


def has_lapsed(experiment: Experiment, assignment: Assignment, now: int) -> bool:
    lifetime = experiment.definition.sticky_seconds
    return bool(lifetime and now - assignment.created_at > lifetime * SECOND)


def assigned(
    transaction: Transaction, experiment: Experiment, checked: CheckedRequest, shared: Draw | None
) -> Assigned | None:
    """The subject's decisions, unless they have lapsed or answer another kind of call.

    Where calls share an arm, `shared` is the unit's draw, and the subject is shown nothing else.
    """
    assignment = transaction.assignment(checked.subject) if checked.is_sticky else None
    if assignment is None:
        return None
    if checked.request.subject and has_lapsed(experiment, assignment, transaction.now):
        return None
    rows = [
        transaction.decisions[id]
        for id in ids.split(assignment.decisions)
        if id in transaction.decisions
    ]
    drawn = [row for row in rows if row.stands_in_for is None]
    if not drawn or (drawn[0].position is None) != (checked.positions is None):
        return None
    if checked.unit and unit_of(drawn[0]) != unit_of(checked.unit):
        return None
    most = checked.request.k if isinstance(checked.request, RankRequest) else 1
    if not _length(experiment, checked, drawn[0]) <= len(drawn) <= most:
        return None
    is_closed = transaction.now > experiment.expiry(drawn[0], experiment.longest_window)
    if (
        drawn[0].held_out
        and not drawn[0].period
        and _has_left_holdout(experiment, checked, drawn[0], is_closed)
    ):
        return None

    def fits(rows: list[Decision]) -> bool:
        if checked.unit is None:
            return _can_show(experiment, checked, rows)
        return bool(rows and shared and (rows[0].arm, rows[0].price) == (shared.arm, shared.price))

    can_show = fits(drawn)
    is_unseen = all(row.unconfirmed for row in drawn)
    if is_unseen and (transaction.now > experiment.expiry(drawn[0]) or not can_show):
        return None
    stand_ins = [row for row in rows if row.stands_in_for is not None]
    if can_show:
        return Assigned(drawn, stand_ins, drawn)
    return Assigned(drawn, stand_ins, stand_ins if fits(stand_ins) else [])


def unit_of(row: Decision | Unit) -> tuple[int | None, int | None, bool | None]:
    """What tells one unit from another. A subject gets a new decision whenever it changes."""
    return row.group_key, row.period, row.washout


def is_enrolled(
    transaction: Transaction, experiment: Experiment, checked: CheckedRequest, past: Assigned | None
) -> bool:
    """Whether the person is enrolled: by their latest name, or already under an earlier one."""
    definition, own = experiment.definition, transaction.names_of(checked.subject)
    if checked.unit or checked.request.subject in definition.overrides:
        return checked.is_enrolled
    if definition.layer and own:
        home = layers.first_to_decide(transaction.connection, definition.layer, own)
        return enrols(experiment, own[0]) if home is None else home == experiment.key
    if definition.layer or not definition.sticky:
        return checked.is_enrolled
    deciding = [name for name in (past.drawn[0].subject, *own) if name] if past else own[:1]
    if not deciding:
        return checked.is_enrolled
    return any(enrols(experiment, name) for name in deciding)


def show_again(
    transaction: Transaction, experiment: Experiment, checked: CheckedRequest, past: Assigned
) -> list[Decision]:
    """Returns `past.shown`. A subject who is back at their own decisions loses any stand-ins."""
    if past.shown is past.drawn:
        if past.stand_ins:
            transaction.assign(checked.subject or b"", past.drawn, sticky=True)
        if not checked.request.deferred:
            transaction.seen += [(experiment, row.id) for row in past.drawn if row.unconfirmed]
    return past.shown


def needs_renewal(transaction: Transaction, experiment: Experiment, past: Assigned) -> bool:
    """Whether the subject's offer has run out, so that this is a new visit."""
    return experiment.renews_offers and transaction.now > experiment.expiry(past.drawn[0])


def renewed(experiment: Experiment, checked: CheckedRequest, row: Decision) -> Draw:
    """The same price again, at today's cost.

    It is learned from, but one customer's offers are not independent. So it has no distribution,
    which keeps it out of the arms' comparison, and it joins the lift only in their cluster.
    """
    draw = write_down(experiment, checked, row.arm, row.probability or 1.0, position=row.position)
    if row.cluster is not None or row.holdout == 1:
        draw = draw._replace(
            held_out=row.held_out, holdout=row.holdout, agreement=row.agreement, cluster=row.cluster
        )
    own = experiment.arms[row.slot].price or 0.0
    if change := (row.price or own) - (draw.price or own):
        change *= (checked.request.item and checked.request.item.get("rate")) or 1.0
        return draw._replace(price=row.price, value=(draw.value or 0.0) + change, value_given=True)
    return draw


def assign(
    transaction: Transaction,
    experiment: Experiment,
    subject: bytes,
    past: Assigned | None,
    new: list[Decision],
) -> list[Decision]:
    """Give the subject these new decisions. They become stand-ins if the subject has others."""
    if past is None:
        transaction.assign(subject, new, sticky=True)
        return new
    if needs_renewal(transaction, experiment, past):
        first = transaction.assignment(subject)  # `sticky_seconds` still counts from it
        assert first is not None
        transaction.claim(first._replace(decisions=b"".join(row.id for row in new)))
        transaction.decisions |= {row.id: row for row in new}
        return new
    pairs = list(zip(new, past.drawn, strict=False))
    stand_ins = [row._replace(stands_in_for=drawn.id) for row, drawn in pairs]
    transaction.assign(subject, [*stand_ins, *past.drawn], sticky=True)
    # With one price for everyone, the same step on a new list price moves nobody.
    seen = attrgetter("arm", "position", *(() if experiment.lists_prices else ["price"]))
    kept = set(map(seen, new))
    transaction.moved += [(experiment, row.id) for row in past.drawn if seen(row) not in kept]
    return stand_ins


def moved_by(
    transaction: Transaction, experiment: Experiment, past: Assigned | None, arms: Sequence[str]
) -> list[tuple[Experiment, bytes]]:
    """The decisions to mark as moved if a subject who is no longer enrolled sees these arms."""
    others = (row for row in (past.drawn if past else ()) if row.arm not in arms)
    return [(experiment, row.id) for row in others if _can_move(experiment, row, transaction.now)]


def note_visits(transaction: Transaction) -> None:
    """Confirm what was shown after all, and mark what another arm may now affect."""
    transaction.read_decisions({id for _, id in transaction.seen + transaction.moved}, lock=True)
    for experiment, id in transaction.seen:
        confirm(transaction, experiment, transaction.decisions[id])
    for experiment, id in transaction.moved:
        row = transaction.decisions[id]
        if _can_move(experiment, row, transaction.now):
            transaction.update(row._replace(moved=True))
            transaction.changes[experiment.key].add(row, moved=1)


def _can_move(experiment: Experiment, row: Decision, now: int) -> bool:
    """Whether the decision is not yet marked, and another arm could still affect its outcome."""
    is_final = row.reward is not None and experiment.problem.first_is_final
    return row.counts and not (row.moved or is_final or now > experiment.expiry(row))


def _has_left_holdout(
    experiment: Experiment, checked: CheckedRequest, drawn: Decision, is_closed: bool
) -> bool:
    """Whether a held-out subject is to be drawn for afresh.

    They are not while their decision is being compared, since only one side would lose its rewards.
    """
    share = experiment.problem.holdout
    if drawn.holdout == 1:
        return share < 1 and checked.is_held_out is not True
    return is_closed and (share == 0 or checked.is_held_out is False)


def _length(experiment: Experiment, checked: CheckedRequest, first: Decision) -> int:
    """How many decisions the subject must be shown. A held-out slate ends with its baseline."""
    if first.held_out and checked.baseline and not is_pinned(experiment, checked.options):
        return len(checked.baseline)
    return checked.positions or 1


def _can_show(experiment: Experiment, checked: CheckedRequest, decisions: list[Decision]) -> bool:
    options, problem = checked.options, experiment.problem
    if not decisions or len(decisions) != _length(experiment, checked, decisions[0]):
        return False
    if options and options.allowed is not None:
        prices = (row.price or experiment.arms[row.slot].price for row in decisions)
        if not all(price in options.allowed for price in prices):
            return False
    if is_pinned(experiment, options):
        return decisions[0].slot == problem.pinned
    if decisions[0].held_out and checked.baseline:
        return [row.arm for row in decisions] == checked.baseline
    if problem.holdout == 1 and not decisions[0].held_out and checked.baseline != []:
        return False
    return all(can_serve(experiment, options, row.arm) for row in decisions)
