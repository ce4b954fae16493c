"""What was understood of a file: its columns, what deserves a second look, and the experiment that
it implies where there is no server to ask."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from armful import limits
from armful.bandits.problem import Arm, Problem
from armful.errors import Invalid
from armful.offline.logs.columns import FIELD
from armful.offline.logs.names import plain
from armful.offline.logs.reading import FileFormat, LogFile
from armful.offline.logs.row import Batch, LoggedRow, repeats_of
from armful.offline.results import Caveat, Result

MOST_ARMS, EXAMPLE_CHARACTERS = 100, 60
FEW_ROWS, NEARLY_ALL = 20, 0.98
COUNT_NAMES = frozenset(
    {"count", "n", "freq", "frequency", "weight", "impressions", "visitors", "users"}
)


class FileColumn(Result):
    name: str
    """As the file has it."""
    role: str
    """The log's column that it was read as, or `context`, or `ignored`."""
    type: Literal["number", "boolean", "text"] | None
    """For a column of CSV or a workbook that is a field of the context."""
    missing: int
    """How many of its cells were taken as no value."""
    examples: list[str]
    """In a preview, its first cells."""


class ArmTotals(Result):
    id: str
    decisions: int
    reward_sum: float


class Understood(Result):
    format: FileFormat | None = None
    columns: list[FileColumn] = []  # noqa: RUF012
    arms: list[ArmTotals] = []  # noqa: RUF012
    """The 100 with the most decisions."""
    notes: list[Caveat] = []  # noqa: RUF012
    """What was taken as missing, or left out."""
    warnings: list[Caveat] = []  # noqa: RUF012
    """Signs that the file does not mean what it was read as."""


class Summary:
    """Counts each batch of a file as it is read, to say at the end what was `Understood`."""

    def __init__(self, file: LogFile) -> None:
        self._file = file
        self.decisions: Counter[str] = Counter()
        self._rewards: Counter[str] = Counter()
        self._unrewarded = self._successes = 0
        self._by_line: Counter[int] = Counter()

    def add(self, batch: Batch) -> Batch:
        """Counts the batch, and returns it."""
        rewards = np.array(batch.get("reward") or [None] * len(batch["arm"]), float)
        repeats = repeats_of(batch)
        # Our own exports leave a silence empty, which deserves no note.
        if batch.keys().isdisjoint({"observation", "decision_id"}):
            self._unrewarded += int(repeats[np.isnan(rewards)].sum())
        self._successes += int(repeats[rewards > 0].sum())
        self.decisions.update(batch["arm"])
        for row in np.flatnonzero(repeats > 1).tolist():
            self.decisions[batch["arm"][row]] += int(repeats[row]) - 1
        for row in np.flatnonzero(np.nan_to_num(rewards)).tolist():
            self._rewards[batch["arm"][row]] += rewards[row] * repeats[row]
        if len(self.decisions) > 1_000 * MOST_ARMS:  # memory stays bounded in a long tail
            for arm, _ in self.decisions.most_common()[100 * MOST_ARMS :]:
                self.decisions[""] += self.decisions.pop(arm) if arm else 0
                self._rewards.pop(arm, None)
        if len(self._by_line) < 1_000:
            for row in np.flatnonzero(rewards > 0).tolist():
                self._by_line[batch["line"][row]] += int(repeats[row])
        return batch

    def result(self, silence_is_zero: bool, binary: bool, examples: bool = False) -> Understood:
        busiest = [(id, count) for id, count in self.decisions.most_common(MOST_ARMS) if id]
        return Understood(
            format=self._file.format,
            columns=list(self._columns(examples)),
            arms=[ArmTotals(id=id, decisions=n, reward_sum=self._rewards[id]) for id, n in busiest],
            notes=list(self._notes(silence_is_zero)),
            warnings=list(self._warnings(silence_is_zero, binary)),
        )

    def _columns(self, with_examples: bool) -> Iterator[FileColumn]:
        for column in (each for each in self._file.columns.values() if each.name.strip()):
            first = column.examples if with_examples else ()
            yield FileColumn(
                name=column.name.strip(),
                role="context" if column.role == FIELD else column.role,
                type=column.type if column.role == FIELD and self._file.is_table else None,
                missing=column.missing.total(),
                examples=["" if cell is None else str(cell)[:EXAMPLE_CHARACTERS] for cell in first],
            )

    def _notes(self, silence_is_zero: bool) -> Iterator[Caveat]:
        file, columns = self._file, self._file.columns.values()
        if file.total.line:
            detail = f"Line {file.total.line:,} adds up the other rows, and was left out."
            yield Caveat(code="totals_row", detail=detail)
        if file.has_escapes:
            detail = "The file was read as a database's dump, in which a backslash is an escape."
            yield Caveat(code="backslash_escapes", detail=detail)
        if self._unrewarded:
            cells = [text for each in columns if each.role == "reward" for text in each.missing]
            effect = (
                'Each counts as 0. If they are unknown, use "reward": {"missing": "ignore"}, or '
                "`--missing ignore` in `armful evaluate`."
                if silence_is_zero
                else "They are left out of the means."
            )
            spellings = ", ".join(repr(text) if text else "empty" for text in cells) or "empty"
            detail = f"{self._unrewarded:,} of {self.decisions.total():,} decisions have no reward"
            yield Caveat(code="missing_rewards", detail=f"{detail} ({spellings}). {effect}")
        for column in columns:
            name, spelled = column.name.strip(), {t: n for t, n in column.missing.items() if t}
            if spelled and column.role != "reward":
                detail = f"In `{name}`, {sum(spelled.values()):,} cells were taken as missing"
                yield Caveat(code="missing_cells", detail=f"{detail}: {', '.join(spelled)}.")
            is_number = column.role == FIELD and not (file.is_table and column.type == "text")
            if is_number and plain(name) in COUNT_NAMES - file.options.roles.keys():
                yield Caveat(code="count_as_context", detail=_about_count(name))

    def _warnings(self, silence_is_zero: bool, binary: bool) -> Iterator[Caveat]:
        rows, roles = self.decisions.total(), {c.role: c.name for c in self._file.columns.values()}
        outcomes = rows if silence_is_zero else rows - self._unrewarded
        is_rate = binary or "item" in roles
        if is_rate and outcomes >= FEW_ROWS and self._successes >= NEARLY_ALL * outcomes:
            detail = (
                f"{self._successes:,} of {outcomes:,} decisions are successes. If the file lists "
                "only sales or clicks, every arm will look perfect: it needs the failures too."
            )
            yield Caveat(code="only_successes", detail=detail)
        lines = self._by_line
        if "count" in roles and lines and max(lines.values()) == 1 and rows > FEW_ROWS * len(lines):
            detail = (
                f"No row's reward is above 1, yet each is read as a total over `{roles['count']}` "
                f"decisions. If each of them earned it, use `columns=repeat:{roles['count']}`."
            )
            yield Caveat(code="count_or_repeat", detail=detail)


