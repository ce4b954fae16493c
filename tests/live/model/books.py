"""What a bookkeeper with a notebook would make of the calls. It shares no code with the service."""

from dataclasses import dataclass, field
from datetime import datetime

from armful.bandits.calendar import Calendar

SECOND = 1_000_000
ADDING = "sum", "mean"
LIST = "the price list"
"""It stands for the person in a look-up."""


def end_of(answer):
    until = answer.get("valid_until")
    return until and round(datetime.fromisoformat(until).timestamp() * SECOND)


@dataclass
class Entry:
    """One decision, as its answer described it."""

    id: str
    arm: str
    made_at: int
    holder: tuple | None
    """Its person and item, unless it is lower in a slate."""
    drawn: str
    """The decision under which its outcomes count."""
    is_confirmed: bool
    is_in_slate: bool
    caller: tuple | None
    """Its person and item, at any position."""
    unit: tuple
    """The group and the end of the period that share its arm."""
    is_look_up: bool
    is_void: bool = False
    arrivals: list = field(default_factory=list)
    """Each is its time, a metric or None for the reward, a value, and whether it amends."""

    @property
    def counts(self):
        return self.is_confirmed and not self.is_void and self.drawn == self.id


class Books:
    def __init__(self, experiment):
        self.experiment = experiment
        """As the API shows it, which the caller keeps up to date."""
        self.entries = {}
        self.values = {}  # by decision, what it was worth on its call
        self.latest = {}  # by person and item, the decision that an outcome goes to
        self.since = {}  # for each metric that was added later, when
        self._sent = set()  # the outcomes that a retry would repeat

    def rules(self, metric):
        return self.experiment["metrics"][metric] if metric else self.experiment["reward"]

    def is_open(self, entry, now, metric=None):
        window = self.rules(metric)["window_seconds"] * SECOND
        start = entry.unit[1] if entry.is_look_up else self.entries[entry.drawn].made_at
        return now <= start + window

    def total(self, entry, metric=None):
        """It is added up afresh each time, so a longer window takes in what came late."""
        return self._counted(entry, metric)[0]

    def _counted(self, entry, metric):
        """The total, and when the event that gave it happened. An amendment has no such time."""
        total, given_at, aggregate = None, 0, self.rules(metric)["aggregate"]
        for time, own, value, amends in entry.arrivals:
            if own != metric or not (amends or self.is_open(entry, time, metric)):
                continue
            if amends or total is None:
                total, given_at = value, 0 if amends else time
            elif aggregate in ADDING:
                total += value
            elif aggregate == "max":
                total = max(total, value)
            elif (time < given_at) == (aggregate == "first"):
                total, given_at = value, time
        return total, given_at

    def current(self, holder, time):
        """The decision that the holder had last been shown at that time, or else their latest."""
        latest = self.entries[self.latest[holder]]
        own = (each for each in self.entries.values() if each.holder == holder)
        seen = [each for each in own if each.is_confirmed and each.made_at <= time]
        return latest if latest.made_at <= time or not seen else seen[-1]

    def spent(self, arm, since, per_decision):
        own = (e for e in self.entries.values() if e.counts and e.arm == arm and e.made_at >= since)
        return sum(self.values[e.id] * (1 if per_decision else self.total(e) or 0) for e in own)

    def decided(self, answer, holder, is_deferred, now, group=None):
        id, drawn = answer["decision_id"], answer.get("stands_in_for", answer["decision_id"])
        caller, holder = holder, holder if answer.get("position", 1) == 1 else None
        is_look_up, unit = bool(holder and holder[0] == LIST), (group, end_of(answer))
        fields = not is_deferred, "position" in answer, caller, unit, is_look_up
        new = Entry(id, answer["arm"], now, holder, drawn, *fields)
        entry = self.entries.setdefault(id, new)
        self.values.setdefault(id, answer["value"])
        if entry is not new and not is_deferred and drawn == id:
            self.confirm(entry, now)  # a sticky subject has now been shown it
        before = self.entries.get(self.latest.get(holder))
        is_taken = before and before.counts and self.is_open(before, now)
        if holder and (self.experiment["sticky"] or not (is_deferred and is_taken)):
            self.latest[holder] = id

    def confirm(self, entry, now):
        if entry.is_void:
            return "void"
        if entry.is_confirmed:
            return "duplicate"
        if not self.is_open(entry, now):
            return "late"
        entry.is_confirmed = True
        if entry.holder and not self.experiment["sticky"]:
            before = self.entries[self.latest[entry.holder]]
            if before.id <= entry.id or not before.counts:
                self.latest[entry.holder] = entry.id
        return "applied"

    def arrive(self, entry, metric, value, has_key, now, at=None):
        """Notes a reward or an event for the decision that was drawn."""
        path = f"metrics.{metric}.aggregate" if metric else "reward.aggregate"
        rules, time = self.rules(metric), at or now
        aggregate, (total, given_at) = rules["aggregate"], self._counted(entry, metric)
        is_guarded = aggregate == "sum" and path in self.experiment["defaulted"]
        is_guarded = is_guarded and not has_key and bool(at or not entry.is_look_up)
        is_retry = is_guarded and (entry.id, metric, value, at) in self._sent
        is_same = aggregate not in ADDING and value == total
        is_second = aggregate == "first" and total is not None and time >= given_at
        is_too_old = entry.made_at < self.since.get(metric, 0)
        is_early = time < self._start_of(entry) + rules["after_seconds"] * SECOND
        if not (entry.is_void or is_retry or is_same or is_second or is_too_old or is_early):
            entry.arrivals.append((time, metric, value, False))
            self._sent.add((entry.id, metric, value, at))

    def _start_of(self, entry):
        """A look-up stands for its whole period."""
        if not entry.is_look_up:
            return entry.made_at
        calendar = Calendar(self.experiment["period_seconds"], self.experiment["timezone"])
        return calendar.span(entry.made_at / SECOND)[0] * SECOND

    def join(self, old, new, renews_offers):
        """Two people prove to be one. Under `sticky`, their earlier decision takes in the later."""
        for entry in self.entries.values():
            if entry.holder and entry.holder[0] == old:
                entry.holder = (new, entry.holder[1])
            if entry.caller and entry.caller[0] == old:
                entry.caller = (new, entry.caller[1])
        for item in [item for person, item in self.latest if person == old]:
            shown = [self.latest.pop((person, item), None) for person in (old, new)]
            shown = [self.entries[id] for id in shown if id]
            kept = max(shown, key=lambda each: each.drawn)
            if self.experiment["sticky"] and len(shown) == 2:
                shown.sort(key=lambda each: (not self.entries[each.drawn].counts, each.drawn))
                first, second = (self.entries[each.drawn] for each in shown)
                is_new_offer = renews_offers and not self.is_open(first, second.made_at)
                kept = shown[is_new_offer]
                if not is_new_offer:
                    self._hand_over(second, first)
            self.latest[new, item] = kept.id

    def _hand_over(self, later, first):
        """What had counted comes as one total, and what was late comes event by event."""
        handed = []
        for metric in [*self.experiment["metrics"], None]:
            own = [each for each in later.arrivals if each[1] == metric]
            amended = max((at for at, each in enumerate(own) if each[3]), default=0)
            withdrawn = max((at + 1 for at, each in enumerate(own) if each[2] is None), default=0)
            counted = [t for t, *_, amends in own[withdrawn:] if amends or self.is_open(later, t)]
            if (total := self.total(later, metric)) is not None:
                closing = later.made_at + round(self.rules(None)["window_seconds"] * SECOND)
                handed.append(
                    (metric, total, later.made_at if metric else min(counted[0], closing))
                )
            late = [each for each in own[amended:] if not self.is_open(later, each[0], metric)]
            handed += [(metric, value, time) for time, _, value, amends in late if not amends]
        for metric, value, time in [] if later.is_void else handed:
            self.arrive(first, metric, value, True, time)
        later.arrivals = []
        start = max((at + 1 for at, each in enumerate(first.arrivals) if each[3]), default=0)
        first.arrivals[start:] = sorted(  # late events come to count in the order of their times
            first.arrivals[start:], key=lambda each: each[0] * (not self.is_open(first, *each[:2]))
        )
        for entry in self.entries.values():
            entry.drawn = first.id if entry.drawn == later.id else entry.drawn

    def erase(self, person):
        self.latest = {holder: id for holder, id in self.latest.items() if holder[0] != person}
        for entry in self.entries.values():
            if entry.caller and entry.caller[0] == person:
                entry.holder = entry.caller = None

    def amend(self, entry, value, now):
        if self.total(entry) != value:
            entry.arrivals.append((now, None, value, True))
