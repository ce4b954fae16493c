"""Decides which of a file's columns is which."""

from collections.abc import Sequence

from armful.errors import Invalid
from armful.offline.logs.names import ALIASES, GUARDED, PLAIN_COLUMNS, SALES_COLUMNS, plain
from armful.offline.logs.options import ReadOptions
from armful.offline.logs.source import bad_row, shown

IGNORED, FIELD = "ignored", "field"
"""The role of a column that is left out, and of one that is a field of the context."""
LISTED = 30


def assign_roles(names: Sequence[str], options: ReadOptions, sales: bool) -> list[str]:
    """`sales` says whether the file is for a catalogue."""
    given, plains = options.roles, list(map(plain, names))
    ours = {*PLAIN_COLUMNS, *(SALES_COLUMNS if sales else ())}
    for signs, guarded in GUARDED.items():
        if set(plains).issuperset(signs):
            ours.update(guarded)
    ours -= set(given.values()) - {"context"}
    present = set(plains) - options.ignored

    def role_of(name: str) -> str:
        if name in given:
            return given[name]
        if name in options.ignored:
            return IGNORED
        if name in ALIASES and ALIASES[name] not in present:
            name = ALIASES[name]
        return name if name in ours else FIELD

    return list(map(role_of, plains))


def wanted_names(options: ReadOptions, sales: bool) -> set[str]:
    """Those by which the header is known."""
    return {*options.roles, *(_required(sales) - set(options.roles.values()))}


def check_header(
    names: Sequence[str], roles: Sequence[str], options: ReadOptions, sales: bool
) -> None:
    """For a file whose rows all have the same columns, or for its first row."""
    listed = ", ".join(shown(name.strip()) for name in names[:LISTED]) or "none"
    if absent := options.roles.keys() - map(plain, names):
        detail = f"`columns` names {shown(min(absent))}, but the file's columns are {listed}."
        raise Invalid(detail, "bad_file")
    if lacking := _lacking(roles, sales):
        example = ",".join(f"{role}:NAME" for role in lacking)
        flags = " ".join(f"--{role} NAME" for role in lacking)
        raise Invalid(
            f"The file needs a header row that names {' and '.join(f'`{r}`' for r in lacking)}. "
            f"Its columns are {listed}. Say which is which with `columns={example}`, or on the "
            f"command line with `{flags}`.",
            "bad_file",
        )


def check_roles(names: Sequence[str], roles: Sequence[str], sales: bool, line: int) -> None:
    taken = set()
    for name, role in zip(names, roles, strict=True):
        field = (role, name.strip() if role == FIELD else "")
        if field in taken and role != IGNORED:
            raise bad_row(line, f"a second column gives {shown(field[1] or role)}. Keep one.", name)
        taken.add(field)
    for role in _lacking(roles, sales):
        raise bad_row(line, "every row needs this field. An unknown reward is null.", role)


def _required(sales: bool) -> set[str]:
    return {"item" if sales else "arm", "reward"}


def _lacking(roles: Sequence[str], sales: bool) -> list[str]:
    return sorted(
        _required(sales) - {"reward" if role == "observation" else role for role in roles}
    )
