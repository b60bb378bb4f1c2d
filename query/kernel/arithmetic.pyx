"""Arithmetic, comparisons and casts. Integers and decimals are exact, and overflow ends the query."""

from libc.math cimport fabs, fmod, isfinite, trunc
from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, int64_t

from tickplant.query.kernel.delta cimport Selection
from tickplant.query.kernel.expression cimport Expression, inherit_nulls
from tickplant.tuples.column cimport (
    DECIMAL, DOUBLE, INT, IS_NULL, PRESENT, WIDE_DECIMAL, Column, double_at, power_of_ten, set_wide, state_at, wide_at,
)
from tickplant.tuples.text cimport compare_texts

from tickplant.tuples import types
from tickplant.tuples.errors import QueryError

cdef extern from *:
    bint add_overflows "__builtin_add_overflow" (int128 a, int128 b, int128* result) noexcept
    bint subtract_overflows "__builtin_sub_overflow" (int128 a, int128 b, int128* result) noexcept
    bint multiply_overflows "__builtin_mul_overflow" (int128 a, int128 b, int128* result) noexcept

cdef int128 DECIMAL_LIMIT = power_of_ten(18), WIDE_LIMIT = power_of_ten(38)
cdef int64_t EXACT_IN_A_DOUBLE = 1LL << 53

cdef enum:
    LESS = 1
    EQUAL = 2
    GREATER = 4
    UNORDERED = 8

OUTCOMES = {"<": LESS, "<=": LESS | EQUAL, "=": EQUAL, ">=": GREATER | EQUAL, ">": GREATER, "!=": 15 ^ EQUAL}


cdef int check_range(int128 value, int kind, str what) except -1:
    cdef bint fits
    if kind == WIDE_DECIMAL:
        fits = -WIDE_LIMIT < value < WIDE_LIMIT
    elif kind == DECIMAL:
        fits = -DECIMAL_LIMIT < value < DECIMAL_LIMIT
    elif kind == INT:
        fits = INT32_MIN <= value <= INT32_MAX
    else:
        fits = INT64_MIN <= value <= INT64_MAX
    if not fits:
        raise QueryError(f"overflow in {what}; cast to double, as in double(x), if an approximate result will do")
    return 0


cdef double quotient(int128 value, int scale, long long count) noexcept:
    """A decimal, divided by a count. One division of exact operands is rounded correctly."""
    if -EXACT_IN_A_DOUBLE <= value <= EXACT_IN_A_DOUBLE and scale < 16 and power_of_ten(scale) * count <= EXACT_IN_A_DOUBLE:
        return <double><int64_t>value / <double><int64_t>(power_of_ten(scale) * count)
    return <double>(<long double>value / (<long double>power_of_ten(scale) * count))


cdef class Arithmetic(Expression):
    """One of + - * / %. Dividing by zero gives null. Only doubles are divided with /."""

    cdef Expression left, right
    cdef char operator
    cdef str what

    def __init__(self, type_, str operator, Expression left not None, Expression right not None):
        super().__init__(type_)
        self.operator, self.left, self.right, self.what = ord(operator), left, right, f"'{operator}' on {type_}"

    cdef Column evaluate(self, Selection rows):
        cdef Column left = self.left.evaluate(rows), right = self.right.evaluate(rows), result = self.blank(rows.size)
        if self.kind == DOUBLE:
            self.on_doubles(<double*>left.cells.low, <double*>right.cells.low, result)
        else:
            self.on_integers(left, right, result)
        inherit_nulls(result, left)
        inherit_nulls(result, right)
        return result

    cdef int on_doubles(self, const double* left, const double* right, Column result) except -1:
        cdef double* out = <double*>result.cells.low
        cdef Py_ssize_t row
        if self.operator == b"+":
            for row in range(result.size):
                out[row] = left[row] + right[row]
        elif self.operator == b"-":
            for row in range(result.size):
                out[row] = left[row] - right[row]
        elif self.operator == b"*":
            for row in range(result.size):
                out[row] = left[row] * right[row]
        else:
            for row in range(result.size):
                if right[row] == 0:
                    result.set_state(row, IS_NULL)
                else:
                    out[row] = left[row] / right[row] if self.operator == b"/" else fmod(left[row], right[row])
        return 0

    cdef int on_integers(self, Column left, Column right, Column result) except -1:
        cdef int128 a, b, value = 0
        cdef bint overflowed = False
        cdef Py_ssize_t row
        for row in range(result.size):
            if state_at(&left.cells, row) != PRESENT or state_at(&right.cells, row) != PRESENT:
                continue
            a, b = wide_at(&left.cells, row), wide_at(&right.cells, row)
            if self.operator == b"+":
                overflowed = add_overflows(a, b, &value)
            elif self.operator == b"-":
                overflowed = subtract_overflows(a, b, &value)
            elif self.operator == b"*":
                overflowed = multiply_overflows(a, b, &value)
            elif b == 0:
                result.set_state(row, IS_NULL)
                continue
            else:
                value = a % b
            check_range(WIDE_LIMIT if overflowed else value, self.kind, self.what)
            set_wide(&result.cells, row, value)
        return 0


