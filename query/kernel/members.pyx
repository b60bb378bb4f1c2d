"""Which rows a group has. Reading a small group's again costs less than keeping them in order, and far less memory."""

cimport cython

from tickplant.tuples.column cimport new_indices, push

cdef enum:
    SMALL_GROUP = 8


@cython.final
cdef class Members:
    """A group that outgrows its list is large until it is empty. Unless it `lists_rows`, this only counts them."""

    def __init__(self, Store source not None, bint lists_rows):
        self.source, self.lists_rows = source, lists_rows
        self.counts, self.first, self.following = new_indices(0), new_indices(0), new_indices(0)
        self.outgrown, self.outgrown_groups = new_indices(0), new_indices(0)

    cdef int cover(self, Py_ssize_t groups) except -1:
        if self.lists_rows:
            self.first.cover(groups)
        return self.counts.cover(groups)

    cdef void leave(self, uint32_t group, uint32_t slot) noexcept:
        self.counts.items[group] -= 1
        if not self.lists_rows:
            return
        cdef uint32_t* link = self.first.items + group
        if not self.counts.items[group]:
            link[0] = 0
        elif not is_large(self, group):
            while link[0] != slot:
                link = self.following.items + link[0]
            link[0] = self.following.items[slot]

    cdef int enter(self, uint32_t group, uint32_t slot) except -1:
        cdef int i
        self.counts.items[group] += 1
        if not self.lists_rows or is_large(self, group):
            return 0
        self.following.cover(self.source.extent)
        self.following.items[slot], self.first.items[group] = self.first.items[group], slot
        if self.counts.items[group] > SMALL_GROUP:
            self.first.items[group], self.has_had_large = UINT32_MAX, True
            for i in range(SMALL_GROUP + 1):
                push(self.outgrown, slot)
                push(self.outgrown_groups, group)
                slot = self.following.items[slot]
        return 0

    cdef int list_rows(self, Indices groups) except -1:
        """Sets `listed` and `ends`. A large group has no rows there."""
        cdef Indices slots = new_indices(SMALL_GROUP * groups.size)
        self.ends = new_indices(groups.size)
        cdef const uint32_t* following = self.following.items
        cdef uint32_t* listed = slots.items
        cdef Py_ssize_t i, count = 0
        cdef uint32_t group, slot, taken
        for i in range(groups.size):
            group = groups.items[i]
            slot = self.first.items[group]
            for taken in range(0 if slot == UINT32_MAX else self.counts.items[group]):
                listed[count], slot = slot, following[slot]
                count += 1
            self.ends.items[i] = count
        slots.size, self.ends.size = count, groups.size
        self.listed = self.source.select(slots)
        return 0
