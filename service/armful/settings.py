"""How a server is set up. Each field is an option of `armful serve` and an `ARMFUL_*` variable."""

import ipaddress
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

LogLevel = Literal["debug", "info", "warning", "error"]
DEFAULT_PORT = 8000
NAME_CHARACTERS = 64
LINK_SCHEMES = ("tcp://", "udp://", "sctp://")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ARMFUL_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65_535)] = DEFAULT_PORT
    database_url: str = Field("sqlite:///armful.db", repr=False)  # it may hold a password
    workers: Annotated[int, Field(ge=1, le=256)] = 1
    admin_key: SecretStr = SecretStr("")
    client_key: SecretStr = SecretStr("")
    viewer_key: SecretStr = SecretStr("")
    key_names: SecretStr = SecretStr("")
    """As in `ana=KEY,ci=KEY`. They are apart from the keys because a key may hold any sign."""
    no_auth: bool = False
    retention_days: Annotated[float, Field(gt=0, le=36_500)] | None = None
    log_level: LogLevel = "info"

    @property
    def admin_keys(self) -> list[str]:
        return _listed(self.admin_key)

    @property
    def client_keys(self) -> list[str]:
        return _listed(self.client_key)

    @property
    def viewer_keys(self) -> list[str]:
        return _listed(self.viewer_key)

    @property
    def names(self) -> dict[str, str]:
        """The name of each key that has one."""
        return {key: name for name, key in _pairs(self.key_names)}

    def variables(self) -> dict[str, str]:
        """The environment in which another process has these settings."""
        plain = {
            name: value.get_secret_value() if isinstance(value, SecretStr) else value
            for name, value in self
        }
        return {f"ARMFUL_{name.upper()}": "" if v is None else str(v) for name, v in plain.items()}

    @field_validator("port", mode="before")
    @classmethod
    def _unless_injected(cls, port: object) -> object:
        """Kubernetes and Docker's links set ARMFUL_PORT=tcp://IP:PORT for a service `armful`.

        That is where others reach it, which need not be where it listens.
        """
        return DEFAULT_PORT if isinstance(port, str) and port.startswith(LINK_SCHEMES) else port

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        has_keys = bool(self.admin_keys or self.client_keys or self.viewer_keys)
        if has_keys and self.no_auth:
            raise ValueError("--no-auth contradicts the keys that are set; drop one or the other")
        if not (has_keys or self.no_auth or is_loopback(self.host)):
            raise ValueError(
                f"anyone who can reach {self.host} could read and delete every experiment. "
                "Set ARMFUL_ADMIN_KEY, or pass --no-auth if the network is trusted"
            )
        if self.workers > 1 and self.database_url.startswith("sqlite"):
            raise ValueError("SQLite serves one process; use Postgres for --workers above 1")
        return self

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        """No message quotes a name, since it may be a key in the wrong place."""
        stronger = {*self.admin_keys, *self.client_keys}
        if stronger.intersection(self.viewer_keys):
            raise ValueError("a viewer key is also an admin or a client key; give it its own")
        keys, named = stronger.union(self.viewer_keys), set()
        for number, (name, key) in enumerate(_pairs(self.key_names), 1):
            entry = f"entry {number} of ARMFUL_KEY_NAMES"
            if key not in keys:
                raise ValueError(f"{entry} must be NAME=KEY, with a key that is set")
            if key in named:
                raise ValueError(f"{entry} names a key that already has a name")
            if name in keys:
                raise ValueError(f"{entry} has a key as its name, and names are shown to viewers")
            if not (0 < len(name) <= NAME_CHARACTERS and name.isprintable()):
                raise ValueError(f"{entry} needs a name of 1 to {NAME_CHARACTERS} characters")
            named.add(key)
        return self


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _listed(keys: SecretStr) -> list[str]:
    return [key.strip() for key in keys.get_secret_value().split(",") if key.strip()]


def _pairs(names: SecretStr) -> list[tuple[str, str]]:
    parts = (entry.partition("=") for entry in _listed(names))
    return [(name.strip(), key.strip()) for name, _, key in parts]
