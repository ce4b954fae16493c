"""A random history of calls to one experiment, and the checks that must hold all through it.

The service gets batches and the books get their items one by one, so that is checked too.
"""

import random
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import count, takewhile
from tempfile import TemporaryFile

import numpy as np
import pytest

from armful.bandits.pricing.report import ItemTable
from armful.bandits.query import Query
from armful.bandits.reporting.history import RECENT_DECISIONS
from armful.bandits.snapshot import Snapshot
from armful.errors import ArmfulError, Conflict, Invalid
from armful.live.budgets import Terms
from armful.live.experiments.definition import Definition
from armful.live.learning.carry_over import relearn
from armful.live.learning.inbox import DISTRIBUTION
from armful.live.runtime.clock import EPOCH
from armful.offline.logs.options import ReadOptions
from armful.storage import log
from tests.live.model import setups
from tests.live.model.books import LIST, SECOND, Books, end_of
from tests.support.processes import eventually
from tests.support.results import assert_same_sums

PROBES = [{"age": 30, "country": "FR"}, {"country": "DE"}, {"age": 60, "country": "US"}]
IMPORTED_ROWS, PEOPLE = 41, 12
BANK_ERROR = 0.17
"""Five standard errors of the gap between two shares, of 256 and of 1,024 posterior draws."""


