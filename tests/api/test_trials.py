"""Blocks, locks and amendments."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.server import ok


def test_blocks_stay_balanced_with_two_replicas_and_log_the_true_chance(replicas):
    id = replicas[0].create(policy="uniform", blocks={"size": 4, "strata": ["site"]})

    def enrol(n):  # each subject calls twice, once on each replica
        return replicas[n % 2].choose(id, subject=n // 2, context={"site": "xy"[n // 2 % 2]})

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(enrol, range(160)))
    assert answers[::2] == answers[1::2]
    blocks = {}
    for row in replicas[1].log(id):
        blocks.setdefault((row["context"]["site"], row["block"]), []).append(row)
    assert len(blocks) == 20
    for rows in blocks.values():
        assert Counter(row["arm"] for row in rows) == {"a": 2, "b": 2}
        first, second, third, last = (row["probability"] for row in rows)
        assert first * second * third * last == pytest.approx(1 / 6)
    assert len({tuple(row["arm"] for row in rows) for rows in blocks.values()}) > 2
    assert (
        replicas[0].post(f"/experiments/{id}/choose", json={"subject": "x"}).json()["code"]
        == "bad_stratum"
    )


def test_the_policy_takes_over_after_the_first_blocks(one_api):
    id = one_api.create(blocks={"size": 2, "first": 10})
    one_api.choose_many(id, [{"subject": n} for n in range(14)])
    assert [row["block"] for row in one_api.log(id)] == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, *[None] * 4]


def test_a_locked_trial_cannot_be_steered(api):
    id = api.create(sticky=True, locked=True)
    decision, path = api.choose(id, subject="p1"), f"/experiments/{id}"
    refused = [
        api.post(f"{path}/choose", json={"subject": "p1", "candidates": ["b"]}),
        api.post(f"{path}/arms", json={"id": "c"}),
        api.patch(f"{path}/arms/a", json={"active": False}),
        api.delete(path),
    ]
    changes = {"locked": False, "policy": "uniform", "pinned_arm": "a", "overrides": {"p1": "b"}}
    refused += [api.patch(path, json={name: value}) for name, value in changes.items()]
    assert [(each.status_code, each.json()["code"]) for each in refused] == [(409, "locked")] * 8
    assert api.post("/reward", json={"decision_id": decision["decision_id"]}).status_code == 422
    ok(api.patch(path, json={"description": "Second site opened"}))


def test_an_amendment_corrects_the_report_and_keeps_the_old_outcome(api):
    id = api.create(["a"], locked=True)
    decision = api.choose(id, subject="p1")
    api.reward(decision, 1)
    path = f"/decisions/{decision['decision_id']}"
    assert api.post(f"{path}/amend", json={"reward": 0}).status_code == 422
    row = ok(api.post(f"{path}/amend", json={"reward": 0, "reason": "Typing error"}))
    events = [(each["reward"], each["status"], each["reason"]) for each in row["reward_events"]]
    assert events == [(1, "applied", None), (0, "amended", "Typing error")]
    assert [api.arms(id)["a"][name] for name in ("rewarded", "reward_sum")] == [1, 0]
    assert ok(api.post(f"{path}/void", json={"reason": "Withdrew"}))["void_reason"] == "Withdrew"
