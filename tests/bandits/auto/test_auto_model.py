import numpy as np
import pytest
from safetensors.numpy import load, save

from armful.bandits.auto.evidence import refit_due
from armful.bandits.auto.fitting import fit
from armful.bandits.auto.likelihood import Likelihood
from armful.bandits.auto.model import AutoModel
from armful.bandits.auto.regressors import Table
from armful.bandits.auto.rows import Row, RowCache, Totals
from armful.bandits.auto.sample import MAX_ROWS
from armful.bandits.auto.scoring import CandidateInput, ModelScorer
from armful.bandits.auto.shrinkage import PLAUSIBILITY, VARIANCES, TermEvidence
from armful.bandits.auto.terms import INTERCEPT, block_of

A, B = ARMS = [CandidateInput("a"), CandidateInput("b")]


def logged(context, rate, count=1_500):
    """Clicks on two arms in turn, where `rate` takes a context, an arm and the time."""
    rng, rows = np.random.default_rng(0), []
    for time in range(count):
        raw, arm = context(rng), "ab"[time % 2]
        rows.append(Row(time, time, raw, arm, reward=float(rng.random() < rate(raw, arm, time))))
    return rows


def scorer(model):
    return ModelScorer(model, np.random.default_rng(0))


def expected(model, contexts, candidates=ARMS):
    return scorer(model).expected(contexts, candidates)


def device(rng):
    return {"device": rng.choice(["phone", "desk"]).item(), "noise": rng.random()}


def by_device(context, arm, _):
    return 0.6 if (context["device"] == "phone") == (arm == "b") else 0.2


def ring(count=1_500):
    """No single number says which arm pays."""
    return logged(
        lambda rng: rng.normal(size=2).tolist(), lambda x, arm, _: (x[0] * x[1] > 0) == (arm == "b")
    )[:count]


SIGNALS = {
    "word": lambda rng, on: f"w{rng.integers(50)} w{rng.integers(50)} {'sale' * on}",
    "hour": lambda rng, on: f"2025-03-{rng.integers(1, 29):02}T{rng.integers(12) + 12 * on:02}:00Z",
    "member": lambda rng, on: [f"t{rng.integers(30)}", *["vip"] * on],
    "outlier": lambda rng, on: 1e9 if on and rng.random() < 0.02 else on + rng.random(),
    "id": lambda rng, on: "late" if on else f"site{rng.integers(10**6)}",
    "whole number": lambda rng, on: int(2 * rng.integers(10) + on),
    "embedding": lambda rng, on: (rng.normal(size=8) + 8 * on * np.eye(8)[3]).tolist(),
    "missing": lambda rng, on: rng.random() if on else None,
}


@pytest.mark.parametrize("signal", SIGNALS.values(), ids=SIGNALS)
def test_any_one_signal_is_learned_from_the_rows_alone(signal):
    rng, rows = np.random.default_rng(0), []
    for time, (on, arm) in enumerate(rng.integers(2, size=(1_500, 2)).tolist()):
        click = float(rng.random() < (0.6 if on == arm else 0.2))
        rows.append(Row(time, time, {"x": signal(rng, on)}, "ab"[arm], reward=click))
    wanted = [0, 1] * 50
    means = expected(fit(rows, binary=True), [{"x": signal(rng, on)} for on in wanted])
    assert (means.argmax(axis=1) == wanted).mean() >= 0.9


def test_the_evidence_is_the_normal_marginal_likelihood():
    g, h = 6.0, 4.0  # an estimate of g / h with a variance of 1 / h

    def density(variance):
        return np.exp(-((g / h) ** 2) / (2 * variance)) / np.sqrt(variance)

    factor = np.average(density(VARIANCES[1:] + 1 / h), weights=PLAUSIBILITY[1:]) / density(1 / h)
    evidence = TermEvidence(np.array([g]), np.array([h]), standouts=False)
    assert evidence.log_factor == pytest.approx(np.log(factor), rel=1e-4)


def test_the_findings_tell_signal_from_noise_and_say_who_prefers_what():
    findings = fit(logged(device, by_device), binary=True).findings
    roles = {field["field"]: field["role"] for field in findings["fields"]}
    assert roles == {"device": "personalises", "noise": "noise"}
    liked = {(e["context"], e["candidate"]) for e in findings["effects"] if e["effect"] > 0}
    assert liked == {("device=phone", "b"), ("device=desk", "a")}


