"""Market data from a FIX session, for any symbols."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from time import time_ns
from typing import Any, ClassVar

from tickplant.actors.fix.entries import ENTRIES, INCREMENT, OUTPUTS, SNAPSHOT, Entries
from tickplant.actors.fix.initiator import Initiator
from tickplant.actors.fix.message import Message
from tickplant.actors.fix.requests import Request, Requests
from tickplant.actors.fix.settings import SessionSettings
from tickplant.client.adapter import Adapter, Ports
from tickplant.client.result import Result
from tickplant.project.adapters.ports import GAPS, Port
from tickplant.tuples.errors import SettingError
from tickplant.tuples.types import Field

_REQUEST_FIELDS = "command string, symbol string, depth int, entry_types string, updates string"
# By MsgType: its name, and the tags of the request's id and of the reason's code.
_REJECTS = {
    "Y": ("MarketDataRequestReject", 262, 281),
    "j": ("BusinessMessageReject", 379, 380),
    "3": ("Reject", 0, 373),
}
_REQUEST_REASONS = {
    "0": "unknown symbol",
    "1": "duplicate request id",
    "2": "insufficient bandwidth",
    "3": "insufficient permissions",
    "4": "unsupported kind of subscription",
    "5": "unsupported depth",
    "6": "unsupported kind of update",
    "8": "unsupported entry type",
}
# So that a snapshot which is itself the cause of a gap cannot flood the venue with requests.
_RENEWAL_SECONDS = 5.0


class FixAdapter(Adapter):
    @dataclass(kw_only=True)
    class Settings(SessionSettings):
        symbols: list[str] = field(default_factory=list)
        depth: int = 0
        entry_types: list[str] = field(default_factory=lambda: ["bid", "offer"])
        updates: str = "increments"
        tags: dict[str, int] = field(default_factory=dict)

        def __post_init__(self) -> None:
            super().__post_init__()
            self.want_symbols(Requests("", lambda *_: 0, lambda *_: None))

        def want_symbols(self, requests: Requests) -> None:
            request = Request.of(self.depth, self.entry_types, self.updates)
            for symbol in self.symbols:
                requests.want(symbol, request)

    inputs: ClassVar[Ports] = {"Requests": Port(_REQUEST_FIELDS, replays=True, details=True)}
    outputs: ClassVar[Ports] = OUTPUTS
    has_handshake = True

    _initiator: Initiator | None = None
    _is_stale = _is_resting = False

    @classmethod
    def check(cls, settings: Any, fields: Mapping[str, tuple[Field, ...]]) -> list[str]:
        Entries(fields[ENTRIES], settings.tags)
        files = (settings.ca_file, settings.cert_file, settings.key_file)
        return [f"there is no file {path}" for path in files if path and not path.is_file()]

    def connect(self) -> None:
        self._entries = Entries(self.fields(ENTRIES), self.settings.tags)
        self._initiator = initiator = Initiator(self, self.settings, ENTRIES, on_gap=lambda _: self._note_stale())
        self._masked = initiator.session.masked
        self._requests = Requests(
            f"{time_ns() // 10**6:x}", initiator.send, lambda action, text: self.report("SUBSCRIPTION", action, text)
        )
        self.settings.want_symbols(self._requests)

    def on_input(self, port: str, rows: Result) -> None:
        for row in rows.to_dicts():
            try:
                self._requests.want(row["symbol"] or "", self._request(row))
            except SettingError as error:
                # The history comes again with each connection, and its faults are told only once.
                if row["_committed"] > (self.cursor(GAPS) or [1, 0])[1]:
                    self.reject({name: value for name, value in row.items() if name[0] != "_"}, str(error))
                    self.emit(GAPS, [], cursor=[1, row["_committed"]])
        self._requests.flush()

    def on_message(self, message: Message) -> None:
        if message.type in (SNAPSHOT, INCREMENT):
            received = round(message.received_at * 1e6) * 1000
            self.emit(ENTRIES, self._entries.rows(message, received, self._requests.symbol_of(message.get(262))))
        elif message.type in _REJECTS:
            self._report_refusal(message)

    def on_resume(self) -> None:
        super().on_resume()
        self._note_stale()

    def on_stop(self) -> None:
        if self._initiator:
            self._initiator.close()

    def _request(self, row: dict[str, Any]) -> Request | None:
        command, settings = (row["command"] or "subscribe").lower(), self.settings
        if command == "unsubscribe":
            return None
        if command != "subscribe":
            raise SettingError("command is subscribe or unsubscribe")
        entry_types = (row["entry_types"] or "").replace(",", " ").split() or settings.entry_types
        depth = settings.depth if row["depth"] is None else row["depth"]
        return Request.of(depth, entry_types, row["updates"] or settings.updates)

    def _report_refusal(self, message: Message) -> None:
        name, id_tag, code_tag = _REJECTS[message.type]
        symbol = self._requests.refused(message.get(id_tag), message.get(45))
        code = message.get(code_tag)
        details = [
            name,
            code and f"reason {code}",
            _REQUEST_REASONS.get(code or "") if message.type == "Y" else None,
            message.get(371) and f"tag {message[371]}",
        ]
        what = f"the request for {symbol}" if symbol else f"the message {message.get(id_tag) or message.get(45)}"
        text = f"{what} was refused ({', '.join(filter(None, details))}): {message.get(58) or 'no text was given'}"
        self.report("ERROR", None, self._masked(text))

    def _note_stale(self) -> None:
        self._is_stale = True
        if self._initiator and not self._is_resting:
            self._is_resting = True
            self.after(0, self._renew)

    def _renew(self) -> None:
        self._is_resting, self._is_stale = self._is_stale, False
        if self._is_resting:
            self._requests.renew()
            self.after(_RENEWAL_SECONDS, self._renew)
