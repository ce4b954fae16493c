"""What a visitor puts in a context is made to fit."""

import hashlib
import json

import pytest

from armful.live.serving.requests import ChooseRequest
from tests.support.server import ok

FLAGS = "/ofrep/v1/evaluate/flags/"
SENT_AND_KEPT = [
    ({"agent": "x" * 257, "age": 41}, {"agent": "x" * 256, "age": 41}),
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
    post(one_api, FLAGS + id, {"context": {"targetingKey": key} | dict.fromkeys(range(600), 1)})
    [row] = one_api.log(id)
    assert row["subject"] == hashlib.sha256(key.encode()).hexdigest()
    assert list(row["context"]) == list(map(str, range(512)))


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
