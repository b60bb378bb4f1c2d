"""`tickplant backup` and `restore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tickplant.tuples.times import format_timestamp
from tickplant.tuples.wording import counted

if TYPE_CHECKING:
    from tickplant.node.backups import Backup


def backup(
    target: Annotated[Path, typer.Argument(metavar="BACKUP", help="A folder to make.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="The node's data folder.")] = Path("data"),
) -> None:
    """Copy a data folder on this host as it is at one moment. Its node may be running."""
    from tickplant.node.backups import back_up
    from tickplant.node.process import allow_many_files

    allow_many_files()
    _report(f"backed up {data} to {target}", back_up(data, target))


def restore(
    source: Annotated[Path, typer.Argument(metavar="BACKUP", help="A folder that `tickplant backup` made.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty data folder.")] = Path("data"),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check that the backup is whole.")] = False,
) -> None:
    """Make a data folder from a backup, checking every file."""
    from tickplant.node import backups

    if dry_run:
        _report(f"{source} is whole", backups.check_backup(source))
    else:
        _report(f"restored {source} to {data}", backups.restore(source, data))


def _report(what: str, made: "Backup") -> None:
    contents = f"{counted(len(made.files), 'file')} of {made.size:,} bytes"
    typer.echo(f"{what}: {contents}, as of {format_timestamp(made.time)}", err=True)
