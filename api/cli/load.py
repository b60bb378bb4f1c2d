"""`tickplant load`."""

from pathlib import Path
from typing import Annotated

import typer

from tickplant.cli.options import Url
from tickplant.client.plant import connect


def load(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, JSON Lines or Parquet.")],
    into: Annotated[str, typer.Option(metavar="NAME", help="The table or stream.")],
    key: Annotated[str, typer.Option(metavar="A,B", help="The key of a new table.")] = "",
    url: Url = None,
) -> None:
    """Load a file, creating the table if needed."""
    from rich.console import Console
    from rich.progress import Progress

    from tickplant.client import loading

    console = Console(stderr=True)
    with connect(url) as plant, Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Loading", total=None)
        stored = loading.load(plant, file, into, key, lambda rows: bar.advance(task, rows))
    typer.echo(f"stored {stored:,} rows in {into}", err=True)
