import pytest

from armful import limits


def assert_problem(response, status, phrase):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert problem["code"]
    assert phrase in problem["detail"]


CHOOSES = {
    '{"context": ': "not valid JSON",
    b"\xff\xfe": "not valid JSON",
    "[]": "must be an object",
    "[" * 5000: "not valid JSON",
    '{"contxt": {}}': "`contxt` is not a known field",
    '{"context": {"age": NaN}}': "`context.age` must be a finite number",
    '{"context": [1, 1e999]}': "`context[1]` must be a finite number",
    '{"context": {"a": {"b": [NaN]}}}': "`context`: numbers must be finite",
    '{"context": "FR"}': "`context` must be an object or a list",
    '{"subject": "\\u0000"}': "NUL",
    '{"context": [1, 2, 3]}': "first vector had 2",
    '{"subject": "\\ud800"}': "surrogate",
    '{"subject": "' + "x" * 257 + '"}': "256",
    '{"candidates": []}': "`candidates` must not be empty",
    '{"candidates": ["z"]}': "'z' is not an arm",
    '{"candidates": ["a", "a"]}': "more than once",
    '{"candidates": [{"id": "a", "bid": 1}]}': "`candidates[0].bid` is not a known field",
}
REWARDS = {
    '"reward": 19.99': "binary",
    '"reward": NaN': "finite",
    '"reward": "1"': "`reward` must be a number",
    '"reward": null': "null",
    '"observation": [1]': "`cluster_rows`",
    '"subject": "u"': "either",
}
EXPERIMENTS = {
    '"arms": []': "at least one arm",
    '"arms": ["a", "a"]': "more than once",
    '"arms": [{"id": "a", "payload": {"x": [NaN]}}]': "finite",
    '"arms": [{"id": "a", "payload": "\\u0000"}]': "NUL",
    '"arms": [{"id": "a", "cost": 1}]': "needs a `price`",
    '"arms": [{"id": "a", "prior": {"mean": 5, "weight": 1}}]': "from 0 to 1",
    '"arms": ["a"], "policy": "best"': "'thompson'",
    '"arms": ["a"], "policy": {"name": "ucb", "sigm": 1}': "`policy.sigm`",
    '"arms": ["a"], "policy": {"name": "ucb", "half_life_steps": 9}': "half_life_seconds",
    '"arms": ["a", "b"], "policy": "pricing"': "price",
    '"arms": ["a", "b"], "policy": "exp3", "reward": {"type": "real"}': "max",
    '"arms": ["a"], "control": "b"': "`control`",
    '"arms": ["a"], "reward": {"aggregate": "sum"}': "real",
    '"arms": ["a"], "reward": {"type": "real", "min": 2, "max": 1}': "`min`",
}


def test_a_bad_choose_or_reward_says_what_is_wrong_and_stores_nothing(api):
    id = api.create(policy="linucb")
    decision_id = api.choose(id, context=[1, 2])["decision_id"]
    before = api.log(id)
    for body, phrase in CHOOSES.items():
        assert_problem(api.post(f"/experiments/{id}/choose", content=body), 422, phrase)
    for field, phrase in REWARDS.items():
        body = f'{{"decision_id": "{decision_id}", {field}}}'
        assert_problem(api.post("/reward", content=body), 422, phrase)
    assert api.log(id) == before


@pytest.mark.parametrize(("fields", "phrase"), EXPERIMENTS.items())
def test_a_bad_experiment_says_what_is_wrong_and_is_not_created(one_api, fields, phrase):
    assert_problem(one_api.post("/experiments", content=f'{{"id": "bad", {fields}}}'), 422, phrase)
    assert one_api.get("/experiments/bad").status_code == 404


@pytest.mark.parametrize("name", ["nope", "%00", "%ED%A0%80", "a%0A", "x" * 300, "ff" * 22])
def test_unknown_names_are_404s_that_store_nothing(api, name):
    before = api.get("/experiments", params={"limit": 1000}).json()
    assert_problem(api.post(f"/experiments/{name}/choose"), 404, "POST /experiments")
    assert_problem(api.get(f"/experiments/{name}/report"), 404, "POST /experiments")
    assert_problem(api.get(f"/decisions/{name}"), 404, "no such decision")
    assert_problem(api.post(f"/decisions/{name}/void"), 404, "no such decision")
    assert_problem(api.post("/reward", json={"decision_id": name[:256]}), 404, "no such decision")
    assert_problem(api.get(f"/jobs/{name}"), 404, "no such job")
    assert api.get("/experiments", params={"limit": 1000}).json() == before


def test_input_past_a_limit_is_refused(one_api):
    id = one_api.create()
    huge = b" " * (limits.BODY_BYTES + 1)
    assert_problem(one_api.post(f"/experiments/{id}/choose", content=huge), 413, "1 MiB")
    assert_problem(one_api.post("/experiments", content=iter([huge])), 413, "1 MiB")
    batch = {"requests": [{}] * (limits.BATCH_ITEMS + 1)}
    assert_problem(one_api.post(f"/experiments/{id}/choose/batch", json=batch), 422, "1,000")
    wide = one_api.create(map(str, range(100)), policy="linucb")
    refusal = one_api.post(f"/experiments/{wide}/choose", json={"context": [0] * 500})
    assert_problem(refusal, 422, "features²")


def test_the_framework_s_own_errors_are_problems_too(one_api):
    assert_problem(one_api.get("/nowhere"), 404, "/docs")
    assert_problem(one_api.get("/reward"), 405, "GET /reward")
    assert_problem(one_api.get("/experiments?limit=0"), 422, "`limit` must be at least 1")
    assert_problem(one_api.get("/experiments?cursor=x"), 422, "`cursor`")


def test_a_body_is_read_whatever_its_content_type(one_api):
    id = one_api.create()
    for content_type in ("application/x-www-form-urlencoded", "text/plain", "multipart/form-data"):
        headers = {"Content-Type": content_type}
        body = '{"description": "' + content_type + '"}'
        changed = one_api.patch(f"/experiments/{id}", content=body, headers=headers)
        assert changed.json()["description"] == content_type
