"""Worlds that send raw JSON. Each is a function from a seed to a stream of rounds."""

import csv
import gzip
import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

START = datetime(2025, 3, 3, tzinfo=UTC)
WORDS = [f"{a}{b}" for a in ("ba", "ce", "di", "fo", "gu", "ha") for b in "klmnprstvz"]


class Round(NamedTuple):
    context: Any
    candidates: list[dict]
    """Each has an `id`, and perhaps `features` and a `value`."""
    means: np.ndarray
    """Each candidate's expected reward, which no agent sees."""
    rewards: np.ndarray
    delay: int = 0
    """Rounds until the reward is reported."""


def pick(rng, options):
    return options[int(rng.random() * len(options))]


def some(rng, options, count):
    return [options[index] for index in rng.permutation(len(options))[:count]]


def clicks(rng, context, candidates, means, delay=0):
    means = np.asarray(means, float)
    return Round(context, candidates, means, (rng.random(len(means)) < means) * 1.0, delay)


def listed(*ids):
    return [{"id": id} for id in ids]


def clutter(rng, step):
    """What a backend sends along, none of which matters."""
    browser = pick(rng, ["Chrome", "Safari", "Firefox", "Edge"])
    return {
        "request_id": f"{rng.integers(1 << 62):x}",
        "session": {"id": int(rng.integers(1 << 60)), "depth": int(rng.geometric(0.3))},
        "visitor": f"v{rng.zipf(1.2) % 1_000_000}",
        "agent": f"Mozilla/5.0 {browser}/{rng.integers(110, 125)}",
        "path": f"/{pick(rng, WORDS[:8])}/{rng.integers(3_000)}",
        "at": (START + timedelta(seconds=45 * step)).isoformat(),
        "embedding": rng.normal(size=8).round(3).tolist(),
        "country": pick(rng, ["US", "US", "GB", "DE", "IN", "BR", "JP", None]),
        "spend": 1e9 if rng.random() < 0.002 else round(rng.lognormal(3, 1), 2),
        "returning": bool(rng.random() < 0.4),
    }


def ads(seed, steps=20_000, mean_delay=0):
    """200 creatives that churn, 12 to a call with bids, and click rates of a few per cent.

    A visitor's interests and age matter through the ad's topic, and their device through its
    format. Creatives also differ in quality.
    """
    rng = np.random.default_rng(seed)
    topics = ["autos", "books", "food", "games", "health", "money", "sport", "travel"]
    formats, devices = ["banner", "native", "video"], ["desktop", "phone", "tablet"]
    # An interest favours a topic of another name, so that matching names is no short cut.
    favoured = dict(zip(WORDS[:8], some(rng, topics, 8), strict=True))
    suited = dict(zip(devices, some(rng, formats, 3), strict=True))
    by_age = dict(zip(topics, rng.permutation(np.linspace(-0.6, 0.6, 8)), strict=True))

    def creative(number):
        features = {
            "topic": pick(rng, topics),
            "format": pick(rng, formats),
            "advertiser": f"brand{rng.integers(40)}",
            "title": " ".join(some(rng, WORDS, 3)),
        }
        return f"ad{number}", features, rng.normal(0, 0.3)

    live = [creative(number) for number in range(200)]
    for step in range(steps):
        if step % 50 == 0:
            live[rng.integers(200)] = creative(200 + step)
        interests, age = some(rng, WORDS[:8], rng.integers(1, 3)), int(rng.integers(18, 70))
        device, liked = pick(rng, devices), {favoured[interest] for interest in interests}
        user = {"interests": interests, "age": age if rng.random() < 0.9 else None}
        shown = some(rng, live, 12)
        odds = [
            quality
            + 1.3 * (ad["topic"] in liked)
            + 0.7 * (ad["format"] == suited[device])
            + by_age[ad["topic"]] * (age - 44) / 26
            for _, ad, quality in shown
        ]
        candidates = [
            {"id": id, "features": ad, "value": round(rng.lognormal(0, 0.3), 2)}
            for id, ad, _ in shown
        ]
        context = clutter(rng, step) | {"user": user, "device": device}
        delay = int(rng.exponential(1) * mean_delay)
        yield clicks(rng, context, candidates, expit(logit(0.02) + np.array(odds)), delay)


def five_arms(seed, steps=5_000, useless=True):
    rng = np.random.default_rng(seed)
    means = rng.permutation([0.04, 0.05, 0.06, 0.08, 0.11])
    other = np.random.default_rng([seed, 1])  # so that the rewards are the same with no context
    for step in range(steps):
        yield clicks(rng, clutter(other, step) if useless else None, listed(*"abcde"), means)


def _switch(rng, context, on):
    """`b` is the better arm when the signal is on, and `a` when it is off."""
    return clicks(rng, context, listed("a", "b"), [0.1, 0.3] if on else [0.3, 0.1])


