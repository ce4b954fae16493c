import gc
import json
import time
from datetime import date
from decimal import Decimal
from functools import reduce

import pytest

import armful
from tests.client import saboteur as faults
from tests.support.socks import socks_proxy, use_proxy

DEADLINE = 0.2
MARGIN = 5
"""For a busy machine. Without a deadline, the calls below would never end."""
STALLS = [faults.hang, faults.drip_the_head, faults.drip_the_body]


@pytest.fixture
def client(connect, saboteur):
    return connect(saboteur.url)


@pytest.fixture
def till(one_api):
    """An experiment in which a repeated reward would count again."""
    return one_api.create(reward={"type": "real", "aggregate": "sum"})


@pytest.mark.slow
def test_a_call_whose_answer_is_lost_takes_effect_once(client, saboteur, one_api, till):
    def after_losses(method, *arguments):
        saboteur.faults += [faults.lose_the_answer, faults.cut_the_answer]
        return method(*arguments)

    decisions = [
        after_losses(client.choose, till),
        *after_losses(client.rank, till, 2),
        *after_losses(client.choose_batch, till, [{"subject": "s"}, {}]),
    ]
    after_losses(client.reward, decisions[0], 1)
    after_losses(client.reward_subject, till, "s", 10)
    twins = [{"decision_id": decisions[1].decision_id, "reward": 100}] * 2
    after_losses(client.reward_batch, twins)

    assert len(saboteur.bodies) == 6 * 3
    logged = {row["decision_id"]: row["reward"] for row in one_api.log(till)}
    assert [logged.pop(decision.decision_id) for decision in decisions] == [1, 200, None, 10, None]
    assert not logged


def test_a_callers_own_key_is_kept(client, till):
    decision = client.choose(till, idempotency_key=0)
    assert client.choose(till, idempotency_key=0) == decision
    results = [client.reward(decision, 5, idempotency_key="order-1") for _ in range(2)]
    assert [(each.status, each.reward) for each in results] == [("applied", 5), ("duplicate", 5)]


def test_gateway_errors_are_retried_with_the_same_request(client, saboteur, banner):
    saboteur.faults += map(faults.web_page, (502, 503, 504))
    assert not client.choose(banner, fallback="red").fallback
    assert len(saboteur.bodies) == 4
    assert len(set(saboteur.bodies)) == 1
    assert json.loads(saboteur.bodies[0])["idempotency_key"]


def test_retries_back_off(client, saboteur, banner):
    saboteur.always = faults.web_page(503)
    with pytest.raises(armful.Unavailable):
        client.choose(banner, deadline=0.5)
    assert len(saboteur.bodies) <= 5  # the shortest pauses are 25, 50, 100, 200 and 400 ms


def test_a_silent_connection_is_given_up_for_a_new_one(connect, saboteur, banner):
    saboteur.faults.append(faults.hang)
    assert connect(saboteur.url, attempt_timeout=0.1).choose(banner).probability > 0


@pytest.mark.parametrize(("status", "error"), [(404, armful.NotFound), (500, armful.Unavailable)])
def test_what_will_fail_again_is_not_retried(client, saboteur, banner, status, error):
    saboteur.always = faults.web_page(status)
    with pytest.raises(error, match=f"answered {status}"):
        client.choose(banner)
    assert len(saboteur.bodies) == 1


@pytest.mark.parametrize("status", [301, 400, 401, 403, 404, 405, 409, 413, 422])
def test_a_proxy_s_own_refusal_is_an_outage(client, saboteur, banner, status):
    saboteur.always = faults.web_page(status)
    decision = client.choose(banner, fallback="red")
    assert decision.fallback and not decision.enrolled
    assert not client.is_ready()
    saboteur.always = lambda exchange: exchange.answer(status, b'{"code": "no", "detail": "No"}')
    assert client.rank(banner, 1, fallback=["red"])[0].fallback


def test_a_visitor_s_data_never_breaks_a_call_with_a_fallback(client, banner, caplog):
    assert not client.choose(banner, context={"agent": "x" * 257}, fallback="red").fallback
    assert not client.choose(banner, context={"a": {"b": [1]}}, fallback="red").fallback
    too_deep = reduce(lambda inner, _: {"a": inner}, range(20), 1)
    refused = [too_deep, {"a": float("nan")}, {"a": "x" * 2_000_000}]
    for fields in [*({"context": context} for context in refused), {"subject": "x" * 257}]:
        assert client.choose(banner, fallback="red", **fields).fallback
    assert "`context.a` must be a finite number" in caplog.text
    with pytest.raises(armful.Invalid, match="candidates"):
        client.choose(banner, context=refused[0], candidates=[], fallback="red")


def test_a_password_in_the_address_is_sent_and_never_shown(connect, saboteur, banner, caplog):
    caplog.set_level("INFO")
    sent = []
    saboteur.always = lambda call: (sent.append(call.headers), faults.relay(call))
    connect(saboteur.url.replace("//", "//me:hush@"), "the-key").choose(banner)
    with pytest.raises(armful.Invalid) as raised:
        connect("htp://me:hush@localhost")
    [headers] = sent
    assert (headers["Authorization"], headers["X-API-Key"]) == ("Basic bWU6aHVzaA==", "the-key")
    assert "hush" not in caplog.text + raised.value.detail


def test_an_import_is_not_repeated_once_sent(client, saboteur, one_api, banner):
    saboteur.faults.append(faults.lose_the_answer)
    with pytest.raises(armful.Unavailable, match="may have taken effect"):
        client.import_log(banner, b"arm,reward\nred,1\n")
    assert len(saboteur.bodies) == one_api.report(banner)["decisions"] == 1


