"""Uvicorn's HTTP connection, with less patience and fewer system calls."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from armful import limits

KEEP_ALIVE_SECONDS = 75
"""Longer than the usual load balancer's, so that it never sends on a closing connection."""
HEAD_BYTES = 64 << 10
ARRIVED = "arrived"
"""In a request's state: its whole body is here, so reading it needs no time limit."""


class Protocol(HttpToolsProtocol):
    """Hangs up on a caller whose bytes never add up to a request. Uvicorn would wait for ever."""

    _patience: asyncio.TimerHandle | None = None
    _head_bytes = 0
    _stalling = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Corked(transport)))
        self._patience = self.loop.call_later(KEEP_ALIVE_SECONDS, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        in_head = self.cycle is None or self.cycle.scope is not self.scope
        if not in_head and not self.cycle.response_complete:  # the application has the request
            if self._patience:
                self._stop_waiting()
            self.scope["state"][ARRIVED] = not self.cycle.more_body
            return
        if not self._stalling:
            self._stop_waiting()
            self._stalling = True
            self._patience = self.loop.call_later(limits.BODY_SECONDS, self.transport.close)
        # The rest of a refused body is not counted, so that its sender gets to read the refusal.
        self._head_bytes += len(data) * in_head
        if self._head_bytes > HEAD_BYTES:
            self.transport.close()

    def _stop_waiting(self) -> None:
        if self._patience:
            self._patience.cancel()
        self._patience, self._head_bytes, self._stalling = None, 0, False


class _Corked:
    """Sends the head of a successful answer with its body, in one packet rather than two."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head = transport, b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._head and data.startswith(b"HTTP/1.1 200 OK\r\n"):
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
