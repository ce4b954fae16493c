from contextlib import closing

import pytest
from sqlalchemy import select

from armful.storage import learning
from armful.storage.opening import connect
from armful.storage.tables import metadata
from tests.support.in_process import InProcess
from tests.support.processes import eventually
from tests.support.server import Server, ok

NAME, EARLIER, CONTEXT = "GONE/é-7", "anon-GONE", {"email": "GONE@example.com", "id": "GONE/é-7"}


def tables_holding(word, url):
    """Every cell of every table is searched, and so is what a stored state unpacks to."""
    found = set()
    with closing(connect(url)) as database, database.reading() as connection:
        for table in metadata.tables.values():
            for row in connection.execute(select(table)):
                cells = [cell if isinstance(cell, bytes) else str(cell).encode() for cell in row]
                if "arrays" in table.c:
                    cells += [array.tobytes() for array in learning.unpack(row.arrays).values()]
                if any(word.lower().encode() in cell.lower() for cell in cells):
                    found.add(table.name)
    return found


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
                {"subject": EARLIER, "context": CONTEXT, "idempotency_key": f"GONE{n}"}
                for n in range(20)
            ]
            decisions = api.choose_many(id, calls)
            api.reward_many((each, n >= 20) for n, each in enumerate(decisions))
            api.reward(decisions[-1], idempotency_key="GONE-click")
            api.report(id)
        ok(
            api.post(
                "/events", json={"subject": EARLIER, "metric": "spend", "idempotency_key": "GONE"}
            )
        )
        ok(api.post("/alias", json={"subject": NAME, "previous": EARLIER}))
        ok(
            api.post(
                f"/decisions/{decisions[-1]['decision_id']}/amend",
                json={"reward": 0, "reason": "GONE rang"},
            )
        )
        ok(
            api.post(
                f"/experiments/{ids[1]}/import",
                content=f"arm,reward,subject,email\na,1,{NAME},GONE",
            )
        )
        api.choose(api.create(shop, sticky=True), subject=NAME, item={"id": "lamp", "price": 9})
        deleted = api.create(overrides={NAME: "a"})
        ok(api.delete(f"/experiments/{deleted}"))
        api.choose(ids[1], subject=NAME, context=CONTEXT)

        seen = ok(api.get("/subjects/GONE%2Fé-7"))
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
            "states",
            "rewards",
        }
        assert tables_holding("GONE", database_url) >= places
        counts = [[(a["decisions"], a["reward_sum"]) for a in api.arms(id).values()] for id in ids]

        erasure = ok(api.delete("/subjects/GONE%2Fé-7"))
        eventually(lambda: ok(api.get(f"/erasures/{erasure['id']}"))["state"] == "done", seconds=60)
        assert tables_holding("GONE", database_url) == set()
        assert [
            [(a["decisions"], a["reward_sum"]) for a in api.arms(id).values()] for id in ids
        ] == counts
        assert "GONE" not in str([api.report(id) for id in ids]) + server.output
        assert len(ok(api.get("/subjects/KEPT3"))["items"]) == 4
        api.create(**test)  # as a backend does at every start
        assert ok(api.get("/experiments/test"))["overrides"] == {"qa": "a"}
        server.stop()
        assert tables_holding("GONE", database_url) == set()


def test_a_model_forgets_a_name_that_only_its_archive_still_holds(sqlite_url):
    with InProcess(sqlite_url, retention_days=2) as armful:
        id = armful.create(policy="linucb")
        armful.choose(id, [{"subject": "GONE", "context": {"id": "GONE"}}] * 5)
        armful.report(id)
        armful.wait(3 * 86_400)
        armful.service.housekeeper.tidy()
        assert "archives" in tables_holding("GONE", sqlite_url)
        armful.service.eraser.request("GONE")
    with InProcess(sqlite_url) as restarted:  # it finishes what was asked before
        restarted.wait(3 * 86_400)
        restarted.service.eraser.work()
        eventually(lambda: not tables_holding("GONE", sqlite_url))
        assert restarted.report(id).decisions == 5


@pytest.mark.parametrize(("erased", "left"), [("ana", {"bo"}), ("shared", set())])
def test_an_erasure_spares_someone_else_who_used_the_same_browser(sqlite_url, erased, left):
    with InProcess(sqlite_url) as armful:
        id = armful.create()
        armful.choose(id, [{"subject": name} for name in ("shared", "ana", "bo")])
        for name in ("ana", "bo"):
            armful.run(armful.service.traffic.alias(name, "shared"))
        request = armful.service.eraser.request(erased)
        eventually(
            lambda: (
                armful.service.eraser.work()
                or armful.service.eraser.read(request)["state"] == "done"
            )
        )
        rows = armful.service.reader.decisions(id, None, 10, False)["items"]
        assert {row["subject"] for row in rows} == {None, *left}
