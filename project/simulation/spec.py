"""A simulation's settings, which are the same for a project's adapter and for `tickplant simulate`."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from tickplant.project.simulation import parts
from tickplant.project.simulation.sbfs import SimStream
from tickplant.project.specs import blaming, check_name, column_names
from tickplant.tuples.errors import DefinitionError, SettingError
from tickplant.tuples.files.dialect import dated
from tickplant.tuples.files.formats import checked_format
from tickplant.tuples.files.settings import Settings

_FILE_SETTINGS = ("columns", "time", "time_format", "tz", "decimal_comma", "types", "encoding")


@dataclass
class SimulationSpec:
    """With neither a file nor a stream, the rows are made up."""

    ACTOR: ClassVar[str] = "tickplant.actors.simulation:SimulationActor"

    into: str | None = None
    file: str | None = None
    stream: str | None = None
    sim_stream: str | None = None
    rate: float | None = None
    speed: float | None = None
    flat_out: bool = False
    loop: bool = False
    rows: int | None = None
    seed: int = 0
    stamp: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    time: list[str] = field(default_factory=list)
    time_format: str | None = None
    tz: str | None = None
    decimal_comma: bool | None = None
    types: dict[str, str] = field(default_factory=dict)
    encoding: str | None = None

    def __post_init__(self) -> None:
        self._check_each()
        self._check_together()

    @property
    def is_sbfs(self) -> bool:
        return self.file is not None and self.file.lower().endswith(".sbfs")

    def file_settings(self, key: list[str] | None = None) -> Settings:
        return Settings.of(key, *(getattr(self, setting) for setting in _FILE_SETTINGS))

    def path(self, folder: Path) -> Path:
        assert self.file is not None
        return parts.find(os.path.expanduser(self.file), folder)

    def check(self, folder: Path, describe: parts.Describe) -> list[str]:
        """Raises SettingError, or returns warnings. It reads no data file."""
        return parts.plan(self, folder, describe)[1]

    def files(self, folder: Path) -> list[Path]:
        """Those whose change restarts the adapter."""
        found = [] if self.file is None else [self.path(folder)]
        with suppress(DefinitionError):
            found += filter(None, (parts.data_path(sim, folder) for sim in self._sim_streams(folder)))
        return list(dict.fromkeys(found))

    def targets(self, folder: Path) -> list[str]:
        return [sim.name for sim in self._sim_streams(folder)] if self.into is None else [self.into]

    def _sim_streams(self, folder: Path) -> list[SimStream]:
        """None if the file is at fault, which is for `check` to say."""
        with suppress(DefinitionError):
            if self.is_sbfs:
                return parts.sim_streams(self, folder)[0]
        return []

    def _check_each(self) -> None:
        for setting in ("into", "stream"):
            if (name := getattr(self, setting)) is not None:
                with blaming(setting):
                    check_name(name)
        for setting in ("file", "sim_stream", "time_format", "tz", "encoding"):
            self._require(setting, "text", lambda value: value is None or (type(value) is str and "\0" not in value))
        for setting in ("rate", "speed"):
            self._require(
                setting, "a number from 0.000001 to 1000000000", lambda value: value is None or _is_pace(value)
            )
        for setting in ("flat_out", "loop"):
            self._require(setting, "true or false", lambda value: type(value) is bool)
        self._require("decimal_comma", "true or false", lambda value: value is None or type(value) is bool)
        self._require("rows", "a positive whole number", lambda value: value is None or _is_whole(value, 1))
        self._require("seed", "a whole number from 0", lambda value: _is_whole(value, 0))
        with blaming("stamp"):
            self.stamp = column_names(self.stamp)
        for setting in _FILE_SETTINGS:
            alone: Any = dict.fromkeys(_FILE_SETTINGS) | {setting: getattr(self, setting)}
            try:
                Settings.of(None, **alone)
            except DefinitionError as error:
                # A project's file has no options.
                raise SettingError(str(error).removeprefix("--"), setting) from None
        with blaming("time_format"):
            if self.time_format:
                checked_format(dated(self.time_format) if self.is_sbfs else self.time_format)
        settings = self.file_settings()
        self.columns, self.time, self.types = settings.columns, settings.time, dict(self.types or {})

    def _check_together(self) -> None:
        if self.file is not None and self.stream is not None:
            raise SettingError("a simulation replays a file or a stream; give one of them", "stream")
        paces = [setting for setting in ("rate", "speed", "flat_out") if getattr(self, setting)]
        if len(paces) > 1:
            raise SettingError(f"{_spelt(paces[0])} and {_spelt(paces[1])} both set the pace; give one", paces[1])
        # What is amiss for want of a file blames no setting, or it would be reported after any error in `file`.
        is_made_up = self.file is None and self.stream is None
        if self.sim_stream is not None and not self.is_sbfs:
            raise SettingError("sim-stream chooses a stream of an .sbfs file; leave it out")
        if is_made_up and self.speed:
            raise SettingError("made-up rows have no timing of their own for speed to multiply; give rate")
        if is_made_up and self.loop:
            raise SettingError("made-up rows never run out, so there is nothing to loop; leave loop out")
        if self.seed and not (is_made_up or self.is_sbfs):
            raise SettingError("a replay makes up no rows, so it has no use for a seed; leave it out", "seed")
        for setting in _FILE_SETTINGS:
            if getattr(self, setting) in (None, [], {}):
                continue
            if self.file is None and not (self.stream and setting == "time"):
                raise SettingError(f"{_spelt(setting)} says how to read a file; give file, or leave it out")
            if self.is_sbfs and setting in ("columns", "time", "types"):
                raise SettingError(f"an .sbfs file names its own columns; leave {setting} out", setting)

    def _require(self, setting: str, expected: str, is_good: Callable[[Any], bool]) -> None:
        if not is_good(value := getattr(self, setting)):
            raise SettingError(f"{_spelt(setting)} is {expected}; got {value!r:.60}", setting)


def _is_pace(value: Any) -> bool:
    return type(value) in (int, float) and bool(1e-6 <= value <= 1e9)


def _is_whole(value: Any, least: int) -> bool:
    return type(value) is int and least <= value < 1 << 63


def _spelt(setting: str) -> str:
    return setting.replace("_", "-")
