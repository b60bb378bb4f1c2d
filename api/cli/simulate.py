"""`tickplant simulate`."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import sleep, time_ns
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tickplant.cli.options import Format, GuardFormulas, OutputFormat, Url
from tickplant.cli.output import Printer
from tickplant.client.plant import Plant, connect
from tickplant.project.specs import column_names
from tickplant.tuples.convert import to_dicts
from tickplant.tuples.errors import DefinitionError, NotFoundError
from tickplant.tuples.files.settings import parse_type_options
from tickplant.tuples.wording import counted

if TYPE_CHECKING:
    from tickplant.actors.simulation.playing import Track

_AS_LOAD = "As for `load`."
_DRY_RUN_ROWS = 20
_LONGEST_SLEEP_SECONDS = 0.05


def simulate(
    file: Annotated[
        str | None, typer.Argument(metavar="FILE", help="A file that `load` reads, or an .sbfs file.")
    ] = None,
    into: Annotated[str | None, typer.Option(metavar="NAME", help="A table or stream, or a new table.")] = None,
    stream: Annotated[str | None, typer.Option(metavar="NAME", help="Replay this stream, in place of a file.")] = None,
    sim_stream: Annotated[str | None, typer.Option(metavar="NAME", help="One stream of an .sbfs file.")] = None,
    rate: Annotated[float | None, typer.Option(metavar="N", help="Rows a second.")] = None,
    speed: Annotated[float | None, typer.Option(metavar="X", help="A multiple of the original timing.")] = None,
    flat_out: Annotated[bool, typer.Option("--flat-out", help="As fast as the stream takes them.")] = False,
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end, with the times moved on.")] = False,
    rows: Annotated[int | None, typer.Option(metavar="N", help="Stop after this many rows.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed makes up the same rows.")] = 0,
    stamp: Annotated[str, typer.Option(metavar="A,B", help="Columns to set to the time of sending.")] = "",
    key: Annotated[str, typer.Option(metavar="A,B", help="The key of a new table.")] = "",
    columns: Annotated[str, typer.Option(metavar="A,B,C", help=_AS_LOAD)] = "",
    time: Annotated[str, typer.Option(metavar="COL[,COL]", help="The column that gives the original timing.")] = "",
    time_format: Annotated[str | None, typer.Option(metavar="F", help=_AS_LOAD)] = None,
    tz: Annotated[str | None, typer.Option(metavar="ZONE", help=_AS_LOAD)] = None,
    decimal_comma: Annotated[bool | None, typer.Option(help=_AS_LOAD, show_default=False)] = None,
    types: Annotated[list[str] | None, typer.Option("--type", metavar="COL=TYPE", help=_AS_LOAD)] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help=_AS_LOAD)] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the rows at once, and store none.")] = False,
    guard_formulas: GuardFormulas = True,
    format_: OutputFormat = Format.TABLE,
    url: Url = None,
) -> None:
    """Replay a file or a stream into a table, or with neither make up rows for it."""
    # Imported late, because NumPy and Arrow would slow every other command's start.
    from tickplant.actors.simulation.playing import open_tracks
    from tickplant.project.simulation.parts import plan
    from tickplant.project.simulation.spec import SimulationSpec
    from tickplant.tuples.files.reading import scratch

    playing: dict[str, Any] = {"rate": rate, "speed": speed, "flat_out": flat_out, "loop": loop, "rows": rows}
    reading: dict[str, Any] = {"columns": columns, "time": time, "time_format": time_format, "tz": tz}
    reading |= {"decimal_comma": decimal_comma, "types": parse_type_options(types), "encoding": encoding}
    spec = SimulationSpec(into, file, stream, sim_stream, seed=seed, stamp=column_names(stamp), **playing, **reading)
    if into is None and not (spec.is_sbfs or (dry_run and (file or stream))):
        raise DefinitionError("name the table with --into NAME" + ", or pass --dry-run" * bool(file or stream))
    with scratch() as stack:
        plant = None if dry_run and file else stack.enter_context(connect(url))
        parts, warnings = plan(spec, Path(), plant.describe if plant else _no_tables, new_key=column_names(key))
        for warning in warnings:
            typer.echo(f"warning: {warning}", err=True)
        for table in (part.table for part in parts if part.table and key):
            if {name.casefold() for name in column_names(key)} != {name.casefold() for name in table.key}:
                raise DefinitionError(f"{table.name} exists, and that is not its key; leave --key out")
        tracks = open_tracks(spec, parts, Path(), plant, stack, column_names(key))
        if plant is None or dry_run:
            for track in tracks:
                _print_rows(track, format_, guard_formulas)
            return
        for track in tracks:
            if track.part.table is None:
                track.create_table(plant, column_names(key))
                typer.echo(f"created the table {track.part.into}", err=True)
        _play(tracks, plant)


def _no_tables(name: str) -> dict[str, Any]:
    raise NotFoundError(name)


def _play(tracks: list[Track], plant: Plant) -> None:
    from tickplant.actors.simulation.playing import Sender, play_due

    senders = [Sender(track, plant) for track in tracks]
    with _noting_interrupts() as interrupts:
        for track in tracks:
            typer.echo(f"playing into {track.part.into} {track.pace}; Ctrl-C stops it", err=True)
        while not interrupts and (wait := play_due(senders)) is not None:
            sleep(min(wait, _LONGEST_SLEEP_SECONDS))
        for sender in senders:
            sender.writer.close()
            typer.echo(f"stored {counted(sender.writer.rows_stored, 'row')} in {sender.track.part.into}", err=True)


@contextmanager
def _noting_interrupts() -> Iterator[list[int]]:
    """The first lets the writers finish, so that the count of stored rows is sure. A second ends it at once."""
    interrupts: list[int] = []

    def note(number: int, frame: object) -> None:
        if interrupts:
            raise KeyboardInterrupt
        interrupts.append(number)

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield interrupts
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _print_rows(track: Track, format_: Format, guard_formulas: bool) -> None:
    from tickplant.actors.simulation.player import Place
    from tickplant.project.simulation.sbfs import Pace

    part, fields = track.part, track.feed.fields
    if part.rows is None and (part.loops or part.recipe is not None):
        track = replace(track, part=replace(part, rows=_DRY_RUN_ROWS))
    typer.echo(f"{part.into or 'the rows'}, {track.pace}: {', '.join(map(str, fields))}", err=True)
    player, printer = track.player(Place(), Pace()), Printer(format_, fields, guard_formulas)
    while deliveries := player.due(0, time_ns()):
        for delivery in deliveries:
            printer.print(to_dicts([delivery.columns[field.name] for field in fields], fields, sparse=True))
    printer.print([])
