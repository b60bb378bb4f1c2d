"""Rows held in slots, found by key. Tables, groups, backlogs and clients' copies of a result are all stores."""

cimport cython
from libc.stdint cimport uint32_t
from libc.stdlib cimport free
from libc.string cimport memset

from tickplant.query.kernel.delta cimport new_delta, new_selection
from tickplant.query.kernel.keys cimport Keys, find
from tickplant.tuples.column cimport (
    BOOL, IS_NULL, LONG, OMITTED,
    clear_cell, copy_cell, new_column, new_indices, push, reallocate, same_cell,
)

cdef enum:
    LIVE = 1
    TOUCHED = 2
    UNCHANGED = 4

cdef Py_ssize_t MAX_SLOTS = 1 << 31


@cython.final
cdef class Store:
    """Writes add up until `commit`, which gives their net effect. With no key, every row is a new row."""

    def __init__(self, types, tuple key, bint null_keeps_value=False):
        self.types, self.key, self.null_keeps_value = tuple(types), key, null_keeps_value
        self.columns = [new_column(type_.kind, type_.scale, 0) for type_ in self.types]
        if not self.columns or not all([0 <= index < len(self.columns) for index in key]):
            raise ValueError("a store has columns, and its key is among them")
        self.index = KeyIndex([self.columns[index] for index in key]) if key else None
        self.free_slots = new_indices(0)
        self.begin()
        self.no_change = new_delta(self.rows(), self.rows())

    def __dealloc__(self):
        free(self.flags)

    @property
    def bytes_held(self):
        cdef Column column
        cdef Py_ssize_t per_slot = 1
        for column in self.columns:
            per_slot += 8 + 8 * (column.cells.high != NULL) + (column.cells.states != NULL)
        return per_slot * self.capacity + (0 if self.index is None else 4 * (self.index.mask + 1))

    cpdef Indices upsert(self, list columns):
        """An omitted cell keeps the stored value. Returns each row's slot."""
        cdef Indices slots = slots_for(self, columns)
        self.write(slots, columns)
        return slots

    def reserve(self, list columns):
        """Each row's slot, for a caller that writes the rows itself."""
        cdef Indices slots = slots_for(self, columns)
        self.touch(slots)
        return slots

    def replace(self, list columns):
        """An upsert of rows as they were once stored, in which a null is always a null."""
        cdef bint null_keeps_value = self.null_keeps_value
        self.null_keeps_value = False
        try:
            return self.upsert(columns)
        finally:
            self.null_keeps_value = null_keeps_value

    cdef int write(self, Indices slots, list columns) except -1:
        cdef Indices fresh = new_indices(0)
        cdef Py_ssize_t i
        self.touch(slots)
        for i in range(slots.size):
            if self.set_live(slots.items[i], True):
                push(fresh, slots.items[i])
        for i in range(len(columns)):
            if self.before[i] is None:  # A key, which `locate` has written.
                continue
            if (<Column>columns[i]).cells.states:
                write_partial(self.columns[i], slots, fresh, columns[i], IS_NULL if self.null_keeps_value else OMITTED)
            else:
                (<Column>self.columns[i]).scatter(slots, columns[i])
        return 0

    cpdef int delete(self, list keys) except -1:
        """Takes the key's columns alone. A key that is not there is passed over."""
        if self.index is None:
            raise TypeError("the store has no key")
        cdef Py_ssize_t row, slot, count = check_batch(keys, self.index.stored.columns)
        cdef Keys probe = self.index.probe(keys)
        cdef Indices slots = new_indices(count)
        for row in range(count):
            slot = find(self.index, probe, row)
            if slot >= 0:
                push(slots, slot)
        return self.remove(slots)

    cpdef int remove(self, Indices slots) except -1:
        """A slot keeps its key until the commit, so that a key deleted and written again counts as updated."""
        cdef Indices live = new_indices(slots.size)
        cdef Py_ssize_t i
        for i in range(slots.size):
            if self.is_live(slots.items[i]):
                push(live, slots.items[i])
        self.touch(live)
        for i in range(live.size):
            self.set_live(live.items[i], False)
        return 0

    def clear(self):
        self.remove(self.rows().slots)

    cpdef Delta commit(self, bint skip_unchanged=False):
        if not self.touched.size:
            return self.no_change
        cdef Selection removed = new_selection(self.before, None, self.replaced)
        cdef Indices added = new_indices(self.touched.size), released = new_indices(0)
        cdef Py_ssize_t i
        cdef uint32_t slot
        removed.stored = self.columns
        if skip_unchanged and removed.size:
            removed = removed.take(mark_unchanged(self))
        cdef const uint32_t* touched = self.touched.items
        cdef uint32_t* added_slots = added.items
        cdef uint8_t* flags = self.flags
        cdef uint8_t flag
        cdef Py_ssize_t count = 0
        for i in range(self.touched.size):
            slot = added_slots[count] = touched[i]
            flag = flags[slot]
            count += flag & (LIVE | UNCHANGED) == LIVE
            flags[slot] = flag & LIVE
            if not flag & LIVE:
                push(released, slot)
        added.size = count
        cdef Delta delta = new_delta(removed, self.select(added))
        if released.size:
            # The removed rows' keys are read from their slots, and only now can those change.
            for index in self.key:
                self.before[index] = (<Column>self.columns[index]).take(self.replaced)
        else:
            delta.known_gone = self.no_change.removed
        for i in range(released.size):
            release_slot(self, released.items[i])
        self.begin()
        return delta

    cpdef Selection rows(self, Py_ssize_t start=0, Py_ssize_t stop=-1):
        """The rows in a range of slots."""
        start, stop = max(start, 0), self.extent if stop < 0 else min(stop, self.extent)
        cdef Indices slots = new_indices(max(stop - start, 0))
        cdef Py_ssize_t slot
        for slot in range(start, stop):
            slots.items[slots.size] = slot
            slots.size += self.flags[slot] & LIVE
        return self.select(slots)

    def everything(self):
        """The change from no rows to these."""
        return new_delta(self.rows(0, 0), self.rows())

    cdef Selection select(self, Indices slots):
        return new_selection(self.columns, slots, slots)

    cdef bint is_live(self, Py_ssize_t slot) noexcept:
        return slot < self.extent and self.flags[slot] & LIVE

    cdef Column contains(self, list keys):
        cdef Keys probe = self.index.probe(keys)
        cdef Column found = new_column(BOOL, 0, probe.hashes.size)
        cdef Py_ssize_t row
        for row in range(found.size):
            found.cells.low[row] = find(self.index, probe, row) >= 0
        return found

    cdef Indices locate(self, list keys):
        """A slot for each key, new if need be. The caller must touch them."""
        cdef Keys probe = self.index.probe(keys)
        cdef Indices slots = new_indices(probe.hashes.size)
        cdef Py_ssize_t row = self.index.find_run(probe, 0, slots.items)
        while row < probe.hashes.size:
            slots.items[row] = self.allocate()
            self.index.insert(probe, row, slots.items[row])
            row = self.index.find_run(probe, row + 1, slots.items)
        slots.size = probe.hashes.size
        return slots

    cdef int touch(self, Indices slots) except -1:
        """Comes before any write to these slots, and keeps a copy of the rows that they held at the last commit."""
        cdef Py_ssize_t i, start = self.replaced.size, touched = self.touched.size, replaced = start
        cdef uint32_t slot
        self.touched.reserve(touched + slots.size)
        self.replaced.reserve(replaced + slots.size)
        cdef const uint32_t* items = slots.items
        cdef uint32_t* touched_slots = self.touched.items
        cdef uint32_t* replaced_slots = self.replaced.items
        cdef uint8_t* flags = self.flags
        cdef uint8_t flag
        for i in range(slots.size):
            slot = items[i]
            flag = flags[slot]
            touched_slots[touched] = replaced_slots[replaced] = slot
            touched += not flag & TOUCHED
            replaced += flag == LIVE
            flags[slot] = flag | TOUCHED
        self.touched.size, self.replaced.size = touched, replaced
        if replaced > start:
            for i in range(len(self.columns)):
                if self.before[i] is not None:
                    (<Column>self.before[i]).gather(self.columns[i], self.replaced.items + start, replaced - start)
        return 0

    cdef bint set_live(self, Py_ssize_t slot, bint live) noexcept:
        """Whether that changed anything."""
        if self.flags[slot] & LIVE == live:
            return False
        self.flags[slot] ^= LIVE
        self.size += 1 if live else -1
        return True

    cdef Py_ssize_t allocate(self) except -1:
        if self.free_slots.size:
            self.free_slots.size -= 1
            return self.free_slots.items[self.free_slots.size]
        self.grow(self.extent + 1)
        return self.extent - 1

    cdef int borrow_slots(self, Py_ssize_t extent) except -1:
        """For a keyless store whose rows stand beside those of another, and are put in place with `write`."""
        self.free_slots = None
        return self.grow(max(extent, self.extent))

    cdef int grow(self, Py_ssize_t extent) except -1:
        cdef Py_ssize_t capacity
        if extent > self.capacity:
            capacity = extent + max(16, extent // 16)
            if capacity > MAX_SLOTS:
                raise MemoryError(f"a table holds at most {MAX_SLOTS:,} rows")
            for column in self.columns:
                (<Column>column).cover(capacity)
            self.flags = <uint8_t*>reallocate(self.flags, capacity)
            memset(self.flags + self.capacity, 0, capacity - self.capacity)
            self.capacity = capacity
        self.extent = extent
        return 0

    cdef int begin(self) except -1:
        self.touched, self.replaced = new_indices(0), new_indices(0)
        self.before = [new_column((<Column>column).kind, (<Column>column).scale, 0) for column in self.columns]
        for index in self.key:
            self.before[index] = None
        return 0


cdef Py_ssize_t check_batch(list given, list stored) except -1:
    cdef Py_ssize_t index
    cdef Column column, model
    if given is None or len(given) != len(stored):
        raise TypeError(f"expected {len(stored)} columns")
    for index in range(len(stored)):
        column, model = given[index], stored[index]
        if column is None or column.kind != model.kind or column.size != (<Column>given[0]).size:
            raise TypeError(f"column {index} is of the wrong type or size")
    return (<Column>given[0]).size


cdef Indices slots_for(Store store, list columns):
    cdef Py_ssize_t i, count = check_batch(columns, store.columns)
    if store.index is not None:
        return store.locate([columns[index] for index in store.key])
    cdef Indices slots = new_indices(count)
    for i in range(count):
        push(slots, store.allocate())
    return slots


cdef int write_partial(Column target, Indices slots, Indices fresh, Column source, uint8_t keep_from) except -1:
    """Cells in state `keep_from` or above keep what is stored, which in a fresh row is null."""
    cdef Py_ssize_t i
    target.allow_nulls()
    for i in range(fresh.size):
        target.set_state(fresh.items[i], IS_NULL)
    for i in range(slots.size):
        if source.cells.states[i] < keep_from:
            copy_cell(&target.cells, slots.items[i], &source.cells, i)
    return 0


cdef int release_slot(Store store, uint32_t slot) except -1:
    if store.index is not None:
        store.index.remove(slot)
    for column in store.columns:
        clear_cell(&(<Column>column).cells, slot)
    return 0 if store.free_slots is None else push(store.free_slots, slot)


cdef Indices mark_unchanged(Store store):
    """Flags the replaced rows that hold what they held before, and returns the others."""
    cdef Indices slots = store.replaced, differs = new_indices(0), changed = new_indices(slots.size)
    cdef Column old, new
    cdef Py_ssize_t i, index
    differs.cover(slots.size)
    for index in range(len(store.columns)):
        old, new = store.before[index], store.columns[index]
        if old is not None:
            for i in range(slots.size):
                differs.items[i] |= not same_cell(&old.cells, i, &new.cells, slots.items[i])
    for i in range(slots.size):
        if differs.items[i] or not store.flags[slots.items[i]] & LIVE:
            push(changed, i)
        else:
            store.flags[slots.items[i]] |= UNCHANGED
    return changed


cdef Column slot_column(Indices slots):
    """For a store whose key is the slot of a row in another."""
    cdef Column column = new_column(LONG, 0, slots.size)
    cdef Py_ssize_t i
    for i in range(slots.size):
        column.cells.low[i] = slots.items[i]
    return column
