"""Log lines as JSON. Nothing logs a key, a subject or a context."""

import json
import logging
import logging.config
import sys
import threading
from datetime import UTC, datetime
from typing import Any

EXTRA_FIELDS = ("route", "experiment_key", "job")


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
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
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
