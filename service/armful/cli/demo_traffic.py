"""Plays the demo's visitors, who use the API as anyone would."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from random import Random
from threading import Event

import httpx

from armful.cli.demo_scenes import SCENES, Json, Scene

TICK_SECONDS = 0.5
RUSH_TICKS = 120
TIMEOUT_SECONDS = 30


def feed(url: str, stopped: Event, on_ready: Callable[[], None]) -> None:
    """Creates the experiments once the server is up, and sends visitors until `stopped`."""
    with httpx.Client(base_url=url, timeout=TIMEOUT_SECONDS, trust_env=False) as client:
        while not _is_ready(client):
            if stopped.wait(0.1):
                return
        for scene in SCENES:
            _post(client, "/experiments", scene.definition)
        on_ready()
        random = Random(0)
        for tick in count():
            due = time.monotonic() + TICK_SECONDS
            for scene in SCENES:
                # The viewer may have deleted the experiment, or retired all its arms.
                with suppress(httpx.HTTPError):
                    visit(client, scene, _visitors(tick), random)
            if stopped.wait(due - time.monotonic()):
                return


def visit(client: httpx.Client, scene: Scene, visitors: int, random: Random) -> None:
    calls = [scene.call(random) for _ in range(visitors)]
    path = f"/experiments/{scene.definition['id']}/choose/batch"
    decisions = _post(client, path, {"requests": calls})["decisions"]
    events = [
        {"decision_id": decision["decision_id"], "metric": metric, "value": value}
        for call, decision in zip(calls, decisions, strict=True)
        for metric, value in scene.outcomes(call, decision, random)
    ]
    _post(client, "/events/batch", {"events": events})


def _visitors(tick: int) -> int:
    """For each experiment: few at first, so that the learning can be seen, then a rush for the
    verdicts, then a trickle that is light on the machine."""
    return min(15 * (tick + 1), 300) if tick < RUSH_TICKS else 40


def _is_ready(client: httpx.Client) -> bool:
    try:
        return client.get("/readyz").is_success
    except httpx.TransportError:
        return False


def _post(client: httpx.Client, path: str, body: Json) -> Json:
    return dict(client.post(path, json=body).raise_for_status().json())
