"""What each policy needs of an experiment, so that a form can offer only what will be accepted.

It is found by putting small experiments through the checks of a real creation. So it cannot
disagree with them, and a new policy has nothing to declare.
"""

from functools import cache
from typing import Any, Literal

from pydantic import ValidationError

from armful.bandits.policies.capabilities import Feedback
from armful.bandits.policies.registry import POLICIES
from armful.bandits.reporting.models import Output
from armful.errors import Invalid
from armful.live.experiments.definition import Definition
from armful.live.management.editor import drafted

NAMED = ["a", "b"]
PRICED = [{"id": "a", "price": 1}, {"id": "b", "price": 2}]


class PolicyNeeds(Output):
    """What a policy needs of an experiment, while its optional parameters are left out."""

    arms: Literal["required", "priced", "optional", "none"]
    """`priced`: each needs a `price` or a `factor`. `optional`: calls may bring `candidates`
    instead. `none`: the policy makes its own."""
    feedback: Feedback
    """What comes back: an arm's reward, who won a duel, a row of measurements, or one of them."""
    amounts: Literal["any", "bounded", "none"]
    """Which rewards of the type `real` it takes. `bounded` ones have a `min` and a `max`."""
    sticky: Literal["always", "by_default", "if_asked"]
    """When a subject who returns gets the same decision."""


@cache
def needs_of(name: str) -> PolicyNeeds:
    policy = _example(name)

    def accepted(arms: list[Any], **settings: Any) -> Definition | None:
        document = {"id": "example", "policy": policy, "arms": arms, **settings}
        try:
            return drafted(Definition.model_validate(document)).definition
        except (ValidationError, Invalid):
            return None

    arms: list[Any] = NAMED
    needs: dict[str, Any] = {"arms": "required", "amounts": "any", "sticky": "if_asked"}
    if accepted([]):
        arms, needs["arms"] = [], "optional" if accepted(NAMED) else "none"
    elif accepted(PRICED) and not accepted(NAMED):
        arms, needs["arms"] = PRICED, "priced"
    if usual := accepted(arms):  # or else its example parameters do not suit, and nothing is known
        if not accepted(arms, reward={"type": "real"}):
            is_bounded = accepted(arms, reward={"type": "real", "min": 0, "max": 10})
            needs["amounts"] = "bounded" if is_bounded else "none"
        if usual.sticky:
            needs["sticky"] = "by_default" if accepted(arms, sticky=False) else "always"
    return PolicyNeeds(feedback=POLICIES[name].feedback, **needs)


def _example(name: str) -> dict[str, Any]:
    """The policy with a value for each required parameter: rising numbers from 2, or an arm."""
    schema = POLICIES[name].model_json_schema()
    example: dict[str, Any] = {"name": name}
    for number, parameter in enumerate(schema.get("required", ()), 2):
        is_number = schema["properties"][parameter].get("type") in ("integer", "number")
        example[parameter] = number if is_number else NAMED[0]
    return example
