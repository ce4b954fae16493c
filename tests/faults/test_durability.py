"""A short sample of what `python -m benchmarks.faults` does at length."""

import copy
import sys

import pytest

from tests.faults import injections, rigs
from tests.faults.checker import check
from tests.faults.load import Load
from tests.faults.pgbouncer import find_pgbouncer
from tests.faults.rigged import STAGES
from tests.support.needs import missing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's mount and prlimit")

IMPATIENT = {
    "quick_seconds": 1,
    "writer_idle_seconds": 1,
    "lock_idle_seconds": 1,
}
KILLS_AT_EACH_STAGE = [injections.kill_at(stage) for stage in STAGES]
KILLS_IN_A_CHECKPOINT = KILLS_AT_EACH_STAGE[STAGES.index("before writing") :][:4]


def test_nothing_acknowledged_is_lost_or_doubled_on_sqlite():
    with rigs.on_sqlite() as rig:
        assert rig.endure([*injections.ON_SQLITE, *KILLS_AT_EACH_STAGE], seed=1) == []


def test_nothing_acknowledged_is_lost_or_doubled_when_workers_die():
    with rigs.on_sqlite(tuning=injections.IN_WORKERS) as rig:
        assert rig.endure([injections.kill_workers], seed=7) == []


def test_nothing_acknowledged_is_lost_or_doubled_by_one_server_on_postgres(own_postgres):
    with rigs.on_postgres(own_postgres, replicas=1) as rig:
        assert rig.endure([injections.kill, *KILLS_IN_A_CHECKPOINT], seed=2) == []


def test_nothing_acknowledged_is_lost_or_doubled_by_three_replicas(own_postgres):
    with rigs.on_postgres(own_postgres, replicas=3, tuning=IMPATIENT) as rig:
        assert rig.endure(injections.ON_REPLICAS, seed=3) == []


def test_nothing_acknowledged_is_lost_or_doubled_behind_pgbouncer(own_postgres):
    if not find_pgbouncer():
        missing("PgBouncer")
    with rigs.on_postgres(own_postgres, replicas=2, pooled=True, tuning=IMPATIENT) as rig:
        assert rig.endure(injections.ON_PGBOUNCER, seed=4) == []


def test_the_checker_catches_a_server_that_answers_before_it_commits():
    with rigs.on_sqlite(hasty=True) as rig:
        [server] = rig.servers
        with Load(rig.servers, seed=5) as load:
            load.wait_for_writes(20)
        last = server.api.choose(next(iter(load.record.experiments)), context={"ask": 0})
        load.record.decisions.append((0, None, last))
        server.kill()
        server.start()
        assert f"lost: the decision {last}" in check(load.record, [server.api])


def test_the_checker_catches_each_kind_of_lie():
    with rigs.on_sqlite() as rig:
        with Load(rig.servers, seed=6, pause=0) as load:
            load.wait_for_writes(300)
        api, record = rig.servers[0].api, load.record
        assert check(record, [api]) == []

        def kinds_after(tamper):
            tampered = copy.deepcopy(record)
            tamper(tampered)
            return {problem.partition(":")[0] for problem in check(tampered, [api])}

        claim = next(c for c in record.rewards if c.answer["status"] == "applied")
        assert "altered" in kinds_after(lambda r: r.decisions[0][2].update(arm="z"))
        assert "lost" in kinds_after(lambda r: r.rewards.append(claim._replace(value=-1)))
        assert "doubled" in kinds_after(lambda r: r.rewards.clear())
        assert "lost" in kinds_after(lambda r: r.voids.add("0" * 44))
        assert "doubled" in kinds_after(lambda r: r.events.clear())
        ask, _, decision = next(each for each in record.decisions if each[1] is None)
        unseen = api.choose(decision["experiment_id"], context={"ask": ask}, deferred=True)
        assert "doubled" in kinds_after(lambda r: None)
        assert "lost" not in kinds_after(lambda r: None)
        assert "lost" in kinds_after(lambda r: r.confirmed.add(unseen["decision_id"]))
