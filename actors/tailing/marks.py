"""An open file, and the mark by which a place in it is known again under another name, or in a copy."""

import gzip
import os
import shutil
import stat
import tempfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

# How much of a file's start, and of what lies before a place in it, stands for the whole.
SAMPLE_BYTES = 1024


class File:
    """It is closed once nothing refers to it. Until then its inode cannot become another file's."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        # Opening a pipe would wait for ever.
        self._descriptor = self._content = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self.inode = self.status.st_ino
        if not stat.S_ISREG(self.status.st_mode):
            raise OSError(f"{path} is not a plain file")

    def __del__(self) -> None:
        if hasattr(self, "_descriptor"):
            os.close(self._descriptor)

    @property
    def status(self) -> os.stat_result:
        return os.fstat(self._descriptor)

    @property
    def size(self) -> int:
        return os.fstat(self._content).st_size

    def read(self, start: int, stop: int) -> bytes:
        return os.pread(self._content, max(stop - start, 0), start)

    def unzip(self) -> None:
        """A damaged one is left as it is, to be reported as a file that cannot be read."""
        self._plain: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        with (
            suppress(EOFError, gzip.BadGzipFile, zlib.error),
            open(self._descriptor, "rb", closefd=False) as packed,
            gzip.open(packed) as plain,
        ):
            shutil.copyfileobj(plain, self._plain, 1 << 20)
            self._plain.flush()
            self._content = self._plain.fileno()

    def first_text(self) -> int:
        """A program that writes on at its old offset after a truncation leaves zeros before it."""
        if self.read(0, 4) != bytes(4):
            return 0
        at = 0
        while (block := self.read(at, at + (1 << 20))) and block == bytes(len(block)):
            at += len(block)
        return at + len(block) - len(block.lstrip(b"\0"))

    def is_start_of(self, other: "File") -> bool:
        size = self.size
        spans = [(0, min(size, SAMPLE_BYTES)), (max(size - SAMPLE_BYTES, 0), size)]
        return all(self.read(*span) == other.read(*span) for span in spans)


@dataclass(eq=False)
class Mark:
    """Kept in streams' logs. Add to it only at the end."""

    inode: int
    # Where the text begins, and the end and checksum of its first bytes: up to its first row, once it has one.
    start: int
    first_end: int
    first_sum: int
    # All before this is stored.
    offset: int = 0
    last_sum: int = 0
    lines: int = 0
    # The end of the lines from which the layout was judged.
    head_end: int = 0
    is_done: bool = False

    @property
    def is_begun(self) -> bool:
        """Whether the file's layout is known, or it has been passed over."""
        return bool(self.head_end or self.offset or self.is_done)

    @staticmethod
    def at_start(file: File) -> "Mark":
        start = file.first_text()
        first = file.read(start, start + SAMPLE_BYTES)
        return Mark(file.inode, start, start + len(first), zlib.crc32(first))

    def pass_over(self, file: File) -> "Mark":
        self.offset, self.is_done = file.size, True
        self.last_sum = zlib.crc32(file.read(self.sample_start(self.offset), self.offset))
        return self

    def sample_start(self, offset: int) -> int:
        return max(offset - SAMPLE_BYTES, self.start)

    def begins(self, file: File) -> bool:
        return zlib.crc32(file.read(self.start, self.first_end)) == self.first_sum

    def fits(self, file: File) -> bool:
        return self.begins(file) and zlib.crc32(file.read(self.sample_start(self.offset), self.offset)) == self.last_sum
