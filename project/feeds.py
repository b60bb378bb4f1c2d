"""A replay feed as users define it, and the weekly reset."""

import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from tickplant.project.zones import zone_named
from tickplant.tuples.errors import DefinitionError, SettingError

MAX_REPLAY_LIMIT = 1_000_000_000
MAX_KEEP_WEEKS = 5200

_SECOND = 1_000_000_000
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_RESET = re.compile(r"([a-z]{3,9})[\s,]+([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?")


class Reset:
    """A day and a time on one zone's clocks. One that they show twice counts the first time."""

    def __init__(self, reset: str, tz: str) -> None:
        parts = _RESET.fullmatch(reset.strip().lower())
        days = [at for at, day in enumerate(_DAYS) if parts and day.lower().startswith(parts[1])]
        if parts is None or not days:
            raise SettingError(f'reset is a day and a 24-hour time, as in "Saturday 17:00"; got {reset!r:.60}', "reset")
        self._day, self._time = days[0], time(int(parts[2]), int(parts[3]), int(parts[4] or 0))
        self._zone = zone_named(tz)

    def __str__(self) -> str:
        return f"{_DAYS[self._day]} {self._time.isoformat('seconds' if self._time.second else 'minutes')}"

    def around(self, moment: int) -> tuple[int, int]:
        """The last reset at or before the moment, and the next."""
        today = datetime.fromtimestamp(moment // _SECOND, self._zone).date()
        day = today - timedelta(days=(today.weekday() - self._day) % 7)
        resets = [
            int(datetime.combine(day + timedelta(weeks=weeks), self._time, self._zone).timestamp()) * _SECOND
            for weeks in (-1, 0, 1, 2)
        ]
        return max(each for each in resets if each <= moment), min(each for each in resets if each > moment)


@dataclass
class FeedSpec:
    stream: str = ""
    # The field that says whose message a row is.
    user: str = ""
    reset: str = "Saturday 17:00"
    tz: str = "America/New_York"
    replay_limit: int = 1000
    # Before the present one.
    keep_weeks: int = 4

    def __post_init__(self) -> None:
        for setting, meaning in (
            ("stream", "the stream whose rows it delivers"),
            ("user", "the field that says whose message a row is"),
            ("reset", 'a day and a time, as in "Saturday 17:00"'),
            ("tz", "a zone, such as America/New_York"),
        ):
            if (value := getattr(self, setting)) in ("", None):
                raise DefinitionError(f"a feed needs {setting}, {meaning}")
            if not isinstance(value, str):
                raise SettingError(f"{setting} is {meaning}; got {value!r:.60}", setting)
        self.reset = str(Reset(self.reset, self.tz))
        for setting, most in (("replay_limit", MAX_REPLAY_LIMIT), ("keep_weeks", MAX_KEEP_WEEKS)):
            if type(value := getattr(self, setting)) is not int or not 1 <= value <= most:
                raise SettingError(f"{setting} is a whole number from 1 to {most:,}; got {value!r:.60}", setting)
