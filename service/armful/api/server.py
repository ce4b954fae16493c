"""Runs the application under uvicorn, in one process or several."""

import ctypes
import gc
import logging
import os
import platform
import sys
import threading
import time
from functools import partial
from tempfile import TemporaryDirectory
from typing import cast

import uvicorn
from prometheus_client import values
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits

from armful import logs
from armful.api.app import create_app
from armful.api.connection import Connection
from armful.errors import CannotStart
from armful.live.runtime.clock import Clock, system_clock
from armful.live.runtime.metrics import SHARED_DIRECTORY
from armful.settings import Settings
from armful.storage.opening import open_for_serving
from armful.tuning import DEFAULT, Tuning

logger = logging.getLogger(__name__)

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
LARGE_ARRAY_BYTES = 8 << 20
TRIM_SECONDS = 10
LAST_SECONDS = 6.0
"""From the end of the last request until the process ends, whatever it is doing."""


def serve(settings: Settings, clock: Clock = system_clock, tuning: Tuning = DEFAULT) -> None:
    """Blocks until the server is told to stop. Raises `CannotStart`."""
    logs.install(settings.log_level)
    _keep_metrics_apart()
    run = partial(
        uvicorn.run,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,  # even if 1, or uvicorn would take it from WEB_CONCURRENCY
        http=cast("type[Connection]", partial(Connection, tuning=tuning)),
        ws="none",
        lifespan="on",
        log_config=logs.configuration(settings.log_level),
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=tuning.keep_alive_seconds,
        timeout_graceful_shutdown=tuning.drain_seconds,
    )
    if settings.workers == 1:
        run(_start(settings, clock, tuning))
        return
    open_for_serving(settings.database_url).close()  # fail here, once, rather than in each worker
    with TemporaryDirectory(prefix="armful-metrics-") as folder:
        os.environ.update(settings.variables() | {SHARED_DIRECTORY: folder})
        run(f"{__name__}:start_worker", factory=True, timeout_worker_healthcheck=10)


def start_worker() -> ASGIApp:
    settings = Settings()
    logs.install(settings.log_level)
    try:
        return _start(settings, system_clock, DEFAULT)
    except CannotStart as error:  # uvicorn starts another, by when the database may be back
        logger.error(error.detail)
        sys.exit(1)


def _keep_metrics_apart() -> None:
    """Ignore any folder that the environment names for pooling Prometheus metrics.

    Such a folder is another program's, or is missing.
    """
    for name in (SHARED_DIRECTORY, SHARED_DIRECTORY.lower()):
        os.environ.pop(name, None)
    values.ValueClass = values.get_value_class()  # type: ignore[no-untyped-call]


def _start(settings: Settings, clock: Clock, tuning: Tuning) -> ASGIApp:
    threadpool_limits(1)  # the matrices are small, and spinning BLAS threads starve requests
    _return_large_arrays()
    gc.set_threshold(100_000, 10, 50)  # more than the requests in flight hold
    # The writer needs the interpreter for a moment after each query, and must not queue for it.
    sys.setswitchinterval(0.0005)
    database = open_for_serving(settings.database_url, tuning, settings.workers)
    app = create_app(settings, database, clock, tuning, on_shutdown=_exit_soon)
    gc.freeze()  # what start-up made never needs scanning again
    return app


def _return_large_arrays() -> None:
    """Make glibc give large freed arrays back to the system, and reuse smaller ones.

    It would keep those of up to 32 MB, in a heap for each thread. Threads take turns at a model,
    so its copies would slowly pile up in all of them. Nor does it give back the gaps in a heap
    unless it is asked to.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, LARGE_ARRAY_BYTES)
    libc.mallopt(M_TRIM_THRESHOLD, 4 * LARGE_ARRAY_BYTES)
    libc.mallopt(M_ARENA_MAX, 2)

    def trim() -> None:
        while True:
            time.sleep(TRIM_SECONDS)
            libc.malloc_trim(0)

    threading.Thread(target=trim, name="trimmer", daemon=True).start()


def _exit_soon() -> None:
    """Set a timer that ends the process after `LAST_SECONDS`.

    Python would wait at exit for its threads, even one that is stuck on a silent database.
    """
    timer = threading.Timer(LAST_SECONDS, os._exit, [1])
    timer.daemon = True
    timer.start()
