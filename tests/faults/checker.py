"""Compares what callers were told with the log, and the log with the report."""

import itertools
import math
from collections import Counter, defaultdict


def check(record, apis):
    """Every breach of a guarantee, as a line that starts with its kind. The load must be over."""
    logs = {id: apis[0].log(id) for id in record.experiments}
    rows = {row["decision_id"]: row for log in logs.values() for row in log}
    problems = [*record.problems, *_decisions(record, rows), *_asks(record, rows)]
    problems += [*_rewards(record, rows), *_confirmations(record, rows), *_events(record, rows)]
    problems += [*_aliases(record, rows, apis[0]), *_blocks(rows), *_units(rows)]
    problems += [problem for api in apis for problem in _budgets(rows, api)]
    for id, log in logs.items():
        for api in apis:
            problems += recount(record.experiments[id], log, api.report(id))
    return problems


def recount(experiment, log, report):
    counted = [row for row in log if not row["void"] and row["confirmed"]]
    if report["decisions"] != len(counted):
        yield f"miscounted: {experiment['id']} reports {report['decisions']}, not {len(counted)}"
    for arm in report["arms"]:
        own = [row for row in counted if row["arm"] == arm["id"]]
        rewards = [row["reward"] for row in own if row["reward"] is not None]
        expected = {"decisions": len(own), "rewarded": len(rewards), "reward_sum": sum(rewards)}
        unrewarded = len(own) - len(rewards)
        all_open = experiment["reward"]["window_seconds"] > 3600
        expected["pending"] = unrewarded if all_open else min(max(arm["pending"], 0), unrewarded)
        for name, value in expected.items():
            if not math.isclose(arm[name], value, rel_tol=1e-12, abs_tol=1e-6):
                where = f"{experiment['id']}, arm {arm['id']}"
                yield f"miscounted: {where} reports {name} {arm[name]}, and the log has {value}"
    for metric in report["metrics"]:
        for arm in metric["arms"]:
            total = sum(
                (row["metrics"] or {}).get(metric["id"], 0)
                for row in counted
                if row["arm"] == arm["id"]
            )
            if not math.isclose(arm["total"], total, abs_tol=1e-6):
                yield f"miscounted: {experiment['id']} has a metric of {arm['total']}, not {total}"


def _confirmations(record, rows):
    seen = record.confirmed | {claim.answer["decision_id"] for claim in record.rewards}
    for id, row in rows.items():
        if row["deferred"] and not row["void"] and row["confirmed"] != (id in seen):
            yield f"{'lost' if id in seen else 'invented'}: the confirmation of {id}"


def _events(record, rows):
    """Each counts once in every experiment that it was said to reach, and in no other."""
    owed = Counter()
    for subject, amount, reached in record.events:
        owed.update({(experiment, subject): amount for experiment in reached})
    for row in rows.values():
        total, due = (
            sum((row["metrics"] or {}).values()),
            owed[row["experiment_id"], row["subject"]],
        )
        if total != due and not row["void"]:
            yield f"{'lost' if total < due else 'doubled'}: events worth {due} are logged as {row}"


def _aliases(record, rows, api):
    own = {(row["experiment_id"], row["subject"]): row for row in rows.values()}
    for name, (first, experiments) in record.aliases.items():
        for id in experiments:
            row = own.get((id, first), {})
            again = api.choose(id, subject=name, group=row.get("group"))
            if again["decision_id"] != row.get("decision_id"):
                yield f"lost: the alias {name} of {first} in {id}"


def _blocks(rows):
    places = Counter((row["block"], row["arm"]) for row in rows.values() if row["block"])
    last = max((block for block, _ in places), default=0)
    for block, arm in itertools.product(range(1, last + 1), "abc"):
        if places[block, arm] > 2 or (places[block, arm] < 2 and block < last):
            yield f"torn: block {block} has {places[block, arm]} of {arm}"