def test_a_taste_is_reported_as_what_it_adds_to_those_who_have_it():
    """An average rate already holds much of a common taste, so it is no base to add one to."""
    rng, rows = np.random.default_rng(0), []
    pairs = rng.choice(["golf", "jazz", "tea", "chess"], (12_000, 2)).tolist()
    for time, (likes, topic) in enumerate(pairs):
        click = float(rng.random() < (0.14 if likes == topic else 0.04))
        rows.append(Row(time, time, {"likes": likes}, f"ad{time % 50}", {"topic": topic}, click))
    strongest = fit(rows, binary=True).findings["effects"][0]
    assert strongest["effect"] == pytest.approx(0.1, abs=0.025)


def test_the_kernel_learns_what_no_pair_of_fields_can():
    means = expected(fit(ring(), binary=True), [[1, 1], [-1, -1], [1, -1], [-1, 1]])
    assert means.argmax(axis=1).tolist() == [1, 1, 0, 0]


def test_a_match_carries_over_to_values_that_were_never_seen():
    rng, rows = np.random.default_rng(0), []
    for time in range(1_500):
        home = rng.integers(200)
        city = home if time % 2 else rng.integers(200)
        click = float(rng.random() < (0.6 if city == home else 0.2))
        rows.append(Row(time, time, {"home": f"c{home}"}, f"{time}", {"city": f"c{city}"}, click))
    offers = [CandidateInput("x", {"city": "Oslo"}), CandidateInput("y", {"city": "Rome"})]
    [[near, far]] = expected(fit(rows, binary=True), [{"home": "Oslo"}], offers)
    assert near > far + 0.25


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_amounts_are_learned_at_any_scale_despite_a_freak(scale):
    rows = [row._replace(reward=scale * (5 + row.reward)) for row in logged(device, by_device)]
    rows[7] = rows[7]._replace(reward=scale * 1e3)
    means = expected(fit(rows, binary=False), [{"device": "phone"}]) / scale
    assert means[0] == pytest.approx([5.2, 5.6], abs=0.12)  # four standard errors


@pytest.mark.parametrize("binary", [True, False])
def test_silence_counts_only_as_far_as_rewards_have_had_time_to_come(binary):
    rows = logged(lambda _: None, lambda _, arm, __: 0.5 * (0.2 if arm == "b" else 1), 4_000)
    rows = [row._replace(arrived=0.2 if row.candidate == "b" else 1) for row in rows]
    assert expected(fit(rows, binary=binary), [None])[0] == pytest.approx([0.5, 0.5], abs=0.13)


def test_a_change_of_taste_overturns_a_longer_past():
    def rate(context, arm, time):
        return by_device(context, arm, time) if time < 2_400 else 0.8 - by_device(context, arm, 0)

    means = expected(fit(logged(device, rate, 3_000), binary=True), [{"device": "phone"}])
    assert means[0, 0] > means[0, 1] + 0.15


def test_rows_that_are_seen_less_count_less_so_rewards_are_as_at_the_top():
    rng, rows = np.random.default_rng(0), []
    for time in range(6_000):
        arm = time % 2
        position = 1 if rng.random() < (0.8, 0.2)[arm] else 2
        click = float(rng.random() < (0.3, 0.4)[arm] / position)
        rows.append(Row(time, time, None, "ab"[arm], reward=click, arrived=1 / position))
    model = fit(rows, binary=True)
    assert expected(model, [None])[0] == pytest.approx([0.3, 0.4], abs=0.06)


def test_a_new_id_is_more_uncertain_than_a_known_one_and_gets_tried():
    model = fit(logged(lambda _: None, lambda *_: 0.3), binary=True)
    draws = scorer(model).scores([None], [A, B, CandidateInput("new")])[0]
    assert draws[:, 2].std() > 2 * draws[:, 0].std() > 0
    assert (draws.argmax(axis=1) == 2).mean() > 0.2


def test_an_arm_with_no_row_in_the_sample_keeps_its_record():
    rows = [row for row in logged(device, lambda *_: 0.3) if row.candidate == "a"]
    clicks = sum(row.reward for row in rows)
    totals = {"a": Totals(750, clicks), "b": Totals(400, 20)}
    model, desk = fit(rows, binary=True, totals=totals), [{"device": "desk"}]
    assert expected(model, desk)[0, 1] == pytest.approx(0.05, abs=0.02)
    [draws] = scorer(model).scores(desk, ARMS)
    assert draws[:, 1].max() < draws[:, 0].min()


