"""Market data from a FIX log file of any version, which may still be growing."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

from tickplant.actors.fix.entries import ENTRIES, INCREMENT, OUTPUTS, SNAPSHOT, Entries
from tickplant.actors.fix.framing import MAX_MESSAGE, checksum_fault
from tickplant.actors.fix.logs import Found, logged_at, scan
from tickplant.actors.fix.message import Message, shown
from tickplant.actors.tailing.marks import File, Mark
from tickplant.actors.tailing.rotation import Rotation
from tickplant.client.adapter import Adapter, Ports
from tickplant.tuples.errors import SettingError
from tickplant.tuples.types import Field

_POLL_SECONDS = 0.05
# The second only for a message that does not fit the first.
_STEP_BYTES = (128 << 10, 2 * MAX_MESSAGE)


class FixLogAdapter(Adapter):
    @dataclass
    class Settings:
        path: Path
        rotated: str | None = None
        checksums: bool = True
        tz: str | None = None
        tags: dict[str, int] = field(default_factory=dict)

        def zone(self) -> tzinfo:
            try:
                return ZoneInfo(self.tz) if self.tz else UTC
            except (LookupError, ValueError, OSError):
                raise SettingError(
                    f"there is no time zone {self.tz!r}; use a name such as Europe/London", "tz"
                ) from None

    outputs: ClassVar[Ports] = OUTPUTS
    has_handshake = True
    is_replayable = True

    @classmethod
    def check(cls, settings: Any, fields: Mapping[str, tuple[Field, ...]]) -> None:
        Entries(fields[ENTRIES], settings.tags)
        settings.zone()
        if settings.path.is_dir() or settings.path.suffix in (".gz", ".bz2", ".xz", ".zip", ".zst"):
            raise SettingError("path names one plain file; unpack a compressed one first", "path")

    def connect(self) -> None:
        settings = self.settings
        self._entries, self._zone = Entries(self.fields(ENTRIES), settings.tags), settings.zone()
        self._saved = self.cursor(ENTRIES)
        self._rotation = Rotation(settings.path, settings.rotated, self._saved, self.record_gap)
        self._complaint = ""
        self.after(0, self._step)

    def _step(self) -> None:
        try:
            with self.busy():
                has_more = not self._rotation.survey() or self._read()
        except OSError as error:
            self.lose(f"cannot read {self.settings.path}: {error.strerror or error}")
        cursor = self._rotation.cursor()
        if not self._saved or cursor[2] != self._saved[2]:
            self.emit(ENTRIES, [], cursor=cursor)
            self._saved = cursor
        self.after(0 if has_more else _POLL_SECONDS, self._step)

    def _read(self) -> bool:
        if not self._rotation.unread:
            self._complain("CONNECTION", "UNAVAILABLE", f"{self.settings.path} does not exist; waiting for it")
            return False
        self.connected()
        (file, mark), *later = self._rotation.unread
        # Its writer may go on with a renamed file until it has begun the next.
        is_final = any(each.size for each, _ in later)
        offset = mark.offset or mark.start
        base = mark.sample_start(offset)
        for size in _STEP_BYTES:
            # In one read, so that the new bytes are sure to follow the old.
            data = file.read(base, min(offset + size, max(file.size, offset)))
            old, new = data[: offset - base], data[offset - base :]
            if zlib.crc32(old) != mark.last_sum or not mark.begins(file):
                return True
            found = list(scan(new, is_final and len(new) < size))
            if found or len(new) < size:
                break
        for each in found:
            self._take(each, file, mark)
        if found:
            self.heard()
            mark.offset = offset + found[-1].end
            mark.last_sum = zlib.crc32(data[mark.sample_start(mark.offset) - base : mark.offset - base])
            return True
        if (mark.offset or new) and not mark.lines and b"8=FIX" not in new:
            self._complain("ERROR", None, f"{file.name} holds no FIX message so far; it must be ASCII or UTF-8 text")
        mark.is_done = is_final
        return is_final

    def _take(self, found: Found, file: File, mark: Mark) -> None:
        if not found.raw:
            return
        mark.lines += 1
        try:
            if found.fault:
                raise ValueError(found.fault)
            message = Message(found.raw)
            if self.settings.checksums and (fault := checksum_fault(found.raw)):
                raise ValueError(f"{fault}; if the log was edited, set checksums = false")
            if message.type in (SNAPSHOT, INCREMENT):
                self._logged_at = logged_at(found.prefix, self._zone)
                self.receive(message)
        except ValueError as error:
            self.reject(shown(found.raw), f"{file.name}, message {mark.lines:,}: {error}")

    def on_message(self, message: Message) -> None:
        self.emit(ENTRIES, self._entries.rows(message, self._logged_at))

    def _complain(self, type_: str, action: str | None, reason: str) -> None:
        if reason != self._complaint:
            self._complaint = reason
            self.report(type_, action, reason)
