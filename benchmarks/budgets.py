"""What budgets earn, how closely they are kept, whether they fake a lift, and what they cost.

    python -m benchmarks.budgets [live] [learning] [pacing] [lift] [cost]

A world has twelve ads, nine of them with daily budgets of 200 to 400 clicks, and four audiences
whose click rates differ about 1%. Traffic is seven times as heavy at its peak as in its trough.
`live` plays worlds through two replicas on Postgres, which learn the rates. The other parts
play more worlds through the same pacing and draws with no database: `learning` with the rates
learned, and `pacing` and `lift` with them known.
"""

import argparse
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
from scipy.optimize import linprog
from threadpoolctl import threadpool_limits

from armful.bandits.budgets import Balances, Budget, Charge, RunningPeriods, Spending
from armful.bandits.calendar import DAY, Calendar
from armful.bandits.comparison.holdout import LiftComparison
from armful.bandits.decision_rules import Contextual
from armful.bandits.events import Call, Events, HoldoutSide
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.thompson import Thompson
from armful.bandits.problem import Problem
from armful.bandits.query import Query
from armful.bandits.reporting.report import outcome_evidence
from armful.bandits.snapshot import Snapshot
from armful.bandits.types import divide
from armful.live.budgets import Terms
from armful.live.runtime.clock import SECOND
from armful.offline.environments.base import numbered
from tests.support.in_process import InProcess
from tests.support.postgres import Postgres, new_database

ADS, BUDGETED, AUDIENCES = 12, 9, 4
STEP = 300
STEPS = DAY // STEP
MIDNIGHT = 20_834 * DAY
DELAYS = {
    "ten minutes, some hours": lambda rng, n: rng.lognormal(np.log(600), 1.5, n),
    "two hours on average": lambda rng, n: rng.exponential(7_200, n),
}
USUAL_DELAY = next(iter(DELAYS.values()))


@dataclass(frozen=True)
class World:
    rates: np.ndarray
    """(audiences, ads)"""
    bids: np.ndarray
    amounts: np.ndarray
    """Infinite for the last ads, which have no budget."""
    traffic: np.ndarray
    """(steps, audiences): the expected calls."""

    @classmethod
    def drawn(cls, seed, calls=200_000):
        rng = np.random.default_rng(seed)
        rates = 0.008 * rng.lognormal(0, 0.3, ADS) * rng.lognormal(0, 0.5, (AUDIENCES, ADS))
        bids = np.r_[rng.uniform(1, 2, BUDGETED), rng.uniform(0.5, 0.8, ADS - BUDGETED)]
        clicks = np.r_[rng.integers(200, 400, BUDGETED), [np.inf] * (ADS - BUDGETED)]
        peaks = np.linspace(0.55, 0.75, AUDIENCES)
        cycle = 1 + 0.75 * np.cos(2 * np.pi * (np.arange(STEPS)[:, None] / STEPS - peaks))
        return cls(rates, bids, bids * clicks, cycle * calls / STEPS / AUDIENCES)

    def best_plan(self, calls):
        """What each ad earns under the best plan in hindsight, for each audience's calls."""
        worth = self.rates * self.bids
        spending = np.hstack([np.diag(row) for row in worth])[:BUDGETED]
        limits = np.vstack([np.kron(np.eye(AUDIENCES), np.ones(ADS)), spending])
        plan = linprog(-worth.ravel(), limits, np.r_[calls, self.amounts[:BUDGETED]]).x
        return (plan.reshape(worth.shape) * worth).sum(axis=0)

    def best_until_spent(self):
        """The revenue of serving the best ad until it is spent, with every rate and click known."""
        worth, spent = self.rates * self.bids, np.zeros(ADS)
        for calls in self.traffic:
            best = np.where(spent < self.amounts, worth, 0).argmax(axis=1)
            np.add.at(spent, best, calls * worth[np.arange(AUDIENCES), best])
        return np.minimum(spent, self.amounts).sum()

    def score(self, shown, spent):
        """For one day: revenue as a share of the best plan's, each budget's share that was spent,
        and whether that plan spends it. Overspending earns nothing."""
        plan, amounts = self.best_plan(shown.sum(axis=1)), self.amounts[:BUDGETED]
        expected = (shown * self.rates * self.bids).sum(axis=0)
        revenue = np.minimum(spent[:BUDGETED], amounts).sum() + expected[BUDGETED:].sum()
        return revenue / plan.sum(), spent[:BUDGETED] / amounts, plan[:BUDGETED] > 0.999 * amounts


