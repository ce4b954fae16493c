import numpy as np
import pytest

from armful.bandits.problem import Arm
from armful.errors import Invalid
from armful.offline.fitting.simulate import simulate_fitted
from armful.offline.logs.row import LoggedRow
from armful.offline.simulation.compare import SimulationRequest, SimulationSettings, simulate
from tests.support.events import problem

EACH = 500


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit_environment(problem, rows, policy="uniform"):
    settings = SimulationSettings(policies=[policy], horizon=1, runs=1)
    return simulate_fitted(problem, rows, settings).environment


def log(**rewards):
    return [LoggedRow(arm, float(reward)) for arm, own in rewards.items() for reward in own]


def named(*ids, **fields):
    return problem([Arm(id) for id in ids], **fields)


def test_clicks_fit_their_rates_with_silence_as_zero():
    rows = log(a=[1] * 100, b=[1] * 300) + [LoggedRow(arm, None) for arm in "a" * 900 + "b" * 700]
    fitted = fit_environment(named("a", "b"), rows)
    assert fitted.type == "bernoulli"
    assert fitted.means == pytest.approx([0.1, 0.3], abs=1e-3)


@pytest.mark.parametrize("kind", ["gaussian", "lognormal", "poisson"])
def test_amounts_fit_the_kind_of_noise_that_made_them(rng, kind):
    draw = {
        "gaussian": lambda mean: rng.normal(mean, 2, EACH),
        "lognormal": lambda mean: mean * rng.lognormal(-0.125, 0.5, EACH),
        "poisson": lambda mean: rng.poisson(mean, EACH),
    }[kind]
    fitted = fit_environment(named("a", "b", binary=False), log(a=draw(2), b=draw(4)))
    assert fitted.type == kind
    assert fitted.means == pytest.approx([2, 4], abs=4 * 2.2 / np.sqrt(EACH))


def test_prices_fit_a_ladder():
    world = problem([Arm("a", value=3, position=5), Arm("b", value=7, position=9)], priced=True)
    fitted = fit_environment(world, log(a=[1, 0] * 50, b=[1, 0, 0, 0] * 25))
    assert (fitted.type, fitted.prices, fitted.cost) == ("pricing", [5, 9], 2)
    assert fitted.conversion == pytest.approx([0.5, 0.25], abs=0.01)


def test_an_untried_high_price_sells_no_better_than_the_one_below_it():
    arms = [Arm(str(price), value=price, position=price) for price in (49, 19, 29)]
    rows = log(**{"19": [1, 0] * 50, "29": [1] * 5 + [0] * 95})
    untried, _, below = fit_environment(problem(arms, priced=True), rows).conversion
    assert untried <= below < 0.06


def test_points_fit_a_curve(rng):
    x = np.linspace(0, 1, 51)
    world = problem([Arm(f"{point}", position=point) for point in x.tolist()], binary=False)
    rewards = {f"{point}": rng.normal(-abs(point - 0.3), 0.1, 20) for point in x.tolist()}
    fitted = fit_environment(world, log(**rewards))
    assert fitted.x[np.argmax(fitted.y)] == pytest.approx(0.3, abs=0.05)
    assert fitted.sigma == pytest.approx(0.1, rel=0.1)


def test_duels_fit_preferences_from_both_sides():
    rows = [LoggedRow("a", 1, opponent="b")] * 50 + [LoggedRow("b", 0, opponent="a")] * 29
    rows += [LoggedRow("b", 1, opponent="a")] * 19
    fitted = fit_environment(named("a", "b", silence_is_zero=False), rows, "condorcet")
    assert fitted.preferences == [[0.5, 0.8], [0.2, 0.5]]


@pytest.mark.parametrize("whole_rows", [True, False])
def test_measurements_fit_groups_of_equal_rows(rng, whole_rows):
    rows = []
    for arm, centre in zip("abcd" * 30, [0, 2, 0, 2] * 30, strict=True):
        entries = rng.normal(centre, 1, 3).tolist()
        single = [LoggedRow(arm, entry, feature=index) for index, entry in enumerate(entries)]
        rows += [LoggedRow(arm, None, observation=entries)] if whole_rows else single
    policy = {"name": "cluster_rows", "groups": 2, "features": 3}
    fitted = fit_environment(named(*"abcd", binary=False, silence_is_zero=False), rows, policy)
    a, b, c, d = fitted.matrix
    assert a == c != b == d
    assert fitted.sigma == pytest.approx(1, abs=4 / np.sqrt(2 * 360))


def visits(rng, rate):
    pairs = zip(rng.choice(["a", "b"], 1_000).tolist(), rng.random(1_000) < 0.5, strict=True)
    return [
        LoggedRow(arm, float(rng.random() < rate(arm, mobile)), context={"mobile": bool(mobile)})
        for arm, mobile in pairs
    ]


def test_context_is_fitted_only_where_it_matters(rng):
    assert fit_environment(named("a", "b"), visits(rng, lambda *_: 0.5)).type == "bernoulli"
    rows = visits(rng, lambda arm, mobile: 0.8 if (arm == "a") == mobile else 0.2)
    settings = SimulationSettings(policies=["linucb", "uniform"], horizon=300, runs=5)
    answer = simulate_fitted(named("a", "b"), rows, settings)
    assert answer.environment.type == "population"
    assert answer.results[0].mean_reward > 0.7 > 0.56 > answer.results[1].mean_reward
    again = SimulationRequest(environment=answer.environment.model_dump(), **dict(settings))
    assert simulate(again).results == answer.results


def test_policies_name_the_arms_of_the_experiment():
    world = problem([Arm("old", active=False), Arm("1"), Arm("0"), Arm("new")])
    rows = log(**{"old": [1] * 30, "1": [1, 0] * 30, "0": [0] * 30})
    policies = [
        {"name": "fixed", "arm": "0"},
        {"name": "uniform", "weights": {"1": 0, "0": 0, "new": 1}},
        {"name": "uniform", "weights": [5, 1, 0, 0]},
    ]
    answer = simulate_fitted(world, rows, SimulationSettings(policies=policies, horizon=5, runs=2))
    assert answer.arms == ["1", "0", "new"]
    assert [result.pulls for result in answer.results] == [[0, 5, 0], [0, 0, 5], [5, 0, 0]]
    assert answer.results[0].policy.arm == "0"
    assert [warning.code for warning in answer.warnings] == ["few_outcomes"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (log(a=[1, 0]), "there are 2"),
        (log(a=[0] * 50), "All 50 outcomes so far are 0"),
        ([LoggedRow("a", None, pending=True)] * 50, "50 decisions whose reward may still come"),
    ],
)
def test_too_little_data_is_refused_with_the_reason(rows, message):
    with pytest.raises(Invalid, match=message):
        fit_environment(named("a", "b"), rows)
