"""Who shares an arm: groups, periods, items' price lists, and layers."""

from collections import Counter
from datetime import datetime
from itertools import pairwise

import pytest

from armful.bandits.calendar import Calendar
from armful.errors import Conflict, Invalid
from armful.live.runtime.clock import SECOND
from tests.support.in_process import InProcess

HOUR, DAY = 3_600, 86_400
STEPS = [{"id": id, "factor": factor} for id, factor in (("less", 0.9), ("same", 1), ("more", 1.1))]
SHOP = {"policy": "pricing", "control": "same", "period_seconds": DAY, "reward": {"type": "real"}}
LAMP = {"id": "lamp", "price": 40, "cost": 20}


@pytest.fixture
def live(database_url):
    with InProcess(database_url) as service:
        yield service


def drawn(decisions):
    return {(each["arm"], each["probability"], each["held_out"]) for each in decisions}


def test_a_group_keeps_its_arm_and_its_probability_through_learning_a_pin_and_a_restart(
    database_url,
):
    def visit(live, user):
        return live.choose(id, [{"group": g, "subject": f"{g}-{user}"} for g in range(40)])

    with InProcess(database_url) as live:
        id = live.create(assign_by="group", control="a", holdout=0.3)
        first = visit(live, 0)
        live.pay(first, [each["arm"] == "b" for each in first])
        live.patch(id, pinned_arm="b")
        assert {each["arm"] for each in visit(live, 0) + visit(live, 1)} == {"b"}
        live.patch(id, pinned_arm=None)
    with InProcess(database_url) as live:
        again, paused, new = visit(live, 0), visit(live, 1), visit(live, 2)
    assert again == first and len(drawn(first)) > 2
    assert [each["arm"] for each in paused] == [each["arm"] for each in first]
    assert all(len(drawn(pair)) == 1 for pair in zip(first, new, strict=True))
    assert len({each["decision_id"] for each in first + new}) == 80


def test_someone_in_two_groups_gets_the_arm_of_each(live):
    id = live.create(policy="ab_test", assign_by="group")
    arms = [
        each["arm"] for each in live.choose(id, [{"group": g, "subject": g} for g in range(20)])
    ]
    roaming = live.choose(id, [{"group": g, "subject": "consultant"} for g in range(20)])
    assert [each["arm"] for each in roaming] == arms


def test_traffic_goes_by_group(live):
    id = live.create(assign_by="group", control="a", traffic=0.5)
    calls = [{"group": g, "subject": f"{g}-{user}"} for g in range(40) for user in range(3)]
    answers = live.choose(id, calls)
    enrolled = Counter(c["group"] for c, a in zip(calls, answers, strict=True) if a["enrolled"])
    assert set(enrolled.values()) == {3} and 8 < len(enrolled) < 32


def test_a_switchback_draws_afresh_for_each_period_and_place(live):
    id = live.create(policy="ab_test", period_seconds=HOUR, washout_seconds=600)
    arms = []
    for _ in range(20):
        early = live.choose(id, [{}, {"subject": "ann"}, {"group": "Lyon"}])
        live.wait(HOUR / 2)
        later = live.choose(id, [{}, {"subject": "ann"}, {"group": "Lyon"}])
        assert len(drawn(early[:2] + later[:2])) == len(drawn([early[2], later[2]])) == 1
        rows = [live.service.reader.decision(d["decision_id"]) for d in (early[1], later[1])]
        assert [row["washout"] for row in rows] == [True, False]
        live.wait(HOUR / 2)
        assert datetime.fromisoformat(later[0]["valid_until"]).timestamp() * SECOND == live.now
        arms.append((early[0]["arm"], early[2]["arm"]))
    assert len(set(arms)) == 4


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Havana", "Australia/Lord_Howe"])
@pytest.mark.parametrize("seconds", [1_800, HOUR, 2.5 * HOUR, DAY, 7 * DAY])
def test_periods_tile_the_year_through_changes_of_the_clocks(zone, seconds):
    calendar, start = Calendar(seconds, zone), 1_767_225_600
    spans = sorted({calendar.span(time) for time in range(start, start + 365 * DAY, 1_500)})
    assert all(first[1] == second[0] for first, second in pairwise(spans))
    if seconds >= DAY:  # in Havana, one midnight is skipped
        assert {calendar.local(begin) % seconds for begin, _ in spans} <= {0, HOUR}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"subject": "ann"}, "send a `group`"),
        ({"group": "g", "candidates": ["a"]}, "share an arm"),
        ({"group": "g", "k": 2}, "share an arm"),
    ],
)
def test_a_call_that_cannot_share_is_refused(sqlite_url, call, cause):
    with InProcess(sqlite_url) as live, pytest.raises(Invalid, match=cause):
        live.choose(live.create(assign_by="group"), [call])


