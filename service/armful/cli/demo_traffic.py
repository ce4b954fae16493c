"""The demo's experiments and their simulated visitors, who use the API as anyone would."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from random import Random
from threading import Event
from typing import Any

import numpy as np

from armful.client import Client, Decision
from armful.client.arguments import Arm, ExperimentFields
from armful.errors import ArmfulError

Context = Mapping[str, Any]

TICK_SECONDS = 0.5
RUSH_TICKS = 120
REWARD = {"window_seconds": 4}

SALES_BY_PRICE = {9: 0.30, 14: 0.25, 19: 0.21, 24: 0.10, 29: 0.05, 39: 0.02}
SALES_BY_CHECKOUT = {"three steps": 0.10, "one page": 0.15, "express pay": 0.11}


@dataclass(frozen=True)
class Scene:
    id: str
    arms: Sequence[Arm]
    fields: ExperimentFields
    chance: Callable[[Decision, Context], float]
    """The truth that the experiment has to learn: how often an arm succeeds with a visitor."""
    visitor: Callable[[Random], Context] = lambda random: {}


def _reader(random: Random) -> Context:
    section = random.choice(["sport", "travel", "food"])
    return {"section": section, "mobile": random.random() < 0.6, "age": random.randint(18, 75)}


def _clicks(decision: Decision, reader: Context) -> float:
    suited = {"sport": "running shoes", "travel": "city breaks", "food": "meal kits"}
    chance = 0.14 if decision.arm == suited[reader["section"]] else 0.04
    return chance + 0.04 * bool(decision.arm == "meal kits" and reader["mobile"])


def _sales(decision: Decision, _: Context) -> float:
    """The simulated sales rate, which is also defined for prices that the viewer adds."""
    prices, sales = zip(*SALES_BY_PRICE.items(), strict=True)
    return float(np.interp(decision.price or 0, prices, sales, right=0))


SCENES = (
    Scene(
        "article-ad",
        ["running shoes", "city breaks", "meal kits"],
        {
            "description": "Which ad should this reader see? It depends on what they are reading.",
            "policy": "linucb",
            "holdout": 0.2,
            "reward": REWARD,
        },
        _clicks,
        _reader,
    ),
    Scene(
        "plan-price",
        [{"id": f"${price}", "price": price, "cost": 4} for price in SALES_BY_PRICE],
        {
            "description": "Which monthly price makes the most profit?",
            "policy": {"name": "pricing", "floor": 0.2},
            "reward": REWARD,
        },
        _sales,
    ),
    Scene(
        "checkout-test",
        list(SALES_BY_CHECKOUT),
        {
            "description": "An A/B test: does a shorter checkout sell more?",
            "policy": "uniform",
            "control": "three steps",
            "reward": REWARD,
        },
        lambda decision, _: SALES_BY_CHECKOUT.get(decision.arm, 0.10),
    ),
)


def feed(url: str, stopped: Event, on_ready: Callable[[], None]) -> None:
    """Creates the experiments once the server is up, and sends visitors until `stopped`."""
    with Client(url) as client:
        while not client.is_ready():
            if stopped.wait(0.1):
                return
        for scene in SCENES:
            client.create_experiment(scene.id, scene.arms, **scene.fields)
        on_ready()
        random = Random(0)
        for tick in count():
            due = time.monotonic() + TICK_SECONDS
            for scene in SCENES:
                # The viewer may have deleted the experiment, or retired all its arms.
                with suppress(ArmfulError):
                    _visit(client, scene, _visitors(tick), random)
            if stopped.wait(due - time.monotonic()):
                return


def _visitors(tick: int) -> int:
    """For each experiment: few at first, so that the learning can be seen, then a rush for the
    verdicts, then a trickle that is light on the machine."""
    return min(15 * (tick + 1), 300) if tick < RUSH_TICKS else 40


def _visit(client: Client, scene: Scene, visitors: int, random: Random) -> None:
    contexts = [scene.visitor(random) for _ in range(visitors)]
    decisions = client.choose_batch(scene.id, [{"context": each or None} for each in contexts])
    client.reward_batch(
        {"decision_id": decision.decision_id}
        for decision, context in zip(decisions, contexts, strict=True)
        if random.random() < scene.chance(decision, context)
    )
