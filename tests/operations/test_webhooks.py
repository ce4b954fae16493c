import json

import pytest
from standardwebhooks import Webhook

from tests.support.processes import eventually
from tests.support.receiver import Receiver
from tests.support.server import Server, ok

LOUD = "<!channel>"


def win(api, url):
    """An experiment with a winner, whose report nobody reads."""
    id = api.create(["a", LOUD], policy="uniform", webhook=url)
    api.reward_many((each, each["arm"] == LOUD) for each in api.choose_many(id, 100))
    return id


def messages(api, id):
    return ok(api.get(f"/experiments/{id}/webhook"))["messages"]


def test_a_verdict_arrives_after_the_receiver_was_down_and_the_server_was_killed(sqlite_url):
    with Receiver(status=503) as receiver, Server(sqlite_url) as server:
        id = win(server.api, f"{receiver.url}/secret-path")
        eventually(lambda: any(message["error"] for message in messages(server.api, id)))
        server.kill()
        receiver.status = 200
        server.start()
        eventually(lambda: messages(server.api, id)[0]["state"] == "delivered", seconds=60)
        _, headers, body, _ = receiver.calls[-1]
        secret = ok(server.api.get(f"/experiments/{id}/webhook"))["secret"]
        message = Webhook(secret).verify(body, headers)
        assert (message["type"], message["data"]["verdict"]["arm"]) == ("verdict", LOUD)
        assert '"&lt;!channel&gt;" is the best arm' in message["text"]
        assert len({headers["webhook-id"] for _, headers, _, _ in receiver.calls}) == 1
        assert (
            f'armful_verdict{{experiment="{id}",state="winner"}} 1'
            in server.api.get("/metrics").text
        )
        assert "secret-path" not in server.output and "Traceback" not in server.output


@pytest.fixture
def replicas(postgres_url):
    """Unlike the shared ones, these watch their experiments."""
    with Server(postgres_url) as first, Server(postgres_url) as second:
        yield first.api, second.api


def test_one_replica_tells_each_piece_of_news_and_a_slow_receiver_holds_up_nothing(replicas):
    first, second = replicas
    with Receiver() as receiver:
        slow = first.create(webhook=f"{receiver.url}/slow")
        ok(first.post(f"/experiments/{slow}/webhook/test"))
        id = win(first, f"{receiver.url}/quick")
        eventually(lambda: [each["state"] for each in messages(second, id)] == ["delivered"])
        second.choose_many(id, 100, context={"name": "PRIVATE"})
        eventually(lambda: [each["state"] for each in messages(first, id)] == ["delivered"] * 2)
        bodies = [json.loads(body) for path, _, body, _ in receiver.calls if path == "/quick"]
        assert [body["type"] for body in bodies] == ["verdict", "warning"]
        assert (
            f'armful_warning{{code="context_ignored",experiment="{id}"}} 1'
            in first.get("/metrics").text
        )
        for each in (id, slow):
            ok(first.delete(f"/experiments/{each}"))


def test_a_redirect_is_not_followed(one_api):
    with Receiver(status=307) as receiver:
        id = one_api.create(webhook=f"{receiver.url}/hook")
        ok(one_api.post(f"/experiments/{id}/webhook/test"))
        eventually(lambda: "redirects are not followed" in str(messages(one_api, id)))
        ok(one_api.delete(f"/experiments/{id}"))
    assert {path for path, *_ in receiver.calls} == {"/hook"}
