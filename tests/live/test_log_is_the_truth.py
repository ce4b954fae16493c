"""After any history, the report is a plain recount of the log and the state a rebuild from it."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from armful.bandits.snapshot import Snapshot
from armful.live.serving import check, choose
from armful.live.serving.draw import draw
from armful.live.serving.sample import Sampler
from tests.live.model.history import History
from tests.support.in_process import InProcess

HISTORIES = 8


@pytest.mark.slow
def test_the_report_and_the_state_follow_from_the_log(database_url):
    """The histories take turns, and the service restarts between their stretches."""
    first, now, histories = HISTORIES * database_url.startswith("postgres"), None, []
    for steps in (40, 3, 40, 0, 40, 0):
        with InProcess(database_url) as live:
            live.now = now or live.now
            seeds = () if histories else range(first, first + HISTORIES)
            histories += [History(live, seed, imports=seed % HISTORIES == 0) for seed in seeds]
            for history in histories:
                history.live = live
                history.play(steps)
                if not steps:
                    history.check_report()
                    history.check_state()
            now = live.now
    with InProcess(database_url) as live:
        live.now = now
        for history in histories:
            history.live = live
            history.finish()
    entries = [entry for history in histories for entry in history.books.entries.values()]
    assert sum(entry.is_void for entry in entries) > 10
    assert sum(bool(entry.arrivals) and entry.counts for entry in entries) > 100


class Recorded(InProcess):
    """Keeps the answers to each batch of chooses, or None if it was refused.

    Given those of an earlier run, it sends the same batches one request at a time.
    """

    def __init__(self, database_url, earlier=None):
        super().__init__(database_url)
        self.earlier, self.answers = earlier, []

    def choose(self, id, requests):
        is_split = self.earlier and self.earlier[len(self.answers)] is not None
        self.answers.append(None)
        answers = []
        for part in [[each] for each in requests] if is_split else [requests]:
            answers += super().choose(id, part)
        self.answers[-1] = answers
        return answers

    def transcript(self):
        """The answers as text, with each decision's id replaced by its order of appearance."""
        order = {}
        text = "\n".join(map(str, self.answers))
        return re.sub("[0-9a-f]{24,}", lambda id: str(order.setdefault(id[0], len(order))), text)


@pytest.mark.slow
def test_a_batch_of_chooses_equals_its_calls_one_by_one(tmp_path, monkeypatch):
    async def by_request(_, loaded, __, requests):
        """Chance, and what has been learned so far, must be the same in both runs."""
        experiment, rng = loaded.experiment, np.random.default_rng
        blank = Snapshot(experiment.policy, experiment.knowledge(None), rng(0), 8)
        seeds = (list(each.request.fingerprint()) for each in requests)
        pairs = zip(requests, seeds, strict=True)
        return [draw(experiment, blank, [each], rng(seed))[0] for each, seed in pairs]

    monkeypatch.setattr(Sampler, "draw", by_request)
    monkeypatch.setattr(choose, "secrets", SimpleNamespace(choice=min))
    monkeypatch.setattr(check, "secrets", SimpleNamespace(token_hex=lambda: "anonymous"))
    runs = []
    for name in ("batched", "single"):
        with Recorded(f"sqlite:///{tmp_path}/{name}.db", runs and runs[0].answers) as live:
            for seed in range(HISTORIES):
                history = History(live, seed, budgets=False)  # a batch is paced as a whole
                history.names = dict(list(history.names.items())[:3])  # so that they meet often
                history.moves += [history.choose] * 15
                history.moves.remove(history.check_allocation)  # these draws know nothing
                history.play(50)
            runs.append(live)
    batched, single = (run.transcript() for run in runs)
    assert batched.splitlines() == single.splitlines()
    assert all(word in batched for word in ("stands_in_for", "'enrolled': False", "position"))
