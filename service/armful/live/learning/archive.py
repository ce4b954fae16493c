"""What the decisions that retention has pruned had taught, so that a rebuild loses none of it."""

from collections.abc import Iterator

from armful.bandits.auto.entries import Hashed
from armful.bandits.auto.evidence import Sampled
from armful.bandits.knowledge import Knowledge
from armful.live.experiments.experiment import Experiment, load
from armful.live.learning import replay, states
from armful.live.runtime.clock import SECOND
from armful.storage import experiments, fitting, ids, imports, learning, log, people
from armful.storage.database import Connection, Database
from armful.storage.records import Decision, KeptRow

BYTES_PER_ROW = 1_500
"""A larger archive is rewritten for more rows at a time, so that each row costs about this."""
LOCK_WAIT_SECONDS = 1.0


def read(connection: Connection, experiment: Experiment, now: int) -> Knowledge:
    """The archive, from which a rebuild starts. Needs the lock or a consistent read."""
    knowledge = experiment.knowledge(learning.load_archive(connection, experiment.key))
    if knowledge.caps.found:
        knowledge.caps.expect(states.read(connection, experiment.key, lambda: now).knowledge.caps)
    return knowledge


def prune(
    database: Database, key: int, step_rows: int, before: int, keep_subjects: bool, now: int
) -> Iterator[int]:
    """Move the decisions from before a time into the archive, a few in each transaction.

    With `keep_subjects`, those made for a subject stay, since they may be served again.
    """
    after: bytes | None = ids.prefix(key)
    end, limit = ids.at_time(key, before), step_rows
    while after is not None:
        with database.locking(key, LOCK_WAIT_SECONDS) as lock:
            rows, last = log.prunable(lock.connection, after, end, limit, keep_subjects)
            spared = imports.kept(lock.connection, key, now)
            rows = [row for row in rows if row.import_id not in spared]
            experiment, _ = load(lock.connection, key)
            if rows:
                knowledge = read(lock.connection, experiment, now)
                # At the rows' own time, so that the archive never depends on the clock.
                moment = max([round(knowledge.now * SECOND), *(row.created_at for row in rows)])
                replay.teach(knowledge, rows, moment)
                gone, kept = _keep_sample(lock.connection, experiment, knowledge, rows, now)
                archive = learning.pack(knowledge.dump())
                limit = max(step_rows, len(archive) // BYTES_PER_ROW)
                with lock.writing() as connection:
                    locked = log.find_decisions(connection, [row.id for row in rows], lock=True)
                    if locked != {row.id: row for row in rows}:  # one was voided meanwhile
                        continue
                    log.remove_decisions(connection, rows)
                    # An erasure finds a subject's receipts only through their decisions.
                    people.remove_receipts(connection, [row.id for row in rows if row.subject])
                    imports.note_pruning(connection, rows)
                    fitting.replace_kept(connection, gone, kept)
                    learning.save_archive(connection, key, archive)
                    experiments.note_pruning(connection, key, before)
        after = last
        yield len(rows)


def _keep_sample(
    connection: Connection,
    experiment: Experiment,
    archived: Knowledge,
    rows: list[Decision],
    now: int,
) -> tuple[set[bytes], list[KeptRow]]:
    """Give the archive the pruned part of `auto`'s sample, so that a rebuild starts from that.

    Returns the ids of the kept rows that have left the sample, and what to keep of `rows`.
    """
    before, wanted = fitting.kept_ids(connection, experiment.key), set[bytes]()
    if sampled := archived.get(Sampled):
        [whole] = states.read(connection, experiment.key, lambda: now).knowledge[Sampled].samples
        sampled.samples = [whole.among(before | {row.id for row in rows}, archived.now)]
        wanted = set(sampled.samples[0].keys)
    return before - wanted, _kept([row for row in rows if row.id in wanted])


def _kept(rows: list[Decision]) -> list[KeptRow]:
    people = [row.subject for row in rows]
    contexts = Hashed.of_each([row.context and row.context.encode() for row in rows], people)
    features = Hashed.of_each([row.features and row.features.encode() for row in rows], people)
    hashes = [fitting.person_of(name) if name else None for name in people]
    return [
        KeptRow(row.id, context.decode(), row.arm, own.decode(), row.position, person)
        for row, context, own, person in zip(rows, contexts, features, hashes, strict=True)
    ]
