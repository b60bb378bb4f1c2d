"""`tickplant demo`."""

import sys
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Annotated

import typer
from rich.console import Group, RenderableType
from rich.panel import Panel

from tickplant.cli.options import Format
from tickplant.cli.output import Printer, as_rich_table
from tickplant.cli.query import redraw
from tickplant.client.subscriptions import Live
from tickplant.embedded import start

# examples/demo, as it is installed.
_PROJECT = Path(__file__).parent.parent / "demo"


def demo(
    duration: Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="Default: until Ctrl-C.")] = None,
) -> None:
    """Run a simulated FX desk, and show it live, here and on a web page."""
    seconds = float("inf") if duration is None else duration
    # An adapter warns each time that it starts, which would be the first thing that a new user reads.
    with start(_PROJECT, http_port=0, log_level="error") as plant:
        print(
            f"Simulated quotes, until Ctrl-C. In another terminal, try: {sys.argv[0]} status --url {plant.url}",
            file=sys.stderr,
        )
        invitation = f"Open {plant.http_url} in a browser"
        with plant.live("SELECT * FROM Best") as live:
            if sys.stdout.isatty():
                redraw(live, partial(_draw, invitation), seconds)
            else:
                print(invitation, file=sys.stderr, flush=True)
                _print_each_second(live, monotonic() + seconds)


def _draw(invitation: str, live: Live, height: int) -> RenderableType:
    result = live.result()
    table = as_rich_table(result, result._fields, title="Best prices", caption="STALE" if live.stale else None)
    # First, since what does not fit on the screen is cut from the end.
    return Group(Panel.fit(invitation, style="bold"), table)


def _print_each_second(live: Live, end: float) -> None:
    due = 0.0
    while monotonic() < end or not due:
        if live.next(0.1) is not None and monotonic() >= due and len(result := live.result()):
            Printer(Format.TABLE, result._fields).print(result)
            print(flush=True)
            due = monotonic() + 1
