"""Binary ids that sort by experiment, and for decisions then by time.

A decision's id is 4 bytes of experiment key, 8 of order (microseconds × 256, plus a serial
number) and 10 random ones. New rows therefore land at the end of their experiment's stretch of
the index, and a range of time is a range of ids.
"""

import hashlib
import re
import secrets

import numpy as np

from armful.bandits.types import Array

SECRET_BYTES = 10
DECISION_BYTES = 4 + 8 + SECRET_BYTES
ORDER_PER_MICROSECOND = 256
NO_EXPERIMENT = 0
"""Experiments' keys start at 1."""


def prefix(experiment: int) -> bytes:
    return experiment.to_bytes(4)


def for_decisions(experiment: int, orders: Array) -> list[bytes]:
    count = len(orders)
    table = np.frombuffer(secrets.token_bytes(DECISION_BYTES * count), np.uint8)
    table = table.reshape(count, DECISION_BYTES).copy()
    table[:, :4] = np.frombuffer(prefix(experiment), np.uint8)
    table[:, 4:12] = orders.astype(">u8").view(np.uint8).reshape(count, 8)
    return list(table.view(f"V{DECISION_BYTES}").ravel().tolist())


class DecisionIds:
    """Gives ids that sort in the order in which they were asked for."""

    def __init__(self) -> None:
        self._order = 0
        self._secrets: list[bytes] = []

    def take(self, experiment: int, now: int, count: int) -> list[bytes]:
        earliest = now * ORDER_PER_MICROSECOND
        if not earliest <= self._order <= earliest + 1000 * ORDER_PER_MICROSECOND:
            self._order = earliest  # time has passed, or the clock was set back
        if len(self._secrets) < count:
            random = secrets.token_bytes(SECRET_BYTES * max(count, 256))
            self._secrets += np.frombuffer(random, f"V{SECRET_BYTES}").tolist()
        first, secret = experiment << 64 | self._order, self._secrets.pop
        self._order += count
        return [start.to_bytes(12) + secret() for start in range(first, first + count)]


def for_nothing(experiment: int) -> bytes:
    """A well-formed id that no decision has."""
    return prefix(experiment).ljust(DECISION_BYTES, b"\0")


def for_unlogged(experiment: int, now: int) -> bytes:
    """The id in an answer for which no decision is stored. Its random bytes are all zero."""
    return at_time(experiment, now).ljust(DECISION_BYTES, b"\0")


def is_unlogged(decision: bytes) -> bool:
    return not any(decision[-SECRET_BYTES:]) and time_of(decision) > 0


def at_time(experiment: int, time: int) -> bytes:
    """Sorts before every decision made at `time` or later."""
    order = min(max(time, 0) * ORDER_PER_MICROSECOND, (1 << 64) - 1)
    return prefix(experiment) + order.to_bytes(8)


def for_reward(decision: bytes, number: int) -> bytes:
    return decision + number.to_bytes(4)


def for_subject(experiment: int, subject: str, item: str | None = None) -> bytes:
    """The id of an assignment. No subject holds a NUL, so one subject's items sort together."""
    return prefix(experiment) + (subject if item is None else f"{subject}\0{item}").encode()


def name_in(subject: bytes) -> str:
    return subject[4:].partition(b"\0")[0].decode()


def item_in(subject: bytes) -> str | None:
    return subject[4:].partition(b"\0")[2].decode() or None


def for_look_ups(unit: bytes) -> bytes:
    """The id of the assignment that all look-ups of an item's price in one period share."""
    return unit[:4] + b"\0" + unit[4:].hex().encode()


def renamed(subject: bytes, name: str) -> bytes:
    """The id that another name has for the same experiment and item."""
    _, separator, item = subject[4:].partition(b"\0")
    return subject[:4] + name.encode() + separator + item


def for_stratum(experiment: int, values: bytes) -> bytes:
    """The id of a stratum's block. It is a hash, so it holds no text of a context."""
    return prefix(experiment) + hashlib.blake2b(values, digest_size=16).digest()


def group_key(group: str | None, item: str | None) -> int:
    """Stands for what shares an arm from one period to the next, or is 0 for a whole site.

    It is small enough for a float, which is how learning reads it.
    """
    if group is None and item is None:
        return 0
    text = f"{group or ''}\0{item or ''}".encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest()) >> 12


def for_unit(experiment: int, period: int | None, group_key: int) -> bytes:
    """The id of a unit. Units sort by their period's start, and those without one come last."""
    start = (1 << 64) - 1 if period is None else max(period, 0)
    return prefix(experiment) + start.to_bytes(8) + group_key.to_bytes(8)


def for_receipt(experiment: int, action: bytes, idempotency_key: str) -> bytes:
    """The id of a receipt. Each `action` has its own, so a reward may reuse a choose's key."""
    return prefix(experiment) + action + idempotency_key.encode()


def for_first_delivery(idempotency_key: str, fingerprint: bytes) -> bytes:
    """The id of an event's receipt that belongs to no experiment. It is a hash, so names nobody."""
    digest = hashlib.blake2b(fingerprint + idempotency_key.encode(), digest_size=16).digest()
    return prefix(NO_EXPERIMENT) + digest


def for_import() -> int:
    """A new import's id. It is small enough for a float, which is how learning reads it."""
    return secrets.randbits(52)


def import_name(id: int) -> str:
    return f"{id:013x}"


def parse_import(text: str) -> int | None:
    return int(text, 16) if re.fullmatch("[0-9a-f]{13}", text) else None


def parse_decision(text: str) -> bytes | None:
    try:
        decision = bytes.fromhex(text)
    except ValueError:
        return None
    return decision if len(decision) == DECISION_BYTES and decision[0] < 0x80 else None


def experiment_of(decision: bytes) -> int:
    return int.from_bytes(decision[:4])


def time_of(decision: bytes) -> int:
    """When a live decision was made, to within a few microseconds."""
    return int.from_bytes(decision[4:12]) // ORDER_PER_MICROSECOND


def split(joined: bytes) -> list[bytes]:
    if len(joined) == DECISION_BYTES:  # as for all but slates and stand-ins
        return [joined]
    return [joined[at : at + DECISION_BYTES] for at in range(0, len(joined), DECISION_BYTES)]
