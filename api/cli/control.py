"""`tickplant status`, and the commands that control one actor."""

from typing import Annotated

import typer

from tickplant.cli.options import Format, OutputFormat, Url
from tickplant.cli.output import Printer
from tickplant.client.plant import connect
from tickplant.tuples.types import parse_fields

_STATUS = parse_fields(
    "name string, kind string, node string, state string, "
    "pid long, restarts long, position long, lag long, error string"
)

Actor = Annotated[str, typer.Argument(metavar="ACTOR", help="Such as table/Quotes.")]


def status(format_: OutputFormat = Format.TABLE, url: Url = None) -> None:
    """Print a row for each actor."""
    with connect(url) as plant:
        Printer(format_, _STATUS).print(plant.status())


def start(actor: Actor, url: Url = None) -> None:
    """Start an actor that has stopped or failed."""
    with connect(url) as plant:
        plant.start_actor(actor)


def stop(actor: Actor, url: Url = None) -> None:
    """Stop an actor, until it or its node is started again."""
    with connect(url) as plant:
        plant.stop_actor(actor)


def restart(actor: Actor, url: Url = None) -> None:
    """Stop an actor and start it again."""
    with connect(url) as plant:
        plant.restart_actor(actor)


def suspend(actor: Actor, url: Url = None) -> None:
    """Hold an actor's work, keeping its process and its state."""
    with connect(url) as plant:
        plant.suspend_actor(actor)


def resume(actor: Actor, url: Url = None) -> None:
    """Let a suspended actor go on."""
    with connect(url) as plant:
        plant.resume_actor(actor)


def log_level(
    actor: Actor,
    level: Annotated[str, typer.Argument(metavar="LEVEL", help="off, error, warning, info, debug or trace.")],
    url: Url = None,
) -> None:
    """Set how much one actor logs."""
    with connect(url) as plant:
        plant.set_log_level(actor, level)
