"""Log lines as JSON. Nothing logs a key, a subject or a context."""

import json
import logging
import logging.config
import sys
import threading
import time
from datetime import UTC, datetime
from typing import Any

EXTRA_FIELDS = ("route", "experiment_key", "job", "repeats")
REPEAT_SECONDS = 10.0
MOST_KINDS = 1_000


class RateLimit(logging.Filter):
    """Lets each warning or error through once in a while, with how often it was held back."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[tuple[object, ...], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        subject = getattr(record, "route", None), getattr(record, "experiment_key", None)
        kind = record.name, record.getMessage(), record.exc_info and record.exc_info[0], *subject
        now, (since, repeats) = time.monotonic(), self._seen.get(kind, (-REPEAT_SECONDS, 0))
        if now - since < REPEAT_SECONDS:
            self._seen[kind] = since, repeats + 1
            return False
        if len(self._seen) >= MOST_KINDS:
            self._seen.clear()
        self._seen[kind] = now, 0
        if repeats:
            record.repeats = repeats
        return True


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
        }
        line |= {name: getattr(record, name) for name in EXTRA_FIELDS if hasattr(record, name)}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, separators=(",", ":"), default=str)  # escapes even broken text


def configuration(level: str) -> dict[str, Any]:
    """For `logging.config.dictConfig`."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": f"{__name__}.JsonFormatter"}},
        "handlers": {
            "stderr": {"class": "logging.StreamHandler", "formatter": "json", "filters": ["limit"]}
        },
        "filters": {"limit": {"()": f"{__name__}.RateLimit"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {name: {"level": level.upper()} for name in ("armful", "uvicorn")},
    }


def install(level: str) -> None:
    """For this process. Takes in what Python would print by itself: warnings and stray errors."""
    logging.config.dictConfig(configuration(level))
    logging.captureWarnings(True)
    sys.excepthook = _log_uncaught
    threading.excepthook = sys.unraisablehook = _log_stray


def _log_stray(stray: Any) -> None:
    _log_uncaught(stray.exc_type, stray.exc_value, stray.exc_traceback)


def _log_uncaught(*exc_info: Any) -> None:
    logging.getLogger("armful").error("An error was not caught", exc_info=exc_info)
