"""What is accepted can be read back, and one bad row stops nothing else."""

import json
import sqlite3
from contextlib import closing

import armful
from armful import limits
from tests.faults.rigged import RiggedServer
from tests.support.processes import eventually
from tests.support.server import ok


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def test_the_deepest_payload_that_is_accepted_reads_back(sqlite_server):
    api, deepest = sqlite_server.api, nested(limits.PAYLOAD_DEPTH)
    id = api.create([{"id": "a", "payload": deepest}])
    with armful.Client(sqlite_server.url) as client:
        assert client.choose_batch(id, [{}])[0].payload == deepest
        assert next(client.decisions(id)).payload == deepest
        assert [e.arms[0].payload for e in client.experiments() if e.id == id] == [deepest]
    for depth in (limits.PAYLOAD_DEPTH + 1, 198):
        arm = {"id": "b", "payload": nested(depth)}
        for refusal in (
            api.post("/experiments", json={"id": "deep", "arms": [arm]}),
            api.post(f"/experiments/{id}/arms", json=arm),
            api.patch(f"/experiments/{id}/arms/a", json={"payload": arm["payload"]}),
        ):
            assert refusal.status_code == 422
            assert "190 levels" in refusal.text
    ok(api.delete(f"/experiments/{id}"))


def test_a_bad_row_can_be_deleted_and_stops_neither_the_list_nor_pruning(sqlite_url):
    with RiggedServer(sqlite_url, "--retention-days", "1") as server:
        api = server.api
        deep, damaged, sound = (api.create([{"id": "a", "payload": "old"}]) for _ in range(3))
        api.choose(sound)
        server.stop()
        with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as db, db:
            db.execute(
                "UPDATE experiments SET definition = replace(definition, '\"old\"', :new), "
                "created_as = replace(created_as, '\"old\"', :new) WHERE id = :id",
                {"new": json.dumps(nested(199)), "id": deep},
            )
            db.execute("UPDATE experiments SET definition = '{' WHERE id = ?", [damaged])
        server.set_skew(3 * 86_400)
        server.start()

        with armful.Client(server.url) as client:
            assert [experiment.id for experiment in client.experiments()] == [deep, sound]
            assert client.choose(deep).payload == nested(199)
            assert client.update_arm(deep, "a", payload=1).arms[0].payload == 1
        assert api.post("/experiments", json={"id": deep, "arms": ["b"]}).status_code == 409
        assert api.get(f"/experiments/{damaged}").json()["code"] == "damaged_experiment"
        assert damaged in server.output
        eventually(lambda: api.log(sound) == [])
        for id in (deep, damaged):
            assert api.delete(f"/experiments/{id}").status_code == 204
        assert "Traceback" not in server.output
