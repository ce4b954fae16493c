"""The work of an import that runs in other processes: checking the file, and learning from it."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from armful.bandits.knowledge import Knowledge
from armful.bandits.pricing.report import describe_history
from armful.bandits.pricing.sales import Sales
from armful.errors import Invalid
from armful.live.background.admission import Admission
from armful.live.background.recognition import Fingerprint
from armful.live.experiments.experiment import Experiment
from armful.live.experiments.setup import Lengths
from armful.live.learning import inbox
from armful.live.runtime.workers import Progress
from armful.offline.logs.names import METRIC, ROLES
from armful.offline.logs.options import ReadOptions
from armful.offline.logs.reading import LogFile
from armful.offline.logs.row import Batch
from armful.offline.logs.summary import Summary, Understood
from armful.offline.results import Caveat
from armful.storage import learning

CHUNK_ROWS, CHUNK_CHARACTERS = 4_096, 1 << 19
"""One transaction stores a chunk, and decisions wait for it."""


class Imported(Understood):
    imported: int
    """How many decisions were added. In a preview, how many would be."""
    import_id: str | None = None
    """Names the import in the record of changes, and to undo it. Null in a preview."""
    roles: list[str] | None = None
    """In a preview, what a column can be read as."""
    error: Caveat | None = None
    """In a preview, why the file would be refused."""


class Spools(NamedTuple):
    rows: Path
    messages: Path


def write(
    progress: Progress,
    experiment: Experiment,
    file: Path,
    options: ReadOptions,
    spools: Spools | None,
    import_id: int,
    now: int,
) -> tuple[Imported, Lengths, Fingerprint]:
    """Checks the whole file, and spools its rows ready to store. With no `spools`, a preview."""
    problem, admission = experiment.problem, Admission(experiment, import_id, now)
    metrics = [METRIC + name for name in experiment.definition.metrics]
    if unknown := {role for role in options.roles.values() if role not in (*ROLES, *metrics)}:
        raise Invalid(f"`columns` has {min(unknown)!r}, which is not one of the `metrics`.")
    log = LogFile(file, options, problem.is_catalogue, problem.slots, groups=problem.shares_arms)
    summary, fingerprint, error = Summary(log), Fingerprint(experiment), None
    history = Knowledge(problem, [Sales(problem)]) if problem.is_catalogue else None

    def admitted() -> Iterator[Batch]:
        with log.own_names():
            for batch in log.batches():
                yield (columns := admission.columns(batch))
                if history and (message := inbox.whole_message(columns)):
                    inbox.learn(history, [message], now)
                summary.add(batch)
                fingerprint.add(batch)
                progress(0)
        admission.check_failures()
        fingerprint.add_bytes(file)

    if spools:
        with spools.rows.open("wb") as rows, spools.messages.open("wb") as messages:
            for columns in admitted():
                pickle.dump(inbox.whole_message(columns), messages)
                for chunk in _chunks(columns):
                    pickle.dump(chunk, rows)
    else:
        try:
            for _ in admitted():
                pass
        except Invalid as refusal:
            error = Caveat(code=refusal.code, detail=refusal.detail)
    understood = summary.result(problem.silence_is_zero, problem.binary, examples=not spools)
    if admission.renamed:
        pairs = ", ".join(f"{own!r} as {id!r}" for own, id in list(admission.renamed.items())[:10])
        understood.notes.append(Caveat(code="arms_matched", detail=f"Arms were read: {pairs}."))
    if history and not error and (lesson := describe_history(experiment.policy, history)):
        understood.notes.append(Caveat(code="elasticity", detail=lesson))
    roles = None if spools else [*ROLES, *metrics]
    answer = Imported(imported=admission.count, roles=roles, error=error, **dict(understood))
    return answer, admission.lengths, fingerprint


def learn(
    progress: Progress, experiment: Experiment, state: bytes, messages: Path, now: int
) -> bytes:
    knowledge = experiment.knowledge(state)
    with messages.open("rb") as file:
        for message in filter(None, spooled(file)):
            inbox.learn(knowledge, [message], now)
            progress(0)
    experiment.policy.conclude(knowledge)
    return learning.pack(knowledge.dump())


def spooled(file: IO[bytes]) -> Iterator[Any]:
    file.seek(0)
    with suppress(EOFError):
        while True:
            yield pickle.load(file)


def _chunks(columns: Batch) -> Iterator[Batch]:
    count, documents = len(columns["id"]), columns.keys() & {"context", "candidate_features"}
    characters = sum(sum(map(len, filter(None, columns[name]))) for name in documents)
    size = min(max(count * CHUNK_CHARACTERS // max(characters, 1), 1), CHUNK_ROWS)
    for start in range(0, count, size):
        yield {name: column[start : start + size] for name, column in columns.items()}
