"""Refuses an experiment whose settings do not work together."""

from armful import limits
from armful.bandits.planned import check_plan
from armful.bandits.pricing.policy import check_catalogue
from armful.errors import Invalid
from armful.live.experiments.defaults import path_of
from armful.live.experiments.experiment import Experiment, locked
from armful.live.experiments.places import places_in_block


def check_experiment(experiment: Experiment) -> None:
    problem, policy = experiment.problem, experiment.policy
    if len(problem.slots) < problem.arm_count:
        policy.refuse("has points too close together to tell apart. Widen its range.")
    policy.check_suited(problem)
    check_catalogue(policy, problem)
    if plan := experiment.definition.plan:
        check_plan(plan, problem, policy)
    if policy.contextual and not policy.scores_features:
        width = experiment.setup.lengths.get("context", 0) + 1
        if problem.size * policy.memory.slices * width**2 > limits.MODEL_CELLS:
            raise model_too_large()
    _check_metrics(experiment)
    for metric in (None, *experiment.definition.metrics):
        _check_outcome(experiment, metric)
    _check_enrolment(experiment)
    _check_sharing(experiment)
    if experiment.definition.blocks:
        _check_blocks(experiment)


def model_too_large() -> Invalid:
    return Invalid(
        f"Arms × features² would pass the limit of {limits.MODEL_CELLS:,}. "
        'Send fewer features, or use a "shared": true model.',
        "model_too_large",
    )


def _check_metrics(experiment: Experiment) -> None:
    definition = experiment.definition
    if experiment.event_names and not experiment.policy.serves_users:
        experiment.policy.refuse("asks for duels or measurements, so it takes no events.")
    for name, rules in definition.metrics.items():
        if not rules.guardrail or definition.holdout:
            continue
        if definition.control is None:
            raise Invalid(
                f"The guardrail {name!r} needs a `control` or a `holdout` to compare with."
            )
        if not experiment.problem.comparable:
            raise Invalid(f"A guardrail compares at most {limits.COMPARED_ARMS} arms.")


def _check_outcome(experiment: Experiment, metric: str | None) -> None:
    rules = experiment.rules(metric)
    path, metrics = path_of(metric, ""), experiment.definition.metrics
    if rules.after_seconds >= rules.window_seconds:
        raise Invalid(
            f"`{path}window_seconds` must be above `after_seconds`. Both count from the decision."
        )
    per, is_mean = metrics[metric].per if metric else None, rules.aggregate == "mean"
    if (per or is_mean) and rules.covariate:
        raise Invalid(f"`{path}covariate` predicts a subject's total, so a ratio cannot use it.")
    if per is not None:
        if per == metric or per not in metrics:
            raise Invalid(f"`{path}per` is {per!r}, which is not another of `metrics`. Add it.")
        if is_mean or metrics[per].per or metrics[per].aggregate == "mean":
            raise Invalid(f"`{path}per` divides two totals, so neither can be a mean or a ratio.")
        if "ignore" in (rules.missing, metrics[per].missing):
            raise Invalid(
                f"`{path}per` divides two totals, in which silence is zero. Leave `missing` out."
            )


def _check_sharing(experiment: Experiment) -> None:
    definition = experiment.definition
    washout, period = definition.washout_seconds, definition.period_seconds or 0
    if washout and washout >= period:
        raise Invalid("`washout_seconds` needs a `period_seconds` that is longer.")
    if washout and experiment.lists_prices:
        raise Invalid(
            "A price list is fetched as its period starts, so `washout_seconds` would void it."
        )
    if not experiment.problem.shares_arms:
        return
    if definition.blocks:
        raise Invalid("`blocks` allocate subjects one by one, so groups or periods cannot share.")
    if definition.holdout_by == "subject":
        raise Invalid("The holdout goes by the group or the period here. Leave `holdout_by` out.")


def _check_enrolment(experiment: Experiment) -> None:
    definition, policy = experiment.definition, experiment.policy
    if experiment.leaves_some_out and not policy.serves_users:
        policy.refuse("asks for duels or measurements, so it takes no `traffic` or `overrides`.")
    if definition.traffic < 1 and definition.control is None and not policy.scores_features:
        raise Invalid("`traffic` needs a `control`, which those who are not enrolled get.")
    for arm in definition.overrides.values():
        if arm not in experiment.problem.slots:
            raise Invalid(f"`overrides` names {arm!r}, which is not one of `arms`.")
    if definition.overrides and definition.locked:
        raise locked("`overrides` would choose who gets what")


def _check_blocks(experiment: Experiment) -> None:
    if not experiment.policy.serves_users:
        experiment.policy.refuse("asks for duels or measurements, so it takes no `blocks`.")
    if experiment.definition.holdout:
        raise Invalid("A `holdout` would upset the balance that `blocks` keep. Use one of them.")
    if experiment.quotes_prices:
        raise Invalid("`blocks` give every arm its place, which a limit on prices may rule out.")
    if not places_in_block(experiment):
        raise Invalid("`blocks` need an active arm with a share of the traffic.")
