"""`tickplant feed` and `replay`."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated

import typer

from tickplant.cli.options import Format, GuardFormulas, OutputFormat, Url
from tickplant.cli.output import Printer
from tickplant.client.feed_lines import MESSAGE, REPLAY_DONE, FeedEvent
from tickplant.client.plant import Plant, connect
from tickplant.client.replay import ReplaySession
from tickplant.tuples.errors import DefinitionError, PositionError, UnavailableError
from tickplant.tuples.schema import DELETED_COLUMN
from tickplant.tuples.types import BOOL, LONG, TIMESTAMP, Field, parse_fields

_NUMBERS = (Field("_week", TIMESTAMP), Field("_sequence", LONG))
_ROWS_PER_PRINT = 1000


def feed(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    stream: Annotated[str, typer.Option("--stream", metavar="STREAM", help="The stream whose rows it delivers.")],
    user: Annotated[str, typer.Option(metavar="FIELD", help="The field that says whose message a row is.")],
    reset: Annotated[str | None, typer.Option(metavar="'DAY HH:MM'", help="Default: Saturday 17:00.")] = None,
    tz: Annotated[str | None, typer.Option(metavar="ZONE", help="Of the reset. Default: America/New_York.")] = None,
    replay_limit: Annotated[
        int | None, typer.Option(metavar="N", help="Messages in one replay. Default: 1000.")
    ] = None,
    keep_weeks: Annotated[int | None, typer.Option(metavar="N", help="Earlier weeks to keep. Default: 4.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Change the settings of a feed that exists.")] = False,
    url: Url = None,
) -> None:
    """Add a feed, which numbers a stream's rows for each user."""
    with connect(url) as plant:
        plant.create_feed(
            name, stream, user, replace=replace, reset=reset, tz=tz, replay_limit=replay_limit, keep_weeks=keep_weeks
        )


def replay(
    name: Annotated[str, typer.Argument(metavar="FEED")],
    user: Annotated[str, typer.Option(metavar="NAME", help="Whose messages.")],
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="N", help="A sequence of this week, or a position. Default: the earliest kept."),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on to print messages as they come.")] = False,
    guard_formulas: GuardFormulas = True,
    format_: OutputFormat = Format.TABLE,
    url: Url = None,
) -> None:
    """Print a user's messages, and then the position to go on from.

    If the node has users, it logs in as that user unless TICKPLANT_USER names another.
    """
    login = os.environ.get("TICKPLANT_USER") or (user if os.environ.get("TICKPLANT_PASSWORD") else None)
    with connect(url, user=login) as plant, plant.replay_session(user) as session:
        if start is not None and len(start) < 30 and start.removeprefix("-").isdecimal():
            session.subscribe(name)
            session.replay(name, int(start))
        else:
            session.resume(name, start)
        printer, last = Printer(format_, fields := _fields_of(plant, name), guard_formulas), None
        try:
            with suppress(KeyboardInterrupt):
                for events in _batches(session, follow, plant._timeout):
                    rows = [{**each.row, "_week": each.week, "_sequence": each.sequence} for each in events if each.row]
                    if {key for row in rows for key in row} - {field.name for field in fields}:
                        typer.echo(f"the fields of {name} have changed", err=True)
                        printer = Printer(format_, fields := _fields_of(plant, name), guard_formulas)
                    printer.print(rows)
                    last = events[-1]
        finally:
            if last is not None:
                typer.echo(f"to go on from here, give --from {last.position}", err=True)


def _fields_of(plant: Plant, name: str) -> tuple[Field, ...]:
    streams = [each["stream"] for each in plant.feeds() if each["name"] == name]
    if not streams:
        raise DefinitionError(f"the feed {name} has been dropped")
    stream = plant.describe(f"stream/{streams[0]}")
    return _NUMBERS + parse_fields(stream["fields"]) + (Field(DELETED_COLUMN, BOOL),) * bool(stream["key"])


def _batches(session: ReplaySession, follow: bool, timeout: float) -> Iterator[list[FeedEvent]]:
    """Only a follower waits for ever for a node that has gone."""
    events: list[FeedEvent] = []
    while True:
        event = session.next(0 if events else None if follow else timeout)
        if event is None and not events:
            raise UnavailableError("the feed has stopped answering; see `tickplant status`")
        if event is not None and event.status == "REJECTED":
            raise PositionError(str(event.reason).replace("use resume", "give a position, or leave out --from"))
        if event is not None and event.kind in (MESSAGE, REPLAY_DONE):
            events.append(event)
        is_over = event is not None and event.kind == REPLAY_DONE and not follow
        if event is None or is_over or len(events) == _ROWS_PER_PRINT:
            yield events
            events = []
        if is_over:
            return


COMMANDS: list[Callable[..., None]] = [feed, replay]
