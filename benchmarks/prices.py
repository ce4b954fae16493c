"""What pricing earns and claims, with one price for everyone and with one for each visitor.

    python -m benchmarks.prices daily --runs 20
    python -m benchmarks.prices limit --runs 20
    python -m benchmarks.prices served --items 500 --days 56
    python -m benchmarks.prices catalogues --worlds 3
    python -m benchmarks.prices loss --runs 200

Profits are expected ones, given the prices that were quoted, as shares of the profit at today's
prices. `benchmarks.features` measures the speed of a quote.
"""

import argparse
import contextlib
import csv
import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from armful.bandits.events import Events
from armful.bandits.knowledge import Knowledge
from armful.bandits.pricing.policy import Pricing
from armful.bandits.pricing.report import Z_95
from armful.bandits.problem import Arm, Problem
from armful.bandits.query import Query
from armful.bandits.reporting.lift import measure_lift
from armful.bandits.snapshot import BANK_DRAWS, Snapshot
from armful.cli import shop as commands
from armful.offline.environments.catalogue import Shop
from armful.offline.simulation.runner import play
from benchmarks import load
from tests.faults.rigged import RiggedServer
from tests.support.market import DAY, FACTORS, MONDAY, SALE_DAYS, SAME, Market, Trading

MARKETS = {
    "Curved, too cheap": {"elasticity": 1.5},
    "Curved, with steadier days": {"elasticity": 1.5, "luck": 0.15},
    "Steadier, and more to gain": {"elasticity": 1.25, "luck": 0.15},
    "Curved, too dear": {"elasticity": 3.1},
    "Straight, too cheap": {"elasticity": 1.35, "shape": "straight"},
    "Kinked, too cheap": {"elasticity": 1.05, "shape": "kinked"},
    "Too dear, and half the items short of stock": {"elasticity": 3.1, "cover": 0.8},
    "Curved, priced right": {},
    "Straight, priced right": {"shape": "straight"},
    "Kinked, priced right": {"shape": "kinked"},
}
WEEKS, PROVED_BY, SETTLED_FROM = 10, 8 * 7, 5 * 7

CATALOGUES = {
    "Elasticity 1.2": {"elasticity": 1.2},
    "Elasticity 2.2": {"elasticity": 2.2},
    "Elasticity 3.5": {"elasticity": 3.5},
    "Straight, 1.2": {"elasticity": 1.2, "shape": "straight"},
    "Straight, 2.2": {"elasticity": 2.2, "shape": "straight"},
    "Straight, 3.5": {"elasticity": 3.5, "shape": "straight"},
    "Kinked, 1.2": {"elasticity": 1.2, "shape": "kinked"},
    "Kinked, 2.2": {"elasticity": 2.2, "shape": "kinked"},
    "Flat": {"elasticity": 0, "spread": 0},
    "3.5, and a fifth at 0.5": {"elasticity": 3.5, "odd_share": 0.2, "odd_elasticity": 0.5},
    "1.2, and a fifth at 5": {"elasticity": 1.2, "odd_share": 0.2, "odd_elasticity": 5},
    "3.5, and a fifth at -2": {"elasticity": 3.5, "odd_share": 0.2, "odd_elasticity": -2},
}
PRICES, TODAY, COST = np.array([19, 24, 29, 34, 39, 49.0]), 1, 10
LADDERS = {
    "Today's is best": [0.34, 0.30, 0.19, 0.12, 0.07, 0.03],
    "Today's is best, at a tenth of the sales": [0.034, 0.03, 0.019, 0.012, 0.007, 0.003],
    "Today's is best, and no dearer price sells": [0.30, 0.30, 0, 0, 0, 0],
    "Today's is best, narrowly": [0.42, 0.30, 0.205, 0.16, 0.13, 0.095],
    "29 earns 13% more": [0.34, 0.30, 0.25, 0.17, 0.12, 0.06],
    "34 earns 13% more": [0.34, 0.30, 0.235, 0.198, 0.14, 0.06],
    "19 earns 13% more": [0.527, 0.30, 0.19, 0.12, 0.07, 0.03],
    "29 earns 13% more, at a sixth of the sales": [0.057, 0.05, 0.0417, 0.028, 0.02, 0.01],
}
FIRST_OFFERS = 1_000
FOUND_SHARE = 0.5
"""A price has been found once it gets this share of the offers."""


