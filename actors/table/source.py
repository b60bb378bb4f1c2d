"""What a table sends to one reader, and when it may begin."""

import math
from collections import deque
from dataclasses import dataclass
from time import monotonic
from typing import Any

from tickplant.client.answers import piece_to_item
from tickplant.query.changes import COMPLETE, STALE
from tickplant.query.table import Table
from tickplant.transport.follower import Follower
from tickplant.transport.link import Link
from tickplant.transport.outflow import KEEP_GOING, Item
from tickplant.transport.values import unpack_value
from tickplant.tuples.errors import UnavailableError

# A stream that is only restarting is back well within this.
_STALE_AFTER_SECONDS = 0.5


@dataclass
class Upstream:
    link: Link
    follower: Follower
    # Whether the table holds the rows of some position, however old.
    has_state: bool = False


class QuerySource:
    """Starts once the table has all that its stream had acknowledged when the query came."""

    def __init__(self, table: Table, upstream: Upstream, hello: dict[str, Any]) -> None:
        self._table, self._upstream = table, upstream
        self._once, self._allow_stale = bool(hello.get("once")), bool(hello.get("allow_stale"))
        timeout = math.inf if hello.get("timeout") is None else float(hello["timeout"])
        self._deadline, self._stale_from = monotonic() + timeout, monotonic() + min(timeout, _STALE_AFTER_SECONDS)
        if hello.get("state"):
            self._subscription = table.subscribe_to_state()
        else:
            self._subscription = table.subscribe(str(hello["sql"]), dict(unpack_value(hello["params"])))
        self.layout = self._subscription.view.layout
        self._fresh_at = upstream.follower.ask_barrier()
        self._has_started = self._has_completed = self._said_stale = False
        # The reader's barriers wait first for the table's own, and then for a result at the position reached.
        self._asked: deque[tuple[int, int]] = deque()
        self._flushed: tuple[int, tuple[Any, ...]] | None = None
        self._sent_position: tuple[Any, ...] = ()

    def ask_barrier(self, number: int) -> None:
        if len(self._asked) > 1024:
            self._asked.pop()
        self._asked.append((number, self._upstream.follower.ask_barrier()))

    def next_item(self) -> Item | None:
        if self._once and self._has_completed:
            return ["end"], b""
        follower = self._upstream.follower
        if follower.barriers_passed < self._fresh_at and not self._has_started and not self._may_start_stale():
            return None
        self._has_started = True
        if (self._asked or self._flushed) and (barrier := self._passed_barrier()) is not None:
            return ["barrier", barrier], b""
        is_stale = follower.barriers_passed < self._fresh_at or not follower.is_open
        if is_stale != self._said_stale and self._subscription.is_idle:
            self._subscription.flush()
        if (piece := self._subscription.next_piece()) is None:
            return None
        if piece.flags & COMPLETE:
            self._has_completed, self._sent_position, self._said_stale = True, piece.position, is_stale
            if is_stale and (self._allow_stale or not self._once):
                piece = piece._replace(flags=piece.flags | STALE)
        return piece_to_item(piece) if piece.flags or piece.rows or piece.deleted else KEEP_GOING

    def close(self) -> None:
        self._table.unsubscribe(self._subscription)

    def _may_start_stale(self) -> bool:
        link, now = self._upstream.link, monotonic()
        if link.is_open:
            return False
        if self._allow_stale and self._upstream.has_state and now >= self._stale_from:
            return True
        if now >= self._deadline or (link.has_failed_target and self._deadline < math.inf and not self._allow_stale):
            remedy = "; allow_stale takes what the table has" if self._upstream.has_state else ""
            raise UnavailableError(f"the table cannot reach its stream: {link.trouble}{remedy}")
        return False

    def _passed_barrier(self) -> int | None:
        if self._flushed is None and self._upstream.follower.barriers_passed >= self._asked[0][1]:
            self._flushed = self._asked.popleft()[0], self._table.position
            self._subscription.flush()
        if self._flushed is None or not self._has_completed or self._sent_position[2:] < self._flushed[1][2:]:
            return None
        number, self._flushed = self._flushed[0], None
        return number
