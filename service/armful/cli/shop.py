"""The commands `prices` and `sales`, for a shop that sets its prices from spreadsheets."""

import hashlib
import io
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice
from math import isclose
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo

import orjson
import typer

from armful import limits
from armful.bandits.calendar import DAY
from armful.cli import options
from armful.cli.options import check_readable, explained, given, validated
from armful.cli.output import say, warn
from armful.cli.remote import DEFAULT_URL, Experiment, Key, Url, connected, destination
from armful.errors import Invalid
from armful.offline.logs.names import TOTAL_LABEL, plain

if TYPE_CHECKING:
    from armful.client import Client
    from armful.offline.logs.reading import LogFile

BATCH_SECONDS = 60.0
ITEM_NAMES = ("item", "sku", "item_id", "product_id", "id", "product")
LIST_COLUMNS = {"item": ITEM_NAMES, "price": ("list_price", "price"), "cost": ("cost",)}
SALES_COLUMNS = {
    "item": ITEM_NAMES,
    "reward": ("units", "units_sold", "quantity", "qty", "sold", "reward"),
    "time": ("date", "day", "time", "timestamp"),
}
"""For each role, the names that its column is known by. The first that a file has is taken."""
ITEM_FIELDS = ("min_price", "max_price", "ending", "rate", "stock")
ECHOED_SHARE, FEWEST_ECHOED = 0.25, 3

File = Annotated[Path, typer.Argument(help="CSV or .xlsx.")]


def _column(help: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help, rich_help_panel=options.READING)


ItemColumn = Annotated[str | None, _column("The items' ids. Default: item, sku or id.")]


def prices(
    experiment: Experiment,
    file: File,
    output: Annotated[
        Path | None, typer.Argument(help="CSV or .xlsx. Default: standard output.")
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    item: ItemColumn = None,
    price: Annotated[str | None, _column("List prices. Default: list_price or price.")] = None,
    cost: Annotated[str | None, _column("Costs. Default: cost.")] = None,
    ignore: options.IgnoreOption = None,
    decimal: options.DecimalOption = None,
) -> None:
    """Get this period's price for each item of a list.

    The list may also have min_price, max_price, ending, rate and stock. Other columns are features.
    """
    named = {"item": item, "price": price, "cost": cost}
    sheet = _open(file, LIST_COLUMNS, named, given(ignore=ignore, decimal=decimal))
    items = _listed_items(sheet)
    names = {role: name.strip() for name, role in sheet.columns}
    with explained(), connected(url, key) as client, destination(output) as write:
        _periods_of(client, experiment)
        if not price and plain(names["price"]) != "list_price":
            _check_not_echoed(client, experiment, items)
        quotes = [
            quote
            for batch in _batches([{"item": own} for own in items])
            for quote in client.choose_batch(experiment, batch, deadline=BATCH_SECONDS)
        ]
        rows: list[Sequence[Any]] = [(names["item"], "price", "list_price", "valid_until", "note")]
        for own, quote in zip(items, quotes, strict=True):
            until = quote.valid_until and quote.valid_until.isoformat()
            rows.append((own["id"], quote.price, own["price"], until, quote.warning))
        is_workbook = output is not None and output.suffix.lower() == ".xlsx"
        write(_as_workbook(rows) if is_workbook else _as_csv(rows, sheet))
    if output:
        moved = sum(row[1] != row[2] for row in rows[1:])
        say(f"Saved {len(items):,} prices to {output}, of which {moved:,} are not the list price.")
        if kept := [quote.warning for quote in quotes if quote.warning]:
            warn([f"{len(kept):,} of the items keep their own price. {kept[0]}"])


def sales(
    experiment: Experiment,
    file: File,
    date: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], help="For a file with no dates. Default: yesterday."),
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    item: ItemColumn = None,
    units: Annotated[str | None, _column("Units sold. Default: units or quantity.")] = None,
    dates: Annotated[str | None, _column("Their dates. Default: date.")] = None,
    date_order: options.DateOrderOption = None,
    decimal: options.DecimalOption = None,
) -> None:
    """Send the units that each item has sold. A day counts once, however often it is sent."""
    from armful.bandits.calendar import Calendar

    with connected(url, key) as client:
        seconds, zone = _periods_of(client, experiment)
        reading = given(date_order=date_order, decimal=decimal, timezone=zone)
        sheet = _open(file, SALES_COLUMNS, {"item": item, "reward": units, "time": dates}, reading)
        days, periods, is_dated = Calendar(DAY, zone), Calendar(seconds, zone), _has(sheet, "time")
        if is_dated and date:
            raise Invalid("The file has dates of its own. Leave out `--date`.")
        if not is_dated and seconds < DAY:
            raise Invalid("Prices change within a day here, so the file needs a column of times.")
        undated = date.replace(tzinfo=ZoneInfo(zone)).timestamp() if date else None
        undated = undated or days.span(days.span(time.time())[0] - 1)[0]
        totals: dict[tuple[str, float], float] = {}
        for row in _rows(sheet, "item", *["time"] * is_dated):
            if row["reward"] is not None:
                at = row.get("time", undated)
                cell = row["item"], max(days.span(at)[0], periods.span(at)[0])
                totals[cell] = totals.get(cell, 0) + row["reward"]
        rewards = [_sale(experiment, *cell, total) for cell, total in totals.items()]
        results = [
            result
            for batch in _batches(rewards)
            for result in client.reward_batch(batch, deadline=BATCH_SECONDS)
        ]
    when = sorted({datetime.fromtimestamp(at, ZoneInfo(zone)).date() for _, at in totals})
    _show_sales(totals, results, " to ".join(dict.fromkeys(map(str, when[:1] + when[-1:]))))


