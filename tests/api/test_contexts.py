"""What a visitor puts in a context is made to fit."""

import hashlib
import json

import pytest

from armful.live.serving.requests import ChooseRequest
from armful.offline.logs.reading import read_log
from tests.support.logs import written
from tests.support.server import ok

FLAGS = "/ofrep/v1/evaluate/flags/"
NESTED = {
    "user": {"likes": ["golf", "jazz"], "taste": [0.5, -1, None], "seen": [], "home": {}},
    "basket": [{"sku": "a", "price": 3}, {"sku": "b", "gift": True}],
    "title": "Ten Cheap Flights",
    "at": "2024-02-29T23:30:00-08:00",
}
SENT_AND_KEPT = [
    ({"agent": "x" * 2_001, "age": 41}, {"agent": "x" * 2_000, "age": 41}),
    (NESTED, NESTED),
    ({"a": [{"\0": ["\ud83d", 2**70, 1e300]}]}, {"a": [{"\ufffd": ["\ufffd", str(2**70), 1e300]}]}),
    ({"n" * 300: True}, {"n" * 256: True}),
    ({"id": 1234567890123456789}, {"id": "1234567890123456789"}),
    ({"id": -(10**15) - 1, "edge": 10**15}, {"id": "-1000000000000001", "edge": 1e15}),
    ({"id": 2.0**60}, {"id": str(2**60)}),
    ({"id": 10**400}, {"id": "1" + "0" * 255}),
    ({"a\0": "b\0"}, {"a\ufffd": "b\ufffd"}),
    ({"\udc00": "cut \ud83d", "whole": "😀"}, {"\ufffd": "cut \ufffd", "whole": "😀"}),
]
SENT, KEPT = map(list, zip(*SENT_AND_KEPT, strict=True))


def post(api, path, body):
    return ok(api.post(path, content=json.dumps(body)))


def test_every_way_to_a_decision_takes_it(api):
    id = api.create(policy="linucb")
    for context in SENT:
        post(api, f"/experiments/{id}/choose", {"context": context})
        post(api, f"/experiments/{id}/rank", {"context": context, "k": 1})
        post(api, FLAGS + id, {"context": context})
    post(api, f"/experiments/{id}/choose/batch", {"requests": [{"context": c} for c in SENT]})
    assert [row["context"] for row in api.log(id)] == [c for c in KEPT for _ in range(3)] + KEPT
    assert api.report(id)["decisions"] == 4 * len(SENT)


def test_so_do_the_features_of_a_candidate(one_api):
    id = one_api.create(None, policy={"name": "lints", "shared": True})
    for sent in SENT:
        post(one_api, f"/experiments/{id}/choose", {"candidates": [{"id": 1, "features": sent}]})
    assert [row["features"] for row in one_api.log(id)] == KEPT


@pytest.mark.parametrize(
    ("value", "kept"), [(b'"caf\xe9"', "caf\ufffd"), (b"7" * 5_000, "7" * 256)], ids=["text", "id"]
)
def test_so_does_what_a_strict_reader_of_json_refuses(one_api, value, kept):
    id = one_api.create()
    ok(one_api.post(f"/experiments/{id}/choose", content=b'{"context": {"a": %b}}' % value))
    assert one_api.log(id)[0]["context"] == {"a": kept}


def test_a_flag_takes_any_targeting_key_and_any_number_of_attributes(one_api):
    id, key = one_api.create(), "k" * 300
    post(one_api, FLAGS + id, {"context": {"targetingKey": key} | dict.fromkeys(range(10_001), 1)})
    [row] = one_api.log(id)
    assert row["subject"] == hashlib.sha256(key.encode()).hexdigest()
    assert list(row["context"]) == list(map(str, range(512)))


def nest(depth):
    return {"a": nest(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("most", "more", "limit"),
    [
        (nest(8), nest(9), "8 deep"),
        ({"a": [0] * 9_999}, {"a": [0] * 10_000}, "10,000 values"),
        (dict.fromkeys(range(10_000), 1), dict.fromkeys(range(10_001), 1), "10,000 values"),
    ],
    ids=["deep", "long", "wide"],
)
def test_what_is_past_a_limit_is_refused_by_that_limit(one_api, most, more, limit):
    id = one_api.create()
    for body in (lambda x: {"context": x}, lambda x: {"candidates": [{"id": "a", "features": x}]}):
        post(one_api, f"/experiments/{id}/choose", body(most))
        refusal = one_api.post(f"/experiments/{id}/choose", json=body(more))
        assert refusal.status_code == 422
        assert limit in refusal.json()["detail"]


def test_a_flag_leaves_out_what_is_too_deep(one_api):
    id = one_api.create()
    post(one_api, FLAGS + id, {"context": {"plan": "pro", "tree": nest(9)}})
    assert one_api.log(id)[0]["context"] == {"plan": "pro"}


def test_an_arm_keeps_any_features(api):
    id = api.create([{"id": "a", "features": NESTED}], policy={"name": "lints", "shared": True})
    api.choose(id, context=NESTED, idempotency_key="once")
    api.choose(id, context=NESTED, idempotency_key="once")
    assert ok(api.get(f"/experiments/{id}"))["arms"][0]["features"] == NESTED
    assert [row["features"] for row in api.log(id)] == [NESTED]


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_a_file_is_kept_as_a_call_would_be_and_survives_an_export(tmp_path, format):
    path = tmp_path / "log"
    rows = [{"arm": "a", "reward": 1, "context": sent, "features": sent} for sent in SENT]
    path.write_text("\n".join(map(json.dumps, [*rows, {"arm": "a", "reward": 1} | NESTED])))
    path.write_bytes(written(list(read_log(path)), format))
    assert [row.context for row in read_log(path)] == [*KEPT, NESTED]
    assert [row.features for row in read_log(path)] == [*KEPT, None]


def test_long_ids_in_a_csv_column_stay_apart(tmp_path):
    ids = ["1234567890123456781", "1234567890123456782.0", "1234567890123456783.0"]
    (tmp_path / "log").write_text("arm,reward,shop\n" + "".join(f"a,1,{id}\n" for id in ids))
    assert [row.context["shop"] for row in read_log(tmp_path / "log")] == ids


def test_a_retry_is_known_by_the_fingerprint_that_earlier_releases_stored():
    body = {
        "context": {"n": 10**15, "s": "x", "b": True},
        "candidates": [{"id": 1, "features": [2]}],
    }
    stored = (
        b'{"candidates":[{"features":[2.0],"id":"1"}],'
        b'"context":{"b":true,"n":1000000000000000.0,"s":"x"}}'
    )
    fingerprint = ChooseRequest.model_validate(body).fingerprint()
    assert fingerprint == hashlib.blake2b(stored, digest_size=16).digest()
