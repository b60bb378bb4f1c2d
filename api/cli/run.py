"""`tickplant run`."""

from pathlib import Path
from typing import Annotated

import typer

from tickplant.node import process


def run(
    data: Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds the streams.")] = Path("data"),
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8011,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Anyone who can connect has full control.")
    ] = "127.0.0.1",
    node: Annotated[str, typer.Option(metavar="NAME", help="This node's name.")] = "local",
    log_level: Annotated[
        str, typer.Option(metavar="LEVEL", help="off, error, warning, info, debug or trace.")
    ] = "info",
) -> None:
    """Run a node until SIGTERM or Ctrl-C."""
    process.run(process.Settings(str(data), port, host, node, log_level), lambda url: print(f"ready {url}", flush=True))
