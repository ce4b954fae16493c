"""Sends simulated visitors, a bot and an outage through the backend. See docs/guides/ads.md."""

import os
import random
import re
import secrets
import socket
import threading
from collections import Counter
from contextlib import contextmanager
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener
from wsgiref.simple_server import WSGIRequestHandler, make_server

from backend import SLOTS, Backend, bids, highest_bidders

import armful

VISITORS = 250
# Unknown to the backend and to armful, and far above real rates so that a short run shows it.
CLICK_RATES = {
    "insurance": 0.03,
    "mortgages": 0.02,
    "software": 0.06,
    "furniture": 0.05,
    "flights": 0.40,
    "shoes": 0.35,
    "games": 0.10,
    "books": 0.05,
    "bicycles": 0.30,
    "cookware": 0.35,
}


class Browser:
    def __init__(self, port):
        self._site, self._opener = f"http://127.0.0.1:{port}", build_opener(ProxyHandler({}))

    def load(self, country="FR", device="desktop"):
        """The page's ads, each with the decision id in its link."""
        page = self._get("/", country=country, device=device)
        return {ad: id for id, ad in re.findall(r'decision=([^"]+)">([^<]+)', page)}

    def click(self, decision_id):
        self._get("/click", decision=decision_id)

    def _get(self, path, **query):
        with self._opener.open(f"{self._site}{path}?{urlencode(query)}") as response:
            return response.read().decode()


class QuietHandler(WSGIRequestHandler):
    def log_message(self, *arguments):
        pass


@contextmanager
def serving(backend):
    with make_server("127.0.0.1", 0, backend, handler_class=QuietHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield Browser(server.server_port)
        server.shutdown()


@contextmanager
def outage(backend):
    """Points the backend at a port that is held here, and where nothing listens."""
    working = backend.client
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with armful.Client(f"http://127.0.0.1:{held.getsockname()[1]}") as backend.client:
            yield
    backend.client = working


def visit(browser, totals):
    """One visitor, and what the same visitor would have paid under two simpler rules."""
    country, device = random.choice(["DE", "FR"]), random.choice(["desktop", "mobile"])
    offers = bids(country, device)
    tempting = {ad: bid for ad, bid in offers.items() if random.random() < CLICK_RATES[ad]}
    for ad, decision_id in browser.load(country, device).items():
        if ad in tempting:
            for _ in range(random.choice([1, 1, 2])):  # a double click counts once
                browser.click(decision_id)
            totals.update(clicks=not decision_id.startswith("fallback"), earned=offers[ad])
    totals["rotation"] += sum(tempting.values()) * SLOTS / len(offers)
    totals["bidders"] += sum(tempting.get(ad, 0) for ad in highest_bidders(offers))


def catch_a_bot(browser, backend):
    clicked = [id for _ in range(10) for id in browser.load().values()]
    for decision_id in clicked:
        browser.click(decision_id)
    backend.void(clicked)
    print(f"A bot clicked {len(clicked)} ads, which were then voided.")


def ride_out_an_outage(browser, backend, totals):
    decision_id = min(browser.load().values())
    with outage(backend):
        pages = [browser.load() for _ in range(20)]
        browser.click(min(pages[0].values()))  # a fallback, so there is nothing to report
        browser.click(decision_id)  # from before the outage, so it is kept for later
    filled = sum(len(page) == SLOTS for page in pages)
    print(f"With armful down, {filled} of {len(pages)} pages were filled.")
    totals["clicks"] += not decision_id.startswith("fallback")


def main():
    url = os.environ.get("ARMFUL_URL", "http://127.0.0.1:8000")
    with armful.Client(url, os.environ.get("ARMFUL_ADMIN_KEY"), deadline=60) as client:
        backend, totals = Backend(client, f"ads-{secrets.token_hex(3)}"), Counter()
        backend.set_up()
        print(f"Experiment: {backend.experiment}")
        with serving(backend) as browser:
            catch_a_bot(browser, backend)
            for _ in range(VISITORS):
                visit(browser, totals)
            ride_out_an_outage(browser, backend, totals)
        backend.resend_clicks()
        report = client.report(backend.experiment)

    print(f"\n{'Ad':<10} {'Shown':>6} {'Clicks':>7}")
    for arm in sorted(report.arms, key=lambda arm: -arm.decisions):
        print(f"{arm.id:<10} {arm.decisions:>6} {arm.rewarded:>7}")
    counted = sum(arm.rewarded for arm in report.arms)
    print(f"\nPeople clicked {totals['clicks']} of armful's ads, and it counted {counted}.")
    print(f"{VISITORS} visitors earned {totals['earned']:.2f}.")
    for name, rule in [("bidders", "the highest bidders"), ("rotation", "an even rotation")]:
        print(f"Gain over {rule}: {totals['earned'] - totals[name]:+.2f} on {totals[name]:.2f}")


if __name__ == "__main__":
    main()
