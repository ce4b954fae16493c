"""Reads a request's body, within the limits of size and time, and validates it."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.types import Message, Receive

from armful import limits
from armful.errors import Invalid, TooLarge, TooSlow
from armful.validation import describe

M = TypeVar("M", bound=BaseModel)

PAUSES_PER_BODY = 6


async def chunks(
    receive: Receive, headers: Mapping[bytes, bytes], limit: int
) -> AsyncIterator[bytes]:
    _check_size(int(headers.get(b"content-length", 0)), limit)
    size, more = 0, True
    while more:
        message = await _next_message(receive)
        chunk, more = _content(message), message.get("more_body", False)
        size += len(chunk)
        _check_size(size, limit)
        yield chunk


async def whole(
    receive: Receive, headers: Mapping[bytes, bytes], limit: int, arrived: bool
) -> bytes:
    if arrived:  # as nearly always, which saves setting a timer
        only = _content(await receive())
        _check_size(len(only), limit)
        return only
    body, deadline = bytearray(), time.monotonic() + PAUSES_PER_BODY * limits.BODY_SECONDS
    async for chunk in chunks(receive, headers, limit):
        if time.monotonic() > deadline:
            raise TooSlow("The body is arriving too slowly. Send it again.")
        body += chunk
    return bytes(body)


def parse(model: type[M], body: bytes) -> M:
    """Whatever the `Content-Type`, so that plain `curl -d` works. No body means `{}`."""
    body = body.strip() or b"{}"
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        found = error.errors(include_url=False, include_input=False)
    if found[0]["type"] == "json_invalid":
        cause = found[0]["ctx"]["error"]
        if "surrogate" in cause or "hex escape" in cause:
            cause += ", which may be half of a surrogate pair"
        raise Invalid(f"The body is not valid JSON: {cause}. Check its quoting.", "malformed_json")
    raise Invalid(describe(found, from_json(body)))


async def _next_message(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(limits.BODY_SECONDS):
            return await receive()
    except TimeoutError:
        raise TooSlow(f"The body paused for {limits.BODY_SECONDS:g} s. Send it again.") from None


def _content(message: Message) -> bytes:
    if message["type"] == "http.disconnect":
        raise TooSlow("The caller left before the body was complete.")
    content: bytes = message.get("body", b"")
    return content


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"The body is over the limit of {limit >> 20:,} MiB. Send less at a time.")
