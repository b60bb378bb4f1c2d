"""The adapter of `type = websocket`."""

import gc
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import repeat
from time import time_ns
from typing import Any

import msgspec.json

from tickplant.actors.websocket.ids import Ids
from tickplant.actors.websocket.mapping import find, find_all
from tickplant.actors.websocket.session import Session
from tickplant.actors.websocket.settings import FeedSettings
from tickplant.client.adapter import Adapter, Ports
from tickplant.tuples.errors import RowError
from tickplant.tuples.inputs import Converted

_parse = msgspec.json.Decoder(float_hook=Decimal).decode
_REPORT_SECONDS = 5
_ERRORS_PER_REPORT = 100


class WebSocketAdapter(Adapter):
    Settings = FeedSettings  # type: ignore[assignment]
    idle_timeout = 60
    has_handshake = True

    @classmethod
    def ports(cls, settings: Any) -> tuple[Ports, Ports]:
        return {}, {port: route.port for port, route in settings.routes.items()}

    def connect(self) -> None:
        import ssl

        # Here, so that the node does not hold Arrow in order to check the settings.
        from tickplant.actors.websocket.columns import Columns

        settings, self._columns, self._ids = self.settings, {}, {}
        for port, route in settings.routes.items():
            key = self._describe(port)["key"]
            self._columns[port] = Columns(route, self.fields(port), key)
            self._ids[port] = Ids(port, route.is_consecutive, self.cursor(port), self.record_gap)
        self._repeats: Counter[str] = Counter()
        self._errors = 0
        self.every(_REPORT_SECONDS, self._report_repeats)
        # A burst is thousands of new objects at once, and each would bring a search for cycles nearer.
        gc.set_threshold(50_000)
        self._session = Session(settings.uri, settings.headers, settings.greetings)
        tls = settings.uri.secure and ssl.create_default_context(cafile=settings.ca_file)
        self._connection = self.open(settings.uri.host, settings.uri.port, self._on_bytes, tls=tls)
        self._session.flush(self._connection.send)

    def _on_bytes(self, data: bytes) -> None:
        received, session = time_ns(), self._session
        messages = session.receive(data)
        if session.has_opened:
            self.connected()
        with self.busy():
            for port, items in self._sort(messages).items():
                if items:
                    self._store(port, items, received)
        if ending := session.ending:
            self.lose(ending)
        session.flush(self._connection.send)

    def _sort(self, texts: list[bytes]) -> Mapping[str, list[Any]]:
        settings, messages, raws = self.settings, [], []
        for raw in texts:
            try:
                messages.append(_parse(raw))
                raws.append(raw)
            except (ValueError, ArithmeticError, RecursionError, msgspec.DecodeError) as error:
                if raw.strip().lower() not in (b"", b"ping", b"pong"):
                    self.reject(raw, f"it is not JSON: {error}")
        if settings.envelope:
            inside = zip(messages, find_all(messages, settings.envelope), strict=True)
            messages = [outer if inner is None else inner for outer, inner in inside]
        among: Sequence[int] = range(len(messages))
        if errors := {at for each in settings.error_conditions for at in each.select(messages, among)}:
            among = [at for at in among if at not in errors]
            for at in sorted(errors):
                self._on_venue_error(raws[at])
        by_port: dict[str, list[Any]] = {}
        for port, route in settings.routes.items():
            chosen = route.condition.select(messages, among)
            if route.items is None:
                by_port[port] = [(messages[at], messages[at], raws[at]) for at in chosen]
                continue
            for at in chosen:
                if type(listed := find(messages[at], route.items)) is list:
                    by_port.setdefault(port, []).extend((item, messages[at], raws[at]) for item in listed)
                else:
                    self.reject(raws[at], f"it has no list at {'.'.join(route.items) or '/'}")
        return by_port

    def _store(self, port: str, items: list[Any], received: int) -> None:
        """Ids count only once their rows are known to fit, so a bad message cannot make good ones look like repeats."""
        route, maker, ids = self.settings.routes[port], self._columns[port], self._ids[port]
        try:
            columns = maker.of(items, received)
        except RowError:
            faults = dict(maker.faults(items))
            for at, reason in faults.items():
                self.reject(items[at][2], f"a row does not fit {port}: {reason}")
            items = [item for at, item in enumerate(items) if at not in faults]
            columns = maker.of(items, received)
        if route.id:
            symbols = maker.values(columns, route.symbol) if route.symbol else repeat(None)
            if repeats := ids.repeats(symbols, maker.values(columns, route.id)):
                self._repeats[port] += len(repeats)
                columns = maker.of([item for at, item in enumerate(items) if at not in repeats], received)
        if columns[0].size:
            self.emit(port, Converted(columns), cursor=ids.cursor if route.id else None)

    def _on_venue_error(self, raw: bytes) -> None:
        self._errors += 1
        if self._errors <= _ERRORS_PER_REPORT:
            self.report("ERROR", None, f"the venue sent an error: {raw[:2000].decode(errors='replace')}")
        else:
            self.reject(raw, "the venue sent an error")

    def _report_repeats(self) -> None:
        for port, count in self._repeats.items():
            self.log.warning("%s: %d repeated ids were dropped", port, count)
        self._repeats, self._errors = Counter(), 0
