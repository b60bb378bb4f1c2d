"""A symbol's legs as FIX 5.0's SettlType and SettlDate, and back."""

import re
from datetime import date
from typing import NamedTuple

from tickplant.actors.fx.calendars import Calendars, Weekdays
from tickplant.actors.fx.dates import Schedule, is_next_day_pair
from tickplant.actors.fx.symbols import ON, SN, SP, TN, Point, Symbol, Tenor
from tickplant.tuples.errors import DefinitionError, NotFoundError

SPOT, TODAY, TOMORROW, BROKEN, SPOT_NEXT = "0", "1", "2", "B", "C"
# The CompID of the simulated engine.
ENGINE_ID = "ENGINE"


class Tags(NamedTuple):
    """The fields that FIX 4.4's market data lacks."""

    SettlType: int = 63
    SettlDate: int = 64
    MDEntrySpotRate: int = 1026
    MDEntryForwardPoints: int = 1027


class Leg(NamedTuple):
    type: str
    # It overrides the type, so a tenor goes without one, and rolls with the engine's day.
    day: date | None = None


def legs_of(symbol: Symbol, trade_date: date, calendars: Calendars) -> list[Leg]:
    """The near leg, if there is one, comes first."""

    def leg(point: Point) -> Leg:
        if isinstance(point, date):
            return Leg(BROKEN, point)
        if point.unit == "IMM":
            try:
                return Leg(BROKEN, Schedule(symbol.pair, trade_date, calendars).value_date(point))
            except NotFoundError:
                return Leg(BROKEN, Schedule(symbol.pair, trade_date, Weekdays()).value_date(point))
        ends = {ON: TOMORROW, TN: SPOT_NEXT if is_next_day_pair(symbol.pair) else SPOT, SP: SPOT, SN: SPOT_NEXT}
        return Leg(ends.get(point) or f"{point.unit}{point.count}")

    if symbol.near is not None:
        return [leg(symbol.near), leg(symbol.far)]
    starts: dict[Point, str] = {ON: TODAY, TN: TOMORROW, SN: SPOT}
    return [Leg(starts[symbol.far]), leg(symbol.far)] if symbol.is_swap else [leg(symbol.far)]


def date_of(leg: Leg, schedule: Schedule) -> date:
    if leg.day is not None:
        return leg.day
    if leg.type == TODAY:
        if not schedule.is_trade_date_good:
            raise DefinitionError(f"{schedule.pair} does not settle today, {schedule.trade_date}")
        return schedule.trade_date
    if named := {SPOT: SP, TOMORROW: ON, SPOT_NEXT: SN}.get(leg.type):
        return schedule.value_date(named)
    if not re.fullmatch(r"[WM][1-9][0-9]{0,3}|Y[1-9][0-9]?", leg.type):
        raise DefinitionError(f"SettlType is 0, 1, 2, C, Wn, Mn, Yn, or B with a SettlDate; got {leg.type[:20]!r}")
    return schedule.value_date(Tenor(leg.type[0], int(leg.type[1:])))


def parse_day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ValueError(f"SettlDate is {text[:20]!r}, which is not a date such as 20260312") from None


def format_day(day: date | None) -> str | None:
    return None if day is None else day.isoformat().replace("-", "")
