"""Time, as microseconds since 1970."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache

SECOND = 1_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Clock = Callable[[], int]


def system_clock() -> int:
    return time.time_ns() // 1000


@lru_cache(maxsize=64)  # the decisions of one commit share their times
def rfc3339(moment: int) -> str:
    return (EPOCH + timedelta(microseconds=moment)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