def season(market):
    """Ten weeks of one price a day, with a look at the lift on every day."""
    trading, first_proof = Trading(market), np.inf
    for day in range(1, 7 * WEEKS + 1):
        trading.trade(1)
        if day < first_proof or day == 7 * WEEKS:
            lift = measure_lift(trading.knowledge, None, 0.05)
            if lift and lift.interval and lift.interval[0] > 0:
                first_proof = min(first_proof, day)
    table, (low, high) = trading.table(), trading.catalogue().gain_interval
    least, most = lift.total_interval
    return (
        market.gain(),
        *trading.gains(slice(SETTLED_FROM, None)),
        trading.gains()[0],
        first_proof,
        low - 1e-9 <= market.gain(table.best().slot) <= high + 1e-9,
        least <= trading.total <= most,
        np.mean(np.abs(table.elasticity - market.elasticities) <= Z_95 * table.standard_error),
        (low + high) / 2 - market.gain(table.best().slot),
    )


def daily(options):
    print(
        "| Demand | Possible gain | Share of it from week 6 | Over ten weeks | Proved by week 8 "
        "| Median day | Intervals held: gain | total | elasticities | Gain claimed, less true |"
        f"\n{'|---' * 10}|"
    )
    for name, settings in MARKETS.items():
        if options.only in name:
            runs = np.array([season(Market(seed, **settings)) for seed in options.seeds])
            possible, earned, best, whole, _, *held, bias = runs.mean(axis=0)
            proofs, can_gain = runs[:, 4], possible > 0.005
            cells = [
                f"{possible:.1%}",
                f"{earned / best:.0%}" if can_gain else "–",
                f"{whole:+.2%}",
            ]
            cells.append(f"{np.mean(proofs <= (PROVED_BY if can_gain else 7 * WEEKS)):.0%}")
            cells.append(f"{np.median(proofs):.0f}" if can_gain else "–")
            cells += [*(f"{share:.0%}" for share in held), f"{bias:+.1%}"]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def after_a_sale_week(market, policy):
    """History has three weeks at the list prices, and then a sale week with every price cut."""
    days = range(SALE_DAYS.stop)
    steps = [np.full(len(market.items), SAME - (day in SALE_DAYS)) for day in days]
    return Trading(market, policy).recall(days, steps)


LIMITED = {
    "Kinked and priced right, after a sale week's history": (
        {"shape": "kinked"},
        after_a_sale_week,
    ),
    "Elasticity 1.2, after a sale week's history": ({"elasticity": 1.2}, after_a_sale_week),
    "Dearer prices hardly sell": ({"shape": "cliff"}, Trading),
    "The same, at 30 units a day": ({"shape": "cliff", "items": 50, "units": 30}, Trading),
}


def limit(options):
    print(f"| Demand | `max_loss` | Day 1 | Week 1 | Its worst run | Four weeks |\n{'|---' * 6}|")
    for name, (settings, start) in LIMITED.items():
        for max_loss in (None, options.max_loss):
            runs = [
                start(Market(seed, **settings), Pricing(max_loss=max_loss)).trade(28)
                for seed in options.seeds
            ]
            day, week, whole = 1 + np.array(
                [[run.gains(slice(days))[0] for run in runs] for days in (1, 7, 28)]
            )
            shares = (f"{x:.1%}" for x in (day.mean(), week.mean(), week.min(), whole.mean()))
            print(f"| {name} | {max_loss or 'none'} | {' | '.join(shares)} |", flush=True)


