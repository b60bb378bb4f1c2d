"""The FX adapter, with the ports and settings of Spotfire Streaming's adapter for Digitec D3."""

from __future__ import annotations

import decimal
from collections.abc import Mapping
from datetime import UTC, date, datetime
from time import time_ns
from typing import Any, ClassVar

import pykka

from tickplant.actors.fx.calendars import read_calendars
from tickplant.actors.fx.dates import Schedule, trade_date_at
from tickplant.actors.fx.fix_link import FixLink
from tickplant.actors.fx.link import Link, Subscription, Update
from tickplant.actors.fx.settings import FxSettings
from tickplant.actors.fx.subscriptions import Subscriptions
from tickplant.actors.fx.updates import FIELDS, SIMPLE, Filler, complete
from tickplant.client.adapter import Adapter, Ports
from tickplant.client.result import Result
from tickplant.project.adapters.ports import Port
from tickplant.tuples.errors import DefinitionError, Error, SettingError, suggest
from tickplant.tuples.types import Field

# More than sums and differences of the longest numbers that a link takes, so that none is rounded.
_DIGITS = 80
_ENGINE_SECONDS = 10


class FxAdapter(Adapter):
    Settings = FxSettings  # type: ignore[assignment]
    inputs: ClassVar[Ports] = {
        "Subscriptions": Port("Command string, subscriptionID string, symbol string", replays=True, details=True)
    }
    outputs: ClassVar[Ports] = {
        "Updates": Port(SIMPLE, time="time", symbol="Symbol", is_open=True),
        "Errors": Port("SubscriptionId string, ErrorCode int, ErrorText string, time timestamp", time="time"),
        "Exceptions": Port("ExceptionText string, time timestamp", time="time"),
    }
    has_handshake = True

    _link: Link | None = None

    @classmethod
    def check(cls, settings: FxSettings, fields: Mapping[str, tuple[Field, ...]]) -> list[str]:
        names = [field.name for field in fields["Updates"]]
        for name in settings.fields:
            if name not in names:
                raise SettingError(f"the port Updates has no field {name!r}{suggest(name, names)}", "fields", name)
        try:
            read_calendars(settings.holidays)
        except Error as error:
            raise SettingError(str(error), "holidays") from None
        unknown = Filler(fields["Updates"], settings.sources()).unknown
        return [f"no Update has a field {name!r}, so it will be null{suggest(name, FIELDS)}" for name in unknown]

    def connect(self) -> None:
        settings = self.settings
        decimal.getcontext().prec = _DIGITS
        self._filler = Filler(self.fields("Updates"), settings.sources())
        self._subscriptions = Subscriptions(settings.symbols, settings.pip_sizes(), self.cursor("Exceptions"))
        self._has_restored = False
        self._dates: dict[str, Update] = {}
        self._warned: set[str] = set()
        try:
            self._calendars = read_calendars(settings.holidays)
            if settings.server_actor:
                engine = self.lookup(f"actor/{settings.server_actor}").proxy()
                settings.port = engine.port().get(timeout=_ENGINE_SECONDS)
        except (Error, pykka.ActorDeadError, pykka.Timeout) as error:
            self.lose(str(error))
        self._link = FixLink(self, self, settings, self._calendars)

    def on_input(self, port: str, rows: Result) -> None:
        requests = rows.to_dicts()
        if not self._has_restored:
            self._has_restored, requests = True, self._subscriptions.replay(requests)
            for subscription in self._subscriptions.active.values():
                self._request(True, subscription)
        if requests:
            self.emit("Exceptions", [], cursor=self._subscriptions.cursor)
        for row in requests:
            try:
                self._request(*self._subscriptions.take(row))
            except DefinitionError as error:
                self.report("ERROR", None, f"the request {row['subscriptionID']!r:.140} was refused: {error}")

    def on_message(self, message: Any) -> None:
        assert self._link is not None
        self._link.read(message)

    def on_stop(self) -> None:
        if self._link:
            self._link.close()

    def on_update(self, subscription: Subscription, update: Update) -> None:
        symbol = subscription.symbol
        known = {"SubscriptionId": subscription.id, "Symbol": subscription.text, "Pair": symbol.pair}
        update = {**known, "Tenor": symbol.tenor, "time": time_ns(), **self._dates_of(subscription), **update}
        complete(update, subscription)
        self.emit("Updates", [self._filler.row(update)])
        if self.settings.warn_if_field_absent:
            for name in self._filler.absent(update):
                self._warn(name, f"the field {name} is absent from an Update of {subscription.text}, so it is null")

    def on_error(self, subscription_id: str, code: int, text: str) -> None:
        self.log.warning("the engine refused %r with the code %d: %.500r", subscription_id, code, text)
        self.emit("Errors", [(subscription_id, code, text, time_ns())])

    def on_exception(self, text: str) -> None:
        self.emit("Exceptions", [(text, time_ns())])

    def _request(self, is_wanted: bool, subscription: Subscription) -> None:
        assert self._link is not None
        text = f"{subscription.text}, with the subscriptionID {subscription.id!r}"
        if is_wanted:
            self._link.subscribe(subscription)
            self.report("SUBSCRIPTION", "SUBSCRIBED", f"subscribed to {text}")
        else:
            self._link.unsubscribe(subscription)
            self._dates.pop(subscription.id, None)
            self.report("SUBSCRIPTION", "UNSUBSCRIBED", f"unsubscribed from {text}")

    def _dates_of(self, subscription: Subscription) -> Update:
        """Our own, for any that the engine leaves out."""
        symbol = subscription.symbol
        today = trade_date_at(datetime.now(UTC), symbol.pair)
        if (dates := self._dates.get(subscription.id)) is None or dates["TradeDate"] != today:
            found: tuple[date | None, ...]
            try:
                found = Schedule(symbol.pair, today, self._calendars).dates(symbol)
            except Error as error:
                self._warn(str(error), f"dates of {symbol.pair} are null unless the engine sends them: {error}")
                found = (None, *(point if isinstance(point, date) else None for point in (symbol.near, symbol.far)))
            dates = dict(zip(("TradeDate", "SpotDate", "NearDate", "ValueDate"), (today, *found), strict=True))
            self._dates[subscription.id] = dates
        return dates

    def _warn(self, subject: str, text: str) -> None:
        """Once for each subject and connection."""
        if subject not in self._warned:
            self._warned.add(subject)
            self.report("ERROR", None, text)
