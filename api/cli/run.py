"""`tickplant run`."""

from pathlib import Path
from typing import Annotated

import typer

from tickplant.cli.options import Discard


def run(
    project: Annotated[
        Path | None, typer.Argument(metavar="[PROJECT]", help="A folder with tickplant.conf or lvconf files.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="DIR", help="The folder that holds the streams. Default: ./data.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free one. Default: 8011.")
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Where to listen. Anyone who can connect has full control. Default: 127.0.0.1."
        ),
    ] = None,
    node: Annotated[str, typer.Option(metavar="NAME", help="This node's name.")] = "local",
    log_level: Annotated[
        str | None, typer.Option(metavar="LEVEL", help="off, error, warning, info (the default), debug or trace.")
    ] = None,
    discard: Discard = None,
) -> None:
    """Run a node until SIGTERM or Ctrl-C. Options come before the project's settings."""
    from tickplant.node import process

    options = {"data": data, "port": port, "host": host, "log_level": log_level}
    given = {name: value for name, value in options.items() if value is not None}
    settings = process.Settings(given, None if project is None else str(project), discard or (), node)
    process.run(settings, lambda url: print(f"ready {url}", flush=True))
