"""What the rows of the Subscriptions stream add up to."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from tickplant.actors.fx.link import Subscription
from tickplant.actors.fx.points import pip_of
from tickplant.actors.fx.symbols import parse_symbol
from tickplant.storage.files import check_cursor_version
from tickplant.tuples.errors import DefinitionError

MAX_SUBSCRIPTIONS = 10_000
_LONGEST_ID = 128
_CURSOR_VERSION = 1
# As many as a cursor holds.
_MOST_CONNECTIONS = 3000


class Subscriptions:
    """An id is unique for the life of a connection, so whether a row is in order depends on when it was first taken.

    The cursor therefore holds the place of each connection's first row, and a replay judges every row as it was
    judged then. A place is a commit time and a row's number, which keeps its order if the stream is made anew.
    """

    def __init__(self, symbols: Iterable[str], pips: Mapping[str, Decimal], cursor: Any) -> None:
        self._pips = pips
        self.active = {text: self._subscription(text, text) for text in symbols}
        self._fixed = set(self.active)
        self._ended: set[str] = set()
        check_cursor_version(cursor, _CURSOR_VERSION, "the subscriptions")
        _, last, firsts = cursor or (_CURSOR_VERSION, (0, 0), [])
        self._last: tuple[int, ...] = tuple(last)
        self._firsts: list[tuple[int, ...]] = [tuple(each) for each in firsts]
        self._has_taken_any = False

    def cursor(self) -> list[Any]:
        return [_CURSOR_VERSION, list(self._last), [list(each) for each in self._firsts[-_MOST_CONNECTIONS:]]]

    def replay(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Applies the rows that earlier connections took, and returns the rest."""
        firsts, known_from = self._firsts[::-1], self._firsts[0] if self._firsts else self._last
        for row in rows:
            if (place := _place(row)) > self._last:
                break
            while firsts and firsts[-1] <= place:
                firsts.pop()
                self._ended.clear()
            if place < known_from:
                self._ended.clear()
            with suppress(DefinitionError):
                self._apply(row)
        self._ended.clear()
        return [row for row in rows if _place(row) > self._last]

    def take(self, row: dict[str, Any]) -> tuple[bool, Subscription]:
        """Whether it subscribes, and to what. Raises DefinitionError for a row that changes nothing."""
        self._last = _place(row)
        if not self._has_taken_any:
            self._has_taken_any = True
            self._firsts.append(self._last)
        return self._apply(row)

    def _apply(self, row: dict[str, Any]) -> tuple[bool, Subscription]:
        command, id_ = (row["Command"] or "").strip().lower(), row["subscriptionID"] or ""
        if command not in ("subscribe", "unsubscribe"):
            raise DefinitionError(f"Command is subscribe or unsubscribe; got {row['Command']!r:.40}")
        if not (0 < len(id_) <= _LONGEST_ID and id_.isprintable()):
            raise DefinitionError(f"a subscriptionID has 1 to {_LONGEST_ID} printable characters")
        if id_ in self._fixed:
            raise DefinitionError("that subscriptionID belongs to the setting symbols")
        if command == "unsubscribe":
            if id_ not in self.active:
                raise DefinitionError("no subscription has that subscriptionID")
            self._ended.add(id_)
            return False, self.active.pop(id_)
        if id_ in self.active or id_ in self._ended:
            raise DefinitionError("that subscriptionID has been used on this connection; choose another")
        if len(self.active) >= MAX_SUBSCRIPTIONS:
            raise DefinitionError(f"one adapter takes at most {MAX_SUBSCRIPTIONS:,} subscriptions")
        self.active[id_] = self._subscription(id_, row["symbol"] or "")
        return True, self.active[id_]

    def _subscription(self, id_: str, text: str) -> Subscription:
        symbol = parse_symbol(text)
        return Subscription(id_, text, symbol, pip_of(symbol.pair, self._pips))


def _place(row: dict[str, Any]) -> tuple[int, ...]:
    return row["_committed"], row["_row"]
