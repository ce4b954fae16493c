"""The demand model of a catalogue, in markets whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import nbinom

from armful import limits
from armful.bandits.knowledge import Knowledge
from armful.bandits.pricing.likelihood import _at_least
from armful.bandits.pricing.policy import Pricing
from armful.bandits.pricing.records import CELL_BITS, SalesSum
from armful.bandits.pricing.report import describe_catalogue
from armful.bandits.pricing.sales import Sales
from armful.storage import upgrades
from benchmarks.prices import after_a_sale_week
from tests.support.market import DAY, MONDAY, SAME, Market, Trading


def holds(interval, truth, widened=1.5):
    """Whether the truth is within about three standard errors."""
    return abs(truth - np.mean(interval)) <= widened * np.ptp(interval) / 2


@pytest.mark.slow
def test_eight_weeks_of_daily_prices_earn_most_of_the_gain_and_claim_no_more():
    trading = Trading(market := Market(0, elasticity=1.5, items=200)).trade(56)
    catalogue, table = trading.catalogue(), trading.table()
    earned, possible = trading.gains(slice(35, None))
    assert earned > 0.7 * possible > 0.04
    assert holds(catalogue.gain_interval, market.gain(table.best().slot))
    assert np.ptp(catalogue.gain_interval) < 0.08
    assert holds(catalogue.interval, market.elasticities.mean())
    assert (
        np.mean(np.abs(table.elasticity - market.elasticities) < 1.96 * table.standard_error) > 0.93
    )


def test_no_price_is_cut_only_to_sell_out_sooner():
    trading = Trading(market := Market(0, elasticity=3.5, cover=0.5, items=100)).trade(21)
    steps, is_short = trading.table().best().slot, market.stock < 0.6 * market.rates[:, SAME]
    assert is_short.sum() > 20 and (steps[is_short] > SAME).all()
    assert np.mean(steps[np.isinf(market.stock)] < SAME) > 0.8
    assert holds(trading.catalogue().gain_interval, market.gain(steps))
    assert holds(trading.catalogue().interval, market.elasticities.mean())


def test_the_demand_behind_a_sell_out_is_that_of_the_negative_binomials_tail():
    units, stocks = np.arange(2_000), np.array([1, 2, 30, 90])
    chances = nbinom.pmf(units, 20 / 3, 1 / 4) * (units >= stocks[:, None])  # mean 20, variance 80
    first, second = (chances @ units**power / chances.sum(axis=1) for power in (1, 2))
    found = _at_least(stocks, np.full(4, 20.0), np.full(4, 4.0))
    np.testing.assert_allclose(found, [first, second - first**2], rtol=1e-6)


def test_an_item_with_no_stock_keeps_its_price_and_teaches_nothing():
    market = Market(0, elasticity=1, items=30)
    market.stock[0] = market.items[0]["stock"] = 0
    trading = Trading(market).trade(10)
    assert trading.table().best().slot[0] == SAME
    assert trading.knowledge[Sales].runs[0].by_item(SalesSum.OUTCOMES)[:2].tolist() == [0, 10]


def test_a_sale_week_in_history_is_not_taken_for_the_price():
    trading = after_a_sale_week(Market(0, elasticity=1.2, items=100), Pricing(max_loss=0.05))
    low, high = trading.catalogue().interval
    assert low < 1.2 and high - low > 4
    assert trading.catalogue().gain_interval[0] < -0.05
    assert trading.trade(1).gains()[0] > -0.05
    assert trading.trade(13).gains(slice(7, None))[0] > 0.03


@pytest.mark.parametrize("elasticity", [0.5, 4])
def test_history_teaches_where_prices_differed_between_items_on_the_same_days(elasticity):
    market, days = Market(0, elasticity, items=100), range(90)
    # Cuts are far more common in the sale week, and the days are too many to be kept apart.
    shares = [0.8 if market.busyness(day) > 1.5 else 0.1 for day in days]
    steps = [market.rng.choice(3, 100, p=[share, 0.9 - share, 0.1]) for share in shares]
    interval = Trading(market).recall(days, steps).catalogue().interval
    assert holds(interval, market.elasticities.mean()) and np.ptp(interval) < 1


def test_max_loss_holds_where_dearer_prices_hardly_sell():
    def first_days(max_loss):
        markets = (Market(seed, shape="cliff", items=50, units=100) for seed in range(5))
        runs = [Trading(market, Pricing(max_loss=max_loss)).trade(4) for market in markets]
        return 1 + np.mean([run.gains()[0] for run in runs])

    assert first_days(None) < 0.95 < first_days(0.05)


@pytest.mark.slow
def test_exploring_costs_little_where_prices_are_right():
    assert Trading(Market(0, shape="kinked", items=100)).trade(35).gains()[0] > -0.015


@pytest.mark.parametrize(("gain", "moves"), [(0.004, False), (0.03, True)])
def test_a_price_is_not_changed_for_a_gain_too_small_to_matter(gain, moves):
    market = Market(0, items=20, units=1e8, luck=1e-3)
    market.rates = market.rates[:, [SAME]] * market.margins[:, [SAME]] / market.margins
    market.rates *= [0.95, 1, 1 + gain]
    steps = [market.rng.integers(3, size=20) for _ in range(60)]
    trading = Trading(market).recall(range(60), steps)
    assert (trading.table().best().slot == SAME + moves).all()
    assert trading.trade(3).gains()[0] == pytest.approx(gain * moves, abs=0.002)


def test_merged_periods_keep_their_sums_and_take_late_sales_and_voids(monkeypatch):
    monkeypatch.setattr(limits, "CATALOGUE_RECORDS", 600)
    trading = Trading(market := Market(0, elasticity=1, items=100))
    steps = np.full(100, SAME)
    first = trading.offers(0, steps)
    trading.knowledge.learn(first := replace(first, period=first.time - 60), MONDAY)
    trading.trade(28)
    records, before = trading.knowledge[Sales].runs[0], trading.catalogue()
    assert len(records.keys) <= 600 and (before.offers, before.forgotten) == (2_900, 0)
    assert holds(before.interval, market.elasticities.mean())
    # An offer of the sale week counts for more than one of the week before.
    assert records.scales[22] / records.scales[15] == pytest.approx(1.8, rel=0.25)

    late = replace(first, issued=0 * first.issued, observed=first.issued, reward=2 * first.issued)
    trading.knowledge.learn(late, MONDAY + 28 * DAY)
    assert trading.catalogue().sales == before.sales + 200
    trading.knowledge.learn(replace(late, issued=-first.issued, observed=-first.issued), 0)
    assert (trading.catalogue().offers, trading.catalogue().sales) == (2_800, before.sales)


@pytest.mark.parametrize("seed", range(3))
def test_absurd_quantities_stop_no_pricing(seed):
    market = Market(seed, items=5)
    market.items[0]["stock"] = 5
    market.sell = lambda day, steps: market.rng.choice([0, 1e-6, 5, 1e6, 1e11], len(steps))
    assert np.isfinite(Trading(market).trade(5).catalogue().interval).all()


def test_an_archive_from_before_periods_keeps_what_it_taught():
    problem = replace(Trading(market := Market(0, items=20)).knowledge.problem, calendar=None)
    old, new = (Knowledge(problem, [Sales(problem)]) for _ in range(2))
    for step, units in enumerate((600, 400, 280)):
        offers = Trading(market).offers(0, np.full(20, step))
        sold = replace(offers, issued=0 * offers.issued, observed=units * offers.issued)
        old.learn(replace(offers, issued=1e4 * offers.issued), MONDAY)
        old.learn(replace(sold, reward=offers.issued), MONDAY)
    arrays = {n: a for n, a in old.dump().items() if not n.endswith(("periods", "homes", "scales"))}
    arrays["sales.0.keys"] = arrays["sales.0.keys"] & CELL_BITS
    arrays["sales.0.sums"] = arrays["sales.0.sums"][:, : SalesSum.SOLD_OUT]
    arrays["sales.0.items.listings"] = arrays["sales.0.items.listings"][:, :4]
    del arrays["format"]
    new.restore(upgrades.state(arrays, problem))
    before, after = (describe_catalogue(Pricing(), each) for each in (old, new))
    assert (after.offers, after.sales) == (before.offers, before.sales)
    assert (after.elasticity, after.gain) == pytest.approx((before.elasticity, before.gain), 0.01)
    assert after.elasticity > 3.5
