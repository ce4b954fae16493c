"""Every policy. The API's schema, the simulator and the contract tests all read this list."""

from typing import TYPE_CHECKING, Annotated, Any, Union

from pydantic import BeforeValidator, Field, TypeAdapter

from armful.bandits.policies import identification
from armful.bandits.policies.base import Policy
from armful.bandits.policies.fixed import Fixed
from armful.bandits.policies.lints import LinTs
from armful.bandits.policies.linucb import LinUcb
from armful.bandits.policies.thompson import Thompson
from armful.bandits.policies.ucb import Ucb
from armful.bandits.policies.uniform import Uniform

_CLASSES: tuple[type[Policy], ...] = (
    Thompson,
    Uniform,
    Fixed,
    Ucb,
    LinUcb,
    LinTs,
    *identification.POLICIES,
)

POLICIES: dict[str, type[Policy]] = {cls.model_fields["name"].default: cls for cls in _CLASSES}


def _expand_name(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


if TYPE_CHECKING:
    AnyPolicy = Policy
else:
    _Described = Annotated[Union[_CLASSES], Field(discriminator="name")]  # noqa: UP007
    AnyPolicy = Annotated[
        _Described, BeforeValidator(_expand_name, json_schema_input_type=_Described | str)
    ]

parse_policy = TypeAdapter(AnyPolicy).validate_python
"""A policy from its name, or from `{"name": ..., parameters}`."""
