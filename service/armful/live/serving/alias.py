"""Inside a commit: records that two names are one person's, and joins what each was given.

From then on `Transaction.assignment` finds the person's decisions under either name, in later
experiments too. What is left to do here concerns the decisions that they already have.

If both names were drawn for in a sticky experiment, the earlier decision becomes the person's. The
later one stands in for it and hands over its outcomes, as if the alias had been known all along.
That is done whatever the two arms are. Leaving out only those who saw different arms would favour
the arm with the most traffic, since they are the keener visitors.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from armful.errors import Invalid
from armful.live.experiments.experiment import Experiment
from armful.live.runtime.clock import SECOND
from armful.live.serving import outcomes
from armful.live.serving.outcomes import Arrival
from armful.live.serving.sticky import has_lapsed, unit_of
from armful.live.serving.transaction import Directory, Transaction, latest
from armful.storage import ids, names, people
from armful.storage.records import OUTCOME, Assignment, Decision, marked

STATUSES = "applied", "duplicate", "kept", "locked"
"""By precedence: a catalogue answers with the first that any of its items has."""
NO_OUTCOMES: dict[str, Any] = dict.fromkeys(
    marked(OUTCOME).keys() - {"reward_events", "moved", "unconfirmed", "void", "void_reason"}
)
"""Blanks all that rewards and events have added to a decision, but not its own standing."""


class Alias(NamedTuple):
    subject: str
    previous: str
    size: int = 1


class Link(NamedTuple):
    """An alias, with the names on each side of it."""

    subject: str
    old: set[str]
    new: set[str]
    is_one_person: bool
    """False if the previous name is shared between people, as a kiosk's id is."""
    searched: set[str]
    """The names under which the old side's decisions may have been made."""

    @classmethod
    def of(cls, alias: Alias, graph: names.Aliases) -> "Link":
        subject, previous, _ = alias
        person = set(graph.people([subject]).get(subject, [subject]))
        earlier, is_one_person = graph.before([previous]), previous in person
        old = {previous, *(earlier & person - {subject} if is_one_person else ())}
        searched = earlier if len(earlier) <= names.MOST_NAMES else old
        return cls(subject, old, {subject, *(person - old)}, is_one_person, searched | person)


def record_aliases(
    transaction: Transaction, directory: Directory, calls: Sequence[Alias]
) -> list[dict[str, Any]]:
    """Stores the aliases, and answers each. Only experiments that know the people are read."""
    connection = transaction.connection
    pairs = {(call.subject, call.previous) for call in calls if call.subject != call.previous}
    names.add_aliases(connection, pairs, transaction.now)
    graph = names.Aliases(connection)
    graph.people({name for call in calls for name in (call.subject, call.previous)})
    links = [Link.of(call, graph) for call in calls]
    decided = people.experiments_of(connection, set().union(*(link.searched for link in links)))
    known = directory.find(connection, set().union(*decided.values()))

    def places(link: Link) -> dict[int, set[bytes]]:
        keys = known.keys() & set().union(*(decided.get(name, ()) for name in link.searched))
        return {key: _places(transaction, known[key], link.old) for key in sorted(keys)}

    reached = list(map(places, links))
    transaction.read_assignments(
        {
            ids.renamed(place, name)
            for link, own in zip(links, reached, strict=True)
            for place in set().union(*own.values())
            for name in link.old | link.new
        }
    )
    answers = []
    for link, own in zip(links, reached, strict=True):
        results = []
        for key, items in own.items():
            has_own = any(key in decided.get(name, ()) for name in link.new - link.old)
            found = {_join(transaction, known[key], place, link, has_own) for place in items}
            if status := next((each for each in STATUSES if each in found), None):
                results.append({"experiment_id": known[key].id, "status": status})
        answers.append({"experiments": results})
    _store_stand_ins(transaction, set().union(*(link.old | link.new for link in links)))
    return answers


def _places(transaction: Transaction, experiment: Experiment, old: Collection[str]) -> set[bytes]:
    """The ids of the old names' assignments, with the name left blank: one, or one an item."""
    if not experiment.problem.is_catalogue:
        return {ids.for_subject(experiment.key, "")}
    own = (ids.for_subject(experiment.key, name) for name in old)
    held = (each for id in own for each in names.item_assignments(transaction.connection, id))
    return {ids.renamed(each.id, "") for each in held}