def test_nor_is_anything_else_that_is_unsafe_to_repeat(client, saboteur, banner):
    saboteur.always = faults.web_page(504)
    for call in (client.delete_experiment, client.start_evaluation, lambda i: client.add_arm(i, 1)):
        with pytest.raises(armful.Unavailable):
            call(banner)
    assert len(saboteur.bodies) == 3


@pytest.mark.parametrize("stall", STALLS)
def test_the_deadline_holds_against_a_stalled_server(connect, saboteur, banner, stall):
    saboteur.always, started = stall, time.monotonic()
    client = connect(saboteur.url, deadline=DEADLINE)

    assert client.choose(banner, fallback="red").fallback
    with pytest.raises(armful.Unavailable) as raised:
        client.report(banner)
    with pytest.raises(armful.Unavailable):
        list(client.export_log(banner, deadline=DEADLINE))

    assert raised.value.code == "timed_out"
    assert 3 * DEADLINE <= time.monotonic() - started < 3 * DEADLINE + MARGIN
    saboteur.always = faults.relay
    assert not client.choose(banner, fallback="red", deadline=60).fallback


def test_an_export_that_breaks_off_is_an_error(client, saboteur, banner):
    saboteur.always = faults.cut_the_answer
    with pytest.raises(armful.Unavailable, match="incomplete"):
        list(client.export_log(banner))


def test_a_long_call_does_not_wait_long_for_an_absent_server(connect, dead_url):
    client = connect(dead_url, deadline=DEADLINE)
    with pytest.raises(armful.Unavailable):
        client.evaluate("banner", deadline=3_600)
    assert not client.is_ready()


def test_a_fallback_is_marked_and_its_rewards_go_nowhere(connect, dead_url, client, saboteur):
    cut_off = connect(dead_url, fallback_deadline=0.05)
    decision = cut_off.choose("banner", fallback={"id": "red", "payload": "#f00", "price": 9})
    slate = cut_off.rank("banner", 2, fallback=["red", 7, "blue"])
    assert (decision.arm, decision.payload, decision.price) == ("red", "#f00", 9)
    assert [(each.arm, each.position) for each in slate] == [("red", 1), ("7", 2)]
    assert all(each.fallback and each.probability is None for each in [decision, *slate])

    # Another client, which has only the id, as a click handler has.
    assert client.reward(decision.decision_id).status == "fallback"
    assert client.reward(slate[0], 5).status == "fallback"
    assert client.reward_batch([{"decision_id": decision.decision_id}])[0].status == "fallback"
    client.void(decision.decision_id)
    assert saboteur.bodies == []


def test_a_batch_of_rewards_may_mix_fallbacks_with_real_decisions(client, saboteur, banner):
    saboteur.faults.append(faults.web_page(200))
    decisions = [client.choose(banner, fallback="red") for _ in range(2)]
    results = client.reward_batch({"decision_id": each.decision_id} for each in decisions)
    assert [result.status for result in results] == ["fallback", "applied"]


def test_an_outage_is_logged_once_and_costs_one_try_a_call(client, saboteur, banner, caplog):
    saboteur.faults.append(faults.web_page(500))
    saboteur.always = faults.web_page(503)
    assert all(client.choose(banner, fallback="red").fallback for _ in range(4))
    assert len(saboteur.bodies) == 4
    assert [record.levelname for record in caplog.records] == ["WARNING"]

    saboteur.faults += [faults.relay, faults.web_page(503), faults.relay]
    assert not any(client.choose(banner, fallback="red").fallback for _ in range(2))


def test_a_later_servers_fields_and_states_are_kept(client, saboteur, banner):
    saboteur.always = faults.come_from_the_future
    decision = client.choose(banner)
    report = client.report(banner)
    answers = [decision, client.reward(decision), client.experiment(banner).arms[0], report.arms[0]]
    assert [answer.novelty for answer in answers] == [7] * 4
    assert report.verdict.state == "paused"


@pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning")
def test_a_socks_proxy_in_the_environment_is_used(
    connect, sqlite_server, banner, dead_url, monkeypatch
):
    with socks_proxy(sqlite_server.port) as working, socks_proxy(None) as broken:
        use_proxy(monkeypatch, working)
        with armful.Client(dead_url, deadline=60) as client:
            assert not client.choose(banner).fallback
        use_proxy(monkeypatch, broken)
        assert connect(dead_url, deadline=DEADLINE).choose(banner, fallback="red").fallback
    use_proxy(monkeypatch, "socks4://ana:hunter2@127.0.0.1:1")
    with pytest.raises(armful.Invalid, match="socks5://") as refusal:
        armful.Client(dead_url)
    assert "hunter2" not in str(refusal.value)
    gc.collect()  # httpcore leaves the socket of a failed SOCKS handshake to the collector


def test_a_context_that_json_cannot_hold_gets_the_fallback(client, banner):
    circle, deep = {}, reduce(lambda inner, _: {"in": inner}, range(50_000), {})
    circle["self"] = circle
    for context in (circle, deep):
        assert client.choose(banner, context=context, fallback="red").fallback
        with pytest.raises(armful.Invalid, match="JSON"):
            client.choose(banner, context=context)
    with pytest.raises(armful.Invalid, match="JSON"):
        client.choose(banner, candidates=[object()], fallback="red")


def test_values_from_a_database_keep_their_meaning(client, one_api, banner):
    subjects = [2**53, 2**53 + 1]
    for subject in subjects:
        client.choose(banner, subject=Decimal(subject), context={"since": date(2024, 3, 14)})
    logged = {row["subject"]: row["context"] for row in one_api.log(banner)}
    assert logged == {str(subject): {"since": "2024-03-14"} for subject in subjects}
