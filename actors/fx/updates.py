"""From an Update to a row of the user's own schema."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from tickplant.actors.fix.message import parse_date, parse_timestamp
from tickplant.actors.fx.link import Subscription, Update
from tickplant.actors.fx.points import Sides, outright, swap_points
from tickplant.actors.fx.snapshots import parse_number
from tickplant.actors.fx.symbols import ON, SP
from tickplant.tuples.errors import SettingError
from tickplant.tuples.times import format_timestamp
from tickplant.tuples.types import Field, Kind

SIMPLE = "time timestamp, SubscriptionId string, Symbol string, Bid decimal(8), Ask decimal(8)"
_LEG = ("Bid", "Ask", "BidSize", "AskSize", "SpotBid", "SpotAsk", "BidPoints", "AskPoints")
FIELDS = {
    **dict.fromkeys(["SubscriptionId", "Symbol", "Pair", "Tenor"], "text"),
    **dict.fromkeys([*_LEG, *(f"Near{name}" for name in _LEG), "SwapBidPoints", "SwapAskPoints"], "number"),
    **dict.fromkeys(["TradeDate", "SpotDate", "NearDate", "ValueDate"], "date"),
    **dict.fromkeys(["SendingTime", "time"], "time"),
}
_NUMBERS = (Kind.INT, Kind.LONG, Kind.DOUBLE, Kind.DECIMAL, Kind.WIDE_DECIMAL)


def _same(value: Any) -> Any:
    """The stream's own conversion is exact, or refuses."""
    return value


def _date_as_number(day: date) -> int:
    return day.year * 10_000 + day.month * 100 + day.day


def _parse_flag(text: str) -> bool:
    if text not in ("Y", "N"):
        raise ValueError(f"{text[:40]!r} is neither Y nor N")
    return text == "Y"


_CONVERSIONS: dict[str, dict[Kind, Callable[[Any], Any]]] = {
    "text": {Kind.STRING: _same},
    "number": {Kind.STRING: "{:f}".format, **dict.fromkeys(_NUMBERS, _same)},
    "date": {Kind.STRING: date.isoformat, Kind.TIMESTAMP: _same, Kind.INT: _date_as_number, Kind.LONG: _date_as_number},
    "time": {Kind.STRING: format_timestamp, Kind.TIMESTAMP: _same, Kind.LONG: _same},
    "tag": {
        Kind.STRING: _same,
        Kind.BOOL: _parse_flag,
        Kind.TIMESTAMP: lambda text: parse_date(text) if len(text) == 8 else parse_timestamp(text),
        **dict.fromkeys(_NUMBERS, parse_number),
    },
}


def find_name(name: str, known: Iterable[str] = FIELDS) -> str | None:
    """Letter case and underscores do not matter."""
    return next((each for each in known if each.lower() == name.replace("_", "").lower()), None)


class Filler:
    def __init__(self, fields: Iterable[Field], sources: Mapping[str, str]) -> None:
        """`sources` are for fields that bear other names than their Update fields."""
        self.unknown: list[str] = []
        self._plan: list[tuple[str, str, Callable[[Any], Any]]] = []
        for field in fields:
            source = sources.get(field.name) or find_name(field.name)
            if source is None:
                self.unknown.append(field.name)
                continue
            holds = FIELDS.get(source, "tag")
            if (convert := _CONVERSIONS[holds].get(field.type.kind)) is None:
                choices = ", ".join(kind.name.lower() for kind in _CONVERSIONS[holds] if kind is not Kind.WIDE_DECIMAL)
                raise SettingError(f"the port Updates: the field {field} cannot hold {source}; choose from {choices}")
            self._plan.append((field.name, source, convert))

    def row(self, update: Update) -> dict[str, Any]:
        """What is absent is null, so that a keyed table does not keep an old price."""
        row = dict.fromkeys(self.unknown)
        for name, source, convert in self._plan:
            row[name] = None if (value := update.get(source)) is None else convert(value)
        return row

    def absent(self, update: Update) -> list[str]:
        return self.unknown + [name for name, source, _ in self._plan if source not in update]


def complete(update: Update, subscription: Subscription) -> None:
    """Adds the prices and points that follow from those that the engine sent."""
    symbol, pip = subscription.symbol, subscription.pip
    for leg, point in (("", symbol.far), ("Near", symbol.near)):
        for side in ("Bid", "Ask"):
            price, spot, points = leg + side, f"{leg}Spot{side}", f"{leg}{side}Points"
            if point == SP and (price in update or spot in update):
                update.setdefault(points, Decimal(0))
            match price in update, spot in update, points in update:
                case False, True, True:
                    update[price] = outright(update[spot], update[points], pip)
                case True, False, True:
                    update[spot] = outright(update[price], -update[points], pip)
                case True, True, False:
                    update[points] = (update[price] - update[spot]) / pip
    if all(name in update for name in ("NearBidPoints", "NearAskPoints", "BidPoints", "AskPoints")):
        near, far = (Sides(update[f"{leg}BidPoints"], update[f"{leg}AskPoints"]) for leg in ("Near", ""))
        update["SwapBidPoints"], update["SwapAskPoints"] = swap_points(near, far, symbol.far == ON)
