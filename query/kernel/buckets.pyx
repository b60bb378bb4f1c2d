"""Times on a zone's clock: their buckets, and their hours, days and so on."""

cimport cython
from libc.stdint cimport int64_t

from tickplant.query.kernel.arithmetic cimport check_range
from tickplant.query.kernel.delta cimport Selection
from tickplant.query.kernel.expression cimport Expression, inherit_nulls
from tickplant.tuples.column cimport TIMESTAMP, Column, int128

from datetime import UTC, date, datetime, timedelta

from tickplant.tuples import types

cdef int64_t SECOND = 1_000_000_000, DAY_SECONDS = 86_400, DAY = DAY_SECONDS * SECOND
# Monday, 3 January 2000, so that weeks begin on Mondays.
cdef int64_t ORIGIN = 10_959 * DAY
cdef object EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


cdef inline int64_t modulo(int128 value, int64_t divisor) noexcept:
    """Never negative. Dividing 64 bits is several times as fast."""
    cdef int64_t rest = <int64_t>value % divisor if value == <int64_t>value else <int64_t>(value % divisor)
    return rest + divisor if rest < 0 else rest


cdef inline int64_t floor_divide(int128 value, int64_t divisor) noexcept:
    return <int64_t>((value - modulo(value, divisor)) // divisor)


@cython.final
cdef class Zone:
    """Asks the time zone database about each day once. No zone changes its clock twice in a day."""

    cdef object zone
    cdef dict days
    # The offset holds from `start` to before `stop`.
    cdef int128 start, stop
    cdef int64_t offset

    def __init__(self, zone):
        self.zone, self.days = zone, {}
        if zone is UTC:
            self.start, self.stop = -(<int128>1 << 100), <int128>1 << 100

    cdef int128 local(self, int128 time) except? -1:
        cdef int64_t day, change, before, after
        if not self.start <= time < self.stop:
            day = floor_divide(time, DAY)
            if day not in self.days:
                self.days[day] = self.study(day * DAY_SECONDS)
            change, before, after = self.days[day]
            self.start, self.stop, self.offset = <int128>day * DAY, <int128>change * SECOND, before * SECOND
            if time >= self.stop:
                self.start, self.stop, self.offset = self.stop, <int128>(day + 1) * DAY, after * SECOND
        return time + self.offset

    cdef tuple study(self, int64_t midnight):
        """The second at which the day's offset changes, or else its end; and the offsets before and after."""
        cdef int64_t low = midnight, high = midnight + DAY_SECONDS
        before, after = self.offset_at(low), self.offset_at(high)
        while before != after and high - low > 1:
            if self.offset_at((low + high) >> 1) == before:
                low = (low + high) >> 1
            else:
                high = (low + high) >> 1
        return high, before, after

    cdef object offset_at(self, int64_t second):
        return int((EPOCH + timedelta(seconds=second)).astimezone(self.zone).utcoffset().total_seconds())


@cython.final
cdef class Bucket(Expression):
    """When the bucket of the local clock that holds a time began.

    When the clock goes back, buckets that fit in the repeated span are made twice, and wider ones grow.
    """

    cdef Expression operand
    cdef int64_t width
    cdef Zone zone

    def __init__(self, int64_t width, Expression operand not None, zone):
        super().__init__(types.TIMESTAMP)
        if width <= 0:
            raise ValueError("a bucket has a width")
        self.width, self.operand, self.zone = width, operand, Zone(zone)

    cdef Column evaluate(self, Selection rows):
        cdef Column times = self.operand.evaluate(rows), result = self.blank(rows.size)
        cdef int128 start
        cdef Py_ssize_t row
        for row in range(rows.size):
            start = self.start_of(times.cells.low[row])
            if start != <int64_t>start:
                check_range(start, TIMESTAMP, "time_bucket()")
            result.cells.low[row] = <int64_t>start
        inherit_nulls(result, times)
        return result

    cdef int128 start_of(self, int128 time) except? -1:
        cdef Zone zone = self.zone
        cdef int128 local = zone.local(time), opening = local - modulo(local - ORIGIN, self.width), edge, earlier
        cdef int64_t offset
        while opening - zone.offset <= zone.start:
            # The bucket reaches back to where this offset may have begun.
            edge, offset = zone.start, zone.offset
            earlier = zone.local(edge - 1)
            if not opening <= earlier < opening + self.width or zone.offset - offset >= self.width:
                return edge
        return opening - zone.offset


@cython.final
cdef class TimePart(Expression):
    """`nanoseconds % period // unit` on the local clock, or with a function instead, that function of the date."""

    cdef Expression operand
    cdef int64_t unit, period
    cdef object of_date
    cdef Zone zone

    def __init__(self, Expression operand not None, zone, int64_t unit=DAY, int64_t period=DAY, of_date=None):
        super().__init__(types.LONG)
        self.operand, self.zone, self.unit, self.period, self.of_date = operand, Zone(zone), unit, period, of_date

    cdef Column evaluate(self, Selection rows):
        cdef Column times = self.operand.evaluate(rows), result = self.blank(rows.size)
        cdef int128 local
        cdef int64_t day, last_day = 0, part = 0
        cdef Py_ssize_t row
        for row in range(rows.size):
            local = self.zone.local(times.cells.low[row])
            if self.of_date is None:
                part = modulo(local, self.period) // self.unit
            else:
                day = floor_divide(local, DAY)
                if row == 0 or day != last_day:
                    part, last_day = self.of_date(date(1970, 1, 1) + timedelta(day)), day
            result.cells.low[row] = part
        inherit_nulls(result, times)
        return result
