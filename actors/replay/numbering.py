"""All that a feed's numbers depend on, apart from the stream's rows. It is kept beside the stream's log."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from tickplant.project.feeds import Reset
from tickplant.storage import framed
from tickplant.tuples.position import Position

_MAGIC = b"TPFEED\r\n"


@dataclass
class Numbering:
    feed_identity: str
    stream_identity: str
    user_field: str
    # Each reset and zone that the feed has had, after the time from which it held.
    schedules: list[tuple[int, str, str]]
    # Where in the stream it began, and how many events the stream had had by its last truncation before then.
    origin: Position | None = None
    truncated_until: int = 0

    def __post_init__(self) -> None:
        self.schedules = [(since, reset, tz) for since, reset, tz in self.schedules]
        self.origin = self.origin and Position(*self.origin)
        # The week that was last asked for, and a span of time that lies within it.
        self._known = 0, range(0)

    def week_of(self, moment: int) -> int:
        """A week is known by the time at which it began."""
        if moment in self._known[1]:
            return self._known[0]
        week = moment
        for since, reset, tz in reversed(self.schedules):
            if since <= week:
                began, ends = Reset(reset, tz).around(week)
                # A new schedule lets the week under way run on until its own first reset.
                if began >= since or not since:
                    if since == self.schedules[-1][0]:
                        self._known = began, range(began, ends)
                    return began
                week = since - 1
        return 0

    def weeks_before(self, moment: int, count: int) -> int:
        week = self.week_of(moment)
        for _ in range(count):
            week = self.week_of(week - 1)
        return week

    def reschedule(self, reset: str, tz: str, now: int) -> None:
        since, *schedule = self.schedules[-1]
        if schedule != [reset, tz]:
            self.schedules.append((max(now, since + 1), reset, tz))
            self._known = 0, range(0)

    def to_wire(self) -> tuple[Any, ...]:
        return astuple(self)

    def save(self, path: Path) -> None:
        file = framed.FramedWriter(path, _MAGIC)
        file.add(self.to_wire())
        file.finish(durable=True)

    @staticmethod
    def load(path: Path) -> Numbering | None:
        if not path.exists():
            return None
        [wire] = framed.read_frames(path, _MAGIC)
        return Numbering(*wire)
