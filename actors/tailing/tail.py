"""Follows a name through its files, a bounded step at a time. It knows nothing of actors or streams."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from tickplant.actors.tailing.marks import File
from tickplant.actors.tailing.reader import Changed, NoRows, Reader
from tickplant.actors.tailing.rotation import Rotation
from tickplant.actors.tailing.wording import as_settings
from tickplant.tuples.column import Column
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.files.naming import Target
from tickplant.tuples.files.settings import Settings

_SURVEY_SECONDS = 1.0


class Sink(Protocol):
    def store(self, columns: list[Column] | None, cursor: Any) -> None: ...
    def reject(self, message: Any, reason: str) -> None: ...
    def record_gap(self, reason: str) -> None: ...
    def complain(self, reason: str, is_missing: bool = False) -> None: ...


class Tail:
    def __init__(self, path: Path, rotated: str | None, settings: Settings, target: Target, saved: Any, sink: Sink):
        self._path, self._settings, self._target, self._sink = path, settings, target, sink
        self.rotation = Rotation(path, rotated, saved, sink.record_gap)
        self._saved_marks = saved and saved[2]
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._surveyed_at, self._surveyed_state = 0.0, self._state()
        self._reader: Reader | None = None

    def steps(self) -> Iterator[bool]:
        """After each step, whether there may be more to do at once."""
        while True:
            self._surveyed_at, self._surveyed_state = time.monotonic(), self._state()
            if not self.rotation.survey():
                yield False
                continue
            if self.rotation.cursor()[2] != self._saved_marks:
                self._store(None)
            try:
                yield from self._follow()
            except Changed:
                yield True

    def _store(self, columns: list[Column] | None) -> None:
        cursor = self.rotation.cursor()
        self._saved_marks = cursor[2]
        self._sink.store(columns, cursor)

    def _follow(self) -> Iterator[bool]:
        """Until it is time for another survey."""
        if not self.rotation.unread:
            self._sink.complain(f"{self._path} does not exist; waiting for it", is_missing=True)
            yield from self._wait()
            return
        (file, mark), *later = self.rotation.unread
        # Its writer may go on with a renamed file until it has begun the next.
        is_all = any(each.size for each, _ in later)
        if self._reader is None or (self._reader.file, self._reader.mark) != (file, mark):
            self._reader, is_new = None, not mark.is_begun
            try:
                self._reader = Reader(file, mark, is_all, self._settings, self._target, self._spool)
            except (NoRows, DefinitionError) as error:
                if isinstance(error, DefinitionError):
                    reason = f"{file.name} cannot be read: {as_settings(str(error))}"
                    self._sink.record_gap(reason) if is_all else self._sink.complain(reason)
                if is_all:
                    mark.pass_over(file)
                yield from [True] if is_all else self._wait()
                return
            if is_new:  # Only now is its identity sure, and an earlier file may have been copied away meanwhile.
                yield True
                return
        while not self._is_due(file):
            offset = mark.offset
            for columns, faults in self._reader.read(is_all):
                for text, reason in faults:
                    self._sink.reject(text, reason)
                self._store(columns)
                yield True
            if mark.offset == offset:
                mark.is_done = is_all
                yield is_all
                if is_all:
                    return

    def _wait(self) -> Iterator[bool]:
        yield False
        while not self._is_due(None):
            yield False

    def _is_due(self, reading: File | None) -> bool:
        if time.monotonic() - self._surveyed_at > _SURVEY_SECONDS:
            return True
        state, before = self._state(), self._surveyed_state
        return state != before if reading is None else (state[0], not state[1]) != (before[0], not before[1])

    def _state(self) -> tuple[int, int, int]:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return 0, 0, 0
        return status.st_ino, status.st_size, status.st_mtime_ns
