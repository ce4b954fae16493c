"""The faults. Each makes sure that it has struck, and returns once its cause is gone."""

import errno
import os
import resource
import signal
import sqlite3
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tests.faults.proxy import Cut
from tests.faults.rigged import STAGES
from tests.support.processes import eventually

LARGEST_SKEW_SECONDS = 5


def kill(rig):
    with _restarting(rig) as server:
        server.kill()


def kill_in_mid_work(rig):
    kill_at(rig.rng.choice(STAGES))(rig)


def kill_at(stage):
    def fault(rig):
        with _restarting(rig) as server:
            server.kill_at(stage)

    return fault


def kill_workers(rig):
    """The processes that rebuild and fit, with the one that forks them. See `IN_WORKERS`."""
    pid = rig.rng.choice(rig.servers).process.pid
    for child in eventually(lambda: [p for pair in workers_of(pid) for p in pair], seconds=60):
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)


def workers_of(pid):
    """Each of a server's worker processes, with the one that forked it."""
    return [(worker, forker) for forker in _children(pid) for worker in _children(forker)]


def _children(pid):
    with suppress(OSError):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return [int(child) for file in lists for child in file.read_text().split()]
    return []


def terminate(rig):
    with _restarting(rig) as server:
        server.process.terminate()
        assert server.process.wait(60) in (0, -signal.SIGTERM)


def fill_disk(rig):
    """On a disk that it shares with others, a limit on the server's file size stands in."""
    if not rig.has_own_disk:
        return limit_file_size(rig)
    filler = rig.file.with_name("filler")
    with filler.open("wb", buffering=0) as output:
        try:
            while True:
                output.write(bytes(1 << 20))
        except OSError as error:
            assert error.errno == errno.ENOSPC
    _see_outage(rig)
    return filler.unlink()


def limit_file_size(rig):
    pid = rig.servers[0].process.pid
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    size = rig.file.with_name(f"{rig.file.name}-wal").stat().st_size
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size // 2, usual[1]))
    _see_outage(rig)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)


def lock_file(rig):
    with closing(sqlite3.connect(rig.file, timeout=60, isolation_level=None)) as intruder:
        intruder.execute("BEGIN EXCLUSIVE")
        _see_outage(rig)


def crash_postgres(rig):
    rig.postgres.stop()
    try:
        _see_outage(rig)
    finally:
        rig.postgres.start()


def kill_pgbouncer(rig):
    rig.pgbouncer.kill()
    _see_outage(rig)
    rig.pgbouncer.start()


def cut_before_commit(rig):
    _cut(rig, Cut.BEFORE_COMMIT)


def cut_after_commit(rig):
    _cut(rig, Cut.AFTER_COMMIT)


def cut_every_connection(rig):
    rig.proxy.cut_all()


def orphan_transactions(rig):
    """Their locks must not outlast them for long, although Postgres is never told."""
    rig.proxy.cuts.extend([Cut.ORPHAN] * 2)
    eventually(lambda: rig.proxy.orphans, seconds=60)
    eventually(lambda: not rig.proxy.cuts and not rig.proxy.orphans, seconds=60)


def silence_network(rig):
    rig.proxy.flowing.clear()
    try:
        _see_outage(rig)
    finally:
        rig.proxy.flowing.set()


def skew_clocks(rig):
    """One clock jumps back and another ahead. They stay so through the faults that follow."""
    for server, sign in zip(rig.rng.sample(rig.servers, 2), (-1, 1), strict=True):
        server.set_skew(sign * rig.rng.uniform(2, LARGEST_SKEW_SECONDS))


IN_WORKERS = {"rebuild_here_rows": -1}
"""The tuning under which even a short log is rebuilt in another process."""
ON_ANY = (kill, kill_in_mid_work, terminate)
ON_SQLITE = (*ON_ANY, fill_disk, limit_file_size, lock_file)
ON_POSTGRES = (*ON_ANY, crash_postgres, cut_before_commit, cut_after_commit)
ON_REPLICAS = (
    skew_clocks,
    *ON_POSTGRES,
    cut_every_connection,
    orphan_transactions,
    silence_network,
)
ON_PGBOUNCER = (kill, kill_in_mid_work, kill_pgbouncer, crash_postgres)


@contextmanager
def _restarting(rig):
    server = rig.rng.choice(rig.servers)
    rig.load.excused.add(server.port)
    yield server
    server.start()
    rig.load.excused.discard(server.port)


def _cut(rig, cut):
    """Several commits in a row, so that both writes and checkpoints are hit, and retries too."""
    refused = len(rig.load.record.refusals)

    def hit_a_caller():
        rig.proxy.cuts.extend([cut] * rig.rng.randint(2, 5))
        eventually(lambda: not rig.proxy.cuts, seconds=60)
        return len(rig.load.record.refusals) > refused

    eventually(hit_a_caller, seconds=60)


def _see_outage(rig):
    """Callers are refused, and every server says that it is up but not ready."""
    refused = len(rig.load.record.refusals)
    eventually(lambda: len(rig.load.record.refusals) > refused, seconds=60)
    for server in rig.servers:
        eventually(lambda api=server.api: api.get("/readyz").status_code == 503, seconds=60)
        assert server.api.get("/healthz").status_code == 200
