import re
from contextlib import closing, suppress
from unittest import mock

import numpy as np
import pytest
from sqlalchemy import Engine, event, select

from armful.errors import Conflict
from armful.live.learning import replay
from armful.storage import learning, people
from armful.storage.opening import connect
from armful.storage.records import Erasure
from armful.storage.tables import metadata
from tests.compatibility.test_frozen import restore
from tests.faults.rigged import count_rows
from tests.support.in_process import InProcess
from tests.support.policies import EXAMPLES, VARIANTS, Example
from tests.support.processes import eventually
from tests.support.server import Server, ok

# The marker is long, so that the random bytes of an id never spell it.
NAME, EARLIER, CONTEXT = (
    "XYZZYQ/é-7",
    "anon-XYZZYQ",
    {"email": "XYZZYQ@example.com", "id": "XYZZYQ/é-7"},
)
PERSON = CONTEXT | {
    "device": "phone",
    "age": 64,
    "home": {"street": "12 XYZZYQ Lane", "with": ["XYZZYQ junior"]},
    "friends": {"XYZZYQ senior": 1},
    "phone": 4_155_551_234,
    "XYZZYQ's notes": list(map(str, range(101))),  # too long, so a model notes that it was cut
}
SHOP, LAMP = [{"id": "a", "factor": 1}, {"id": "b", "factor": 1.1}], {"id": "lamp", "price": 9}
MODELS = "auto", "linucb", "lints", "lin_greedy", "logistic_ts", "kernel_ucb"
DAY = 86_400


def tables_holding(word, url):
    """Every cell of every table is searched, and so is what a stored state unpacks to."""
    found = set()
    with closing(connect(url)) as database, database.reading() as connection:
        for table in metadata.tables.values():
            for row in connection.execute(select(table)):
                cells = [cell if isinstance(cell, bytes) else str(cell).encode() for cell in row]
                if "arrays" in table.c and row.arrays:
                    cells += [array.tobytes() for array in learning.unpack(row.arrays).values()]
                if any(word.lower().encode() in cell.lower() for cell in cells):
                    found.add(table.name)
    return found


@pytest.mark.slow
def test_after_an_erasure_the_database_holds_no_trace_and_the_counts_stay(database_url):
    with Server(database_url) as server:
        api, shop = server.api, [{"id": "same", "factor": 1}]
        test = {
            "id": "test",
            "policy": "ab_test",
            "metrics": {"spend": {}},
            "overrides": {NAME: "b", "qa": "a"},
        }
        ids = [
            api.create(**test),
            api.create(policy="linucb"),
            api.create(policy="auto"),
            api.create(policy="kernel_ucb"),
        ]
        for id in ids:
            calls = [{"subject": f"KEPT{n}", "context": {"email": f"KEPT{n}"}} for n in range(20)]
            calls += [
                {"subject": EARLIER, "context": CONTEXT, "idempotency_key": f"XYZZYQ{n}"}
                for n in range(20)
            ]
            decisions = api.choose_many(id, calls)
            api.reward_many((each, n >= 20) for n, each in enumerate(decisions))
            api.reward(decisions[-1], idempotency_key="XYZZYQ-click")
            api.report(id)
        ok(
            api.post(
                "/events", json={"subject": EARLIER, "metric": "spend", "idempotency_key": "XYZZYQ"}
            )
        )
        ok(api.post("/alias", json={"subject": NAME, "previous": EARLIER}))
        ok(
            api.post(
                f"/decisions/{decisions[-1]['decision_id']}/amend",
                json={"reward": 0, "reason": "XYZZYQ rang"},
            )
        )
        ok(
            api.post(
                f"/experiments/{ids[1]}/import",
                content=f"arm,reward,subject,email\na,1,{NAME},XYZZYQ",
            )
        )
        api.choose(api.create(shop, sticky=True), subject=NAME, item={"id": "lamp", "price": 9})
        deleted = api.create(overrides={NAME: "a"})
        ok(api.delete(f"/experiments/{deleted}"))
        api.choose(ids[1], subject=NAME, context=CONTEXT)

        seen = ok(api.get("/subjects/XYZZYQ%2Fé-7"))
        assert (len(seen["items"]), seen["aliases"], seen["overrides"]) == (
            64,
            [EARLIER],
            [{"experiment_id": "test", "arm": "b"}],
        )
        places = {
            "decisions",
            "receipts",
            "subjects",
            "aliases",
            "experiments",
            "changes",
            "rewards",
        }
        assert tables_holding("XYZZYQ", database_url) >= places
        counts = [[(a["decisions"], a["reward_sum"]) for a in api.arms(id).values()] for id in ids]

        erasure = ok(api.delete("/subjects/XYZZYQ%2Fé-7"))
        eventually(lambda: ok(api.get(f"/erasures/{erasure['id']}"))["state"] == "done", seconds=60)
        assert tables_holding("XYZZYQ", database_url) == set()
        assert [
            [(a["decisions"], a["reward_sum"]) for a in api.arms(id).values()] for id in ids
        ] == counts
        assert "XYZZYQ" not in str([api.report(id) for id in ids]) + server.output
        assert len(ok(api.get("/subjects/KEPT3"))["items"]) == 4
        api.create(**test)  # as a backend does at every start
        assert ok(api.get("/experiments/test"))["overrides"] == {"qa": "a"}
        server.stop()
        assert tables_holding("XYZZYQ", database_url) == set()


