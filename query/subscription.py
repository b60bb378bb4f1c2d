"""One reader's way through a live result: the snapshot in pages, then changes, netted by key when it falls behind."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Iterator
from typing import Protocol

from tickplant.query.changes import COMPLETE, RESET, Batch, Piece, Place, check_size, cut
from tickplant.query.kernel.delta import Delta
from tickplant.query.kernel.pipeline import Pipeline
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout
from tickplant.query.timing import Clock
from tickplant.tuples.column import Indices
from tickplant.tuples.errors import Error, QueryError

_CELLS_PER_PAGE = 1 << 17

log = logging.getLogger(__name__)


class Moment(Protocol):
    """Where a table is. Its views are there too, even those that its last commits passed over."""

    position: Place
    version: int


class View:
    """A live query, shared by all who asked the same."""

    def __init__(
        self, pipeline: Pipeline, layout: Layout, moment: Moment, max_rows: int | None, identity: Hashable
    ) -> None:
        self.pipeline = pipeline
        self.layout = layout
        self.moment, self.identity = moment, identity
        self.subscriptions: list[Subscription] = []
        self.error: Error | None = None
        self.max_rows = max_rows
        self.clock: Clock | None = None
        self.groups: Store | None = None
        # Whether its readers hear of every new position, even with no change.
        self.tells_position = False
        self._told_position = moment.position

    def advance(self, delta: Delta, now: int) -> None:
        is_news = self.tells_position and self._told_position != self.moment.position
        self._told_position = self.moment.position
        if self.error is not None:
            return
        try:
            if self.clock is not None:
                self.clock.set(now)
            deleted, rows = self.pipeline.apply(delta)
            if self.groups is not None:
                check_size(self.groups.size, self.max_rows)
            if deleted or rows or is_news:
                self._publish(deleted, rows)
        except Exception as error:
            self.fail(error)

    def fill(self, slots: int) -> None:
        if self.error is not None:
            return
        try:
            self.pipeline.fill(slots)
            check_size(0 if self.groups is None else self.groups.size, self.max_rows)
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> Error:
        """Whatever a query does, it must not take the table with it."""
        if not isinstance(error, Error):
            log.error("a query failed unexpectedly", exc_info=error)
            error = QueryError(f"the query failed unexpectedly: {error!r}")
        self.error = error
        for subscription in self.subscriptions:
            subscription.on_news()
        return error

    def _publish(self, deleted: Batch, rows: Batch) -> None:
        pages = None
        for subscription in self.subscriptions:
            subscription.on_news()
            if subscription.is_idle and not subscription.is_paced:
                pages = pages or list(cut(deleted, rows))
                subscription.send(iter(pages), COMPLETE)
            else:
                subscription.hold(deleted, rows)


class Subscription:
    """The reader pulls pieces at its own pace. What waits for it never outgrows the result by much."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.on_news: Callable[[], None] = lambda: None
        # Whether its reader takes changes only now and then, so that each must be netted with those that follow.
        self.is_paced = False
        self._pages: Iterator[tuple[bytes, bytes, bool]] | None = None
        self._first_flags = self._last_flags = 0
        # Of the pages that are going out.
        self._position, self.version = view.moment.position, view.moment.version
        self._snapshot_rows = 0
        self._backlog: _Backlog | None = None
        self._must_start = True
        # Of the last store's slots, or of the candidates if an index has given some.
        self._unread_slots = range(0)
        self._candidates: Indices | None = None
        view.subscriptions.append(self)

    @property
    def is_idle(self) -> bool:
        return self._pages is None and self._backlog is None and not self._must_start and not self._unread_slots

    def next_piece(self) -> Piece | None:
        """None while there is nothing to send. Raises the query's error if it has failed."""
        if self.view.error is not None:
            raise self.view.error
        is_waiting = self._must_start or self._unread_slots or self._backlog is not None
        if self._pages is None and is_waiting and self.view.pipeline.is_filled:
            self._prepare()
        if self._pages is None:
            return None
        deleted, rows, is_last = next(self._pages)
        flags, self._first_flags = self._first_flags, 0
        if is_last:
            flags |= self._last_flags
            self._pages = None
        return Piece(flags, self._position, deleted, rows)

    def flush(self) -> None:
        """Makes sure that a complete piece follows at the present position or later, even if nothing changes."""
        self.hold(None, None)

    def send(self, pages: Iterator[tuple[bytes, bytes, bool]], last_flags: int) -> None:
        self._pages, self._last_flags = pages, last_flags
        self._position, self.version = self.view.moment.position, self.view.moment.version

    def hold(self, deleted: Batch, rows: Batch) -> None:
        if self._must_start:
            return
        self._backlog = self._backlog or _Backlog(self.view.layout)
        self._backlog.add(deleted, rows)
        # Keys that came and went unseen pile up as deletes. Past a point, a fresh snapshot is smaller.
        if self._backlog.deleted.size > 2 * self.view.pipeline.last_store.size + 10_000:
            self._pages, self._backlog, self._must_start = None, None, True

    def _prepare(self) -> None:
        """Pages are read as the table moves on. The changes made meanwhile follow them, and make the whole true."""
        if self._must_start or self._unread_slots:
            if self._must_start:
                self._must_start, self._first_flags, self._snapshot_rows = False, RESET, 0
                found = self._candidates = self.view.pipeline.candidates()
                self._unread_slots = range(self.view.pipeline.last_store.extent if found is None else found.size)
            count = _CELLS_PER_PAGE // len(self.view.layout.fields)
            slots, self._unread_slots = self._unread_slots[:count], self._unread_slots[count:]
            try:
                rows = self.view.pipeline.page(slots.start, slots.stop, self._candidates)
                self._snapshot_rows += rows[0].size
                check_size(self._snapshot_rows, self.view.max_rows)
            except Exception as error:
                raise self.view.fail(error) from None
            if not self._unread_slots:
                self._candidates = None
            self.send(cut(None, rows), 0 if self._unread_slots or self._backlog else COMPLETE)
        elif self._backlog is not None:
            self.send(cut(self._backlog.deleted.rows().batch(), self._backlog.rows.rows().batch()), COMPLETE)
            self._backlog = None


class _Backlog:
    """A key may be in both stores, since a reader deletes before it upserts."""

    def __init__(self, layout: Layout) -> None:
        self.rows = Store([field.type for field in layout.fields], layout.key)
        self.deleted = Store([field.type for field in layout.key_fields], tuple(range(len(layout.key))))

    def add(self, deleted: Batch, rows: Batch) -> None:
        if deleted is not None:
            self.rows.delete(deleted)
            self.deleted.upsert(deleted)
            self.deleted.commit()
        if rows is not None:
            self.rows.upsert(rows)
        self.rows.commit()
