"""Reads RFC 3339 times by arithmetic, as the maths may not import a clock."""

import re

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

_TIME = re.compile(
    r"(\d{4})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])[Tt ]([01]\d|2[0-3]):([0-5]\d)"
    r"(?::(?:[0-5]\d|60)(?:\.\d+)?)?(?:[Zz]|[+-]\d\d:?\d\d)?",
    re.ASCII,
)
_MONTH_DAYS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)


def read_time(text: str) -> tuple[float, str] | None:
    """The hour of the day and the day of the week as written, or None if `text` is not a time.

    The offset is not applied, because people act by their own clocks. It may be left out, and so
    may the seconds.

    >>> read_time("2024-02-29T23:30:00-08:00")
    (23.5, 'Thu')
    """
    match = _TIME.fullmatch(text)
    if match is None:
        return None
    year, month, day, hour, minute = map(int, match.groups())
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if day > _MONTH_DAYS[month - 1] + (leap and month == 2):
        return None
    past = year - 1
    days = 365 * past + past // 4 - past // 100 + past // 400  # since Monday, 1 January of year 1
    days += sum(_MONTH_DAYS[: month - 1]) + (leap and month > 2) + day - 1
    return hour + minute / 60, WEEKDAYS[days % 7]
