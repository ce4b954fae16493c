"""Sends the outbox's messages, signed and retried as Standard Webhooks specifies.

Each experiment's messages go out in turn, and each receiver gets one at a time. So a receiver that
hangs holds one connection, and delays only what is meant for it.
"""

import asyncio
import logging
import random
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

import orjson

from armful.errors import ArmfulError, Conflict, NotFound, Unavailable
from armful.live.alerts.signals import Signal
from armful.live.alerts.watcher import standing_of
from armful.live.experiments.experiment import Experiment, load
from armful.live.experiments.patches import ExperimentPatch
from armful.live.management.editor import Editor
from armful.live.runtime.clock import SECOND, Clock, rfc3339
from armful.storage import alerts
from armful.storage.database import Database
from armful.storage.records import Message
from armful.tuning import Tuning

logger = logging.getLogger(__name__)

CONNECTIONS = 256
LISTED = 20
LONGEST_PAUSE, PATIENCE = 3_600 * SECOND, 3 * 86_400 * SECOND
LONGEST_REST = alerts.CLOCK_ERROR - 2 * LONGEST_PAUSE
TEST = Signal("test", "test", "This is a test of the webhook.", {})

DISCORD = r"/api(/v\d+)?/webhooks/\d+/[\w-]+"
CHAT_PATHS = (
    r"/services/T\w+/B\w+/\w+",  # Slack
    r".*/hooks/[a-z0-9]{26}",  # Mattermost
    r".*/hooks/[A-Za-z0-9]{17,24}/[\w-]{48}",  # Rocket.Chat
    r"/v1/spaces/[\w-]+/messages",  # Google Chat
    DISCORD + "/slack",
)
CHAT_CHARACTERS = 2_000
"""Discord refuses more."""
MARKUP = re.compile(r"(?<=@)|(?<=\])(?=\()|(?<=:)(?=//)|(?<=www)(?=\.)")
"""The place within a mention, a Markdown link or image, and a bare address."""
ZERO_WIDTH_SPACE = "\u200b"


class SendResult(NamedTuple):
    """How one attempt went."""

    error: str | None = None
    """Why it failed. This never holds the address, which may be a secret."""
    is_final: bool = False
    rest: int | None = None
    """For how long the receiver has asked to be sent nothing."""


REMOVED = SendResult("The webhook was removed.", is_final=True)
GONE = SendResult("The answer was 410, so the webhook was removed. Set it again.", is_final=True)


