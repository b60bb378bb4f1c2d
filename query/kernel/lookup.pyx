"""Finding by value: the rows of a store that hold one, and the queries that want one."""

cimport cython
from libc.stdint cimport uint32_t
from libc.stdlib cimport qsort

from tickplant.query.kernel.delta cimport Delta, Selection, new_delta
from tickplant.query.kernel.keys cimport Keys, find
from tickplant.query.kernel.store cimport Store
from tickplant.tuples.column cimport Column, Indices, new_indices, push


def slots_by_key(Store store not None, list keys not None):
    """The slots of the rows that have these keys, in rising order."""
    return in_order(find_all(store, keys))


@cython.final
cdef class Index:
    """For each value of some columns, a doubly linked list of the slots that hold it. Zero links to nothing."""

    cdef tuple columns
    cdef Store values
    # By the value's slot.
    cdef Indices first, counts
    # By the row's slot. Each holds a slot plus one.
    cdef Indices value_of, following, preceding

    def __init__(self, Store source not None, tuple columns not None):
        """The source is still empty."""
        self.columns, self.values = columns, store_of_keys(source, columns)
        self.first, self.counts = new_indices(0), new_indices(0)
        self.value_of, self.following, self.preceding = new_indices(0), new_indices(0), new_indices(0)

    @property
    def bytes_held(self):
        return self.values.bytes_held + 8 * self.first.size + 12 * self.value_of.size

    def apply(self, Delta delta not None):
        if delta.is_empty():
            return
        cdef Indices added = delta.added.slots, gone = delta.gone().slots, emptied = new_indices(0)
        cdef Indices values = self.values.locate([delta.added.column(index) for index in self.columns])
        cdef Indices fresh = new_indices(0), unused = new_indices(0)
        cdef Py_ssize_t i, extent = 0
        for i in range(added.size):
            extent = max(extent, <Py_ssize_t>added.items[i] + 1)
            if not self.values.is_live(values.items[i]):
                push(fresh, values.items[i])
        self.values.touch(fresh)
        for i in range(fresh.size):
            self.values.set_live(fresh.items[i], True)
        self.first.cover(self.values.extent)
        self.counts.cover(self.values.extent)
        self.value_of.cover(extent)
        self.following.cover(extent)
        self.preceding.cover(extent)
        for i in range(gone.size):
            self.unlink(gone.items[i], emptied)
        for i in range(added.size):
            if self.value_of.items[added.items[i]] != values.items[i] + 1:
                self.unlink(added.items[i], emptied)
                self.link(added.items[i], values.items[i])
        for i in range(emptied.size):
            if not self.counts.items[emptied.items[i]]:
                push(unused, emptied.items[i])
        self.values.remove(unused)
        self.values.commit()

    def count(self, list keys not None):
        cdef Indices values = find_all(self.values, keys)
        cdef Py_ssize_t i, total = 0
        for i in range(values.size):
            total += self.counts.items[values.items[i]]
        return total

    def slots(self, list keys not None):
        """Of the rows that hold these values, in rising order."""
        cdef Indices values = in_order(find_all(self.values, keys)), found = new_indices(0)
        cdef Py_ssize_t i
        cdef uint32_t link
        for i in range(values.size):
            link = self.first.items[values.items[i]]
            while link:
                push(found, link - 1)
                link = self.following.items[link - 1]
        return in_order(found)

    cdef void link(self, uint32_t slot, uint32_t value) noexcept:
        cdef uint32_t first = self.first.items[value]
        self.value_of.items[slot], self.following.items[slot], self.preceding.items[slot] = value + 1, first, 0
        if first:
            self.preceding.items[first - 1] = slot + 1
        self.first.items[value] = slot + 1
        self.counts.items[value] += 1

    cdef int unlink(self, uint32_t slot, Indices emptied) except -1:
        if not self.value_of.items[slot]:
            return 0
        cdef uint32_t value = self.value_of.items[slot] - 1
        cdef uint32_t following = self.following.items[slot], preceding = self.preceding.items[slot]
        if preceding:
            self.following.items[preceding - 1] = following
        else:
            self.first.items[value] = following
        if following:
            self.preceding.items[following - 1] = preceding
        self.value_of.items[slot] = 0
        self.counts.items[value] -= 1
        return 0 if self.counts.items[value] else push(emptied, value)


