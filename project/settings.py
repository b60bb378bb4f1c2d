"""Which settings each kind of table takes, in Python and in a project's files alike."""

import os
from collections.abc import Collection, Iterable
from dataclasses import fields
from datetime import date, timedelta
from typing import Any

from tickplant.project.specs import StreamSpec
from tickplant.tuples.errors import DefinitionError, SettingError, suggest

STREAM_SETTINGS = [each.name for each in fields(StreamSpec)][1:]

_OF_ANY_TABLE = ["keep_rows", "keep_for", "indices", "publish_interval", "description"]
_RULES = ["insert_rules", "update_rules"]
# By the setting that says what a table is made from.
TABLE_SETTINGS = {
    "fields": [*STREAM_SETTINGS, *_RULES, *_OF_ANY_TABLE],
    "classes": [*STREAM_SETTINGS, *_RULES, *_OF_ANY_TABLE],
    "stream": ["stream", "key", *_RULES, *_OF_ANY_TABLE],
    "query": ["query", "time", "lateness", *_OF_ANY_TABLE],
}
# Only an lvconf file gives these. They travel in one map under this name.
FROM_LVCONF = "from lvconf"


def check_names(owner: str, given: Iterable[str], known: Collection[str]) -> None:
    for setting in given:
        if setting not in known:
            raise SettingError(f"{owner} has no setting {setting!r}{suggest(setting, known)}", setting)


def split_table_settings(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of the table's own stream, if it has one, and the rest."""
    settings = dict(settings)
    from_lvconf = settings.pop(FROM_LVCONF, {})
    check_names("a table", settings, dict.fromkeys(each for known in TABLE_SETTINGS.values() for each in known))
    made_from = list({"fields" if each == "classes" else each for each in TABLE_SETTINGS if each in settings})
    if len(made_from) != 1:
        raise DefinitionError("give a table one of: its fields, the stream= that it follows, or a query=")
    if made_from == ["query"] and "key" in settings:
        raise SettingError("a table made by a query has that query's key: what it groups by, or its source's", "key")
    for setting in settings:
        if setting not in TABLE_SETTINGS[made_from[0]]:
            others = " or ".join(
                kind for kind, known in TABLE_SETTINGS.items() if setting in known and kind != "classes"
            )
            raise SettingError(f"this table has no setting {setting!r}, which goes with {others}", setting)
    of_stream = {each: settings.pop(each) for each in STREAM_SETTINGS if each in settings and made_from == ["fields"]}
    return of_stream, settings | from_lvconf


def plain(value: Any) -> Any:
    """Python's own kinds of value, as a file would give them."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, date):
        return f"{value:%Y-%m-%d}"
    return os.fspath(value) if isinstance(value, os.PathLike) else value
