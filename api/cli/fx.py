"""`tickplant fx`."""

import logging
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated

import typer

from tickplant.cli.options import Format, OutputFormat
from tickplant.cli.output import Printer
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.types import STRING, Field

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="FX value dates, and a simulated pricing engine.")

TradeDate = Annotated[
    str | None,
    typer.Option(metavar="DATE", help="Such as 2026-03-12. Default: today's, which rolls at 17:00 New York."),
]
Holidays = Annotated[Path | None, typer.Option(metavar="FILE", help="Holidays to add and remove.")]


@app.command()
def dates(
    symbol: Annotated[str, typer.Argument(metavar="SYMBOL", help="Such as EURCHF3M or GBPUSD1M-20270113.")],
    trade_date: TradeDate = None,
    holidays: Holidays = None,
    format_: OutputFormat = Format.TABLE,
) -> None:
    """Print a symbol's spot, near and value dates. Only a swap has a near date."""
    from tickplant.actors.fx.calendars import read_calendars
    from tickplant.actors.fx.dates import Schedule, trade_date_at
    from tickplant.actors.fx.symbols import parse_symbol

    parsed = parse_symbol(symbol)
    traded = _parse_trade_date(trade_date) or trade_date_at(datetime.now(UTC), parsed.pair)
    schedule = Schedule(parsed.pair, traded, read_calendars(holidays))
    found = schedule.dates(parsed)
    warnings = [
        f"{parsed.pair} does not settle on {day:%A} {day}; the next good day is {schedule.following(day)}"
        for day in (found.near_date, found.value_date)
        if day and not schedule.is_good(day)
    ]
    if reason := found.objection(traded):
        warnings.append(reason)
    for warning in warnings:
        typer.echo(f"warning: {warning}", err=True)
    row = {name: day and day.isoformat() for name, day in found._asdict().items()}
    Printer(format_, [Field(name, STRING) for name in row]).print([row])


@app.command()
def engine(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 9880,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen. It has no login.")] = "127.0.0.1",
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same prices.")] = 0,
    rate: Annotated[float, typer.Option(metavar="N", help="Prices a second, for each subscription.")] = 5,
    trade_date: TradeDate = None,
    holidays: Holidays = None,
) -> None:
    """Run a simulated pricing engine for the FX adapter. SIGTERM or Ctrl-C stops it."""
    from tickplant.actors.fx.calendars import read_calendars
    from tickplant.actors.fx.engine import Engine
    from tickplant.transport.reactor import Reactor

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    reactor, traded = Reactor(), _parse_trade_date(trade_date)
    server = Engine(reactor, (host, port), seed, rate, traded, read_calendars(holidays))
    with suppress(KeyboardInterrupt):
        print(f"ready tcp://{host}:{server.port}", flush=True)
        reactor.run_until(lambda: False)
    server.close()


def _parse_trade_date(text: str | None) -> date | None:
    if text is None:
        return None
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        raise DefinitionError(f"--trade-date takes a date such as 2026-03-12; got {text!r}") from None
    if day.weekday() > 4:
        raise DefinitionError(f"{day} is a {day:%A}, and a trade date is a weekday; a weekend's trades take Monday's")
    return day