def _sale(experiment: str, item: str, start: float, units: float) -> dict[str, Any]:
    key = hashlib.blake2b(f"{start:.0f} {item}".encode(), digest_size=16).hexdigest()
    sale = {"experiment_id": experiment, "item": item, "reward": round(units, 9)}
    return sale | {"at": datetime.fromtimestamp(start, UTC), "idempotency_key": f"sales-{key}"}


def _show_sales(totals: Mapping[tuple[str, float], float], results: list[Any], when: str) -> None:
    counted, left_out = [], dict[str, list[str]]()
    reasons = {
        "unknown_item": "had no price from armful at that time",
        "not_enrolled": "are outside the experiment",
        "idempotency_key_reused": "were sent before with other units for that day, which stand. "
        "Send each day whole, in one file",
    }
    for ((item, _), units), result in zip(totals.items(), results, strict=True):
        outcome = result.code or result.status
        if outcome in ("applied", "duplicate"):
            counted.append(units)
        else:
            reason = reasons.get(outcome) or f"did not count: {result.detail or outcome}"
            left_out.setdefault(reason.rstrip("."), []).append(item)
    say(f"Counted {sum(counted):,.10g} units in {len(counted):,} totals, for {when or 'no day'}.")
    warn(f"{len(ids):,} items, such as {ids[0]!r}, {why}." for why, ids in left_out.items())
    expected = {reasons["unknown_item"], reasons["not_enrolled"]}
    if left_out.keys() - expected or (left_out and not counted):
        raise Invalid("Some of the file's sales were not counted.")


def _periods_of(client: "Client", experiment: str) -> tuple[float, str]:
    """Their length and their time zone."""
    own = client.experiment(experiment)
    if not own.period_seconds or not any(arm.factor for arm in own.arms):
        raise Invalid(
            f"{experiment} has no price list. It needs `period_seconds`, and arms with a `factor`."
        )
    return own.period_seconds, own.timezone


def _check_not_echoed(client: "Client", experiment: str, items: list[dict[str, Any]]) -> None:
    """A shop that exports the prices which it was given would move them by a step every night."""
    before = {own.id: own.price for own in islice(client.items(experiment), 100)}
    moved = Counter(own["price"] != before[own["id"]] for own in items if own["id"] in before)
    if moved[True] >= max(ECHOED_SHARE * moved.total(), FEWEST_ECHOED):
        raise Invalid(
            "Many of these prices have changed since the last list, so they may be armful's own, "
            "and steps would be taken upon steps. Send the list prices. If these are new list "
            "prices, call their column list_price, or name it with `--price`."
        )


