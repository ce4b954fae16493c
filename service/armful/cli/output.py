"""Prints tables, sentences and progress bars, never treating users' text as markup."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from armful.bandits.policies.base import Policy

ABSENT = "-"
PIPE_WIDTH = 160
"""Output that goes to a file or a pipe has no screen to fit."""


def printable(text: str) -> str:
    """Escapes control characters, so that they cannot drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(sentence: str, style: str = "") -> None:
    console = Console()
    console.print(Text(printable(sentence), style), soft_wrap=not console.is_terminal)


def warn(details: Iterable[str]) -> None:
    for detail in details:
        say(f"Note: {detail}", "yellow")


def show_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints a table, leaving out empty columns."""
    cells = list(rows)
    used = [i for i in range(len(columns)) if any(row[i] != ABSENT for row in cells)]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    for index in used:
        table.add_column(columns[index], justify="right" if index else "left", overflow="fold")
    for row in cells:
        table.add_row(*(Text(printable(row[index])) for index in used))
    console = Console()
    (console if console.is_terminal else Console(width=PIPE_WIDTH)).print("", table, "")


def show_json(answer: Any) -> None:
    print(json.dumps(answer, indent=2))  # all ASCII, so no control character is sent as it is


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Shows progress on standard error, if that is a terminal."""
    from rich.progress import Progress

    console = Console(stderr=True)
    quiet = not console.is_terminal
    with Progress(console=console, transient=True, disable=quiet, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda fraction: bar.update(task, completed=fraction, total=1)


def number(value: float | None, digits: int = 4) -> str:
    if value is None:
        return ABSENT
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def percent(share: float | None) -> str:
    if share is None:
        return ABSENT
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def with_interval(value: float | None, interval: Sequence[float] | None) -> str:
    if value is None or interval is None:
        return number(value)
    return f"{number(value)} [{number(interval[0])}, {number(interval[1])}]"


def policy_name(policy: "Policy") -> str:
    """Formats a policy as `--policy` takes it."""
    changed: Mapping[str, Any] = policy.model_dump(exclude_defaults=True)
    parameters = ",".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in changed.items()
    )
    return f"{policy.name}:{parameters}" if parameters else policy.name