def word(seed, steps=6_000):
    """A word in the titles of candidates that are never seen twice."""
    rng = np.random.default_rng(seed)
    for step in range(steps):
        titles = [some(rng, WORDS, 5) for _ in range(5)]
        candidates = [
            {"id": f"{step}.{index}", "features": {"title": " ".join(title)}}
            for index, title in enumerate(titles)
        ]
        yield clicks(rng, None, candidates, [0.3 if WORDS[7] in t else 0.1 for t in titles])


def hour(seed, steps=6_000):
    rng = np.random.default_rng(seed)
    for _ in range(steps):
        at = START + timedelta(seconds=int(rng.integers(90 * 86_400)))
        text = at.strftime("%Y-%m-%dT%H:%M:%S") + pick(rng, ["Z", "+09:00", "-05:00"])
        yield _switch(rng, {"at": text}, at.hour >= 18 or at.hour < 2)


def member(seed, steps=6_000):
    rng = np.random.default_rng(seed)
    for _ in range(steps):
        tags = some(rng, WORDS[:20], rng.integers(2, 9))
        yield _switch(rng, {"tags": tags}, WORDS[3] in tags)


def outlier(seed, steps=6_000):
    rng = np.random.default_rng(seed)
    for step in range(steps):
        number = 1e9 if step % 500 == 3 else rng.random() * 100
        yield _switch(rng, {"basket": number}, number > 60)


def publisher(seed, steps=14_000):
    """After 10,000 publishers that favour `a`, half of the traffic is from one that favours `b`."""
    rng = np.random.default_rng(seed)
    for step in range(steps):
        late = step >= 10_000 and rng.random() < 0.5
        name = "latecomer" if late else f"site{step if step < 10_000 else rng.integers(10_000)}"
        yield _switch(rng, {"publisher": name}, late)


def change(seed, steps=12_000, segments=4, moves=1, later=1.0):
    """Each segment has a favourite arm. Halfway it `moves` on, and all rates become `later` times
    what they were."""
    rng = np.random.default_rng(seed)
    for step in range(steps):
        segment = int(rng.integers(segments))
        is_late = 2 * step >= steps
        means = np.where(np.arange(4) == (segment + moves * is_late) % 4, 0.25, 0.1)
        means *= later if is_late else 1
        yield clicks(rng, {"segment": WORDS[segment]}, listed(*"abcd"), means)


def movielens(folder):
    with gzip.open(folder / "movielens.jsonl.gz", "rt") as file:
        for line in map(json.loads, file):
            rewards = np.array(line["rewards"], float)
            yield Round(line["context"], line["candidates"], rewards, rewards)


def labelled(folder, name):
    """The reward is 1 when the arm is the row's label."""
    with gzip.open(folder / f"{name}.csv.gz", "rt") as file:
        rows = [(row.pop("label"), row) for row in csv.DictReader(file)]
    labels = sorted({label for label, _ in rows})
    for label, row in rows:
        rewards = (np.array(labels) == label) * 1.0
        yield Round({k: _typed(v) for k, v in row.items()}, listed(*labels), rewards, rewards)


def _typed(text):
    with suppress(ValueError):
        return float(text)
    return text


def shop(seed, steps=10_000):
    """Amounts with a long tail. An offer's worth depends on the basket's lines and the weekday."""
    rng = np.random.default_rng(seed)
    for step in range(steps):
        lines = [
            {"aisle": aisle, "price": round(rng.lognormal(3, 0.8), 2)}
            for aisle in some(rng, WORDS[:10], rng.integers(1, 4))
        ]
        at = START + timedelta(seconds=int(rng.integers(60 * 86_400)))
        dear = np.mean([line["price"] for line in lines]) > 30
        gifts = any(line["aisle"] in WORDS[:2] for line in lines)
        rates = np.array(
            [0.16, 0.1 + 0.2 * dear, 0.1 + 0.2 * gifts, 0.1 + 0.2 * (at.weekday() > 4)]
        )
        spent = (rng.random(4) < rates) * rng.lognormal(8 - 0.7**2 / 2, 0.7, 4)
        context = clutter(rng, step) | {"basket": lines, "at": at.isoformat()}
        offers = listed("none", "instalments", "wrapping", "express")
        yield Round(context, offers, rates * np.exp(8), spent)


def news(seed, steps=10_000):
    """Stories that last a few hundred rounds, and are read by those whose embedding agrees."""
    rng = np.random.default_rng(seed)
    stories = [(rng.normal(size=24), rng.normal(0, 0.4)) for _ in range(30 + steps // 20)]
    for step in range(steps):
        taste, shown = rng.normal(size=24), step // 20 + rng.permutation(30)[:8]
        odds = [-2.5 + stories[n][1] + 0.15 * taste @ stories[n][0] for n in shown]
        candidates = [
            {"id": f"story{n}", "features": {"embedding": stories[n][0].round(3).tolist()}}
            for n in shown
        ]
        context = {"reader": {"id": int(rng.integers(10**5)), "taste": taste.round(3).tolist()}}
        yield clicks(rng, context, candidates, expit(odds))
