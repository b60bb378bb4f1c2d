"""How far a feed has come in time, and which of a store's rows are the oldest."""

cimport cython
from libc.stdint cimport INT64_MIN, int64_t, uint32_t

from tickplant.query.kernel.delta cimport Selection
from tickplant.query.kernel.heaps cimport Heaps
from tickplant.query.kernel.ordering cimport cell_of_rank, ranks_of
from tickplant.query.kernel.store cimport Store
from tickplant.tuples.column cimport (
    LONG, PRESENT, TIMESTAMP, Column, Indices, int128, new_column, new_indices, push, state_at,
)

cdef int64_t LEAP = 12 * 3600 * 1_000_000_000


@cython.final
cdef class Progress:
    """The newest time in a feed, guarded against a wrong date.

    A row counts for no later than when it was stored. One that leaps ahead counts only if the next row does so too.
    """

    cdef public int64_t newest
    cdef int64_t doubted

    def __init__(self):
        self.newest = self.doubted = INT64_MIN

    def save(self):
        return self.newest, self.doubted

    def load(self, saved):
        self.newest, self.doubted = saved

    cdef void take(self, int64_t time) noexcept:
        cdef bint leaps = self.newest != INT64_MIN and time > <int128>self.newest + LEAP
        self.newest = max(self.newest, min(time, self.doubted) if leaps else time)
        self.doubted = time if leaps else INT64_MIN

    def before(self, int64_t span):
        return <int64_t>max(<int128>self.newest - span, <int128>INT64_MIN)

    def advance(self, Column times not None, int64_t stored_at):
        cdef Py_ssize_t row
        for row in range(times.size):
            if state_at(&times.cells, row) == PRESENT:
                self.take(min(times.cells.low[row], stored_at))

    def split(self, Selection rows not None, Column times not None, int64_t stored_at, int64_t lateness):
        """Advances, and returns the rows that are in time, the others, and the newest time before each of those."""
        cdef Indices timely = new_indices(rows.size), late = new_indices(0)
        cdef Column newest = new_column(TIMESTAMP, 0, 0)
        cdef Py_ssize_t row
        if times.size != rows.size:
            raise ValueError("each row has a time")
        for row in range(rows.size):
            if state_at(&times.cells, row) != PRESENT:
                push(timely, row)
            elif times.cells.low[row] >= <int128>self.newest - lateness:
                push(timely, row)
                self.take(min(times.cells.low[row], stored_at))
            else:
                push(late, row)
                newest.cover(late.size)
                newest.cells.low[late.size - 1] = self.newest
        return rows.take(timely), rows.take(late), newest


@cython.final
cdef class Oldest:
    """Removes a store's rows in the order of one column of integers or times. A null comes last."""

    cdef Store store
    cdef Column column
    cdef Heaps heaps

    def __init__(self, Store store not None, size_t column):
        self.store, self.column, self.heaps = store, store.columns[column], Heaps(None)
        self.heaps.cover(1, 0)

    def note(self, Indices written not None):
        cdef Column ranks = ranks_of(self.column.take(written), False)
        cdef Py_ssize_t i
        self.heaps.cover(1, self.store.extent)
        for i in range(written.size):
            self.heaps.put(0, written.items[i], ranks.cells.low[i])

    def remove(self, Py_ssize_t beyond_count, int64_t before):
        """Leaves at most this many rows, and none with a lower value."""
        cdef Indices slots = new_indices(0)
        cdef uint32_t slot
        while self.heaps.heaps.size:
            slot = self.heaps.heaps.entries[0].row
            # A row that has been deleted stays in the heap until it comes to the top, or its slot is used again.
            if self.store.is_live(slot):
                if self.store.size - slots.size <= beyond_count:
                    if cell_of_rank(self.heaps.heaps.entries[0].rank, LONG, False) >= before:
                        break
                push(slots, slot)
            self.heaps.discard(0, slot)
        self.store.remove(slots)
