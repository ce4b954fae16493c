"""Reads every experiment's report now and then, so that verdicts come without a reader.

What it finds is stored, and goes from there to webhooks and to Prometheus.
"""

import asyncio
import base64
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from prometheus_client.core import GaugeMetricFamily

from armful.bandits.reporting.models.report import Report
from armful.errors import ArmfulError, NotFound, Unavailable
from armful.live.alerts.signals import Findings
from armful.live.experiments.experiment import Experiment, load
from armful.live.management.reports import Reporter
from armful.live.runtime.clock import SECOND, Clock
from armful.storage import alerts
from armful.storage.database import Collision, Database
from armful.storage.records import Standing

AT_ONCE = 10
SOON, USUALLY, IN_A_WHILE, SELDOM = SECOND, 5 * SECOND, 300 * SECOND, 3_600 * SECOND
WAIT_PER_WORK = 100
"""One experiment's reports take at most a hundredth of the time."""
BUSY_REST_PER_WORK, IDLE_REST_PER_WORK, LONGEST_REST_SECONDS = 30, 2, 2.0


class Watcher:
    """Every replica runs one. Where two look at once, the first to store its findings tells."""

    def __init__(
        self, database: Database, reporter: Reporter, clock: Clock, idle_for: Callable[[], float]
    ) -> None:
        self._database, self._reporter = database, reporter
        self._clock, self._idle_for = clock, idle_for

    async def look_around(self) -> None:
        while due := await asyncio.to_thread(self._due):
            for key, head in due:
                started = time.monotonic()
                with suppress(NotFound):  # it has just been deleted
                    await self._look_at(key, head)
                rest = BUSY_REST_PER_WORK if self._idle_for() < 1 else IDLE_REST_PER_WORK
                await asyncio.sleep(min(rest * (time.monotonic() - started), LONGEST_REST_SECONDS))

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Verdicts and warnings for Prometheus. They are read from storage, so replicas agree."""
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

    async def _look_at(self, key: int, head: int) -> None:
        standing = await asyncio.to_thread(self._claim, key, head)
        if standing is None:
            return
        try:
            experiment = await asyncio.to_thread(self._experiment, key)
            report, seconds = await self._reporter.glance(experiment.id)
        except Unavailable:
            raise
        except ArmfulError:  # a damaged one must not hold up the others
            return
        await asyncio.to_thread(self._record, standing, experiment, report, seconds)

    def _due(self) -> list[tuple[int, int]]:
        with self._database.reading() as connection:
            return alerts.due(connection, self._clock(), AT_ONCE)

    def _experiment(self, key: int) -> Experiment:
        with self._database.reading() as connection:
            return load(connection, key)[0]

    def _claim(self, key: int, head: int) -> Standing | None:
        """Puts the next look off for a moment, in case this one fails."""
        old, soon = standing_of(self._database, key), self._clock() + 2 * USUALLY
        new = old._replace(head=head, earliest=soon, latest=soon)
        with self._database.writing() as connection:
            return new if alerts.replace_standing(connection, old, new) else None

    def _record(
        self, old: Standing, experiment: Experiment, report: Report, seconds: float
    ) -> None:
        now, has_webhook = self._clock(), experiment.definition.webhook is not None
        findings, news = Findings.model_validate_json(old.findings).after(report, has_webhook, now)
        is_awaited = has_webhook or experiment.problem.plan is not None
        earliest = max(SOON if is_awaited else USUALLY, round(WAIT_PER_WORK * seconds * SECOND))
        # Time alone can bring news, as windows close.
        traffic = [
            *report.arms,
            *(arm for metric in report.metrics for arm in metric.arms),
            report.unlisted,
        ]
        latest = IN_A_WHILE if has_webhook else SELDOM
        if any(each and each.pending for each in traffic) or report.verdict.reason == "window_open":
            latest = min(experiment.window // 8, IN_A_WHILE if is_awaited else SELDOM)
        earliest, latest = (min(wait, SELDOM) for wait in (earliest, max(earliest, latest)))
        new = old._replace(
            findings=findings.model_dump_json(), earliest=now + earliest, latest=now + latest
        )
        with self._database.writing() as connection:
            if alerts.replace_standing(connection, old, new):
                alerts.post(connection, [signal.message(experiment, now) for signal in news])


def standing_of(database: Database, key: int) -> Standing:
    """The experiment's standing, which is made on first use."""
    with database.reading() as connection:
        if standing := alerts.find_standing(connection, key):
            return standing
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    with suppress(Collision), database.writing() as connection:
        alerts.add_standing(connection, Standing(key, secret))
    return standing_of(database, key)


def _family(name: str, description: str, label: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"armful_{name}", description, labels=["experiment", label])