def _open(
    path: Path,
    usual: Mapping[str, Sequence[str]],
    named: Mapping[str, str | None],
    reading: dict[str, Any],
) -> "LogFile":
    """The first two roles are needed. Each gets the column that is `named`, or a `usual` one."""
    from armful.offline.logs.options import ReadOptions
    from armful.offline.logs.reading import LogFile
    from armful.offline.logs.source import shown
    from armful.offline.logs.tables import Csv, Workbook

    check_readable(path)
    if (format := LogFile(path).format) not in ("csv", "xlsx"):
        raise Invalid(f"{path} is not a spreadsheet. Give CSV or .xlsx.")
    choices = {role: [plain(own)] if (own := named[role]) else usual[role] for role in usual}
    wanted = {name for names in choices.values() for name in names}
    header, columns = (Csv if format == "csv" else Workbook)(path, wanted).header, {}
    for place, (role, names) in enumerate(choices.items()):
        if found := [name for name in names if name in map(plain, header)]:
            columns[role] = found[0]
        elif place < 2 or named[role]:
            flag = {"reward": "units", "time": "dates"}.get(role, role)
            raise Invalid(
                f"The file needs a column called {names[0]!r}, or another that you name with "
                f"`--{flag}`. Its columns are {', '.join(map(shown, header[:30]))}."
            )
    reading["columns"] = ",".join(options.column_pair(*pair) for pair in columns.items())
    return LogFile(path, validated(ReadOptions, reading), sales=True, labelled=True)


def _has(sheet: "LogFile", role: str) -> bool:
    return role in sheet.options.roles.values()


def _rows(sheet: "LogFile", *needed: str) -> Iterator[dict[str, Any]]:
    """Each row's values by role, with the item as its id."""
    from armful.offline.logs.source import bad_row

    with sheet.own_names():
        for batch in sheet.batches():
            for values in zip(*batch.values(), strict=True):
                row = dict(zip(batch, values, strict=True))
                if lacking := [role for role in needed if row.get(role) is None]:
                    raise bad_row(row["line"], "the cell is empty.", lacking[0])
                yield row | {"item": orjson.loads(row["item"]).get("id")}


def _listed_items(sheet: "LogFile") -> list[dict[str, Any]]:
    """As choose takes them. All are checked before any is sent."""
    from pydantic import TypeAdapter, ValidationError

    from armful.live.serving.requests import Item
    from armful.offline.logs.source import bad_row, shown
    from armful.validation import describe

    items, check = dict[str, dict[str, Any]](), TypeAdapter(Item).validate_python
    for row in _rows(sheet, "item", "price"):
        others = {plain(name): x for name, x in orjson.loads(row.get("context") or "{}").items()}
        item = given(id=row["item"], price=row["price"], cost=row.get("cost"))
        item |= {name: others.pop(name) for name in ITEM_FIELDS if name in others}
        others.pop("price", None)  # beside a list price, it is what the shop charges now
        item |= given(features=others or None)
        try:
            check(item)
        except ValidationError as error:
            raise bad_row(row["line"], describe(error.errors(), item, "The item")) from None
        if items.setdefault(item["id"], item) != item:
            raise bad_row(row["line"], f"{shown(item['id'])} is listed twice. Keep one row.")
    half = sum(item["price"] for item in items.values()) / 2  # the price in a row of totals
    return [
        item
        for id, item in items.items()
        if not (TOTAL_LABEL.fullmatch(id) and isclose(item["price"], half, rel_tol=1e-3))
    ]


def _batches(bodies: list[Any]) -> Iterator[list[Any]]:
    size = limits.BATCH_ITEMS
    return (bodies[start : start + size] for start in range(0, len(bodies), size))


def _as_csv(rows: list[Sequence[Any]], sheet: "LogFile") -> bytes:
    """With the separator and the decimal mark of the shop's own file."""
    from armful.offline.logs.values import escaped

    marks = sheet.options.decimal, *(c.mark for c in sheet.columns.values() if c.role != "field")
    separator = sheet.table.delimiter
    usual = "comma" if separator == ";" else "point"
    mark = "," if next(filter(None, marks), usual) == "comma" else "."

    def written(value: str | float | None) -> str:
        if isinstance(value, str):
            text = escaped(value)
        else:
            text = f"{value:.10g}".replace(".", mark) if value else ""
        # A spreadsheet may part cells at any usual separator, and so bare a formula within a text.
        is_plain = set(text).isdisjoint(',;\t|"\r\n' if isinstance(value, str) else separator)
        return text if is_plain else '"' + text.replace('"', '""') + '"'

    text = "".join(separator.join(map(written, row)) + "\r\n" for row in rows)
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")  # the mark is for Excel


def _as_workbook(rows: list[Sequence[Any]]) -> bytes:
    import openpyxl

    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet("Prices")
    for row in rows:
        try:
            cells = [openpyxl.cell.WriteOnlyCell(sheet, value) for value in row]
        except openpyxl.utils.exceptions.IllegalCharacterError:
            raise Invalid(f"A workbook cannot hold the id {row[0]!r}. Save as CSV.") from None
        for cell in cells:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # and never a formula
        sheet.append(cells)
    book.save(file)
    return file.getvalue()
