"""Whatever can play a world: `auto` in this process, a server, a peer or a baseline.

An agent has two methods. `choose(rounds)` gives an index into the candidates of each round, of
which it may read only `context` and `candidates`. `reward(pairs)` reports rewards, each with the
number of its decision, counted from 0.
"""

from typing import NamedTuple

import numpy as np

from armful.bandits.auto.cache import RowCache
from armful.bandits.auto.fitting import fit
from armful.bandits.auto.model import Model
from armful.bandits.auto.rows import MAX_ROWS, Row, refit_due
from armful.bandits.auto.scoring import Candidate, Scorer
from armful.bandits.features.fields import read_fields


class Setup(NamedTuple):
    seed: int = 0
    binary: bool = True
    window: int = 0
    """If above 0, rewards may take this many rounds, and zeros are never reported."""


def values(round):
    return np.array([candidate.get("value", 1.0) for candidate in round.candidates])


class Random:
    def __init__(self, setup):
        self.rng = np.random.default_rng([setup.seed, 2])

    def choose(self, rounds):
        return [self.best(values(round) * self.guess(round)) for round in rounds]

    def reward(self, pairs):
        pass

    def guess(self, round):
        return 0.0

    def best(self, scores):
        top = np.flatnonzero(scores == scores.max())
        return int(top[self.rng.integers(len(top))])


class HighestBid(Random):
    def guess(self, round):
        return 1.0


class Thompson(Random):
    """A beta posterior for each id, blind to context. Silence counts as a zero at once."""

    def __init__(self, setup):
        super().__init__(setup)
        self.records, self.chosen = {}, []

    def guess(self, round):
        records = [self.records.setdefault(c["id"], [1.0, 1.0]) for c in round.candidates]
        return self.rng.beta(*np.transpose(records))

    def choose(self, rounds):
        choices = super().choose(rounds)
        for round, choice in zip(rounds, choices, strict=True):
            self.chosen.append(self.records[round.candidates[choice]["id"]])
            self.chosen[-1][1] += 1
        return choices

    def reward(self, pairs):
        for number, reward in pairs:
            self.chosen[number][0] += reward > 0
            self.chosen[number][1] -= reward > 0


class Auto(Random):
    """Fits as a server's worker would: each model comes into use only after a lag.

    The lag is 2 decisions and 1% of the rows, so a third of the time between fits.
    """

    def __init__(self, setup):
        super().__init__(setup)
        self.setup, self.cache, self.model = setup, RowCache(), Model(setup.binary)
        self.scorer = Scorer(self.model, self.rng)
        self.rows, self.delays, self.fitted, self.ready_at = [], [], 0, None

    def choose(self, rounds):
        self.refit()
        offered = [[Candidate(c["id"], c.get("features")) for c in r.candidates] for r in rounds]
        banks = self.scorer.scores_each([round.context for round in rounds], offered)
        choices = []
        for round, candidates, bank in zip(rounds, offered, banks, strict=True):
            choices.append(self.best(bank[self.rng.integers(len(bank))] * values(round)))
            number = len(self.rows)
            self.rows.append(Row(number, number, round.context, *candidates[choices[-1]]))
        return choices

    def reward(self, pairs):
        for number, reward in pairs:
            self.rows[number] = self.rows[number]._replace(reward=reward)
            self.delays.append(len(self.rows) - number)

    def refit(self):
        now = len(self.rows)
        if self.ready_at is None and refit_due(self.fitted, now - self.fitted):
            self.model = fit(self.aged(), self.model, binary=self.setup.binary, cache=self.cache)
            self.fitted, self.ready_at = now, now + 2 + self.model.rows // 100
        if self.ready_at is not None and now >= self.ready_at:
            self.scorer, self.ready_at = Scorer(self.model, self.rng), None

    def aged(self):
        """The rows, with the share of rewards that has come by each age, as seen so far."""
        rows, now, window = self.rows[-MAX_ROWS:], len(self.rows), self.setup.window
        if not (window and self.delays):
            return rows
        ages = np.arange(min(window, now) + 1)
        arrivals = np.bincount(np.minimum(self.delays, ages[-1]), minlength=len(ages))
        curve = np.cumsum(arrivals / (now - ages + 20))
        for age in ages[1:]:
            rows[-age] = rows[-age]._replace(arrived=max(curve[age] / curve[-1], 1e-3))
        return rows


class VowpalWabbit(Random):
    """`--cb_explore_adf --squarecb -q UA`, given the same fields that `auto` reads.

    Numbers are squashed, as it has no guard against outliers. It learns reward × value, with the
    value as a feature. Where zeros are not reported, it learns a decision once its window closes.
    """

    def __init__(self, setup):
        from vowpalwabbit import Workspace

        super().__init__(setup)
        self.workspace = Workspace("--cb_explore_adf --squarecb -q UA --quiet")
        self.window, self.pending, self.count = setup.window, {}, 0

    def choose(self, rounds):
        choices = []
        for round in rounds:
            lines = [f"shared |U {self.text(round.context)}"]
            lines += [f"|A {self.text(candidate)}" for candidate in round.candidates]
            chances = np.array(self.workspace.predict(lines))
            choice = int(self.rng.choice(len(chances), p=chances / chances.sum()))
            self.pending[self.count] = lines, choice, chances[choice], values(round)[choice]
            if self.window and self.count - self.window in self.pending:
                self.reward([(self.count - self.window, 0.0)])
            self.count += 1
            choices.append(choice)
        return choices

    def reward(self, pairs):
        for number, reward in pairs:
            if number in self.pending:
                lines, choice, chance, value = self.pending.pop(number)
                lines[choice + 1] = f"0:{-reward * value}:{chance} {lines[choice + 1]}"
                self.workspace.learn(lines)

    @staticmethod
    def text(raw):
        def clean(text):
            return text.translate({ord(character): "_" for character in " :|\n"})

        tokens = []
        for (name, kind), value in read_fields(raw).items():
            if kind in ("number", "vector"):
                numbers = enumerate(np.arcsinh(np.atleast_1d(value)))
                tokens += [f"{clean(name)}{index}:{x:.4f}" for index, x in numbers]
            else:
                members = [value] if kind == "category" else value
                tokens += [clean(f"{name}={member}") for member in members]
        return " ".join(tokens)


class Http:
    """A new experiment on a server. With `arms`, they are listed and no candidates are sent."""

    def __init__(self, setup, api, policy="auto", arms=(), window_seconds=None):
        reward = {} if setup.binary else {"type": "real"}
        if window_seconds:
            reward["window_seconds"] = window_seconds
        self.api, self.listed, self.decisions = api, bool(arms), []
        self.id = api.create(arms, policy=policy, reward=reward)

    def choose(self, rounds):
        requests = [
            {"context": round.context} | ({} if self.listed else {"candidates": round.candidates})
            for round in rounds
        ]
        decisions = self.api.choose_many(self.id, requests)
        self.decisions += [{"decision_id": decision["decision_id"]} for decision in decisions]
        return [
            [candidate["id"] for candidate in round.candidates].index(decision["arm"])
            for round, decision in zip(rounds, decisions, strict=True)
        ]

    def reward(self, pairs):
        for start in range(0, len(pairs), 1_000):
            self.api.reward_many((self.decisions[n], r) for n, r in pairs[start : start + 1_000])


IN_PROCESS = {
    "auto": Auto,
    "vw": VowpalWabbit,
    "thompson": Thompson,
    "bid": HighestBid,
    "random": Random,
}
