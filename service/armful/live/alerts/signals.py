"""What is worth telling about a report. Nothing here could name a person."""

import secrets
from collections.abc import Iterator
from html import escape
from typing import Any, NamedTuple

import orjson
from pydantic import BaseModel

from armful.bandits.reporting.models.report import Report
from armful.live.experiments.experiment import Experiment
from armful.live.management import redaction
from armful.live.runtime.clock import SECOND, rfc3339
from armful.storage.records import Message

QUIET = 86_400 * SECOND
"""What comes back within this time of having cleared is not told again."""


class Signal(NamedTuple):
    name: str
    """Identifies the news, so that it is told only once."""
    type: str
    text: str
    data: dict[str, Any]

    def message(self, experiment: Experiment, now: int) -> Message:
        body = {
            "type": self.type,
            "timestamp": rfc3339(now),
            "text": escape(f"{experiment.id}: {self.text}", quote=False),  # as chat services ask
            "data": {"experiment_id": experiment.id, **self.data},
        }
        id = f"msg_{secrets.token_hex(16)}"
        return Message(id, experiment.key, now, orjson.dumps(body).decode(), attempts=0, due_at=now)


class Findings(BaseModel):
    """What is kept of the latest report."""

    verdict: str | None = None
    lift: str | None = None
    warnings: list[str] = []
    arm: str | None = None
    """The arm that the stored verdict named."""
    told: dict[str, int | None] = {}
    """The signals that the webhook has had, each with the time at which it cleared."""

    def after(self, report: Report, has_webhook: bool, now: int) -> tuple["Findings", list[Signal]]:
        """The findings of a later report, and its news."""
        signals = {signal.name: signal for signal in _signals(report)} if has_webhook else {}
        told = {name: end or now for name, end in self.told.items() if now - (end or now) < QUIET}
        news = [signal for name, signal in signals.items() if name not in told]
        arm = report.verdict.arm if report.verdict.decided_at else None
        if any(warning.code == "relearning" for warning in report.warnings):
            arm = self.arm  # no verdict is stored or withdrawn meanwhile
        is_shipped = [each.id for each in report.arms if each.active] == [self.arm]
        if has_webhook and self.arm not in (None, arm) and not is_shipped:
            # One message tells of both verdicts, since two might arrive in either order.
            others = (signal for signal in news if "verdict" not in signal.data)
            news = [_withdrawal(self.arm, report), *others]
            for state in ("winner", "equivalent"):  # so that its return would be news
                told.pop(f"verdict {state} {self.arm}", None)
        findings = Findings(
            verdict=report.verdict.state,
            lift=report.lift_verdict.state if report.lift_verdict else None,
            warnings=sorted({warning.code for warning in report.warnings}),
            arm=arm,
            told=told | dict.fromkeys(signals) if has_webhook else {},
        )
        return findings, news


def _withdrawal(arm: str | None, report: Report) -> Signal:
    text = f'The verdict for "{arm}" is withdrawn. {report.verdict.summary}'
    data = {"withdrawn": arm, "verdict": report.verdict.model_dump(mode="json")}
    return Signal(f"withdrawn {arm}", "verdict", text, data)


def _signals(report: Report) -> Iterator[Signal]:
    verdict, lift = report.verdict, report.lift_verdict
    if verdict.decided_at or verdict.reason == "budget_spent":
        name = f"verdict {verdict.state} {verdict.arm}"
        yield Signal(name, "verdict", verdict.summary, {"verdict": verdict.model_dump(mode="json")})
    if lift and lift.state != "collecting":
        data: dict[str, Any] = {"lift_verdict": lift.model_dump(mode="json")}
        yield Signal(f"lift {lift.state}", "verdict", lift.summary, data)
    for name in lift.blocked_by if lift else ():
        text = f"The policy is proved worse than its holdout on the guardrail `{name}`."
        yield Signal(f"guardrail {name}", "guardrail", text, {"metric": name, "arm": None})
    for metric in report.metrics:
        for arm in metric.arms:
            if metric.guardrail and arm.standing == "worse":
                text = (
                    f'"{arm.id}" is proved worse than the control on the guardrail `{metric.id}`.'
                )
                data = {"metric": metric.id, "arm": arm.id}
                yield Signal(f"guardrail {metric.id} {arm.id}", "guardrail", text, data)
    for warning in report.warnings:
        if warning.code not in ("guardrail", "relearning"):  # told above, and no cause to act
            detail = redaction.detail(warning.code, warning.detail)
            data = {"code": warning.code, "detail": detail}
            yield Signal(f"warning {warning.code}", "warning", detail, data)