def served(options):
    """A shop's nights over HTTP, by `armful prices` and `armful sales`, with the clock moved."""
    market = Market(options.seed, 1.5, items=options.items, units=3 * options.items)
    arms = [{"id": str(factor), "factor": factor} for factor in FACTORS.tolist()]
    with TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        listed, quoted, sold = (Path(name, f"{file}.csv") for file in ("list", "prices", "sales"))
        listed.write_text(
            "sku,price,cost\n"
            + "".join("{id},{price},{cost}\n".format(**item) for item in market.items)
        )
        server = RiggedServer(f"sqlite:///{name}/shop.db")
        server.set_skew(MONDAY - time.time())
        api, costs, gained = stack.enter_context(server).api, [], 0.0
        settings = {"control": "1.0", "holdout": 0.2, "period_seconds": DAY}
        api.create(arms, id="shop", policy="pricing", reward={"type": "real"}, **settings)

        def read_report(id):
            """On a busy machine, the server may give up waiting for the fit."""
            while api.get(f"/experiments/{id}/report").status_code == 503:
                time.sleep(1)

        def cost(call, *arguments, **named):
            """The processor time of the server, and that of this process."""
            before = np.array([load.processor_seconds(server.process.pid), time.process_time()])
            with contextlib.redirect_stdout(None):
                call("shop", *arguments, **named)
            return [load.processor_seconds(server.process.pid), time.process_time()] - before

        for day in range(options.days):
            spent = [cost(commands.prices, listed, quoted, url=server.url)]
            prices = [
                float(row["price"]) for row in csv.DictReader(quoted.read_text().splitlines())
            ]
            steps = np.abs((prices / market.listed)[:, None] - FACTORS).argmin(axis=1)
            profits, units = market.profits(day), market.sell(day, steps)
            gained += profits[np.arange(len(steps)), steps].sum() - profits[:, SAME].sum()
            sold.write_text(
                "sku,units\n" + "".join(f"item-{n},{units[n]}\n" for n in units.nonzero()[0])
            )
            server.set_skew(MONDAY + (day + 1) * DAY + 60 - time.time())
            date = datetime.fromtimestamp(MONDAY + day * DAY, UTC)
            spent += [cost(commands.sales, sold, date, url=server.url), cost(read_report)]
            costs.append([*spent, cost(read_report)])
        report, peak = api.report("shop"), load.memory(server.process.pid, "VmHWM")
    print(
        f"Earned beyond the list prices: {gained:,.0f}, where the best gain is {market.gain():.1%}"
    )
    print(f"Lift: {report['lift']}\n{report['lift_verdict']['summary']}")
    print(report["verdict"]["summary"], *(each["detail"] for each in report["warnings"]), sep="\n")
    works = "A list", "A day's sales", "A report straight after", "A later report"
    for work, (theirs, ours) in zip(works, np.max(costs, axis=0), strict=True):
        print(f"{work}: at most {theirs:.2f} s in the server, and {ours:.2f} s in the caller")
    print(f"The server's peak memory: {peak:.0f} MB")


def ladder_chances(policy, problem, sales, margins, offers, rng):
    """Plays one ladder in each run. Yields each block's end, its length and its (R, K) chances."""
    knowledge, step = Knowledge(problem, policy.evidence(problem)), 0
    while step < offers:
        count = min(max(int(policy.staleness * step), 1), offers - step)
        snapshot = Snapshot(policy, knowledge, rng, min(max(count, 32), BANK_DRAWS))
        choice = snapshot.choose(
            Query(count, np.arange(problem.size), values=margins[:, None]), rng
        )
        ones = np.ones(choice.column.shape)
        sold = rng.random(ones.shape) < np.take_along_axis(sales, choice.column, axis=1)
        step += count
        events = Events(choice.column, step * ones, ones, ones, sold * 1.0, ones, choice.side)
        knowledge.learn(events, step)
        yield step, count, choice.distribution[:, 0]


def catalogue_gains(shop, offers, rng, policy=None):
    """Over today's prices: of a ladder for each item, of the pooled policy, and of the truth."""
    factors, items = np.array(shop.factors), np.arange(len(shop.products))
    sales = shop.demand(items[:, None], factors)
    margins = np.array([product.price * factors - product.cost for product in shop.products])
    profits = sales * margins
    today, best = profits[:, shop.factors.index(1)].mean(), profits.max(axis=1).mean()

    arms = tuple(Arm(str(factor), position=factor) for factor in factors)
    ladders = Problem(arms, runs=len(items), clock="steps", priced=True)
    blocks = ladder_chances(Pricing(), ladders, sales, margins, offers, rng)
    apart = sum(count * (chances * profits).sum(axis=1).mean() for _, count, chances in blocks)
    horizon = offers * len(items)
    regret = play(shop, policy or Pricing(), horizon=horizon, runs=1, rng=rng).regret[-1, 0]
    return np.array([apart / offers, best - regret / horizon, best]) / today - 1


