"""Copying a stream's log while its process appends to it, rolls it and trims it."""

import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from tickplant.storage.files import damage
from tickplant.storage.segment import FIRST_RECORD, BadRecordError, Segment, segment_path

_CHUNK_BYTES = 4 << 20


class HeldFile:
    """It stays readable when it is unlinked, or when another takes its name."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        stack.callback(os.close, self._descriptor)
        self.measure()

    def measure(self) -> None:
        self.size = os.fstat(self._descriptor).st_size

    def copy_to(self, target: Path) -> None:
        """As much as it held when it was last measured."""
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("xb") as file:
            while chunk := os.pread(self._descriptor, min(_CHUNK_BYTES, self.size - file.tell()), file.tell()):
                file.write(chunk)


class HeldLog:
    """Raises DamageError or FileNotFoundError for a hole, which may be only a roll or a trim that it ran into."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self._stack = folder, stack
        self._segments: dict[int, HeldFile] = {}
        self.extend()

    def extend(self) -> None:
        """Takes in what has been written since. The end before that is where `copy_to` may stop at the earliest."""
        self._least_end = max(((number, held.size) for number, held in self._segments.items()), default=(0, 0))
        names = [name.partition(".") for name in os.listdir(self.folder)]
        firsts, logs, indexes = (
            [int(stem) for stem, _, suffix in names if suffix == kind and stem.isdecimal()]
            for kind in ("first", "log", "index")
        )
        if not logs:
            raise damage(f"{self.folder} holds no log")
        start = self._least_end[0] or max(firsts, default=min(logs))
        # An index is written only once the next segment exists.
        for number in range(start, max(start, *logs, *(each + 1 for each in indexes)) + 1):
            if number not in self._segments:
                try:
                    self._segments[number] = HeldFile(segment_path(self.folder, number), self._stack)
                except FileNotFoundError:
                    raise damage(f"{segment_path(self.folder, number)} is missing") from None
            self._segments[number].measure()

    def copy_to(self, target: Path, until_ns: int) -> None:
        """The copy ends before the first record that is unfinished, or was committed later."""
        target.mkdir(parents=True, exist_ok=True)
        segment_path(target, min(self._segments)).with_suffix(".first").touch()
        for number, held in self._segments.items():
            held.copy_to(path := segment_path(target, number))
            try:
                end = held.size if number < self._least_end[0] else self._end_of(Segment(path), until_ns)
            except BadRecordError as bad:
                raise BadRecordError(held.path, bad.offset) from None
            if end < held.size or number + 1 not in self._segments:
                os.truncate(path, end)
                return
            with suppress(FileNotFoundError):  # It is only a cache.
                shutil.copyfile(held.path.with_suffix(".index"), path.with_suffix(".index"))

    def _end_of(self, segment: Segment, until_ns: int) -> int:
        end = FIRST_RECORD
        try:
            for header, record in segment.scan():
                # If the clock was set back, records that were acknowledged long ago seem to lie in the future.
                is_later = header.commit_time > until_ns and (segment.number, end + len(record)) > self._least_end
                if is_later and end >= segment.first_data:
                    break
                end += len(record)
        except BadRecordError as bad:
            if end < segment.first_data or segment.number + 1 in self._segments or segment.was_synced_past(bad.offset):
                raise
        return end
