"""Checking a replication's settings, from Python, a command or a project's file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from dataclasses import fields
from pathlib import Path
from typing import Any

from tickplant.project.alerts.schedule import Schedule
from tickplant.project.alerts.tables import ALERT_TABLES
from tickplant.project.conversion import convert, hints_of
from tickplant.project.replication.lists import (
    MAX_INSTRUMENT_BYTES,
    MAX_INSTRUMENTS,
    instrument,
    read_instruments,
    read_mapping,
)
from tickplant.project.replication.mapping import parse_rules
from tickplant.project.replication.spec import MAX_PAIRS, ReplicationSpec
from tickplant.project.settings import check_names
from tickplant.project.specs import blaming, check_name, column_names
from tickplant.project.system_tables import SYSTEM_TABLES
from tickplant.tuples.errors import DefinitionError, SettingError, suggest
from tickplant.tuples.types import TIMESTAMP
from tickplant.tuples.values import to_cell

_FILES = {"instruments_file": ("instruments", read_instruments), "type_mapping_file": ("type_mapping", read_mapping)}
_CHOICES = {"mode": ("live", "batch"), "reload_mode": ("allow", "truncate", "prohibit")}
_INTERVAL = ("interval_start", "interval_end")
_FLAGS = ("replicate_all_streams", "low_latency", "start_from_current_time")
_NOT_TIMEBASE = "TimeBase's own wire protocol is not supported, and both ends must be tickplant nodes"


def with_files_read(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A replication keeps what its files said when it was defined, and does not need them again."""
    settings = dict(settings)
    for setting, (filled, read) in _FILES.items():
        if (path := settings.pop(setting, None)) is not None:
            if settings.get(filled):
                raise SettingError(f"give either {filled} or {setting}", setting)
            with blaming(setting):
                settings[filled] = read(folder / Path(str(path)).expanduser())
    return settings


def replication_spec(settings: dict[str, Any], folder: Path) -> ReplicationSpec:
    for name, value in settings.items():
        if name.startswith("compatible_with") and value not in (False, "false", {"3": False}):
            raise SettingError(f"compatibility with 4.3 is for a TimeBase server. {_NOT_TIMEBASE}", name)
    # Every pair has connections of its own, whatever these say.
    settings = {
        name: value
        for name, value in settings.items()
        if value is not None and not (name.startswith("compatible_with") or name.endswith("dedicated_connection"))
    }
    check_names("a replication", settings, [*(each.name for each in fields(ReplicationSpec)), *_FILES])
    hints = hints_of(ReplicationSpec)
    given = with_files_read(settings, folder)
    spec = ReplicationSpec(**{name: convert(name, value, hints[name]) for name, value in given.items()})
    for check in (_check_types, _check_ends, _check_streams, _check_timing, _check_lists):
        check(spec)
    return spec


def _check_types(spec: ReplicationSpec) -> None:
    for name, hint in hints_of(ReplicationSpec).items():
        value = getattr(spec, name)
        if name in _FLAGS and not isinstance(value, bool):
            raise SettingError(f"{name} is true or false; got {value!r:.60}", name)
        if hint in (str, str | None) and not isinstance(value, hint):
            raise SettingError(f"{name} is text; got a {type(value).__name__}", name)
    for name, choices in _CHOICES.items():
        setattr(spec, name, chosen := getattr(spec, name).lower())
        if chosen not in choices:
            raise SettingError(f"there is no {name} {chosen[:60]!r}{suggest(chosen, choices)}", name)


def _check_ends(spec: ReplicationSpec) -> None:
    for end in ("source", "target"):
        if str(getattr(spec, f"{end}_url")).strip().lower().startswith(("dxtick:", "dstick:", "dxctick:")):
            raise SettingError(f"{end}_url is a TimeBase address. {_NOT_TIMEBASE}, at tcp://HOST:PORT", f"{end}_url")
        if (getattr(spec, f"{end}_user") is None) != (getattr(spec, f"{end}_password") is None):
            given = f"{end}_user" if getattr(spec, f"{end}_password") is None else f"{end}_password"
            raise SettingError(f"give both {end}_user and {end}_password, or neither", given)


