"""No experiment holds up another, and a 503 names its cause."""

import asyncio
import threading
from contextlib import contextmanager

import pytest

from armful.errors import Invalid, Unavailable
from armful.live.learning.learner import SMALL_AT_ONCE
from armful.live.management import reports
from armful.live.serving import sample, writer
from armful.live.serving.requests import ChooseRequest, EventRequest
from armful.live.serving.transaction import Transaction
from tests.support.in_process import InProcess

MANY = [str(arm) for arm in range(1_000)]
SHARED = {"name": "lints", "shared": True}


@contextmanager
def held_up(monkeypatch, module, name, when):
    """Calls of the function for which `when` holds block until the end. Gives those so far."""
    original, release, calls = getattr(module, name), threading.Event(), []

    def blocking(*arguments, **options):
        if when(*arguments):
            calls.append(arguments)
            assert release.wait(60)
        return original(*arguments, **options)

    monkeypatch.setattr(module, name, blocking)
    try:
        yield calls
    finally:
        release.set()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


def test_a_costly_batch_holds_up_neither_cheap_draws_nor_other_costly_ones(sqlite_url, monkeypatch):
    with InProcess(sqlite_url, waiting_draws=2) as armful:
        big, rival = (armful.create(MANY, policy=SHARED) for _ in "12")
        small, choose = armful.create(), armful.service.traffic.choose
        armful.choose(rival, [{}])

        async def scenario():
            with held_up(monkeypatch, sample, "draw", lambda e, *_: e.id != small) as slices:
                batch = asyncio.create_task(choose(big, [ChooseRequest()] * 60))
                await until(lambda: slices)
                others = [
                    asyncio.create_task(choose(id, [ChooseRequest()] * 2)) for id in (big, rival)
                ]
                assert await choose(small, [ChooseRequest(), ChooseRequest(candidates=["a"])])
                with pytest.raises(Unavailable, match="model cannot keep up"):
                    await choose(big, [ChooseRequest()] * 2)
            assert [len(each) for each in await asyncio.gather(batch, *others)] == [60, 2, 2]
            return [experiment.id for experiment, *_ in slices]

        assert armful.run(scenario())[:3] == [big, rival, big]


def test_a_crowd_of_readers_shares_reports_and_each_sees_its_own_writes(sqlite_url, monkeypatch):
    with InProcess(sqlite_url) as armful:
        id, service = armful.create(), armful.service

        def read():
            return asyncio.create_task(service.reporter.report(id, 0.95, None))

        async def scenario():
            with held_up(monkeypatch, reports, "build_report", lambda *_: True) as built:
                early = read()
                await until(lambda: built)
                await service.traffic.choose(id, [ChooseRequest()])
                crowd = [read() for _ in range(16)]
                await asyncio.sleep(0)
            return [report.decisions for report in await asyncio.gather(early, *crowd)], len(built)

        assert armful.run(scenario()) == ([0] + [1] * 16, 2)


def test_slow_work_is_not_blamed_on_the_database(sqlite_url, monkeypatch):
    with InProcess(sqlite_url, slow_seconds=0.1) as armful:
        id = armful.create()
        with (
            held_up(monkeypatch, reports, "build_report", lambda *_: True),
            pytest.raises(Unavailable, match="database is answering") as refusal,
        ):
            armful.report(id)
    assert refusal.value.code == "busy"


def test_events_that_reach_many_experiments_leave_room_for_other_calls(database_url, monkeypatch):
    monkeypatch.setattr(writer, "COMMIT_ITEMS", 50)
    sizes, lock = [], Transaction.lock_targets

    def counting(transaction, targets):
        sizes.append(len(targets))
        lock(transaction, targets)

    monkeypatch.setattr(Transaction, "lock_targets", counting)
    with InProcess(database_url, quick_seconds=60) as armful:
        traffic, people = armful.service.traffic, [f"u{number}" for number in range(40)]
        spend = {"type": "real", "aggregate": "sum"}
        ids = [armful.create(metrics={"spend": spend}) for _ in range(9)]
        ids.append(armful.create(metrics={"spend": spend | {"max": 10}}))
        for id in ids:
            armful.choose(id, [{"subject": each} for each in people])
        events = [EventRequest(metric="spend", subject=each, value=1) for each in people]
        events[7] = EventRequest(metric="spend", subject="u7", value=11)  # the last one refuses it

        async def scenario():
            batch = asyncio.create_task(traffic.record_events(events))
            await asyncio.sleep(0)
            await traffic.choose(ids[0], [ChooseRequest()])
            await traffic.record_events(events[:1])
            assert not batch.done()
            crowd = asyncio.gather(*(traffic.record_events([each]) for each in events))
            return await batch, [outcome for [outcome] in await crowd]

        for outcomes in armful.run(scenario()):
            assert isinstance(outcomes.pop(7), Invalid)
            assert [len(each["experiments"]) for each in outcomes] == [10] * 39
        assert max(sizes) == 50
        for id in (ids[0], ids[-1]):
            assert sum(arm.total for arm in armful.report(id).metrics[0].arms) == 2 * 39 + 1


def test_a_reward_is_learned_before_a_crowd_of_experiments_that_only_decided(sqlite_url):
    with InProcess(sqlite_url) as armful:
        service, ids = armful.service, [armful.create() for _ in range(SMALL_AT_ONCE + 2)]
        [last] = [armful.choose(id, [{}])[0] for id in ids][-1:]
        armful.run(until(lambda: not service.learner.lag()))
        update, release, batches = service.updater.update, threading.Event(), []

        def held(batch, *wait):
            batches.append([each.experiment.id for each in batch])
            release.wait(30)
            update(batch, *wait)

        service.updater.update = held
        for id in ids:
            armful.choose(id, [{}])
        armful.pay([last], [1])
        release.set()
        armful.run(until(lambda: len(batches) > 1))
        assert batches[1][0] == ids[-1]
