"""One person under several names."""

from contextlib import contextmanager

import numpy as np
import pytest
from sqlalchemy import Engine, event

from armful.live.serving.requests import EventRequest
from armful.storage.names import MOST_NAMES
from tests.faults.rigged import count_rows
from tests.support.in_process import InProcess

DAY = 86_400
TEST = {
    "policy": "ab_test",
    "reward": {"metric": "purchase", "window_seconds": DAY},
    "metrics": {"spend": {"type": "real"}},
}
SHOP = [{"id": "same", "factor": 1}, {"id": "more", "factor": 1.1}]


@pytest.fixture
def armful(database_url):
    with InProcess(database_url) as armful:
        yield armful


@pytest.fixture
def one(sqlite_url):
    with InProcess(sqlite_url, retention_days=3) as armful:
        yield armful


def events(armful, metric, subjects, **fields):
    requests = [EventRequest(subject=name, metric=metric, **fields) for name in subjects]
    return [each["status"] for each in armful.run(armful.service.traffic.record_events(requests))]


def decide(armful, id, subjects, **fields):
    return armful.choose(id, [{"subject": name, **fields} for name in subjects])


def decision_ids(armful, id, subjects, **fields):
    return [each["decision_id"] for each in decide(armful, id, subjects, **fields)]


def totals(report):
    arms, spend = report.arms, report.metrics[0].arms
    return [(a.decisions, a.reward_sum, s.total) for a, s in zip(arms, spend, strict=True)]


@contextmanager
def statements():
    """Those that name the subjects' or the aliases' table, or load one experiment."""
    seen = []

    def note(connection, cursor, statement, *rest):
        if any(word in statement for word in ("subjects", "aliases", 'WHERE experiments."key" =')):
            seen.append(statement)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        event.remove(Engine, "before_cursor_execute", note)


@pytest.mark.parametrize("decided_as", ["anon", "device", "user"])
def test_an_alias_holds_for_decisions_and_experiments_that_come_after_it(armful, decided_as):
    people = range(20)
    names = {kind: [f"{kind}{n}" for n in people] for kind in ("anon", "device", "user")}
    armful.alias(zip(names["device"], names["anon"], strict=True))
    armful.alias(zip(names["user"], names["device"], strict=True))
    test, ads, shop = armful.create(**TEST), armful.create(), armful.create(SHOP, sticky=True)
    lamp = {"item": {"id": "lamp", "price": 10}}
    first, offers = (
        decision_ids(armful, test, names[decided_as]),
        decision_ids(armful, shop, names[decided_as], **lamp),
    )
    decide(armful, ads, names[decided_as])

    assert events(armful, "purchase", names["user"]) == ["applied"] * 20
    assert events(armful, "spend", names["anon"], value=5) == ["applied"] * 20
    armful.reward({"experiment_id": ads, "subject": name} for name in names["user"])
    for own in names.values():
        assert decision_ids(armful, test, own) == first
        assert decision_ids(armful, shop, own, **lamp) == offers
    assert np.sum(totals(armful.report(test)), axis=0).tolist() == [20, 20, 100]
    assert sum(arm.reward_sum for arm in armful.report(ads).arms) == 20


def test_both_names_in_one_call_get_one_decision(armful):
    id = armful.create(**TEST)
    armful.alias([("user", "anon")])
    assert len(set(decision_ids(armful, id, ["anon", "user", "anon"]))) == 1


def test_a_reward_by_subject_goes_to_the_latest_decision_under_any_name(one):
    id = one.create()
    decide(one, id, ["user"])
    one.alias([("user", "anon")])
    [last] = decision_ids(one, id, ["anon"])
    assert one.reward([{"experiment_id": id, "subject": "user"}])[0]["decision_id"] == last


def test_either_name_is_enrolled_or_neither(one):
    id = one.create(**TEST, traffic=0.3, control="a")
    anon, user = ([f"{kind}{n}" for n in range(200)] for kind in ("anon", "user"))
    one.alias(zip(user, anon, strict=True))
    before, after = (
        [(each["arm"], each["enrolled"]) for each in decide(one, id, own)] for own in (anon, user)
    )
    enrolled = sum(is_enrolled for _, is_enrolled in before)
    assert before == after and abs(enrolled - 60) < 4 * (200 * 0.3 * 0.7) ** 0.5
    answers = one.reward({"experiment_id": id, "subject": name} for name in anon)
    assert [each["status"] for each in answers] == [
        "applied" if is_enrolled else "not_enrolled" for _, is_enrolled in before
    ]


