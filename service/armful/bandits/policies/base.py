"""What a policy must say for the server, the simulator and the evaluator to run it."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NoReturn

from armful.bandits.evidence.arms.counts import Counts, RecentTally
from armful.bandits.evidence.base import Evidence
from armful.bandits.evidence.windows.fading import Memory
from armful.bandits.knowledge import Knowledge
from armful.bandits.plans import Answer, Plan
from armful.bandits.problem import Problem
from armful.bandits.types import Array, Model, Rng, Share
from armful.errors import Invalid

Feedback = Literal["reward", "duel", "row", "entry"]
"""What comes back: an arm's reward, who won, an arm's whole row, or one entry of that row."""


class Policy(Model, ABC):
    """Fields are the policy's parameters. All that it learns is in its evidence.

    The first line of a subclass's docstring is its summary in `GET /policies`.
    """

    name: str
    floor: Share = 0.01
    """The share of traffic spread evenly over the eligible arms."""

    feedback: ClassVar[Feedback] = "reward"
    contextual: ClassVar[bool] = False
    learns: ClassVar[bool] = True
    weighs_values: ClassVar[bool] = True
    """False if it learns, but cannot prefer an arm for its `value`."""
    staleness: ClassVar[float] = 0.02
    """The simulator plans again once the log has grown by this share. A policy that plays one
    arm until its plan changes needs a small one."""

    @abstractmethod
    def plan(self, knowledge: Knowledge, rng: Rng, draws: int) -> Plan:
        """How to act now. A random policy banks `draws` posterior draws."""

    def check(self, problem: Problem) -> None:
        """Call `refuse` if this policy cannot serve `problem`."""

    def evidence(self, problem: Problem) -> list[Evidence]:
        """What to keep besides the ledger."""
        return []

    def conclude(self, knowledge: Knowledge) -> None:
        """After learning, record in the evidence any step that is never taken back."""

    def answer(self, knowledge: Knowledge) -> Answer | None:
        """Where the search stands, if this policy is after an answer."""
        return None

    def findings(self, knowledge: Knowledge) -> dict[str, Any]:
        """What the first run has learned that only this policy can show, by report field."""
        return {}

    def counts(self, knowledge: Knowledge) -> Counts:
        """Each arm's record, as far back as this policy remembers."""
        return Counts.of(knowledge.ledger, knowledge.get(RecentTally))

    @property
    def concludes(self) -> bool:
        return type(self).conclude is not Policy.conclude

    @property
    def memory(self) -> Memory:
        return Memory()

    @property
    def scores_features(self) -> bool:
        """Whether arms are known by their features, so that a new one can be scored at once."""
        return False

    @property
    def points(self) -> Array | None:
        """The arms, if this policy makes its own from a range."""
        return None

    @property
    def row_length(self) -> int | None:
        """How many entries an arm has, under `row` or `entry` feedback."""
        return None

    @property
    def lowest_reward(self) -> float | None:
        """The lowest reward that the policy's model can explain."""
        return None

    def require_range(self, problem: Problem, alternative: str) -> None:
        if problem.bounds is None or problem.bounds[0] >= problem.bounds[1]:
            self.refuse(
                "needs rewards in a known range: make them binary, or set `reward.min` below "
                f"`reward.max`. {alternative}"
            )

    @property
    def slack(self) -> float:
        """How far behind the best arm an answer may be, and still be right."""
        return 0.0

    def refuse(self, reason: str) -> NoReturn:
        raise Invalid(f"The policy `{self.name}` {reason}", "unsuitable_policy")
