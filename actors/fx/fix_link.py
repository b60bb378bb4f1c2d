"""The link that speaks FIX 4.4 market data."""

from datetime import UTC, datetime

from tickplant.actors.fix.initiator import Initiator
from tickplant.actors.fix.message import Message
from tickplant.actors.fx.calendars import Calendars
from tickplant.actors.fx.dates import trade_date_at
from tickplant.actors.fx.link import Listener, Subscription
from tickplant.actors.fx.settings import FxSettings
from tickplant.actors.fx.settlement import Leg, format_day, legs_of
from tickplant.actors.fx.snapshots import Snapshots
from tickplant.client.adapter import Adapter

_SUBSCRIBE, _CANCEL = 1, 2
_NO_CODE, _BUSINESS_CODES = -1, 100


class FixLink:
    """A subscription's id is its MDReqID."""

    def __init__(self, adapter: Adapter, listener: Listener, settings: FxSettings, calendars: Calendars) -> None:
        self._listener, self._calendars, self._tags = listener, calendars, settings.tag_numbers()
        self._snapshots = Snapshots(self._tags, settings.points_in_pips, settings.extra_tags())
        self._open: dict[str, tuple[Subscription, list[Leg], int]] = {}
        # Prices for these may still be on their way.
        self._ended: set[str] = set()
        tell = listener.on_exception
        self._initiator = Initiator(adapter, settings, "Updates", on_gap=tell, on_end=tell)

    def subscribe(self, subscription: Subscription) -> None:
        symbol = subscription.symbol
        legs = legs_of(symbol, trade_date_at(datetime.now(UTC), symbol.pair), self._calendars)
        self._open[subscription.id] = subscription, legs, self._request(subscription, legs, _SUBSCRIBE)

    def unsubscribe(self, subscription: Subscription) -> None:
        if subscription.id in self._open:
            self._request(subscription, self._open[subscription.id][1], _CANCEL)
            self._end(subscription.id)

    def read(self, message: Message) -> None:
        if message.type == "W":
            if (id_ := message[262]) in self._open:
                subscription, legs, _ = self._open[id_]
                self._listener.on_update(subscription, self._snapshots.read(message, subscription, legs))
            elif id_ not in self._ended:
                raise ValueError(f"there is no subscription {id_[:40]!r}")
        elif message.type in ("Y", "j", "3"):
            self._read_reject(message)
        elif message.type == "X":
            raise ValueError("the adapter asks for full refreshes (265=0), and does not read increments")

    def close(self) -> None:
        self._initiator.close()

    def _read_reject(self, message: Message) -> None:
        text = self._initiator.session.masked(message.get(58) or "the engine gave no reason")
        by_number = (id_ for id_, (*_, number) in self._open.items() if str(number) == message.get(45))
        id_ = message[262] if message.type == "Y" else message.get(379) or next(by_number, None)
        if id_ is not None:
            self._end(id_)
        if id_ is not None and message.type != "3":
            self._listener.on_error(id_, _error_code(message), text)
            return
        details = "".join(f", {tag}={message[tag]}" for tag in (371, 373, 380) if message.get(tag))
        what = f"the request {id_!r}" if id_ else f"message {message.get(45)}"
        self._listener.on_exception(f"the engine rejected {what}: {text} (35={message.type}{details})")

    def _end(self, id_: str) -> None:
        if self._open.pop(id_, None):
            self._ended.add(id_)

    def _request(self, subscription: Subscription, legs: list[Leg], kind: int) -> int:
        fields: list[tuple[int, object]] = [(262, subscription.id), (263, kind), (264, 1), (265, 0)]
        fields += [(267, 2), (269, 0), (269, 1), (146, len(legs))]
        for leg in legs:
            fields += [(55, f"{subscription.symbol.base}/{subscription.symbol.terms}")]
            fields += [(self._tags.SettlType, leg.type), (self._tags.SettlDate, format_day(leg.day))]
        return self._initiator.send("V", fields)


def _error_code(message: Message) -> int:
    code = message.get(281 if message.type == "Y" else 380) or ""
    if message.type == "Y":
        return int(code, 36) if len(code) == 1 and code.isascii() and code.isalnum() else _NO_CODE
    return _BUSINESS_CODES + int(code) if len(code) < 7 and code.isdecimal() else _NO_CODE
