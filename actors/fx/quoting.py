"""What the simulated engine makes of one client's requests."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime

from tickplant.actors.fix.message import Message
from tickplant.actors.fx.calendars import Calendars, Weekdays
from tickplant.actors.fx.dates import Dates, Schedule, trade_date_at
from tickplant.actors.fx.market import CURRENCIES, Market
from tickplant.actors.fx.points import outright, pip_of
from tickplant.actors.fx.settlement import BROKEN, SPOT, Leg, Tags, date_of, format_day, parse_day
from tickplant.tuples.errors import DefinitionError, Error, NotFoundError

Reply = tuple[str, list[tuple[int, object]]]

_TAGS = Tags()
_MOST_REQUESTS, _MOST_IDS, _LONGEST_ID = 10_000, 200_000, 128
_SIZE = 1_000_000
_LONGEST_DAYS = 51 * 366
# Of MDReqRejReason
_UNKNOWN_SYMBOL, _DUPLICATE_ID, _TOO_MANY, _UNKNOWN_KIND = 0, 1, 2, 4


@dataclass
class _Request:
    pair: str
    legs: list[Leg]
    schedule: Schedule | None = None
    days: list[date] = field(default_factory=list)
    has_calendar: bool = True


class Quoter:
    def __init__(self, market: Market, calendars: Calendars, trade_date: date | None) -> None:
        self._market, self._calendars, self._trade_date = market, calendars, trade_date
        self.requests: dict[str, _Request] = {}
        self._used: set[str] = set()

    def answer(self, message: Message) -> Reply | None:
        """To a MarketDataRequest. Raises ValueError for a malformed one."""
        id_, kind = message[262], message[263]
        if kind == "2":
            self.requests.pop(id_, None)
            return None
        if kind not in ("0", "1"):
            return _reject(id_, _UNKNOWN_KIND, "SubscriptionRequestType is 0, 1 or 2")
        if id_ in self._used:
            return _reject(id_, _DUPLICATE_ID, "this MDReqID has been used on this connection")
        if len(self.requests) >= _MOST_REQUESTS or len(self._used) >= _MOST_IDS or len(id_) > _LONGEST_ID:
            return _reject(id_, _TOO_MANY, "there are too many requests, or the MDReqID is too long")
        entries = message.group(146)[1]
        pairs = {entry.get(55, "").replace("/", "") for entry in entries}
        self._used.add(id_)
        if len(pairs) != 1 or len(entries) > 2:
            return _reject(id_, _UNKNOWN_SYMBOL, "a request has one symbol, or the same one twice for a swap")
        pair = pairs.pop()
        if len({pair[:3], pair[3:]} & CURRENCIES.keys()) != 2:
            return _reject(id_, _UNKNOWN_SYMBOL, f"unknown pair {pair[:20]}; the currencies are {' '.join(CURRENCIES)}")
        self.requests[id_] = _Request(pair, [_leg(entry) for entry in entries])
        reply = self.quote(id_)
        if kind == "0":
            self.requests.pop(id_, None)
        return reply

    def quote(self, id_: str) -> Reply:
        request = self.requests[id_]
        try:
            schedule = self._settle(request)
        except Error as error:
            del self.requests[id_]
            return _reject(id_, _UNKNOWN_SYMBOL, str(error))
        pair, pip = request.pair, pip_of(request.pair, {})
        fields: list[tuple[int, object]] = [(262, id_), (55, f"{pair[:3]}/{pair[3:]}"), (268, 2 * len(request.legs))]
        spots = self._market.spot(pair)
        for leg, day in zip(request.legs, request.days, strict=True):
            stated = format_day(day if request.has_calendar else leg.day)
            for side, (spot, points) in enumerate(zip(spots, self._market.points(schedule, day), strict=True)):
                fields += [(269, side), (270, f"{outright(spot, points, pip) if points else spot:f}"), (271, _SIZE)]
                fields += zip(_TAGS, (leg.type, stated, f"{spot:f}", f"{points * pip:f}"), strict=True)
        return "W", fields

    def _settle(self, request: _Request) -> Schedule:
        """Works out its dates, and again when the day rolls."""
        today = self._trade_date or trade_date_at(datetime.now(UTC), request.pair)
        if request.schedule is None or request.schedule.trade_date != today:
            try:
                request.schedule = Schedule(request.pair, today, self._calendars)
                request.days = [date_of(leg, request.schedule) for leg in request.legs]
            except NotFoundError:
                request.schedule, request.has_calendar = Schedule(request.pair, today, Weekdays()), False
                request.days = [date_of(leg, request.schedule) for leg in request.legs]
            near, far = [None, *request.days][-2], request.days[-1]
            if reason := Dates(request.schedule.spot, near, far).objection(today):
                raise DefinitionError(reason)
            if (far - today).days > _LONGEST_DAYS:
                raise DefinitionError(f"{far} is more than 50 years away")
        return request.schedule


def _leg(entry: dict[int, str]) -> Leg:
    day = entry.get(_TAGS.SettlDate)
    return Leg(entry.get(_TAGS.SettlType) or (BROKEN if day else SPOT), parse_day(day) if day else None)


def _reject(id_: str, code: int, text: str) -> Reply:
    return "Y", [(262, id_), (281, code), (58, text)]