def erase(armful, name):
    eraser = armful.service.eraser
    id = eraser.request(name)
    eventually(lambda: eraser.work() or eraser.read(id)["state"] == "done", seconds=60)
    return eraser.read(id)


def prune(armful):
    armful.wait(3 * DAY)
    armful.service.housekeeper.tidy()


def visit(armful, id, name, calls):
    """Phones like the first arm, and desks the second. One that has finished takes no calls."""
    with suppress(Conflict):
        for call, decision in zip(calls, armful.choose(id, calls), strict=True):
            likes = (decision["arm"] in "a0") == (call["context"]["device"] == "phone")
            reward = (
                {"observation": [float(likes)] * 3}
                if name == "cluster_rows"
                else {"reward": float(likes)}
            )
            key = call.get("idempotency_key")
            yield {"decision_id": decision["decision_id"], "idempotency_key": key, **reward}


def crowd(count, arms=()):
    """With `arms`, each gets one in turn, so that a model learns of them all."""
    return [
        {"subject": f"KEPT{n}", "context": {"device": ("phone", "desk")[n % 2], "age": 20 + n % 7}}
        | ({"candidates": [arms[n // 2 % len(arms)]]} if arms else {})
        for n in range(count)
    ]


def findings(report):
    """The counts, and whether a device is named among the features that matter."""
    counts = [(arm.decisions, arm.reward_sum) for arm in report.arms]
    return counts, bool(re.search("device=(phone|desk)", str(report.features)))


@pytest.mark.slow
@pytest.mark.parametrize("is_pruned", [False, True])
def test_under_every_policy_the_person_is_gone_and_what_others_taught_stays(
    database_url, is_pruned, tmp_path
):
    examples = EXAMPLES | {"shared": VARIANTS["linucb-shared"]}
    examples["catalogue"] = Example({"name": "pricing"}, arms=SHOP, reward={"type": "real"})
    with InProcess(database_url, retention_days=2) as armful:
        ids = {}
        for name, example in examples.items():
            fields = {"policy": example.policy, "reward": example.reward | {"window_seconds": 60}}
            if name in ("ab_test", "pricing", "catalogue"):
                fields["sticky_seconds"] = DAY
            id = ids[name] = armful.create(example.arms, **fields)
            own = [
                {
                    "subject": (NAME, EARLIER)[n % 2],
                    "context": PERSON,
                    "idempotency_key": f"XYZZYQ{n}",
                }
                for n in range(6)
            ]
            others = crowd(200, "abcd") if name in MODELS else crowd(4)
            if name in ("shared", "auto"):
                offers = [{"id": f"ad{n}", "features": {"to": "XYZZYQ", "size": n}} for n in (1, 2)]
                own = [call | {"candidates": offers} for call in own]
            elif name == "catalogue":
                own = [call | {"item": LAMP | {"features": {"for": "XYZZYQ"}}} for call in own]
                others = [call | {"item": LAMP} for call in others]
            for calls in (own, others):
                armful.reward(list(visit(armful, id, name, calls)))
        armful.alias([(NAME, EARLIER)])
        assert tables_holding("XYZZYQ", database_url) >= {"decisions", "receipts", "subjects"}
        if is_pruned:
            prune(armful)
            assert count_rows(database_url, "decisions") == 0
        before = {name: findings(armful.report(id)) for name, id in ids.items()}
        assert all(before[name][1] for name in MODELS)

        erase(armful, EARLIER)
        reports = {name: armful.report(id) for name, id in ids.items()}
        assert {name: findings(report) for name, report in reports.items()} == before
        assert "XYZZYQ" not in str(reports)
        for word in ("XYZZYQ", str(PERSON["phone"])):
            assert tables_holding(word, database_url) == set()
        if database_url.startswith("sqlite"):
            armful.service.database.back_up(tmp_path / "copy.db")
            assert b"xyzzyq" not in (tmp_path / "copy.db").read_bytes().lower()
        for name in MODELS:
            phones = [{"context": {"device": "phone", "age": 23}}] * 40
            assert sum(each["arm"] == "a" for each in armful.choose(ids[name], phones)) > 30


def test_erasing_someone_who_does_not_exist_changes_nothing(sqlite_url):
    with InProcess(sqlite_url, retention_days=2) as armful:
        id = armful.create(policy="linucb")
        calls = [call | {"context": call["context"] | {"store": "42"}} for call in crowd(100)]
        armful.reward(list(visit(armful, id, "linucb", calls)))
        prune(armful)
        before = armful.service.updater.current(id).knowledge.dump()
        assert erase(armful, "42")["decisions"] == 0
        np.testing.assert_equal(armful.service.updater.current(id).knowledge.dump(), before)


@pytest.mark.parametrize("policy", ["linucb", "ab_test"])
def test_an_erasure_reads_no_other_rows_and_leaves_what_the_log_teaches(
    database_url, policy, monkeypatch
):
    with InProcess(database_url) as armful:
        id = armful.create(policy=policy, reward={"covariate": "age", "window_seconds": 60})
        calls = [*crowd(300), *[{"subject": NAME, "context": PERSON}] * 5]
        armful.reward(list(visit(armful, id, policy, calls)))
        armful.wait(600)
        with monkeypatch.context() as patched:
            patched.setattr(replay, "pages", None)  # by which a log is learned again
            erase(armful, NAME)
            state = armful.service.updater.current(id)
            assert not state.needs_rebuild(armful.now) and state.experiment.revision == 1
        report = armful.report(id)
        armful.service.rebuilder.request(state.experiment.key).result()
        relearned = armful.report(id)
        weights = [
            {w.feature: w.weight for model in each.features or () for w in model.weights}
            for each in (report, relearned)
        ]
        assert weights[0] == pytest.approx(weights[1]) and bool(weights[0]) == (policy == "linucb")
        assert report.covariate.model_dump() == pytest.approx(relearned.covariate.model_dump())


def test_a_persons_rows_and_receipts_are_found_by_index(sqlite_url):
    plans = []

    def explain(connection, cursor, statement, parameters, *rest):
        if re.match(
            "(SELECT|DELETE|UPDATE).*(decisions|receipts|rewards|subjects)", statement, re.S
        ):
            found = cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)
            plans.extend(row[-1] for row in found)

    with InProcess(sqlite_url) as armful:
        id = armful.create()
        armful.choose(id, [{"subject": NAME, "idempotency_key": "XYZZYQ", "k": 2}])
        event.listen(Engine, "before_cursor_execute", explain)
        try:
            assert len(armful.service.reader.subject(NAME, None, 10)["items"]) == 2
            erase(armful, NAME)
        finally:
            event.remove(Engine, "before_cursor_execute", explain)
    assert tables_holding("XYZZYQ", sqlite_url) == set()
    assert all(index in str(plans) for index in ("ix_decisions_subject", "ix_receipts_decision"))
    assert not re.search(r"SCAN (decisions|receipts|rewards|subjects)|decisions.*id>", str(plans))


def test_a_report_names_what_few_subjects_have_for_as_long_as_the_log_does(sqlite_url):
    with InProcess(sqlite_url, retention_days=2) as armful:
        id = armful.create(policy="linucb")
        calls = [call | {"subject": f"shop{n % 3}"} for n, call in enumerate(crowd(200))]
        armful.reward(list(visit(armful, id, "linucb", calls)))
        assert findings(armful.report(id))[1]
        prune(armful)
        assert not tables_holding("phone", sqlite_url)
        assert armful.report(id).features[0].weights[0].feature == "(not kept)=(not kept)"


@pytest.mark.slow
@pytest.mark.parametrize("schema", ["0001", "0002"])
def test_starting_cleans_the_states_that_a_release_stored(schema, database_url):
    expected = restore(schema, database_url)
    models = [name for name in expected["experiments"] if name in EXAMPLES and name != "auto"]

    def reports():
        armful = InProcess(database_url)
        armful.now = expected["now"]
        with armful:
            return tables_holding("country", database_url), list(map(armful.report, models))

    with mock.patch("armful.live.service.store_anew"):
        holding, before = reports()
    assert "states" in holding
    holding, after = reports()
    assert not holding & {"states", "archives"}
    assert after == before


def test_an_erasure_that_was_asked_for_is_finished_after_a_restart(sqlite_url):
    with InProcess(sqlite_url) as armful:
        armful.choose(armful.create(policy="linucb"), [{"subject": NAME, "context": PERSON}])
    with closing(connect(sqlite_url)) as database, database.writing() as connection:
        people.add_erasure(connection, Erasure("asked", armful.now, f'["{NAME}"]'))
    with InProcess(sqlite_url) as restarted:
        restarted.service.eraser.work()
        eventually(lambda: not tables_holding("XYZZYQ", sqlite_url))


CHAIN = [("anon2", "anon1"), ("user", "anon2"), ("user", "tablet")]
KIOSK = [("ana", "kiosk"), ("bo", "kiosk"), ("cy", "kiosk")]


@pytest.mark.parametrize(
    ("aliases", "erased", "left"),
    [
        *((CHAIN, name, set()) for name in ("anon1", "anon2", "user", "tablet")),
        ([*CHAIN, ("anon1", "user"), ("user", "anon1")], "anon2", set()),
        (KIOSK, "kiosk", {"ana", "bo", "cy"}),
        (KIOSK, "ana", {"bo", "cy"}),
        ([*KIOSK, ("ana", "phone")], "phone", {"bo", "cy"}),
    ],
)
def test_a_person_is_erased_from_any_name_and_takes_nobody_along(sqlite_url, aliases, erased, left):
    with InProcess(sqlite_url) as armful:
        id, names = armful.create(), {name for pair in aliases for name in pair}
        armful.choose(id, [{"subject": name} for name in names])
        armful.alias(aliases)
        erase(armful, erased)
        rows = armful.service.reader.decisions(id, None, 10, False)["items"]
        assert {row["subject"] for row in rows} == {None, *left}
        answers = armful.reward({"experiment_id": id, "subject": name} for name in left)
        assert all(each["status"] == "applied" for each in answers)
