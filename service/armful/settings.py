"""How a server is set up. Each field is an option of `armful serve` and an `ARMFUL_*` variable."""

import ipaddress
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

LogLevel = Literal["debug", "info", "warning", "error"]
DEFAULT_PORT = 8000
LINK_SCHEMES = ("tcp://", "udp://", "sctp://")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ARMFUL_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65_535)] = DEFAULT_PORT
    database_url: str = Field("sqlite:///armful.db", repr=False)  # it may hold a password
    workers: Annotated[int, Field(ge=1, le=256)] = 1
    admin_key: SecretStr = SecretStr("")
    client_key: SecretStr = SecretStr("")
    no_auth: bool = False
    retention_days: Annotated[float, Field(gt=0, le=36_500)] | None = None
    log_level: LogLevel = "info"

    @property
    def admin_keys(self) -> list[str]:
        return _listed(self.admin_key)

    @property
    def client_keys(self) -> list[str]:
        return _listed(self.client_key)

    @field_validator("port", mode="before")
    @classmethod
    def _unless_injected(cls, port: object) -> object:
        """Kubernetes and Docker's links set ARMFUL_PORT=tcp://IP:PORT for a service `armful`.

        That is where others reach it, which need not be where it listens.
        """
        return DEFAULT_PORT if isinstance(port, str) and port.startswith(LINK_SCHEMES) else port

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        has_keys = bool(self.admin_keys or self.client_keys)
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


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _listed(keys: SecretStr) -> list[str]:
    return [key.strip() for key in keys.get_secret_value().split(",") if key.strip()]
