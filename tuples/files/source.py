"""A user's file as plain bytes that can be read more than once."""

import bz2
import gzip
import hashlib
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from tickplant.tuples.errors import NotFoundError, RowError

NOT_UTF8 = "the text is not UTF-8; save it as UTF-8, or name its encoding, such as --encoding cp1252 or utf-16"

_NOT_READ = {
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save the sheet as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
}


class Source:
    """The file is opened once, so one that is replaced meanwhile cannot be half of each."""

    def __init__(self, path: str | os.PathLike[str], encoding: str | None, stack: ExitStack) -> None:
        self.name = os.fspath(path)
        self._stack = stack
        try:
            self._file: IO[bytes] = stack.enter_context(Path(path).expanduser().open("rb"))
        except OSError as error:
            raise NotFoundError(f"cannot open {self.name}: {error.strerror}") from None
        if not self._file.seekable():
            self._replace(self._file, "wb")
        if self._start().startswith(b"\x1f\x8b"):
            self._unzip(gzip.open)
        elif re.match(rb"BZh[1-9]1AY&", self._start()):
            self._unzip(bz2.open)
        for magic, advice in _NOT_READ.items():
            if self._start().startswith(magic):
                raise RowError(f"{self.name} is {advice}")
        self.is_parquet = self._start().startswith(b"PAR1\x15")
        self._stamp = self._size_and_time()
        with self.open("rb") as file:
            self.digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        self.is_from_a_spool = bool(re.fullmatch(r"\d{12}\.csv", name := Path(path).name))
        if self.is_from_a_spool:
            # A spool's files may be alike, as when a value goes back to an earlier one, and each must be loaded.
            self.digest = hashlib.sha256(f"{name}{self.digest}".encode()).hexdigest()
        if encoding is not None and not self.is_parquet:
            try:
                self.rewrite(encoding=encoding, newline="")
            except UnicodeError as error:
                raise RowError(f"{self.name} is not {encoding} text ({error}); check --encoding") from None

    @property
    def size(self) -> int:
        return self._stamp[0]

    def path_for_duckdb(self) -> str:
        """DuckDB would take a name such as `ticks[1].csv` for a pattern, and `day=3/` for a column."""
        os.lseek(self._file.fileno(), 0, os.SEEK_SET)
        return f"/dev/fd/{self._file.fileno()}"

    def open(self, mode: str, **options: Any) -> IO[Any]:
        """From the start. Readers share one position, so they take turns."""
        os.lseek(self._file.fileno(), 0, os.SEEK_SET)
        return open(self._file.fileno(), mode, closefd=False, **options)

    def lines(self) -> IO[str]:
        """Bytes that are not UTF-8 come through as surrogates, so that their line can be named."""
        return self.open("r", encoding="utf-8-sig", errors="surrogateescape", newline="")

    def rewrite(self, encoding: str = "utf-8", newline: str | None = None, errors: str = "strict") -> None:
        """Goes on with a copy in UTF-8, by default with one kind of line end."""
        with self.open("r", encoding=encoding, newline=newline, errors=errors) as text:
            self._replace(text, "w", encoding="utf-8", newline="", errors=errors)

    def become(self, blocks: Iterable[bytes]) -> None:
        """Goes on with these bytes in place of its own."""
        copy = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        copy.writelines(blocks)
        copy.flush()
        self.check_unchanged()
        self._file = copy
        self._stamp = self._size_and_time()

    def check_unchanged(self) -> None:
        if self._size_and_time() != self._stamp:
            raise RowError(f"{self.name} changed while it was read; load it once it is complete")

    def _unzip(self, open_packed: Callable[[IO[bytes]], Any]) -> None:
        try:
            with self.open("rb") as packed, open_packed(packed) as plain:
                self._replace(plain, "wb")
        except (EOFError, OSError, zlib.error) as error:
            # bz2 raises a bare OSError for damage. One with a number is the disk's.
            if getattr(error, "errno", None):
                raise
            raise RowError(f"{self.name} is cut short or damaged ({error}); fetch it again") from None

    def _replace(self, content: Any, mode: str, **options: Any) -> None:
        copy = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with open(copy.fileno(), mode, closefd=False, **options) as out:
            shutil.copyfileobj(content, out, 1 << 20)
        self._file = copy
        self._stamp = self._size_and_time()

    def _start(self) -> bytes:
        return os.pread(self._file.fileno(), 8, 0)

    def _size_and_time(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns


def is_utf8(text: str) -> bool:
    """For what `Source.lines` gave."""
    return text.isascii() or not any("\udc80" <= character <= "\udcff" for character in text)
