"""Events, aliases, and who is enrolled."""

from uuid import uuid4

import pytest

from tests.support.server import ok

SUM = {"type": "real", "aggregate": "sum"}


@pytest.fixture
def name():
    """For a metric or a subject that no other test has."""
    return uuid4().hex


def event(api, subject, metric, **fields):
    return api.post("/events", json={"subject": subject, "metric": metric, **fields})


def total(api, id):
    return sum(arm["total"] for arm in api.report(id)["metrics"][0]["arms"])


def test_an_event_reaches_each_experiment_that_knows_the_subject_once(replicas, name):
    first, second = replicas
    rewarded, measured = (
        first.create(reward=SUM | {"metric": name}),
        first.create(metrics={name: SUM}),
    )
    first.create(metrics={name: SUM})
    for id in (rewarded, measured):
        first.choose(id, subject=name)
    answers = [ok(event(api, name, name, value=7, idempotency_key="order")) for api in replicas]
    assert [[tuple(each.values()) for each in answer["experiments"]] for answer in answers] == [
        [(rewarded, status), (measured, status)] for status in ("applied", "duplicate")
    ]
    assert (
        total(second, measured) == sum(a["reward_sum"] for a in second.arms(rewarded).values()) == 7
    )
    assert ok(event(first, name, "misspelt"))["status"] == "unknown_metric"
    assert ok(event(first, "stranger", name)) == {"status": "unknown_subject", "experiments": []}


def test_an_event_that_one_experiment_refuses_reaches_none(api, name):
    roomy, strict = api.create(metrics={name: SUM}), api.create(metrics={name: SUM | {"max": 10}})
    for id in (roomy, strict):
        api.choose(id, subject=name)
    assert strict in event(api, name, name, value=11).json()["detail"]
    events = [{"subject": name, "metric": name, "value": value} for value in (11, 2)]
    results = ok(api.post("/events/batch", json={"events": events}))["results"]
    assert ([each["status"] for each in results], total(api, roomy)) == (["error", "applied"], 2)


def test_a_metric_added_later_counts_from_then_on_and_says_so(api, name):
    id = api.create(policy="ab_test")
    api.choose(id, subject="early")
    ok(api.patch(f"/experiments/{id}", json={"metrics": {name: {}}}))
    late = api.choose(id, subject="late")
    assert [ok(event(api, who, name))["status"] for who in ("early", "late")] == [
        "before_metric",
        "applied",
    ]
    [metric] = api.report(id)["metrics"]
    assert metric["since"] and sum(arm["decisions"] for arm in metric["arms"]) == 1
    ok(api.post(f"/decisions/{late['decision_id']}/void"))
    assert total(api, id) == 0


def test_an_event_under_a_pin_counts_for_the_arm_that_was_drawn(api, name):
    id = api.create(policy="ab_test", metrics={name: {}})
    own = api.choose(id, subject=name)["arm"]
    ok(api.patch(f"/experiments/{id}", json={"pinned_arm": "ab"[own == "a"]}))
    assert api.choose(id, subject=name)["arm"] != own
    ok(event(api, name, name))
    assert {a["id"]: a["total"] for a in api.report(id)["metrics"][0]["arms"]}[own] == 1


def test_a_login_keeps_the_arm_and_the_events(replicas, name):
    first, second = replicas
    id, other = first.create(policy="ab_test", metrics={name: SUM}), first.create(sticky=True)
    anonymous = first.choose(id, subject=f"anon-{name}")
    first.choose_many(other, [{"subject": f"anon-{name}"}, {"subject": name}])
    body = {"subject": name, "previous": f"anon-{name}"}
    for api, status in ((first, "applied"), (second, "duplicate")):
        shared = ok(api.post("/alias", json=body))["experiments"]
        assert {each["experiment_id"]: each["status"] for each in shared} == {
            id: status,
            other: "kept",
        }
    assert second.choose(id, subject=name) == anonymous
    ok(event(second, name, name, value=3))
    assert (total(first, id), first.report(id)["decisions"]) == (3, 1)


def test_raising_the_traffic_keeps_everyone_where_they_were(one_api):
    id, calls = (
        one_api.create(policy="ab_test", traffic=0.2, overrides={"qa": "b"}),
        [{"subject": n} for n in range(400)],
    )
    before = one_api.choose_many(id, calls)
    enrolled = {n: each for n, each in enumerate(before) if each["enrolled"]}
    assert 45 < len(enrolled) < 115 and one_api.report(id)["decisions"] == len(enrolled)
    assert {each["arm"] for each in before if not each["enrolled"]} == {"a"}
    ok(one_api.patch(f"/experiments/{id}", json={"traffic": 0.8}))
    after = one_api.choose_many(id, calls)
    assert all(after[n] == each for n, each in enrolled.items())
    assert 280 < one_api.report(id)["decisions"] < 360
    tester = one_api.choose(id, subject="qa")
    assert (tester["arm"], tester["enrolled"], one_api.reward(tester)["status"]) == (
        "b",
        False,
        "not_enrolled",
    )
    assert one_api.post(f"/experiments/{id}/choose").json()["code"] == "subject_required"