def _join(
    transaction: Transaction, experiment: Experiment, place: bytes, link: Link, has_own: bool
) -> str | None:
    """Joins both sides' assignments. Returns the status, or None if the old names have none."""

    def held_by(side: Collection[str]) -> list[Assignment]:
        held = (transaction.assignments.get(ids.renamed(place, name)) for name in side)
        return [each for each in held if each and not has_lapsed(experiment, each, transaction.now)]

    theirs, own = latest(held_by(link.old)), latest(held_by(link.new))
    person, definition = link.old | link.new, experiment.definition
    if theirs is None:
        return None
    if definition.locked and own is None:  # or a caller could pick a participant's arm
        return "locked"
    joined = None
    if link.is_one_person and definition.sticky and not definition.locked:
        joined = _merge(transaction, experiment, person, held_by(person))
    if joined or own is None:
        transaction.claim((joined or theirs)._replace(id=ids.renamed(place, link.subject)))
    if own is None:
        return "applied"
    return "duplicate" if own.newest == theirs.newest and not has_own else "kept"


def _merge(
    transaction: Transaction, experiment: Experiment, person: set[str], held: Sequence[Assignment]
) -> Assignment | None:
    """If the person has several assignments, folds them into one and returns it."""
    wanted = {each: ids.split(each.decisions) for each in {a.newest: a for a in held}.values()}
    if len(wanted) < 2:
        return None
    transaction.read_decisions([id for own in wanted.values() for id in own], lock=True)
    drawn = {}
    for each, own in wanted.items():
        rows = [row for id in own if (row := transaction.decisions.get(id))]
        rows = [row for row in rows if row.stands_in_for is None]
        if rows and rows[0].subject in person:  # one from a shared name is other people's too
            drawn[each] = rows
    if not drawn:
        return None
    kept, *others = sorted(drawn, key=lambda each: (not drawn[each][0].counts, drawn[each][0].id))
    for other in others:
        first, second = drawn[kept][0], drawn[other][0]
        is_new_offer = experiment.renews_offers and second.created_at > experiment.expiry(first)
        is_new_offer = is_new_offer or unit_of(first) != unit_of(second)
        if is_new_offer or (first.position is None) != (second.position is None):
            kept = other
            continue
        for row, later in zip(drawn[kept], drawn[other], strict=False):
            _hand_over(transaction, experiment, later, row.id)
    return kept


def _hand_over(
    transaction: Transaction, experiment: Experiment, later: Decision, drawn: bytes
) -> None:
    """Takes `later` back, and lets its outcomes come again for `drawn`, each at its own time."""
    changes = transaction.changes[experiment.key]
    arrivals = [] if later.void else _arrivals(transaction, experiment, later)
    changes.add_whole(later, sign=-1)
    stand_in = later._replace(stands_in_for=drawn, **NO_OUTCOMES)
    transaction.update(stand_in)
    for time, arrival in arrivals:
        with transaction.as_of(time), suppress(Invalid):  # a total may be out of bounds
            outcomes.apply(transaction, experiment, stand_in, arrival)
    row = transaction.decisions[drawn]
    if later.counts and not row.moved and (row.arm, row.price) != (later.arm, later.price):
        transaction.update(row._replace(moved=True))
        if row.counts:  # a slate's lower position may be void, or not yet confirmed
            changes.add(row, moved=1)


def _arrivals(
    transaction: Transaction, experiment: Experiment, row: Decision
) -> list[tuple[int, Arrival]]:
    """What counts for a decision, then what came too late, each with the time when it was heard.

    A metric's total has no time, and is taken to have come as its window opened.
    """
    known, lags, found = {None, *experiment.definition.metrics}, row.delivery_lags(), []
    for metric, total in (*row.metric_totals().items(), (None, row.reward)):
        if metric in known and total is not None:
            rules, lag = experiment.rules(metric), lags.get(metric, 0)
            delay = max(rules.after_seconds + lag, (row.delay or 0) if metric is None else 0)
            heard = row.created_at + round(delay * SECOND)
            at = heard - round(lag * SECOND) if lag else None
            events = row.ratio_denominators().get(metric, 1) if rules.aggregate == "mean" else 1
            observation = None if metric else row.observation
            found.append((heard, Arrival(total, metric, True, observation, at, events)))
    for metric in filter(known.__contains__, row.overdue_delays()):
        for event in outcomes.uncounted(transaction, row, metric):
            found.append((event.created_at, Arrival(event.value, metric, True, at=event.at)))
    return found


def _store_stand_ins(transaction: Transaction, subjects: Collection[str]) -> None:
    """Whatever stood in for a decision that is now a stand-in itself must follow it."""
    cached = transaction.decisions
    drawn = {id: row.stands_in_for for id, row in cached.items() if row.stands_in_for}
    if not drawn:
        return
    stored = people.stand_ins(transaction.connection, subjects)
    drawn = stored | drawn
    for id in drawn:
        while drawn[id] in drawn:
            drawn[id] = drawn[drawn[id]]
        if id in cached:
            transaction.update(cached[id]._replace(stands_in_for=drawn[id]))
    changed = {id: own for id, own in drawn.items() if stored.get(id) != own}
    people.save_stand_ins(transaction.connection, changed)
