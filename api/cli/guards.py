"""`tickplant truncate`, `lock` and `promote`."""

import sys
from collections.abc import Callable
from time import sleep
from typing import Annotated

import typer

from tickplant.cli.options import Url
from tickplant.client.plant import connect
from tickplant.tuples.errors import FencedError

Stream = Annotated[str, typer.Argument(metavar="STREAM")]


def truncate(
    stream: Stream,
    from_time: Annotated[str, typer.Option(metavar="TIME", help="ISO 8601; UTC unless it has an offset.")],
    url: Url = None,
) -> None:
    """Remove a stream's rows from a time on."""
    with connect(url) as plant:
        plant.truncate(stream, from_time)


def lock(
    stream: Stream,
    wait: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for another holder.")] = 0,
    url: Url = None,
) -> None:
    """Hold a stream's write lock until this command is stopped."""
    with connect(url) as plant, plant.lock(stream, wait=wait) as held:
        print(f"holding the write lock of {stream}; Ctrl-C lets go", file=sys.stderr, flush=True)
        try:
            while held.is_held:
                sleep(0.2)
        except KeyboardInterrupt:
            return
    raise FencedError(f"the lock of {stream} has lapsed")


def promote(stream: Stream, url: Url = None) -> None:
    """Make a replica an ordinary stream that takes writes, and end its replication."""
    with connect(url) as plant:
        plant.promote(stream)


COMMANDS: list[Callable[..., None]] = [truncate, lock, promote]