class History:
    """`live` is an `InProcess`, which the caller may replace with another on the same database."""

    def __init__(self, live, seed, imports=False, budgets=True):
        self.live, self.random, self.id = live, random.Random(seed), f"x{seed}"
        self.setup = setups.definition(self.random, self.id)
        self.books = Books(live.service.editor.create(Definition(**self.setup))[0].view())
        self.repeatable, self.imports, self.serial = [], [], count()
        self.has_plain_calls = self.random.random() < 0.4  # with no candidates and no baseline
        self.dates_outcomes = self.random.random() < 0.4
        self.shares_arms = self._experiment().problem.shares_arms
        self.lists_prices = self._experiment().lists_prices
        self.unit_arms = {}  # since the arms last changed
        self.names = {person: [self._new_name()] for person in range(1, PEOPLE + 1)}
        self.moves = [self.choose, self.reward] * 5 + [self.send_events] * 3 + [self.wait] * 3
        self.moves += [self.confirm, self.retry, self.log_in] * 2 + [self.erase, self.join]
        self.moves += [self.buy_after_a_click]
        if "layer" in self.setup:
            twin = {"id": f"{self.id}-twin", "arms": ["a", "b"], "policy": "ab_test"}
            live.service.editor.create(Definition(**twin, layer=self.id, traffic=0.3))
            self.moves.append(self.check_layer)
        self.budget = None  # the terms of the one that pays for the arm "a"
        is_free = not (self.shares_arms or self.books.experiment["sticky"])
        if budgets and is_free and self.setup.keys().isdisjoint({"traffic", "blocks"}):
            self.change_budget()
            live.patch_arm(self.id, "a", budget=self.id)
            self.moves.append(self.change_budget)
        self.moves += [
            self.void,
            self.amend,
            self.change_arms,
            self.change_rules,
            self.check_report,
            self.check_allocation,
        ]
        if (
            imports and self.setup["policy"] != "pricing" and not self.shares_arms
        ):  # each starts a process
            self.moves.append(self.import_or_undo)

    def play(self, steps):
        self.choose()  # or the first steps would have no decision to act on
        for _ in range(steps - 1):
            self.random.choice(self.moves)()

    def finish(self):
        """The last checks. Then people are joined beyond what the books follow, which must still
        leave the state equal to a rebuild."""
        self.check_report()
        self.check_budget()
        self.check_state()
        names = [own[-1] for own in self.names.values()]
        self.live.alias(zip(names[::2], names[1::2], strict=False))
        self.check_state()

    def choose(self):
        is_spent = self.check_budget()
        requests = [self._request() for _ in range(self.random.randint(1, 6))]
        try:
            answers = self.live.choose(self.id, requests)
        except (Conflict, Invalid):  # such as when every candidate is retired
            return
        for request, answer in zip(requests, answers, strict=True):
            decisions = [each for each in answer.get("decisions", [answer]) if each["enrolled"]]
            item = request.get("item", {}).get("id")
            holder = request["subject"] and (self._person(request["subject"]), item)
            group = request.get("group")
            if self.lists_prices and not holder:
                holder = LIST, (item, group, end_of(answer))
            for decision in decisions:
                assert not (is_spent and decision["arm"] == "a")
                self._check_stickiness(decision, holder, group)
                self._check_sharing(decision, group, item)
                self.books.decided(decision, holder, request.get("deferred"), self.live.now, group)
            if request["idempotency_key"] and decisions:
                self.repeatable.append((lambda r=request: self.live.choose(self.id, [r]), answer))

    def reward(self):
        requests = [self._report(None, "reward") for _ in range(4)] if self.books.entries else []
        requests = [each | {"experiment_id": self.id} for each in requests]
        if self.lists_prices and self.books.rules(None)["aggregate"] == "sum":
            requests = list(map(self._as_sale, requests))
        for request, answer in zip(requests, self.live.reward(requests), strict=True):
            entry = self._arrive(request, None, request["reward"], confirms=True)
            total = None if entry.is_void else self.books.total(entry)
            assert answer["reward"] == total, (request, answer, entry)
            if request["idempotency_key"]:
                again = answer | {"status": "duplicate"}
                self.repeatable.append((lambda r=request: self.live.reward([r]), again))

    def send_events(self):
        deciding = self.books.experiment["reward"]["metric"]
        names = dict.fromkeys([deciding] if deciding else [])
        names |= {name: name for name in self.books.experiment["metrics"] if "clicked" not in name}
        chosen = self.random.choices(list(names), k=4) if names and self.books.entries else []
        requests = [self._report(names[name], "value") | {"metric": name} for name in chosen]
        for request, answer in zip(requests, self.live.events(requests), strict=True):
            assert not isinstance(answer, ArmfulError), answer
            metric = names[request["metric"]]
            confirms = metric is None and "decision_id" in request
            self._arrive(request, metric, request["value"], confirms)

    def buy_after_a_click(self):
        """A metric's event by subject prefers a rewarded position, or follows the last reward."""
        books, now = self.books, self.live.now
        holders = [each.holder for each in self._some(3) if each.holder and not each.is_look_up]
        if not (holders and books.experiment["metrics"]):
            return
        self.check_report()  # so that a longer window has taken in what came late
        holder, name = holders[0], self.random.choice(list(books.experiment["metrics"]))
        entry = books.entries[books.current(holder, now).drawn]
        own = [each for each in books.entries.values() if each.caller == holder]
        if "clicked" in name:
            own, entry = [each for each in own if books.is_open(each, now, name)], None
        else:
            own = self._slate_of(entry)
        rewarded = [each for each in own if each.counts and books.total(each)]
        if sum(each.made_at == rewarded[-1].made_at for each in rewarded) > 1:
            return  # the books do not know which was clicked last
        event = {"subject": self.names[holder[0]][-1], "item": holder[1], "metric": name}
        [answer] = self.live.events([event | {"value": (value := self._value(name))}])
        if entry := rewarded[-1] if rewarded else entry:
            books.arrive(entry, name, value, False, now)
        assert (answer["status"] == "unattributed") == (entry is None)

    def confirm(self):
        entries = self._some(3)
        answers = self.live.run(self.live.service.traffic.confirm([each.id for each in entries]))
        expected = [self.books.confirm(entry, self.live.now) for entry in entries]
        assert [answer["status"] for answer in answers] == expected

    def log_in(self):
        """A person takes a new name, and may go on using the old ones."""
        names = self.names[self.random.choice(list(self.names))]
        names.append(self._new_name())
        self.live.alias([(names[-1], names[-2])])

    def join(self):
        """Two people prove to be one. The books leave the intricate cases to `finish`."""
        books, (old, new) = self.books, self.random.sample(list(self.names), 2)
        own = [books.entries[id] for holder, id in books.latest.items() if holder[0] in (old, new)]
        opens_late = any(each["after_seconds"] for each in books.experiment["metrics"].values())
        is_intricate = self.shares_arms or self.dates_outcomes or opens_late
        is_intricate = is_intricate or any(entry.is_in_slate for entry in own)
        if not (
            (books.experiment["sticky"] and is_intricate) or books.experiment["sticky_seconds"]
        ):
            self.live.alias([(self.names[new][-1], self.names[old][-1])])
            books.join(old, new, renews_offers=self.setup["policy"] == "pricing")
            self.names[new], self.names[old] = self.names[old] + self.names[new], [self._new_name()]

    def erase(self):
        person, eraser = self.random.choice(list(self.names)), self.live.service.eraser
        id = eraser.request(self.random.choice(self.names[person]))
        eventually(lambda: eraser.work() or eraser.read(id)["state"] == "done")
        del self.names[person][1:]
        self.books.erase(person)
        self.repeatable.clear()  # some of the stored answers have gone

    def retry(self):
        if self.repeatable:
            call, answer = self.random.choice(self.repeatable)
            assert call() == [answer]

    def void(self):
        for entry in self._some(1):
            self.live.void([{"decision_id": entry.id}])
            entry.is_void = self.books.entries[entry.drawn].is_void = True

    def amend(self):
        for entry in self._some(1):
            value = self.random.choice([None, self._value(None)])
            with suppress(Conflict):  # it does not count
                self.live.run(self.live.service.traffic.amend(entry.id, value, "A mistake"))
                self.books.amend(self.books.entries[entry.drawn], value, self.live.now)

    def wait(self):
        self.live.wait(setups.WINDOW * self.random.choice([1e-4, 0.01, 0.1, 0.33, 0.99, 1]))

    def change_arms(self):
        arms, pick = self._arms(), self.random.choice
        self.unit_arms.clear()
        priced = self.setup["policy"] == "pricing"
        with suppress(Conflict, Invalid):
            match self.random.randrange(4):
                case 0:
                    factor = {"factor": 1 + len(arms) / 10} if priced else {}
                    self.live.add_arm(self.id, arm=f"arm-{len(arms)}", **factor)
                case 1:
                    self.live.patch(self.id, pinned_arm=pick([pick(arms), None, None]))
                case _:
                    value = {} if priced else {"value": self.random.randint(1, 3)}
                    active = self.random.random() < 0.7
                    self.live.patch_arm(self.id, pick(arms), active=active, **value)
        self._read_settings()

    def change_rules(self):
        metrics, name = self.books.experiment["metrics"], f"{self.id}.added"
        if self.random.random() < 0.5:
            longer = self.books.rules(None)["window_seconds"] * 2
            self.live.patch(self.id, reward={"window_seconds": longer})
        else:
            self.wait()  # so that no decision is from the very moment of the change
            rules = None if name in metrics else setups.metric(self.random)
            self.live.patch(self.id, metrics={name: rules})
            self.books.since[name] = self.live.now
            for entry in self.books.entries.values():
                entry.arrivals = [each for each in entry.arrivals if each[1] != name]
        self._read_settings()

    def change_budget(self):
        amount, charge = (
            self.random.choice([3, 30, 1e6]),
            self.random.choice(["reward", "decision"]),
        )
        self.budget = Terms(amount=amount, charge=charge, period_seconds=7 * setups.WINDOW)
        self.live.service.budgets.put(self.id, self.budget)

    def check_budget(self):
        """It has spent what the books say. Returns whether that leaves nothing."""
        if self.budget is None:
            return False
        self.live.report(self.id)  # a window that has grown brings late rewards in
        self._read_settings()
        budget = self.live.service.budgets.read(self.id)
        since = datetime.fromisoformat(budget["period_start"]).timestamp() * SECOND
        spent = self.books.spent("a", since, self.budget.charge == "decision")
        assert budget["spent"] == pytest.approx(spent, abs=1e-6)
        return spent >= self.budget.amount

    def import_or_undo(self):
        importer, experiment = self.live.service.importer, self._experiment()
        if self.imports and self.random.random() < 0.5:
            importer.undo(experiment.key, self.imports.pop(0))
            return
        time, ages = self.random.choice(["", 1_700_000_000]), range(18, 99)
        rows = (f"{row},{time},{self.random.choice(ages)}" for row in ("a,3,40", "b,1,1"))
        with TemporaryFile("w+") as file, suppress(Conflict):  # the same rows again
            print("arm,reward,n,time,age", *rows, sep="\n", file=file, flush=True)
            answer = importer.run(experiment, file.buffer, ReadOptions(columns="count:n"), None)
            self.imports.append(answer.import_id)

    def check_report(self):
        """The log is what the books say, and the report is a plain recount of it."""
        report, books = self.live.report(self.id), self.books
        self._read_settings()  # the window may have grown
        rows = self.live.service.reader.decisions(self.id, None, 10_000, False)["items"]
        imported = [row for row in rows if row["imported"] for _ in range(row["repeat"])]
        assert len(imported) == IMPORTED_ROWS * len(self.imports)
        rows = {row["decision_id"]: row for row in rows if not row["imported"]}
        assert rows.keys() == books.entries.keys()
        by_arm, pending = defaultdict(list), defaultdict(int)
        window, compared = self._experiment().problem.window, defaultdict(list)
        for row in imported:
            by_arm[row["arm"]].append(row["reward"])
            compared[row["arm"]].append(row["reward"])
        for id, entry in books.entries.items():
            row = rows[id]
            assert (row["void"], row["confirmed"]) == (entry.is_void, entry.is_confirmed)
            if entry.is_confirmed:  # until then, its late events are not looked at again
                assert row["reward"] == (None if entry.is_void else books.total(entry)), entry
            if entry.counts:
                by_arm[entry.arm].append(row["reward"])
                compared[entry.arm] += [] if row["washout"] else [row["reward"]]
                closes_at = entry.made_at + window * SECOND
                pending[entry.arm] += row["reward"] is None and self.live.now <= closes_at
        assert report.decisions == sum(map(len, by_arm.values()))
        for arm in report.arms:
            own = by_arm[arm.id]
            rewards = [reward for reward in own if reward is not None]
            assert (arm.decisions, arm.rewarded) == (len(own), len(rewards))
            assert (arm.pending, arm.reward_sum) == (pending[arm.id], pytest.approx(sum(rewards)))
            own = compared[arm.id]
            rewards = [reward for reward in own if reward is not None]
            outcomes = len(own if books.rules(None)["missing"] == "zero" else rewards)
            if outcomes and not arm.pending and not report.capped:
                assert arm.mean == pytest.approx(sum(rewards) / outcomes)
        counted = [entry for entry in books.entries.values() if entry.counts]
        for metric in report.metrics:
            for arm in metric.arms:
                totals = (books.total(each, metric.id) for each in counted if each.arm == arm.id)
                assert arm.total == pytest.approx(sum(filter(None, totals)))

    def check_allocation(self):
        """The reported shares are those that the next newcomer is drawn with.

        Where the calls themselves bear on the draw, they may be the shares served so far instead.
        """
        is_spent = self.check_budget()
        report, policy = self.live.report(self.id), self.setup["policy"]
        self._read_settings()
        item = {"id": "lamp", "price": 40, "cost": 22} if policy == "pricing" else None
        call = {"subject": self._new_name(), "item": item, "group": self._new_name()}
        counts = Counter(entry.arm for entry in self.books.entries.values() if entry.counts)
        try:
            [decision] = self.live.choose(self.id, [call])
        except (Conflict, Invalid):  # such as when every arm is retired
            return
        if not decision["enrolled"]:
            return
        self.books.decided(decision, None, False, self.live.now)
        with self.live.service.database.reading() as connection:
            id = bytes.fromhex(decision["decision_id"])
            row = log.find_decisions(connection, [id], False)[id]
        reported = [arm.allocation for arm in report.arms]
        drawn_with = np.frombuffer(row.distribution, DISTRIBUTION)[: len(reported)]
        error = BANK_ERROR if policy == "thompson" else 0.01
        if row.budget_key is not None:  # its pace changes from one call to the next
            assert not (is_spent and (reported[0] or drawn_with[0]))
            return
        if row.block or self.books.experiment["pinned_arm"]:
            assert reported == pytest.approx(drawn_with, abs=1e-3)
        elif reported != pytest.approx(drawn_with, abs=error) and "holdout_by" not in self.setup:
            experiment = self._experiment()
            assert experiment.policy.contextual or item or not self.has_plain_calls, drawn_with
            so_far = np.array([counts[arm.id] * arm.active for arm in report.arms])
            if 0 < so_far.sum() <= counts.total() < RECENT_DECISIONS:
                assert reported == pytest.approx(so_far / so_far.sum())

    def check_layer(self):
        """The twin has all of the layer that this experiment leaves."""
        item = (
            {"id": "lamp", "price": 40, "cost": 22} if self.setup["policy"] == "pricing" else None
        )
        with suppress(Conflict, Invalid):
            [decision] = self.live.choose(
                self.id, [{"subject": (name := self._new_name()), "item": item}]
            )
            [other] = self.live.choose(f"{self.id}-twin", [{"subject": name}])
            assert decision["enrolled"] != other["enrolled"]
            if decision["enrolled"]:
                self.books.decided(decision, None, False, self.live.now)

    def check_state(self):
        """What has been learned call by call is what the log teaches afresh."""
        service, now = self.live.service, self.live.now
        if (learned := service.updater.current(self.id)).needs_rebuild(now):
            self.live.report(self.id)  # which starts it
            eventually(lambda: not service.updater.current(self.id).needs_rebuild(now), seconds=60)
            learned = service.updater.current(self.id)
        experiment, rebuilt = learned.experiment, learned.experiment.knowledge(None)
        relearned = relearn(lambda _: None, service.database, experiment, None, now, False)
        rebuilt.restore(relearned.arrays)
        # A model's columns and a catalogue's items are numbered as they come, so those two are
        # compared by what they say.
        leaving_out = ("linear.", "sales.")
        assert_same_sums(learned.knowledge, rebuilt, leaving_out)
        if experiment.problem.is_catalogue:
            ours, theirs = (_items(experiment, known) for known in (learned.knowledge, rebuilt))
            assert ours == {id: pytest.approx(own, abs=1e-6) for id, own in theirs.items()}
        elif experiment.policy.contextual:
            ours, theirs = (_scores(experiment, known) for known in (learned.knowledge, rebuilt))
            np.testing.assert_allclose(ours, theirs, atol=1e-6)

    def _check_sharing(self, decision, group, item):
        if self.shares_arms:
            unit = group, item if self.lists_prices else None, end_of(decision)
            assert self.unit_arms.setdefault(unit, decision["arm"]) == decision["arm"]

    def _check_stickiness(self, decision, holder, group):
        """A subject whose decision is open, and has been seen, keeps it."""
        books, now = self.books, self.live.now
        before = books.entries.get(books.latest.get(holder))
        if not (before and books.experiment["sticky"]) or self.setup["policy"] != "ab_test":
            return
        if self.shares_arms and (
            before.unit != (group, end_of(decision)) or "washout_seconds" in self.setup
        ):
            return
        drawn, lifetime = books.entries[before.drawn], books.experiment["sticky_seconds"] or np.inf
        has_lapsed = now - drawn.made_at > lifetime * SECOND or not books.is_open(drawn, now)
        if drawn.is_confirmed and not has_lapsed:
            assert decision.get("stands_in_for", decision["decision_id"]) == drawn.id

    def _arrive(self, request, metric, value, confirms):
        """Notes a reward or an event in the books, and gives the decision that it counts for."""
        books, now = self.books, self.live.now
        at = request.get("at") and (request["at"] - EPOCH) // timedelta(microseconds=1)
        if "subject" in request:
            shown = books.current((self._person(request["subject"]), request["item"]), at or now)
        else:
            shown = books.entries[request.get("decision_id") or self._listed(request)]
        entry = books.entries[shown.drawn]
        books.arrive(entry, metric, value, request["idempotency_key"] is not None, now, at)
        if confirms and (at or now) >= entry.made_at:
            books.confirm(entry, at or now)
        return entry

    def _as_sale(self, reward):
        """A look-up's reward names its item and a time in its period, in place of its id."""
        entry = self.books.entries.get(reward.get("decision_id"))
        if not (entry and entry.is_look_up):
            return reward
        item, group, _ = entry.holder[1]
        sale = {"item": item, "group": group, "at": _moment(entry.made_at)}
        return {name: own for name, own in reward.items() if name != "decision_id"} | sale

    def _listed(self, sale):
        own = (each for each in self.books.entries.values() if each.is_look_up)
        end = next(each.unit[1] for each in own if _moment(each.made_at) == sale["at"])
        return self.books.latest[LIST, (sale["item"], sale["group"], end)]

    def _slate_of(self, first):
        entries = list(self.books.entries.values())
        rest = takewhile(
            lambda each: each.is_in_slate and not each.holder and each.caller == first.caller,
            entries[entries.index(first) + 1 :],
        )
        return [first, *rest]

    def _request(self):
        pick, policy = self.random.choice, self.setup["policy"]
        subject, arms = pick(pick(list(self.names.values()))), self._arms()
        context = {"age": pick([None, 18, 25, 41, 77]), "country": pick(["FR", "DE", "US"])}
        fields = {"subject": subject, "context": pick([None, context, context])}
        fields["idempotency_key"] = self._key()
        if "blocks" in self.setup:
            return fields
        fields["deferred"] = self.random.random() < 0.3
        if self.shares_arms and "assign_by" in self.setup:
            fields["group"] = pick(["acme", "bolt", "cogs", "dyes"])
        elif self.shares_arms:
            fields["group"] = pick([None, None, "Lyon"])
            fields |= pick([{}, {"subject": None, "deferred": False}])
        if policy == "pricing":
            item = {"id": pick(["lamp", "desk"]), "price": pick([40, 40, 50]), "cost": 22}
            return fields | {"item": item}
        if self.has_plain_calls or self.shares_arms:
            return fields
        if self.random.random() < 0.4:
            arms = self.random.sample(arms, 2)
            fields["candidates"] = [pick([arm, {"id": arm, "value": 2.5}]) for arm in arms]
        baseline = pick([None, self.random.sample(arms, 2)])
        if policy != "ab_test":
            fields["subject"] = pick([None, subject, subject])
            if self.random.random() < 0.15:
                return fields | {"k": 2, "baseline": baseline}
        return fields | {"baseline": baseline and baseline[0]}

    def _report(self, metric, field):
        """A reward or an event, for a decision or for its subject."""
        [entry] = self._some(1)
        fields = {field: self._value(metric), "idempotency_key": self._key()}
        if self.dates_outcomes and not entry.is_look_up and self.random.random() < 0.6:
            age = setups.WINDOW * self.random.choice([1e-5, 0.003, 0.07, 0.4, 1.3])
            fields["at"] = _moment(self.live.now - round(age * SECOND) - 7)
        has_slates = metric and any(each.is_in_slate for each in self.books.entries.values())
        if entry.holder and not (entry.is_look_up or has_slates) and self.random.random() < 0.5:
            person, item = entry.holder
            return fields | {"subject": self.random.choice(self.names[person]), "item": item}
        return fields | {"decision_id": entry.id}

    def _value(self, metric):
        if self.books.rules(metric)["type"] == "binary":
            return self.random.choice([0.0, 1.0, 1.0])
        refunds = [] if metric is None and self.setup["policy"] == "pricing" else [-20.0]
        return self.random.choice([*refunds, 0.0, 0.5, 3.0, 20.0] * 6 + [90_000.0])

    def _some(self, count):
        recent = list(self.books.entries.values())[-20:]
        return self.random.choices(recent, k=count) if recent else []

    def _person(self, name):
        return next(person for person, names in self.names.items() if name in names)

    def _new_name(self):
        return f"{self.id}-{next(self.serial)}"

    def _key(self):
        return self.random.choice([None, self.random.randbytes(8).hex()])

    def _arms(self):
        return [arm["id"] for arm in self.books.experiment["arms"]]

    def _experiment(self):
        return self.live.service.reader.experiment(self.id)

    def _read_settings(self):
        self.books.experiment = self._experiment().view()


def _moment(time):
    return EPOCH + timedelta(microseconds=time)


def _items(experiment, knowledge):
    table = ItemTable(experiment.policy, knowledge)
    rows = zip(table.ids, table.offers, table.sales, table.profit, strict=True)
    return {id: sums for id, *sums in rows}


def _scores(experiment, knowledge):
    rule = Snapshot(experiment.policy, knowledge, np.random.default_rng(0)).rule
    return rule.score(Query(len(PROBES), np.arange(experiment.problem.size), context=PROBES))
