"""`tickplant query`."""

import sys
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

import rich.live
import typer
from rich.console import Console, RenderableType

from tickplant.cli.options import Format, GuardFormulas, OutputFormat, Url
from tickplant.cli.output import Printer, as_rich_table
from tickplant.client.plant import connect
from tickplant.client.result import Result
from tickplant.client.subscriptions import Live
from tickplant.query.coercion import Untyped
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.limits import MAX_RESULT_ROWS
from tickplant.tuples.types import STRING, Field

_REDRAW_SECONDS = 0.1
_ROWS_PER_PRINT = 50_000


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="Such as: SELECT * FROM Quotes WHERE symbol = $s")],
    live: Annotated[bool, typer.Option("--live", help="Go on to show each change.")] = False,
    param: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="The value of $NAME.")] = None,
    changes_only: Annotated[bool, typer.Option("--changes-only", help="Like --live, without the snapshot.")] = False,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a .csv or .parquet file.")] = None,
    allow_stale: Annotated[bool, typer.Option("--allow-stale", help="Answer even if the stream is down.")] = False,
    max_rows: Annotated[int, typer.Option(help="Fail if the result is larger.")] = MAX_RESULT_ROWS,
    guard_formulas: GuardFormulas = True,
    format_: OutputFormat = Format.TABLE,
    url: Url = None,
) -> None:
    """Print a query's result, or keep it live."""
    params = dict(_parse_param(each) for each in param or [])
    live = live or changes_only
    if output is not None and (live or output.suffix.lower() not in (".csv", ".parquet")):
        raise DefinitionError("--output takes a snapshot, to a file whose name ends in .csv or .parquet")
    with connect(url) as plant:
        if live:
            following = plant.live(sql, params, snapshot=not changes_only, allow_stale=allow_stale, max_rows=max_rows)
            if format_ is Format.TABLE and sys.stdout.isatty() and not changes_only:
                redraw(following, _draw_result)
            else:
                _print_changes(following, format_, guard_formulas)
            return
        result = plant.query(sql, params, allow_stale=allow_stale, max_rows=max_rows)
    if result.stale:
        print("tickplant: the table cannot reach its stream, so this may be stale", file=sys.stderr)
    if output is None:
        print_result(result, Printer(format_, result._fields, guard_formulas))
    elif output.suffix.lower() == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(result.to_arrow(), output)
    else:
        with output.open("w", encoding="utf-8", newline="") as file:
            print_result(result, Printer(Format.CSV, result._fields, guard_formulas, file))


def print_result(result: Result, printer: Printer) -> None:
    for start in range(0, max(len(result), 1), _ROWS_PER_PRINT):
        printer.print(result._slice(start, start + _ROWS_PER_PRINT).to_dicts())


def redraw(live: Live, draw: Callable[[Live, int], RenderableType], seconds: float = float("inf")) -> None:
    """`draw` is told how many lines the terminal has."""
    console, end = Console(), monotonic() + seconds
    with rich.live.Live(console=console, auto_refresh=False) as screen:
        has_changed, was_stale = live.next() is not None, False
        while monotonic() < end:
            if has_changed or live.stale != was_stale:
                screen.update(draw(live, console.height), refresh=True)
            has_changed, was_stale, due = False, live.stale, monotonic() + _REDRAW_SECONDS
            while (remaining := due - monotonic()) > 0:
                has_changed |= live.next(remaining) is not None


def _draw_result(live: Live, height: int) -> RenderableType:
    result = live.result()
    shown = result._slice(0, max(height - 7, 1))
    count = f"{len(result):,} rows" if len(shown) == len(result) else f"the first {len(shown)} of {len(result):,} rows"
    return as_rich_table(shown, result._fields, caption=f"STALE: {count}" if live.stale else count)


def _print_changes(live: Live, format_: Format, guard_formulas: bool) -> None:
    printer = Printer(format_, (Field("_change", STRING), *live.result()._fields), guard_formulas)
    for change in live:
        parts = ("removed", change.removed), ("updated", change.updated), ("added", change.added)
        printer.print({"_change": kind, **row} for kind, rows in parts for row in rows)


def _parse_param(given: str) -> tuple[str, Any]:
    name, equals, value = given.partition("=")
    if not equals or not name:
        raise DefinitionError(f"--param takes NAME=VALUE; got {given!r}")
    return name.removeprefix("$"), Untyped(value)
