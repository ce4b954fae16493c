import asyncio
from contextlib import closing

from armful.live.experiments.definition import Definition
from armful.live.service import running
from armful.live.serving import traffic
from armful.live.serving.requests import ChooseRequest
from armful.storage import learning
from armful.storage.opening import open_for_serving

PAUSE = 1.0


def test_callers_wait_for_a_newer_state_after_a_pause_but_not_after_a_slow_commit(
    sqlite_url, monkeypatch
):
    monkeypatch.setattr(traffic, "PAUSE_SECONDS", PAUSE)

    async def scenario(database):
        async with running(database) as service:
            monkeypatch.setattr(service.learner, "notice", lambda key: None)
            service.editor.create(Definition(id="x", arms=["a", "b"]))

            async def choose():
                await service.traffic.choose("x", [ChooseRequest()])
                return service.catalog.get("x")

            served = await choose()
            state = learning.pack(served.experiment.knowledge(None).dump())
            with database.writing() as connection:
                learning.save_state(connection, served.experiment.key, state, [])
                held_up = asyncio.create_task(choose())
                await asyncio.sleep(1.1 * PAUSE)
            assert await held_up is served
            assert await choose() is served

            await asyncio.sleep(1.1 * PAUSE)
            assert (await choose()).version > served.version

    with closing(open_for_serving(sqlite_url)) as database:
        asyncio.run(scenario(database))
