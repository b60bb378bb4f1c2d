"""Cutting a batch into runs, none of which holds a key twice."""

from libc.stdint cimport uint32_t

from tickplant.query.kernel.keys cimport KeyIndex, Keys
from tickplant.tuples.column cimport Indices, new_indices

cdef uint32_t BUCKETS = 1 << 16
# By bucket, the number of the last run that had a key in it.
cdef Indices last_run = new_indices(0)
cdef uint32_t run = 0


def run_ends(list keys not None, Py_ssize_t longest):
    """Keys are told apart by their hashes, so a run may end earlier than it had to."""
    global run
    cdef Keys probe = KeyIndex(keys).probe(keys)
    cdef Py_ssize_t row, start = 0
    cdef uint32_t bucket
    cdef list ends = []
    last_run.cover(BUCKETS)
    run += 1
    for row in range(probe.hashes.size):
        bucket = probe.hashes.items[row] % BUCKETS
        if row > start and (last_run.items[bucket] == run or row - start >= longest):
            ends.append(row)
            start, run = row, run + 1
        last_run.items[bucket] = run
    return [*ends, probe.hashes.size]
