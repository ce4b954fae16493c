import asyncio
import threading

import pytest

from armful.errors import Unavailable
from armful.live.serving import writer
from armful.live.serving.writer import Write, Writer
from armful.storage.database import Collision


def outcomes(commit, names, before_waiting=lambda writer: None):
    """Submit a write for each name at once, and return each one's error or None."""

    async def scenario():
        group = Writer(lambda writes: commit([w.served for w in writes]), after=lambda _: None)
        futures = [group.submit(Write(name, size=1)) for name in names]
        before_waiting(group)
        try:
            return await asyncio.gather(*futures, return_exceptions=True)
        finally:
            await group.close()

    return asyncio.run(scenario())


def test_writes_that_wait_together_are_stored_together():
    commits = []
    assert outcomes(commits.append, "abc") == [None] * 3
    assert commits == [["a", "b", "c"]]


def test_one_bad_write_does_not_fail_its_neighbours():
    def commit(names):
        if "b" in names:
            raise ZeroDivisionError

    first, second, third = outcomes(commit, "abc")
    assert (first, type(second), third) == (None, ZeroDivisionError, None)


@pytest.mark.parametrize(("error", "attempts"), [(Collision, 11), (Unavailable, 1)])
def test_only_a_commit_known_to_have_failed_is_tried_again(error, attempts):
    commits = []

    def commit(names):
        commits.append(names)
        raise error("no")

    assert [type(outcome) for outcome in outcomes(commit, "ab")] == [error, error]
    assert len(commits) == attempts


def test_a_full_queue_refuses_at_once(monkeypatch):
    monkeypatch.setattr(writer, "QUEUE_ITEMS", 2)

    def overfill(group):
        with pytest.raises(Unavailable, match="overloaded"):
            group.submit(Write("c", size=1))

    assert outcomes(lambda names: None, "ab", overfill) == [None, None]


def test_nobody_waits_on_a_database_that_has_gone_silent(monkeypatch):
    monkeypatch.setattr(writer, "STUCK_SECONDS", 0)
    entered, release = threading.Event(), threading.Event()

    async def scenario():
        answered = asyncio.Event()
        group = Writer(lambda _: (entered.set(), release.wait()), after=lambda _: answered.set())
        future = group.submit(Write("a", size=1))
        await asyncio.to_thread(entered.wait)
        group.watch()
        with pytest.raises(Unavailable, match="not answering"):
            await future
        with pytest.raises(Unavailable):
            group.submit(Write("b", size=1))
        release.set()
        await answered.wait()
        await group.submit(Write("c", size=1))
        await group.close()

    asyncio.run(scenario())
