"""What the market-data adapter has been told to ask for, and what it has asked for on this connection."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count

from tickplant.actors.fix.entries import ENTRY_TYPES
from tickplant.actors.fix.message import Fields, is_sendable
from tickplant.tuples.errors import SettingError, suggest

MAX_SYMBOLS = 10_000
# SubscriptionRequestType (263) and MDUpdateType (265)
_UPDATES = {"increments": (1, 1), "snapshots": (1, 0), "once": (0, None)}
_CANCEL = 2
_CODES = {name: code for code, name in ENTRY_TYPES.items()}


@dataclass(frozen=True)
class Request:
    depth: int
    codes: tuple[str, ...]
    updates: str

    @classmethod
    def of(cls, depth: int, entry_types: Iterable[str], updates: str) -> Request:
        if depth < 0:
            raise SettingError("depth is a number of levels, or 0 for the whole book", "depth")
        if updates.lower() not in _UPDATES:
            raise SettingError(f"updates is one of {', '.join(_UPDATES)}", "updates")
        if not (codes := tuple(dict.fromkeys(map(_code, entry_types)))):
            raise SettingError("entry-types cannot be empty", "entry_types")
        return cls(depth, codes, updates.lower())


def _code(name: str) -> str:
    if len(code := _CODES.get(name.lower(), name)) != 1 or not (code.isascii() and code.isalnum()):
        hint = suggest(name, _CODES) or f"; use {', '.join(_CODES)}, or one character of tag 269"
        raise SettingError(f"there is no entry type {name[:40]!r}{hint}", "entry_types")
    return code


class Requests:
    """One request for each symbol, so that a venue that refuses one still serves the others."""

    def __init__(self, prefix: str, send: Callable[[str, Fields], int], report: Callable[[str, str], None]) -> None:
        self._ids = (f"{prefix}-{number}" for number in count(1))
        self._send, self._report = send, report
        # None is to be cancelled.
        self._changes: dict[str, Request | None] = {}
        self._wanted: set[str] = set()
        self._open: dict[str, tuple[str, int, Request]] = {}
        self._symbols: dict[str, str] = {}
        # Answers to a cancelled request may still be on their way.
        self._cancelled: dict[str, str] = {}

    def want(self, symbol: str, request: Request | None) -> None:
        """Nothing is sent until `flush`, so a history of changes costs only its outcome."""
        if not is_sendable(symbol) or len(symbol) > 256:
            raise SettingError("a symbol has 1 to 256 characters, and no SOH", "symbols")
        if request is None:
            self._wanted.discard(symbol)
        elif len(self._wanted) >= MAX_SYMBOLS and symbol not in self._wanted:
            raise SettingError(f"one adapter takes at most {MAX_SYMBOLS:,} symbols", "symbols")
        else:
            self._wanted.add(symbol)
        self._changes[symbol] = request

    def flush(self) -> None:
        changes, self._changes = self._changes, {}
        for symbol, request in changes.items():
            if symbol in self._open:
                id_, _, old = self._open[symbol]
                self._forget(symbol)
                if old.updates != "once":
                    self._ask(id_, symbol, old, _CANCEL)
                    self._report("UNSUBSCRIBED", f"cancelled the request {id_} for {symbol}")
            if request is not None:
                self._symbols[id_ := next(self._ids)] = symbol
                self._open[symbol] = id_, self._ask(id_, symbol, request, _UPDATES[request.updates][0]), request
                self._report("SUBSCRIBED", f"asked for {symbol} in the request {id_}")

    def renew(self) -> None:
        """Increments mean nothing after a gap, until there is a new snapshot."""
        self._changes |= {symbol: each for symbol, (*_, each) in self._open.items() if each.updates == "increments"}
        self.flush()

    def symbol_of(self, id_: str | None) -> str | None:
        return (self._symbols.get(id_) or self._cancelled.get(id_)) if id_ else None

    def refused(self, id_: str | None, number: str | None) -> str | None:
        """The symbol of the request with that id, or else that MsgSeqNum."""
        if id_ in self._cancelled:
            return self._cancelled[id_]
        by_number = (symbol for symbol, (_, sent, _) in self._open.items() if str(sent) == number)
        if symbol := self.symbol_of(id_) or next(by_number, None):
            self._forget(symbol)
        return symbol

    def _forget(self, symbol: str) -> None:
        id_ = self._open.pop(symbol)[0]
        self._cancelled[id_] = self._symbols.pop(id_)
        if len(self._cancelled) > MAX_SYMBOLS:
            del self._cancelled[next(iter(self._cancelled))]

    def _ask(self, id_: str, symbol: str, request: Request, kind: int) -> int:
        head = [(262, id_), (263, kind), (264, request.depth), (265, _UPDATES[request.updates][1])]
        types = [(267, len(request.codes)), *((269, code) for code in request.codes)]
        return self._send("V", [*head, *types, (146, 1), (55, symbol)])
