"""What a table sends to one reader, and when it may begin."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any

from tickplant.actors.table.pace import Pace
from tickplant.actors.table.upstream import Upstream
from tickplant.client.answers import piece_to_item
from tickplant.query.changes import COMPLETE, STALE, Piece
from tickplant.query.subscription import Subscription
from tickplant.query.table import Table
from tickplant.transport.outflow import KEEP_GOING, Item
from tickplant.tuples.errors import UnavailableError

# A stream that is only restarting is back well within this.
_STALE_AFTER_SECONDS = 0.5


class QuerySource:
    """Starts once the table has all that its streams had acknowledged when the query came."""

    def __init__(
        self,
        table: Table,
        subscribe: Callable[[], Subscription],
        upstream: Upstream,
        hello: dict[str, Any],
        pace: Pace | None = None,
    ) -> None:
        self._table, self._subscribe, self._upstream = table, subscribe, upstream
        self.hello, self._pace = hello, pace
        self.on_news: Callable[[], None] = lambda: None
        # Whether it will have nothing to send until it calls `on_news`, or an input is in trouble.
        self.is_at_rest = False
        self._is_between_changes = self._is_subscribed = False
        self._attach()
        self.layout = self.subscription.view.layout
        if not upstream.barriers_passed:
            # The table is going through its history, and rows long since corrected are not the query's concern.
            self.close()
        self._once, self._allow_stale = bool(hello.get("once")), bool(hello.get("allow_stale"))
        timeout = math.inf if hello.get("timeout") is None else float(hello["timeout"])
        self._deadline, self._stale_from = monotonic() + timeout, monotonic() + min(timeout, _STALE_AFTER_SECONDS)
        # Another table wants to know why its rows are late, to tell its own readers.
        self._tells_trouble = bool(hello.get("rows"))
        self._told_trouble: tuple[str, bool] | None = None
        self._fresh_at = upstream.ask_barrier()
        self._has_started = self._has_completed = self._said_stale = False
        # The reader's barriers wait first for the table's own, and then for a result of the version reached.
        self._asked: deque[tuple[int, int]] = deque()
        self._flushed: tuple[int, int] | None = None
        self._sent_version = -1

    def ask_barrier(self, number: int) -> None:
        self._note_news()
        if len(self._asked) > 1024:
            self._asked.pop()
        self._asked.append((number, self._upstream.ask_barrier()))

    def next_item(self) -> Item | None:
        self.is_at_rest = False
        if self._once and self._has_completed:
            return ["end"], b""
        if self._upstream.failure is not None:
            raise self._upstream.failure
        trouble = self._upstream.trouble
        if self._tells_trouble and trouble != self._told_trouble:
            self._told_trouble = trouble
            return ["trouble", trouble], b""
        is_behind = self._upstream.barriers_passed < self._fresh_at
        if is_behind and not self._has_started and not self._may_start_stale(trouble):
            return None
        if not self._has_started:
            self._has_started = True
            if not self._is_subscribed or self.subscription.view.error is not None:
                self.close()
                self._attach()
                return KEEP_GOING
        if (self._asked or self._flushed) and (barrier := self._passed_barrier()) is not None:
            return ["barrier", barrier], b""
        is_stale = is_behind or trouble is not None
        if is_stale != self._said_stale and self.subscription.is_idle:
            self.subscription.flush()
        if is_stale == self._said_stale and self._must_wait():
            return None
        if (piece := self.subscription.next_piece()) is None:
            self.is_at_rest = self.subscription.is_idle and not (is_stale or self._asked or self._flushed)
            return None
        self._is_between_changes = bool(piece.flags & COMPLETE)
        if piece.flags & COMPLETE:
            if self._pace is not None:
                self._pace.note_change()
            self._has_completed, self._sent_version, self._said_stale = True, self.subscription.version, is_stale
            if is_stale and (self._allow_stale or not self._once):
                piece = piece._replace(flags=piece.flags | STALE)
        return piece_to_item(piece) if piece.flags or piece.rows or piece.deleted else KEEP_GOING

    def close(self) -> None:
        if self._is_subscribed:
            self._is_subscribed = False
            self._table.unsubscribe(self.subscription)
            self._note_news()
            self.subscription.on_news = lambda: None

    def _attach(self) -> None:
        self.subscription, self._is_subscribed = self._subscribe(), True
        self.subscription.on_news, self.subscription.is_paced = self._note_news, self._pace is not None

    def _note_news(self) -> None:
        self.is_at_rest = False
        self.on_news()

    def _must_wait(self) -> bool:
        """Only the start of a change waits, and not one that a reader's barrier is behind."""
        if self._pace is None or not self._is_between_changes or self._flushed is not None:
            return False
        return not self.subscription.is_idle and self.subscription.view.error is None and self._pace.must_wait()

    def _may_start_stale(self, trouble: tuple[str, bool] | None) -> bool:
        if trouble is None:
            return False
        (reason, has_failed), now = trouble, monotonic()
        if self._allow_stale and self._upstream.has_state and now >= self._stale_from:
            return True
        if now >= self._deadline or (has_failed and self._deadline < math.inf and not self._allow_stale):
            remedy = "; allow_stale takes what the table has" if self._upstream.has_state else ""
            raise UnavailableError(f"the query cannot reach a source: {reason}{remedy}")
        return False

    def _passed_barrier(self) -> int | None:
        if self._flushed is None and self._upstream.barriers_passed >= self._asked[0][1]:
            self._flushed = self._asked.popleft()[0], self._table.version
            self.subscription.flush()
        if self._flushed is None or self._sent_version < self._flushed[1]:
            return None
        number, self._flushed = self._flushed[0], None
        return number


class StateSource:
    """The table's saved state, which a stream keeps as a base. It covers all that was acknowledged before."""

    def __init__(self, save: Callable[[], Iterator[Piece]], upstream: Upstream) -> None:
        self._save, self._upstream = save, upstream
        self._fresh_at = upstream.ask_barrier()
        self._pieces: Iterator[Piece] | None = None

    def ask_barrier(self, number: int) -> None:
        pass

    def next_item(self) -> Item | None:
        if self._pieces is None:
            if self._upstream.barriers_passed < self._fresh_at or self._upstream.is_dirty:
                return None
            self._pieces = self._save()
        piece = next(self._pieces, None)
        return (["end"], b"") if piece is None else piece_to_item(piece)

    def close(self) -> None:
        self._pieces = iter(())
