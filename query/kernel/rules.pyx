"""An upsert in which some fields are computed, from the row that comes and the row that was there."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t

from tickplant.query.kernel.delta cimport Selection, new_selection
from tickplant.query.kernel.expression cimport Expression
from tickplant.query.kernel.store cimport Store
from tickplant.tuples.column cimport (
    IS_NULL, OMITTED, Column, Indices, copy_cell, filled_column, index_range, new_indices, state_at,
)


@cython.final
cdef class Rule:
    """Its expression reads the store's columns as they become, and after those, the same columns as they were."""

    cdef readonly Py_ssize_t column
    cdef readonly tuple reads
    cdef Expression expression
    cdef public int64_t failures, last_failed_row
    cdef public str last_error

    def __init__(self, size_t column, Expression expression not None, tuple reads not None):
        self.column, self.expression, self.reads = column, expression, reads
        self.last_failed_row, self.last_error = -1, ""

    cdef Column evaluate(self, Selection rows, int64_t first_row):
        """A row on which it fails gets null. Halving finds those rows, so that the others are not affected."""
        cdef Column result
        try:
            return self.expression.evaluate(rows)
        except MemoryError:
            raise
        except Exception as error:
            if rows.size == 1:
                self.failures += 1
                if first_row + rows.slots.items[0] > self.last_failed_row:
                    self.last_failed_row, self.last_error = first_row + rows.slots.items[0], str(error)
                return filled_column(self.expression.kind, self.expression.scale, 1, IS_NULL)
        result = self.expression.blank(0)
        result.extend(self.evaluate(rows.take(index_range(0, rows.size // 2)), first_row))
        result.extend(self.evaluate(rows.take(index_range(rows.size // 2, rows.size)), first_row))
        return result


@cython.final
cdef class RuledWriter:
    """Writes a batch in rounds: first the keys that are new, and then each key's first update, its second, and so on.

    No key is twice in a round, so a round is computed a column at a time. Each list of rules is in the order to run.
    """

    cdef Store store
    cdef list on_insert, on_update, involved, not_of_key, read_new, read_old
    # By slot, all zero between batches.
    cdef Indices updates_seen

    def __init__(self, Store store not None, list on_insert not None, list on_update not None):
        cdef Py_ssize_t width = len(store.columns)
        self.store, self.on_insert, self.on_update, self.updates_seen = store, on_insert, on_update, new_indices(0)
        reads = {index for rule in on_insert + on_update for index in rule.reads}
        self.read_new = [index for index in reads if index < width]
        self.read_old = [index - width for index in reads if index >= width]
        written = {rule.column for rule in on_insert + on_update}
        if not all([0 <= index < 2 * width for index in reads]) or max(written, default=0) >= width:
            raise ValueError("a rule reads and writes its store's columns")
        self.involved = list({*self.read_new, *self.read_old, *written} - {*store.key})
        self.not_of_key = [index for index in range(width) if index not in store.key]

    def upsert(self, list columns not None, int64_t first_row):
        """Returns each row's slot."""
        cdef Store store = self.store
        cdef Column given
        cdef list others = list(columns)
        cdef Indices slots = store.reserve(columns)
        cdef Indices ends = new_indices(0), ordered = self.sort_into_rounds(slots, ends), rows
        cdef Py_ssize_t index, round_
        for index in self.involved:
            given = columns[index]
            others[index] = filled_column(given.kind, given.scale, given.size, OMITTED)
        store.write(slots, others)
        cdef uint32_t start = 0
        for round_ in range(ends.size):
            if ends.items[round_] > start:
                rows = ordered.take(index_range(start, ends.items[round_]))
                self.write(round_ > 0, self.involved, columns, rows, slots.take(rows), first_row)
            start = ends.items[round_]
        return slots

    def upsert_singly(self, list columns not None, int64_t first_row, after_each):
        """For when a row may push others out. Calls `after_each` with the row's place in the batch, and its slot."""
        cdef Store store = self.store
        cdef Indices slots = store.reserve(columns), row, slot
        cdef Py_ssize_t i, index
        cdef bint is_new
        for index in self.not_of_key:
            (<Column>store.columns[index]).allow_nulls()
        for i in range(slots.size):
            row, slot = index_range(i, i + 1), index_range(slots.items[i], slots.items[i] + 1)
            is_new = store.set_live(slots.items[i], True)
            if is_new:
                for index in self.not_of_key:
                    (<Column>store.columns[index]).set_state(slots.items[i], IS_NULL)
            self.write(not is_new, self.not_of_key, columns, row, slot, first_row)
            after_each(i, slot)

    def stored(self, size_t column, Indices slots not None):
        """A column of the rows that have just been written."""
        return (<Column>self.store.columns[column]).take(slots)

    cdef Indices sort_into_rounds(self, Indices slots, Indices ends):
        """The batch's rows, round by round. Fills `ends` with where each round ends."""
        cdef Indices rounds = new_indices(slots.size), ordered = new_indices(slots.size)
        cdef Py_ssize_t i
        cdef uint32_t total = 0
        self.updates_seen.cover(self.store.extent)
        cdef uint32_t* seen = self.updates_seen.items
        for i in range(slots.size):
            if not self.store.is_live(slots.items[i]):
                seen[slots.items[i]] = <uint32_t>-1
        for i in range(slots.size):
            seen[slots.items[i]] += 1
            rounds.items[i] = seen[slots.items[i]]
            ends.cover(rounds.items[i] + 1)
            ends.items[rounds.items[i]] += 1
        for i in range(ends.size):
            ends.items[i], total = total, total + ends.items[i]
        for i in range(slots.size):
            seen[slots.items[i]] = 0
            ordered.items[ends.items[rounds.items[i]]] = i
            ends.items[rounds.items[i]] += 1
        ordered.size = slots.size
        return ordered

    cdef int write(
        self, bint is_update, list copied, list columns, Indices rows, Indices slots, int64_t first_row
    ) except -1:
        """Upserts the `copied` columns of these rows, and then runs the rules."""
        cdef list stored = self.store.columns
        cdef Py_ssize_t i, index, width = len(stored)
        cdef list inputs = [None] * (2 * width)
        cdef uint8_t keep_from = IS_NULL if self.store.null_keeps_value else OMITTED
        cdef Column source, target
        cdef Rule rule
        for index in self.read_old:
            inputs[width + index] = (<Column>stored[index]).take(slots)
        for index in copied:
            source, target = columns[index], stored[index]
            for i in range(rows.size):
                if state_at(&source.cells, rows.items[i]) < keep_from:
                    copy_cell(&target.cells, slots.items[i], &source.cells, rows.items[i])
        for index in self.read_new:
            inputs[index] = (<Column>stored[index]).take(slots)
        # In place of slots it carries the rows' places in the batch, by which a failure is reported.
        cdef Selection selection = new_selection(inputs, None, rows)
        for rule in self.on_update if is_update else self.on_insert:
            inputs[rule.column] = source = rule.evaluate(selection, first_row)
            (<Column>stored[rule.column]).scatter(slots, source)
        return 0
