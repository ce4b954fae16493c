"""Who may call what."""

import hmac
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from urllib.parse import urlsplit

from armful.errors import Forbidden, Unauthorized
from armful.settings import Settings, is_loopback


class Access(IntEnum):
    PUBLIC = 0
    CLIENT = 1
    ADMIN = 2


class Guard:
    def __init__(self, settings: Settings) -> None:
        self._keys = [(key.encode(), Access.ADMIN) for key in settings.admin_keys]
        self._keys += [(key.encode(), Access.CLIENT) for key in settings.client_keys]
        self._any_host = settings.no_auth

    def check(self, headers: Mapping[bytes, bytes], needed: Access) -> None:
        if not self._keys:
            self._check_origin(headers)
        elif needed > Access.PUBLIC and self._granted(headers) < needed:
            raise Forbidden("The client key only decides and rewards. Use the admin key.")

    def _granted(self, headers: Mapping[bytes, bytes]) -> Access:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        offered = headers.get(b"x-api-key") or (
            token.strip() if scheme.lower() == b"bearer" else b""
        )
        for key, access in self._keys:
            if hmac.compare_digest(offered, key):
                return access
        problem = "That key is not known" if offered else "A key is needed"
        raise Unauthorized(f"{problem}. Send `Authorization: Bearer KEY` or `X-API-Key: KEY`.")

    def _check_origin(self, headers: Mapping[bytes, bytes]) -> None:
        """With no key, a web page must not be able to use its visitor's server."""
        host = headers.get(b"host", b"localhost")
        if not self._any_host and not _is_local(host):
            raise Forbidden(
                "With no key set, this server answers only to localhost. "
                "Set ARMFUL_ADMIN_KEY to serve under another name.",
                "foreign_host",
            )
        origin = headers.get(b"origin")
        foreign = origin is not None and origin.partition(b"://")[2].lower() != host.lower()
        if foreign or headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin"):
            raise Forbidden(
                "With no key set, other sites may not call this server. Call it from your "
                "backend, or type its address into the browser.",
                "cross_site",
            )


@lru_cache(maxsize=16)
def _is_local(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit(b"//" + host).hostname.decode())  # type: ignore[union-attr]
    except (ValueError, AttributeError):
        return False
