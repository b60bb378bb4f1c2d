"""`tickplant spool`."""

import logging
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from time import sleep
from typing import Annotated, Any

import typer

from tickplant.cli.options import Format, OutputFormat, Url
from tickplant.cli.output import Printer
from tickplant.client.plant import Plant, connect
from tickplant.project.spool.settings import SpoolSpec, spool_spec
from tickplant.tuples.errors import DefinitionError, Error
from tickplant.tuples.types import parse_fields

_DELIVERIES = parse_fields("subscriber string, band string, file string, lines long")


def _option(metavar: str, help_: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_, show_default=False)


def spool(
    config: Annotated[str, _option("DIR", "Has a folder for each subscriber.")],
    folder: Annotated[str, _option("DIR", "Where the subscribers' files go.", "--spool")],
    source: Annotated[str, _option("NAME", "A table or stream of facts.")],
    once: Annotated[bool, typer.Option("--once", help="Publish what is waiting, and stop.")] = False,
    cron: Annotated[str | None, _option("WHEN", "Publish on a schedule, such as '30 18 * * MON-FRI'.")] = None,
    interval: Annotated[str | None, _option("SPAN", "Otherwise, how often to publish. Default: 1s.")] = None,
    today: Annotated[str | None, _option("DATE", "The day from which the bands count back.")] = None,
    tz: Annotated[str | None, _option("ZONE", "Of today, the schedule and facts' times. Default: UTC.")] = None,
    intraday: Annotated[bool, typer.Option("--intraday", help="A fact at midnight has a time too.")] = False,
    start: Annotated[str | None, _option("WHERE", "Where a new subscriber begins: beginning or now.")] = None,
    settle: Annotated[str | None, _option("SPAN", "How long an edit must rest to count. Default: 2s.")] = None,
    columns: Annotated[str | None, _option("A,B", "A wide source's values, each FIELD or COLUMN=FIELD.")] = None,
    relation_field: Annotated[str | None, _option("FIELD", "Default: relation, or the symbol.")] = None,
    column_field: Annotated[str | None, _option("FIELD", "Default: column.")] = None,
    date_field: Annotated[str | None, _option("FIELD", "Default: date, or the time.")] = None,
    value_field: Annotated[str | None, _option("FIELD", "Default: value.")] = None,
    deletions: Annotated[
        bool | None, typer.Option(help="Whether to publish them. Default: unless rows age out.", show_default=False)
    ] = None,
    preview: Annotated[bool, typer.Option("--preview", help="Only show what each line of a group matches.")] = False,
    subscriber: Annotated[str | None, _option("NAME", "Preview this one alone.")] = None,
    redeliver: Annotated[str | None, _option("NAME", "Only move this subscriber, unless with --once.")] = None,
    from_: Annotated[str | None, _option("N", "To a row number, a position, beginning or now.", "--from")] = None,
    from_time: Annotated[str | None, _option("TIME", "To what was stored from this time on.")] = None,
    format_: OutputFormat = Format.TABLE,
    url: Url = None,
) -> None:
    """Publish changes to subscribers' folders."""
    settings = {"config": config, "spool": folder, "source": source, "once": once, "cron": cron, "interval": interval}
    settings |= {"today": today, "tz": tz, "intraday": intraday, "start": start, "settle": settle, "columns": columns}
    settings |= {"relation_field": relation_field, "column_field": column_field, "date_field": date_field}
    spec = spool_spec(settings | {"value_field": value_field, "deletions": deletions}, Path())
    if redeliver is None and (from_ or from_time):
        raise DefinitionError("--from and --from-time go with --redeliver SUBSCRIBER; for new subscribers see --start")
    if (subscriber and not preview) or (preview and redeliver):
        raise DefinitionError("--subscriber goes with --preview, and --redeliver does not")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tickplant.actors.spool").setLevel(logging.INFO)
    with connect(url) as plant:
        if preview:
            _preview(plant, spec, subscriber, format_)
            return
        if redeliver is not None:
            from tickplant.actors.spool import redelivery

            redelivery.redeliver(plant, spec, redeliver, from_, from_time)
            if not once:
                typer.echo(f"{redeliver} will go on from there when the spool next publishes", err=True)
                return
        _publish(plant, spec, Printer(format_, _DELIVERIES))


def _preview(plant: Plant, spec: SpoolSpec, subscriber: str | None, format_: Format) -> None:
    from tickplant.actors.spool.preview import PREVIEW_FIELDS, preview

    rows = preview(plant, spec, subscriber)
    Printer(format_, PREVIEW_FIELDS).print(rows)
    if faults := [row["note"] for row in rows if row["group"] is None]:
        raise Error("\n".join(faults))


def _publish(plant: Plant, spec: SpoolSpec, printer: Printer) -> None:
    # Imported late, because Arrow would slow every other command's start.
    from tickplant.actors.spool.pace import Pace, check_none_held, describe_held
    from tickplant.actors.spool.publisher import Publisher
    from tickplant.project.spool.mapping import mapping_of
    from tickplant.project.spool.subscriptions import subscribers_in

    mapping_of(spec, plant.describe)
    if not subscribers_in(Path(spec.config)):
        typer.echo(f"{spec.config} has no subscriber yet; each has a folder there", err=True)
    with closing(Publisher(plant, spec)) as publisher:
        publisher.place_newcomers()
        pace, shown = Pace(spec), ""
        while True:
            while wait := pace.wait:
                sleep(wait)
            try:
                turn = publisher.take_turn()
            except (Error, OSError) as error:
                if spec.once:
                    raise
                pace.after_failure()
                trouble = f"nothing can be published: {error}"
            else:
                if turn.deliveries:
                    printer.print(each._asdict() for each in turn.deliveries)
                for warning in turn.warnings:
                    typer.echo(warning, err=True)
                if pace.after(turn) and spec.once:
                    check_none_held(turn)
                    return
                trouble = "" if spec.once else describe_held(turn.held)
            if trouble != shown:
                typer.echo(trouble or "the trouble is over", err=True)
                shown = trouble


COMMANDS: list[Callable[..., None]] = [spool]
