"""One reader's way through a live result: the snapshot in pages, then changes, netted by key when it falls behind."""

cimport cython

from tickplant.query.kernel.delta cimport Delta
from tickplant.query.kernel.pipeline cimport Pipeline
from tickplant.query.kernel.store cimport Store
from tickplant.tuples.column cimport Column, Indices
from tickplant.tuples.encoding cimport encode, weigh

import logging

from tickplant.query.changes import COMPLETE, RESET, Piece, check_size, cut
from tickplant.tuples import limits
from tickplant.tuples.errors import Error, QueryError

cdef Py_ssize_t PAGE_BYTES = limits.PAGE_BYTES
_CELLS_PER_PAGE = 1 << 17

log = logging.getLogger(__name__)


@cython.final
cdef class View:
    """A live query, shared by all who asked the same."""

    cdef readonly Pipeline pipeline
    cdef readonly object layout, moment, identity, error, max_rows
    cdef readonly list subscriptions
    cdef public object clock
    cdef public Store groups
    # Whether its readers hear of every new position, even with no change.
    cdef public bint tells_position
    cdef object told_position
    cdef object __weakref__

    def __init__(self, Pipeline pipeline not None, layout, moment, max_rows, identity):
        self.pipeline, self.layout, self.moment, self.max_rows, self.identity = pipeline, layout, moment, max_rows, identity
        self.subscriptions, self.told_position = [], moment.position

    def advance(self, Delta delta not None, now):
        cdef bint is_news = self.tells_position and self.told_position != self.moment.position
        if is_news:
            self.told_position = self.moment.position
        if self.error is not None:
            return
        try:
            if self.clock is not None:
                self.clock.set(now)
            deleted, rows = self.pipeline.apply(delta)
            if self.groups is not None:
                check_size(self.groups.size, self.max_rows)
            if deleted is not None or rows is not None or is_news:
                self.publish(deleted, rows)
        except Exception as error:
            self.fail(error)

    def fill(self, slots):
        if self.error is not None:
            return
        try:
            self.pipeline.fill(slots)
            check_size(0 if self.groups is None else self.groups.size, self.max_rows)
        except Exception as error:
            self.fail(error)

    cdef object fail(self, error):
        """Whatever a query does, it must not take the table with it."""
        if not isinstance(error, Error):
            log.error("a query failed unexpectedly", exc_info=error)
            error = QueryError(f"the query failed unexpectedly: {error!r}")
        self.error = error
        for subscription in self.subscriptions:
            subscription.on_news()
        return error

    cdef int publish(self, list deleted, list rows) except -1:
        cdef Subscription subscription
        cdef list pages = None
        for subscription in self.subscriptions:
            subscription.on_news()
            if subscription.has_nothing() and not subscription.is_paced:
                pages = pages or pages_of(deleted, rows)
                subscription.send(iter(pages), COMPLETE)
            else:
                subscription.hold(deleted, rows)
        return 0


cdef list pages_of(list deleted, list rows):
    """As `cut`, which would take longer than all the rest does for a change of a few rows."""
    if (weigh(deleted) if deleted else 0) + (weigh(rows) if rows else 0) > PAGE_BYTES:
        return list(cut(deleted, rows))
    return [(encode(deleted) if deleted else b"", encode(rows) if rows else b"", True)]


def _ignore():
    pass


@cython.final
cdef class Subscription:
    """The reader pulls pieces at its own pace. What waits for it never outgrows the result by much."""

    cdef readonly View view
    cdef public object on_news
    # Whether its reader takes changes only now and then, so that each must be netted with those that follow.
    cdef public bint is_paced
    cdef object pages
    cdef int first_flags, last_flags
    # Of the pages that are going out.
    cdef object position
    cdef readonly object version
    cdef Py_ssize_t snapshot_rows
    cdef Backlog backlog
    cdef bint must_start
    # The snapshot's way through the last store's slots, or through the candidates if an index has given some.
    cdef Py_ssize_t read_slots, all_slots
    cdef Indices candidates

    def __init__(self, View view not None):
        self.view, self.on_news, self.must_start = view, _ignore, True
        self.position, self.version = view.moment.position, view.moment.version
        view.subscriptions.append(self)

    @property
    def is_idle(self):
        return self.has_nothing()

    def next_piece(self):
        """None while there is nothing to send. Raises the query's error if it has failed."""
        if self.view.error is not None:
            raise self.view.error
        if self.pages is None and not self.has_nothing() and self.view.pipeline.is_filled:
            self.prepare()
        if self.pages is None:
            return None
        deleted, rows, is_last = next(self.pages)
        cdef int flags = self.first_flags
        self.first_flags = 0
        if is_last:
            flags |= self.last_flags
            self.pages = None
        # A named tuple's own constructor is Python.
        return tuple.__new__(Piece, (flags, self.position, deleted, rows))

    def flush(self):
        """Makes sure that a complete piece follows at the present position or later, even if nothing changes."""
        self.hold(None, None)

    cdef bint has_nothing(self) noexcept:
        return self.pages is None and self.backlog is None and not self.must_start and self.read_slots == self.all_slots

    cdef int send(self, pages, int last_flags) except -1:
        self.pages, self.last_flags = pages, last_flags
        self.position, self.version = self.view.moment.position, self.view.moment.version
        return 0

    cdef int hold(self, list deleted, list rows) except -1:
        if self.must_start:
            return 0
        if self.backlog is None:
            self.backlog = Backlog(self.view.layout)
        self.backlog.add(deleted, rows)
        # Keys that came and went unseen pile up as deletes. Past a point, a fresh snapshot is smaller.
        if self.backlog.deleted.size > 2 * self.view.pipeline.last_store.size + 10_000:
            self.pages, self.backlog, self.must_start = None, None, True
        return 0

    cdef int prepare(self) except -1:
        """Pages are read as the table moves on. The changes made meanwhile follow them, and make the whole true."""
        cdef Pipeline pipeline = self.view.pipeline
        if self.must_start:
            self.must_start, self.first_flags, self.snapshot_rows = False, RESET, 0
            self.candidates, self.read_slots = pipeline.candidates(), 0
            self.all_slots = pipeline.last_store.extent if self.candidates is None else self.candidates.size
        elif self.read_slots == self.all_slots:
            self.send(cut(self.backlog.deleted.rows().batch(), self.backlog.rows.rows().batch()), COMPLETE)
            self.backlog = None
            return 0
        cdef Py_ssize_t start = self.read_slots
        self.read_slots = min(start + _CELLS_PER_PAGE // len(self.view.layout.fields), self.all_slots)
        try:
            rows = pipeline.page(start, self.read_slots, self.candidates)
            self.snapshot_rows += (<Column?>rows[0]).size
            check_size(self.snapshot_rows, self.view.max_rows)
        except Exception as error:
            raise self.view.fail(error) from None
        cdef bint is_read = self.read_slots == self.all_slots
        if is_read:
            self.candidates = None
        return self.send(cut(None, rows), COMPLETE if is_read and self.backlog is None else 0)


@cython.final
cdef class Backlog:
    """A key may be in both stores, since a reader deletes before it upserts."""

    cdef Store rows, deleted

    def __init__(self, layout):
        self.rows = Store([field.type for field in layout.fields], layout.key)
        self.deleted = Store([field.type for field in layout.key_fields], tuple(range(len(layout.key))))

    cdef int add(self, list deleted, list rows) except -1:
        if deleted is not None:
            self.rows.delete(deleted)
            self.deleted.upsert(deleted)
            self.deleted.commit()
        if rows is not None:
            self.rows.upsert(rows)
        self.rows.commit()
        return 0
