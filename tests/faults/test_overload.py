"""More work than a server can take: it says so at once, stays small, and recovers."""

import select
import signal
import sqlite3
import sys
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from armful import limits
from tests.faults import rigs
from tests.faults.rigged import RiggedServer
from tests.faults.wire import Caller
from tests.support.processes import eventually

PATIENT = {
    "sqlite_busy_seconds": 60,
    "quick_seconds": 60,
    "body_seconds": 60,
}
"""So that what is let in waits for as long as the test holds it up."""


@contextmanager
def crowd(server, size):
    with ExitStack() as stack:
        yield [stack.enter_context(Caller(server)) for _ in range(size)]


@contextmanager
def locked(url):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"), timeout=60)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


def answered(callers):
    return select.select(callers, [], [], 0)[0]


def outcomes(callers):
    """How many got each status, or with a 503 each code."""
    counts = Counter()
    for status, headers, body in map(Caller.answer, callers):
        assert status != 503 or headers["Retry-After"]
        counts[body["code"] if status == 503 else status] += 1
    return counts


def peak_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def test_a_full_queue_refuses_at_once_and_stores_just_what_it_accepted(sqlite_url):
    with RiggedServer(sqlite_url, tuning=PATIENT | {"queue_items": 1_000}) as server:
        id = server.api.create()
        with crowd(server, 30) as callers:
            with locked(sqlite_url):
                for caller in callers:
                    caller.post(f"/experiments/{id}/choose/batch", {"requests": [{}] * 100})
                eventually(lambda: len(answered(callers)) == 20, seconds=60)
                assert server.api.get("/readyz").status_code == 503
                assert server.api.get("/healthz").status_code == 200
            assert outcomes(callers) == {200: 10, "overloaded": 20}
        server.api.choose(id)
        assert server.api.get("/readyz").status_code == 200
        assert server.api.report(id)["decisions"] == len(server.api.log(id)) == 1_001


def test_too_many_requests_at_once_are_refused_until_some_end(sqlite_url):
    with RiggedServer(sqlite_url, tuning=PATIENT | {"requests_at_once": 20}) as server:
        id = server.api.create()
        with crowd(server, 50) as callers:
            for caller in callers:
                caller.begin(f"/experiments/{id}/choose", 2, b"{")
            eventually(lambda: len(answered(callers)) == 30, seconds=60)
            assert outcomes(answered(callers)) == {"overloaded": 30}
            assert server.api.get("/healthz").status_code == 200
        eventually(lambda: server.api.post(f"/experiments/{id}/choose").is_success, seconds=60)


@pytest.mark.parametrize("length", [None, limits.BODY_BYTES], ids=["chunked", "announced"])
def test_bodies_that_have_not_come_take_no_room(sqlite_server, length):
    id = sqlite_server.api.create()
    with crowd(sqlite_server, 100) as callers:
        for caller in callers:
            caller.begin(f"/experiments/{id}/choose", length, Expect="100-continue")
            assert caller.recv(1 << 10).startswith(b"HTTP/1.1 100")
        large = b"{}".ljust(limits.BODY_BYTES)
        assert sqlite_server.api.post(f"/experiments/{id}/choose", content=large).is_success


def test_large_bodies_do_not_crowd_out_small_ones(sqlite_url):
    with RiggedServer(sqlite_url, tuning={"bytes_at_once": 0}) as server:
        path = f"/experiments/{server.api.create()}/choose"
        for _ in range(5):
            assert server.api.post(path, content=b"{}".ljust(20_000)).json()["code"] == "overloaded"
        assert server.api.post(path, content=b"{}").is_success
        assert server.output.count("503 overloaded: The server is overloaded: it holds too") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads memory from /proc")
def test_a_crowd_with_large_bodies_takes_far_less_memory_than_it_sends(sqlite_url):
    with RiggedServer(sqlite_url, tuning=PATIENT) as server:
        id, before = server.api.create(), peak_megabytes(server)
        with crowd(server, 250) as callers:
            almost = b"{}".ljust(limits.BODY_BYTES - 1)
            for caller in callers:
                caller.begin(f"/experiments/{id}/choose", limits.BODY_BYTES, almost)
            for caller in callers:
                caller.sendall(b" ")
            counts = outcomes(callers)
        assert counts.keys() == {200, "overloaded"}
        assert peak_megabytes(server) - before < 125
        server.api.choose(id)
        assert server.api.report(id)["decisions"] == counts[200] + 1


def test_no_request_waits_for_ever_on_a_silent_database(own_postgres):
    tuning = {"quick_seconds": 2, "slow_seconds": 2}
    with rigs.on_postgres(own_postgres, replicas=1, tuning=tuning) as rig:
        [server] = rig.servers
        known, unknown = server.api.create(), server.api.create()
        server.api.choose(known)
        rig.proxy.flowing.clear()
        with crowd(server, 60) as callers:
            for number, caller in enumerate(callers):
                if number % 2:
                    caller.post(f"/experiments/{(known, unknown)[number % 4 // 2]}/choose", {})
                else:
                    path = ("/readyz", f"/experiments/{known}/report")[number % 4 // 2]
                    caller.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            assert outcomes(callers) == {"database_unavailable": 60}
        assert server.api.get("/metrics").status_code == 200
        rig.proxy.flowing.set()
        server.wait_until_ready()
        server.api.choose(unknown)


def test_sigterm_answers_what_has_begun_and_turns_the_rest_away(sqlite_url):
    with RiggedServer(sqlite_url, tuning=PATIENT | {"drain_seconds": 3}) as server:
        id = server.api.create()
        with crowd(server, 6) as (straggler, *callers):
            for caller in (straggler, *callers):
                caller.begin(f"/experiments/{id}/choose", 2, Expect="100-continue")
                assert caller.recv(1 << 10).startswith(b"HTTP/1.1 100")
            server.process.terminate()
            eventually(lambda: "Shutting down" in server.output, seconds=60)
            for caller in callers:
                caller.sendall(b"{}")
            assert outcomes(callers) == {200: 5}
            assert outcomes([straggler]) == {"shutting_down": 1}
        assert server.process.wait() in (0, -signal.SIGTERM)
        assert "Traceback" not in server.output
        server.start()
        assert server.api.report(id)["decisions"] == 5


def test_sigterm_ends_a_server_whose_database_is_silent(own_postgres):
    tuning = {"quick_seconds": 1}
    with rigs.on_postgres(own_postgres, replicas=1, tuning=tuning) as rig:
        [server] = rig.servers
        rig.proxy.flowing.clear()
        assert server.api.get("/readyz").status_code == 503
        server.process.terminate()
        try:
            server.process.wait(30)
        finally:
            server.kill()
