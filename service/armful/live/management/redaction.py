"""Takes out of experiments and reports whatever could name a person, for viewers and webhooks.

Only what is listed here gets through, so a new field or warning is hidden until someone has
thought about it.
"""

from typing import Any

Document = dict[str, Any]

HIDDEN = "hidden"
EXPERIMENT_FIELDS = frozenset(
    """id description arms policy reward sticky sticky_seconds control holdout holdout_by pinned_arm
    tolerance position_weights metrics plan traffic blocks locked archived created_at pruned_before
    defaulted import assign_by period_seconds timezone washout_seconds layer unenrolled_arm
    """.split()  # noqa: SIM905
)
REPORT_FIELDS = frozenset(
    """experiment_id decisions arms unlisted verdict lift lift_verdict answer plan metrics shadow
    position_weights demand curve best_point duels groups segments breakdown capped covariate
    catalogue moved units scale
    """.split()  # noqa: SIM905
)
"""`segments` are built for a viewer without the values that few subjects have. `features` is not
here, since a model's columns are named after the context's values, and its names can be ids."""
WARNINGS = frozenset(
    """no_rewards rewards_stopped late_rewards only_successes context_ignored sigma_too_low
    values_ignored no_subject subjects_moved holdout_paused policy_disagrees clock_skew relearning
    unconfirmed guardrail rollout_held sample_ratio covariate_unusable below_cost too_many_items
    price_out_of_reach
    """.split()  # noqa: SIM905
)
"""Those whose `detail` never quotes a subject or a context."""
GISTS = {
    "features_dropped": "The policy is not learning from some of what it is sent.",
    "dominant_subject": "One subject accounts for much of the result.",
}


def experiment(fields: Document) -> Document:
    """`fields` are all of an experiment's, or some."""
    shown = {name: value if name in EXPERIMENT_FIELDS else None for name, value in fields.items()}
    if (overrides := fields.get("overrides")) is not None:
        shown["overrides"] = {f"{HIDDEN} {n}": arm for n, arm in enumerate(overrides.values(), 1)}
    if fields.get("webhook"):  # whoever has a chat hook's URL can post to it
        shown["webhook"] = HIDDEN
    return shown


def change(entry: Document) -> Document:
    sides = {side: entry[side] and experiment(entry[side]) for side in ("before", "after")}
    return {"at": entry["at"], "by": entry["by"], **sides}


def report(fields: Document) -> Document:
    shown = {name: value if name in REPORT_FIELDS else None for name, value in fields.items()}
    warnings = [
        each | {"detail": detail(each["code"], each["detail"])} for each in fields["warnings"]
    ]
    return shown | {"warnings": warnings}


def detail(code: str, text: str) -> str:
    """What may be shown of a warning."""
    if code in WARNINGS:
        return text
    return f"{GISTS.get(code, 'Something needs attention.')} The admin key's report says more."
