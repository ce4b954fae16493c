"""`armful import`, `armful export` and `armful report`, which talk to a server."""

import gzip
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from armful.cli import options
from armful.cli.options import check_readable, explained, given, parse_json
from armful.cli.output import (
    number,
    percent,
    printable,
    progress_bar,
    say,
    show_json,
    show_table,
    warn,
    with_interval,
)
from armful.cli.plots import check_plot, plot_report
from armful.errors import ArmfulError, Invalid, Unavailable

if TYPE_CHECKING:
    import httpx

DEFAULT_URL = "http://127.0.0.1:8000"
CHUNK_BYTES = 1 << 18
CONNECT_SECONDS = 10.0
ANSWER_SECONDS = 60.0
_EXPERIMENT_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


class Format(StrEnum):
    csv = "csv"
    jsonl = "jsonl"


Experiment = Annotated[str, typer.Argument(help="The experiment's id.")]
Url = Annotated[str, typer.Option(envvar="ARMFUL_URL", help="The server.")]
Key = Annotated[str | None, typer.Option(envvar="ARMFUL_ADMIN_KEY", help="Its admin key.")]


def import_log(
    experiment: Experiment,
    log: Annotated[Path, typer.Argument(help="CSV or JSON Lines, which may be gzipped.")],
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: options.AsJson = False,
    date_order: options.DateOrderOption = None,
    decimal: options.DecimalOption = None,
    timezone: options.TimezoneOption = None,
    ignore: options.IgnoreOption = None,
) -> None:
    """Add past decisions to an experiment: all of the file, or none of it."""
    check_readable(log)
    reading = given(date_order=date_order, decimal=decimal, timezone=timezone, ignore=ignore)
    # A wrong id or key is better heard before the upload, which a refusal would cut off.
    _fetch(url, key, experiment, "")
    with (
        explained(),
        progress_bar("Importing") as progress,
        _call(url, key, experiment, "/import", reading, _chunks(log, progress)) as response,
    ):
        answer = parse_json(response.read(), "The server's answer")
    if as_json:
        show_json(answer)
    else:
        say(f"Imported {answer['imported']:,} rows into {experiment}.")


def export_log(
    experiment: Experiment,
    file: Annotated[
        Path | None, typer.Argument(help="Gzipped if it ends in .gz. Default: standard output.")
    ] = None,
    format: Annotated[
        Format | None, typer.Option(help="Default: jsonl if the file's name says so, else csv.")
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Save an experiment's decisions, in a form that `armful import` reads."""
    named_json = file and {".jsonl", ".ndjson", ".json"}.intersection(file.suffixes)
    query = given(format=format or (Format.jsonl if named_json else Format.csv))
    bar = progress_bar("Exporting") if file else nullcontext()
    download = _call(url, key, experiment, "/export", query)
    with explained(), bar, _destination(file) as write, download as response:
        for chunk in response.iter_bytes():
            write(chunk)
    if file:
        say(f"Saved {experiment} to {file}.")


def report(
    experiment: Experiment,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: options.AsJson = False,
    plot: options.Plot = None,
) -> None:
    """Show how an experiment's arms are doing, and whether one has won."""
    check_plot(plot)
    answer = _fetch(url, key, experiment, "/report")
    if as_json:
        show_json(answer)
    else:
        _show_report(answer)
    if plot:
        plot_report(answer, plot)


def _show_report(answer: dict[str, Any]) -> None:
    say(f"{answer['experiment_id']}: {answer['decisions']:,} decisions.", "bold")
    rows = (
        (
            arm["id"] if arm["active"] else f"{arm['id']} (retired)",
            *(number(arm[count]) for count in ("decisions", "rewarded", "pending")),
            with_interval(arm["mean"], arm["interval"]),
            percent(arm["probability_best"]),
            percent(arm["allocation"]),
        )
        for arm in answer["arms"]
    )
    columns = ("Arm", "Decisions", "Rewarded", "Pending", "Mean", "Chance best", "Traffic now")
    show_table(columns, rows)
    say(answer["verdict"]["summary"])
    if lift := answer["lift"]:
        say(f"Lift over the holdout: {with_interval(lift['value'], lift['interval'])}.")
    for index, group in enumerate((answer["answer"] or {}).get("groups") or (), start=1):
        say(f"Group {index}: {', '.join(group)}")
    warn(warning["detail"] for warning in answer["warnings"])


def _chunks(path: Path, progress: Callable[[float], None]) -> Iterator[bytes]:
    size = path.stat().st_size
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            # The server's work comes after the upload, so the bar must not look finished.
            progress(0.9 * file.tell() / size)
            yield chunk


@contextmanager
def _destination(path: Path | None) -> Iterator[Callable[[bytes], object]]:
    """A file takes its name only once it is whole."""
    if path is None:
        yield _write_to_terminal if sys.stdout.isatty() else sys.stdout.buffer.write
        return
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise Invalid(f"Cannot write to {path}: name a regular file in a folder that exists.")
    with TemporaryDirectory(dir=path.parent, prefix=".armful-") as folder:
        partial = Path(folder, path.name)
        with gzip.open(partial, "wb", 6) if path.suffix == ".gz" else partial.open("wb") as file:
            yield file.write
        partial.replace(path)


def _write_to_terminal(chunk: bytes) -> None:
    lines = chunk.decode(errors="replace").replace("\r\n", "\n").split("\n")
    sys.stdout.write("\n".join(map(printable, lines)))


def _fetch(url: str, key: str | None, experiment: str, route: str) -> Any:
    with _call(url, key, experiment, route) as response:
        return parse_json(response.read(), f"The answer from {url}")


@contextmanager
def _call(
    url: str,
    key: str | None,
    experiment: str,
    route: str,
    query: dict[str, str] | None = None,
    upload: Iterator[bytes] | None = None,
) -> Iterator["httpx.Response"]:
    import httpx

    if not _EXPERIMENT_ID.fullmatch(experiment):
        raise Invalid(f"{experiment!r} is not an experiment's id.")
    # The variable may list several keys, for rotation.
    token = (key or "").split(",")[0].strip()
    if not (token.isascii() and token.isprintable()):
        raise Invalid("The key holds characters that a header cannot.")
    try:
        with httpx.stream(
            "POST" if upload else "GET",
            f"{url.rstrip('/')}/experiments/{experiment}{route}",
            params=query,
            content=upload,
            headers={"Authorization": f"Bearer {token}"} if token else None,
            timeout=httpx.Timeout(None if upload else ANSWER_SECONDS, connect=CONNECT_SECONDS),
        ) as response:
            if not response.is_success:
                raise _refusal(response, url)
            yield response
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise Invalid(f"{url!r} is not an address like {DEFAULT_URL}.") from None
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise Unavailable(f"No server at {url} ({error}). Start one, or set --url.") from None
    except httpx.HTTPError as error:
        doubt = " Read the report before importing again." if upload else ""
        raise Unavailable(f"The connection to {url} broke off ({error}).{doubt}") from None


def _refusal(response: "httpx.Response", url: str) -> ArmfulError:
    if response.headers.get("content-type", "").startswith("application/problem+json"):
        problem = parse_json(response.read(), "The server's answer")
        cure = " Set --key or ARMFUL_ADMIN_KEY." if response.status_code in (401, 403) else ""
        return ArmfulError(printable(f"{problem.get('detail')}{cure}"), problem.get("code"))
    return Unavailable(f"{url} answered {response.status_code}. Is it an armful server?")