cdef class Magnitude(Expression):
    cdef Expression operand

    def __init__(self, Expression operand not None):
        super().__init__(operand.type)
        self.operand = operand

    cdef Column evaluate(self, Selection rows):
        cdef Column operand = self.operand.evaluate(rows), result = self.blank(rows.size)
        cdef Py_ssize_t row
        cdef int128 value
        for row in range(rows.size):
            if self.kind == DOUBLE:
                (<double*>result.cells.low)[row] = fabs(double_at(&operand.cells, row))
            else:
                value = wide_at(&operand.cells, row)
                value = -value if value < 0 else value
                check_range(value, self.kind, "abs()")
                set_wide(&result.cells, row, value)
        inherit_nulls(result, operand)
        return result


cdef class Comparison(Expression):
    """NaN is unequal to everything, and neither less nor greater, so it never passes for a price."""

    cdef Expression left, right
    cdef int accepted

    def __init__(self, str operator, Expression left not None, Expression right not None):
        super().__init__(types.BOOL)
        self.accepted, self.left, self.right = OUTCOMES[operator], left, right

    cdef Column evaluate(self, Selection rows):
        cdef Column left = self.left.evaluate(rows), right = self.right.evaluate(rows), result = self.blank(rows.size)
        cdef int64_t* out = result.cells.low
        cdef int accepted = self.accepted
        cdef bint ordering = accepted != EQUAL and not accepted & UNORDERED
        cdef Py_ssize_t row
        cdef double x, y
        cdef int128 a, b
        if left.kind == DOUBLE:
            for row in range(rows.size):
                x, y = double_at(&left.cells, row), double_at(&right.cells, row)
                out[row] = accepted >> (3 - 3 * (x < y) - 2 * (x == y) - (x > y)) & 1
        elif left.cells.is_text and ordering:
            for row in range(rows.size):
                out[row] = accepted >> (1 + compare_texts(left.cells.low[row], right.cells.low[row])) & 1
        else:
            for row in range(rows.size):
                a, b = wide_at(&left.cells, row), wide_at(&right.cells, row)
                out[row] = accepted >> ((a >= b) + (a > b)) & 1
        inherit_nulls(result, left)
        inherit_nulls(result, right)
        return result


cdef class Cast(Expression):
    """Between numbers, bools and timestamps, cutting toward zero. Doubles are not cast to decimals."""

    cdef Expression operand
    cdef str what

    def __init__(self, type_, Expression operand not None):
        super().__init__(type_)
        self.operand, self.what = operand, f"a cast to {type_}"

    cdef Column evaluate(self, Selection rows):
        cdef Column operand = self.operand.evaluate(rows), result = self.blank(rows.size)
        cdef Py_ssize_t row
        cdef int128 value
        cdef double number
        for row in range(rows.size):
            if self.kind == DOUBLE:
                (<double*>result.cells.low)[row] = quotient(wide_at(&operand.cells, row), operand.scale, 1)
                continue
            if operand.kind == DOUBLE:
                number = double_at(&operand.cells, row)
                if not isfinite(number):
                    result.set_state(row, IS_NULL)
                    continue
                value = <int128>trunc(number) if fabs(number) < 1e38 else WIDE_LIMIT
            elif self.scale < operand.scale:
                value = wide_at(&operand.cells, row) // power_of_ten(operand.scale - self.scale)
            elif multiply_overflows(wide_at(&operand.cells, row), power_of_ten(self.scale - operand.scale), &value):
                value = WIDE_LIMIT
            check_range(value, self.kind, self.what)
            set_wide(&result.cells, row, value)
        inherit_nulls(result, operand)
        return result
