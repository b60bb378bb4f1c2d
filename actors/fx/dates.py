"""Trade, spot and value dates."""

from calendar import monthrange
from datetime import date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tickplant.actors.fx.calendars import Calendars
from tickplant.actors.fx.symbols import ON, SN, TN, Point, Symbol
from tickplant.tuples.errors import DefinitionError

_DAY = timedelta(days=1)
_NEXT_DAY_AGAINST_USD = {"CAD", "PHP", "RUB", "TRY"}
_COUNT_USD_HOLIDAYS = {"ARS", "CLP", "MXN"}


class Dates(NamedTuple):
    spot_date: date
    # Only a swap has one.
    near_date: date | None
    value_date: date

    def objection(self, trade_date: date) -> str | None:
        """Why a symbol that is well formed cannot be dealt on this trade date."""
        if (first := min(self.near_date or date.max, self.value_date)) < trade_date:
            return f"{first} is before the trade date, {trade_date}"
        if self.near_date and self.value_date <= self.near_date:
            return f"the far date, {self.value_date}, is not after the near date, {self.near_date}"
        return None


def trade_date_at(moment: datetime, pair: str) -> date:
    """The day rolls at 17:00 in New York, or for NZDUSD at 07:00 in Auckland, and from Friday to Monday."""
    zone, hours = ("Pacific/Auckland", -7) if pair in ("NZDUSD", "USDNZD") else ("America/New_York", 7)
    day = (moment.astimezone(ZoneInfo(zone)) + timedelta(hours=hours)).date()
    return day + (7 - day.weekday()) * _DAY if day.weekday() > 4 else day


def is_next_day_pair(pair: str) -> bool:
    return {pair[:3], pair[3:]} - {"USD"} <= _NEXT_DAY_AGAINST_USD


class Schedule:
    """One pair's dates, as seen from one trade date. Raises NotFoundError where it lacks a calendar."""

    def __init__(self, pair: str, trade_date: date, calendars: Calendars) -> None:
        self.pair, self.trade_date, self._calendars = pair, trade_date, calendars
        self._currencies = list(dict.fromkeys([pair[:3], pair[3:], "USD"]))
        self.is_trade_date_good = self.is_good(trade_date)
        self.spot = self.following(max(self._against_usd(each) for each in self._currencies if each != "USD"))
        self.tomorrow = self.following(trade_date + _DAY)

    def is_good(self, day: date) -> bool:
        """Whether both currencies and the dollar settle. Each is asked, so that a missing calendar always shows."""
        return min(self._calendars.is_open(currency, day) for currency in self._currencies)

    def following(self, day: date, step: timedelta = _DAY) -> date:
        while not self.is_good(day):
            day += step
        return day

    def dates(self, symbol: Symbol) -> Dates:
        if symbol.near is not None:
            return Dates(self.spot, self.value_date(symbol.near), self.value_date(symbol.far))
        if symbol.far == ON and not self.is_trade_date_good:
            raise DefinitionError(f"{self.pair} has no ON on {self.trade_date}, which is not a settlement day")
        starts: dict[Point, date] = {ON: self.trade_date, TN: self.tomorrow, SN: self.spot}
        return Dates(self.spot, starts.get(symbol.far), self.value_date(symbol.far))

    def value_date(self, point: Point) -> date:
        """A date stands as it was given, even if nothing settles on it."""
        if isinstance(point, date):
            return point
        match point.unit:
            case "ON":
                return self.tomorrow
            case "TN" if self.tomorrow == self.spot and not is_next_day_pair(self.pair):
                raise DefinitionError(
                    f"{self.pair} has no TN on {self.trade_date}: a holiday makes tomorrow the spot date, {self.spot}"
                )
            case "TN":
                return self.following(self.tomorrow + _DAY)
            case "SP":
                return self.spot
            case "SN":
                return self.following(self.spot + _DAY)
            case "W":
                return self.following(self.spot + 7 * point.count * _DAY)
            case "IMM":
                return self.following(self._imm(point.count))
        return self._months_on(point.count * (12 if point.unit == "Y" else 1))

    def _against_usd(self, currency: str) -> date:
        if currency in _NEXT_DAY_AGAINST_USD:
            return self._next(currency, self.trade_date)
        # The dollar's first day need only be a weekday, except against some Latin American currencies.
        first = self._next("USD" if currency in _COUNT_USD_HOLIDAYS else None, self.trade_date)
        return max(self._next(currency, self._next(currency, self.trade_date)), self._next("USD", first))

    def _next(self, currency: str | None, day: date) -> date:
        day += _DAY
        while not (self._calendars.is_open(currency, day) if currency else day.weekday() < 5):
            day += _DAY
        return day

    def _months_on(self, months: int) -> date:
        end = _month_end(self.spot, months)
        last_good = self.following(end, -_DAY)
        if self.spot == self.following(_month_end(self.spot, 0), -_DAY):
            return last_good
        return self.following(min(end.replace(day=min(self.spot.day, end.day)), last_good))

    def _imm(self, count: int) -> date:
        months = -self.spot.month % 3
        has_passed = _third_wednesday(_month_end(self.spot, months)) <= self.spot
        return _third_wednesday(_month_end(self.spot, months + 3 * (count - 1 + has_passed)))


def _month_end(day: date, months_on: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months_on, 12)
    return date(year, month + 1, monthrange(year, month + 1)[1])


def _third_wednesday(day: date) -> date:
    return day.replace(day=15 + (2 - day.replace(day=15).weekday()) % 7)
