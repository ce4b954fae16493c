"""A stored experiment: its definition, joined to the maths."""

import hashlib
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from armful.bandits.calendar import Calendar
from armful.bandits.comparison.guardrails import BLOCKED_HOLDOUT, POLICY
from armful.bandits.knowledge import Knowledge
from armful.bandits.planned import sized
from armful.bandits.policies.base import Policy
from armful.bandits.pricing.policy import needs_quotes
from armful.bandits.problem import Arm, Decided, Metric, Problem
from armful.bandits.reporting.report import report_evidence
from armful.bandits.types import Array, Caching, RawFeatures
from armful.errors import ArmfulError, Conflict, Invalid, NotFound
from armful.live.experiments.arms import ArmSpec
from armful.live.experiments.defaults import path_of
from armful.live.experiments.definition import Definition
from armful.live.experiments.fields import EXPERIMENT_ID, STORED
from armful.live.experiments.rules import OutcomeRules
from armful.live.experiments.setup import Setup
from armful.live.runtime.clock import SECOND, rfc3339
from armful.storage import experiments, ids, learning, upgrades
from armful.storage.database import Connection
from armful.storage.records import Decision, ExperimentRow

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Experiment(Caching):
    key: int
    revision: int
    created_at: int
    setup: Setup
    pruned_before: int | None = None

    @classmethod
    def of(cls, row: ExperimentRow) -> "Experiment":
        try:  # orjson reads deeper nesting than pydantic does
            setup = Setup.model_validate(orjson.loads(row.definition), context=STORED)
        except ValueError:
            detail = f"The stored experiment {row.id!r} is damaged. Delete it, or restore a backup."
            raise ArmfulError(detail, "damaged_experiment") from None
        return cls(row.key, row.revision, row.created_at, setup, row.pruned_before)

    @cached_property
    def definition(self) -> Definition:
        return self.setup.definition

    @cached_property
    def id(self) -> str:
        return self.definition.id

    @cached_property
    def policy(self) -> Policy:
        return self.definition.policy

    @cached_property
    def window(self) -> int:
        return round(self.definition.reward.window_seconds * SECOND)

    @cached_property
    def longest_window(self) -> int:
        """Of the reward and the metrics."""
        windows = (rules.window_seconds for rules in self.definition.metrics.values())
        return max(self.window, round(max(windows, default=0) * SECOND))

    @cached_property
    def calendar(self) -> Calendar | None:
        seconds = self.definition.period_seconds
        return Calendar(seconds, self.definition.timezone) if seconds else None

    @cached_property
    def lists_prices(self) -> bool:
        return self.definition.lists_prices()

    @cached_property
    def arms(self) -> list[ArmSpec]:
        """By slot."""
        if self.policy.points is not None:
            return [ArmSpec(id=f"{point:.12g}") for point in self.policy.points]
        arms = list(self.definition.arms)
        if self.setup.unlisted_slot is not None:
            hidden = ArmSpec.model_construct(id="", active=False)
            arms.insert(self.setup.unlisted_slot, hidden)
        return arms

    @cached_property
    def problem(self) -> Problem:
        definition, reward, points = self.definition, self.definition.reward, self.policy.points
        arms = tuple(
            Arm(
                spec.id,
                spec.active,
                spec.value,
                position=spec.price if points is None else float(points[slot]),
                prior_mean=spec.prior.mean if spec.prior else 0.0,
                prior_weight=spec.prior.weight if spec.prior else 0.0,
                features=spec.features,
                factor=spec.factor,
                cost=spec.cost or 0.0,
                first_value=self.setup.first_values.get(slot),
            )
            for slot, spec in enumerate(self.arms)
        )
        slots = {arm.id: slot for slot, arm in enumerate(arms)}
        for id in (definition.control, definition.pinned_arm):
            if id is not None and id not in slots:
                raise Invalid(f"{id!r} is not one of the arms that the report lists.")
        verdict = None if self.setup.verdict_in_doubt else self.setup.verdict
        winner = verdict.arm if verdict and verdict.state == "winner" else None
        decided = Decided(slots.get(winner or ""), self.setup.verdict_recounted)
        return Problem(
            arms,
            **self._counting(reward),
            auto_cap=self.is_defaulted(None, "cap") and self.policy.serves_users,
            metrics=tuple(map(self._metric, definition.metrics)),
            plan=sized(definition.plan, self.policy, len(definition.arms), bool(definition.blocks)),
            decided=decided if verdict else None,
            compared_since=self.setup.compared_since or -np.inf,
            position_weights=tuple(definition.position_weights or ()) or None,
            priced=bool(definition.arms) and all(arm.price is not None for arm in definition.arms),
            sticky=definition.sticky,
            control=slots[definition.control] if definition.control else None,
            holdout=max(definition.holdout, BLOCKED_HOLDOUT * self._is_blocked),
            holdout_by_subject=definition.holdout_by == "subject",
            first_holdout=self.setup.first_holdout,
            traffic=definition.traffic,
            by_group=definition.assign_by == "group",
            calendar=self.calendar,
            washout=definition.washout_seconds,
            strata=tuple(definition.blocks.strata) if definition.blocks else None,
            in_blocks=(definition.blocks.first or np.inf) if definition.blocks else 0,
            pinned=slots[definition.pinned_arm] if definition.pinned_arm else None,
            unlisted=self.setup.unlisted_slot,
            has_log=True,
        )

    @cached_property
    def quotes_prices(self) -> bool:
        """Whether each call's prices have to be worked out."""
        return needs_quotes(self.policy, self.problem)

    @cached_property
    def renews_offers(self) -> bool:
        """Whether a sticky subject who returns after the window gets a new decision."""
        return self.policy.name == "pricing" and not self.setup.predates_defaults

    @cached_property
    def leaves_some_out(self) -> bool:
        """Whether some subjects are not enrolled."""
        return self.definition.traffic < 1 or bool(self.definition.overrides)

    @cached_property
    def unenrolled_arm(self) -> str | None:
        """What those who are not enrolled get, or None if that depends on the call."""
        named = [arm for arm in self.unenrolled_order() if arm in self.active_ids]
        return next(iter(named if self.quotes_prices else named + self.active_ids), None)

    def unenrolled_order(
        self, subject: str | None = None, baseline: list[str] | None = None, offers_pin: bool = True
    ) -> list[str]:
        """By preference, for a call that is not enrolled: its subject's override, the pin, and its
        baseline or else the control."""
        definition = self.definition
        pin = definition.pinned_arm if offers_pin else None
        wanted = [definition.overrides.get(subject or ""), pin]
        wanted += baseline or [definition.control]
        return [arm for arm in wanted if arm is not None]

    @cached_property
    def has_demands(self) -> bool:
        """Whether a call must send certain fields, or must not."""
        definition = self.definition
        allocates = self.policy.compares or definition.blocks or definition.locked
        needs_a_name = definition.layer or self.problem.shares_arms
        falls_back = definition.holdout == 1 or definition.traffic < 1
        return bool(allocates or needs_a_name or falls_back)

    @cached_property
    def event_names(self) -> set[str]:
        """The metrics whose events reach this experiment."""
        reward = self.definition.reward.metric
        return set(self.definition.metrics) | ({reward} if reward else set())

    @cached_property
    def active_slots(self) -> Array:
        return np.flatnonzero(self.problem.active)

    @cached_property
    def active_ids(self) -> list[str]:
        return [self.arms[slot].id for slot in self.active_slots]

    @cached_property
    def budgets(self) -> dict[str, str]:
        """By id, for the active arms that have one."""
        return {arm.id: arm.budget for arm in self.arms if arm.active and arm.budget}

    @cached_property
    def active_features(self) -> list[RawFeatures]:
        return [self.features_of(slot) for slot in self.active_slots]

    @cached_property
    def active_features_size(self) -> int:
        """Their length as JSON."""
        return len(orjson.dumps(self.active_features))

    @cached_property
    def etag(self) -> str:
        """It changes with the settings, and not with what use has fixed, such as a verdict."""
        settings = self.setup.model_dump_json(include={"definition", "defaulted"})
        digest = hashlib.blake2b(f"{self.key} {settings}".encode(), digest_size=12).hexdigest()
        return f'"{digest}"'

    def rules(self, metric: str | None) -> OutcomeRules:
        """Those of a metric, or with None the reward's."""
        return self.definition.reward if metric is None else self.definition.metrics[metric]

    def is_defaulted(self, metric: str | None, setting: str) -> bool:
        """Whether the owner left out this setting of a metric, or with None of the reward."""
        return path_of(metric, setting) in self.setup.defaulted

    def features_of(self, slot: int) -> RawFeatures:
        """An arm's features. If it has none, a model that needs some is given its id."""
        arm = self.arms[slot]
        return arm.features or ({"arm": arm.id} if self.policy.needs_features else None)

    def knowledge(self, state: bytes | None) -> Knowledge:
        evidence = [*report_evidence(self.problem), *self.policy.evidence(self.problem)]
        knowledge = Knowledge(self.problem, evidence)
        if state is not None:
            knowledge.restore(upgrades.state(learning.unpack(state), self.problem))
        return knowledge

    def expiry(self, decision: Decision, window: int | None = None) -> int:
        """The last moment at which a reward counts, or else an event with another `window`."""
        if decision.import_id is not None:  # it comes settled
            return decision.created_at - 1
        drawn = decision.stands_in_for
        start = decision.created_at if drawn is None else ids.time_of(drawn)
        if decision.period is not None and self.is_look_up(decision):
            start = self.period_at(decision.period)[1]
        return start + (window or self.window)

    def period_at(self, time: int) -> tuple[int, int]:
        """The start and the end of the period that holds this time."""
        assert self.calendar is not None
        # Half a microsecond on, so that a start which was rounded down is still in its own period.
        start, end = self.calendar.span((max(time, 0) + 0.5) / SECOND)
        return round(start * SECOND), round(end * SECOND)

    def is_look_up(self, decision: Decision) -> bool:
        """Whether it stands for an item's price in a whole period, and takes all its sales."""
        return self.lists_prices and decision.subject is None and decision.period is not None

    def verdict_rests_on(self, made_at: int) -> bool:
        """Whether a verdict stands that may have counted a decision made at this time."""
        verdict = None if self.setup.verdict_in_doubt else self.setup.verdict
        given_at = verdict.decided_at if verdict else None
        return given_at is not None and made_at / SECOND <= given_at.timestamp()

    def value_of(self, decision: Decision) -> float:
        """What a reward of this decision is worth now."""
        given = decision.value if decision.value_given else None
        return self.arms[decision.slot].value if given is None else given

    def answer(self, decision: Decision) -> dict[str, Any]:
        """What a caller is told of a decision."""
        answer = self._answers[decision.slot].copy()
        answer["decision_id"] = decision.id.hex()
        answer["arm"] = decision.arm
        answer["probability"] = decision.probability
        imported = decision.import_id is not None
        answer["expires_at"] = rfc3339(decision.created_at if imported else self.expiry(decision))
        if decision.held_out:
            answer["held_out"] = True
        if decision.value is not None:
            answer["value"] = decision.value
        if decision.price is not None:
            answer["price"] = decision.price
        if decision.stands_in_for is not None:
            answer["stands_in_for"] = decision.stands_in_for.hex()
        if decision.position is not None:
            answer["position"] = decision.position
        if decision.period is not None and self.calendar:
            answer["valid_until"] = rfc3339(self.period_at(decision.period)[1])
        if decision.partner is not None:
            duel = self.policy.feedback == "duel"
            partner = self.arms[decision.partner].id if duel else decision.partner
            answer["opponent" if duel else "feature"] = partner
        return answer

    def view(self) -> dict[str, Any]:
        return self.definition.model_dump(mode="json") | {
            "created_at": rfc3339(self.created_at),
            "pruned_before": self.pruned_before and rfc3339(self.pruned_before),
            "defaulted": self.setup.defaulted,
            "etag": self.etag,
            "unenrolled_arm": self.unenrolled_arm,
        }

    def _metric(self, name: str) -> Metric:
        rules, start = self.definition.metrics[name], self.setup.metrics[name]
        return Metric(
            name,
            start.number,
            None if start.since is None else start.since / SECOND,
            **self._counting(rules),
            per=rules.per,
            auto_cap=self.is_defaulted(name, "cap"),
            higher_is_better=rules.better == "higher",
            guardrail=rules.guardrail,
            breached=tuple(self.setup.breaches.get(name, ())),
        )

    @property
    def _is_blocked(self) -> bool:
        """Whether the policy breaks a guardrail, and so gives way to its holdout."""
        has_breached = any(POLICY in slots for slots in self.setup.breaches.values())
        return has_breached and self.policy.learns and self.definition.holdout > 0

    def _counting(self, rules: OutcomeRules) -> dict[str, Any]:
        """The fields that `Problem` and `Metric` share."""
        is_mean = rules.aggregate == "mean"  # its type and bounds are an event's, not a total's
        # A look-up's window runs from the end of its period.
        period = (self.definition.period_seconds or 0) * self.lists_prices
        return {
            "binary": rules.type == "binary" and not is_mean,
            "low": None if is_mean else rules.min,
            "high": None if is_mean else rules.max,
            "window": rules.window_seconds + period,
            "after": rules.after_seconds,
            "silence_is_zero": rules.missing == "zero",
            "first_is_final": rules.aggregate == "first",
            "is_mean": is_mean,
            "cap": rules.cap,
            "covariate": rules.covariate,
        }

    @cached_property
    def _answers(self) -> list[dict[str, Any]]:
        """The part of an answer that depends on the slot alone, with the fields in order."""
        start = {"decision_id": None, "experiment_id": self.id, "arm": None, "probability": None}
        answers = []
        for spec, arm in zip(self.arms, self.problem.arms, strict=True):
            answer = start | {"value": arm.value, "payload": spec.payload, "expires_at": None}
            answer |= {"enrolled": True, "held_out": False}
            if arm.position is not None:
                answer["point" if spec.price is None else "price"] = arm.position
            answers.append(answer)
        return answers


