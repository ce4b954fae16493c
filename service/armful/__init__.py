"""A self-hosted decision service: multi-armed bandits over HTTP."""

from typing import TYPE_CHECKING

from armful.errors import (
    ArmfulError,
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    TooLarge,
    Unauthorized,
    Unavailable,
)

__all__ = [
    "ArmfulError",
    "AsyncClient",
    "Client",
    "Conflict",
    "Decision",
    "Forbidden",
    "Invalid",
    "NotFound",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
]

if TYPE_CHECKING:
    from armful.client import AsyncClient, Client, Decision
else:

    def __getattr__(name):
        """The client loads on first use, so that the server's processes do not pay for it."""
        if name not in __all__:
            raise AttributeError(f"module 'armful' has no attribute {name!r}")
        from armful import client

        return getattr(client, name)