def test_stories_go_stale_and_a_new_one_is_expected_to_be_fresh():
    rng, rows = np.random.default_rng(0), []
    for time in range(8_000):
        story = time // 200 - rng.integers(10)  # the first ten are already old when the log begins
        rate = 0.4 * 0.5 ** ((time - 200 * story) / 600)
        rows.append(Row(time, time, None, f"s{story}", reward=float(rng.random() < rate)))
    offers = [CandidateInput(id) for id in ("new", "s36", "s31")]
    [rates] = expected(fit(rows, binary=True), [None], offers)
    assert rates == pytest.approx([0.37, 0.16, 0.05], rel=0.3)


def test_a_weak_kernel_does_not_hide_a_taste_that_the_policy_seldom_goes_against():
    cells = [("a", "phone", 4, 90), ("a", "desk", 148, 689)]
    cells += [("b", "phone", 147, 710), ("b", "desk", 11, 111)]
    log = [(arm, own, n < clicks) for arm, own, clicks, count in cells for n in range(count)]
    rng, rows = np.random.default_rng(0), []
    for time, (arm, own, click) in enumerate(log[n] for n in rng.permutation(len(log))):
        rows.append(Row(time, time, {"device": own, "noise": rng.random()}, arm, reward=click))
    model = fit(rows, binary=True)
    assert [term.context.name for term in model.terms if not term.permanent] == ["device"]
    assert [each["field"] for each in model.findings["fields"] if each["role"] == "noise"] == [
        "noise"
    ]


def test_a_cache_changes_nothing_through_voids_new_rows_and_new_rewards():
    rows, kept = logged(device, by_device), RowCache()
    previous = fit(rows[:1_000], binary=True, cache=kept)
    later = [row._replace(reward=1 - row.reward) for row in rows[200:] if row.key % 7]
    cached, plain = fit(later[::-1], previous, binary=True, cache=kept), fit(later, binary=True)
    assert save(cached.dump()) == save(fit(later, previous, binary=True).dump())
    phone = [{"device": "phone"}]
    assert expected(cached, phone) == pytest.approx(expected(plain, phone), abs=0.03)


@pytest.mark.parametrize("rows", [[], logged(device, by_device, 300), ring(300)])
def test_a_stored_model_serves_the_same_draws(rows):
    model, contexts = fit(rows, binary=True), [row.context for row in rows[:5]] + [None]
    restored = AutoModel.restore(load(save(model.dump())))
    assert (scorer(restored).scores(contexts, ARMS) == scorer(model).scores(contexts, ARMS)).all()
    assert restored.findings == model.findings


def test_draws_do_not_depend_on_what_else_is_asked():
    served = scorer(fit(logged(device, by_device), binary=True))
    contexts = [{"device": "phone"}, {"device": "desk"}]
    together = served.scores(contexts, ARMS)
    first, second = served.score_each(
        contexts, [[B.id, "c", A.id], [B.id]], [[B.features, None, A.features], [B.features]]
    )
    assert first[:, [2, 0]] == pytest.approx(together[0])
    assert second[:, 0] == pytest.approx(together[1, :, 1])


def test_memory_is_bounded_and_what_is_dropped_is_named(monkeypatch):
    monkeypatch.setattr("armful.bandits.auto.rows.MAX_FIELDS", 3)
    monkeypatch.setattr("armful.bandits.auto.rows.MAX_ENTRIES", 1_500)
    monkeypatch.setattr("armful.bandits.auto.fitting.MAX_WEIGHTS", 5)
    rows = logged(lambda rng: device(rng) | {f"rare{rng.integers(9)}": 1}, by_device, 3_000)
    model = fit(rows, binary=True)
    assert model.rows == 1_000
    assert sum(len(weights.keys) for weights in model.terms.values()) <= 5
    dropped = {item["field"] for item in model.findings["dropped"]}
    assert dropped and all(name.startswith("rare") for name in dropped)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("rate", [0, 0.5, 1])
def test_odd_input_gives_finite_scores_from_the_first_row_on(binary, rate):
    odd = [None, 0, -1e308, 1e308, "", "a b", [], [1e308, 1], [1], ["a"], {"y": True}, [{"z": 1}]]
    rows = logged(lambda rng: {"x": odd[rng.integers(len(odd))]}, lambda *_: rate, 150)
    rows = [row._replace(features=rows[-row.key].context) for row in rows]
    offers, model = [CandidateInput("a", {"x": value}) for value in odd], None
    for count in (1, 2, 25, 26, 150, 149, 3):
        model = fit(rows[:count], model, binary=binary)
        assert np.isfinite(scorer(model).scores([{"x": value} for value in odd], offers)).all()


