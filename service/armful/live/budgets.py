"""Keeps budgets, and follows what they spend. `bandits.budgets` says how that steers a draw.

A commit adds one row to a journal, with all that it has charged. So a charge is as durable as its
decision or its reward, and no two commits write the same row. Every server adds the journal up in
memory, and now and then one stores the sums and empties it. The log is never read for this, so
retention, erasure, rebuilds and deleting an experiment give no money back.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import orjson
from prometheus_client.core import GaugeMetricFamily
from pydantic import ConfigDict, Field

from armful import limits
from armful.bandits.budgets import (
    TRAFFIC,
    Balances,
    Budget,
    Charge,
    Purses,
    RunningPeriods,
    Spending,
)
from armful.bandits.calendar import Calendar, Timezone
from armful.bandits.events import HoldoutSide
from armful.bandits.types import Model
from armful.errors import Conflict, Invalid, NotFound
from armful.live.experiments.experiment import Experiment
from armful.live.experiments.fields import Number
from armful.live.runtime.clock import SECOND, Clock, rfc3339
from armful.storage import budgets, ids, learning
from armful.storage.database import Collision, Connection, Database
from armful.storage.records import BudgetRow, Decision

FRESH_SECONDS, LONGEST_FRESH_SECONDS = 0.25, 2.0
USE_PER_WORK = 50
"""On a server so busy that a view is slow to make, it serves this many times as long as it took."""
UNSEEN_SHARE = 0.01
"""Once this server has charged that share of a budget, it looks again before the next draw."""
LONG_JOURNAL = 200
DELETED = Budget(-1, 0, TRAFFIC.calendar)
"""Stands for the budget of an arm once it has been deleted. It has no money."""


class Terms(Model):
    model_config = ConfigDict(json_schema_extra={"examples": [{"amount": 500}]})

    amount: Annotated[Number, Field(ge=0)]
    """What may be spent in each period, in the money of `value`."""
    period_seconds: Annotated[Number, Field(ge=1, le=limits.DURATION_SECONDS)] = 86_400
    timezone: Timezone = "UTC"
    """Days start at its midnight, and weeks on its Monday."""
    charge: Literal["reward", "decision"] = "reward"
    """`reward` costs reward × value. `decision` costs the value, once the decision counts."""


class Charges:
    """What one commit charges."""

    def __init__(self) -> None:
        self._sums: dict[tuple[int, int, int, float, float, float], list[Any]] = {}

    def __bool__(self) -> bool:
        return bool(self._sums)

    def __iter__(self) -> Iterator[Charge]:
        return (Charge(*key, *sums) for key, sums in self._sums.items())

    def add(self, rows: Iterable[Decision], sign: int = 1) -> None:
        """Adds all that these decisions cost as they stand. Imported ones cost nothing."""
        for row in rows:
            if row.budget_key is None or not row.counts:
                continue
            side, share = HoldoutSide.NEITHER.value, row.holdout or 1.0
            if share < 1:
                side = HoldoutSide.HOLDOUT.value if row.held_out else HoldoutSide.POLICY.value
                share = share if row.held_out else 1 - share
            when = row.created_at / SECOND, row.delay or 0.0
            key = row.budget_key, ids.experiment_of(row.id), side, share, *when
            sums, value = self._sums.setdefault(key, [0, 0, 0.0, 0.0]), sign * (row.value or 0.0)
            sums[0] += sign
            sums[1] += sign * bool(row.reward)
            sums[2] += value
            sums[3] += value * (row.reward or 0.0)

    def entries(self) -> bytes:
        return orjson.dumps([key + tuple(sums) for key, sums in self._sums.items() if any(sums)])


class View:
    """All the budgets at one moment."""

    def __init__(
        self, places: dict[str | None, int], balances: Balances, now: int, took: float
    ) -> None:
        self.places, self.balances = places, balances
        """Each id's index in the arrays. None has that of no budget, and 0 is for a deleted one."""
        self._at, self._steady_at = now, time.monotonic()
        self._lifetime = min(max(USE_PER_WORK * took, FRESH_SECONDS), LONGEST_FRESH_SECONDS)
        self._purses: dict[tuple[int, float], Purses] = {}

    def purses(self, experiment: int, holdout: float) -> Purses:
        if (experiment, holdout) not in self._purses:
            self._purses[experiment, holdout] = self.balances.purses(experiment, holdout)
        return self._purses[experiment, holdout]

    def is_fresh(self, now: int) -> bool:
        age = max(abs(now - self._at) / SECOND, time.monotonic() - self._steady_at)
        has_emptied = any(each.has_emptied for each in self._purses.values())
        return age < self._lifetime and not has_emptied


