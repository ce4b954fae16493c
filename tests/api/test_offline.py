import csv
import gzip
import io
import json

import pytest

from armful.offline.simulation.compare import SimulationRequest, simulate
from tests.support.processes import eventually
from tests.support.server import Server, ok

ASYNC = {"Prefer": "respond-async"}
COINS = {"type": "bernoulli", "means": [0.5, 0.4]}
SHORT = {"environment": COINS, "policies": ["thompson"], "horizon": 100, "runs": 3, "seed": 5}
LONG = SHORT | {"horizon": 100_000, "runs": 5_000}
LOG = "arm,reward,propensity\n" + "a,1,0.8\na,0,0.8\na,0,0.8\na,0,0.8\nb,1,0.2\n" * 20


def imported(api, log, arms=("a", "b"), **fields):
    id = api.create(arms, **fields)
    ok(api.post(f"/experiments/{id}/import", content=log))
    return id


def exported(api, id, format):
    return api.get(f"/experiments/{id}/export", params={"format": format}).raise_for_status()


def job_when(api, location, condition):
    return eventually(lambda: condition(job := ok(api.get(location))) and job, seconds=30)


def test_a_simulation_gives_what_the_library_gives(one_api):
    answer = ok(one_api.post("/simulate", json=SHORT))
    assert answer == simulate(SimulationRequest(**SHORT)).model_dump(mode="json")


def test_a_data_set_is_simulated_in_a_worker(one_api):
    rows = [{"legs": 2, "label": "hen"}, {"legs": 4, "label": "cow"}] * 30
    body = {"environment": {"type": "dataset", "rows": rows}, "policies": ["linucb"]}
    assert ok(one_api.post("/simulate", json=body))["results"][0]["mean_reward"] > 0.75


def test_too_much_work_is_refused_before_it_becomes_a_job(one_api):
    response = one_api.post("/simulate", json=LONG | {"horizon": 10_000_000}, headers=ASYNC)
    assert (response.status_code, response.json()["code"]) == (422, "too_much_work")
    assert "What would fit" in response.json()["detail"]


def test_an_imported_log_feeds_evaluation_and_fitting(api):
    id = imported(api, gzip.compress(LOG.encode()))
    decisions = api.choose_many(id, 10)  # pending, but for one that is clicked and one voided
    api.reward(decisions[3])
    ok(api.post(f"/decisions/{decisions[5]['decision_id']}/void"))

    policies = ["uniform", {"name": "fixed", "arm": "a"}]
    answer = ok(api.post(f"/experiments/{id}/evaluate", json={"policies": policies}))
    assert answer["decisions"] == 100
    assert [result["ips"]["value"] for result in answer["results"]] == pytest.approx([0.625, 0.25])

    body = {"policies": policies[1:], "horizon": 10, "runs": 2}
    answer = ok(api.post(f"/experiments/{id}/simulate", json=body))
    assert answer["environment"]["means"] == pytest.approx([0.25, 1], abs=0.03)
    assert (answer["arms"], answer["results"][0]["pulls"]) == (["a", "b"], [10, 0])


def test_an_empty_experiment_cannot_be_fitted(one_api):
    response = one_api.post(f"/experiments/{one_api.create()}/simulate")
    assert (response.status_code, response.json()["code"]) == (422, "too_little_data")


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_an_export_imports_again_with_nothing_lost(api, format):
    arms, reward = ["007", "=1+1", "'x", "two\nlines"], {"type": "real"}
    first = api.create(arms, reward=reward)
    context = {"zip": "01234", "third": 1 / 3, "mobile": True, "@": "=x"}
    requests = [{"subject": f"-{n}", "context": context, "candidates": arms[n:]} for n in range(4)]
    decisions = api.choose_many(first, requests + [{"candidates": [arm]} for arm in arms])
    api.reward_many((decision, 0.1 + 0.2 - n) for n, decision in enumerate(decisions))
    ok(api.post(f"/decisions/{decisions[0]['decision_id']}/void"))

    second = imported(api, exported(api, first, format).content, arms, reward=reward)

    def rows(id):
        lines = exported(api, id, "jsonl").content.splitlines()
        return [json.loads(line) | {"decision_id": None} for line in lines]

    def totals(id):
        return [(arm["decisions"], round(arm["reward_sum"], 9)) for arm in api.report(id)["arms"]]

    assert len(rows(first)) == 8
    assert rows(second) == rows(first)
    assert totals(second) == totals(first)


def test_an_export_holds_no_formula(one_api):
    id = one_api.create(["=1+1"])
    one_api.choose(id, subject="@SUM(A1)")
    (row,) = csv.DictReader(io.StringIO(exported(one_api, id, "csv").text))
    assert (row["arm"], row["subject"]) == ("'=1+1", "'@SUM(A1)")


@pytest.mark.parametrize(
    ("row", "column"), [("c,1,0.5", "arm"), ("a,2,0.5", "reward"), ("a,1,x", "propensity")]
)
def test_a_bad_row_is_named_and_nothing_is_imported(api, row, column):
    id = api.create()
    response = api.post(f"/experiments/{id}/import", content=LOG + "a,0,0.5\n" * 1_000 + row)
    assert response.status_code == 422
    assert response.json()["detail"].replace("`", "'").startswith(f"Line 1102, column '{column}'")
    assert (api.report(id)["decisions"], api.log(id)) == (0, [])


def test_a_job_gives_its_result_on_another_replica(replicas):
    first, second = replicas
    accepted = first.post("/simulate", json=SHORT, headers=ASYNC)
    assert accepted.status_code == 202
    job = job_when(second, accepted.headers["Location"], lambda job: job["state"] == "done")
    assert (job["progress"], job["result"]) == (1, ok(first.post("/simulate", json=SHORT)))


def test_a_job_shows_progress_and_is_cancelled_from_another_replica(replicas):
    first, second = replicas
    # Two fill the replica, so a third study can only run if cancelling really stopped them.
    jobs = [first.post("/simulate", json=LONG, headers=ASYNC).headers["Location"] for _ in range(2)]
    for location in jobs:
        assert job_when(second, location, lambda job: job["progress"] > 0)["state"] == "running"
    for location in jobs:
        ok(second.delete(location))
        assert ok(first.get(location))["state"] == "cancelled"
    ok(first.post("/simulate", json=SHORT, timeout=15))


def test_a_job_that_is_refused_midway_shows_why(one_api):
    accepted = one_api.post(f"/experiments/{one_api.create()}/simulate", headers=ASYNC)
    job = job_when(one_api, accepted.headers["Location"], lambda job: job["state"] == "failed")
    assert job["error"]["code"] == "too_little_data"


def test_a_job_whose_server_died_shows_as_failed(sqlite_url):
    with Server(sqlite_url) as server:
        location = server.api.post("/simulate", json=LONG, headers=ASYNC).headers["Location"]
        server.restart()
        assert ok(server.api.get(location))["state"] == "failed"
