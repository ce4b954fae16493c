"""Ties a request's candidates to their budgets, and says what it gets when they have run out."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from armful.bandits.budgets import Funding
from armful.bandits.query import HOLDOUT
from armful.errors import ArmfulError, Conflict, Invalid
from armful.live.budgets import Budgets, View, check_can_spend, unknown_budget
from armful.live.experiments.experiment import Experiment
from armful.live.runtime.threads import Threads
from armful.live.serving.check import CheckedRequest
from armful.live.serving.columns import Draw
from armful.live.serving.requests import RankRequest


async def funded(
    budgets: Budgets, threads: Threads, experiment: Experiment, requests: list[CheckedRequest]
) -> list[CheckedRequest]:
    """The same requests, with their `funding` where any candidate has a budget."""
    if not (experiment.budgets or any(each.options and each.options.budgets for each in requests)):
        return requests
    named = [each.options.budgets if each.options else experiment.budgets for each in requests]
    view = budgets.fresh()
    if view is None or any(_unknown(view, experiment, own) for own in named):
        view = await threads.share(budgets.look)  # another server may have just created one
    return [
        _funded(view, experiment, each, own) if own and each.positions != 0 else each
        for each, own in zip(requests, named, strict=True)
    ]


def _unknown(view: View, experiment: Experiment, named: dict[str, str]) -> set[str]:
    """The call's budgets that do not exist. An arm's own, once deleted, only has no money."""
    missing = set(named.values()).difference(view.places)
    return missing and missing.difference(experiment.budgets.values())


def _funded(
    view: View, experiment: Experiment, checked: CheckedRequest, named: dict[str, str]
) -> CheckedRequest:
    arms = checked.options.ids if checked.options else experiment.active_ids
    places = list(map(view.places.get, map(named.get, arms), repeat(0)))
    try:
        check_can_spend(experiment)
        if 0 in places and (unknown := _unknown(view, experiment, named)):
            raise unknown_budget(min(unknown))
    except Invalid as error:
        return _refused(checked, error)
    purses = view.purses(experiment.key, experiment.problem.holdout)
    return checked._replace(funding=Funding(purses, arms, named, np.array(places)))


def within_budgets(experiment: Experiment, checked: CheckedRequest) -> CheckedRequest:
    """The request as of now: its baseline and the pin give way to what still has money."""
    funding, request, positions = checked.funding, checked.request, checked.positions
    pinned = experiment.definition.pinned_arm
    if funding is None or not (pinned or isinstance(request.baseline, list)):
        return checked
    paces = funding.paces()
    is_spent = pinned in funding.arms and not paces[0, funding.arms.index(pinned)]
    if is_spent and positions and isinstance(request, RankRequest):
        checked = checked._replace(positions=min(request.k, len(funding.arms)))
    if isinstance(request.baseline, list):
        is_open = dict(zip(funding.arms, paces[HOLDOUT].tolist(), strict=True))
        offered = sorted(
            filter(is_open.__contains__, request.baseline), key=is_open.__getitem__, reverse=True
        )
        checked = checked._replace(baseline=offered[: checked.positions or 1])
    return checked


def spends_the_last(funding: Funding, draws: list[Draw]) -> bool:
    """Sets aside what the draws are expected to cost, and says whether that empties any purse."""
    take, place_of = funding.purses.take, funding.place_of
    emptied = [take(int(bool(d.held_out)), place_of(d.arm), d.value or 0.0) for d in draws]
    return any(emptied)


def unfilled(requests: list[CheckedRequest], draws: Sequence[object]) -> list[CheckedRequest]:
    """The same requests after the draw. One that got nothing is refused, or has an empty slate."""
    if all(draws):
        return requests
    detail = (
        "Every candidate is out of budget. With a holdout, each side has only its own share of a "
        "budget. To always get an arm, offer one that has no `budget`."
    )
    return [
        each
        if drawn or not each.funding or each.refusal or not each.is_enrolled
        else _refused(each, Conflict(detail, "no_eligible_arm"))
        if each.positions is None
        else each._replace(positions=0)
        for each, drawn in zip(requests, draws, strict=True)
    ]


def _refused(checked: CheckedRequest, error: ArmfulError) -> CheckedRequest:
    """Raises the error, or holds it back if this may be a retry, whose first answer stands."""
    if checked.receipt is None:
        raise error
    return checked._replace(refusal=checked.refusal or error)