def catalogues(options):
    print("| Demand | A ladder for each item | Pooled | Knowing the truth |\n|---|---|---|---|")
    for name, settings in CATALOGUES.items():
        if options.only in name:
            shops = (Shop(items=options.items, world=w, **settings) for w in range(options.worlds))
            gains = [
                catalogue_gains(shop, options.offers, np.random.default_rng([1, shop.world]))
                for shop in shops
            ]
            print(f"| {name} | {' | '.join(f'{gain:+.1%}' for gain in np.mean(gains, axis=0))} |")


def ladder_loss(sales, max_loss, runs, offers, rng):
    """Each run's profit over the first offers and over all, and when it found the best price."""
    arms = tuple(Arm(f"{price:g}", value=price - COST, position=price) for price in PRICES)
    problem = Problem(arms, runs=runs, clock="steps", priced=True, control=TODAY)
    profits = np.array(sales) * problem.values / (sales[TODAY] * problem.values[TODAY])
    blocks = ladder_chances(
        Pricing(max_loss=max_loss), problem, np.array([sales]), problem.values[None], offers, rng
    )
    (first, whole), found = np.zeros((2, runs)), np.full(runs, np.inf)
    for end, count, chances in blocks:
        first += np.clip(FIRST_OFFERS - end + count, 0, count) * (chances @ profits)
        whole += count * (chances @ profits)
        found = np.minimum(found, np.where(chances[:, profits.argmax()] > FOUND_SHARE, end, np.inf))
    return first / FIRST_OFFERS, whole / offers, found


def loss(options):
    print(
        f"| Demand | `max_loss` | First {FIRST_OFFERS:,} offers | The worst run in 20 | "
        f"All {options.horizon:,} | Found by: half the runs | four in five |\n{'|---' * 7}|"
    )
    for name, sales in LADDERS.items():
        for max_loss in (None, options.max_loss):
            rng = np.random.default_rng(0)
            first, whole, found = ladder_loss(sales, max_loss, options.runs, options.horizon, rng)
            times = [f"{at:,.0f}" for at in np.quantile(found, [0.5, 0.8], method="higher")]
            shares = (f"{x:.1%}" for x in (first.mean(), np.quantile(first, 0.05), whole.mean()))
            cells = [name, str(max_loss or "none"), *shares, *(times if "more" in name else "––")]
            print(f"| {' | '.join(cells)} |")
    for name, settings in CATALOGUES.items():
        if "Kinked" in name or "Straight" in name:
            shop = Shop(items=options.items, **settings)
            rounds = shop.rounds(np.arange(100_000), 1, np.random.default_rng(0))
            profits = (rounds.means * rounds.values)[0]
            today, best = profits[:, shop.factors.index(1)].mean(), profits.max(axis=1).mean()
            for max_loss in (None, options.max_loss):
                policy, rng = Pricing(max_loss=max_loss), np.random.default_rng(0)
                regret = play(shop, policy, horizon=FIRST_OFFERS, runs=5, rng=rng).regret[-1].mean()
                first = (best - regret / FIRST_OFFERS) / today
                print(
                    f"| A catalogue: {name} | {max_loss or 'none'} | {first:.1%} | – | – | – | – |"
                )


PARTS = {part.__name__: part for part in (daily, limit, served, catalogues, loss)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--items", type=int, default=300)
    parser.add_argument("--days", type=int, default=56)
    parser.add_argument("--offers", type=int, default=500, help="for each item")
    parser.add_argument("--worlds", type=int, default=3)
    parser.add_argument("--only", default="", help="the catalogues whose name has this")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first market")
    parser.add_argument("--horizon", type=int, default=50_000)
    parser.add_argument("--max-loss", type=float, default=0.05)
    options = parser.parse_args()
    options.seeds = range(options.seed, options.seed + options.runs)
    with threadpool_limits(1):
        PARTS[options.part](options)


if __name__ == "__main__":
    main()
