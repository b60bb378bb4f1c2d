"""`tickplant load`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from tickplant.cli.options import Format, GuardFormulas, OutputFormat, Url
from tickplant.cli.output import Printer
from tickplant.client.plant import connect
from tickplant.tuples.controls import CONTROL_FIELDS
from tickplant.tuples.convert import to_dicts
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.files.settings import Settings, parse_type_options
from tickplant.tuples.wording import counted


def load(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, JSON Lines or Parquet; perhaps .gz or .bz2.")],
    into: Annotated[str | None, typer.Option(metavar="NAME", help="A table or stream, or a new table.")] = None,
    key: Annotated[str, typer.Option(metavar="A,B", help="The key of a new table.")] = "",
    columns: Annotated[
        str, typer.Option(metavar="A,B,C", help="Names for the columns, in order. An empty name leaves one out.")
    ] = "",
    time: Annotated[str, typer.Option(metavar="COL[,COL]", help="The time column, or a date and a time column.")] = "",
    time_format: Annotated[
        str | None, typer.Option(metavar="F", help="A strptime format, or the unit of epochs: s, ms, us or ns.")
    ] = None,
    tz: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The IANA zone of times that name none. Default: UTC.")
    ] = None,
    decimal_comma: Annotated[
        bool | None, typer.Option(help="Whether a half is 0,5 or 0.5. Default: as the file shows.", show_default=False)
    ] = None,
    types: Annotated[
        list[str] | None,
        typer.Option("--type", metavar="COL=TYPE", help="Such as 'price=decimal(4)'; may be repeated."),
    ] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1252. Default: UTF-8.")] = None,
    again: Annotated[bool, typer.Option("--again", help="Add the rows even if this file was loaded before.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the rows as read, without a node.")] = False,
    guard_formulas: GuardFormulas = True,
    format_: OutputFormat = Format.TABLE,
    url: Url = None,
) -> None:
    """Load a file, creating the table if needed."""
    settings = Settings.of(key, columns, time, time_format, tz, decimal_comma, parse_type_options(types), encoding)
    if dry_run:
        _print_rows(file, settings, format_, guard_formulas)
        return
    if into is None:
        raise DefinitionError("name the table with --into NAME, or pass --dry-run to see the rows")
    # Imported late, because DuckDB and Arrow would slow every other command's start.
    from tickplant.client import loading

    with connect(url) as plant, _progress_bar() as progress:
        added, stored_before, was_newest_first = loading.load(plant, file, into, settings, again, progress)
    if stored_before and not added:
        typer.echo(
            f"nothing added: {into} already has this file's {counted(stored_before, 'row')}; --again loads it again",
            err=True,
        )
    else:
        notes = [", oldest first"] * was_newest_first + [f", after {stored_before:,} from an earlier run"] * bool(
            stored_before
        )
        typer.echo(f"stored {counted(added, 'row')} in {into}{''.join(notes)}", err=True)


def _print_rows(file: Path, settings: Settings, format_: Format, guard_formulas: bool) -> None:
    from tickplant.tuples.files import reading
    from tickplant.tuples.files.source import Source

    with reading.scratch() as stack:
        with _progress_bar() as progress:
            contents = reading.read(Source(file, settings.encoding, stack), settings, None, stack, progress)
        order = ", newest first, which a load reverses" if contents.is_newest_first else ""
        typer.echo(f"{counted(contents.size, 'row')}{order}: {', '.join(map(str, contents.fields))}", err=True)
        fields = contents.fields + CONTROL_FIELDS * bool(contents.controls)
        shown = [field for field in fields if field in contents.fields or field.name in contents.controls]
        printer = Printer(format_, shown, guard_formulas)
        for batch in contents.batches():
            printer.print(to_dicts(batch, fields, sparse=True))
        printer.print([])


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Opening", total=None)

        def show(step: str, share: float) -> None:
            if step != bar.tasks[0].description:
                bar.reset(task, total=1, description=step)
            bar.update(task, completed=share)

        yield show
