"""No quote breaks a limit, whatever else is set."""

import random

import pytest

from armful.bandits.pricing import model, sales
from armful.errors import Invalid
from tests.support.in_process import InProcess

FACTORS = (0.7, 0.9, 1, 1.08, 1.15, 1.6)
NEARLY = 1 + 1e-9


@pytest.mark.slow
def test_no_quote_is_outside_any_limit(sqlite_url):
    quoted = refused = 0
    with InProcess(sqlite_url) as armful:
        for seed in range(40):
            for item, limits, decision in quotes(armful, random.Random(seed)):
                if decision is None or "warning" in decision:
                    own = decision and (decision["price"], decision["enrolled"])
                    assert own in (None, (item["price"], False)), seed
                    refused += 1
                    continue
                price, quoted = decision["price"], quoted + 1
                assert (item.get("min_price") or 0) <= price <= (item.get("max_price") or 1e9), seed
                if limits["min_margin"] is not None:
                    assert item["cost"] <= price * (1 - limits["min_margin"]) * NEARLY, seed
                if not limits["sticky"]:  # an ending leaves it nearest to its own arm's price
                    nearest = min(FACTORS, key=lambda factor: abs(item["price"] * factor - price))
                    assert str(nearest) == decision["arm"], seed
                if limits["max_step"] and item["is_new"]:
                    assert abs(price / item["price"] - 1) <= limits["max_step"] * NEARLY, seed
    assert quoted > 400 and refused > 20


def quotes(armful, rng):
    """Of one experiment, on a ladder or for a catalogue, while costs, pins and the holdout move."""
    pick, is_catalogue = rng.choice, rng.random() < 0.6
    limits = {
        "min_margin": pick([None, 0, 0.3]),
        "max_step": pick([None, 0.1, 0.5]),
        "max_loss": pick([None, 0.05]),
        "ending": pick([None, 0.99, 0.5]),
    }
    arms = [
        {"id": str(f)} | ({"factor": f} if is_catalogue else {"price": 20 * f, "cost": 10})
        for f in FACTORS
    ]
    policy = {"name": "pricing", "floor": pick([0, 0.01, 1]), **limits}
    fields = {
        "sticky": rng.random() < 0.5,
        "holdout": pick([0, 0.5, 1]),
        "traffic": pick([1, 1, 0.5]),
    }
    limits["sticky"] = fields["sticky"]
    id = armful.create(arms, policy=policy, control="1", overrides={"s0": "0.7"}, **fields)
    item, seen = {"price": 20, "cost": 10}, set()
    for step in range(18):
        if step % 6 == 5:
            armful.patch(id, pinned_arm=pick([None, "0.7", "1.6"]))
            if not is_catalogue:
                item["cost"] = pick([5, 15, 19])
                for arm in arms:
                    armful.patch_arm(id, arm["id"], cost=item["cost"])
        call = {"subject": f"s{rng.randrange(4)}"}
        if is_catalogue:
            price = pick([4.99, 20, 21.5])
            call["item"] = item = {
                "id": pick("xy"),
                "price": price,
                "cost": price * pick([0.2, 0.75, 1.3]),
            }
            item |= {
                "min_price": pick([None, None, price * 0.95]),
                "max_price": pick([None, price * 1.1]),
            }
        if rng.random() < 0.2:
            call["candidates"] = [arm["id"] for arm in rng.sample(arms, 3)]
        try:
            [decision] = armful.choose(id, [call])
        except Invalid as refusal:
            assert refusal.code in ("no_allowed_price", "baseline_required"), refusal
            assert refusal.code != "no_allowed_price" or not is_catalogue, refusal
            decision = None
        # No arm gets enough offers here for `max_step` to move on from it.
        yield item | {"is_new": item.get("id") not in seen or not is_catalogue}, limits, decision
        seen.add(item.get("id"))


def test_replicas_that_know_of_different_steps_quote_one_price_in_a_period(postgres_url):
    steps = [{"id": str(factor), "factor": factor} for factor in (1, 1.1, 1.2)]
    policy = {"name": "pricing", "max_step": 0.1, "ending": 0.99, "floor": 1}
    calls = [{"item": {"id": str(n), "price": 21.5 + n / 10, "cost": 5}} for n in range(200)]
    with InProcess(postgres_url) as ahead, InProcess(postgres_url) as behind:
        settings = {"control": "1", "period_seconds": 86_400, "reward": {"type": "real"}}
        id = ahead.create(steps, policy=policy, **settings)
        first = ahead.choose(id, calls)
        factors = [
            own["price"] / call["item"]["price"] for own, call in zip(first, calls, strict=True)
        ]
        assert 1.05 < max(factors) <= 1.1 * NEARLY
        behind.choose(id, calls[:1])
        ahead.pay(first, [3] * len(first))
        for replica in (ahead, behind):
            replica.wait(86_400)
        ahead.report(id)
        second = ahead.choose(id, calls)
        assert "1.2" in {own["arm"] for own in second}
        assert [own["price"] for own in behind.choose(id, calls)] == [
            own["price"] for own in second
        ]


def test_reports_on_a_large_catalogue_share_one_fit_until_there_is_a_sale(sqlite_url, monkeypatch):
    fits, fit = [], model.fit_curves
    monkeypatch.setattr(model, "fit_curves", lambda *inputs: fits.append(1) or fit(*inputs))
    monkeypatch.setattr(sales, "SLOW_RECORDS", 100)
    arms = [{"id": str(factor), "factor": factor} for factor in (0.9, 1, 1.1)]
    items = [{"item": {"id": f"item-{n}", "price": 40, "cost": 22}} for n in range(200)]
    with InProcess(sqlite_url) as armful:
        id = armful.create(arms, policy="pricing", period_seconds=86_400, reward={"type": "real"})
        quotes = armful.choose(id, items)
        armful.pay(quotes[:150], [2] * 150)
        first, count = armful.report(id).catalogue, len(fits)
        assert (armful.report(id).catalogue, len(fits)) == (first, count)
        armful.pay(quotes[-1:], [9])
        assert armful.report(id).catalogue.elasticity != first.elasticity
