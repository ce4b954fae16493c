"""A web backend that fills three ad slots through armful. It is a plain WSGI application."""

from dataclasses import dataclass
from html import escape
from queue import SimpleQueue
from urllib.parse import parse_qsl, urlencode

import armful

SLOTS = 3


@dataclass(frozen=True)
class Ad:
    id: str
    bid: float
    """What a click pays."""
    mobile_bid: float
    countries: tuple[str, ...] = ("DE", "FR")


ADS = [
    Ad("insurance", 1.20, 1.00),
    Ad("mortgages", 1.10, 0.90),
    Ad("software", 1.00, 0.80),
    Ad("furniture", 0.80, 0.70),
    Ad("flights", 0.70, 0.90),
    Ad("shoes", 0.60, 0.70),
    Ad("games", 0.30, 0.50),
    Ad("books", 0.30, 0.30),
    Ad("bicycles", 0.80, 0.80, countries=("DE",)),
    Ad("cookware", 0.70, 0.70, countries=("FR",)),
]


def bids(country, device):
    """The ads that may be shown on this page, and what each offers for a click."""
    return {
        ad.id: ad.mobile_bid if device == "mobile" else ad.bid
        for ad in ADS
        if country in ad.countries
    }


def highest_bidders(offers):
    return sorted(offers, key=offers.get, reverse=True)[:SLOTS]


class Backend:
    def __init__(self, client, experiment):
        self.client, self.experiment = client, experiment
        self.unsent_clicks = SimpleQueue()

    def set_up(self):
        """Harmless to repeat, so it can run at every start."""
        arms = [ad.id for ad in ADS]
        self.client.create_experiment(self.experiment, arms, reward={"window_seconds": 3_600})

    def __call__(self, environ, start_response):
        query = dict(parse_qsl(environ["QUERY_STRING"]))
        if environ["PATH_INFO"] == "/click":
            self.report_click(query.get("decision", ""))
            body = "On to the advertiser."
        else:
            body = self.page(query.get("country"), query.get("device"))
        start_response("200 OK", [("Content-Type", "text/html; charset=utf-8")])
        return [body.encode()]

    def page(self, country, device):
        offers = bids(country, device)
        if not offers:
            return ""
        slate = self.client.rank(
            self.experiment,
            SLOTS,
            candidates=[{"id": id, "value": bid} for id, bid in offers.items()],
            fallback=highest_bidders(offers),
        )
        return "\n".join(
            f'<a href="/click?{urlencode({"decision": ad.decision_id})}">{escape(ad.arm)}</a>'
            for ad in slate
        )

    def report_click(self, decision_id, deadline=0.5):
        """Only clicks are reported: an ad that gets none counts as 0."""
        try:
            self.client.reward(decision_id, deadline=deadline)
        except armful.Unavailable:
            self.unsent_clicks.put(decision_id)
        except armful.NotFound:
            pass  # a mangled link

    def resend_clicks(self):
        """Run it on a timer. A click that did get through the first time still counts once."""
        for _ in range(self.unsent_clicks.qsize()):
            self.report_click(self.unsent_clicks.get(), deadline=30)

    def void(self, decision_ids):
        """For the fraud detector to call, however much later."""
        for decision_id in decision_ids:
            self.client.void(decision_id)
