"""A query as a chain of operators over changes. A snapshot is the change from nothing."""

cimport cython
from libc.stdint cimport uint32_t

from tickplant.query.kernel.delta cimport new_delta, selection_of
from tickplant.query.kernel.expression cimport Expression, evaluate_all, rows_where
from tickplant.tuples.column cimport new_indices, push


cdef class Operator:
    """One that keeps state holds its output in `store`, where snapshots read it."""

    cdef Delta apply(self, Delta delta):
        raise NotImplementedError

    cdef Delta settle(self, Selection rows):
        """Takes in rows that will never be removed, and so need no slots."""
        raise NotImplementedError


@cython.final
cdef class Filter(Operator):
    cdef Expression condition

    def __init__(self, Expression condition not None):
        self.condition = condition

    cdef Delta apply(self, Delta delta):
        return new_delta(self.keep(delta.removed), self.keep(delta.added))

    cpdef Selection keep(self, Selection rows):
        return rows.take(rows_where(self.condition.evaluate(rows), True)) if rows.size else rows


@cython.final
cdef class Pipeline:
    """Takes in the source's rows a range of slots at a time, so that a new query does not stall a large table."""

    def __init__(self, Store source not None, list operators not None, list outputs not None, tuple key not None):
        cdef Operator operator
        self.source, self.operators, self.outputs = source, operators, outputs
        self.key_outputs = [outputs[index] for index in key]
        self.last_store, self.after_last_store = source, []
        for operator in operators:
            if operator.store is None:
                self.after_last_store.append(operator)
            else:
                self.last_store, self.after_last_store = operator.store, []
        self.is_filled, self.extent_seen = self.last_store is source, source.extent

    def narrow(self, find_candidates):
        """The function gives slots in rising order, outside which no row of the source then passes the first filter."""
        if self.last_store is self.source:
            self.find_candidates = find_candidates
        else:
            self.to_fill = find_candidates()

    def candidates(self):
        """The slots for `page` to read, or None for all of them."""
        return None if self.find_candidates is None else self.find_candidates()

    def fill(self, size_t slots):
        """Takes in this many more slots, and as many again as the source has gained, so that it always ends."""
        if self.to_fill is not None:
            run(self.operators, self.read(self.source, self.filled, self.filled + slots, self.to_fill))
            self.filled += slots
            if self.filled >= self.to_fill.size:
                self.is_filled, self.to_fill = True, None
        elif not self.is_filled:
            slots += self.source.extent - self.extent_seen
            run(self.operators, self.read(self.source, self.filled, self.filled + slots, None))
            self.filled, self.extent_seen = self.filled + slots, self.source.extent
            self.is_filled = self.filled >= self.source.extent

    cpdef tuple apply(self, Delta delta):
        """The keys that leave the result and the rows that are written to it. Either is None if there are none."""
        self.rows_visited += delta.added.size + delta.removed.size
        if self.to_fill is not None:
            run(self.operators, new_delta(self.not_to_come(delta.removed), self.not_to_come(delta.added)))
            return None, None
        if not self.is_filled:
            run(self.operators, delta.below(self.filled))
            return None, None
        return self.project(run(self.operators, delta))

    def settle(self, Selection rows not None):
        """Like `apply`, for rows that are in the result for good and that the source does not keep."""
        cdef Operator operator
        for index, operator in enumerate(self.operators):
            if operator.store is not None:
                return self.project(run(self.operators[index + 1:], operator.settle(rows)))
            rows = (<Filter?>operator).keep(rows)
        return None, evaluate_all(self.outputs, rows) if rows.size else None

    def resume(self, Operator first not None, Delta delta not None):
        """Like `apply`, for a change that one of the operators has made by itself."""
        return self.project(run(self.operators[self.operators.index(first) + 1:], delta))

    cdef tuple project(self, Delta delta):
        cdef Selection gone = delta.gone()
        return (
            evaluate_all(self.key_outputs, gone) if gone.size else None,
            evaluate_all(self.outputs, delta.added) if delta.added.size else None,
        )

    def page(self, size_t start, size_t stop, Indices candidates=None):
        """The result's rows in a range of the last store's slots, or of the candidates."""
        cdef Delta rows = self.read(self.last_store, start, stop, candidates)
        return evaluate_all(self.outputs, run(self.after_last_store, rows).added)

    cdef Delta read(self, Store store, Py_ssize_t start, Py_ssize_t stop, Indices candidates):
        """The change from nothing to some of a store's rows."""
        cdef Selection rows = store.rows(start, stop) if candidates is None else live_among(store, candidates, start, stop)
        if store is self.source:
            self.rows_visited += rows.size
        return new_delta(store.rows(0, 0), rows)

    cdef Selection not_to_come(self, Selection rows):
        """Leaves out the rows whose slots `fill` has yet to read."""
        cdef Indices picked = new_indices(rows.size)
        cdef Py_ssize_t row, low, high, middle
        cdef uint32_t slot
        for row in range(rows.size):
            slot, low, high = rows.slots.items[row], self.filled, self.to_fill.size
            while low < high:
                middle = (low + high) // 2
                if self.to_fill.items[middle] < slot:
                    low = middle + 1
                else:
                    high = middle
            if low == self.to_fill.size or self.to_fill.items[low] != slot:
                push(picked, row)
        return rows.take(picked)


def rows_that_pass(list columns not None, Filter filter not None):
    """Filters a batch that is in no store."""
    return filter.keep(selection_of(columns)).batch()


cdef Selection live_among(Store store, Indices slots, Py_ssize_t start, Py_ssize_t stop):
    cdef Indices live = new_indices(0)
    cdef Py_ssize_t i
    for i in range(max(start, 0), min(stop, slots.size)):
        if store.is_live(slots.items[i]):
            push(live, slots.items[i])
    return store.select(live)


cdef Delta run(list operators, Delta delta):
    for operator in operators:
        delta = (<Operator?>operator).apply(delta)
    return delta