@cython.final
cdef class Route:
    cdef object target
    cdef Indices values
    # Its rows of the delta that is being split.
    cdef Indices removed, added


@cython.final
cdef class Router:
    """Splits a change among those who each want some values of the same columns."""

    cdef tuple columns
    cdef Store values
    # By the value's slot, a list of routes.
    cdef list wanted_by
    cdef dict routes

    def __init__(self, Store source not None, tuple columns not None):
        self.columns, self.values, self.wanted_by, self.routes = columns, store_of_keys(source, columns), [], {}

    def __len__(self):
        return len(self.routes)

    def add(self, target, list keys not None):
        cdef Route route = Route()
        cdef Py_ssize_t i
        route.target, route.values = target, in_order(self.values.upsert(keys))
        route.removed, route.added = new_indices(0), new_indices(0)
        self.values.commit()
        self.routes[target] = route
        self.wanted_by += [[] for _ in range(len(self.wanted_by), self.values.extent)]
        for i in range(route.values.size):
            self.wanted_by[route.values.items[i]].append(route)

    def remove(self, target):
        cdef Route route = self.routes.pop(target)
        cdef Indices unused = new_indices(0)
        cdef Py_ssize_t i
        for i in range(route.values.size):
            self.wanted_by[route.values.items[i]].remove(route)
            if not self.wanted_by[route.values.items[i]]:
                push(unused, route.values.items[i])
        self.values.remove(unused)
        self.values.commit()

    def split(self, Delta delta not None):
        """Each target that has a share of the change, with that share."""
        cdef list hit = [], shares = []
        cdef Route route
        self.deal(delta.removed, False, hit)
        self.deal(delta.added, True, hit)
        for route in hit:
            shares.append((route.target, new_delta(delta.removed.take(route.removed), delta.added.take(route.added))))
            route.removed, route.added = new_indices(0), new_indices(0)
        return shares

    cdef int deal(self, Selection rows, bint is_added, list hit) except -1:
        if not rows.size:
            return 0
        cdef Keys probe = self.values.index.probe([rows.column(index) for index in self.columns])
        cdef Py_ssize_t row, value
        cdef Route route
        for row in range(rows.size):
            value = find(self.values.index, probe, row)
            if value >= 0:
                for route in <list>self.wanted_by[value]:
                    if not route.removed.size and not route.added.size:
                        hit.append(route)
                    push(route.added if is_added else route.removed, row)
        return 0


cdef Store store_of_keys(Store source, tuple columns):
    if not columns or not all([0 <= index < len(source.types) for index in columns]):
        raise ValueError("the columns are some of the store's")
    return Store([source.types[index] for index in columns], tuple(range(len(columns))))


cdef Indices find_all(Store store, list keys):
    if store.index is None or [(each.kind, each.size) for each in keys] != [
        (each.kind, (<Column?>keys[0]).size) for each in store.index.stored.columns
    ]:
        raise TypeError("these are not keys of the store")
    cdef Keys probe = store.index.probe(keys)
    cdef Indices found = new_indices(0)
    cdef Py_ssize_t row, slot
    for row in range(probe.hashes.size):
        slot = find(store.index, probe, row)
        if slot >= 0:
            push(found, slot)
    return found


cdef int compare_slots(const void* left, const void* right) noexcept nogil:
    return ((<uint32_t*>left)[0] > (<uint32_t*>right)[0]) - ((<uint32_t*>left)[0] < (<uint32_t*>right)[0])


cdef Indices in_order(Indices slots):
    """Sorts them in place, and drops repeats."""
    cdef Py_ssize_t i, count = 0
    qsort(slots.items, slots.size, sizeof(uint32_t), compare_slots)
    for i in range(slots.size):
        if not count or slots.items[i] != slots.items[count - 1]:
            slots.items[count] = slots.items[i]
            count += 1
    slots.size = count
    return slots
