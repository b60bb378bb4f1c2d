"""Functions of each row: those of the C library on doubles, any Python function, a hash, the least or greatest."""

cimport cython
from libc cimport math
from libc.stdint cimport int64_t, uint8_t, uint64_t

from tickplant.query.kernel.delta cimport Selection
from tickplant.query.kernel.expression cimport Expression, evaluate_all, inherit_nulls
from tickplant.query.kernel.keys cimport Keys, has_null
from tickplant.query.kernel.ordering cimport Order
from tickplant.tuples.column cimport DOUBLE, IS_NULL, Column, double_at, filled_column, wide_at
from tickplant.tuples.text cimport text_data, text_size

from tickplant.tuples import limits, types
from tickplant.tuples.convert import from_values, to_values
from tickplant.tuples.errors import QueryError, RowError

ctypedef double (*Unary)(double) noexcept nogil

cdef Py_ssize_t MAX_TEXT = limits.MAX_COMPUTED_TEXT_BYTES, MAX_TEXT_PER_STEP = 256 * MAX_TEXT

UNARY_NAMES = ("sqrt", "exp", "ln", "log10", "log2", "floor", "ceil", "sin", "cos", "tan", "asin", "acos", "atan")
cdef extern from *:
    """
    #include <math.h>
    static double (*const UNARIES[])(double) = {sqrt, exp, log, log10, log2, floor, ceil, sin, cos, tan, asin, acos, atan};
    """
    Unary UNARIES[]


@cython.final
cdef class Maths(Expression):
    """One of UNARY_NAMES, or `pow` or `round` with two operands. All are doubles."""

    cdef list operands
    cdef Unary unary
    cdef bint is_power

    def __init__(self, str name, list operands not None):
        super().__init__(types.DOUBLE)
        self.operands, self.is_power = operands, name == "pow"
        self.unary = NULL if name in ("pow", "round") else UNARIES[<int>UNARY_NAMES.index(name)]

    cdef Column evaluate(self, Selection rows):
        cdef list operands = evaluate_all(self.operands, rows)
        cdef Column first = operands[0], last = operands[len(operands) - 1], result = self.blank(rows.size)
        cdef double* out = <double*>result.cells.low
        cdef double x, y
        cdef Py_ssize_t row
        for row in range(rows.size):
            x, y = double_at(&first.cells, row), double_at(&last.cells, row)
            out[row] = self.unary(x) if self.unary else math.pow(x, y) if self.is_power else rounded(x, y)
        inherit_nulls(result, first)
        inherit_nulls(result, last)
        return result


cdef double rounded(double value, double places) noexcept:
    cdef double scale = math.pow(10, math.fabs(places))
    if places < 0:
        return math.round(value / scale) * scale
    return math.round(value * scale) / scale if math.fabs(value * scale) < 2.0 ** 52 else value


@cython.final
cdef class Call(Expression):
    """Null if any operand is. The function refuses a value by raising ValueError."""

    cdef list operands
    cdef object function
    cdef str what

    def __init__(self, type_, function, list operands not None, str what):
        super().__init__(type_)
        self.function, self.operands, self.what = function, operands, what

    cdef Column evaluate(self, Selection rows):
        cdef list results = []
        cdef list columns = [
            to_values(column, operand.type) for column, operand in zip(evaluate_all(self.operands, rows), self.operands)
        ]
        cdef Py_ssize_t total_size = 0
        try:
            for arguments in zip(*columns):
                results.append(result := None if None in arguments else self.function(*arguments))
                if type(result) is str:
                    total_size += len(result)
                    if len(result) > MAX_TEXT or total_size > MAX_TEXT_PER_STEP:
                        raise ValueError("the text is too long")
            return from_values(results, types.Field("", self.type))
        except (ValueError, OverflowError, RowError) as error:
            raise QueryError(f"{self.what}: {getattr(error, 'reason', error)}") from None


@cython.final
cdef class Hash(Expression):
    """FNV-1a, mixed as in SplitMix64, less its lowest bit. Rules store these values, so they must never change."""

    cdef Expression operand

    def __init__(self, Expression operand not None):
        super().__init__(types.LONG)
        self.operand = operand

    cdef Column evaluate(self, Selection rows):
        cdef Column operand = self.operand.evaluate(rows), result = self.blank(rows.size)
        cdef int64_t[2] words
        cdef int64_t cell
        cdef double number
        cdef Py_ssize_t row
        for row in range(rows.size):
            cell = operand.cells.low[row]
            if operand.cells.is_text:
                result.cells.low[row] = hash_of(<const uint8_t*>text_data(cell), text_size(cell))
                continue
            words[0], words[1] = cell, <int64_t>(wide_at(&operand.cells, row) >> 64)
            if operand.kind == DOUBLE:
                number = double_at(&operand.cells, row)
                words[0], words[1] = 0x7FF8000000000000LL if number != number else 0 if number == 0 else cell, 0
            result.cells.low[row] = hash_of(<const uint8_t*>words, 16)
        inherit_nulls(result, operand)
        return result


cdef int64_t hash_of(const uint8_t* data, Py_ssize_t size) noexcept:
    cdef uint64_t state = 0xCBF29CE484222325ULL
    cdef Py_ssize_t at
    for at in range(size):
        state = (state ^ data[at]) * 0x100000001B3ULL
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9ULL
    state = (state ^ state >> 27) * 0x94D049BB133111EBULL
    return (state ^ state >> 31) >> 1


@cython.final
cdef class Choose(Expression):
    """The least or greatest of the operands that are not null."""

    cdef list operands
    cdef bint greatest

    def __init__(self, list operands not None, bint greatest):
        super().__init__(operands[0].type)
        self.operands, self.greatest = operands, greatest

    cdef Column evaluate(self, Selection rows):
        cdef Order best = Order([filled_column(self.kind, self.scale, rows.size, IS_NULL)], [self.greatest])
        cdef Keys other
        cdef Py_ssize_t row
        for column in evaluate_all(self.operands, rows):
            other = Keys([column])
            for row in range(rows.size):
                if not has_null(other, row) and best.compare_rows(best.keys, row, other, row) > 0:
                    best.copy_row(row, other, row)
        return best.keys.columns[0]
