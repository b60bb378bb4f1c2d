"""The steps that make a change to a folder survive a power cut."""

import errno
import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tickplant.tuples.errors import MALFORMED, DamageError, DefinitionError, RowError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
DAMAGE_REMEDY = "Nothing was changed: restore it from a copy, or run `tickplant fsck` and see docs/damage.md"


def damage(what: str) -> DamageError:
    return DamageError(f"{what}. {DAMAGE_REMEDY}")


class DamageAtError(DamageError):
    """`offset` is the first byte of the bad record or frame."""

    def __init__(self, path: Path, offset: int) -> None:
        super().__init__(f"{path} is damaged at byte {offset}. {DAMAGE_REMEDY}")
        self.offset = offset


def malformed(what: object, error: Exception) -> DamageError:
    return damage(f"{what} is malformed ({type(error).__name__}: {error!s:.200})")


@contextmanager
def distrusting(what: object) -> Iterator[None]:
    """Around the use of something stored, which can have the right checksum and still make no sense."""
    try:
        yield
    except (*MALFORMED, DefinitionError, RowError) as error:
        raise malformed(what, error) from error


def too_new(path: Path, what: str) -> DamageError:
    return DamageError(f"{path} has {what}, which needs a newer tickplant; upgrade this one")


def check_cursor_version(cursor: Sequence[Any] | None, known: int, whose: str) -> None:
    """For a cursor that begins with its version."""
    if cursor and cursor[0] > known:
        raise DamageError(f"the cursor of {whose} has version {cursor[0]}, which needs a newer tickplant")


def sync_data(descriptor: int) -> None:
    # On macOS only F_FULLFSYNC reaches the medium.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        fcntl.fcntl(descriptor, full_sync)
    else:
        os.fdatasync(descriptor)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def unfinished(path: Path) -> Path:
    return path.with_name(path.name + ".new")


def write_whole(path: Path, content: bytes) -> None:
    """Afterwards the file holds all of its old content or all of the new."""
    try:
        with unfinished(path).open("wb") as file:
            file.write(content)
            file.flush()
            sync_data(file.fileno())
    except OSError:
        unfinished(path).unlink(missing_ok=True)
        raise
    unfinished(path).replace(path)
    sync_folder(path.parent)


def lock_folder(folder: Path, wait: bool) -> int:
    """Held until the descriptor is closed or the process ends. Raises BlockingIOError if another holds it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