def load(connection: Connection, name: str | int) -> tuple[Experiment, ExperimentRow]:
    row = experiments.find(connection, name)
    if row is None:
        raise unknown_experiment(name)
    return Experiment.of(row), row


def readable(rows: Iterable[ExperimentRow]) -> Iterator[Experiment]:
    """A damaged one is logged and passed over, so that it does not stop work on the others."""
    for row in rows:
        try:
            yield Experiment.of(row)
        except ArmfulError as error:
            logger.warning(error.detail, extra={"experiment_key": row.key})


def checked(name: str | int) -> str | int:
    """Keeps what cannot be an experiment's id away from the database."""
    if isinstance(name, str) and not re.fullmatch(EXPERIMENT_ID, name):
        raise unknown_experiment(name)
    return name


def unknown_experiment(name: str | int) -> NotFound:
    if isinstance(name, int):  # only a decision's id gives a key
        return unknown_decision()
    detail = f"There is no experiment {name[:128]!r}. Create it with POST /experiments."
    return NotFound(detail, "unknown_experiment")


def unknown_decision() -> NotFound:
    detail = "There is no such decision. Send the `decision_id` that choose returned, unchanged."
    return NotFound(detail, "unknown_decision")


def locked(why: str) -> Conflict:
    return Conflict(f"{why}, and this experiment is locked.", "locked")
