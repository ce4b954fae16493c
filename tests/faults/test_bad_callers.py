"""Slow, abandoned and oversized requests."""

import select
from contextlib import suppress

import pytest

from armful import limits
from tests.faults.rigged import RiggedServer
from tests.faults.wire import Caller
from tests.support.processes import eventually
from tests.support.server import ok

IMPATIENT = {
    "body_seconds": 0.25,
    "keep_alive_seconds": 1,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('callers')}/armful.db"
    with RiggedServer(url, tuning=IMPATIENT) as server:
        server.api.headers["Connection"] = "close"  # or it might reuse one that is timing out
        yield server
        assert "Traceback" not in server.output, server.output


@pytest.fixture
def caller(server):
    with Caller(server) as caller:
        yield caller


@pytest.fixture
def id(server):
    return server.api.create()


@pytest.mark.parametrize("sent", [b"", b"POST /rew", b"POST /reward HTTP/1.1\r\nHost: local"])
def test_a_head_that_never_ends_is_hung_up_on(caller, sent):
    caller.sendall(sent)
    assert caller.is_hung_up_on()


def test_an_endless_head_is_cut_off(caller):
    caller.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nCookie: ")
    with pytest.raises(ConnectionError):
        for _ in range(512):
            caller.sendall(b"x" * (64 << 10))


def test_a_body_that_stops_gets_a_408_and_decides_nothing(server, caller, id):
    status, _, problem = caller.begin(f"/experiments/{id}/choose", 100, b"{}").answer()
    assert (status, problem["code"]) == (408, "too_slow")
    assert caller.is_hung_up_on()
    assert server.api.log(id) == []


def test_a_body_that_drips_cannot_keep_its_place(caller, id):
    caller.begin(f"/experiments/{id}/choose", 100_000)
    for _ in range(1_000):
        if select.select([caller], [], [], 0.05)[0]:
            break
        with suppress(ConnectionError):
            caller.sendall(b" ")
    else:
        pytest.fail("the server is still waiting")
    assert caller.answer()[0] == 408


@pytest.mark.parametrize(("length", "afterwards"), [(2, b"\r\n"), (1 << 30, b"x")])
def test_a_stray_byte_after_the_answer_does_not_keep_a_connection(caller, id, length, afterwards):
    caller.begin(f"/experiments/{id}/choose", length, b"{}").answer()
    caller.sendall(afterwards)
    assert caller.is_hung_up_on()


@pytest.mark.parametrize(
    ("path", "limit"),
    [
        ("/reward", limits.BODY_BYTES),
        ("/experiments", limits.BODY_BYTES),
        ("/simulate", limits.SIMULATION_BODY_BYTES),
        ("/experiments/{id}/import", limits.IMPORT_BYTES),
    ],
)
def test_an_oversized_body_is_refused_before_it_is_sent(caller, id, path, limit):
    status, _, problem = caller.begin(path.format(id=id), limit + 1).answer()
    assert (status, problem["code"]) == (413, "too_large")


def test_an_oversized_body_of_unstated_length_is_refused_at_the_limit(caller, id):
    size = limits.BODY_BYTES + 1
    caller.begin(f"/experiments/{id}/choose", None, b"%x\r\n%b\r\n" % (size, b" " * size))
    assert caller.answer()[0] == 413


def test_a_body_of_just_the_limit_is_served(server, id):
    body = b"{}".ljust(limits.BODY_BYTES)
    assert ok(server.api.post(f"/experiments/{id}/choose", content=body))["arm"] in "ab"


def test_callers_who_leave_in_mid_body_decide_and_import_nothing(server, id):
    starts = {"choose": b"{}", "import": b"arm,reward\na,1\n"}
    for route, start in [*starts.items()] * 10:
        with Caller(server) as caller:
            caller.begin(f"/experiments/{id}/{route}", 100, start)

    def imports_have_a_turn():
        with Caller(server) as caller:
            path = f"/experiments/{id}/import"
            return caller.begin(path, limits.IMPORT_BYTES + 1).answer()[0] != 503

    eventually(imports_have_a_turn)
    assert server.api.log(id) == []


def test_a_caller_who_left_before_the_answer_gets_it_by_retrying(server, id):
    for number in range(20):
        with Caller(server) as caller:
            caller.post(f"/experiments/{id}/choose", {"idempotency_key": number})
    answers = [server.api.choose(id, idempotency_key=number) for number in range(20)]
    assert {row["decision_id"] for row in server.api.log(id)} == {a["decision_id"] for a in answers}
    assert server.api.report(id)["decisions"] == 20
