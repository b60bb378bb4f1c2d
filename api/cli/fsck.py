"""`tickplant fsck`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tickplant.cli.options import Format, OutputFormat
from tickplant.cli.output import Printer
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.types import parse_fields
from tickplant.tuples.wording import counted

if TYPE_CHECKING:
    from tickplant.node.fsck import Finding

_FIELDS = parse_fields(
    "severity string, actor string, file string, byte long, problem string, sound_until long, sound_from long, "
    "remedy string"
)


class Keep(StrEnum):
    EARLIER = "earlier"
    LATER = "later"


def fsck(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A node's data folder.")],
    repair: Annotated[
        str | None, typer.Option(metavar="STREAM", help="First mend this stream, with the node stopped.")
    ] = None,
    keep: Annotated[
        Keep | None, typer.Option(case_sensitive=False, help="The side of the damage whose rows stay in the stream.")
    ] = None,
    format_: OutputFormat = Format.TABLE,
) -> None:
    """Check every file of a data folder, and say what can be saved. Without --repair it changes nothing."""
    from tickplant.node.fsck import DAMAGE, check_folder

    if repair is not None:
        _repair(data, repair.removeprefix("stream/"), keep)
    elif keep is not None:
        raise DefinitionError("--keep goes with --repair STREAM")
    report = check_folder(data)
    if format_ is Format.TABLE:
        for finding in report.findings:
            typer.echo(_in_words(finding))
    else:
        Printer(format_, _FIELDS).print(each._asdict() for each in report.findings)
    damaged = sum(each.severity == DAMAGE for each in report.findings)
    found = f"damage in {counted(damaged, 'place')}" if damaged else "no damage"
    notices = counted(len(report.findings) - damaged, "notice", zero="no")
    sound = f"{counted(report.sound_rows, 'row')} sound in {counted(report.streams, 'stream', zero='no')}"
    typer.echo(f"{data}: {found} and {notices}; {sound}", err=True)
    raise typer.Exit(1 if damaged else 0)


def _in_words(finding: "Finding") -> str:
    """A remedy is too long for a table's column."""
    byte = "" if finding.byte is None else f", at byte {finding.byte}"
    lines = [f"{finding.severity}: {finding.file} {finding.problem}{byte}"]
    until, start = finding.sound_until, finding.sound_from
    if until is not None and start is not None:
        lines.append(
            f"Rows are sound before {until:,} and again from {start:,}, so it costs {counted(start - until, 'row')}."
        )
    elif until is not None:
        lines.append(f"Rows are sound before {until:,}, and nothing sound follows.")
    elif start is not None:
        lines.append(f"Nothing sound comes before it, and rows are sound from {start:,}.")
    return "\n  ".join([*lines, finding.remedy])


def _repair(data: Path, stream: str, keep: Keep | None) -> None:
    from tickplant.node.repairing import repair_stream
    from tickplant.storage.mending import ROWS_FILE

    if (done := repair_stream(data, stream, None if keep is None else keep.value)) is None:
        typer.echo(f"{stream} needs no repair", err=True)
        return
    typer.echo(f"repaired {stream}; the files as they were are in {done.aside}", err=True)
    if salvage := done.salvage:
        typer.echo(f"saved {counted(salvage.saved, 'row')} to {done.aside / ROWS_FILE}", err=True)
        if done.is_outdated:
            typer.echo(
                "do not load that file whole: its old values would replace those of the keys that stay", err=True
            )
        if salvage.unreadable:
            typer.echo(f"left out {counted(salvage.unreadable, 'row')} whose fields are no longer known", err=True)
        if salvage.has_lost_events:
            typer.echo("if the damaged part held a truncation, the rows that it removed are back", err=True)