def test_fits_get_rarer_as_the_log_grows_but_never_stop():
    assert refit_due(0, 1) and not refit_due(0, 0)
    assert refit_due(1_000, 30) and not refit_due(1_000, 29)
    assert refit_due(10**9, MAX_ROWS // 20)


@pytest.mark.parametrize("seed", range(3))
def test_it_recovers_from_rewards_that_stall_and_then_come_all_at_once(seed):
    rng, model, held = np.random.default_rng(seed), None, RowCache()
    rows = logged(device, lambda *call: by_device(*call) / 4, count=3_000)
    for count in range(600, 3_000, 200):
        start = int(rng.uniform(0.5, 0.9) * count)
        stalled = [row._replace(reward=0.0) for row in rows[start:count]]
        early = [row._replace(arrived=row.reward or 1e-3) for row in rows[start:count]]
        model = fit(
            rows[:start] + (stalled if count % 400 else early), model, binary=True, cache=held
        )
    for _ in range(2):
        model = fit(rows, model, binary=True, cache=held)
    rates = expected(model, [{"device": "phone"}, {"device": "desk"}])
    assert rates.ravel() == pytest.approx([0.05, 0.15, 0.15, 0.05], abs=0.04)


@pytest.mark.parametrize(("later", "least", "most"), [(0.6, 0, 0), (0.2, 0.02, 0.6)])
def test_the_others_are_tried_again_when_the_favourites_fall(later, least, most):
    rng, rows = np.random.default_rng(1), logged(device, by_device, count=1_000)
    for time in range(1_000, 2_200):
        context, rate = device(rng), 0.6 if time < 2_000 else later
        favourite = "b" if context["device"] == "phone" else "a"
        rows.append(Row(time, time, context, favourite, reward=float(rng.random() < rate)))
    model = None
    for count in (2_000, *[2_200] * 6):
        model = fit(rows[:count], model, binary=True)
    draws = scorer(model).scores([{"device": "phone"}, {"device": "desk"}], ARMS)
    assert least <= np.mean(draws.argmax(axis=2) != [[1], [0]]) <= most


def test_a_change_is_not_hidden_by_a_lasting_weight_that_has_absorbed_most_of_it():
    """3 clicks in 30 and then 150 in 300 differ by four standard errors."""
    clicks = [n % 10 == 0 for n in range(30)] + [n % 2 == 0 for n in range(300)]
    rows = [Row(n, n, None, "a", reward=click) for n, click in enumerate(clicks)]
    table = Table(rows, {}, RowCache())
    slopes = Likelihood.of(table, binary=True).slopes(np.zeros(len(rows)))
    lasting = block_of(INTERCEPT, table)
    lasting.weigh(slopes, [], -np.inf)
    change = lasting.from_time(30, table)
    assert change.weigh(slopes, [lasting], least_log_odds=3) is not None


@pytest.mark.parametrize(("strays", "least", "most"), [(0, 0, 0), (60, 0.002, 0.1)])
def test_a_field_that_has_decided_nearly_every_choice_is_not_called_noise(strays, least, most):
    """Such is the log once retention has pruned the time in which the policy explored."""
    rng, rows = np.random.default_rng(0), []
    for time in range(3_000):
        context, is_stray = device(rng), time % 50 == 0 and time < 50 * strays
        arm = "ab"[(context["device"] == "phone") != is_stray]
        click = time % 1_000 == 0 if is_stray else rng.random() < 0.3
        rows.append(Row(time, time, context, arm, reward=float(click)))
    rows = [rows[n]._replace(time=time) for time, n in enumerate(rng.permutation(len(rows)))]
    found = {each["field"]: each for each in fit(rows, binary=True).findings["fields"]}
    assert (found["device"]["role"], found["noise"]["role"]) == ("undecided", "noise")
    assert least <= found["device"]["strength"] <= most


def test_the_luck_of_the_sample_does_not_hide_how_much_thousands_of_ads_differ():
    rng, ads, shown, kept = np.random.default_rng(0), 3_000, 40, 0.2
    truth = 0.02 * rng.lognormal(0, 0.5, ads)
    clicks = rng.binomial(shown, truth)
    silences = rng.binomial(shown - clicks, kept)
    rows = [
        Row((ad, reward), 0, None, str(ad), None, reward, 1, count, chance, 1 / kept)
        for reward, counts, chance in ((1, clicks, 1), (0, silences, kept))
        for ad, count in enumerate(counts)
        if count
    ]
    totals = {str(ad): Totals(shown, own) for ad, own in enumerate(clicks)}
    model = fit(rows, binary=True, totals=totals)
    [rates] = expected(model, [None], list(map(CandidateInput, totals)))
    # Too much shrinkage makes this slope steep. So few clicks leave it an error of about 0.2.
    assert np.polyfit(rates, truth, 1)[0] == pytest.approx(1, abs=0.5)
