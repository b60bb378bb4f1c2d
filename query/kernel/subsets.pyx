"""Operators that pass some of their source's rows: the first N, and those within a span of time."""

cimport cython
from libc.stdint cimport INT64_MIN, UINT64_MAX, int64_t, uint32_t, uint64_t

from tickplant.query.kernel.delta cimport Delta, Selection
from tickplant.query.kernel.expression cimport Expression, evaluate_all
from tickplant.query.kernel.heaps cimport Heaps
from tickplant.query.kernel.keys cimport Keys
from tickplant.query.kernel.ordering cimport Entry, Order, cell_of_rank, ranks_of
from tickplant.query.kernel.pipeline cimport Operator
from tickplant.query.kernel.store cimport Store, slot_column
from tickplant.tuples.column cimport PRESENT, TIMESTAMP, Column, Indices, index_range, new_indices, push, state_at

from tickplant.tuples import types

cdef enum:
    # `Top` keeps about one row in this many in order. Once those are used up, it reads the rest again.
    ROWS_PER_NEAR_ROW = 32
    SAMPLE_ROWS = 512
    ROWS_PER_READ = 1 << 14


cdef class Subset(Operator):
    """Its rows are copies of the source's, with the source's slot as their key. Those outside may yet come in."""

    cdef Store source
    cdef Heaps inside, outside
    cdef Indices affected

    def __init__(self, Store source not None):
        self.source, self.store = source, Store([*source.types, types.LONG], (len(source.types),))

    cdef Delta apply(self, Delta delta):
        cdef Indices gone = delta.gone().slots
        cdef Py_ssize_t i
        self.affected = new_indices(0)
        self.cover()
        for i in range(gone.size):
            self.drop(gone.items[i])
        if delta.added.size:
            self.take_in(delta)
        self.exchange()
        if self.affected.size:
            self.publish()
        return self.store.commit()

    def spent_slots(self):
        """The source's rows that can never come in, provided that the source only grows."""
        cdef Indices slots = self.source.rows().slots, spent = new_indices(0)
        cdef Py_ssize_t i
        for i in range(slots.size):
            if not self.is_inside(slots.items[i]) and not self.may_enter(slots.items[i]):
                push(spent, slots.items[i])
        return spent

    cdef int publish(self) except -1:
        cdef Indices entered = new_indices(self.affected.size), left = new_indices(self.affected.size)
        cdef Py_ssize_t i
        for i in range(self.affected.size):
            push(entered if self.is_inside(self.affected.items[i]) else left, self.affected.items[i])
        self.store.delete([slot_column(left)])
        self.store.upsert(self.source.select(entered).batch() + [slot_column(entered)])
        return 0

    cdef int cover(self) except -1:
        raise NotImplementedError

    cdef int drop(self, uint32_t slot) except -1:
        raise NotImplementedError

    cdef int take_in(self, Delta delta) except -1:
        raise NotImplementedError

    cdef int exchange(self) except -1:
        raise NotImplementedError

    cdef bint is_inside(self, uint32_t slot) noexcept:
        return False

    cdef bint may_enter(self, uint32_t slot) noexcept:
        return False


