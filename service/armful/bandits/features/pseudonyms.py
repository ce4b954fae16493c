"""Pseudonyms for the text of contexts and features, so that a stored model holds nobody's address.

A model outlives the rows that taught it. Once retention has pruned those, no erasure could tell
whose text is whose. So a model knows each name and value by a pseudonym, which is a short hash, and
stores the text itself only when many subjects share it. Whoever shows a pseudonym to a person
first tries to `reveal` it from rows that are still in the log.

>>> label = f"{hide_name('user.city')}={hide('Lyon')}"
>>> "Lyon" in label, reveal(label, texts_in({"user": {"city": "Lyon"}}))
(False, 'user.city=Lyon')
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from zlib import crc32

from armful.bandits.features.flat import PRESENT, flatten

PSEUDONYM = re.compile("\x1f[0-9a-f]{8}")
UNKNOWN = "(not kept)"
"""What is shown for text that few subjects had, and that is no longer in the log."""
_PART = re.compile(r"[^.\[\]]+")


@lru_cache(maxsize=16_384)
def hide(text: str) -> str:
    """The pseudonym of a text. With only 32 bits, countless texts have each one, but hardly two in
    one model."""
    return text if text == PRESENT else f"\x1f{crc32(text.encode(errors='replace')):08x}"


@lru_cache(maxsize=16_384)
def hide_name(name: str) -> str:
    """Hides each part of a name such as `user.likes[golf]`, so that its field can still be told."""
    return _PART.sub(lambda part: hide(part[0]), name)


def texts_in(raw: Any) -> dict[str, str]:
    """The text that a context or a candidate's features hold, by pseudonym."""
    cut: set[str] = set()
    row = flatten(raw, cut)
    named = [each for each in (raw, row) if isinstance(each, dict)]
    texts = [part for name in cut.union(*named) for part in _PART.findall(name)]
    texts += [value for each in named for value in each.values() if isinstance(value, str)]
    return {hide(text): text for text in texts}


def reveal(label: str, texts: Mapping[str, str]) -> str:
    return PSEUDONYM.sub(lambda found: texts.get(found[0], UNKNOWN), label)


class HiddenNames(frozenset[str]):
    """A set of names' pseudonyms, which can be asked about the names themselves."""

    __slots__ = ()  # with no attributes it is immutable, so a snapshot may share it

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and super().__contains__(hide_name(name))