def _budgets(rows, api):
    """Each has spent what its decisions in the log cost."""
    for id in {row["budget"] for row in rows.values()} - {None}:
        budget = api.get(f"/budgets/{id}").json()
        own = (r for r in rows.values() if r["budget"] == id and r["confirmed"] and not r["void"])
        per_decision = budget["charge"] == "decision"
        cost = sum(row["value"] * (1 if per_decision else row["reward"] or 0) for row in own)
        if not math.isclose(budget["spent"], cost, abs_tol=1e-6):
            yield f"miscounted: the budget {id} has spent {budget['spent']}, and the log has {cost}"


def _units(rows):
    """A group or a period has one draw, and a subject is in one experiment of a layer."""
    draws, layered = defaultdict(set), defaultdict(set)
    for row in rows.values():
        id = row["experiment_id"]
        if id.endswith(("grouped", "switchback")):
            draws[id, row["group"], row.get("valid_until")].add((row["arm"], row["probability"]))
        if id.endswith(("left", "right")):
            layered[row["subject"]].add(id)
    for key, own in (draws | layered).items():
        if len(own) > 1:
            yield f"torn: {key} has {own}"


def _decisions(record, rows):
    """Each acknowledged decision is in the log as it was answered."""
    for ask, subject, answer in record.decisions:
        row = rows.get(answer["decision_id"])
        if row is None:
            yield f"lost: the decision {answer}"
        elif row != row | answer | {"subject": subject}:
            yield f"altered: {answer} is logged as {row}"
        elif subject is None and row["context"] != {"ask": ask}:
            yield f"altered: ask {ask} got the decision of {row['context']}"
    voided = {id for id, row in rows.items() if row["void"]}
    yield from (f"lost: the voiding of {id}" for id in record.voids - voided)
    yield from (f"invented: the voiding of {id}" for id in voided - record.voids)


def _asks(record, rows):
    """No ask and no sticky subject has two decisions, and a batch has all or none."""
    logged = Counter(row["context"]["ask"] for row in rows.values())
    subjects = Counter(
        (row["experiment_id"], row["subject"]) for row in rows.values() if row["subject"]
    )
    for key, count in (logged + subjects).items():
        if count > 1:
            yield f"doubled: {key} has {count} decisions"
    sent = {ask for call in record.calls for ask in call.asks}
    yield from (f"invented: a decision for ask {ask}" for ask in logged.keys() - sent)
    for call in record.calls:
        sticky = record.experiments[call.experiment]["sticky"]
        if not sticky and len({ask in logged for ask in call.asks}) > 1:
            yield f"torn: only some of the batch {call.asks} is logged"


def _rewards(record, rows):
    claims = defaultdict(list)
    for claim in record.rewards:
        if claim.answer["status"] != "error" and claim.answer["decision_id"] in rows:
            claims[claim.answer["decision_id"]].append(claim)
        else:
            yield f"lost: the decision of the reward {claim}"
    for id, row in rows.items():
        aggregate = record.experiments[row["experiment_id"]]["reward"]["aggregate"]
        for problem in _outcome(row, claims[id], aggregate):
            yield f"{problem}: {claims[id]} against {row}"


def _outcome(row, claims, aggregate):
    events = [(event["reward"], event["status"]) for event in row["reward_events"]]
    sent, logged = Counter(claim.value for claim in claims), Counter(value for value, _ in events)
    applied = [value for value, status in events if status == "applied"]
    if sent.keys() - logged.keys():
        yield "lost: a reward"
    if logged - sent or (aggregate == "first" and len(applied) > 1):
        yield "doubled: a reward"
    told = Counter((claim.value, claim.answer["status"]) for claim in claims)
    if any(status != "duplicate" for _, status in told - Counter(events)):
        yield "altered: a reward's status"
    if row["reward"] != (sum(applied) if applied and not row["void"] else None):
        yield "miscounted: the reward that counts"
    totals = [sum(applied[:count]) for count in range(1, len(applied) + 1)]
    for claim in claims:
        if claim.answer["reward"] not in (None, *totals):
            yield "altered: the reward that was said to count"
        if aggregate == "sum" and claim.answer["status"] == "duplicate" and not claim.repeated:
            yield "altered: a new term was called a duplicate"
