"""The ledger, with its timeline and its delay curves."""

import numpy as np
import pytest

from armful.bandits.evidence.arms.counts import Counts
from tests.support.events import events, problem, taught


def ledger_after(*batches, now=0.0, **fields):
    return taught("uniform", problem(window=100.0, **fields), *batches, now=now)[1].ledger


def test_clicks_alone_give_the_true_mean_once_the_window_has_closed():
    shown, clicks = events([0] * 100, observed=0), events([0] * 5, 1.0, issued=0)
    waiting, closed = ledger_after(shown, clicks, now=50), ledger_after(shown, clicks, now=105)

    assert (waiting.pending()[0, 0], waiting.settled().n[0, 0]) == (95, 0)
    assert (closed.pending()[0, 0], closed.settled().mean[0, 0]) == (0, 0.05)


def test_only_the_decisions_before_the_first_silent_one_are_settled_early():
    log = events([0, 0, 0, 0], 1.0, time=[0, 20, 40, 60], observed=[1, 1, 0, 1])

    assert ledger_after(log, now=60).settled().n[0, 0] == 2
    assert ledger_after(log, now=60, silence_is_zero=False).settled().n[0, 0] == 3
    assert ledger_after(log, now=60, first_is_final=False).settled().n[0, 0] == 0


def test_imported_rows_are_settled_at_once():
    ledger = ledger_after(events([0, 1], 1.0, observed=[1, 0], settled=True))
    assert ledger.settled().mean.tolist() == [[1, 0]]
    assert not ledger.pending().any()


def test_a_changed_reward_replaces_the_old_one():
    ledger = ledger_after(
        events([0], 20.0), events([0, 0], [20.0, 3.0], issued=0, observed=[-1, 1])
    )
    assert [column[0, 0] for column in ledger.tally()] == [1, 1, 1, 3, 9]


def test_the_buckets_are_few_and_do_not_depend_on_how_events_were_batched():
    times = np.sort(np.random.default_rng(0).uniform(0, 300, 3_000))
    parts = [events(np.zeros(len(part), int), time=part) for part in np.split(times, 100)]
    at_once = ledger_after(events(np.zeros(3_000, int), time=times)).timeline

    for batches in (parts, parts[::-1]):
        np.testing.assert_array_equal(ledger_after(*batches).timeline.sums, at_once.sums)
    assert len(at_once.starts) < 80
    assert at_once.closed[0, 0, 0] == (times < at_once.open_since).sum()
    assert 100 <= times[-1] - at_once.open_since <= 100 + 100 / 32


def slow_clicks(age):
    """Arm 0's clicks take 1 second, and arm 1's take 40. Each has 100 decisions of `age`."""
    old = events([0, 1] * 2_000, 1.0, delay=[1.0, 40.0] * 2_000)
    return ledger_after(old, events([0, 1] * 100, observed=0, time=200 - age), now=200)


def test_a_decision_is_in_flight_until_its_arms_clicks_would_have_come():
    np.testing.assert_allclose(slow_clicks(age=10).in_flight(), [[0, 100]], atol=1)
    np.testing.assert_allclose(slow_clicks(age=70).in_flight(), [[0, 0]], atol=1)


def test_decisions_in_flight_are_not_held_against_an_arm():
    assert Counts.of(slow_clicks(age=10)).mean[0] == pytest.approx([2_000 / 2_100, 1], abs=0.001)
