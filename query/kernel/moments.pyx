"""vwap and stdev, from exact sums of products. They round once, when they are read."""

cimport cython
from libc.math cimport INFINITY, NAN, ldexp, sqrt
from libc.stdint cimport int64_t, uint32_t, uint64_t

from tickplant.query.kernel.delta cimport Selection
from tickplant.query.kernel.exact cimport ExactSums
from tickplant.query.kernel.expression cimport Expression
from tickplant.query.kernel.sums cimport Count
from tickplant.tuples.column cimport DOUBLE, IS_NULL, PRESENT, Column, Indices, new_column, state_at, uint128

from tickplant.tuples import types

# A cell as `sign * magnitude << shift` units. A double's unit is 2**-1074, and a decimal's is its last place.
cdef struct Factor:
    uint64_t magnitude
    int shift
    int sign


cdef inline bint split(Column column, Py_ssize_t row, Factor* factor) noexcept:
    """False for NaN and the infinities."""
    cdef int64_t bits = column.cells.low[row]
    cdef int exponent = bits >> 52 & 0x7FF
    factor.sign = -1 if bits < 0 else 1
    if column.kind != DOUBLE:
        factor.magnitude, factor.shift = -<uint64_t>bits if bits < 0 else bits, 0
        return True
    factor.magnitude = bits & ((1ULL << 52) - 1) | (1ULL << 52 if exponent else 0)
    factor.shift = max(exponent - 1, 0)
    return exponent != 0x7FF


cdef class Moments(Count):
    """The count of the rows that have a value and a weight, the sum of their products, and the sum of the weights."""

    cdef Expression weight
    cdef ExactSums products, weights
    # A value is its number of units, divided by `unit << unit_bits`.
    cdef object unit
    cdef int unit_bits

    def __init__(self, Expression operand not None, Expression weight not None):
        super().__init__(operand)
        self.type, self.weight, self.products, self.weights = types.DOUBLE, weight, ExactSums(), ExactSums()
        self.exact_sums += [self.products, self.weights]
        self.unit, self.unit_bits = 10 ** operand.type.scale, 1074 if operand.kind == DOUBLE else 0

    cdef int take_in(self, Selection rows, Indices groups, int sign) except -1:
        cdef Column values = self.operand.evaluate(rows)
        cdef Column weights = values if self.weight is self.operand else self.weight.evaluate(rows)
        cdef Factor value, weight
        cdef Py_ssize_t row
        cdef uint32_t group
        for row in range(rows.size):
            if state_at(&values.cells, row) != PRESENT or state_at(&weights.cells, row) != PRESENT:
                continue
            group = groups.items[row]
            self.counts.cells.low[group] += sign
            if split(values, row, &value) and split(weights, row, &weight):
                self.weights.add_shifted(group, weight.magnitude, weight.shift, sign * weight.sign)
                self.products.add_shifted(
                    group, <uint128>value.magnitude * weight.magnitude, value.shift + weight.shift,
                    sign * value.sign * weight.sign,
                )
            else:
                self.products.add_undefined(group, sign)
        return 0

    cdef Column result(self, Indices groups):
        cdef Column result = new_column(DOUBLE, 0, groups.size)
        cdef Py_ssize_t i
        cdef uint32_t group
        for i in range(groups.size):
            group = groups.items[i]
            if self.counts.cells.low[group] == 0:
                self.products.reset(group)
                self.weights.reset(group)
            value = self.combine(self.counts.cells.low[group], self.products.whole(group), self.weights.whole(group))
            if value is None:
                result.set_state(i, IS_NULL)
            else:
                (<double*>result.cells.low)[i] = value
        return result

    cdef object combine(self, count, tuple products, tuple weights):
        raise NotImplementedError


@cython.final
cdef class WeightedMean(Moments):
    cdef object combine(self, count, tuple products, tuple weights):
        if products is None:
            return NAN
        if not weights[0]:
            return None
        above, below, shift = products[0], weights[0] * self.unit, products[1] - weights[1] - self.unit_bits
        try:
            return (above << max(shift, 0)) / (below << max(-shift, 0))
        except OverflowError:
            return INFINITY if (above > 0) == (below > 0) else -INFINITY


@cython.final
cdef class Deviation(Moments):
    """The standard deviation of a sample. Each value is its own weight."""

    def __init__(self, Expression operand not None):
        super().__init__(operand, operand)

    cdef object combine(self, count, tuple squares, tuple values):
        if count < 2:
            return None
        if squares is None:
            return NAN
        shift = min(squares[1], 2 * values[1])
        above = (count * squares[0] << squares[1] - shift) - (values[0] * values[0] << 2 * values[1] - shift)
        below = count * (count - 1) * self.unit * self.unit
        # The variance may be too large or too small for a double, though its root is not.
        excess = (above.bit_length() - below.bit_length()) & ~1
        root = sqrt((above << max(-excess, 0)) / (below << max(excess, 0)))
        return ldexp(root, (shift + excess) // 2 - self.unit_bits)
