"""Cuts time into periods that follow a place's clocks, for switchbacks, prices and budgets."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

HOUR = 3_600
DAY = 24 * HOUR
MONDAY = datetime(2024, 1, 1)  # noqa: DTZ001
"""Periods are counted from this midnight on the local clock, so weeks start on a Monday."""


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError('must be the name of a time zone, such as "Europe/Paris"') from None
    return name


Timezone = Annotated[str, AfterValidator(_known_zone)]


@dataclass(frozen=True)
class Calendar:
    """When the clocks change, a period of over an hour is longer or shorter, so that a day still
    ends at midnight. Shorter periods keep their length, and the day has more or fewer of them.

    >>> start, end = Calendar(86_400, "Europe/Paris").span(1_711_886_400)  # 31 March 2024
    >>> (end - start) / HOUR
    23.0
    """

    seconds: float
    timezone: str = "UTC"

    @lru_cache(maxsize=1_024)  # noqa: B019
    def span(self, time: float) -> tuple[float, float]:
        """The start of the period that holds `time`, and that of the next. All are in seconds."""
        number = int((time - self._start(0)) // self.seconds)
        while self._start(number) > time:
            number -= 1
        while self._start(number + 1) <= time:
            number += 1
        return self._start(number), self._start(number + 1)

    def local(self, time: float) -> float:
        """What the local clock shows at `time`, in seconds since a Monday's midnight."""
        shown = datetime.fromtimestamp(time, ZoneInfo(self.timezone)).replace(tzinfo=None)
        return (shown - MONDAY).total_seconds()

    def _start(self, number: int) -> float:
        first = MONDAY.replace(tzinfo=ZoneInfo(self.timezone))
        if self.seconds <= HOUR:
            return first.timestamp() + number * self.seconds
        # Adding to a time that has a zone moves the local clock by that much.
        return (first + timedelta(seconds=number * self.seconds)).timestamp()
