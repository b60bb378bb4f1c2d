"""Slots in order of time and then of sequence, in many lines. Each line is a treap, so late rows cost no more."""

cimport cython
from libc.stdint cimport uint64_t
from libc.stdlib cimport free

from tickplant.tuples.column cimport new_indices, push, reallocate
from tickplant.tuples.text cimport hash_seed, mix

cdef uint64_t SEED = hash_seed()


cdef inline uint64_t priority(uint32_t link) noexcept:
    return mix(mix(link, SEED), 0)


cdef inline bint comes_after(const Node* nodes, uint32_t slot, uint32_t other) noexcept:
    if nodes[slot].time != nodes[other].time:
        return nodes[slot].time > nodes[other].time
    if nodes[slot].sequence != nodes[other].sequence:
        return nodes[slot].sequence > nodes[other].sequence
    return slot > other


@cython.final
cdef class Timelines:
    def __cinit__(self):
        self.roots, self.line_of = new_indices(0), new_indices(0)

    def __dealloc__(self):
        free(self.nodes)

    cdef int cover(self, Py_ssize_t lines, Py_ssize_t slots) except -1:
        if slots > self.capacity:
            self.nodes = <Node*>reallocate(self.nodes, (slots + slots // 4) * sizeof(Node))
            self.capacity = slots + slots // 4
        self.roots.cover(lines)
        return self.line_of.cover(slots)

    cdef void insert(self, uint32_t line, uint32_t slot, int64_t time, int64_t sequence) noexcept:
        cdef Node* nodes = self.nodes
        cdef uint32_t* link = self.roots.items + line
        cdef uint64_t own = priority(slot + 1)
        cdef bint side
        nodes[slot].time, nodes[slot].sequence = time, sequence
        self.line_of.items[slot] = line + 1
        while link[0] and priority(link[0]) > own:
            link = &nodes[link[0] - 1].children[comes_after(nodes, slot, link[0] - 1)]
        # What hung here is split in two, to hang from the new node.
        cdef uint32_t rest = link[0]
        cdef uint32_t* ends[2]
        link[0], ends[0], ends[1] = slot + 1, &nodes[slot].children[0], &nodes[slot].children[1]
        while rest:
            side = comes_after(nodes, rest - 1, slot)
            ends[side][0] = rest
            ends[side] = &nodes[rest - 1].children[not side]
            rest = ends[side][0]
        ends[0][0] = ends[1][0] = 0

    cdef void remove(self, uint32_t slot) noexcept:
        if not self.line_of.items[slot]:
            return
        cdef Node* nodes = self.nodes
        cdef uint32_t* link = self.roots.items + self.line_of.items[slot] - 1
        cdef uint32_t earlier = nodes[slot].children[0], later = nodes[slot].children[1]
        self.line_of.items[slot] = 0
        while link[0] != slot + 1:
            link = &nodes[link[0] - 1].children[comes_after(nodes, slot, link[0] - 1)]
        while earlier and later:
            if priority(earlier) > priority(later):
                link[0] = earlier
                link = &nodes[earlier - 1].children[1]
                earlier = link[0]
            else:
                link[0] = later
                link = &nodes[later - 1].children[0]
                later = link[0]
        link[0] = earlier | later

    cdef Py_ssize_t last_until(self, uint32_t line, int64_t time) noexcept:
        """The last slot at or before the time, or -1."""
        cdef uint32_t link = self.roots.items[line], found = 0
        while link:
            if self.nodes[link - 1].time <= time:
                found, link = link, self.nodes[link - 1].children[1]
            else:
                link = self.nodes[link - 1].children[0]
        return <Py_ssize_t>found - 1

    cdef Py_ssize_t next_after(self, uint32_t slot) noexcept:
        cdef uint32_t link = self.roots.items[self.line_of.items[slot] - 1], found = 0
        while link:
            if comes_after(self.nodes, link - 1, slot):
                found, link = link, self.nodes[link - 1].children[0]
            else:
                link = self.nodes[link - 1].children[1]
        return <Py_ssize_t>found - 1

    cdef int collect(self, uint32_t link, int64_t first, int64_t last, Indices found) except -1:
        """Appends the slots under the link whose times lie from `first` to `last`."""
        cdef Node* node
        while link:
            node = self.nodes + link - 1
            if first <= node.time <= last:
                self.collect(node.children[0], first, last, found)
                push(found, link - 1)
            link = node.children[node.time <= last]
        return 0