def test_people_on_two_devices_count_once_under_the_arm_that_they_saw_first(armful):
    id = armful.create(**TEST)
    phone, laptop, user = ([f"{kind}{n}" for n in range(300)] for kind in ("p", "l", "u"))
    first = [each["arm"] for each in decide(armful, id, phone)]
    events(armful, "spend", phone[:50], value=1)
    armful.wait(600)
    second = decide(armful, id, laptop)
    events(armful, "purchase", laptop[:100])
    events(armful, "spend", laptop[:100], value=10)
    armful.alias([*zip(user, laptop, strict=True), *zip(user, phone, strict=True)] * 2)
    events(armful, "purchase", user[100:110])
    armful.pay(second[110:120], [1] * 10)

    report, saw_both = armful.report(id), sum(a != b["arm"] for a, b in zip(first, second))  # noqa: B905
    assert totals(report) == [
        (
            first.count(arm),
            first[:120].count(arm),
            first[:50].count(arm) + 10 * first[:100].count(arm),
        )
        for arm in "ab"
    ]
    assert report.moved == saw_both > 100
    [warning] = [each for each in report.warnings if each.code == "subjects_moved"]
    assert warning.detail.startswith(f"{saw_both} decisions")
    for own in (phone, laptop, user):
        assert [each["arm"] for each in decide(armful, id, own)] == first

    armful.service.rebuilder.request(armful.service.reader.experiment(id).key).result()
    relearned = armful.report(id)
    assert (totals(relearned), relearned.moved) == (totals(report), report.moved)


def test_a_third_device_takes_along_what_stood_in_for_the_others(armful):
    id = armful.create(**TEST)
    first, *_, last = decide(armful, id, ["phone", "laptop", "tablet"])
    armful.alias([("laptop", "tablet")])
    armful.alias([("phone", "laptop")])
    armful.pay([last], [1])
    rewarded = {arm.id: (arm.decisions, arm.reward_sum) for arm in armful.report(id).arms}
    assert sorted(rewarded.values()) == [(0, 0), (1, 1)] and rewarded[first["arm"]] == (1, 1)


def test_joining_devices_favours_neither_of_two_equal_arms(one):
    """The split is uneven, and only keen visitors use two devices, of whom buyers log in."""
    rng, count = np.random.default_rng(5), 3_000
    id = one.create(policy={"name": "uniform", "weights": [4, 1]}, sticky=True)
    is_keen = rng.random(count) < 0.4
    buys = rng.random(count) < np.where(is_keen, 0.6, 0.05)
    last = [f"{'laptop' if keen else 'phone'}{n}" for n, keen in enumerate(is_keen)]
    for names in ([f"phone{n}" for n in range(count)], last):
        for start in range(0, count, 1_000):
            decide(one, id, names[start : start + 1_000])
    for some in np.array_split(np.flatnonzero(buys), 2):
        one.reward({"experiment_id": id, "subject": last[n]} for n in some)
    one.alias((f"phone{n}", last[n]) for n in np.flatnonzero(buys & is_keen))

    a, b = one.report(id).arms
    assert (a.decisions + b.decisions, a.reward_sum + b.reward_sum) == (
        count + (is_keen & ~buys).sum(),
        buys.sum(),
    )
    rate = buys.sum() / (a.decisions + b.decisions)
    error = (rate * (1 - rate) * (1 / a.decisions + 1 / b.decisions)) ** 0.5
    assert abs(a.reward_sum / a.decisions - b.reward_sum / b.decisions) < 3.5 * error


def test_a_sale_on_a_second_device_is_judged_by_the_first_decisions_window(one):
    id = one.create(**TEST)
    decide(one, id, ["phone"])
    one.wait(2 * DAY)
    decide(one, id, ["laptop"])
    events(one, "purchase", ["laptop"])
    one.alias([("phone", "laptop")])
    assert np.sum(totals(one.report(id)), axis=0).tolist() == [1, 0, 0]
    one.patch(id, reward={"window_seconds": 3 * DAY})
    assert np.sum(totals(one.report(id)), axis=0).tolist() == [1, 1, 0]


