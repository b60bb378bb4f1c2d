"""The time zone that a `tz` setting names."""

from zoneinfo import ZoneInfo, available_timezones

from tickplant.tuples.errors import SettingError, suggest


def zone_named(tz: str) -> ZoneInfo:
    try:
        return ZoneInfo(tz)
    except (KeyError, ValueError, OSError):
        raise SettingError(f"there is no zone {tz!r:.60}{suggest(tz, sorted(available_timezones()))}", "tz") from None