def test_the_unit_cannot_change_once_there_are_decisions(live):
    id = live.create()
    live.patch(id, period_seconds=HOUR)
    live.choose(id, [{}])
    with pytest.raises(Conflict, match="mix units"):
        live.patch(id, timezone="Europe/Paris")


def test_an_item_has_one_price_in_a_period_and_takes_that_days_sales_the_next_morning(live):
    id = live.create(STEPS, **SHOP, timezone="Asia/Tokyo")
    calls = [{"item": LAMP}, {"item": LAMP | {"cost": 21}}, {"item": LAMP, "subject": "ann"}]
    listed, again, offer = live.choose(id, calls)
    assert listed == again and offer["price"] == listed["price"]
    assert offer["decision_id"] != listed["decision_id"]
    sale = {"experiment_id": id, "item": "lamp", "reward": 1}
    assert live.reward([sale, sale])[1]["reward"] == 2
    live.wait(DAY)
    assert live.choose(id, calls[:1])[0]["decision_id"] != listed["decision_id"]
    total = sale | {"reward": 5, "at": "2027-01-15"}
    first, retry, unknown = live.reward([total, total, total | {"item": "desk"}])
    assert first == {"decision_id": listed["decision_id"], "status": "applied", "reward": 7}
    assert (retry["status"], unknown.code) == ("duplicate", "unknown_item")


def test_a_new_list_price_keeps_the_step_and_leaves_no_day_without_sales(live):
    id = live.create(STEPS, **SHOP)
    old, new = live.choose(id, [{"item": LAMP}, {"item": LAMP | {"price": 50}}])
    assert (new["arm"], new["price"]) == (old["arm"], old["price"] * 1.25)
    [sale] = live.reward([{"experiment_id": id, "item": "lamp", "reward": 3}])
    assert sale["decision_id"] == new["stands_in_for"] == old["decision_id"]
    assert live.choose(id, [{"item": LAMP | {"price": 50}}]) == [new]
    assert live.report(id).decisions == 1
    assert "subjects_moved" not in {warning.code for warning in live.report(id).warnings}


def test_a_layer_keeps_its_experiments_apart_and_a_change_moves_nobody_in_the_others(live):
    def create(traffic):
        return live.create(policy="ab_test", layer="page", traffic=traffic)

    def enrolled(id):
        answers = live.choose(id, [{"subject": n} for n in range(600)])
        return {n for n, each in enumerate(answers) if each["enrolled"]}

    ids = [create(1 / 3) for _ in range(3)]
    first, second, third = map(enrolled, ids)
    assert len(first | second | third) == len(first) + len(second) + len(third) == 600
    with pytest.raises(Conflict, match="has 0% of") as refusal:
        create(0.01)
    assert refusal.value.code == "layer_full"
    live.service.editor.delete(ids[0])
    live.patch(ids[2], traffic=0.2)
    live.patch(ids[1], traffic=0.5)
    shrunk, grown, fourth = enrolled(ids[2]), enrolled(ids[1]), enrolled(create(0.3))
    assert shrunk < third and grown > second
    assert len(shrunk | grown | fourth) == len(shrunk) + len(grown) + len(fourth) == 600
    with pytest.raises(Conflict, match="cannot be kept apart"):
        live.create(layer="page", traffic=0, control="a", assign_by="group")
    with pytest.raises(Invalid, match="send a `subject`"):
        live.choose(live.create(layer="other"), [{}])


@pytest.mark.parametrize("policy", ["ab_test", "thompson"])
def test_someone_who_logs_in_stays_in_the_layers_experiment_that_they_met_first(live, policy):
    ids = [live.create(policy=policy, control="a", layer="page", traffic=0.5) for _ in range(2)]

    def enrolled(name):
        calls = [{"subject": f"{name}-{n}"} for n in range(30)]
        return [[each["enrolled"] for each in live.choose(id, calls)] for id in ids]

    first = enrolled("laptop")
    live.wait(HOUR)
    assert enrolled("phone") != first
    live.alias((f"user-{n}", f"{name}-{n}") for n in range(30) for name in ("laptop", "phone"))
    assert enrolled("user") == enrolled("phone") == first


@pytest.mark.parametrize("policy", ["ab_test", "thompson"])
@pytest.mark.parametrize("logs_in_first", [False, True])
def test_nobody_changes_experiment_in_a_layer_when_a_second_person_uses_their_device(
    live, policy, logs_in_first
):
    ids = [live.create(policy=policy, control="a", layer="page", traffic=0.5) for _ in range(2)]

    def enrolled(name):
        calls = [{"subject": f"{name}-{n}"} for n in range(30)]
        return [[each["enrolled"] for each in live.choose(id, calls)] for id in ids]

    def log_in(name):
        live.alias((f"{name}-{n}", f"tablet-{n}") for n in range(30))

    if logs_in_first:
        log_in("parent")
    first = enrolled("tablet")
    log_in("parent")
    log_in("child")
    assert enrolled("tablet") == enrolled("parent") == enrolled("child") == first
