"""Under every policy, totals teach what their copies would, and an undone import nothing."""

import hashlib
import json
from tempfile import TemporaryFile

import httpx
import numpy as np
import pytest
from sqlalchemy import create_engine, insert, text

from armful.errors import Conflict, NotFound
from armful.live.management.changes import list_changes
from armful.offline.logs.options import ReadOptions
from armful.storage import ids, imports, log, tables
from tests.api.test_files import FACTORS
from tests.compatibility.test_frozen import restore
from tests.faults.rigged import RiggedServer, count_rows
from tests.support.in_process import InProcess
from tests.support.policies import EXAMPLES, VARIANTS, Example
from tests.support.processes import eventually
from tests.support.results import assert_same_sums
from tests.support.server import ok

DAY = 86_400
CATALOGUE = Example({"name": "pricing"}, arms=FACTORS)
CASES = EXAMPLES | {"catalogue": CATALOGUE, "shared": VARIANTS["linucb-shared"]}
OLD = [{"arm": "ab"[n % 2], "reward": n % 3 // 2, "time": 1_600_000_000 + n} for n in range(30)]


@pytest.fixture(scope="module")
def armful(tmp_path_factory):
    with InProcess(f"sqlite:///{tmp_path_factory.mktemp('imports')}/armful.db") as armful:
        yield armful


def load(armful, id, rows, **options):
    with TemporaryFile() as file:
        file.write("\n".join(map(json.dumps, rows)).encode())
        file.flush()
        experiment = armful.service.reader.experiment(id)
        return armful.service.importer.run(experiment, file, ReadOptions(**options), None, by="ana")


def undo(armful, id, answer):
    armful.service.importer.undo(armful.service.reader.experiment(id).key, answer.import_id, "bo")


def log_of(armful, id):
    return armful.service.reader.decisions(id, None, 10_000, newest_first=False)["items"]


def create(armful, example):
    fields = {"policy": example.policy, "reward": example.reward}
    if example is CATALOGUE:
        fields["control"] = "same"
    if example is EXAMPLES["thompson"]:
        fields |= {"control": "a", "holdout": 0.2, "metrics": {"spend": {"type": "real"}}}
    return armful.create(example.arms, **fields)


def rows_for(armful, id, count, seed):
    """Rows with whatever the experiment's policy reads, in which later arms do better."""
    experiment, rng = armful.service.reader.experiment(id), np.random.default_rng(seed)
    policy, arms = experiment.policy, [arm.id for arm in experiment.arms if arm.id]
    rows = []
    for n in range(count):
        slot = n % len(arms)
        reward = int(rng.random() < (slot + 0.5) / len(arms))
        reward *= 1 if experiment.problem.binary else int(rng.integers(1, 5)) / 2
        row = {"arm": arms[slot], "reward": reward, "probability": 1 / len(arms)}
        row |= {"time": 1_790_000_000 + 1_000 * seed + n, "context": {"age": int(rng.integers(9))}}
        if policy.feedback == "duel":
            row["opponent"] = arms[slot - 1]
        elif policy.feedback == "entry":
            row["feature"] = n % 3
        elif policy.row_length:
            row |= {"reward": None, "observation": rng.normal(slot % 2, 1, 3).round(2).tolist()}
        elif experiment.problem.is_catalogue:
            row |= {"item": f"item-{n % 2}", "list_price": 40}
        elif experiment.definition.metrics:
            row |= {"metrics": {"spend": 2.5 * reward}, "candidate_features": None}
            row |= {"holdout": n % 5 == 0, "holdout_share": 0.2, "position": 1 + n % 3}
        rows.append(row)
    return rows


def knowledge_of(armful, id):
    return armful.service.updater.current(id).knowledge


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_totals_teach_what_their_copies_would_and_an_undone_import_nothing(armful, name):
    totals, copies = (create(armful, CASES[name]) for _ in range(2))
    rows = [row | {"repeat": 1 + n % 7} for n, row in enumerate(rows_for(armful, totals, 36, 0))]
    load(armful, totals, rows, columns="repeat:repeat")
    load(armful, copies, [r for r in rows for _ in range(r["repeat"])], ignore="repeat")
    assert len(log_of(armful, totals)) == len(rows)
    # Which contexts share a cluster, and when `auto` was fitted, depend on the batches.
    # `auto`'s sample and the caps hold rows one by one, so for them the results are compared.
    by_batches = "sketch.clusters.", "fitted.", "sample.", "cap:"
    # A row of totals is one caller, where its copies are many.
    by_batches += tuple(name for name in knowledge_of(armful, totals).dump() if "callers" in name)
    assert_same_sums(knowledge_of(armful, totals), knowledge_of(armful, copies), by_batches)
    means = ([arm.mean for arm in armful.report(id).arms] for id in (totals, copies))
    assert next(means) == pytest.approx(next(means))

    before, report = knowledge_of(armful, totals), armful.report(totals)
    reversed_arms = rows_for(armful, totals, 400, 1)
    for row, other in zip(reversed_arms, reversed_arms[::-1], strict=True):
        row["reward"] = other["reward"]
    answer = load(armful, totals, reversed_arms)
    assert armful.report(totals).decisions == report.decisions + 400
    voided, amended = log_of(armful, totals)[-2:]
    armful.void([voided])
    if amended["observation"] is None:
        armful.run(armful.service.traffic.amend(amended["decision_id"], 1 - amended["reward"], "x"))
    undo(armful, totals, answer)
    assert_same_sums(knowledge_of(armful, totals), before, ("fitted.",))
    assert armful.report(totals) == report


def test_undoing_takes_back_the_answer_of_a_search(armful):
    id = armful.create(policy="top_two")
    answer = load(armful, id, [{"arm": "ab"[n % 2], "reward": n % 2} for n in range(400)])
    assert armful.report(id).verdict.arm == "b"
    undo(armful, id, answer)
    assert armful.report(id).verdict == armful.report(armful.create(policy="top_two")).verdict
    authors = armful.service.database, id, None, 10, False
    assert [each["by"] for each in list_changes(*authors)["items"]] == [None, "ana", "bo"]


def test_a_rebuild_does_not_judge_an_arm_by_the_successes_of_its_totals_alone(armful):
    id = armful.create(["a", "b", "c"], policy={"name": "etc", "m": 20})
    totals = {"a": 0, "b": 600, "c": 100}
    rows = [{"arm": arm, "reward": clicks, "n": 1_000} for arm, clicks in totals.items()]
    load(armful, id, rows, columns="count:n")
    undo(armful, id, load(armful, id, [{"arm": "a", "reward": 0}]))
    assert {decision["arm"] for decision in armful.choose(id, [{}] * 20)} == {"b"}


def test_a_huge_amount_is_held_back_again_once_the_import_that_bore_it_out_is_undone(armful):
    id = armful.create(reward={"type": "real"})
    armful.pay(armful.choose(id, [{}] * 40), [*range(30, 69), 499_000])
    before = armful.report(id)
    answer = load(armful, id, [{"arm": "a", "reward": 400_000}])
    assert max(arm.mean for arm in armful.report(id).arms) > 5_000
    undo(armful, id, answer)
    means = [arm.mean for arm in armful.report(id).arms]
    assert means == pytest.approx([arm.mean for arm in before.arms]) and max(means) < 70


@pytest.mark.slow
def test_retention_spares_an_import_for_a_week_and_then_it_cannot_be_undone(database_url):
    with InProcess(database_url, retention_days=30) as armful:
        id = armful.create()
        first = load(armful, id, OLD)
        amended = log_of(armful, id)[0]["decision_id"]
        armful.run(armful.service.traffic.amend(amended, 1.0, "Ana phoned"))
        armful.wait(6 * DAY)
        armful.service.housekeeper.tidy()
        undo(armful, id, first)
        armful.service.housekeeper.tidy()
        assert [count_rows(database_url, table) for table in ("decisions", "rewards")] == [0, 0]

        second = load(armful, id, [row | {"repeat": 5} for row in OLD], columns="repeat:repeat")
        armful.wait(8 * DAY)
        armful.service.housekeeper.tidy()
        assert log_of(armful, id) == []
        with pytest.raises(Conflict, match="Retention has removed"):
            undo(armful, id, second)
        with pytest.raises(Conflict, match="repeats rows"):
            load(armful, id, [row | {"repeat": 5} for row in OLD], columns="repeat:repeat")

        undo(armful, id, load(armful, id, [{"arm": "a", "reward": 1}]))
        assert [(arm.decisions, arm.reward_sum) for arm in armful.report(id).arms] == [(75, 25)] * 2


def test_an_erased_person_is_in_no_fingerprint_and_the_import_can_still_be_undone(armful):
    id = armful.create(policy="linucb")
    people = [{"subject": f"ana{n}@example.com", "street": f"{n} Long Lane"} for n in range(30)]
    answer = load(armful, id, [row | person for row, person in zip(OLD, people, strict=True)])
    erasure = armful.service.eraser.request("ana7@example.com")
    eventually(
        lambda: (
            armful.service.eraser.work() or armful.service.eraser.read(erasure)["state"] == "done"
        )
    )
    with armful.service.database.reading() as connection:
        [record] = imports.in_force(connection, armful.service.reader.experiment(id).key)
    assert not any(word in record.fingerprint for word in (b"example", b"Lane"))

    row = log_of(armful, id)[0]
    undo(armful, id, answer)
    assert armful.report(id).decisions == 0
    with pytest.raises(NotFound):
        armful.service.reader.decision(row["decision_id"])


@pytest.mark.slow
def test_a_server_that_dies_while_undoing_finishes_after_its_restart(database_url):
    with RiggedServer(database_url) as server:
        api, id = server.api, server.api.create()
        api.choose(id)
        answer = ok(
            api.post(f"/experiments/{id}/import", content="arm,reward\n" + "a,1\nb,0\n" * 50)
        )
        path = f"/experiments/{id}/imports/{answer['import_id']}"
        (server.folder / "rebuilding").touch()
        with pytest.raises(httpx.TransportError):
            api.delete(path)
        server.restart()
        assert api.report(id)["decisions"] == len(api.log(id)) == 1
        eventually(lambda: count_rows(database_url, "decisions") == 1, seconds=60)
        assert api.delete(path).status_code == 204


@pytest.mark.parametrize(("period", "units"), [(None, 1), (DAY, 2)])
def test_a_catalogues_imported_rows_fall_in_the_units_of_its_live_ones(armful, period, units):
    """A group has one arm for all items, unless each item has its own price in a period."""
    settings = {"policy": "pricing", "control": "same", "period_seconds": period}
    id = armful.create(FACTORS, assign_by="group", **settings)
    calls = [{"group": "acme", "item": {"id": item, "price": 40}} for item in ("lamp", "desk")]
    armful.choose(id, [call | {"subject": "ana"} for call in calls])
    load(armful, id, [call | {"arm": "same", "reward": 0, "time": 1_600_000_000} for call in calls])
    with armful.service.database.reading() as connection:
        rows = log.page(connection, armful.service.reader.experiment(id).key, None, 10)
    live = {row.group_key for row in rows if row.import_id is None}
    assert len(live) == units
    assert {row.group_key for row in rows if row.import_id} == live


def test_a_retry_gets_the_answer_that_the_first_storage_format_kept(database_url):
    restore("0001", database_url)
    file, engine = b"arm,reward\na,1\n", create_engine(database_url)
    receipt = {"id": ids.for_receipt(1, b"i", "old"), "answer": b"1"}
    receipt |= {"created_at": 0, "fingerprint": hashlib.blake2b(file + b"{}").digest()}
    with engine.begin() as connection:
        connection.execute(insert(tables.receipts), receipt)
        id = connection.scalar(text("SELECT id FROM experiments WHERE key = 1"))
    engine.dispose()
    with InProcess(database_url) as armful, TemporaryFile() as sent:
        sent.write(file)
        experiment = armful.service.reader.experiment(id)
        answer = armful.service.importer.run(experiment, sent, ReadOptions(), "old")
    assert (answer.imported, answer.import_id) == (1, None)
