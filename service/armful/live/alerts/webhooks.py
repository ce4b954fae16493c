"""Sends the outbox's messages, signed as Standard Webhooks specifies."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson

from armful.errors import ArmfulError, Conflict, Unavailable
from armful.live.alerts.signals import Signal
from armful.live.alerts.watcher import standing_of
from armful.live.experiments.experiment import Experiment, load
from armful.live.runtime.clock import SECOND, Clock, rfc3339
from armful.storage import alerts
from armful.storage.database import Database
from armful.storage.records import Message
from armful.tuning import Tuning

logger = logging.getLogger(__name__)

AT_ONCE = 32
LISTED = 20
LONGEST_PAUSE, PATIENCE = 3_600 * SECOND, 3 * 86_400 * SECOND
TEST = Signal("test", "test", "This is a test of the webhook.", {})


class Webhooks:
    def __init__(self, database: Database, clock: Clock, tuning: Tuning) -> None:
        self._database, self._clock, self._seconds = database, clock, tuning.webhook_seconds
        self._sending: set[asyncio.Task[None]] = set()

    async def send_due(self) -> None:
        """Starts an attempt at each, and waits for none."""
        for message in await asyncio.to_thread(self._claim, AT_ONCE - len(self._sending)):
            task = asyncio.create_task(self._attempt(message))
            self._sending.add(task)
            task.add_done_callback(self._sending.discard)

    async def close(self) -> None:
        """What is cut short here is sent again, under the same id."""
        for task in self._sending:
            task.cancel()
        await asyncio.gather(*self._sending, return_exceptions=True)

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

    def _claim(self, most: int) -> list[Message]:
        """No other replica takes these up until this attempt has had its time."""
        now = self._clock()
        with self._database.reading() as connection:
            due = alerts.due_messages(connection, now, most)
        if not due:
            return []
        later = now + round(1.5 * self._seconds * SECOND)
        pairs = [
            (old, old._replace(attempts=old.attempts + 1, due_at=later)) for old in sorted(due)
        ]
        with self._database.writing() as connection:
            return [new for old, new in pairs if alerts.replace_message(connection, old, new)]

    async def _attempt(self, message: Message) -> None:
        with suppress(Unavailable):  # it comes due again
            url, headers = await asyncio.to_thread(self._prepare, message)
            error = await _post(url, headers, message.body, self._seconds) if url else None
            await asyncio.to_thread(self._conclude, message, url is not None, error)

    def _prepare(self, message: Message) -> tuple[str | None, dict[str, str]]:
        """The address is today's, so that mending a wrong one lets what is waiting through."""
        from standardwebhooks import Webhook  # it loads httpx, which most servers never need

        try:
            with self._database.reading() as connection:
                url = load(connection, message.experiment)[0].definition.webhook
        except Unavailable:
            raise
        except ArmfulError:
            return None, {}
        secret, now = standing_of(self._database, message.experiment).secret, datetime.now(UTC)
        return url, {
            "content-type": "application/json",
            "webhook-id": message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(secret).sign(message.id, now, message.body),
        }

    def _conclude(self, message: Message, has_address: bool, error: str | None) -> None:
        now, due_at = self._clock(), None
        if error and now - message.created_at < PATIENCE:
            due_at = now + min(SECOND << min(message.attempts - 1, 20), LONGEST_PAUSE)
        if error:
            logger.warning("A webhook failed: %s", error, extra={"webhook_id": message.id})
        error = error if has_address else "The webhook was removed."
        with self._database.writing() as connection:
            alerts.replace_message(
                connection, message, message._replace(due_at=due_at, error=error)
            )


async def _post(url: str, headers: dict[str, str], body: str, seconds: float) -> str | None:
    """What went wrong, without the address, which may be a secret."""
    import httpx

    logging.getLogger("httpx").setLevel(logging.WARNING)
    try:
        # Reading the certificates takes a while.
        client = await asyncio.to_thread(httpx.AsyncClient, follow_redirects=False, timeout=None)
        sending = client.stream("POST", url, content=body.encode(), headers=headers)
        async with asyncio.timeout(seconds), client, sending as response:
            status = response.status_code
    except TimeoutError:
        return f"There was no answer within {seconds:g} seconds."
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
        return f"It could not be sent ({type(error).__name__})."
    if 200 <= status < 300:
        return None
    return f"The answer was {status}{', and redirects are not followed' * (status // 100 == 3)}."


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
