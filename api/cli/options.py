"""Options that several commands share."""

from enum import StrEnum
from typing import Annotated

import typer

from tickplant.transport.sockets import DEFAULT_URL


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSONL = "jsonl"


Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help=f"The node's address. Default: TICKPLANT_URL, or {DEFAULT_URL}."),
]
OutputFormat = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print rows.")]
GuardFormulas = Annotated[
    bool,
    typer.Option(help="In CSV, put an apostrophe before text that a spreadsheet would run as a formula."),
]
Discard = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Delete this table's or stream's rows if the project cannot keep them."),
]
