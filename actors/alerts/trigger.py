"""What makes a rule raise: the base of its kinds, and the one that goes by a schedule."""

from collections.abc import Callable
from itertools import islice, takewhile
from time import time_ns
from typing import NamedTuple

from tickplant.actors.alerts.ledger import Ledger, Match
from tickplant.actors.alerts.rule import Rule
from tickplant.actors.alerts.saving import Saved, StateFile
from tickplant.client.plant import Plant
from tickplant.project.alerts.schedule import Schedule
from tickplant.supervision.host import Host
from tickplant.tuples.errors import Error, QueryError
from tickplant.tuples.rendering import row_as_json
from tickplant.tuples.times import format_timestamp

MAX_MISSED_TIMES = 1000
MAX_SCHEDULED_ROWS = 10_000


class Surroundings(NamedTuple):
    host: Host
    plant: Plant
    rule: Rule
    ledger: Ledger
    file: StateFile
    # Has `step` called soon.
    wake: Callable[[], None]


class Trigger:
    """This one never raises, and is a disabled rule's."""

    # Whether it has its starting point, so that it will see every write from now on.
    has_begun = True
    # Why it cannot follow what it reads.
    trouble: str | None = None

    def step(self) -> None:
        """Called when there is news, and now and then."""

    def save(self, only_if_due: bool) -> None:
        pass

    @property
    def is_timed(self) -> bool:
        return False


class ScheduleTrigger(Trigger):
    def __init__(self, around: Surroundings, saved: Saved | None) -> None:
        self._plant, self._rule, self._ledger = around.plant, around.rule, around.ledger
        self._schedule = Schedule(around.rule.settings["cron"], around.rule.settings["tz"])
        cursor = around.ledger.cursor
        if cursor.mark is None:
            around.ledger.clear_all()
            around.file.save(Saved((), (0, 0, False), None, []))
            cursor.mark, cursor.must_start = (0, time_ns(), False), None
            around.ledger.flush(even_if_empty=True)
        # A mark's flag says that the rows of its time are being recorded, which may take several batches.
        _, self._last, was_cut_short = cursor.mark
        if was_cut_short:
            cursor.mark = (0, self._last, False)
            around.ledger.note_gap(f"it was ended amid the rows of {format_timestamp(self._last)}, and missed the rest")
        self._due = next(self._schedule.after(self._last), None)

    @property
    def is_timed(self) -> bool:
        return True

    def step(self) -> None:
        """Of the times that have passed, the last runs the query and the actions. The others are only recorded."""
        if self._due is None or (now := time_ns()) < self._due:
            return
        ledger = self._ledger
        passed = takewhile(lambda each: each > self._last, self._schedule.until(now))
        latest, *missed = list(islice(passed, MAX_MISSED_TIMES + 2)) or [self._due]
        if missed:
            ledger.live_since = max(ledger.live_since, latest)
        if len(missed) > MAX_MISSED_TIMES:
            span = f"from {format_timestamp(self._due)} to {format_timestamp(missed.pop())}"
            ledger.note_gap(f"it also missed every time {span}")
        for time in reversed(missed):
            ledger.cursor.mark = (0, time, False)
            ledger.fire(Match(None, None), time, is_suppressed=True)
        try:
            matches = self._matches()
        except Error as error:
            ledger.note_gap(f"its query failed at {format_timestamp(latest)}: {error}")
            matches = []
        for number, match in enumerate(matches, 1):
            ledger.cursor.mark = (0, latest, number < len(matches))
            ledger.fire(match, latest)
        ledger.cursor.mark, self._last = (0, latest, False), latest
        self._due = next(self._schedule.after(latest), None)
        ledger.flush(even_if_empty=True)

    def _matches(self) -> list[Match]:
        if (query := self._rule.settings["query"]) is None:
            return [Match(None, None)]
        if len(result := self._plant.query(query, max_rows=100 * MAX_SCHEDULED_ROWS)) > MAX_SCHEDULED_ROWS:
            raise QueryError(f"it gave {len(result):,} rows, and a scheduled query may give {MAX_SCHEDULED_ROWS:,}")
        return [Match(None, row_as_json(row, self._rule.columns)) for row in result]