def test_a_shared_id_makes_no_two_people_one(one):
    one.alias([("ana", "kiosk"), ("bo", "kiosk")])
    one.alias(("undefined", f"anon{n}") for n in range(MOST_NAMES + 1))
    id = one.create(**TEST)
    assert len(set(decision_ids(one, id, ["kiosk", "ana", "bo", "anon1", "anon2"]))) == 5
    one.alias([("ana", "kiosk")])
    assert one.report(id).decisions == 5


def test_aliases_that_run_in_a_circle_are_one_person(one):
    id = one.create(**TEST)
    first = decision_ids(one, id, ["x", "y", "z"])[0]
    one.alias([("y", "x"), ("x", "y"), ("z", "y"), ("x", "z")])
    assert decision_ids(one, id, ["x", "y", "z"]) == [first] * 3
    assert one.report(id).decisions == 1


def test_an_alias_changes_nothing_in_a_locked_trial(one):
    id = one.create(**TEST, locked=True)
    one.alias([("user", "anon")])
    own = decision_ids(one, id, ["anon", "user"])
    one.alias([("user", "anon")])
    assert len(set(own)) == one.report(id).decisions == 2
    assert decision_ids(one, id, ["anon", "user"]) == own


def test_the_work_of_an_alias_follows_the_person_and_costs_others_nothing(one):
    id = one.create(**TEST)
    with statements() as seen:
        decide(one, id, ["anon", "other"])
    assert sum(each.startswith("SELECT") and "subjects" in each for each in seen) == 1
    assert not any("FROM aliases \n" in each for each in seen)

    for _ in range(40):
        one.create(**TEST)
    for loaded in one.service.cache.all():  # as on a replica that has just started
        one.service.cache.drop(loaded.experiment.key)
    with statements() as seen:
        [answer] = one.alias([("user", "anon")])
    assert answer["experiments"] == [{"experiment_id": id, "status": "applied"}]
    assert len(seen) < 20


def test_retention_drops_the_aliases_of_people_with_no_decision_left(database_url):
    with InProcess(database_url, retention_days=3) as armful:
        ads, test = armful.create(), armful.create(**TEST)
        decide(armful, ads, ["gone1", "back1"])
        decide(armful, test, ["kept1"])  # it is theirs for ever
        for name in ("gone", "kept", "back"):
            armful.alias([(f"{name}2", f"{name}1"), (f"{name}3", f"{name}2")])
        armful.wait(4 * DAY)
        armful.alias([("back2", "back1"), ("back3", "back2")])
        armful.service.housekeeper.tidy()
        others = [armful.service.reader.subject(n, None, 9)["aliases"] for n in ("kept3", "back3")]
        assert others == [["kept1", "kept2"], ["back1", "back2"]]
        assert count_rows(database_url, "aliases") == 4


def test_a_void_position_is_not_counted_as_moved_when_two_slates_are_joined(armful):
    id = armful.create("abcd", policy="uniform", sticky=True)
    calls = [("joined-phone", ["a", "b"]), ("joined-desk", ["c", "d"])]
    first, _ = armful.choose(id, [{"subject": s, "candidates": own, "k": 2} for s, own in calls])
    armful.void(first["decisions"][1:])
    armful.alias([("joined-desk", "joined-phone")])
    report = armful.report(id)
    assert (report.decisions, report.moved) == (1, 1)


@pytest.mark.parametrize("name", ["anon", "user"])
def test_a_decision_that_a_batch_confirms_is_the_latest_under_every_name(armful, name):
    id = armful.create(reward={"type": "real", "aggregate": "sum"})
    seen, _ = decision_ids(armful, id, ["anon", "anon"], deferred=True)
    armful.alias([("user", "anon")])
    by_subject = {"experiment_id": id, "subject": name, "reward": 5}
    answers = armful.reward([{"decision_id": seen, "reward": 20}, by_subject])
    answers += armful.reward([by_subject])
    found = [(each["decision_id"], each["reward"]) for each in answers]
    assert found == [(seen, 20), (seen, 25), (seen, 30)]
