"""Finds the most profitable price for one product. See docs/guides/pricing.md."""

import os
import random
import secrets
import time
from collections import Counter

import armful

PRICES = [19, 24, 29, 34, 39, 49]
TODAYS_PRICE = 24
FIRST_COST, LATER_COST = 10, 18
DAYS, CUSTOMERS_A_DAY = 20, 500
WINDOW_SECONDS = 3
"""For purchases and refunds. A real shop would allow weeks."""

# The simulated market, which armful does not see.
SHARE_WHO_WOULD_PAY = {19: 0.34, 24: 0.30, 29: 0.27, 34: 0.24, 39: 0.17, 49: 0.06}
REFUND_RATE = 0.05


def highest_price_of_a_customer():
    draw = random.random()
    return max((price for price in PRICES if draw < SHARE_WHO_WOULD_PAY[price]), default=0)


def past_sales():
    """One row for each offer, sold or not: mostly today's price, and short runs of the others."""
    offers = [TODAYS_PRICE] * 1_000 + PRICES * 100
    rows = (f"{price},{int(price <= highest_price_of_a_customer())}\n" for price in offers)
    return ("arm,reward\n" + "".join(rows)).encode()


def set_up(client, shop):
    client.create_experiment(
        shop,
        [{"id": price, "price": price, "cost": FIRST_COST} for price in PRICES],
        policy="pricing",
        reward={"aggregate": "last", "window_seconds": WINDOW_SECONDS},
        sticky=True,
        control=TODAYS_PRICE,
        holdout=0.2,
    )
    print(f"Experiment: {shop}")
    print(f"Imported {client.import_log(shop, past_sales()):,} past offers.")


def price_the_exploring(client, shop):
    policies = {
        "exploring with `pricing`": "pricing",
        "testing all prices evenly": "uniform",
        "keeping today's price": {"name": "fixed", "arm": TODAYS_PRICE},
    }
    simulation = client.simulate(shop, policies=list(policies.values()), horizon=2_000, runs=10)
    print(f"\nProfit lost over {simulation.horizon:,} customers, against knowing the best price:")
    for name, result in zip(policies, simulation.results, strict=True):
        print(f"  {name:<26} {result.regret.mean:>6,.0f}")


def serve_one_customer(client, shop):
    quotes = [client.choose(shop, subject="customer-0").price for _ in range(3)]
    print(f"\nOne customer looks three times, and sees {', '.join(f'{q:g}' for q in quotes)}.")
    bought = client.reward_subject(shop, "customer-0", 1)
    refunded = client.reward_subject(shop, "customer-0", 0)
    print(f"The purchase counts as {bought.reward}, and after a refund as {refunded.reward}.")


def trade_for_a_day(client, shop, day, cost):
    """The day's profit, and what the same customers would have left at today's price."""
    customers = [{"subject": f"customer-{day}-{number}"} for number in range(CUSTOMERS_A_DAY)]
    purchases, refunds, books = [], [], Counter()
    for quote in client.choose_batch(shop, customers):
        limit, keeps_it = highest_price_of_a_customer(), random.random() > REFUND_RATE
        if quote.price <= limit:
            purchases.append({"decision_id": quote.decision_id, "reward": 1})
            if keeps_it:
                books["profit"] += quote.price - cost
            else:
                refunds.append({"decision_id": quote.decision_id, "reward": 0})
        if keeps_it and limit >= TODAYS_PRICE:
            books["at today's price"] += TODAYS_PRICE - cost
    client.reward_batch(purchases + refunds)
    return books


def settled_report(client, shop):
    """Lift counts a sale once it can no longer be refunded."""
    time.sleep(WINDOW_SECONDS)
    return client.report(shop)


def show(report):
    print(f"\n{'Price':>5} {'Sells':>6} {'Profit an offer':>16} {'Traffic now':>12}")
    shares = {arm.id: arm.allocation for arm in report.arms}
    for step in report.demand:
        share = shares[step.arm]
        print(f"{step.price:>5g} {step.conversion:>6.0%} {step.profit:>16.2f} {share:>12.0%}")
    if report.lift and report.lift.interval:
        low, high = report.lift.interval
        print(
            f"\nAt the present cost, the holdout shows a lift of {report.lift.value:.2f} "
            f"a customer (from {low:.2f} to {high:.2f})."
        )


def main():
    url = os.environ.get("ARMFUL_URL", "http://127.0.0.1:8000")
    shop, books, cost = f"pricing-{secrets.token_hex(3)}", Counter(), FIRST_COST
    with armful.Client(url, os.environ.get("ARMFUL_ADMIN_KEY"), deadline=60) as client:
        set_up(client, shop)
        price_the_exploring(client, shop)
        serve_one_customer(client, shop)
        for day in range(DAYS):
            if day == DAYS // 2:
                cost = LATER_COST
                for price in PRICES:
                    client.update_arm(shop, price, cost=cost)
                print(f"Halfway, the cost rises from {FIRST_COST} to {cost}.")
            books.update(trade_for_a_day(client, shop, day, cost))
        show(settled_report(client, shop))

    profit, baseline = books["profit"], books["at today's price"]
    print(f"{DAYS * CUSTOMERS_A_DAY:,} customers left a profit of {profit:,.0f}.")
    print(f"Gain over today's price: {profit - baseline:+,.0f} on {baseline:,.0f}")


if __name__ == "__main__":
    main()
