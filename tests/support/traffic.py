"""Live experiments for the example of any policy."""

from tests.support.policies import EXAMPLES, VARIANTS
from tests.support.server import ok


def create_example(api, name, id=None, **fields):
    example = (EXAMPLES | VARIANTS)[name]
    fields = {
        "policy": example.policy,
        "reward": example.reward | fields.pop("reward", {}),
    } | fields
    return api.create(example.arms, id=id or name, **fields)


def pay(api, decision):
    """Send a reward of the kind that the decision's policy takes, and return its status."""
    value = int(decision["decision_id"], 16) % 2
    outcome = {"reward": value}
    if decision["experiment_id"] == "cluster_rows":
        outcome = {"observation": [value] * EXAMPLES["cluster_rows"].policy["features"]}
    return ok(api.post("/reward", json={"decision_id": decision["decision_id"], **outcome}))[
        "status"
    ]
