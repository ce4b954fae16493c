"""Reads a request's body, within the limits of size and time."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping

from starlette.types import Message, Receive

from armful.errors import TooLarge, TooSlow

PAUSES_PER_BODY = 6


async def chunks(
    receive: Receive, headers: Mapping[bytes, bytes], limit: int, pause: float
) -> AsyncIterator[bytes]:
    _check_size(int(headers.get(b"content-length", 0)), limit)
    size, more = 0, True
    while more:
        message = await _next_message(receive, pause)
        chunk, more = _content(message), message.get("more_body", False)
        size += len(chunk)
        _check_size(size, limit)
        yield chunk


async def whole(
    receive: Receive, headers: Mapping[bytes, bytes], limit: int, pause: float, arrived: bool
) -> bytes:
    if arrived:  # as nearly always, which saves setting a timer
        only = _content(await receive())
        _check_size(len(only), limit)
        return only
    body, deadline = bytearray(), time.monotonic() + PAUSES_PER_BODY * pause
    async for chunk in chunks(receive, headers, limit, pause):
        if time.monotonic() > deadline:
            raise TooSlow("The body is arriving too slowly. Send it again.")
        body += chunk
    return bytes(body)


async def _next_message(receive: Receive, pause: float) -> Message:
    try:
        async with asyncio.timeout(pause):
            return await receive()
    except TimeoutError:
        raise TooSlow(f"The body paused for {pause:g} s. Send it again.") from None


def _content(message: Message) -> bytes:
    if message["type"] == "http.disconnect":
        raise TooSlow("The caller left before the body was complete.")
    content: bytes = message.get("body", b"")
    return content


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"The body is over the limit of {limit >> 20:,} MiB. Send less at a time.")
