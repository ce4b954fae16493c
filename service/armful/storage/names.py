"""Queries on the names by which a write finds its experiments: metrics, and subjects' aliases."""

from collections.abc import Collection, Iterable, Mapping

from sqlalchemy import Connection, bindparam, delete, insert, select, union_all

from armful.storage import bulk
from armful.storage.records import AliasRow, Assignment
from armful.storage.tables import aliases, listeners, subjects

MOST_NAMES = 200
"""No one person has more. So many come of a mistake, such as a `subject` of "undefined"."""
MOST_ALIASES = 5_000
"""The most earlier names that a look-up or an erasure follows."""
NAMES_AT_ONCE = 2_000

_LINKS = union_all(
    *(
        select(aliases.c.subject, aliases.c.previous).where(
            side.in_(bindparam("names", expanding=True))
        )
        for side in (aliases.c.subject, aliases.c.previous)
    )
).limit(bindparam("limit"))


def set_listeners(connection: Connection, experiment: int, metrics: Iterable[str]) -> None:
    connection.execute(delete(listeners).where(listeners.c.experiment == experiment))
    if rows := [{"metric": metric, "experiment": experiment} for metric in metrics]:
        connection.execute(insert(listeners), rows)


def find_listeners(connection: Connection, metrics: Collection[str]) -> list[tuple[str, int]]:
    """Each metric with the key of each experiment that names it."""
    rows = bulk.fetch(connection, listeners, list(metrics), ("metric", "experiment"))
    return sorted(map(tuple, rows))


def assignments(
    connection: Connection, wanted: Collection[bytes]
) -> tuple[dict[bytes, Assignment], bool]:
    """The assignments with these ids, and whether there is any alias at all.

    One query tells both, so that aliases cost nothing to those who have none.
    """
    any_alias = "SELECT NULL, NULL, NULL FROM (SELECT 1 FROM aliases LIMIT 1) AS any_alias"
    rows = bulk.fetch(connection, subjects, list(wanted), also=any_alias)
    found = {row.id: row for row in map(Assignment._make, rows) if row.id}
    return found, len(found) < len(rows)


def item_assignments(connection: Connection, subject: bytes) -> list[Assignment]:
    """The subject's assignment for each item of a catalogue."""
    inside = subjects.c.id > subject + b"\0", subjects.c.id < subject + b"\1"
    return list(map(Assignment._make, connection.execute(select(subjects).where(*inside))))


def add_aliases(connection: Connection, pairs: Collection[tuple[str, str]], now: int) -> None:
    """Stores pairs of a subject and a previous name. One that is sent again is kept longer."""
    rows = [AliasRow(subject, previous, now) for subject, previous in sorted(pairs)]
    bulk.insert(connection, aliases, rows, replace=True)


def known_as(connection: Connection, subject: str) -> list[str]:
    """The subject's other names, with any shared ones that they came from.

    It never goes from a shared name to the people who have used it.
    """
    latest = Aliases(connection).people([subject]).get(subject, [subject])[0]
    return sorted(Aliases(connection, MOST_ALIASES).before([latest]) - {subject})


class Aliases:
    """Who is who, read from the database as far as the questions need.

    Each alias leads from an earlier name to a later one. A person is a latest name, and all those
    that lead only there. A name that leads to several people is shared, as a kiosk's is, and
    belongs to none of them.
    """

    def __init__(self, connection: Connection, most: int = MOST_NAMES) -> None:
        self._connection, self._most = connection, most
        self._later: dict[str, set[str]] = {}
        self._earlier: dict[str, set[str]] = {}

    def people(self, names: Collection[str]) -> dict[str, list[str]]:
        """For each of these names that is in an alias, all its person's names, the latest first."""
        reached = self._walk(names, self._later)
        self.before([name for name in reached if not self._later[name]])  # in a few queries
        linked = (name for name in names if self._later[name] or self._earlier[name])
        return {name: self._person(name) for name in linked}

    def before(self, names: Collection[str]) -> set[str]:
        """These names, and all that lead to them."""
        return self._walk(names, self._earlier)

    def around(self, names: Collection[str]) -> set[str]:
        """These names, all that lead to them, and those of anyone who has used one of those."""
        return self.before(self._walk(self.before(names), self._later))

    def _person(self, name: str) -> list[str]:
        ahead = self._walk([name], self._later)
        if len(ahead) > self._most:
            return [name]
        # Aliases may run in a circle, and then any name on it serves as the latest.
        latest = min(ahead, key=lambda each: (len(self._walk([each], self._later)), each))
        own = self.before([latest])
        if len(own) > self._most:
            return [name]
        while shared := {each for each in own if not self._later[each] <= own}:
            own -= shared
        return [latest, *sorted(own - {latest})] if name in own else [name]

    def _walk(self, names: Collection[str], links: Mapping[str, set[str]]) -> set[str]:
        """Follows `links` from these names. It gives up once it has found too many for each."""
        found, new = set(names), set(names)
        while new:
            self._read([name for name in new if name not in links])
            if len(found) > self._most * len(names):
                break
            new = set().union(*(links[name] for name in new)) - found
            found |= new
        return found

    def _read(self, names: list[str]) -> None:
        if not names:
            return
        limit = 2 * self._most + 4 * len(names)
        rows = None
        if len(names) <= NAMES_AT_ONCE:
            rows = self._connection.execute(_LINKS, {"names": names, "limit": limit}).all()
        if rows is None or (len(rows) == limit and len(names) > 1):
            self._read(names[: len(names) // 2])
            self._read(names[len(names) // 2 :])
            return
        later, earlier = ({name: set[str]() for name in names} for _ in range(2))
        for subject, previous in rows:
            later.get(previous, set()).add(subject)
            earlier.get(subject, set()).add(previous)
        self._later |= later
        self._earlier |= earlier
