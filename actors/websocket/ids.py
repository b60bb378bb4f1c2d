"""The last id of each symbol, by which repeats are dropped and gaps are seen."""

from collections.abc import Callable, Iterable
from typing import Any

from tickplant.storage.files import check_cursor_version

_VERSION = 1
# They are stored with every batch, as its cursor.
_MAX_BYTES = 60_000
_BYTES_PER_ID = 12
# No feed repeats so many trades. Were such ids dropped, a venue that numbers afresh would never be heard again.
_MAX_REPEATED = 100_000
_SUSPECT_RUN = 1000


class Ids:
    def __init__(self, port: str, is_consecutive: bool, saved: Any, record_gap: Callable[..., None]) -> None:
        check_cursor_version(saved, _VERSION, port)
        self._port, self._is_consecutive, self._record_gap = port, is_consecutive, record_gap
        self._last: dict[str, int] = dict(saved[1]) if saved else {}
        self._bytes = sum(map(_weight, self._last))
        self._has_forgotten = False
        # By symbol, the last id that was taken, and how many were dropped since.
        self._runs: dict[str, tuple[int, int]] = {}

    def cursor(self) -> list[Any]:
        return [_VERSION, self._last]

    def repeats(self, symbols: Iterable[str | None], ids: list[int]) -> set[int]:
        """Takes note of the others."""
        lasts, found = self._last, set()
        for at, (given, id_) in enumerate(zip(symbols, ids, strict=False)):
            last = lasts.get(symbol := given or "")
            if last is None:
                lasts[symbol] = id_
                self._make_room(symbol)
                continue
            if id_ <= last:
                if not self._is_consecutive or last - id_ <= _MAX_REPEATED:
                    found.add(at)
                    self._note_repeat(given, last)
                    continue
                self._record_gap(f"{self._port}: the ids of {symbol} began again, at {id_} after {last}", symbol=given)
            elif self._is_consecutive and id_ > last + 1:
                reason = f"{self._port} lacks the ids {last + 1} to {id_ - 1}{f' of {symbol}' * bool(symbol)}"
                rows = min(id_ - last - 1, 2**63 - 1)
                self._record_gap(reason, symbol=given, first_id=last + 1, last_id=id_ - 1, rows=rows)
            lasts[symbol] = id_
        return found

    def _note_repeat(self, symbol: str | None, last: int) -> None:
        after, count = self._runs.get(symbol or "", (last, 0))
        self._runs[symbol or ""] = last, (count := count + 1 if after == last else 1)
        if count == _SUSPECT_RUN:
            reason = f"{self._port}: {count:,} ids in a row were no higher than {last}, and such ids are still dropped"
            self._record_gap(f"{reason}; if the venue numbers afresh, give the adapter a new name", symbol=symbol)

    def _make_room(self, symbol: str) -> None:
        self._bytes += _weight(symbol)
        while self._bytes > _MAX_BYTES:
            del self._last[oldest := next(iter(self._last))]
            self._runs.pop(oldest, None)
            self._bytes -= _weight(oldest)
            if not self._has_forgotten:
                self._has_forgotten = True
                self._record_gap(f"{self._port} has too many symbols to check all their ids; share them among adapters")


def _weight(symbol: str) -> int:
    return len(symbol.encode()) + _BYTES_PER_ID
