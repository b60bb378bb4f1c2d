"""Sums of doubles with no rounding until they are read, so that taking a value away leaves no trace of it.

A double is an integer times 2**-1074. A sum holds that integer in base 2**64, each digit in 128 bits so that adding
never carries, and only the digits that it has needed: two for most prices.
"""

cimport cython
from libc.math cimport INFINITY, NAN, ldexp
from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

from tickplant.tuples.column cimport BLOB, new_column, reallocate
from tickplant.tuples.text cimport intern, text_data, text_size

from tickplant.tuples.errors import DamageError

cdef extern from *:
    int leading_zeros "__builtin_clzll" (uint64_t value) noexcept

# Three limbs above the greatest product of two doubles count the values that are not finite.
cdef enum:
    FINITE_LIMBS = 66
    NAN_LIMB = 66
    ABOVE_LIMB = 67
    BELOW_LIMB = 68


@cython.final
cdef class ExactSums:
    def __dealloc__(self):
        cdef Py_ssize_t group
        for group in range(self.size):
            free(self.sums[group].limbs)
        free(self.sums)

    cdef int cover(self, Py_ssize_t size) except -1:
        if size > self.size:
            size += self.size // 8
            self.sums = <ExactSum*>reallocate(self.sums, size * sizeof(ExactSum))
            memset(self.sums + self.size, 0, (size - self.size) * sizeof(ExactSum))
            self.size = size
        return 0

    cdef int add(self, Py_ssize_t group, int64_t bits, int sign) except -1:
        cdef ExactSum* total = self.sums + group
        cdef int exponent = bits >> 52 & 0x7FF, limb
        cdef uint64_t mantissa = bits & ((1ULL << 52) - 1)
        if exponent == 0x7FF:
            limb = NAN_LIMB if mantissa else BELOW_LIMB if bits < 0 else ABOVE_LIMB
            widen(total, limb, limb + 1)
            total.limbs[limb - total.first] += sign
            return 0
        if exponent:
            mantissa, exponent = mantissa | 1ULL << 52, exponent - 1
        elif not mantissa:
            return 0
        limb, sign = exponent >> 6, -sign if bits < 0 else sign
        if limb < total.first or limb + 2 > total.first + total.count:
            widen(total, limb, limb + 2)
        cdef uint128 shifted = <uint128>mantissa << (exponent & 63)
        total.limbs[limb - total.first] += sign * <int128><uint64_t>shifted
        total.limbs[limb - total.first + 1] += sign * <int128>(shifted >> 64)
        return 0

    cdef int add_shifted(self, Py_ssize_t group, uint128 magnitude, int shift, int sign) except -1:
        """Adds `magnitude << shift`, for sums that are read with `whole`."""
        cdef ExactSum* total = self.sums + group
        cdef int limb = shift >> 6
        if not magnitude:
            return 0
        if limb < total.first or limb + 3 > total.first + total.count:
            widen(total, limb, limb + 3)
        cdef uint128 low = <uint128><uint64_t>magnitude << (shift & 63), high = (magnitude >> 64) << (shift & 63)
        cdef int128* limbs = total.limbs + limb - total.first
        limbs[0] += sign * <int128><uint64_t>low
        limbs[1] += sign * <int128>((low >> 64) + <uint64_t>high)
        limbs[2] += sign * <int128>(high >> 64)
        return 0

    cdef int add_undefined(self, Py_ssize_t group, int sign) except -1:
        return self.add(group, 0x7FF8000000000000LL, sign)

    cdef object whole(self, Py_ssize_t group):
        """The sum as a Python int and the bits by which to shift it, or None while it holds an undefined value."""
        cdef ExactSum* total = self.sums + group
        cdef uint64_t[FINITE_LIMBS + 1] digits
        cdef int count = max(min(total.count, FINITE_LIMBS - total.first), 0)
        if holds(total, NAN_LIMB):
            return None
        carry_through(total.limbs, count, 1, digits)
        return int.from_bytes((<char*>digits)[:8 * (count + 1)], "little", signed=True), 64 * total.first

    cdef Column save(self, Indices groups):
        """Each sum is a byte for the number of its first limb, and then the limbs."""
        cdef Column saved = new_column(BLOB, 0, groups.size)
        cdef char[1 + 16 * (BELOW_LIMB + 1)] packed
        cdef ExactSum* total
        cdef Py_ssize_t i
        for i in range(groups.size):
            total = self.sums + groups.items[i]
            if total.count:
                packed[0] = total.first
                memcpy(packed + 1, total.limbs, total.count * 16)
                saved.cells.low[i] = intern(packed, 1 + total.count * 16)
        return saved

    cdef int load(self, Indices groups, Column saved) except -1:
        cdef Py_ssize_t i, first, count
        for i in range(groups.size):
            self.reset(groups.items[i])
            first, count = <unsigned char>text_data(saved.cells.low[i])[0], text_size(saved.cells.low[i]) // 16
            if first + count > BELOW_LIMB + 1 or (count and text_size(saved.cells.low[i]) % 16 != 1):
                raise DamageError("a saved sum is malformed")
            if count:
                widen(self.sums + groups.items[i], first, first + count)
                memcpy(self.sums[groups.items[i]].limbs, text_data(saved.cells.low[i]) + 1, count * 16)
        return 0

    cdef void reset(self, Py_ssize_t group) noexcept:
        free(self.sums[group].limbs)
        memset(self.sums + group, 0, sizeof(ExactSum))

    cdef double rounded(self, Py_ssize_t group) noexcept:
        cdef ExactSum* total = self.sums + group
        cdef uint64_t[FINITE_LIMBS + 1] digits
        cdef int count = min(total.count, FINITE_LIMBS - total.first), sign = 1
        if holds(total, NAN_LIMB) or (holds(total, ABOVE_LIMB) and holds(total, BELOW_LIMB)):
            return NAN
        if holds(total, ABOVE_LIMB) or holds(total, BELOW_LIMB):
            return INFINITY if holds(total, ABOVE_LIMB) else -INFINITY
        if count <= 0:
            return 0
        if carry_through(total.limbs, count, 1, digits) < 0:
            sign = -1
            carry_through(total.limbs, count, -1, digits)
        return sign * round_digits(digits, count, total.first)


