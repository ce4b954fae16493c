"""Whatever can play a world: a policy in this process, a server, a peer or a baseline.

An agent has two methods. `choose(rounds)` gives an index into the candidates of each round, of
which it may read only `context` and `candidates`. `reward(pairs)` reports rewards, each with the
number of its decision, counted from 0.
"""

from typing import NamedTuple

import numpy as np

from armful.bandits.events import Events
from armful.bandits.features.fields import read_fields
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.registry import parse_policy
from armful.bandits.problem import Arm, Problem
from armful.bandits.query import Query
from armful.bandits.snapshot import Snapshot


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


class InProcess(Random):
    """A policy as the simulator runs it, for worlds with listed arms and prompt rewards."""

    def __init__(self, setup, policy, arms):
        super().__init__(setup)
        self.policy, problem = (
            parse_policy(policy),
            Problem(tuple(map(Arm, arms)), binary=setup.binary),
        )
        self.knowledge = Knowledge(problem, self.policy.evidence(problem))

    def choose(self, rounds):
        self.contexts = [round.context for round in rounds]
        query = Query(len(rounds), np.arange(self.knowledge.problem.size), context=self.contexts)
        self.choice = Snapshot(self.policy, self.knowledge, self.rng).choose(query, self.rng)
        return self.choice.column[0].tolist()

    def reward(self, pairs):
        times, rewards = np.array(pairs, float).T[:, None]
        choice, ones = self.choice, np.ones(times.shape)
        numbers = choice.column, times, ones, ones, rewards, choice.probability, choice.group
        self.knowledge.learn(Events(*numbers, context=self.contexts), times.max())
        self.policy.conclude(self.knowledge)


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

    def __init__(self, setup, api, policy="auto", arms=()):
        reward = {} if setup.binary else {"type": "real"}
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


PEERS = {"vw": VowpalWabbit, "bid": HighestBid, "random": Random}
