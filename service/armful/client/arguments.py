"""What the client's methods take. The server checks it, so these types are for editors.

Written by `make clients` from the OpenAPI document. Do not edit.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NotRequired, TypedDict


class ChooseFields(TypedDict):
    idempotency_key: NotRequired[str | int | None]
    """
    A retry with the same key gets the first answer and changes nothing.
    """
    subject: NotRequired[str | int | None]
    """
    Whom the decision is for. Needed for stickiness, and to reward by subject.
    """
    context: NotRequired[Mapping[str, Any] | Sequence[float] | None]
    """
    Any JSON object, or a vector. Nothing needs scaling or encoding.
    """
    candidates: NotRequired[Sequence[Mapping[str, Any] | str | int] | None]
    """
    Choose among these arms only.
    """
    item: NotRequired[Mapping[str, Any] | None]
    """
    Where arms have a `factor`, the item to price.
    """
    baseline: NotRequired[str | int | None]
    """
    What your own logic would show. The holdout gets it, and lift is measured against it.
    """
    deferred: NotRequired[bool]
    """
    The decision counts nowhere until it is confirmed or rewarded. Default: `false`.
    """
    explain: NotRequired[bool]
    """
    Add an `explanation` to the answer. Default: `false`.
    """


class RankFields(TypedDict):
    idempotency_key: NotRequired[str | int | None]
    """
    A retry with the same key gets the first answer and changes nothing.
    """
    subject: NotRequired[str | int | None]
    """
    Whom the decision is for. Needed for stickiness, and to reward by subject.
    """
    context: NotRequired[Mapping[str, Any] | Sequence[float] | None]
    """
    Any JSON object, or a vector. Nothing needs scaling or encoding.
    """
    candidates: NotRequired[Sequence[Mapping[str, Any] | str | int] | None]
    """
    Rank these arms only. With none, the slate is empty.
    """
    item: NotRequired[Mapping[str, Any] | None]
    """
    Where arms have a `factor`, the item to price.
    """
    deferred: NotRequired[bool]
    """
    The decision counts nowhere until it is confirmed or rewarded. Default: `false`.
    """
    explain: NotRequired[bool]
    """
    Add an `explanation` to the answer. Default: `false`.
    """


class RewardItem(TypedDict):
    idempotency_key: NotRequired[str | int | None]
    """
    A retry with the same key gets the first answer and changes nothing.
    """
    decision_id: NotRequired[str | None]
    experiment_id: NotRequired[str | None]
    subject: NotRequired[str | int | None]
    """
    With `experiment_id`, in place of `decision_id`: that subject's latest decision.
    """
    item: NotRequired[str | int | None]
    """
    With `subject`, in a catalogue: the id of the item that was priced.
    """
    reward: NotRequired[float | bool | None]
    """
    By default 1, in a binary experiment.
    """
    observation: NotRequired[Sequence[float] | None]
    """
    The measured row, for `cluster_rows`.
    """


class RewardFields(TypedDict):
    idempotency_key: NotRequired[str | int | None]
    """
    A retry with the same key gets the first answer and changes nothing.
    """
    item: NotRequired[str | int | None]
    """
    With `subject`, in a catalogue: the id of the item that was priced.
    """
    observation: NotRequired[Sequence[float] | None]
    """
    The measured row, for `cluster_rows`.
    """


class EventItem(TypedDict):
    idempotency_key: NotRequired[str | int | None]
    """
    A retry with the same key gets the first answer and changes nothing.
    """
    metric: NotRequired[str | int]
    """
    A name under `metrics`, or a `reward.metric`, of any experiment.
    """
    subject: NotRequired[str | int | None]
    decision_id: NotRequired[str | None]
    """
    In place of `subject`. The event then reaches that decision alone.
    """
    item: NotRequired[str | int | None]
    """
    With `subject`, for a catalogue: the id of the item that was priced.
    """
    value: NotRequired[float | bool | None]
    """
    By default 1.
    """


class EventFields(TypedDict):
    idempotency_key: NotRequired[str | int | None]
    """
    A retry with the same key gets the first answer and changes nothing.
    """
    decision_id: NotRequired[str | None]
    """
    In place of `subject`. The event then reaches that decision alone.
    """
    item: NotRequired[str | int | None]
    """
    With `subject`, for a catalogue: the id of the item that was priced.
    """


class ExperimentFields(TypedDict):
    description: NotRequired[str | None]
    policy: NotRequired[Mapping[str, Any] | str]
    """
    Default: `{"name": "thompson", "floor": 0.01}`.
    """
    reward: NotRequired[Mapping[str, Any]]
    sticky: NotRequired[bool]
    """
    A subject gets the same decision again, and counts once. Default: `false`.
    """
    sticky_seconds: NotRequired[float | None]
    """
    For how long. By default, for ever.
    """
    control: NotRequired[str | int | None]
    """
    The baseline arm.
    """
    holdout: NotRequired[float]
    """
    The share of traffic kept on the call's `baseline`, the control or an even split, to measure
    lift. With 1, the policy only watches and learns. Default: `0.0`.
    """
    holdout_by: NotRequired[str]
    """
    By `subject`, each stays on one side, and lowering `holdout` only moves people out of it. Default: `"decision"`.
    """
    pinned_arm: NotRequired[str | int | None]
    """
    Serve only this arm: to pause, or to ship the winner.
    """
    tolerance: NotRequired[float | None]
    """
    Arms closer than this, in reward × value, are `equivalent`.
    """
    position_weights: NotRequired[Sequence[float] | None]
    """
    How often each position of a slate is seen, such as [1, 0.5, 0.2]. By default, learned.
    """
    metrics: NotRequired[Mapping[str, Mapping[str, Any]]]
    """
    Other outcomes to compare the arms on, by the name of their events.
    """
    plan: NotRequired[Mapping[str, Any] | None]
    """
    The gain to look for. The verdict then comes sooner, and always ends.
    """
    traffic: NotRequired[float]
    """
    The share of subjects enrolled. The rest get the control, and count nowhere. Default: `1.0`.
    """
    overrides: NotRequired[Mapping[str, str | int]]
    """
    Subjects who get a given arm, and count nowhere.
    """
    blocks: NotRequired[Mapping[str, Any] | None]
    """
    Allocate by permuted blocks, which keep the arms' sizes level.
    """
    locked: NotRequired[bool]
    """
    Refuse changes of design, `candidates` and deletion. It cannot be undone. Default: `false`.
    """
    webhook: NotRequired[str | None]
    """
    A URL that is told of a verdict, a guardrail and a warning.
    """
    archived: NotRequired[bool]
    """
    Hidden from the list. It goes on serving. Default: `false`.
    """


class ExperimentChanges(TypedDict):
    description: NotRequired[str | None]
    policy: NotRequired[Mapping[str, Any] | str]
    """
    A new policy starts from all that the log holds.
    """
    reward: NotRequired[Mapping[str, Any]]
    sticky: NotRequired[bool]
    sticky_seconds: NotRequired[float | None]
    control: NotRequired[str | int | None]
    holdout: NotRequired[float]
    holdout_by: NotRequired[str]
    pinned_arm: NotRequired[str | int | None]
    tolerance: NotRequired[float | None]
    position_weights: NotRequired[Sequence[float] | None]
    metrics: NotRequired[Mapping[str, Mapping[str, Any] | None]]
    """
    Metrics left out stay as they are. Null removes one.
    """
    plan: NotRequired[Mapping[str, Any] | None]
    traffic: NotRequired[float]
    overrides: NotRequired[Mapping[str, str | int] | None]
    """
    Takes the place of all the overrides before.
    """
    blocks: NotRequired[Mapping[str, Any] | None]
    locked: NotRequired[bool]
    webhook: NotRequired[str | None]
    archived: NotRequired[bool]


class ArmChanges(TypedDict):
    active: NotRequired[bool]
    payload: NotRequired[Any]
    features: NotRequired[Mapping[str, Any] | Sequence[float] | None]
    value: NotRequired[float]
    price: NotRequired[float | None]
    """
    Only until the arm has been served, as is `factor`.
    """
    cost: NotRequired[float]
    factor: NotRequired[float | None]


class PlanFields(TypedDict):
    baseline: NotRequired[float | None]
    """
    The control's expected reward, such as a conversion rate of 0.05.
    """
    lift: NotRequired[float | None]
    """
    The smallest relative change worth finding, such as 0.2 for 20% more.
    """
    subjects: NotRequired[int | None]
    """
    How many subjects there are to be, in all. Give this if you know it better than `lift`.
    """
    sd: NotRequired[float | None]
    """
    For amounts: the standard deviation of one subject's reward, zeros included.
    """
    arms: NotRequired[int | None]
    """
    How many arms there are, the control included. By default 2, or the experiment's.
    """
    power: NotRequired[float]
    """
    The chance of naming the winner, if one arm is ahead of all the others by `lift`. Default: `0.8`.
    """
    confidence: NotRequired[float]
    """
    A false winner is named in at most 1 − `confidence` of experiments. Default: `0.95`.
    """
    daily_subjects: NotRequired[float | None]
    """
    How many new subjects come in a day, to tell the days that are needed.
    """
    policy: NotRequired[str]
    """
    `uniform` is any even split, such as permuted blocks. It ends 4% sooner. Default: `"ab_test"`.
    """


class SimulationSettings(TypedDict):
    plan: NotRequired[Mapping[str, Any] | None]
    """
    As on an experiment. A step is a subject, and verdicts have the plan's confidence.
    """
    control: NotRequired[str | int | None]
    """
    The arm that the holdout gets. A simulated arm is named by its index, from "0".
    """
    holdout: NotRequired[float]
    """
    The share of traffic kept on the control, or on an even split. Default: `0.0`.
    """
    policies: NotRequired[Sequence[Mapping[str, Any] | str]]
    """
    Default: `["thompson", "uniform"]`.
    """
    horizon: NotRequired[int | None]
    """
    Decisions in a run. By default 10,000, or all of a data set or of its phases.
    """
    runs: NotRequired[int | None]
    """
    How many times each policy plays from scratch. By default 100, or 3 on a data set
    or with `auto`.
    """
    seed: NotRequired[int]
    """
    Default: `0`.
    """
    delay: NotRequired[int | Mapping[str, Any]]
    """
    How many steps an outcome takes to arrive. Default: `0`.
    """
    confidence: NotRequired[float]
    """
    That of the verdicts counted in `verdict_rate`. Default: `0.95`.
    """


class EvaluationSettings(TypedDict):
    policies: NotRequired[Sequence[Mapping[str, Any] | str]]
    """
    Default: `["uniform", "thompson"]`.
    """
    clip: NotRequired[float | None]
    """
    The largest weight that a row may have. It trades noise for bias. By default, none.
    """
    confidence: NotRequired[float]
    """
    Default: `0.95`.
    """
    seed: NotRequired[int]
    """
    Default: `0`.
    """


class ImportOptions(TypedDict):
    columns: NotRequired[str | None]
    """
    Which of the file's columns is which, such as `arm:version,reward:converted`.
    """
    ignore: NotRequired[str | None]
    """
    Columns to leave out, separated by commas. Any other extra column is context.
    """
    date_order: NotRequired[str | None]
    """
    How to read 01/02/2024. Needed only if no date in the file settles it.
    """
    decimal: NotRequired[str | None]
    """
    The decimal mark, for reading 1,234. Needed only if no number in the file settles it.
    """
    timezone: NotRequired[str | None]
    """
    Where times without an offset were taken, such as Europe/Paris. By default UTC.
    """


class LogFilter(TypedDict):
    subject: NotRequired[str | None]
    """
    Only this subject's decisions. It reads through the log, so it is slow on a long one.
    """
    arm: NotRequired[str | None]
    """
    Only the decisions for this arm or candidate.
    """
    since: NotRequired[datetime | None]
    """
    Only those made at this time or later. A date, or a time with no offset, is in UTC.
    """
    until: NotRequired[datetime | None]
    """
    Only those made before this time.
    """
