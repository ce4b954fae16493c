"""Which of a subject's decisions an outcome belongs to, when it names no decision itself.

Most go to the subject's latest call, whose id the commit has read already. The log is searched only
for an outcome that happened before that call, or that follows a click.
"""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from armful import limits
from armful.live.experiments.experiment import Experiment
from armful.live.runtime.clock import SECOND
from armful.live.serving.outcomes import Arrival, first_reward_time
from armful.live.serving.transaction import Target, Transaction
from armful.storage import ids, people
from armful.storage.records import Decision, item_id

SEARCH_ROWS = 10
"""A search of the log takes about as long as writing this many rows."""


def attributed(
    transaction: Transaction, experiment: Experiment, target: Target, arrival: Arrival
) -> Decision | None:
    """The decision that was shown, locked. None if there is none, or none that was rewarded."""
    shown = transaction.shown(target)
    if shown is None or target.subject is None or experiment.is_look_up(shown):
        return shown
    subject, until = target.subject, arrival.latest_time(transaction.now)
    rules = experiment.definition.metrics.get(arrival.metric or "")
    if rules and rules.attribution == "last_reward":
        since = until - round(rules.window_seconds * SECOND)
        rows = _history(transaction, subject, since, until, rewarded=True)
        return _locked(transaction, _last_rewarded(transaction, rows, arrival))
    if arrival.at is not None and shown.created_at > until:
        rows = _history(transaction, subject, 0, until, rewarded=False)
        calls = (row for row in rows if row.position in (None, 1) and not row.unconfirmed)
        shown = _locked(transaction, next(calls, None)) or shown
    if rules and shown.position is not None:
        slate = _slate(transaction, transaction.drawn_for(shown) or shown)
        return _locked(transaction, _last_rewarded(transaction, slate, arrival)) or shown
    return shown


def _history(
    transaction: Transaction, subject: bytes, since: int, until: int, rewarded: bool
) -> Iterator[Decision]:
    """The person's decisions of that time, for the subject's item if it has one, newest first."""
    names, item = transaction.names_of(subject) or [ids.name_in(subject)], ids.item_in(subject)
    key = ids.experiment_of(subject)
    rows: Iterable[Decision] = people.history(
        transaction.connection, key, names, since, until, rewarded
    )
    if rewarded:  # the log does not show this commit's own rewards yet
        updated = (row for row in transaction.updated.values() if row.subject in names)
        rows = (*(row for row in updated if ids.experiment_of(row.id) == key), *rows)
    for stored in rows:
        row = transaction.updated.get(stored.id, stored)
        if since <= row.created_at <= until and item == item_id(row.item):
            yield row


def _slate(transaction: Transaction, first: Decision) -> list[Decision]:
    """The slate that `first` begins. Its ids are consecutive, so it is the subject's next rows."""
    rest = people.following(transaction.connection, first, limits.SLATE_POSITIONS)
    own = takewhile(lambda row: (row.position or 1) > 1, rest)
    return [transaction.updated.get(row.id, row) for row in (first, *own)]


def _last_rewarded(
    transaction: Transaction, rows: Iterable[Decision], arrival: Arrival
) -> Decision | None:
    """The newest row that was rewarded before the event. In a slate, the last one clicked."""
    rewarded = [row for row in rows if row.reward and row.counts]
    rewarded.sort(key=lambda row: (row.created_at, row.delay or 0, row.id), reverse=True)
    until = arrival.latest_time(transaction.now)
    in_time = (
        row
        for row in rewarded
        if arrival.at is None or first_reward_time(transaction, row) <= until
    )
    return next(in_time, None)


def _locked(transaction: Transaction, row: Decision | None) -> Decision | None:
    if row is not None:
        transaction.read_decisions({row.id, row.stands_in_for or row.id}, lock=True)
    return row and transaction.decisions.get(row.id)
