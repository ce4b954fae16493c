"""Shares a temporary file that has no name, so that a killed server leaves none behind."""

from dataclasses import dataclass
from multiprocessing import reduction
from pathlib import Path
from typing import IO, Any, cast


def shared(file: IO[bytes]) -> Path:
    """An argument for a worker process. It becomes a path only on arriving there."""
    file.flush()
    return cast(Path, _Descriptor(file.fileno()))


@dataclass
class _Descriptor:
    number: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _path, (reduction.DupFd(self.number),)


def _path(duplicate: Any) -> Path:
    return Path(f"/dev/fd/{duplicate.detach()}")
