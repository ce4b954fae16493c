"""One example of each policy, with an environment and a live experiment that suit it."""

from dataclasses import dataclass, field, replace

import numpy as np

CLICKS = {"type": "bernoulli", "means": [0.2, 0.6, 0.3, 0.1]}
SLOPES = [[1.5, 0.0], [-1.5, 0.0], [0.0, 1.5], [0.0, -1.5]]
LINEAR = {"type": "linear", "theta": SLOPES}
LOGISTIC = {"type": "logistic", "theta": SLOPES}
CANDIDATES = {"theta": [1.5, -1.0], "arms": 4}
PRICES = [10, 20, 30, 40]
CLUSTERS = {"type": "clusters", "matrix": [[0, 0, 0], [2, 2, 0], [0, 0, 0], [2, 2, 0]]}
DUELS = {
    "type": "duels",
    "preferences": (0.5 + 0.2 * np.sign(np.subtract.outer([1, 3, 2, 0], [1, 3, 2, 0]))).tolist(),
}
REAL = {"type": "real"}
MEASURED = {"type": "real", "missing": "ignore"}
VISITOR = {"age": 41, "country": "FR", "mobile": True}


@dataclass(frozen=True)
class Example:
    policy: dict
    environment: dict = field(default_factory=lambda: CLICKS)
    arms: list = field(default_factory=lambda: ["a", "b", "c", "d"])
    """Of a live experiment. Empty if the policy makes its own."""
    reward: dict = field(default_factory=dict)
    context: dict | None = None
    """What a live request might send."""
    in_amounts: dict | None = None
    """An environment with real rewards, if `environment` has none and the policy takes them."""

    def varied(self, parameters, **fields):
        return replace(self, policy=self.policy | parameters, **fields)


def _amounts(kind):
    return {"type": kind, "means": [1.0, 3.0, 1.5, 0.5]}


_CAPPED = _amounts("lognormal") | {"max": 8.0}
_CLUSTERING = {"groups": 2, "features": 3, "sigma": 1.0}

EXAMPLES = {
    example.policy["name"]: example
    for example in [
        Example({"name": "thompson"}, in_amounts=_amounts("gaussian")),
        Example({"name": "ab_test"}, in_amounts=_amounts("gaussian")),
        Example({"name": "uniform"}, in_amounts=_CAPPED),
        Example({"name": "fixed", "arm": "1"}, arms=["0", "1", "2", "3"], in_amounts=_CAPPED),
        Example({"name": "ucb"}, in_amounts=_CAPPED),
        Example({"name": "kl_ucb"}, in_amounts=_CAPPED),
        Example({"name": "etc", "m": 20}, in_amounts=_CAPPED),
        Example({"name": "epsilon_greedy"}, in_amounts=_CAPPED),
        Example({"name": "epsilon_decreasing"}, in_amounts=_CAPPED),
        Example({"name": "auto"}, LINEAR, reward=REAL, context=VISITOR),
        Example({"name": "linucb"}, LINEAR, reward=REAL, context=VISITOR),
        Example({"name": "lints"}, LINEAR, reward=REAL, context=VISITOR),
        Example({"name": "lin_greedy"}, LINEAR, reward=REAL, context=VISITOR),
        Example({"name": "logistic_ts"}, LOGISTIC, context=VISITOR),
        Example({"name": "kernel_ucb", "components": 16}, LINEAR, reward=REAL, context=VISITOR),
        Example(
            {"name": "pricing"},
            {"type": "pricing", "prices": PRICES, "conversion": [0.7, 0.65, 0.15, 0.05]},
            arms=[{"id": str(price), "price": price} for price in PRICES],
        ),
        Example(
            {"name": "continuous", "low": 0, "high": 1, "grid_points": 9, "bumps": 5},
            {"type": "curve", "x": [0, 0.5, 1], "y": [0, 2, 0]},
            arms=[],
            reward=REAL,
        ),
        Example({"name": "exp3"}, in_amounts=_CAPPED),
        Example({"name": "tsallis_inf"}, in_amounts=_CAPPED),
        Example({"name": "sequential_halving", "budget": 400}, in_amounts=_CAPPED),
        Example({"name": "top_two"}, in_amounts=_CAPPED),
        Example({"name": "condorcet"}, DUELS, reward={"missing": "ignore"}),
        Example({"name": "cluster_rows", **_CLUSTERING}, CLUSTERS, reward=MEASURED),
        Example({"name": "cluster_entries", **_CLUSTERING}, CLUSTERS, reward=MEASURED),
    ]
}

_FEATURED = [{"id": str(size), "features": {"size": size}} for size in range(4)]

VARIANTS = {
    **{
        f"thompson-{model}{'-jeffreys' if prior else ''}": EXAMPLES["thompson"].varied(
            {"model": model, "prior": prior}, environment=_amounts(model), reward=REAL
        )
        for model in ("gaussian", "lognormal", "poisson", "exponential")
        for prior in (None, "jeffreys")
    },
    "linucb-theory": EXAMPLES["linucb"].varied({"alpha": "theory"}),
    "logistic_ts-langevin": EXAMPLES["logistic_ts"].varied({"sampler": "langevin"}),
    **{
        f"{name}-shared": EXAMPLES[name].varied(
            {"shared": True}, environment=EXAMPLES[name].environment | CANDIDATES, arms=_FEATURED
        )
        for name in ("linucb", "lints", "lin_greedy", "logistic_ts")
    },
}
"""Parameters that take a policy down another path."""
