"""A spool's settings, which the command, Python and a project's file share."""

import os
import re
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from pathlib import Path
from typing import Any

from tickplant.project.alerts.schedule import Schedule
from tickplant.project.conversion import convert, hints_of, to_span
from tickplant.project.settings import check_names, plain
from tickplant.project.specs import blaming, column_names, to_seconds
from tickplant.tuples.errors import SettingError

BEGINNING, NOW = "beginning", "now"

_REQUIRED = {
    "config": "the folder that has a folder for each subscriber",
    "spool": "the folder to write to",
    "source": "the table or stream of facts",
}
_TEXTS = ("cron", "relation_field", "column_field", "date_field", "value_field")


@dataclass
class SpoolSpec:
    config: str
    spool: str
    source: str
    once: bool = False
    cron: str | None = None
    # In seconds, like `settle`.
    interval: float = 1
    # For how long a subscriber's files must have been left alone before they are believed.
    settle: float = 2
    today: str | None = None
    tz: str = "UTC"
    # Whether a fact at midnight has a time too.
    intraday: bool = False
    # Where a new subscriber begins.
    start: str = BEGINNING
    relation_field: str | None = None
    column_field: str | None = None
    date_field: str | None = None
    value_field: str | None = None
    # Of a wide source, each `FIELD` or `COLUMN=FIELD`.
    columns: list[str] = field(default_factory=list)
    # None leaves it to the source.
    deletions: bool | None = None

    def __post_init__(self) -> None:
        for setting in (*_REQUIRED, "tz", "start", *_TEXTS):
            value = getattr(self, setting)
            if not (isinstance(value, str) and value and "\0" not in value) and not (
                value is None and setting in _TEXTS
            ):
                raise SettingError(f"{setting} is text; got {value!r}", setting)
        for setting in ("once", "intraday", "deletions"):
            if not isinstance(getattr(self, setting), bool | None):
                raise SettingError(f"{setting} is true or false; got {getattr(self, setting)!r}", setting)
        self.interval = to_seconds("interval", self.interval) or 0
        self.settle = to_seconds("settle", self.settle, may_be_zero=True) or 0
        self.today = None if self.today is None else _day(self.today)
        self.tz = "UTC" if self.tz.upper() == "UTC" else self.tz
        Schedule(self.cron or "* * * * *", self.tz)
        if self.cron and self.once:
            raise SettingError("a spool runs once or by cron; give one of the two", "cron")
        if self.start not in (BEGINNING, NOW):
            raise SettingError(f"start is {BEGINNING} or {NOW}; got {self.start!r}", "start")
        with blaming("columns"):
            self.columns = column_names(self.columns)
        if self.columns and (self.column_field or self.value_field):
            raise SettingError("columns is for a wide source, which has no column field or value field", "columns")


def spool_spec(settings: dict[str, Any], folder: Path) -> SpoolSpec:
    """Relative paths begin at the folder."""
    check_names("a spool", settings, [each.name for each in fields(SpoolSpec)])
    given, hints = {}, hints_of(SpoolSpec)
    for setting, value in settings.items():
        with blaming(setting):
            value = to_span(setting, value) if setting in ("interval", "settle") else value
            if value is not None:
                given[setting] = convert(setting, plain(value), hints[setting])
    for setting, meaning in _REQUIRED.items():
        if setting not in given:
            raise SettingError(f"give a spool its {setting}: {meaning}")
    spec = SpoolSpec(**given)
    spec.config, spec.spool = (os.path.abspath(folder / os.path.expanduser(each)) for each in (spec.config, spec.spool))
    if Path(spec.spool).is_relative_to(spec.config):
        raise SettingError("the spool folder is in the config folder, where it would pass for a subscriber", "spool")
    return spec


def _day(given: Any) -> str:
    try:
        is_loaders = re.fullmatch(r"\d\d?/\d\d?/\d{4}", given)
        return (datetime.strptime(given, "%m/%d/%Y").date() if is_loaders else date.fromisoformat(given)).isoformat()
    except (TypeError, ValueError):
        raise SettingError(f"today is a date, such as 2024-03-28 or 03/28/2024; got {given!r}", "today") from None
