"""`tickplant tail`."""

import re
from typing import Annotated

import typer

from tickplant.cli.options import Format, GuardFormulas, OutputFormat, Url
from tickplant.cli.output import Printer
from tickplant.client.history import INCIDENT_FIELDS, History
from tickplant.client.plant import connect


def tail(
    stream: Annotated[str, typer.Argument(metavar="STREAM")],
    start: Annotated[
        str | None, typer.Option("--from", metavar="N", help="A row number, a position or 'now'. Default: the first.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on to print rows as they are stored.")] = False,
    symbol: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Only this symbol; may be repeated.")] = None,
    from_time: Annotated[str | None, typer.Option(metavar="TIME", help="Only rows at or after this time.")] = None,
    until_time: Annotated[str | None, typer.Option(metavar="TIME", help="Only rows before this time.")] = None,
    details: Annotated[bool, typer.Option("--details", help="Add each row's number and commit time.")] = False,
    incidents: Annotated[bool, typer.Option("--incidents", help="Print its repairs instead of its rows.")] = False,
    guard_formulas: GuardFormulas = True,
    format_: OutputFormat = Format.TABLE,
    url: Url = None,
) -> None:
    """Print a stream's rows."""
    first = int(start) if start is not None and re.fullmatch("-?[0-9]{1,30}", start) else start
    history = History(first, from_time, until_time, symbol or None, details, once=not follow)
    with connect(url) as plant:
        if incidents:
            Printer(format_, INCIDENT_FIELDS, guard_formulas).print(plant.incidents(stream))
            return
        batches = plant._follow(stream, history)
        if not follow:  # Only a follower waits for ever for a node that has gone.
            batches._wire.link.timeout = plant._timeout
        printer = Printer(format_, fields := history.fields(with_deletes=True), guard_formulas)
        for batch in batches:
            if (current := history.fields(with_deletes=True)) != fields:
                typer.echo(f"the fields of {stream} have changed", err=True)
                printer = Printer(format_, fields := current, guard_formulas)
            printer.print(batch)
        printer.print([])
