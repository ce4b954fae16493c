"""One suite, on both databases."""

from contextlib import closing

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from armful.errors import Unavailable
from armful.storage import bulk, experiments, ids, imports, learning, log, sweeps, tables
from armful.storage.database import Busy, Collision
from armful.storage.opening import open_for_serving
from armful.storage.records import Assignment, Decision, Receipt


@pytest.fixture
def database(database_url):
    with closing(open_for_serving(database_url)) as database:
        yield database


def decisions(experiment, times, **fields):
    orders = np.array(times, np.int64) * ids.ORDER_PER_MICROSECOND
    return [
        Decision(id, time, "arm", 0, 0.5, **fields)
        for id, time in zip(ids.for_decisions(experiment, orders), times, strict=True)
    ]


def stored(database, experiment):
    with database.reading() as connection:
        return log.page(connection, experiment, None, 10_000)


# SQLAlchemy cannot read SQLite's indexes on expressions. Postgres shows that one.
@pytest.mark.filterwarnings("ignore:.*expression-based index .?ix_receipts_decision")
def test_the_migrations_build_the_tables_that_the_code_describes(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_every_column_comes_back_as_it_went_in(database):
    [full] = decisions(1, [2**52], delay=1 / 3, distribution=b"\0\1", held_out=True)
    full = full._replace(arm="'); DROP %s ? é𝄞", subject="NULL", context='{"a":1}', position=3)
    full = full._replace(import_id=2**51, reward=-1e-300, void=False, partner=0, probability=None)
    rows = [*decisions(1, range(1, 778)), full]
    with database.writing() as connection:
        log.add_decisions(connection, rows)
    assert stored(database, 1) == rows

    changed = [row._replace(reward=0.1 + n, reward_events=n) for n, row in enumerate(rows)]
    with database.writing() as connection:
        log.save_outcomes(connection, changed)
        assert log.find_decisions(connection, [full.id, b"?"], lock=True) == {full.id: changed[-1]}
    assert stored(database, 1) == changed


def test_a_transaction_that_fails_leaves_nothing(database):
    with pytest.raises(ZeroDivisionError), database.writing() as connection:
        log.add_decisions(connection, decisions(1, [1]))
        raise ZeroDivisionError
    assert stored(database, 1) == []


def test_a_consistent_read_does_not_see_later_commits(database):
    with database.reading(consistent=True) as reader:
        assert log.page(reader, 1, None, 10) == []
        with database.writing() as connection:
            log.add_decisions(connection, decisions(1, [1]))
        assert log.page(reader, 1, None, 10) == []


def test_a_hold_keeps_out_other_holders_but_not_writers(database):
    with database.locking(1, wait=0):
        for wait in (0, 0.05):
            with pytest.raises(Busy), database.locking(1, wait):
                pass
        with database.locking(2, wait=0), database.writing() as connection:
            log.add_decisions(connection, decisions(1, [1]))
    with database.locking(1, wait=0) as lock:
        assert len(log.page(lock.connection, 1, None, 10)) == 1


def test_saving_a_state_takes_only_what_it_learned_from_the_inbox(database):
    arrays = {"sums": np.arange(6.0).reshape(2, 3).T, "none": np.zeros((0, 2), np.int64)}
    with database.writing() as connection:
        experiments.create(connection, "x", "{}", "{}", now=0)
        for message in (b"first", b"second"):
            learning.post(connection, [(1, message), (2, b"other")], now=0)
        first, _ = learning.waiting(connection, [1])[1]
        learning.save_state(connection, 1, learning.pack(arrays), [first])
    with database.reading() as connection:
        [left] = learning.messages(connection, learning.waiting(connection, [1])[1])
        assert list(left.values()) == [b"second"]
        assert experiments.heads(connection, [1, 2]) == {1: (1, 1)}
        np.testing.assert_equal(learning.unpack(learning.load_state(connection, 1)), arrays)


def test_an_experiment_s_key_is_never_used_again(database):
    with database.writing() as connection:
        experiments.create(connection, "x", "{}", "{}", now=0)
        experiments.erase(connection, 1)
        experiments.create(connection, "x", "{}", "{}", now=0)
        assert experiments.find(connection, "x").key == 2


def test_an_import_is_invisible_until_it_ends(database):
    with database.writing() as connection:
        imports.begin(connection, 7, experiment=1, now=5)
        log.add_decisions(connection, decisions(1, [1]) + decisions(1, [2, 3], import_id=7))
    assert len(stored(database, 1)) == 1
    with database.writing() as connection:
        imports.end(connection, 7)
    assert len(stored(database, 1)) == 3


def test_a_sweep_takes_small_steps_and_spares_the_neighbours(database):
    with database.writing() as connection:
        for key in (1, 2, 3):
            log.add_decisions(connection, decisions(key, range(1, 1201)))
        old, _ = log.prunable(connection, ids.prefix(2), ids.at_time(2, 101), 500, False)
        log.remove_decisions(connection, old)
    steps = list(sweeps.everything(database, 2, rows=500))
    assert (len(old), sum(steps), max(steps)) == (100, 1100, 500)
    assert [len(stored(database, key)) for key in (1, 2, 3)] == [1200, 0, 1200]


def test_on_postgres_the_loser_of_a_race_is_told_to_try_again(postgres_url):
    old, ours, theirs = (Assignment(b"subject", 0, name) for name in (b"old", b"ours", b"theirs"))
    receipt = Receipt(b"key", 0, b"", b"")
    with closing(open_for_serving(postgres_url.replace("postgresql:", "postgres:"))) as database:
        with database.writing() as connection:
            log.claim_assignments(connection, [old], [])
            log.claim_assignments(connection, [theirs], [old])
            log.add_receipts(connection, [receipt])
        with pytest.raises(Collision), database.writing() as connection:
            log.claim_assignments(connection, [ours], [old])
        with pytest.raises(Collision), database.writing() as connection:
            log.add_receipts(connection, [receipt])


def test_a_connection_that_dies_among_held_writes_is_an_outage(postgres_url):
    with (
        closing(open_for_serving(postgres_url)) as database,
        pytest.raises(Unavailable),
        database.writing() as connection,
        bulk.together(connection),
    ):
        connection.exec_driver_sql("SELECT pg_terminate_backend(pg_backend_pid())")


@pytest.mark.parametrize(("size", "is_kept"), [(1_000, True), (2_000_000, False)])
def test_a_connection_that_has_carried_a_large_state_is_not_kept(postgres_url, size, is_kept):
    with closing(open_for_serving(postgres_url)) as database:
        database.close()  # so that the pool will have just one connection
        processes = []
        for _ in range(2):
            with database.writing() as connection:
                processes.append(connection.exec_driver_sql("SELECT pg_backend_pid()").scalar())
                learning.save_archive(connection, 1, bytes(size))
        assert (processes[0] == processes[1]) == is_kept