def describe(name, worlds, scores):
    """`scores` are by world and day."""
    revenue, spent, can_be = (np.array([[d[at] for d in w] for w in scores]) for at in range(3))
    rival = [w.best_until_spent() / w.best_plan(w.traffic.sum(axis=0)).sum() for w in worlds]
    print(f"{name}: {len(worlds)} worlds, {spent.size:,} days of a budget")
    print(f"  revenue by day: {', '.join(f'{share:.1%}' for share in revenue.mean(axis=0))}")
    print(
        f"  on day 3 at least {revenue[:, 2].min():.1%}; serving the best until spent, all known, "
        f"{np.mean(rival):.1%}, and less than ours in {np.mean(revenue[:, 2] > rival):.0%}"
    )
    print(
        f"  overspent by over 5%: {np.mean(spent > 1.05):.1%} of days, "
        f"{np.mean(spent[:, 0] > 1.05):.1%} of first days, at most {spent.max() - 1:.1%}"
    )
    print(
        f"  of those that can be spent, under 90%: {np.mean(spent[can_be] < 0.9):.1%}, "
        f"median {np.median(spent[can_be]):.1%}, least {spent[can_be].min():.1%}",
        flush=True,
    )


def play_live(world, url, days, policy, rng):
    """Each step goes to either replica, and one of them restarts every noon.

    Under `auto` the audience is context. Otherwise each has an experiment, and they share budgets.
    """
    arms = [{"id": str(ad), "value": bid} for ad, bid in enumerate(world.bids.tolist())]
    arms = [arm | {"budget": arm["id"]} for arm in arms[:BUDGETED]] + arms[BUDGETED:]
    shown, spent, clicks = np.zeros((days, AUDIENCES, ADS)), np.zeros((days, ADS)), {}
    with InProcess(url) as steady, ExitStack() as restarted:
        steady.now, other = MIDNIGHT * SECOND, restarted.enter_context(InProcess(url))
        for ad in range(BUDGETED):
            steady.service.budgets.put(str(ad), Terms(amount=float(world.amounts[ad])))
        ids = [steady.create(arms, policy=policy) for _ in range(AUDIENCES)]
        ids = ids[:1] * AUDIENCES if policy == "auto" else ids
        for step in range(days * STEPS):
            day, moment = divmod(step, STEPS)
            if moment == STEPS // 2:
                restarted.close()
                other = restarted.enter_context(InProcess(url))
            steady.now = other.now = (MIDNIGHT + step * STEP) * SECOND
            live, rewarding = (steady, other) if step % 2 else (other, steady)
            rewarding.reward({"decision_id": id} for id in clicks.pop(step, ()))
            for audience, calls in enumerate(rng.poisson(world.traffic[moment])):
                call = {"context": {"audience": f"a{audience}"}} if policy == "auto" else {}
                answers = live.choose(ids[audience], [call] * calls)
                ads = np.array([int(answer["arm"]) for answer in answers], int)
                np.add.at(shown[day, audience], ads, 1)
                [clicked] = np.nonzero(rng.random(calls) < world.rates[audience, ads])
                for at, delay in zip(clicked, USUAL_DELAY(rng, len(clicked)), strict=True):
                    spent[day, ads[at]] += world.bids[ads[at]] * (delay < DAY - STEP)
                    due = clicks.setdefault(step + 1 + int(delay // STEP), [])
                    due.append(answers[at]["decision_id"])
    return list(map(world.score, shown, spent))


def live(options):
    worlds = [World.drawn(seed) for seed in range(options.worlds)]
    with Postgres() as postgres:
        scores = []
        for seed, world in enumerate(worlds):
            with new_database(postgres.url) as url:
                scores.append(play_live(world, url, 3, options.policy, np.random.default_rng(seed)))
    describe(f"`{options.policy}` on two replicas", worlds, scores)


class Rates:
    """The click rates that the policy goes by, which are the true ones."""

    def __init__(self, worlds):
        self.bank = np.reshape([world.rates for world in worlds], (-1, 1, ADS))

    def score(self, query):
        return self.bank[None]


class LearnedRates(Rates):
    """Draws from what `thompson` knows of each audience, once their clicks have come."""

    def __init__(self, worlds):
        runs = len(worlds) * AUDIENCES
        problem = Problem(numbered(ADS), runs, binary=True, window=DAY, silence_is_zero=True)
        self.knowledge, self.due = Knowledge(problem, Thompson().evidence(problem)), {}
        self.bank = np.ones((runs, 1, ADS))

    def learn(self, now, shown, clicks, delays, rng):
        shown, clicks = (each.sum(axis=1).reshape(-1, ADS) for each in (shown, clicks))
        hit = np.argwhere(clicks).repeat(clicks[clicks > 0], axis=0).tolist()
        for (run, ad), delay in zip(hit, delays(rng, len(hit)).tolist(), strict=True):
            due = self.due.setdefault(now + delay // STEP * STEP, [[] for _ in shown])
            due[run] += [(ad, now, 0, 1, delay)] * (delay < DAY - STEP)
        heard = self.due.pop(now, [[]] * len(shown))
        rows = np.tile([0.0, now, 0, 0, 0], (len(shown), ADS + max(map(len, heard)), 1))
        rows[:, :ADS, 0], rows[:, :ADS, 2] = np.arange(ADS), shown
        for run, own in enumerate(heard):
            rows[run, ADS : ADS + len(own)] = np.reshape(own, (-1, 5))
        ad, made_at, issued, observed, delay = np.moveaxis(rows, 2, 0)
        columns = ad.astype(int), made_at, issued, observed, observed, 1 + 0 * ad, 0 * ad
        self.knowledge.learn(Events(*columns, delay=delay), now + STEP)
        self.bank = Thompson().decision_rule(self.knowledge, rng, 32).bank


def expected_calls(snapshot, purses, rates, bids, calls):
    """(sides, worlds, audiences, ads): how `calls` (sides, worlds, audiences) are shared out.

    Each is allowed for as it is drawn, as the server does, so a purse may empty among them.
    """
    paces, left = (each.reshape(2, -1, ADS).copy() for each in (purses.paces, purses.left))
    costs, values = purses.costs.reshape(-1, ADS) * bids, bids.repeat(AUDIENCES, axis=0)
    shown, rest = np.zeros((2, *rates.shape)), np.ones((2, len(rates), 1))
    while rest.any():
        own = paces.repeat(AUDIENCES, axis=1)
        baseline = (rates.reshape(-1, ADS) * values * own[1]).argmax(axis=1)
        query = Query(len(values), np.arange(ADS), None, values[None], baseline=baseline, paces=own)
        sides = [replace(query, held=np.full(len(values), held)) for held in (0, 1)]
        served = np.reshape(list(map(snapshot.distribution, sides)), shown.shape) * calls[..., None]
        lasts = divide(left, served.sum(axis=2) * costs, otherwise=np.inf)
        part = np.minimum(lasts.min(axis=2, keepdims=True), rest)
        shown, rest = shown + served * part[..., None], rest - part
        left -= served.sum(axis=2) * costs * part
        paces[lasts <= part] = 0
    return shown


def play(worlds, days, holdout, delays, rng, scorer, is_split=True, is_paced=True):
    """Yields each step's time, `Purses`, and (worlds, sides, audiences, ads) calls and clicks.

    The holdout gets the best ad that has money left. All the worlds are played as one experiment.
    """
    rates, bids, amounts, traffic = map(
        np.array, zip(*(vars(w).values() for w in worlds), strict=True)
    )
    budgets = {
        key: Budget(key, amount, Calendar(DAY)) for key, amount in enumerate(amounts.ravel(), 1)
    }
    problem = Problem(numbered(ADS), holdout=0.5)
    snapshot = Snapshot(Thompson(), Knowledge(problem, Thompson().evidence(problem)), rng)
    snapshot.rule, snapshot.floor = (
        Contextual(scorer),
        Thompson().floor * (type(scorer) is not Rates),
    )
    shares, spending, due = np.array([1 - holdout, holdout]), Spending(), {}
    sides = [(HoldoutSide.POLICY, 1 - holdout), (HoldoutSide.HOLDOUT, holdout)]
    sides = sides if 0 < holdout < 1 and is_split else [(HoldoutSide.NEITHER, 1)] * 2
    periods = RunningPeriods([*budgets.values()], MIDNIGHT)
    for step in range(days * STEPS):
        now = MIDNIGHT + step * STEP
        spending.add(due.pop(step, []), budgets, now)
        periods = periods if periods.hold(now) else RunningPeriods([*budgets.values()], now)
        purses = Balances(spending, periods, now).purses(1, holdout * is_split)
        purses.paces = purses.paces if is_paced else np.sign(purses.paces)
        calls = traffic[:, step % STEPS] * shares[:, None, None]
        shown = rng.poisson(expected_calls(snapshot, purses, rates, bids, calls)).swapaxes(0, 1)
        clicks = rng.binomial(shown, rates[:, None])
        yield now, purses, shown, clicks

        def charge(world, side, ad, delay, calls, hits, time=now):
            money = calls * bids[world, ad], hits * bids[world, ad]
            return Charge(world * ADS + ad + 1, 1, *sides[side], time, delay, calls, hits, *money)

        calls, hits = shown.sum(axis=2), clicks.sum(axis=2)
        spending.add([charge(*at, 0, calls[*at], 0) for at in np.argwhere(calls)], budgets, now)
        hit = np.argwhere(hits).repeat(hits[hits > 0], axis=0).tolist()
        for at, delay in zip(hit, delays(rng, len(hit)).tolist(), strict=True):
            due.setdefault(step + 1 + int(delay // STEP), []).append(charge(*at, delay, 0, 1))


def scores_of(worlds, holdout, delays, scorer, is_paced=True, days=3):
    totals, rng = np.zeros((2, len(worlds), days, AUDIENCES, ADS)), np.random.default_rng(0)
    for now, _, *counts in play(worlds, days, holdout, delays, rng, scorer, is_paced=is_paced):
        totals[:, :, (now - MIDNIGHT) // DAY] += np.sum(counts, axis=2)
        if isinstance(scorer, LearnedRates):
            scorer.learn(now, *counts, delays, rng)
    return [
        list(map(world.score, shown, clicks.sum(axis=1) * world.bids))
        for world, shown, clicks in zip(worlds, *totals, strict=True)
    ]


def learning(options):
    worlds = [World.drawn(seed) for seed in range(100, 100 + options.runs // 5)]
    for name, is_paced in (("paced", True), ("the best ad until it is spent", False)):
        scores = scores_of(worlds, 0, USUAL_DELAY, LearnedRates(worlds), is_paced)
        describe(f"Learned rates, {name}", worlds, scores)


def pacing(options):
    worlds = [World.drawn(seed) for seed in range(100, 100 + options.runs // 5)]
    for (name, delays), holdout in product(DELAYS.items(), (0, 1)):
        scores = scores_of(worlds, holdout, delays, Rates(worlds))
        describe(f"Known rates, clicks after {name}, holdout {holdout}", worlds, scores)


def level_world(seed, has_house_ads):
    """All audiences are alike and every budget can be spent, so any order earns the same."""
    world = World.drawn(seed, calls=400_000)
    rates = np.random.default_rng(seed).uniform(0.008, 0.02, ADS)
    rates[BUDGETED:] = 0.005
    amounts = np.where(has_house_ads | np.isfinite(world.amounts), world.amounts, 0)
    return replace(world, rates=np.tile(rates, (AUDIENCES, 1)), amounts=amounts)


def false_lifts(worlds, days, holdout, is_split):
    """The share of worlds in which a lift is ever proved, looking each hour, and the mean lift."""
    problem = Problem(
        numbered(1), len(worlds), binary=True, window=3_600, silence_is_zero=True, holdout=holdout
    )
    knowledge, rng = Knowledge(problem, outcome_evidence(problem)), np.random.default_rng(0)
    bids, proved = np.array([world.bids for world in worlds]), np.zeros(len(worlds), bool)
    earned, ones = np.zeros(2), np.ones((len(worlds), 2 * ADS))
    for now, purses, shown, clicks in play(
        worlds, days, holdout, USUAL_DELAY, rng, Rates(worlds), is_split
    ):
        has_nothing = ~purses.paces.reshape(2, -1, ADS).any(axis=2)
        waits = purses.waits.reshape(-1, ADS).max(axis=1, keepdims=True)
        events = Events(
            arm=0 * ones.astype(int),
            time=now * ones,
            issued=shown.sum(axis=2).reshape(ones.shape),
            observed=clicks.sum(axis=2).reshape(ones.shape),
            reward=ones,
            probability=ones,
            side=np.repeat([HoldoutSide.POLICY, HoldoutSide.HOLDOUT], ADS) * ones.astype(int),
            value=np.tile(bids, 2),
            call=Call.UNOPPOSED.value * has_nothing[::-1].T.repeat(ADS, axis=1),
            holdout=holdout * ones,
            compared_at=np.where(waits > 0, waits, np.nan) * ones,
        )
        knowledge.learn(events, now)
        earned += (clicks.sum(axis=2) * bids[:, None]).sum(axis=(0, 2)) / [1 - holdout, holdout]
        if now % 3_600 == 0:
            proved |= LiftComparison.of_today(knowledge, 0.95).lift.is_proved(0.05)
    return proved.mean(), earned[0] / earned[1] - 1


def lift(options, days=5):
    print("| World | Holdout | Falsely proved | Mean lift |\n|---|---|---|---|")
    for name, has_house_ads, holdout, is_split in [
        ("with ads that have no budget", True, 0.1, True),
        ("with ads that have no budget", True, 0.5, True),
        ("every ad has a budget", False, 0.1, True),
        ("one purse for both sides", True, 0.5, False),
    ]:
        worlds = [level_world(seed, has_house_ads) for seed in range(options.runs)]
        share, mean = false_lifts(worlds, days, holdout, is_split)
        print(f"| {name} | {holdout:.0%} | {share:.0%} | {mean:+.1%} |", flush=True)


def cost(options, rounds=15, calls=200):
    """Processor time, with all that follows a choose. The two kinds of call take turns."""
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as folder, InProcess(f"sqlite:///{folder}/armful.db") as service:
        for ad in range(1_000):
            service.service.budgets.put(str(ad), Terms(amount=1_000))
        arms, seconds = list(map(str, range(1_000))), np.zeros((rounds, 2))
        ids = [service.create(arms, policy=options.policy) for _ in range(2)]
        everything = [{"candidates": [{"id": ad, "budget": ad}]} for ad in arms]
        service.pay(service.choose(ids[1], everything), [1] * 1_000)
        service.pay(service.choose(ids[0], [{"candidates": [ad]} for ad in arms]), [1] * 1_000)
        for turn, has_budgets in np.ndindex(rounds, 2):
            offers = [
                [
                    {"id": ad, "value": 1 + int(ad) / 1_000}
                    | ({"budget": ad} if has_budgets else {})
                    for ad in rng.choice(arms, 100, replace=False).tolist()
                ]
                for _ in range(calls)
            ]
            started = time.process_time()
            for candidates in offers:
                service.choose(ids[has_budgets], [{"candidates": candidates}])
            seconds[turn, has_budgets] = (time.process_time() - started) / calls
    plain, paced = np.median(seconds, axis=0) * 1_000
    ratio = np.median(seconds[:, 1] / seconds[:, 0])
    print(f"A choose takes {plain:.2f} ms, and {paced:.2f} ms with budgets: {ratio:.2f} times")


def main():
    parts = {part.__name__: part for part in (live, learning, pacing, lift, cost)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--policy", default="thompson", help="for `live` and `cost`")
    parser.add_argument("--worlds", type=int, default=4, help="for `live`")
    parser.add_argument(
        "--runs", type=int, default=100, help="for `lift`; `learning` and `pacing` have a fifth"
    )
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
