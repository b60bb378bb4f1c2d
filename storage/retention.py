"""Which of a log's segments have outlived its limits."""

from dataclasses import dataclass

from tickplant.storage.log import SEGMENT_BYTES, Log

# Segments go whole, so a log overshoots its limit by about one in this many.
_SEGMENTS_PER_LIMIT = 8


@dataclass(frozen=True, slots=True)
class Retention:
    """Rows go once they are past either limit. Age is by commit time."""

    max_age_ns: int | None = None
    max_bytes: int | None = None

    @property
    def segment_bytes(self) -> int:
        return min(SEGMENT_BYTES, self.max_bytes // _SEGMENTS_PER_LIMIT) if self.max_bytes else SEGMENT_BYTES

    def wants_roll(self, log: Log, now_ns: int) -> bool:
        """A quiet stream would otherwise keep old rows in its open segment for ever."""
        opened = log.segments[-1].opening.commit_time
        return self.max_age_ns is not None and now_ns - opened > self.max_age_ns // _SEGMENTS_PER_LIMIT

    def first_row_to_keep(self, log: Log, now_ns: int) -> int:
        remaining = sum(segment.data_size for segment in log.segments)
        for segment, following in zip(log.segments, log.segments[1:], strict=False):
            remaining -= segment.data_size
            # A segment opens with the commit time of the last record before it.
            too_old = self.max_age_ns is not None and now_ns - following.opening.commit_time > self.max_age_ns
            if not too_old and (self.max_bytes is None or remaining < self.max_bytes):
                return segment.opening.first_row
        return log.segments[-1].opening.first_row
