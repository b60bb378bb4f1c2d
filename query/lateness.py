"""Rows that reach an as-of join too late. Each is judged against its own stream, so no race decides its fate."""

from tickplant.query.changes import Place
from tickplant.query.keeping import Keep
from tickplant.query.kernel.ageing import Progress
from tickplant.query.kernel.delta import selection_of
from tickplant.query.kernel.expression import Expression, evaluate_all
from tickplant.query.kernel.store import Store
from tickplant.query.layout import stored_layout
from tickplant.query.table import Table
from tickplant.tuples.column import Column
from tickplant.tuples.convert import from_values, to_values
from tickplant.tuples.types import LONG, parse_fields

LATE_ROWS_LISTED = 100_000

_LAYOUT = stored_layout(parse_fields("source string, row long, time timestamp, newest timestamp"), ())


class Lateness:
    def __init__(self, allowed: int, sources: list[str], times: tuple[Expression, Expression]) -> None:
        self.progress = Progress(), Progress()
        self.count = 0
        self._unlisted: list[list[Column]] = []
        self.store = Store([field.type for field in _LAYOUT.fields], _LAYOUT.key)
        self.table = Table(_LAYOUT, self.store, Keep(rows=LATE_ROWS_LISTED))
        self._allowed, self._sources, self._times = allowed, sources, times

    def earliest_to_come(self, source: int) -> int:
        return self.progress[source].before(self._allowed)

    def laggard(self) -> int:
        return int(self.progress[1].newest < self.progress[0].newest)

    def admit(self, source: int, columns: list[Column], commit_time: int) -> list[Column]:
        """Returns the rows that are in time, and lists the others."""
        rows, time = selection_of(columns), [self._times[source]]
        timely, late, newest = self.progress[source].split(
            rows, evaluate_all(time, rows)[0], commit_time, self._allowed
        )
        if late.size:
            names = from_values([self._sources[source]] * late.size, _LAYOUT.fields[0])
            # Numbered by row and side, so that the list does not depend on how the feeds took turns.
            numbers = from_values([2 * row + source for row in to_values(late.batch()[-1], LONG)], _LAYOUT.fields[-1])
            self._unlisted.append([names, late.batch()[-1], *evaluate_all(time, late), newest, numbers])
            self.count += late.size
        return timely.batch()

    def commit(self, position: Place, now: int) -> None:
        """The list is written only here, since it serves queries between commits."""
        assert self.table.keeper is not None
        while self._unlisted:
            self.table.write(None, self._unlisted.pop())
            self.table.keeper.trim()
        self.table.commit(position, now)