class Budgets:
    """This server's sums of what budgets have spent. All but `fresh` and `notice` block."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock, self._lock = database, clock, threading.RLock()
        self._version, self._mark = -1, tuple[int, ...]()
        self._spending, self._added = Spending(), set[int]()
        self._rows: dict[str, BudgetRow] = {}
        self._budgets: dict[int, Budget] = {}
        self._places: dict[str | None, int] = {}
        self._periods: RunningPeriods | None = None
        self._unseen: defaultdict[int, float] = defaultdict(float)
        self._view: View | None = None
        self._is_behind = False

    def fresh(self) -> View | None:
        """The latest view, if it may still be drawn by."""
        view = self._view
        return view if view and not self._is_behind and view.is_fresh(self._clock()) else None

    def notice(self, charges: Charges) -> None:
        """Notes what this server has just charged, which may outdate its view."""
        for charge in charges:
            if budget := self._budgets.get(charge.budget):
                self._unseen[budget.key] += charge.value if budget.per_decision else charge.earned
                if abs(self._unseen[budget.key]) >= UNSEEN_SHARE * budget.amount:
                    self._is_behind = True

    def look(self) -> View:
        """A view with all that has been committed."""
        started = time.monotonic()
        with self._lock, self._database.reading(consistent=True) as connection:
            self._view, self._unseen, self._is_behind = None, defaultdict(float), False
            version, mark = budgets.head(connection)
            if mark != self._mark:
                self._rows = {row.id: row for row in budgets.every(connection)}
                self._budgets = {row.key: _budget(row) for row in self._rows.values()}
                self._places = {id: at for at, id in enumerate([None, *self._rows], 1)}
                self._periods = None
            if version != self._version:
                arrays = budgets.load_sums(connection)
                self._spending = Spending(learning.unpack(arrays) if arrays else None)
                self._added = set()
            self._version, self._mark = version, mark
            journal, now = budgets.journal(connection, self._added), self._clock()
            charges = [Charge(*each) for row in journal.values() for each in orjson.loads(row)]
            self._spending.add(charges, self._budgets, now / SECOND)
            self._added |= journal.keys()
            if not (self._periods and self._periods.hold(now / SECOND)):
                self._periods = RunningPeriods(
                    [DELETED, TRAFFIC, *self._budgets.values()], now / SECOND
                )
            balances = Balances(self._spending, self._periods, now / SECOND)
            self._view = View(self._places, balances, now, time.monotonic() - started)
            return self._view

    def tidy(self) -> None:
        """Stores the sums, if the journal has grown long."""
        with self._database.reading() as connection:
            if budgets.journal_length(connection) < LONG_JOURNAL:
                return
        with self._lock:
            self.look()
            arrays = learning.pack(self._spending.dump(self._budgets, self._clock() / SECOND))
            version, added = self._version, set(self._added)
        with self._database.writing() as connection:
            budgets.save_sums(connection, version, arrays, added)

    def put(self, id: str, terms: Terms) -> bool:
        """Sets a budget, and says whether it is new. What this period has spent stays spent."""
        try:
            with self._database.writing() as connection:
                old, now = budgets.lock(connection, id), self._clock()
                row = BudgetRow(0, id, **terms.model_dump(), created_at=now)
                if old is None and budgets.head(connection)[1][0] >= limits.BUDGETS:
                    raise Conflict(f"There are {limits.BUDGETS:,} budgets. Delete one first.")
                if old:
                    start = _budget(old).span(now / SECOND)[0]
                    end = _budget(row).span(now / SECOND)[1]
                    row = row._replace(key=old.key, created_at=old.created_at)
                    row = row._replace(
                        revision=old.revision + 1, changed_start=start, changed_end=end
                    )
                budgets.save(connection, row)
        except Collision:
            return self.put(id, terms)
        self._is_behind = True
        return old is None

    def delete(self, id: str) -> None:
        with self._database.writing() as connection:
            if not budgets.remove(connection, id):
                raise NotFound(*_unknown(id))
        self._is_behind = True

    def read(self, id: str) -> dict[str, Any]:
        with self._lock:
            view = self.look()
            if id not in self._rows:
                raise NotFound(*_unknown(id))
            return _described(self._rows[id], view)

    def read_all(self, after: str = "", limit: int | None = None) -> list[dict[str, Any]]:
        """The budgets after this id, in the order of their ids."""
        with self._lock:
            view = self.look()
            wanted = sorted(id for id in self._rows if id > after)[:limit]
            return [_described(self._rows[id], view) for id in wanted]

    def spent_arms(self, experiment: Experiment) -> list[int]:
        """The slots of the arms whose own budget lets the policy show them no longer."""
        if not experiment.budgets:
            return []
        view, slots = self.look(), experiment.problem.slots
        paces = view.purses(experiment.key, experiment.problem.holdout).paces[0]
        places = {arm: view.places.get(id, 0) for arm, id in experiment.budgets.items()}
        return [slots[arm] for arm, place in places.items() if not paces[place]]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Each budget's figures, for Prometheus."""
        described = self.read_all()
        for name, meaning in {
            "amount": "What each budget may spend in a period.",
            "spent": "What it has spent in this period.",
            "pace": "What it would have spent by now, by the share of the traffic that has come.",
        }.items():
            family = GaugeMetricFamily(f"armful_budget_{name}", meaning, labels=["budget"])
            for each in described:
                family.add_metric([each["id"]], each[name])
            yield family


