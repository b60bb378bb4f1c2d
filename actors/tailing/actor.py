"""The adapter of `type = file`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from tickplant.actors.tailing.wording import as_settings
from tickplant.client.adapter import Adapter, Ports
from tickplant.project.adapters.ports import Port
from tickplant.tuples.column import Column
from tickplant.tuples.errors import DefinitionError, SettingError
from tickplant.tuples.files.formats import checked_format
from tickplant.tuples.files.settings import Settings
from tickplant.tuples.inputs import Converted
from tickplant.tuples.types import Field

ROWS = "Rows"
_POLL_SECONDS = 0.01
# In these, a line cannot be read without all that came before it, or a bad byte cannot be passed over.
_UNSUITED_ENCODINGS = ("iso2022", "hz", "utf-7", "utf-32", "idna", "punycode", "unicode-escape", "raw-unicode")


class FileAdapter(Adapter):
    @dataclass
    class Settings:
        path: Path
        rotated: str | None = None
        columns: list[str] = field(default_factory=list)
        time: list[str] = field(default_factory=list)
        time_format: str | None = None
        tz: str | None = None
        decimal_comma: bool | None = None
        encoding: str | None = None

    outputs: ClassVar[Ports] = {ROWS: Port(None, is_open=True)}
    has_handshake = True
    is_replayable = True

    @classmethod
    def check(cls, settings: Any, fields: Mapping[str, tuple[Field, ...]]) -> list[str] | None:
        if (_for_loader(settings).encoding or "").startswith(_UNSUITED_ENCODINGS):
            raise SettingError(f"a growing file cannot be in {settings.encoding}; write it in UTF-8", "encoding")
        if settings.rotated is not None and "/" in settings.rotated:
            raise SettingError("rotated is a pattern for names beside the file, such as 'trades-*.csv'", "rotated")
        if settings.path.is_dir() or settings.path.suffix in (".gz", ".bz2", ".parquet"):
            raise SettingError("path names one plain file of CSV or JSON Lines; for any other, use `load`", "path")
        return None

    def connect(self) -> None:
        # Here, so that the node does not hold Arrow and DuckDB in order to check the settings.
        from tickplant.actors.tailing.tail import Tail
        from tickplant.tuples.files.naming import Target

        found = self._describe(ROWS)
        target = Target(found["name"], self.fields(ROWS), found["key"], found["time"])
        settings = self.settings
        self._tail = Tail(
            settings.path, settings.rotated, _for_loader(settings), target, self.cursor(ROWS), _Sink(self)
        )
        self._steps = self._tail.steps()
        self.after(0, self._step)

    def _step(self) -> None:
        try:
            with self.busy():
                has_more = next(self._steps)
        except OSError as error:
            self.lose(f"cannot read {self.settings.path}: {error.strerror or error}")
        if self._tail.rotation.unread:
            self.connected()
        self.after(0 if has_more else _POLL_SECONDS, self._step)


class _Sink:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter, self._complaint = adapter, ""

    def store(self, columns: list[Column] | None, cursor: Any) -> None:
        self._adapter.emit(ROWS, [] if columns is None else Converted(columns), cursor=cursor)
        if columns is not None:
            self._adapter.heard()
            self._complaint = ""

    def reject(self, message: Any, reason: str) -> None:
        self._adapter.reject(message, reason)

    def record_gap(self, reason: str) -> None:
        self._adapter.record_gap(reason)

    def complain(self, reason: str, is_missing: bool = False) -> None:
        if reason != self._complaint:
            self._complaint = reason
            self._adapter.report("CONNECTION" if is_missing else "ERROR", "UNAVAILABLE" if is_missing else None, reason)


def _for_loader(settings: Any) -> Settings:
    try:
        if settings.time_format:
            checked_format(settings.time_format)
        return Settings.of(
            None,
            settings.columns,
            settings.time,
            settings.time_format,
            settings.tz,
            settings.decimal_comma,
            None,
            settings.encoding,
        )
    except DefinitionError as error:
        raise SettingError(as_settings(str(error))) from None
