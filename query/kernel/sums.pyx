"""count, sum and avg. Each is exact, so it does not depend on the order in which rows came and went."""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint32_t, uint64_t

from tickplant.query.kernel.arithmetic cimport check_range, quotient
from tickplant.query.kernel.exact cimport ExactSums
from tickplant.query.kernel.grouping cimport Movement, check_saved, overwrite, take_all
from tickplant.tuples.column cimport (
    BLOB, DOUBLE, IS_NULL, LONG, PRESENT, WIDE_DECIMAL,
    Cells, Column, Indices, int128, new_column, power_of_ten, set_wide, uint128, wide_at,
)

from tickplant.tuples import types


cdef class Count(Accumulator):
    """Counts the values that are not null, or with no operand the rows."""

    def __init__(self, Expression operand):
        self.type, self.operand, self.counts = types.LONG, operand, new_column(LONG, 0, 0)
        self.state, self.exact_sums = [self.counts], []

    cdef int apply(self, Movement movement) except -1:
        self.cover(movement.group_extent)
        self.take_in(movement.removed, movement.removed_groups, -1)
        return self.take_in(movement.added, movement.added_groups, 1)

    cdef int settle(self, Selection rows, Indices groups, Py_ssize_t group_extent) except -1:
        self.cover(group_extent)
        return self.take_in(rows, groups, 1)

    cdef int take_in(self, Selection rows, Indices groups, int sign) except -1:
        cdef Column values = None if self.operand is None else self.operand.evaluate(rows)
        cdef int64_t* counts = self.counts.cells.low
        cdef Py_ssize_t row
        if values is None or not values.cells.states:
            for row in range(rows.size):
                counts[groups.items[row]] += sign
        else:
            for row in range(rows.size):
                counts[groups.items[row]] += sign * (values.cells.states[row] == PRESENT)
        return self.add(values, groups, sign)

    cdef int cover(self, Py_ssize_t groups) except -1:
        for column in self.state:
            (<Column>column).cover(groups)
        for sums in self.exact_sums:
            (<ExactSums>sums).cover(groups)
        return 0

    cdef int add(self, Column values, Indices groups, int sign) except -1:
        return 0

    cdef Column result(self, Indices groups):
        return self.counts.take(groups)

    cdef list save(self, Indices groups):
        return take_all(self.state, groups) + [(<ExactSums>sums).save(groups) for sums in self.exact_sums]

    cdef int load(self, Indices groups, list saved) except -1:
        check_saved(saved, self.state + [new_column(BLOB, 0, 0)] * len(self.exact_sums), groups.size)
        for sums, column in zip(self.exact_sums, saved[len(self.state):]):
            (<ExactSums>sums).load(groups, column)
        return overwrite(self.state, groups, saved[:len(self.state)])


@cython.final
cdef class IntegerSum(Count):
    """Of integers or decimals; a result type of double makes it their mean.

    The low and high words of the values are summed apart, so only a final result can overflow.
    """

    cdef Column lows, highs
    cdef int kind

    def __init__(self, type_, Expression operand not None):
        super().__init__(operand)
        self.type, self.kind = type_, type_.kind
        self.lows = new_column(WIDE_DECIMAL, 0, 0)
        self.highs = new_column(WIDE_DECIMAL, 0, 0) if operand.kind == WIDE_DECIMAL else None
        self.state += [self.lows] if self.highs is None else [self.lows, self.highs]

    cdef int add(self, Column values, Indices groups, int sign) except -1:
        cdef Py_ssize_t row
        cdef uint32_t group
        cdef int128 low
        cdef Cells given = values.cells, lows = self.lows.cells
        cdef const uint32_t* items = groups.items
        for row in range(values.size):
            group, low = items[row], given.low[row]
            if given.high:
                low = <uint64_t>given.low[row]
                set_wide(&self.highs.cells, group, wide_at(&self.highs.cells, group) + sign * <int128>given.high[row])
            set_wide(&lows, group, wide_at(&lows, group) + (low if sign > 0 else -low))
        return 0

    cdef Column result(self, Indices groups):
        cdef Column result = new_column(self.kind, 0 if self.kind == DOUBLE else self.operand.scale, groups.size)
        cdef Py_ssize_t i
        cdef int64_t count
        cdef int128 total, high
        for i in range(groups.size):
            count, total = self.counts.cells.low[groups.items[i]], wide_at(&self.lows.cells, groups.items[i])
            if self.highs is not None:
                high = wide_at(&self.highs.cells, groups.items[i]) + (total >> 64)
                check_range(0 if INT64_MIN <= high <= INT64_MAX else power_of_ten(38), WIDE_DECIMAL, "sum()")
                total = <int128>(<uint128>high << 64 | <uint64_t>total)
            if count == 0:
                result.set_state(i, IS_NULL)
            elif self.kind == DOUBLE:
                (<double*>result.cells.low)[i] = quotient(total, self.operand.scale, count)
            else:
                check_range(total, self.kind, "sum()")
                set_wide(&result.cells, i, total)
        return result


@cython.final
cdef class DoubleSum(Count):
    cdef ExactSums sums
    cdef bint mean

    def __init__(self, Expression operand not None, bint mean):
        super().__init__(operand)
        self.type, self.sums, self.mean = types.DOUBLE, ExactSums(), mean
        self.exact_sums.append(self.sums)

    cdef int add(self, Column values, Indices groups, int sign) except -1:
        cdef Py_ssize_t row
        for row in range(values.size):
            self.sums.add(groups.items[row], values.cells.low[row], sign)
        return 0

    cdef Column result(self, Indices groups):
        cdef Column result = new_column(DOUBLE, 0, groups.size)
        cdef Py_ssize_t i
        cdef int64_t count
        for i in range(groups.size):
            count = self.counts.cells.low[groups.items[i]]
            if count == 0:
                self.sums.reset(groups.items[i])
                result.set_state(i, IS_NULL)
            else:
                (<double*>result.cells.low)[i] = self.sums.rounded(groups.items[i]) / (count if self.mean else 1)
        return result
