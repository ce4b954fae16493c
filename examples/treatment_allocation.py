"""Allocates participants among three treatments. See docs/guides/treatment-allocation.md.

Everything here is simulated. It does not make armful fit for a regulated trial.
"""

import os
import random
import secrets
from collections import Counter
from pathlib import Path

import armful

WEEKS, ENROLLED_A_WEEK = 20, 60
WEEKS_TO_OUTCOME = 2
LOST_TO_FOLLOW_UP = 0.1
# Three fifths of participants are spread evenly, so each arm keeps a chance of a fifth or more.
POLICY = {"name": "thompson", "floor": 0.6}
BLOCKS = {"size": 6, "strata": ["site"], "first": 120}
PLAN = {"subjects": WEEKS * ENROLLED_A_WEEK}

HOPED_FOR = {"control": 0.35, "low-dose": 0.40, "high-dose": 0.60}
"""Each arm's recovery rate. The simulated participants bear it out."""


def check_the_design(client):
    def simulate(rates):
        lag = WEEKS_TO_OUTCOME * ENROLLED_A_WEEK
        [result] = client.simulate(
            {"type": "bernoulli", "means": rates},
            policies=[POLICY],
            horizon=WEEKS * ENROLLED_A_WEEK,
            runs=100,
            plan=PLAN,
            control="0",
            delay={"mean": lag, "window": 2 * lag, "missing": "ignore", "lost": LOST_TO_FOLLOW_UP},
        ).results
        return result

    hoped = simulate(list(HOPED_FOR.values()))
    no_effect = simulate([HOPED_FOR["control"]] * len(HOPED_FOR))
    power = hoped.verdict_rate - hoped.wrong_verdict_rate
    print(f"Power, if the treatments work as hoped: {power:.0%}")
    print(f"False winners, if they make no difference: {no_effect.verdict_rate:.1%}")


def enrol(client, trial, week):
    """Sticky subjects: a form that is sent twice gets the first allocation again."""
    forms = [
        {"subject": f"P{week:02}-{number:02}", "context": {"site": f"site {number % 2}"}}
        for number in range(ENROLLED_A_WEEK)
    ]
    allocations = client.choose_batch(trial, forms)
    assert client.choose(trial, **forms[0]) == allocations[0]
    return [(form["subject"], given.arm) for form, given in zip(forms, allocations, strict=True)]


def follow_up(client, trial, cohort, totals):
    """Failures are entered too. Those who cannot be reached get no entry at all."""
    outcomes = []
    for participant, arm in cohort:
        frailty = random.random()
        recovers = {name: frailty < rate for name, rate in HOPED_FOR.items()}
        totals.update(recovered=recovers[arm], even_split=sum(recovers.values()) / len(recovers))
        if random.random() > LOST_TO_FOLLOW_UP:
            outcome = {"experiment_id": trial, "subject": participant, "reward": recovers[arm]}
            outcomes.append(outcome)
    for result in client.reward_batch(outcomes):
        if result.status != "applied":
            print(f"An outcome was not counted: {result.detail or result.status}")


def correct_an_entry(client, trial):
    entry = next(row for row in client.decisions(trial, page_size=50) if row.reward is not None)
    client.amend(entry, 1 - entry.reward, reason="The wrong box was ticked")
    print(f"The outcome of {entry.subject} was corrected. The log keeps both.")


def show(report):
    print(f"\n{'Arm':<10} {'Enrolled':>8} {'Outcomes':>9} {'Recovered':>10}")
    for arm in report.arms:
        print(f"{arm.id:<10} {arm.decisions:>8} {arm.rewarded:>9} {arm.mean:>10.0%}")
    print(f"\n{report.verdict.summary}")


def main():
    url = os.environ.get("ARMFUL_URL", "http://127.0.0.1:8000")
    trial, cohorts, totals = f"trial-{secrets.token_hex(3)}", [], Counter()
    with armful.Client(url, os.environ.get("ARMFUL_ADMIN_KEY"), deadline=60) as client:
        print(f"Experiment: {trial}")
        check_the_design(client)
        client.create_experiment(
            trial,
            list(HOPED_FOR),
            policy=POLICY,
            reward={"missing": "ignore", "window_seconds": 28 * 86_400},
            control="control",
            blocks=BLOCKS,
            plan=PLAN,
            locked=True,
        )
        for week in range(WEEKS + WEEKS_TO_OUTCOME):
            if week >= WEEKS_TO_OUTCOME:
                follow_up(client, trial, cohorts[week - WEEKS_TO_OUTCOME], totals)
            if week < WEEKS:
                cohorts.append(enrol(client, trial, week))
        correct_an_entry(client, trial)
        show(client.report(trial))

        audit_trail = Path(f"{trial}.csv")
        with audit_trail.open("wb") as file:
            file.writelines(client.export_log(trial))
        print(f"The audit trail is in {audit_trail}.")

    recovered, baseline = totals["recovered"], totals["even_split"]
    print(f"{recovered} of {WEEKS * ENROLLED_A_WEEK:,} participants recovered.")
    print(f"Gain over an even split: {recovered - baseline:+.0f} on {baseline:.0f}")


if __name__ == "__main__":
    main()
