"""Injects faults into real servers under load, and checks every acknowledgement afterwards.

    python -m benchmarks.faults [--rounds 4] [--seed 1] [--only WORD]

A round is each fault once in each deployment. It needs Linux, Postgres's programs and PgBouncer.
"""

import argparse
import random
import statistics
import sys
import time
from collections import Counter

from tests.faults import injections, rigs
from tests.support.postgres import Postgres

ROUNDS_AT_ONCE = 12
"""Then the deployment is checked and replaced, so that a late failure costs little."""


def deployments(postgres):
    yield "SQLite", rigs.on_sqlite(), injections.ON_SQLITE
    with_workers = rigs.on_sqlite(tuning=injections.IN_WORKERS)
    yield "SQLite, with workers", with_workers, (injections.kill_workers, injections.fill_disk)
    yield "Postgres, 1 server", rigs.on_postgres(postgres, 1), injections.ON_POSTGRES
    yield "Postgres, 3 replicas", rigs.on_postgres(postgres, 3), injections.ON_REPLICAS
    yield "PgBouncer, 2 replicas", rigs.on_postgres(postgres, 2, True), injections.ON_PGBOUNCER


def describe(name, rig, faults, problems):
    record = rig.load.record
    print(f"{name}: {len(faults)} faults, {len(problems)} problems")
    for kind, count in sorted(Counter(fault.__name__ for fault in faults).items()):
        print(f"  {count:3} {kind.replace('_', ' ')}")
    if rig.file:
        print(f"  a full disk is {'a tmpfs' if rig.has_own_disk else 'a file size limit'} here")
    print(
        f"  acknowledged {len(record.decisions):,} decisions, {len(record.rewards):,} rewards, "
        f"{len(record.voids):,} voids, {len(record.confirmed):,} confirmations, "
        f"{len(record.events):,} events and {len(record.aliases):,} aliases"
    )
    found_stored = [c for c in record.rewards if c.repeated and c.answer["status"] == "duplicate"]
    print(f"  {len(found_stored):,} retried rewards were answered as duplicates")
    print(
        f"  {len(record.refusals):,} answers of 503: median "
        f"{statistics.median(record.refusals) * 1000:.0f} ms, slowest {max(record.refusals):.1f} s"
    )
    for problem in problems[:10]:
        print(f"  {problem}")
    sys.stdout.flush()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a word from the deployments' names")
    options = parser.parse_args()
    rng, started, injected, found = random.Random(options.seed), time.monotonic(), 0, 0
    with Postgres(durable=True) as postgres:
        for done in range(0, options.rounds, ROUNDS_AT_ONCE):
            for name, deployment, kinds in deployments(postgres):
                if options.only not in name:
                    continue
                faults = [*kinds] * min(options.rounds - done, ROUNDS_AT_ONCE)
                rng.shuffle(faults)
                with deployment as rig:
                    problems = rig.endure(faults, options.seed + done)
                describe(name, rig, faults, problems)
                injected, found = injected + len(faults), found + len(problems)
    print(f"{injected} faults in {time.monotonic() - started:.0f} s: {found} problems")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
