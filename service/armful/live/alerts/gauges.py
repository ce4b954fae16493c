"""Verdicts and warnings for Prometheus. They come from the database, so all replicas agree."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from armful.live.alerts.signals import Findings
from armful.storage import alerts
from armful.storage.database import Database


def render(database: Database) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Standings(database))
    return generate_latest(registry)


class _Standings(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._database.reading() as connection:
            stored, waiting = alerts.all_findings(connection), alerts.count_waiting(connection)
        verdicts = _family("verdict", "The state of each experiment's verdict.", "state")
        lifts = _family("lift_verdict", "The state of each verdict on a holdout.", "state")
        warnings = _family("warning", "The warnings that stand.", "code")
        for id, text in stored.items():
            found = Findings.model_validate_json(text)
            labels = (verdicts, [found.verdict]), (lifts, [found.lift]), (warnings, found.warnings)
            for family, values in labels:
                for value in filter(None, values):
                    family.add_metric([id, value], 1)
        yield from (verdicts, lifts, warnings)
        yield GaugeMetricFamily("armful_webhooks_waiting", "Messages not yet delivered.", waiting)


def _family(name: str, description: str, label: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"armful_{name}", description, labels=["experiment", label])
