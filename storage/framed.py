"""Files that are written once, as checksummed msgpack frames: checkpoints, bases and segment indexes."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgpack

from tickplant.storage.files import DamageAtError, distrusting, sync_data, sync_folder, too_new, unfinished

FORMAT_VERSION = 1
SNAPSHOT = b"TPSNAP\r\n"
INDEX = b"TPINDX\r\n"

_HEADER = struct.Struct("<8sI")
_FRAME = struct.Struct("<II")
_END = _FRAME.pack(0, 0xFFFFFFFF)


class FramedWriter:
    """The file takes its name only in `finish`."""

    def __init__(self, path: Path, magic: bytes) -> None:
        self._path = path
        self._file = unfinished(path).open("wb")
        self._file.write(_HEADER.pack(magic, FORMAT_VERSION))

    def add(self, frame: Any) -> None:
        packed = msgpack.packb(frame)
        self._file.write(_FRAME.pack(len(packed), zlib.crc32(packed)))
        self._file.write(packed)

    def finish(self, durable: bool) -> None:
        self._file.write(_END)
        self._file.flush()
        if durable:
            sync_data(self._file.fileno())
        self._file.close()
        unfinished(self._path).replace(self._path)
        if durable:
            sync_folder(self._path.parent)

    def abandon(self) -> None:
        with suppress(OSError):  # Closing flushes, which fails again on a full disk.
            self._file.close()
        unfinished(self._path).unlink(missing_ok=True)


def read_frames(path: Path, magic: bytes) -> Iterator[Any]:
    with path.open("rb") as file:
        size = file.seek(0, 2)
        file.seek(0)
        found, version = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        if found != magic or not version:
            raise DamageAtError(path, 0)
        if version != FORMAT_VERSION:
            raise too_new(path, f"format version {version}")
        while (header := file.read(_FRAME.size)) != _END:
            length, checksum = _FRAME.unpack(header.ljust(_FRAME.size, b"\0"))
            at = file.tell() - len(header)
            if not 0 < length <= size - file.tell() or zlib.crc32(packed := file.read(length)) != checksum:
                raise DamageAtError(path, at)
            with distrusting(path):
                frame = msgpack.unpackb(packed, use_list=False)
            yield frame
