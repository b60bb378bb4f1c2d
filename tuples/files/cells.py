"""A file's columns, kept in pieces on disk.

All of a file is seen before any of it is stored: its last row may be a bad one, or the one that shows whether the day
comes first. Keeping the pieces on disk allows that in flat memory, with one parse of the file.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tickplant.tuples.arrow import from_array, to_array
from tickplant.tuples.errors import RowError
from tickplant.tuples.types import Field, Type

DIGITS = b"0123456789"
NOT_AVAILABLE = ["N/A", "n/a", "N/a", "#N/A", "#N/A N/A"]
# These mean "no value" only among numbers, times and bools. NA is also a ticker.
MISSING = ["", *NOT_AVAILABLE, "NA", "na", "<NA>", "NULL", "null", "Null", "None", "NaT", "\\N", "-", "--"]

# Called with the name of a step and the share of it that is done.
Progress = Callable[[str, float], None]

# Columns are converted side by side, into one spool.
_appending = threading.Lock()


def rows_per_piece(width: int) -> int:
    return min(max((1 << 18) // width, 2048), 65_536)


class Misfit(Exception):
    """A value that cannot be read. On its way up it learns its column, and its row in the file and not the piece."""

    def __init__(self, row: int, reason: str, column: str | None = None) -> None:
        self.row, self.reason, self.column = row, reason, column


class Origin(Enum):
    """How much the file itself says of a column's type."""

    CSV = auto()
    JSON_STRINGS = auto()
    JSON_SCALARS = auto()
    JSON_NESTED = auto()
    TYPED = auto()


class Found(NamedTuple):
    row: int
    text: str
    column: str

    def misfit(self, reason: str) -> Misfit:
        return Misfit(self.row, f"{show(self.text)} {reason}", self.column)


class Cells:
    """One column. The columns of a file are cut into pieces at the same rows."""

    def __init__(self, spool: IO[bytes], name: str, origin: Origin, type_: pa.DataType = None) -> None:
        self.name, self.origin = name, origin
        self.type = pa.string() if type_ is None else type_
        # Where each piece lies in the spool, and its bytes.
        self.extents: list[tuple[int, int]] = []
        # True where a JSON object lacked this key.
        self.omitted: Cells | None = None
        self._spool = spool

    def append(self, piece: pa.Array) -> None:
        batch = pa.record_batch([piece], names=["cells"])
        with _appending:
            start = self._spool.tell()
            with pa.ipc.new_stream(self._spool, batch.schema) as writer:
                writer.write_batch(batch)
            self._spool.flush()
            self.extents.append((start, self._spool.tell() - start))
        self.type = piece.type

    def __getitem__(self, index: int) -> pa.Array:
        start, size = self.extents[index]
        return pa.ipc.open_stream(os.pread(self._spool.fileno(), size, start)).read_next_batch().column(0)

    def __iter__(self) -> Iterator[pa.Array]:
        return (self[index] for index in range(len(self.extents)))

    def map(self, change: Callable[..., pa.Array], *others: Cells) -> Cells:
        """`change` gets a piece of this column, and the same piece of each of the others."""
        changed, done = Cells(self._spool, self.name, self.origin, self.type), 0
        changed.omitted = self.omitted
        for extent, piece, *beside in zip(self.extents, self, *others, strict=True):
            try:
                result = change(piece, *beside)
            except Misfit as misfit:
                raise Misfit(done + misfit.row, misfit.reason, self.name) from None
            if result is piece:
                changed.extents.append(extent)
            else:
                changed.append(result)
            done += len(piece)
        return changed

    def first(self, pattern: str, unless: str | None = None) -> Found | None:
        """The first text that matches, the spaces round it aside."""
        done = 0
        for piece in self:
            texts = pc.utf8_trim_whitespace(piece)
            mask = matches(texts, pattern)
            if unless is not None and mask.any():
                mask &= ~matches(texts, unless)
            if mask.any():
                return Found(done + int(mask.argmax()), texts[int(mask.argmax())].as_py(), self.name)
            done += len(piece)
        return None

    @cached_property
    def sample(self) -> pa.Array:
        """The first texts that are not missing."""
        found: list[str] = []
        for piece in self:
            found += present(piece).drop_null()[: 1000 - len(found)].to_pylist()
            if len(found) == 1000:
                break
        return pa.array(found, pa.string())

    @cached_property
    def alphabet(self) -> frozenset[int]:
        """Every byte in the texts. It is far cheaper than a pattern, and often rules one out."""
        seen: set[int] = set()
        for piece in self:
            rest = text_bytes(piece)
            while rest := rest.translate(None, bytes(seen)):
                seen.update(rest[:4096])
        return frozenset(seen)

    def holds_only(self, characters: bytes) -> bool:
        return self.alphabet <= set(characters)


@dataclass
class Sheet:
    """A file as it was parsed, before its values are understood."""

    columns: list[Cells]
    # From a row's number to its place in the file, such as "line 12".
    place: Callable[[int], str]
    has_names: bool = True
    separator: str = ","
    # Whether the file puts this text in quotes on purpose, so that the spaces round it are part of it.
    protects: Callable[[str], bool] = lambda _: True


def conform(piece: pa.Array, type_: Type) -> pa.Array:
    """By the rules for a published frame."""
    try:
        return to_array(from_array(piece, Field("", type_)), type_)
    except RowError as error:
        raise Misfit(error.row or 0, error.reason) from None


def text_bytes(texts: pa.Array) -> bytes:
    _, offsets, data = texts.buffers()
    if data is None or not len(texts):
        return b""
    ends = np.frombuffer(offsets, np.int32, texts.offset + len(texts) + 1)
    return bytes(data[int(ends[texts.offset]) : int(ends[-1])])


def present(texts: pa.Array) -> pa.Array:
    """Trimmed, with null for what is missing."""
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(texts, pa.array(MISSING)), None, texts)


def flags(mask: pa.Array) -> Any:
    """As a NumPy array, in which a null is false."""
    return mask.fill_null(False).to_numpy(zero_copy_only=False, writable=True)


def matches(texts: pa.Array, pattern: str) -> Any:
    return flags(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def is_mostly(texts: pa.Array, pattern: str) -> bool:
    """A few strays do not make a column text: they are bad rows, and are named as such."""
    return bool(len(texts) and 2 * matches(texts, pattern).sum() >= len(texts))


def refuse(mask: Any, texts: pa.Array, reason: str) -> None:
    if mask.any():
        row = int(mask.argmax())
        raise Misfit(row, f"{show(str(texts[row]))} {reason}")


def show(text: str) -> str:
    return repr(text) if len(text) <= 60 else f"{text[:57]!r}..."