@cython.final
cdef class Top(Subset):
    """The first rows in an order that has no ties.

    The worst row inside and the best outside are on top of their heaps, to be exchanged. Ranks inside are complemented.
    A row whose rank is past the horizon is in neither: most rows are nowhere near the first. The others have a seat,
    by which the heaps and the order know them, so that those need no room for every slot.
    If the source `only_grows`, a row that is outside stays there, and is forgotten.
    """

    cdef list keys
    cdef Py_ssize_t limit
    cdef Order order
    cdef bint only_grows
    cdef uint64_t horizon
    cdef Indices far  # a bit for each slot
    cdef Indices seat_of, slot_at, free_seats  # seats count from 1
    cdef Py_ssize_t far_count, left_outside

    def __init__(
        self, Store source not None, list keys not None, list descending not None, Py_ssize_t limit, bint only_grows
    ):
        super().__init__(source)
        self.keys, self.limit, self.only_grows = keys, limit, only_grows
        self.order = Order([(<Expression?>key).blank(0) for key in keys], descending)
        self.inside, self.outside = Heaps(self.order, True), Heaps(self.order)
        self.inside.cover(1, 1)
        self.outside.cover(1, 1)
        self.horizon, self.far = UINT64_MAX, new_indices(0)
        self.seat_of, self.slot_at, self.free_seats = new_indices(0), index_range(0, 1), new_indices(0)

    cdef int cover(self) except -1:
        self.far.cover(self.source.extent // 32 + 1)
        return self.seat_of.cover(self.source.extent)

    cdef int take_in(self, Delta delta) except -1:
        return self.place(delta.added)

    cdef int place(self, Selection rows) except -1:
        cdef Keys keys = Keys(evaluate_all(self.keys, rows))
        cdef Column ranks = ranks_of(keys.columns[0], self.order.descending[0])
        cdef Py_ssize_t row, most_seats = min(self.slot_at.size + rows.size, self.source.extent + 1)
        cdef uint32_t slot, seat
        cdef uint64_t rank
        self.order.prepare(keys.columns, most_seats)
        self.inside.cover(1, most_seats)
        self.outside.cover(1, most_seats)
        for row in range(rows.size):
            slot, rank = rows.slots.items[row], ranks.cells.low[row]
            if rank > self.horizon:
                if not self.is_far(slot):
                    self.send_far(slot)
                continue
            if self.only_grows and self.is_hopeless(rank):
                continue
            self.set_far(slot, False)
            seat = self.seat_of.items[slot] or self.new_seat(slot)
            # Ties are settled by the keys, so a row's must change just before it is put in its place.
            self.order.copy_row(seat, keys, row)
            if self.inside.places.items[seat]:
                self.inside.put(0, seat, ~rank)
                push(self.affected, slot)
            else:
                self.outside.put(0, seat, rank)
        return 0

    cdef uint32_t new_seat(self, uint32_t slot) except 0:
        if not self.free_seats.size:
            push(self.free_seats, self.slot_at.size)
            push(self.slot_at, 0)
        self.free_seats.size -= 1
        cdef uint32_t seat = self.free_seats.items[self.free_seats.size]
        self.seat_of.items[slot], self.slot_at.items[seat] = seat, slot
        return seat

    cdef bint is_inside(self, uint32_t slot) noexcept:
        return self.inside.places.items[self.seat_of.items[slot]] != 0

    cdef bint is_hopeless(self, uint64_t rank) noexcept:
        return self.inside.heaps.size == self.limit and (not self.limit or rank > ~self.inside.heaps.entries[0].rank)

    cdef int exchange(self) except -1:
        cdef Entry best, worst
        while self.limit:
            if not self.outside.heaps.size and self.far_count and self.inside.heaps.size < self.limit:
                self.widen()
            if not self.outside.heaps.size:
                break
            best = self.outside.heaps.entries[0]
            if self.inside.heaps.size == self.limit:
                worst = self.inside.heaps.entries[0]
                if self.order.compare(best.row, worst.row) >= 0:
                    break
                self.cross(worst, self.inside, self.outside)
            self.cross(best, self.outside, self.inside)
        while self.only_grows and self.outside.heaps.size:
            self.drop(self.slot_at.items[self.outside.heaps.entries[self.outside.heaps.size - 1].row])
        # Rows of one rank stay together, so there may be no way to leave as few as are wanted.
        if self.outside.heaps.size > 2 * max(self.wanted_near(), self.left_outside):
            self.narrow()
        return 0

    cdef int cross(self, Entry entry, Heaps source, Heaps target) except -1:
        source.discard(0, entry.row)
        target.put(0, entry.row, ~entry.rank)
        return push(self.affected, self.slot_at.items[entry.row])

    cdef Py_ssize_t wanted_near(self) noexcept:
        return (self.far_count + self.outside.heaps.size) // ROWS_PER_NEAR_ROW + self.inside.heaps.size + 1

    cdef int narrow(self) except -1:
        cdef Indices slots = new_indices(self.outside.heaps.size)
        cdef Py_ssize_t i
        for i in range(self.outside.heaps.size):
            push(slots, self.slot_at.items[self.outside.heaps.entries[i].row])
        self.horizon, slots.size = self.rank_that_leaves(self.wanted_near(), slots), 0
        for i in range(self.outside.heaps.size):
            if self.outside.heaps.entries[i].rank > self.horizon:
                push(slots, self.slot_at.items[self.outside.heaps.entries[i].row])
        for i in reversed(range(slots.size)):
            self.send_far(slots.items[i])
        self.left_outside = self.outside.heaps.size
        return 0

    cdef int widen(self) except -1:
        cdef Indices slots = new_indices(self.far_count)
        cdef Py_ssize_t start
        cdef uint32_t slot
        for slot in range(self.source.extent):
            if self.is_far(slot):
                push(slots, slot)
        self.horizon, self.left_outside = self.rank_that_leaves(self.wanted_near(), slots), 0
        for start in range(0, slots.size, ROWS_PER_READ):
            self.place(self.source.select(slots.take(index_range(start, min(start + ROWS_PER_READ, slots.size)))))
        return 0

    cdef uint64_t rank_that_leaves(self, Py_ssize_t count, Indices slots) except? 0:
        """That of one of these rows, with about this many of them at or below it, going by a sample."""
        cdef Indices sample = new_indices(0)
        cdef Py_ssize_t i = 0, step = slots.size // SAMPLE_ROWS + 1
        while i < slots.size:
            push(sample, slots.items[i])
            i += step
        cdef Column ranks = ranks_of(evaluate_all(self.keys[:1], self.source.select(sample))[0], self.order.descending[0])
        return sorted([<uint64_t>ranks.cells.low[i] for i in range(ranks.size)])[min(count // step, ranks.size - 1)]

    cdef int drop(self, uint32_t slot) except -1:
        cdef uint32_t seat = self.seat_of.items[slot]
        self.set_far(slot, False)
        if not seat:
            return 0
        if self.inside.places.items[seat]:
            push(self.affected, slot)
        self.inside.discard(0, seat)
        self.outside.discard(0, seat)
        self.order.clear_row(seat)
        self.seat_of.items[slot] = 0
        return push(self.free_seats, seat)

    cdef int send_far(self, uint32_t slot) except -1:
        self.drop(slot)
        self.set_far(slot, True)
        return 0

    cdef inline bint is_far(self, uint32_t slot) noexcept:
        return self.far.items[slot >> 5] >> (slot & 31) & 1

    cdef inline void set_far(self, uint32_t slot, bint is_far) noexcept:
        if self.is_far(slot) != is_far:
            self.far.items[slot >> 5] ^= 1u << (slot & 31)
            self.far_count += 1 if is_far else -1


@cython.final
cdef class Window(Subset):
    """The rows whose time lies from `earliest` to `latest`, which only move forward.

    If it is `sticky`, a row keeps the time that it came with, however often it is updated.
    """

    cdef Expression time
    cdef bint sticky
    cdef int64_t earliest, latest

    def __init__(self, Store source not None, Expression time not None, bint sticky):
        super().__init__(source)
        self.time, self.sticky, self.earliest, self.latest = time, sticky, INT64_MIN, INT64_MIN
        self.inside, self.outside = Heaps(None), Heaps(None)

    def move_to(self, int64_t earliest, int64_t latest):
        """Takes effect with the next delta, even an empty one."""
        self.earliest, self.latest = max(self.earliest, earliest), max(self.latest, latest)

    def times(self):
        """For each row that is inside or may yet come in, its last column and the time that it goes by."""
        cdef Column last = self.source.columns[len(self.source.columns) - 1]
        cdef Heaps heaps
        cdef Entry entry
        cdef Py_ssize_t i
        found = []
        for heaps in (self.inside, self.outside):
            for i in range(heaps.heaps.size if heaps.count else 0):
                entry = heaps.heaps.entries[i]
                found.append((last.cells.low[entry.row], cell_of_rank(entry.rank, TIMESTAMP, False)))
        return found

    cdef int take_in(self, Delta delta) except -1:
        cdef Selection rows = delta.inserted() if self.sticky else delta.added
        cdef Column times = self.time.evaluate(rows), ranks = ranks_of(times, False)
        cdef Indices updated = delta.updated().slots if self.sticky else new_indices(0)
        cdef Py_ssize_t row
        for row in range(rows.size):
            self.drop(rows.slots.items[row])
            if state_at(&times.cells, row) == PRESENT and times.cells.low[row] >= self.earliest:
                self.outside.put(0, rows.slots.items[row], ranks.cells.low[row])
        for row in range(updated.size):
            if self.inside.places.items[updated.items[row]]:
                push(self.affected, updated.items[row])
        return 0

    cdef int exchange(self) except -1:
        while self.outside.heaps.size and cell_of_rank(self.outside.heaps.entries[0].rank, TIMESTAMP, False) <= self.latest:
            self.admit(self.outside.heaps.entries[0])
        while self.inside.heaps.size and cell_of_rank(self.inside.heaps.entries[0].rank, TIMESTAMP, False) < self.earliest:
            self.drop(self.inside.heaps.entries[0].row)
        return 0

    cdef int cover(self) except -1:
        self.inside.cover(1, self.source.extent)
        return self.outside.cover(1, self.source.extent)

    cdef int admit(self, Entry entry) except -1:
        self.outside.discard(0, entry.row)
        self.inside.put(0, entry.row, entry.rank)
        return push(self.affected, entry.row)

    cdef int drop(self, uint32_t slot) except -1:
        if self.is_inside(slot):
            push(self.affected, slot)
        self.inside.discard(0, slot)
        self.outside.discard(0, slot)
        return 0

    cdef bint is_inside(self, uint32_t slot) noexcept:
        return self.inside.places.items[slot] != 0

    cdef bint may_enter(self, uint32_t slot) noexcept:
        return self.outside.places.items[slot] != 0