def _check_streams(spec: ReplicationSpec) -> None:
    with blaming("streams"):
        spec.streams = _pairs(spec.streams)
    with blaming("exclude_streams"):
        spec.exclude_streams = sorted(set(map(check_name, column_names(spec.exclude_streams))))
    chosen = [name for name in ("source_stream", "replicate_all_streams", "streams") if getattr(spec, name)]
    if not chosen:
        raise DefinitionError("say what to copy, with one of source_stream, replicate_all_streams and streams")
    if len(chosen) > 1:
        raise SettingError(f"{' and '.join(chosen)} each say what to copy; give only one", chosen[-1])
    if spec.target_stream is not None and spec.source_stream is None:
        raise SettingError("target_stream goes with source_stream; give that, or leave this out", "target_stream")
    if spec.exclude_streams and not spec.replicate_all_streams:
        raise SettingError("exclude_streams goes with replicate_all_streams; turn that on", "exclude_streams")
    if len(spec.streams) > MAX_PAIRS:
        raise SettingError(f"a replication has at most {MAX_PAIRS:,} pairs", "streams")
    targets: set[str] = set()
    with blaming("target_stream" if spec.target_stream else chosen[0]):
        for source, target in spec.pairs:
            check_name(source)
            if check_name(target) in (*SYSTEM_TABLES, *ALERT_TABLES):
                raise DefinitionError(f"{target} is a system stream, which its own node fills; choose another target")
            if target in targets:
                raise DefinitionError(f"{target} is the target of two pairs; give each its own")
            targets.add(target)
    spec.target_stream = spec.target_stream or spec.source_stream


def _pairs(given: Any) -> list[str]:
    """A name alone is both source and target."""
    listed: Any = list(given.items()) if isinstance(given, Mapping) else given
    if isinstance(listed, list | tuple):
        listed = [":".join(map(str, each)) if isinstance(each, list | tuple) else each for each in listed]
    parts = [each.partition(":") for each in column_names(listed)]
    return [f"{source.strip()}:{(target if colon else source).strip()}" for source, colon, target in parts]


def _check_timing(spec: ReplicationSpec) -> None:
    for name in _INTERVAL:
        setattr(spec, name, _time(name, getattr(spec, name)))
    if spec.interval_start is not None and spec.interval_end is not None and spec.interval_end <= spec.interval_start:
        raise SettingError("interval_end is not after interval_start, so nothing would be copied", "interval_end")
    if spec.start_from_current_time and spec.interval_start is not None:
        raise SettingError(
            "start_from_current_time and interval_start each say where to begin; give one", "interval_start"
        )
    if spec.schedule is not None:
        if spec.mode != "batch":
            raise SettingError("a schedule goes with the mode batch; a live replication never pauses", "schedule")
        try:
            Schedule(spec.schedule, spec.schedule_tz)
        except SettingError as error:
            raise SettingError(str(error), "schedule_tz" if error.setting == ("tz",) else "schedule") from None


def _check_lists(spec: ReplicationSpec) -> None:
    if spec.instruments is not None:
        with blaming("instruments"):
            spec.instruments = listed = sorted(set(map(instrument, column_names(spec.instruments))))
            if not listed:
                raise DefinitionError("the list names no instrument; to copy them all, give no list")
            if len(listed) > MAX_INSTRUMENTS or sum(len(each.encode()) for each in listed) > MAX_INSTRUMENT_BYTES:
                raise DefinitionError(
                    f"a list has at most {MAX_INSTRUMENTS:,} instruments and {MAX_INSTRUMENT_BYTES:,} bytes"
                )
    with blaming("type_mapping"):
        lines = (
            spec.type_mapping.splitlines() if isinstance(spec.type_mapping, str) else column_names(spec.type_mapping)
        )
        spec.type_mapping = list(map(str, parse_rules([line for line in lines if line.strip()])))


def in_plain_values(settings: dict[str, Any]) -> dict[str, Any]:
    """Python's times, paths and collections, as what a socket carries."""
    plain = {name: list(value) if isinstance(value, Set | Iterator) else value for name, value in settings.items()}
    plain |= {name: str(value) for name, value in settings.items() if isinstance(value, Path)}
    return plain | {name: _time(name, settings[name]) for name in _INTERVAL if name in settings}


def default_name(settings: dict[str, Any]) -> str:
    """That of its one target, or of its first."""
    with blaming("streams"):
        targets = [each.partition(":")[2] for each in _pairs(settings.get("streams"))]
    return str(settings.get("target_stream") or settings.get("source_stream") or next(iter(targets), "all"))


def _time(setting: str, value: Any) -> int | None:
    try:
        cell = to_cell(value, TIMESTAMP)
    except ValueError as error:
        raise SettingError(f"{setting}: {error}", setting) from None
    return None if cell is None else int(cell)