cdef inline bint holds(ExactSum* total, int limb) noexcept:
    return total.first <= limb < total.first + total.count and total.limbs[limb - total.first] != 0


cdef int widen(ExactSum* total, int start, int stop) except -1:
    cdef int first = total.first if total.count else start
    start, stop = min(start, first), max(stop, first + total.count)
    total.limbs = <int128*>reallocate(total.limbs, (stop - start) * 16)
    memmove(total.limbs + first - start, total.limbs, total.count * 16)
    memset(total.limbs, 0, (first - start) * 16)
    memset(total.limbs + first - start + total.count, 0, (stop - first - total.count) * 16)
    total.first, total.count = start, stop - start
    return 0


cdef inline int128 carry_through(const int128* limbs, int count, int sign, uint64_t* digits) noexcept:
    """Writes one digit more than there are limbs, and returns that last one with its sign."""
    cdef int128 carry = 0
    cdef int limb
    for limb in range(count):
        carry += sign * limbs[limb]
        digits[limb] = <uint64_t>carry
        carry >>= 64
    digits[count] = <uint64_t>carry
    return carry


cdef double round_digits(const uint64_t* digits, int top, int first) noexcept:
    """The leading 64 bits, with the last set if anything follows them, round as the whole number would."""
    while top and not digits[top]:
        top -= 1
    if not digits[top]:
        return 0
    cdef int shift = leading_zeros(digits[top]), limb
    cdef uint128 leading = (<uint128>digits[top] << 64 | (digits[top - 1] if top else 0)) << shift
    cdef bint more = <uint64_t>leading != 0
    for limb in range(top - 1):
        more |= digits[limb] != 0
    return ldexp(<double>(<uint64_t>(leading >> 64) | more), 64 * (first + top) - shift - 1074)
