"""A cron expression in a zone, with times as nanoseconds."""

from collections.abc import Iterator
from datetime import datetime

from cronsim import CronSim, CronSimError

from tickplant.project.zones import zone_named
from tickplant.tuples.errors import SettingError

_SECOND = 1_000_000_000


class Schedule:
    def __init__(self, cron: str, tz: str) -> None:
        self._zone = zone_named(tz)
        # LiveView's schedules have Quartz's `?` for a day that does not matter.
        parts = cron.replace("?", "*").split()
        # Only with five fields does the library run a daily time once on the day that the clock changes.
        self._cron = " ".join(parts[1:] if len(parts) == 6 and parts[0] in ("0", "00") else parts)
        try:
            next(CronSim(self._cron, datetime.now(self._zone)))
        except (CronSimError, StopIteration, ValueError) as error:
            raise SettingError(
                f"{cron!r:.60} is not a schedule ({str(error).lower() or 'it never comes'}); give "
                '[second] minute hour day month weekday, as in "30 16 * * MON-FRI"',
                "cron",
            ) from None

    def after(self, time: int) -> Iterator[int]:
        times = (int(each.timestamp()) * _SECOND for each in CronSim(self._cron, self._local(time // _SECOND)))
        # In an hour that the clock shows twice, the library may begin with the first showing.
        return (each for each in times if each > time)

    def until(self, time: int) -> Iterator[int]:
        """The newest first."""
        earlier = CronSim(self._cron, self._local(time // _SECOND + 1), reverse=True)
        return (each for each in (int(moment.timestamp()) * _SECOND for moment in earlier) if each <= time)

    def _local(self, seconds: int) -> datetime:
        return datetime.fromtimestamp(seconds, self._zone)
