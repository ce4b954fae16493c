"""What policies add to the report."""

import numpy as np
import pytest

from armful.bandits.policies.registry import parse_policy
from armful.bandits.problem import Arm
from tests.support.events import events, problem, taught


def findings(spec, problem, *batches):
    policy, knowledge = taught(spec, problem, *batches)
    return policy.findings(knowledge)


def ladder(*prices):
    arms = [Arm(str(slot), value=price - 5, position=price) for slot, price in enumerate(prices)]
    return problem(arms, priced=True)


def offers(*rates):
    sold = np.arange(2_000) < 2_000 * np.array(rates)[:, None]
    return events(np.arange(len(rates)).repeat(2_000), 1.0 * sold.ravel())


def test_demand_is_sorted_by_price_and_never_rises():
    demand = findings("pricing", ladder(30, 10, 20), offers(0.3, 0.5, 0.2))["demand"]

    assert [(row["arm"], row["price"]) for row in demand] == [("1", 10), ("2", 20), ("0", 30)]
    assert [row["conversion"] for row in demand] == pytest.approx([0.5, 0.25, 0.25], abs=0.003)
    assert [row["profit"] for row in demand] == pytest.approx([2.5, 3.75, 6.25], rel=0.01)
    assert demand[0]["interval"] == pytest.approx([0.478, 0.522], abs=0.004)


def test_a_price_never_offered_lies_between_its_neighbours():
    low, high = findings("pricing", ladder(10, 30, 20), offers(0.3, 0.2))["demand"][1]["interval"]
    assert 0.17 < low < high < 0.33


def test_arms_of_one_price_share_their_record():
    demand = findings("pricing", ladder(10, 10), offers(0.4, 0.2))["demand"]
    assert [row["conversion"] for row in demand] == pytest.approx([0.3, 0.3], abs=0.003)


def test_the_curve_covers_the_truth_and_finds_its_peak():
    policy = parse_policy({"name": "continuous", "low": -1, "high": 1, "grid_points": 21})
    points, rng = policy.points, np.random.default_rng(0)
    truth, arm = 50 - 20 * (points - 0.3) ** 2, rng.integers(21, size=4_000)
    line = problem([Arm(str(x), position=x) for x in points.tolist()], binary=False)
    found = findings(policy, line, events(arm, rng.normal(truth[arm])))

    low, high = np.array([row["interval"] for row in found["curve"]]).T
    assert ((low < truth) & (truth < high)).mean() > 0.75
    assert (high - low).max() < 1
    assert found["best_point"] in (0.2, 0.3, 0.4)


@pytest.mark.parametrize("name", ["linucb", "lints", "logistic_ts", "kernel_ucb"])
def test_only_the_features_that_matter_are_listed(name):
    rng, count = np.random.default_rng(0), 6_000
    age, noise, arm = rng.uniform(20, 60, count), rng.normal(size=count), np.arange(count) % 2
    country = rng.choice(["FR", "DE", "PE", "JP", "US", "IS"], count, p=[0.199] * 5 + [0.005])
    rate = 0.3 + (arm == 0) * (0.01 * (age - 40) + 0.15 * (country == "FR"))
    rows = [
        {"age": a, "noise": n, "country": c}
        for a, n, c in zip(age.tolist(), noise.tolist(), country.tolist(), strict=True)
    ]
    log = events(arm, 1.0 * (rng.random(count) < rate), context=rows)
    first, second = findings(name, problem(), log)["features"]

    assert [weight["feature"] for weight in first["weights"]][:2] == ["age", "country=FR"]
    assert first["weights"][0]["weight"] == pytest.approx(0.01 * age.std(), abs=0.03)
    assert (first["arm"], second) == ("0", {"arm": "1", "weights": []})


def test_a_shared_model_names_its_crossed_features():
    size, hour = np.random.default_rng(0).normal(size=(2, 500))
    log = events(
        [0] * 500,
        size * hour,
        context=[{"hour": value} for value in hour],
        features=[{"size": value} for value in size],
    )
    [model] = findings({"name": "lints", "shared": True}, problem(binary=False), log)["features"]
    assert (model["arm"], model["weights"][0]["feature"]) == (None, "size × hour")
