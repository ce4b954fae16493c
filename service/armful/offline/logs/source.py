"""Reads the lines of a file in constant memory, whatever the file holds."""

import gzip
import io
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from armful import limits
from armful.errors import Invalid, TooLarge

GZIP_MAGIC = b"\x1f\x8b"
SHOWN_CHARACTERS = 40


def bad_row(line: int, reason: str, column: str | None = None) -> Invalid:
    place = f"Line {line}" if column is None else f"Line {line}, column {shown(column)}"
    return Invalid(f"{place}: {reason}", "bad_row")


def shown(value: object) -> str:
    """Formats a value for quoting in a message."""
    text = repr(value)
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}…"


class Lines:
    """One pass over a text file that may be gzipped."""

    def __init__(self, path: Path, longest_row: int = limits.LOG_ROW_CHARACTERS) -> None:
        self.path, self._longest = path, longest_row
        self.number = 0
        self.row_length = 0
        """Characters since the reader last set this to 0. A quoted cell may span lines."""
        self._empty_rows = 0

    def __iter__(self) -> Iterator[str]:
        total, longest = 0, self._longest
        try:
            with self.path.open("rb") as file, _as_text(file) as text:
                for line in iter(partial(text.readline, longest + 1), ""):
                    self.number += 1
                    self.row_length += len(line)
                    total += len(line)
                    if self.row_length > longest or total > limits.IMPORT_BYTES:
                        raise self._too_large(total)
                    if "\x00" in line or not line.isascii():
                        self._check_text(line)
                    yield line
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise Invalid("The gzipped file is damaged or cut short.", "bad_file") from None

    def skip_empty_row(self) -> None:
        self._empty_rows += 1
        if self._empty_rows > limits.LOG_EMPTY_ROWS:
            raise TooLarge(f"The file has over {limits.LOG_EMPTY_ROWS:,} empty rows. Remove them.")

    def _check_text(self, line: str) -> None:
        try:
            line.encode()
        except UnicodeEncodeError:
            reason = "this is not UTF-8 text. Save the file as CSV or JSON Lines, in UTF-8."
            raise bad_row(self.number, reason) from None
        if "\x00" in line:
            reason = "there is a NUL character. Remove it, or save the file as UTF-8 text."
            raise bad_row(self.number, reason)

    def _too_large(self, total: int) -> TooLarge:
        if total > limits.IMPORT_BYTES:
            return TooLarge(f"The file unpacks to over {limits.IMPORT_BYTES:,} bytes. Split it.")
        return TooLarge(
            f"Line {self.number}: the row is longer than {self._longest:,} "
            "characters. Is a line break or a closing quote missing?"
        )


def _as_text(file: io.BufferedReader) -> io.TextIOWrapper:
    unpacked = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
    # Bad bytes are let through here so that the refusal can name their line.
    return io.TextIOWrapper(unpacked, "utf-8-sig", errors="surrogateescape", newline="")
