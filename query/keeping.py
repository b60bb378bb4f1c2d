"""Tables that keep only their last rows, or a span of time."""

from dataclasses import dataclass

from tickplant.query.kernel.ageing import Oldest, Progress
from tickplant.query.kernel.ordering import sort_batch
from tickplant.query.kernel.store import Store
from tickplant.query.timing import EARLIEST, LATEST
from tickplant.tuples.column import Indices


@dataclass(frozen=True)
class Keep:
    rows: int | None = None
    # In nanoseconds, back from the newest time in the stream; and the column that is held against that.
    span: int | None = None
    time: int | None = None


class Keeper:
    """What it removes depends on the log alone, never on the clock, so a table that is rebuilt comes out the same."""

    def __init__(self, store: Store, keep: Keep) -> None:
        self.keep, self._store = keep, store
        self.progress = Progress()
        self._by_arrival = None if keep.rows is None else Oldest(store, len(store.types) - 1)
        self._by_time = None if keep.span is None or keep.time is None else Oldest(store, keep.time)
        self._orders = [each for each in (self._by_arrival, self._by_time) if each is not None]

    @property
    def horizon(self) -> int:
        return EARLIEST if self.keep.span is None else self.progress.before(self.keep.span)

    def has_room_for(self, count: int) -> bool:
        """Whether it is sure to remove nothing if this many more rows are written."""
        return self.keep.span is None and self._store.size + count <= (self.keep.rows or 0)

    def advance_over_store(self, time: int, stored_by: int) -> None:
        """For rows that were stored with no keeper to follow their times. It takes them in the order of writing."""
        rows = self._store.rows().batch()
        self.progress.advance(sort_batch([rows[time], rows[-1]], ((1, False),))[0], stored_by)

    def note(self, written: Indices) -> None:
        for oldest in self._orders:
            oldest.note(written)

    def trim(self) -> None:
        if self._by_time is not None:
            self._by_time.remove(LATEST, self.horizon)
        if self._by_arrival is not None and self.keep.rows is not None:
            self._by_arrival.remove(self.keep.rows, EARLIEST)
