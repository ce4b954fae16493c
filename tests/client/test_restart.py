import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import armful
from tests.client.conftest import Awaited
from tests.support.processes import eventually
from tests.support.server import Server

FALLBACK_DEADLINE = 0.3
MARGIN = 5


class Shop:
    """Sells something to every visitor, and keeps its own books."""

    def __init__(self):
        self.sales, self.waits, self.fallbacks = {}, [], 0
        self.closing = threading.Event()

    def show_pages(self, client):
        while not self.closing.wait(0.02):
            started = time.monotonic()
            self.fallbacks += client.choose("pages", fallback="a").fallback
            self.waits.append(time.monotonic() - started)

    def sell(self, client):
        while not self.closing.is_set():
            decision = client.choose("till")
            client.reward(decision, 1)
            client.reward_batch([{"decision_id": decision.decision_id, "reward": 10}] * 2)
            self.sales[decision.decision_id] = 21


def test_through_a_crash_pages_render_and_no_reward_counts_twice(sqlite_url):
    shop, options = Shop(), {"deadline": 120, "fallback_deadline": FALLBACK_DEADLINE}

    def work(task, kind):
        with kind(server.url, "secret", **options) as client:
            task(client)

    with Server(sqlite_url, key="secret") as server, ThreadPoolExecutor(6) as pool:
        server.api.create(id="pages")
        server.api.create(id="till", reward={"type": "real", "aggregate": "sum"})
        workers = [
            pool.submit(work, task, kind)
            for task in (shop.show_pages, shop.sell, shop.sell)
            for kind in (armful.Client, Awaited)
        ]
        try:
            eventually(lambda: len(shop.sales) >= 20, seconds=60)
            server.kill()
            before = shop.fallbacks
            eventually(lambda: shop.fallbacks >= before + 10, seconds=60)
            server.start()
            sold, shown = len(shop.sales), server.api.report("pages")["decisions"]
            eventually(lambda: len(shop.sales) >= sold + 20, seconds=60)
            eventually(lambda: server.api.report("pages")["decisions"] > shown, seconds=60)
        finally:
            shop.closing.set()
        for worker in workers:
            worker.result()

        assert {row["decision_id"]: row["reward"] for row in server.api.log("till")} == shop.sales
        counted = sum(arm["reward_sum"] for arm in server.api.report("till")["arms"])
        assert counted == sum(shop.sales.values())
        assert max(shop.waits) < FALLBACK_DEADLINE + MARGIN
        with armful.Client(server.url, "wrong") as stranger, pytest.raises(armful.Unauthorized):
            stranger.choose("pages", fallback="a", deadline=60)
