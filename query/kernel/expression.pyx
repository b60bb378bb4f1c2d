"""Expressions, evaluated a column at a time: the leaves, three-valued logic, and choices.

The planner has checked the types, and has cast operands to a common one.
"""

from libc.stdint cimport int64_t

from tickplant.query.kernel.store cimport Store
from tickplant.tuples.column cimport IS_NULL, PRESENT, filled_column, index_range, new_column, new_indices, state_at

from tickplant.tuples import types


cdef class Expression:
    def __init__(self, type_):
        self.type, self.kind, self.scale = type_, type_.kind, type_.scale

    cdef Column evaluate(self, Selection rows):
        """The result may be shared, so the caller must not change it."""
        raise NotImplementedError

    cdef Column blank(self, Py_ssize_t size):
        return new_column(self.kind, self.scale, size)


cpdef list evaluate_all(list expressions, Selection rows):
    return [(<Expression?>expression).evaluate(rows) for expression in expressions]


cdef int inherit_nulls(Column result, Column operand) except -1:
    cdef Py_ssize_t row
    if operand.cells.states:
        for row in range(operand.size):
            if operand.cells.states[row] != PRESENT:
                result.set_state(row, IS_NULL)
    return 0


cdef Indices rows_where(Column condition, bint wanted):
    """The rows where it is true, or else those where it is false or null. A null's cell is zero."""
    cdef Indices rows = new_indices(condition.size)
    cdef Py_ssize_t row, count = 0
    for row in range(condition.size):
        rows.items[count] = row
        count += condition.cells.low[row] == wanted
    rows.size = count
    return rows


cdef class Reference(Expression):
    cdef readonly Py_ssize_t index

    def __init__(self, type_, size_t index):
        super().__init__(type_)
        self.index = index

    cdef Column evaluate(self, Selection rows):
        return rows.column(self.index)


cdef class Constant(Expression):
    cdef Column value

    def __init__(self, type_, Column value not None):
        super().__init__(type_)
        self.assign(value)

    def assign(self, Column value not None):
        """How the clock is set."""
        if value.size != 1 or value.kind != self.kind:
            raise TypeError("a constant is one cell of its type")
        self.value = value

    cdef Column evaluate(self, Selection rows):
        if rows.size == 1:
            return self.value
        cdef Indices zeros = new_indices(0)
        zeros.cover(rows.size)
        return self.value.take(zeros)


cdef class Junction(Expression):
    """AND, which one false operand decides, or OR, which one true operand decides."""

    cdef list operands
    cdef int64_t decisive

    def __init__(self, list operands not None, bint decisive):
        super().__init__(types.BOOL)
        self.operands, self.decisive = operands, decisive

    cdef Column evaluate(self, Selection rows):
        cdef Column operand, decided = self.blank(rows.size), result = self.blank(rows.size)
        cdef Py_ssize_t row
        for expression in self.operands:
            operand = (<Expression>expression).evaluate(rows)
            inherit_nulls(result, operand)
            for row in range(rows.size):
                decided.cells.low[row] |= (operand.cells.low[row] == self.decisive) & (state_at(&operand.cells, row) == 0)
        for row in range(rows.size):
            result.cells.low[row] = decided.cells.low[row] == self.decisive
        if result.cells.states:
            for row in range(rows.size):
                if decided.cells.low[row]:
                    result.cells.states[row] = PRESENT
                elif result.cells.states[row] != PRESENT:
                    result.cells.low[row] = 0
        return result


cdef class Not(Expression):
    cdef Expression operand

    def __init__(self, Expression operand not None):
        super().__init__(types.BOOL)
        self.operand = operand

    cdef Column evaluate(self, Selection rows):
        cdef Column operand = self.operand.evaluate(rows), result = self.blank(rows.size)
        cdef Py_ssize_t row
        for row in range(rows.size):
            result.cells.low[row] = not operand.cells.low[row]
        inherit_nulls(result, operand)
        return result


cdef class IsNull(Expression):
    cdef Expression operand

    def __init__(self, Expression operand not None):
        super().__init__(types.BOOL)
        self.operand = operand

    cdef Column evaluate(self, Selection rows):
        return null_flags(self.operand.evaluate(rows))


cdef Column null_flags(Column column):
    cdef Column flags = new_column(types.BOOL.kind, 0, column.size)
    cdef Py_ssize_t row
    for row in range(column.size if column.cells.states else 0):
        flags.cells.low[row] = column.cells.states[row] != PRESENT
    return flags


cdef class Member(Expression):
    """Whether the operand is one of some values, none of them null."""

    cdef Expression operand
    cdef Store values

    def __init__(self, Expression operand not None, Column values not None):
        super().__init__(types.BOOL)
        self.operand, self.values = operand, Store([operand.type], (0,))
        self.values.upsert([values])
        self.values.commit()

    cdef Column evaluate(self, Selection rows):
        cdef Column operand = self.operand.evaluate(rows), result = self.values.contains([operand])
        inherit_nulls(result, operand)
        return result


cdef class Case(Expression):
    """The value of the first branch whose condition holds, or, where it has no condition, that is not null.

    A branch sees only the rows that reach it, so a condition can guard against an overflow.
    """

    cdef list branches

    def __init__(self, type_, list branches not None):
        super().__init__(type_)
        self.branches = branches

    cdef Column evaluate(self, Selection rows):
        cdef Column result = filled_column(self.kind, self.scale, rows.size, IS_NULL), taken, values
        cdef Indices waiting = index_range(0, rows.size), chosen
        cdef Expression condition, value
        for condition, value in self.branches:
            if condition is None:
                values = value.evaluate(rows)
                result.scatter(waiting, values)
                chosen = rows_where(null_flags(values), True)
            else:
                taken = condition.evaluate(rows)
                chosen = rows_where(taken, True)
                result.scatter(waiting.take(chosen), value.evaluate(rows.take(chosen)))
                chosen = rows_where(taken, False)
            rows, waiting = rows.take(chosen), waiting.take(chosen)
        return result
