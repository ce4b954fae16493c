import pytest

from armful.bandits.knowledge import Knowledge
from armful.bandits.problem import Arm
from tests.support.events import chances, events, problem, taught

ETC = {"name": "etc", "m": 2, "floor": 0}
TRIALS = events([0, 0, 1, 1, 2, 2], [0, 0, 1, 1, 1, 0])


def with_arms(policy, knowledge, arms):
    changed = Knowledge(problem(arms), policy.evidence(problem(arms)))
    changed.restore(knowledge.dump())
    policy.conclude(changed)
    return changed


def test_it_tries_only_the_arms_that_are_short_of_trials():
    log = events([0, 0, 1], [1, 1, 0])
    assert chances(*taught(ETC, problem(3), log)).tolist() == [0, 0.5, 0.5]


def test_it_stays_committed_when_the_winner_turns_bad():
    assert chances(*taught(ETC, problem(3), TRIALS, events([1] * 100))).tolist() == [0, 1, 0]


def test_it_waits_for_slow_outcomes_before_it_commits():
    shown, quick = events([0, 0, 1, 1], observed=0), events([0], 1.0, issued=0)
    policy, knowledge = taught(ETC, problem(window=100.0), shown, quick)
    assert chances(policy, knowledge).tolist() == [0.5, 0.5]

    knowledge.learn(events([1, 1], 1.0, issued=0, delay=90.0), now=110)
    policy.conclude(knowledge)
    assert chances(policy, knowledge).tolist() == [0, 1]


def test_the_runner_up_stands_in_for_a_winner_that_is_not_eligible():
    policy, knowledge = taught(ETC, problem(3), TRIALS)
    eligible = knowledge.problem.active[None, None] & [True, False, True]
    assert chances(policy, knowledge, eligible=eligible).tolist() == [0, 0, 1]


def test_a_retired_arm_does_not_hold_the_commitment_up():
    arms = [Arm("a"), Arm("b"), Arm("c"), Arm("gone", active=False)]
    policy, knowledge = taught(ETC, problem(arms), TRIALS)
    assert chances(policy, knowledge, eligible=knowledge.problem.active[None, None])[1] == 1


@pytest.mark.parametrize(("reward", "expected"), [(1.0, [0, 0, 1]), (0.0, [0, 1, 0])])
def test_a_new_arm_shares_the_traffic_until_it_is_judged(reward, expected):
    policy, knowledge = taught(ETC, problem(2), events([0, 0, 1, 1], [0, 0, 1, 0]))
    knowledge = with_arms(policy, knowledge, 3)
    assert chances(policy, knowledge).tolist() == [0, 0.5, 0.5]

    knowledge.learn(events([2, 2], reward), 0)
    policy.conclude(knowledge)
    assert chances(policy, knowledge).tolist() == expected
