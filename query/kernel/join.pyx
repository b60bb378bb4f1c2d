"""Gives each row on the left at most one row from the right: of those with its keys, the last up to its time.

A lookup join is the case in which all times are zero, and the keys single out a row.
"""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint32_t

from tickplant.query.kernel.delta cimport Delta, Selection
from tickplant.query.kernel.expression cimport Expression, evaluate_all
from tickplant.query.kernel.keys cimport Keys, has_null
from tickplant.query.kernel.store cimport Store
from tickplant.query.kernel.timelines cimport Timelines
from tickplant.tuples.column cimport IS_NULL, Column, Indices, filled_column, int128, new_indices, push


cdef inline int64_t clamp(int128 time) noexcept:
    return INT64_MAX if time > INT64_MAX else INT64_MIN if time < INT64_MIN else <int64_t>time


@cython.final
cdef class Side:
    """A row with a null key or time is in no line, and so matches nothing."""

    cdef readonly Store store
    cdef list keys
    cdef Expression time, sequence
    cdef Timelines lines

    def __init__(self, Store store not None, list keys not None, Expression time not None, Expression sequence not None):
        self.store, self.keys, self.time, self.sequence, self.lines = store, keys, time, sequence, Timelines()


@cython.final
cdef class Join:
    """Its rows are the left's, in the left's slots, followed by the right's columns.

    A match is from `least_age` to `greatest_age` nanoseconds older than the row on the left.
    """

    cdef readonly Store store
    cdef Side left, right
    cdef int64_t least_age
    cdef int128 greatest_age
    cdef bint keeps_unmatched
    cdef Store lines  # a slot for each set of keys in use
    cdef Indices is_affected

    def __init__(self, Side left not None, Side right not None, int64_t least_age, greatest_age, bint keeps_unmatched):
        self.left, self.right, self.least_age, self.keeps_unmatched = left, right, least_age, keeps_unmatched
        self.greatest_age = <int128>1 << 65 if greatest_age is None else <int64_t>greatest_age
        self.store = Store(left.store.types + right.store.types, ())
        self.lines = Store([key.type for key in left.keys], tuple(range(len(left.keys))))
        self.is_affected = new_indices(0)

    def apply(self, Delta left not None, Delta right not None):
        cdef Indices affected = new_indices(0)
        self.store.borrow_slots(self.left.store.extent)
        self.store.remove(left.removed.slots)
        self.take_out(self.left, left.removed.slots)
        self.find_served(right.removed.slots, affected)
        self.take_out(self.right, right.removed.slots)
        self.put_in(self.right, right.added)
        self.find_served(right.added.slots, affected)
        self.put_in(self.left, left.added)
        self.release_empty_lines()
        self.write(self.distinct(affected, left.added.slots))
        return self.store.commit(True)

    def final_rows(self, int64_t right_from):
        """The left's slots and the rows made of them that nothing on the right from this time on could change."""
        cdef Indices slots = self.left.store.rows().slots, final = new_indices(0), joined = new_indices(0)
        cdef Timelines lines = self.left.lines
        cdef Py_ssize_t i
        for i in range(slots.size):
            if not lines.line_of.items[slots.items[i]] or lines.nodes[slots.items[i]].time < right_from:
                push(final, slots.items[i])
                if self.store.is_live(slots.items[i]):
                    push(joined, slots.items[i])
        return final, self.store.select(joined).batch()

    def spent_slots(self, int64_t left_from):
        """The right's slots that no row on the left from this time on could match."""
        cdef Indices slots = self.right.store.rows().slots, spent = new_indices(0)
        cdef Py_ssize_t i
        for i in range(slots.size):
            if not self.right.lines.line_of.items[slots.items[i]] or self.served_until(slots.items[i]) < left_from:
                push(spent, slots.items[i])
        return spent

    cdef int take_out(self, Side side, Indices slots) except -1:
        cdef Indices lines = new_indices(slots.size)
        cdef Py_ssize_t i
        for i in range(slots.size):
            if side.lines.line_of.items[slots.items[i]]:
                push(lines, side.lines.line_of.items[slots.items[i]] - 1)
                side.lines.remove(slots.items[i])
        return self.lines.touch(lines)

    cdef int put_in(self, Side side, Selection rows) except -1:
        cdef list keys = evaluate_all(side.keys, rows)
        cdef Column times = side.time.evaluate(rows), sequences = side.sequence.evaluate(rows)
        cdef Keys needed = Keys([*keys, times])
        cdef Indices lines = self.lines.locate(keys)
        cdef Py_ssize_t row
        self.lines.touch(lines)
        self.left.lines.cover(self.lines.extent, self.left.store.extent)
        self.right.lines.cover(self.lines.extent, self.right.store.extent)
        for row in range(rows.size):
            if not has_null(needed, row):
                side.lines.insert(lines.items[row], rows.slots.items[row], times.cells.low[row], sequences.cells.low[row])
        return 0

    cdef int release_empty_lines(self) except -1:
        cdef Py_ssize_t i
        cdef uint32_t line
        for i in range(self.lines.touched.size):
            line = self.lines.touched.items[i]
            self.lines.set_live(line, self.left.lines.roots.items[line] | self.right.lines.roots.items[line] != 0)
        self.lines.commit()
        return 0

    cdef int128 served_until(self, uint32_t slot) noexcept:
        """The latest time on the left that this row on the right is the match for."""
        cdef Timelines lines = self.right.lines
        cdef Py_ssize_t successor = lines.next_after(slot)
        cdef int128 until = lines.nodes[slot].time + self.greatest_age
        return until if successor < 0 else min(until, <int128>lines.nodes[successor].time + self.least_age - 1)

    cdef int find_served(self, Indices slots, Indices found) except -1:
        cdef Timelines left = self.left.lines, right = self.right.lines
        cdef Py_ssize_t i
        cdef uint32_t slot, root
        cdef int128 first, last
        for i in range(slots.size):
            slot = slots.items[i]
            root = left.roots.items[right.line_of.items[slot] - 1] if right.line_of.items[slot] else 0
            if root:
                first, last = <int128>right.nodes[slot].time + self.least_age, self.served_until(slot)
                if first <= last:
                    left.collect(root, clamp(first), clamp(last), found)
        return 0

    cdef Indices distinct(self, Indices served, Indices added):
        cdef Indices slots = new_indices(served.size + added.size)
        cdef Py_ssize_t i
        self.is_affected.cover(self.left.store.extent)
        for i in range(served.size):
            if not self.is_affected.items[served.items[i]]:
                self.is_affected.items[served.items[i]] = True
                push(slots, served.items[i])
        for i in range(slots.size):
            self.is_affected.items[slots.items[i]] = False
        for i in range(added.size):
            push(slots, added.items[i])
        return slots

    cdef Py_ssize_t match(self, uint32_t slot) noexcept:
        cdef Timelines left = self.left.lines, right = self.right.lines
        if not left.line_of.items[slot] or <int128>left.nodes[slot].time - self.least_age < INT64_MIN:
            return -1
        cdef Py_ssize_t found = right.last_until(left.line_of.items[slot] - 1, left.nodes[slot].time - self.least_age)
        return -1 if found < 0 or left.nodes[slot].time > right.nodes[found].time + self.greatest_age else found

    cdef int write(self, Indices slots) except -1:
        cdef Indices kept = new_indices(slots.size), dropped = new_indices(0)
        cdef Indices matches = new_indices(slots.size), matched_rows = new_indices(slots.size)
        cdef Column column, padded
        cdef Py_ssize_t i, found
        for i in range(slots.size):
            found = self.match(slots.items[i])
            if found >= 0:
                push(matches, found)
                push(matched_rows, kept.size)
            push(kept if found >= 0 or self.keeps_unmatched else dropped, slots.items[i])
        cdef list columns = self.left.store.select(kept).batch()
        for column in self.right.store.select(matches).batch():
            padded = column
            if matches.size < kept.size:
                padded = filled_column(column.kind, column.scale, kept.size, IS_NULL)
                padded.scatter(matched_rows, column)
            columns.append(padded)
        self.store.remove(dropped)
        return self.store.write(kept, columns)