class Webhooks:
    def __init__(self, database: Database, editor: Editor, clock: Clock, tuning: Tuning) -> None:
        self._database, self._editor = database, editor
        self._clock, self._seconds = clock, tuning.webhook_seconds
        self._sending: dict[int, asyncio.Task[None]] = {}
        self._connections = asyncio.Semaphore(CONNECTIONS)
        self._turns: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()
        self._resting_until: dict[str | None, int] = {}

    async def send_due(self) -> None:
        """Starts sending for each experiment that has messages due, and waits for none."""
        now = self._clock()
        self._resting_until = {url: end for url, end in self._resting_until.items() if end > now}
        for key in await asyncio.to_thread(self._experiments_due):
            if key not in self._sending:
                task = self._sending[key] = asyncio.create_task(self._send_all(key))
                task.add_done_callback(partial(self._sending.pop, key))

    async def close(self) -> None:
        """What is cut short here is sent again, under the same id."""
        for task in self._sending.values():
            task.cancel()
        await asyncio.gather(*self._sending.values(), return_exceptions=True)

    def describe(self, experiment: Experiment) -> dict[str, Any]:
        secret = standing_of(self._database, experiment.key).secret
        with self._database.reading() as connection:
            messages = alerts.latest_messages(connection, experiment.key, LISTED)
        url = experiment.definition.webhook
        return {"url": url, "secret": secret, "messages": list(map(_view, messages))}

    def post_test(self, experiment: Experiment) -> dict[str, Any]:
        if experiment.definition.webhook is None:
            raise Conflict("This experiment has no `webhook`. Set one with PATCH.", "no_webhook")
        message = TEST.message(experiment, self._clock())
        with self._database.writing() as connection:
            alerts.post(connection, [message])
        return _view(message)

    def _experiments_due(self) -> list[int]:
        with self._database.reading() as connection:
            return alerts.with_messages_due(connection, self._clock())

    async def _send_all(self, key: int) -> None:
        with suppress(Unavailable, TimeoutError):  # what is left comes due again
            while await self._send_next(key):
                pass

    async def _send_next(self, key: int) -> bool:
        """Sends one message, and returns whether there may be more to send now."""
        url = await asyncio.to_thread(self._address, key)
        turn = self._turns.setdefault(url, asyncio.Lock())
        async with asyncio.timeout(self._seconds):  # by then the address may have been mended
            await turn.acquire()
        try:
            async with self._connections:
                message = await asyncio.to_thread(self._claim, key, url)
                if message is None:
                    return False
                result = REMOVED if url is None else await self._attempt(message, url)
            due_at = self._next_attempt(message, result)
            if due_at and result.rest is not None:
                self._resting_until[url] = due_at
            await asyncio.to_thread(self._conclude, message, url, result, due_at)
            return True
        finally:
            turn.release()

    def _address(self, key: int) -> str | None:
        """The webhook's address as it is now, so that mending it lets what waits through."""
        experiment = self._experiment(key)
        return experiment.definition.webhook if experiment else None

    def _experiment(self, key: int) -> Experiment | None:
        try:
            with self._database.reading() as connection:
                return load(connection, key)[0]
        except Unavailable:
            raise
        except ArmfulError:
            return None

    def _claim(self, key: int, url: str | None) -> Message | None:
        """The next message, which no other replica takes up until this attempt has had its time."""
        now = self._clock()
        with self._database.reading() as connection:
            old = alerts.next_message(connection, key, now)
        if old is None or url != self._address(key):
            return None
        new = old._replace(attempts=old.attempts + 1, due_at=now + int(2 * self._seconds * SECOND))
        with self._database.writing() as connection:
            if (rest_ends := self._resting_until.get(url, 0)) > now:
                alerts.replace_message(connection, old, old._replace(due_at=rest_ends))
                return None
            return new if alerts.replace_message(connection, old, new) else None

    async def _attempt(self, message: Message, url: str) -> SendResult:
        from standardwebhooks import Webhook  # it loads httpx, which most servers never need

        standing = await asyncio.to_thread(standing_of, self._database, message.experiment)
        (url, body), now = _for_chat(url, message.body), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(standing.secret).sign(message.id, now, body),
        }
        return await _post(url, headers, body, self._seconds)

    def _next_attempt(self, message: Message, result: SendResult) -> int | None:
        now = self._clock()
        if not result.error or result.is_final or now - message.created_at >= PATIENCE:
            return None
        pause = min(2 * SECOND << min(message.attempts - 1, 20), LONGEST_PAUSE)
        # At random, so that the messages of one outage do not all return at once.
        return now + (result.rest or 0) + random.randint(pause // 2, pause)

    def _conclude(
        self, message: Message, url: str | None, result: SendResult, due_at: int | None
    ) -> None:
        if result.error and url:
            logger.warning("A webhook failed: %s", result.error, extra={"webhook_id": message.id})
        experiment = self._experiment(message.experiment) if result is GONE else None
        if experiment and experiment.definition.webhook == url:
            with suppress(NotFound):
                self._editor.patch(experiment.id, ExperimentPatch(webhook=None), by="armful")
        concluded = message._replace(due_at=due_at, error=result.error)
        with self._database.writing() as connection:
            alerts.replace_message(connection, message, concluded)


async def _post(url: str, headers: dict[str, str], body: str, seconds: float) -> SendResult:
    import httpx

    logging.getLogger("httpx").setLevel(logging.WARNING)
    try:
        # Reading the certificates takes a while.
        client = await asyncio.to_thread(httpx.AsyncClient, follow_redirects=False, timeout=None)
    except (ValueError, OSError, httpx.InvalidURL):
        return SendResult("The server's proxy or certificate variables cannot be used.")
    try:
        sending = client.stream("POST", url, content=body.encode(), headers=headers)
        async with asyncio.timeout(seconds), client, sending as response:
            status, retry_after = response.status_code, response.headers.get("retry-after")
    except TimeoutError:
        return SendResult(f"There was no answer within {seconds:g} seconds.")
    except Exception as error:  # httpx lets some errors of the layers below it through
        return SendResult(f"It could not be sent ({type(error).__name__}).")
    if 200 <= status < 300:
        return SendResult()
    if status == 410:
        return GONE
    detail = f"The answer was {status}{', and redirects are not followed' * (status // 100 == 3)}."
    return SendResult(
        detail, rest=_rest(retry_after or "") if retry_after or status == 429 else None
    )


def _rest(retry_after: str) -> int:
    """The wait that a `Retry-After` header asks for, in seconds or as a date, or else 0."""
    with suppress(ValueError, OverflowError):
        try:
            seconds = float(retry_after)
        except ValueError:
            end = parsedate_to_datetime(retry_after)
            seconds = (end.replace(tzinfo=end.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
        return int(min(max(seconds * SECOND, 0), LONGEST_REST))
    return 0


def _view(message: Message) -> dict[str, Any]:
    body = orjson.loads(message.body)
    state = "pending" if message.due_at else "failed" if message.error else "delivered"
    return {
        "id": message.id,
        "type": body["type"],
        "text": body["text"],
        "created_at": rfc3339(message.created_at),
        "state": state,
        "attempts": message.attempts,
        "error": message.error,
    }


def _for_chat(url: str, body: str) -> tuple[str, str]:
    """The address and body to send, fitted to a chat service's incoming hook if `url` is one.

    Such a hook takes a line of text and little else: Mattermost refuses a `type` that it does not
    know, and Google Chat any field that it does not know. It is told by the shape of its path,
    since several of these services run under any host name.

    >>> _for_chat("https://discord.com/api/webhooks/123/abc", '{"type": "test", "text": "Hello"}')
    ('https://discord.com/api/webhooks/123/abc/slack', '{"text":"Hello"}')
    """
    parts = urlsplit(url)
    path = parts.path.rstrip("/")
    if re.fullmatch(DISCORD, path):  # it takes `text` only at its Slack-compatible address
        url = parts._replace(path=f"{path}/slack").geturl()
    elif not any(re.fullmatch(pattern, path) for pattern in CHAT_PATHS):
        return url, body
    return url, orjson.dumps({"text": _inert(orjson.loads(body)["text"])}).decode()


def _inert(text: str) -> str:
    """An arm called @channel must notify nobody. `text` already has its < and > escaped."""
    return MARKUP.sub(ZERO_WIDTH_SPACE, " ".join(text.split()))[:CHAT_CHARACTERS]
