"""Opens a file, holds it to the limits on size, and words what is wrong with it."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from armful import limits
from armful.errors import Invalid, TooLarge

GZIP_MAGIC = b"\x1f\x8b"
SHOWN_CHARACTERS = 40
BATCH_ROWS = 8_192
NOT_UTF8 = "this is not UTF-8 text. Save the file as CSV or JSON Lines, in UTF-8."


class Cells(NamedTuple):
    """Some rows of a file that have the same columns."""

    names: tuple[str, ...]
    columns: Sequence[Any]
    """Arrow's arrays of text from CSV, or else lists of JSON values."""
    lines: Sequence[int]


def bad_row(line: int, reason: str, column: str | None = None) -> Invalid:
    place = f"Line {line}" if column is None else f"Line {line}, column {shown(column)}"
    return Invalid(f"{place}: {reason}", "bad_row")


def shown(value: object) -> str:
    """Formats a value for quoting in a message."""
    text = repr(value)
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}…"


def too_long(line: int, longest: int = limits.LOG_ROW_CHARACTERS) -> TooLarge:
    return TooLarge(
        f"Line {line}: the row is longer than {longest:,} characters. Is a line break or a "
        "closing quote missing?"
    )


def check_size(unpacked_bytes: int, empty_rows: int = 0) -> None:
    if unpacked_bytes > limits.IMPORT_BYTES:
        raise TooLarge(f"The file unpacks to over {limits.IMPORT_BYTES:,} bytes. Split it.")
    if empty_rows > limits.LOG_EMPTY_ROWS:
        raise TooLarge(f"The file has over {limits.LOG_EMPTY_ROWS:,} empty rows. Remove them.")


@contextmanager
def unpacked(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """The bytes of a file that may be gzipped."""
    try:
        with path.open("rb") as file:
            file.seek(0)  # a path in /dev/fd may share its position
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Invalid("The gzipped file is damaged or cut short.", "bad_file") from None


def read_lines(path: Path, longest: int = limits.LOG_ROW_CHARACTERS) -> Iterator[str]:
    total = 0
    # Bad bytes are let through here so that the refusal can name their line.
    with (
        unpacked(path) as file,
        io.TextIOWrapper(file, "utf-8-sig", errors="surrogateescape", newline="") as text,
    ):
        for number, line in enumerate(iter(partial(text.readline, longest + 1), ""), 1):
            check_size(total := total + len(line))
            if len(line) > longest:
                raise too_long(number, longest)
            if "\x00" in line or not line.isascii():
                _check_text(line, number)
            yield line


def _check_text(line: str, number: int) -> None:
    try:
        line.encode()
    except UnicodeEncodeError:
        raise bad_row(number, NOT_UTF8) from None
    if "\x00" in line:
        reason = "there is a NUL character. Remove it, or save the file as UTF-8 text."
        raise bad_row(number, reason)
