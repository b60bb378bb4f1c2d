"""A backup is a copy of a data folder, with a list of its files that is written last."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tickplant.node.fsck import DAMAGE, Checker
from tickplant.node.moment import CATALOGUE, held_moment
from tickplant.storage.files import damage, lock_folder, make_folder, sync_data, sync_folder, too_new, write_whole
from tickplant.tuples.errors import DamageError, NotFoundError, UnavailableError

FORMAT_VERSION = 1

_MANIFEST = "backup.json"
_UNFINISHED = ".unfinished"


class Backup(NamedTuple):
    # Of the moment that it shows, in nanoseconds.
    time: int
    # Each one's size and SHA-256, by its path in the data folder.
    files: dict[str, tuple[int, str]]

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.files.values())


def back_up(data: Path, target: Path) -> Backup:
    data, target = data.resolve(), target.resolve()
    if not (data / CATALOGUE).exists():
        raise NotFoundError(f"{data} is not a data folder, since it has no {CATALOGUE}; name the node's with --data")
    if target.is_relative_to(data):
        raise UnavailableError(f"{target} is inside the data folder; name a place outside it")
    work = target.with_name(target.name + _UNFINISHED)
    if target.exists() or target.name.endswith(_UNFINISHED):
        raise UnavailableError(f"{target} {'exists' if target.exists() else 'looks unfinished'}; name a new folder")
    if work.exists():
        raise UnavailableError(f"{work} is a backup that is under way or was cut short; remove it, or name another")
    make_folder(target.parent)
    # The catalogue may hold replications' passwords.
    work.mkdir(0o700)
    with _emptied_on_failure(work, "no backup was made", remove=True):
        with held_moment(data) as moment:
            moment.copy_to(work)
        _sync_all(work)
        # No node starts on streams that have no catalogue.
        write_whole(work / CATALOGUE, moment.catalogue)
        for found in Checker(work).findings():
            if found.severity == DAMAGE:
                at = "" if found.byte is None else f" at byte {found.byte}"
                raise damage(f"no backup was made: {data / found.file} {found.problem}{at}")
        paths = sorted(path for path in work.rglob("*") if path.is_file())
        backup = Backup(moment.time, {str(path.relative_to(work)): _fingerprint(path) for path in paths})
        write_whole(work / _MANIFEST, json.dumps({"format": FORMAT_VERSION, **backup._asdict()}, indent=1).encode())
        work.rename(target)
    sync_folder(target.parent)
    return backup


def check_backup(source: Path) -> Backup:
    backup = _read_manifest(source)
    for name, expected in backup.files.items():
        _check_file(source / name, source / name, expected)
    return backup


def restore(source: Path, data: Path) -> Backup:
    """The folder is filled where it is, since it may be a mount point."""
    backup = _read_manifest(source)
    make_folder(data.parent)
    data.mkdir(0o700, exist_ok=True)
    try:
        lock = lock_folder(data, wait=False)
    except BlockingIOError:
        raise UnavailableError(f"a node is using {data}; stop it, and move that folder aside") from None
    try:
        if _contents(data):
            raise UnavailableError(f"{data} is not empty; move it aside, or name another folder with --data")
        with _emptied_on_failure(data, "nothing was restored", remove=False):
            # A log first and the catalogue last, so that no node starts on a restore that was cut short.
            for name in sorted(backup.files.keys() - {CATALOGUE}, key=lambda name: not name.endswith(".log")):
                (data / name).parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError):
                    shutil.copyfile(source / name, data / name)
                _check_file(data / name, source / name, backup.files[name])
            _sync_all(data)
            _check_file(source / CATALOGUE, source / CATALOGUE, backup.files[CATALOGUE])
            write_whole(data / CATALOGUE, (source / CATALOGUE).read_bytes())
        sync_folder(data.parent)
    finally:
        os.close(lock)
    return backup


def _read_manifest(source: Path) -> Backup:
    path = source / _MANIFEST
    if not source.is_dir():
        raise NotFoundError(f"there is no folder {source}; name one that `tickplant backup` made")
    if not path.exists():
        raise DamageError(f"{source} has no {_MANIFEST}, so it is an unfinished backup, or none; use another")
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT_VERSION:
            raise too_new(path, f"format version {stored['format']}")
        files = {name: (int(size), str(digest)) for name, (size, digest) in stored["files"].items()}
        if CATALOGUE in files and not any(Path(name).is_absolute() or ".." in Path(name).parts for name in files):
            return Backup(int(stored["time"]), files)
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    raise DamageError(f"{path} is damaged; use another backup")


def _fingerprint(path: Path) -> tuple[int, str]:
    with path.open("rb") as file:
        return path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest()


def _check_file(path: Path, shown: Path, expected: tuple[int, str]) -> None:
    if not path.exists() or _fingerprint(path) != expected:
        fault = "has changed since the backup was made" if path.exists() else "is missing from the backup"
        raise DamageError(f"{shown} {fault}; use another backup")


def _contents(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name != "lost+found"]


def _sync_all(folder: Path) -> None:
    for path in _contents(folder):
        if path.is_dir():
            _sync_all(path)
        else:
            with path.open("rb") as file:
                sync_data(file.fileno())
    sync_folder(folder)


@contextmanager
def _emptied_on_failure(folder: Path, outcome: str, remove: bool) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        for path in [folder] if remove else _contents(folder):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if not isinstance(error, OSError):
            raise
        remedy = "; it holds each file open, so raise `ulimit -n`" if error.errno == errno.EMFILE else ""
        raise UnavailableError(f"{outcome}: {error.filename or folder}: {error.strerror}{remedy}") from None