def _budget(row: BudgetRow) -> Budget:
    calendar, per_decision = Calendar(row.period_seconds, row.timezone), row.charge == "decision"
    carried = row.changed_start, row.changed_end
    return Budget(row.key, row.amount, calendar, per_decision, row.created_at / SECOND, carried)


def _described(row: BudgetRow, view: View) -> dict[str, Any]:
    at, balances = view.places[row.id], view.balances
    spent = round(float(balances.spent[at]), 9) + 0.0  # what was taken back leaves rounding error
    return {name: getattr(row, name) for name in ("id", *Terms.model_fields)} | {
        "period_start": rfc3339(round(balances.starts[at] * SECOND)),
        "period_end": rfc3339(round(balances.ends[at] * SECOND)),
        "spent": spent,
        "remaining": max(row.amount - spent, 0.0),
        "pending": float(balances.pending[at]),
        "pace": float(balances.elapsed[at] * row.amount),
    }


def _unknown(id: str) -> tuple[str, str]:
    return f"There is no budget {id!r}. Create it with PUT /budgets/{{id}}.", "unknown_budget"


def unknown_budget(id: str) -> Invalid:
    return Invalid(*_unknown(id))


def check_arms(connection: Connection, new: Experiment, old: Experiment | None = None) -> None:
    """Refuses a definition whose arms name budgets that they cannot have."""
    if named := set(new.budgets.values()):
        check_can_spend(new)
        named -= set(old.budgets.values() if old else ())
        if missing := budgets.missing(connection, named):
            raise unknown_budget(min(missing))


def check_can_spend(experiment: Experiment) -> None:
    """Refuses a budget that could not see every showing of an arm, or stop it at any moment."""
    definition, policy = experiment.definition, experiment.policy
    if policy.searches or policy.compares or not policy.serves_users:
        policy.refuse("is there to measure every arm, so no `budget` may take one away.")
    reasons = {
        "A call for a price must always get one": experiment.quotes_prices,
        "A `sticky` subject keeps their arm, and their later visits are not decisions": (
            definition.sticky
        ),
        "A group or a period keeps its arm": experiment.problem.shares_arms,
        "`blocks` keep a place for every arm": definition.blocks,
        "A `locked` experiment must not be steered from outside": definition.locked,
        "Calls that `traffic` leaves out are not logged": definition.traffic < 1,
    }
    for reason, applies in reasons.items():
        if applies:
            raise Invalid(f"{reason}, so a `budget` could not be kept. Use one or the other.")
