"""Import and export."""

import asyncio
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from armful import limits
from armful.api import bodies, schemas
from armful.api.problems import declared
from armful.api.routing import Call, ExperimentId, header, make_router, reply
from armful.errors import TooSlow, Unavailable, overloaded
from armful.live.background import studies
from armful.live.runtime import workers
from armful.offline.logs.reading import ReadOptions

router = make_router("Offline")
router.responses |= declared(404)

TRANSFERS_AT_ONCE = 4
READER_PAUSE_SECONDS = 60.0
MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}
FILE = {media_type: {"schema": {"type": "string"}} for media_type in MEDIA_TYPES.values()}

_transfers = threading.Semaphore(TRANSFERS_AT_ONCE)


@router.post(
    "/experiments/{id}/import",
    response_model=schemas.Imported,
    openapi_extra={"requestBody": {"required": True, "content": FILE}}
    | header("Idempotency-Key", "Makes sending the same file again harmless."),
)
async def import_log(
    id: ExperimentId, call: Call, options: Annotated[ReadOptions, Query()]
) -> Response:
    """Add past decisions from CSV or JSON Lines, gzipped or not. All or nothing."""
    experiment, key = await call.run(call.service.reader.experiment, id), call.idempotency_key
    with _transfer(), TemporaryDirectory(prefix="armful-import-") as folder:
        file = Path(folder, "upload")
        try:
            with file.open("wb") as output:
                most = limits.IMPORT_BYTES, call.service.tuning.body_seconds
                async for chunk in bodies.chunks(call.receive, call.headers, *most):
                    output.write(chunk)
        except OSError as error:
            raise Unavailable(f"The server could not hold the file: {error.strerror}.") from None
        count = await asyncio.to_thread(call.service.importer.run, experiment, file, options, key)
    await call.service.await_fit(experiment)
    return reply({"imported": count})


@router.get("/experiments/{id}/export", response_class=Response, responses={200: {"content": FILE}})
async def export_log(
    id: ExperimentId, call: Call, format: Literal["csv", "jsonl"] = "csv"
) -> Response:
    """Stream the log, oldest first, in a form that import reads."""
    source = await call.run(call.service.reader.source, id)
    return _Export(workers.stream(studies.export, source, format), format, source.experiment.id)


class _Export(StreamingResponse):
    def __init__(self, chunks: Generator[bytes], format: str, name: str) -> None:
        headers = {"Content-Disposition": f'attachment; filename="{name}.{format}"'}
        super().__init__(chunks, headers=headers, media_type=MEDIA_TYPES[format])
        self._chunks = chunks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_or_give_up(message: Message) -> None:
            try:
                await asyncio.wait_for(send(message), READER_PAUSE_SECONDS)
            except TimeoutError:
                raise TooSlow("The caller stopped reading.") from None

        with _transfer(), closing(self._chunks):  # stops the worker if the caller hangs up
            await super().__call__(scope, receive, send_or_give_up)


@contextmanager
def _transfer() -> Iterator[None]:
    if not _transfers.acquire(blocking=False):
        raise overloaded("Too many imports and exports are running.")
    try:
        yield
    finally:
        _transfers.release()