def _about_count(name: str) -> str:
    return (
        f"`{name}` was taken as context, and each row as one decision. If a row stands for that "
        f"many, use `columns=count:{name}` where the reward is their total, or "
        f"`columns=repeat:{name}` where each of them earned it."
    )


OWN_VALUES = Caveat(
    code="missing_values",
    detail="Some choices have no per-call value, and a file does not hold the arms' own, so "
    "they are taken as 1. Fill them in, or evaluate the experiment on its server.",
)
VALUE_AS_CONTEXT = Caveat(
    code="value_as_context",
    detail="`value` is read as context, and does not multiply the reward. If it is what each "
    "call was worth, add a `candidate_values` column, which may be empty.",
)


def survey(rows: Iterable[LoggedRow], silence_is_zero: bool) -> tuple[Problem, list[Caveat]]:
    """The problem that a file's rows imply, and the warnings about how their values were taken."""
    ids: set[str] = set()
    active: set[str] = set()
    names: set[str] = set()
    binary, valued, unvalued, is_catalogue = True, False, False, False
    shares_arms = False
    for row in rows:
        # A study finds a large catalogue's candidates itself, in the rows that it holds.
        is_catalogue |= bool(row.candidates) and len(ids) >= limits.ARMS // 2
        named = () if is_catalogue and row.candidates else (*(row.candidates or ()), row.arm)
        ids.update(named)
        if len(ids) > limits.ARMS and not row.candidates:
            raise Invalid(f"Line {row.line}: the log has more than {limits.ARMS:,} arms.")
        if not row.counts:
            continue
        active.update(named)
        shares_arms = shares_arms or row.shares_arm
        binary = binary and row.reward in (0, 1, None)
        values = row.candidate_values or [row.value]
        valued = valued or values.count(None) < len(values) or row.reward_value is not None
        unvalued = unvalued or None in values
        if isinstance(row.context, dict) and len(names) < limits.FEATURES:
            names.update(row.context)
    if not ids:
        raise Invalid("The log has no rows.")
    ordered = sorted(ids, key=lambda arm: (len(arm) if arm.isdigit() else 0, arm))
    arms = tuple(Arm(id, active=id in active) for id in ordered)
    caveats = [OWN_VALUES] if valued and unvalued else []
    if not valued and "value" in map(plain, names):
        caveats.append(VALUE_AS_CONTEXT)
    problem = Problem(arms, binary=binary, silence_is_zero=silence_is_zero, by_group=shares_arms)
    if is_catalogue:
        problem = replace(problem, arms=(*arms, Arm("", active=False)), unlisted=len(arms))
    return problem, caveats
