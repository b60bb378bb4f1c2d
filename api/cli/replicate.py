"""`tickplant replicate`, `replications` and `verify`."""

import sys
from collections.abc import Callable
from pathlib import Path
from time import sleep
from typing import Annotated, Any

import typer

from tickplant.cli.options import Format, OutputFormat, Url
from tickplant.cli.output import Printer
from tickplant.client.plant import Plant, connect
from tickplant.tuples.errors import Error
from tickplant.tuples.types import parse_fields

_PAIRS = parse_fields(
    "name string, source string, target string, state string, position long, lag long, lag_seconds double, error string"
)
_FINDINGS = parse_fields(
    "name string, equal bool, rows long, from_row long, source_checksum string, target_checksum string, "
    "difference string"
)
_POLL_SECONDS = 0.1

Replication = Annotated[
    str, typer.Argument(metavar="REPLICATION", help="Its name, or NAME:TARGET for one of its pairs.")
]


def _text(metavar: str, help_: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=help_, **more)


def _flag(name: str, help_: str) -> Any:
    return typer.Option(f"--{name}", help=help_)


def replicate(
    name: Annotated[str | None, _text("NAME", "Default: the target stream's.")] = None,
    source_url: Annotated[str | None, _text("URL", "Default: this node.")] = None,
    source_key_file: Annotated[str | None, _text("FILE", "If the source has keys; a path on this node.")] = None,
    source_user: Annotated[str | None, _text("USER", "If the source's node has users.")] = None,
    source_password: Annotated[str | None, _text("TEXT", "Or a token.", envvar="TICKPLANT_SOURCE_PASSWORD")] = None,
    target_url: Annotated[str | None, _text("URL", "Default: this node.")] = None,
    target_key_file: Annotated[str | None, _text("FILE", "If the target has keys; a path on this node.")] = None,
    target_user: Annotated[str | None, _text("USER", "If the target's node has users.")] = None,
    target_password: Annotated[str | None, _text("TEXT", "Or a token.", envvar="TICKPLANT_TARGET_PASSWORD")] = None,
    source_stream: Annotated[str | None, _text("STREAM", "Copy this one stream.")] = None,
    target_stream: Annotated[str | None, _text("STREAM", "Default: the source's name.")] = None,
    replicate_all_streams: Annotated[
        bool, _flag("replicate-all-streams", "Copy all but system streams, also later ones.")
    ] = False,
    exclude_streams: Annotated[str | None, _text("A,B", "Leave these out of all.")] = None,
    streams: Annotated[str | None, _text("A:B,C:D", "Copy these pairs of source and target.")] = None,
    mode: Annotated[
        str, _text("live|batch", "A batch with no schedule runs now, and the command waits for it.")
    ] = "live",
    schedule: Annotated[str | None, _text("CRON", 'When a batch runs, such as "0 18 * * MON-FRI".')] = None,
    schedule_tz: Annotated[str, _text("ZONE", "The schedule's zone.")] = "UTC",
    reload_mode: Annotated[
        str, _text("allow|truncate|prohibit", "Which changes of the source are passed on.")
    ] = "allow",
    low_latency: Annotated[bool, _flag("low-latency", "Keep a core busy for each pair.")] = False,
    start_from_current_time: Annotated[
        bool, _flag("start-from-current-time", "Leave out the rows stored so far.")
    ] = False,
    interval_start: Annotated[str | None, _text("TIME", "Only rows of this time or later; UTC by default.")] = None,
    interval_end: Annotated[str | None, _text("TIME", "Only rows before this time.")] = None,
    instruments: Annotated[str | None, _text("TYPE:SYMBOL,...", "Only these, as in EQUITY:AAPL,FX:EUR/USD.")] = None,
    instruments_file: Annotated[Path | None, _text("FILE", "The same, with one on each line.")] = None,
    type_mapping_file: Annotated[Path | None, _text("FILE", "Other names for classes and fields.")] = None,
    dedicated_connection: Annotated[
        bool, typer.Option("--dedicated-connection", "--use-dedicated-connection", help="It always is.")
    ] = False,
    compatible_with_4_3: Annotated[
        bool, typer.Option("--compatible-with-4.3", "--compatible-with-4-3", hidden=True)
    ] = False,
    node: Annotated[str | None, _text("NAME", "Which of several nodes runs it. Default: the default node.")] = None,
    replace: Annotated[bool, _flag("replace", "Change a replication of this name.")] = False,
    url: Url = None,
) -> None:
    """Add a replication to the node, and print its name."""
    settings = {setting: value for setting, value in locals().items() if setting not in ("name", "replace", "url")}
    with connect(url) as plant:
        actor = plant._add_replication(name, replace, settings)
        print(actor, flush=True)
        is_single_run = mode.lower() == "batch" and schedule is None
        if is_single_run:
            _show_progress(plant, actor)
        rows = plant._once_connected(actor)
        for row in rows:
            if row["error"] and row["state"] == "running" and row["position"] is None:
                print(f"{row['name']} is {row['error']}", file=sys.stderr)
        if failures := [f"{each['name']} has failed: {each['error']}" for each in rows if each["state"] == "failed"]:
            raise Error("\n".join(failures))
        if is_single_run and (
            cut_short := [each["name"] for each in plant.replications(actor) if each["state"] != "finished"]
        ):
            raise Error(f"{', '.join(cut_short)} was stopped before it had finished")


def _show_progress(plant: Plant, actor: str) -> None:
    from rich.console import Console
    from rich.progress import Progress

    console, began_at = Console(stderr=True), dict[str, int]()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Copying", total=None)
        while plant._call("state", name=actor) not in ("stopped", "failed"):
            pairs = [each for each in plant.replications(actor) if each["position"] is not None]
            done = sum(each["position"] - began_at.setdefault(each["name"], each["position"]) for each in pairs)
            bar.update(task, completed=done, total=done + sum(each["lag"] or 0 for each in pairs) or None)
            sleep(_POLL_SECONDS)
    for each in plant.replications(actor):
        if each["state"] == "finished" and each["position"] is not None:
            print(f"{each['target']} is a copy of {each['source']} up to its row {each['position']:,}", file=sys.stderr)


def replications(format_: OutputFormat = Format.TABLE, url: Url = None) -> None:
    """Print a row for each pair of each replication, with its lag."""
    with connect(url) as plant:
        Printer(format_, _PAIRS).print(plant.replications())


def verify(replication: Replication, format_: OutputFormat = Format.TABLE, url: Url = None) -> None:
    """Compare a replication's targets with their sources. It fails if they differ."""
    with connect(url) as plant:
        found = plant.verify(replication)
    # A table has no room for whole checksums.
    cut = 12 if format_ is Format.TABLE else None
    rows = [
        each | {name: each[name] and each[name][:cut] for name in ("source_checksum", "target_checksum")}
        for each in found.pairs
    ]
    Printer(format_, _FINDINGS).print([{field.name: row[field.name] for field in _FINDINGS} for row in rows])
    if not found.equal:
        raise Error(str(found.difference))


COMMANDS: list[Callable[..., None]] = [replicate, replications, verify]
