"""Every user's numbered messages, in SQLite. It is a copy: the stream and the numbering give the same again."""

import sqlite3
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from tickplant.client.feed_messages import Mark
from tickplant.storage.files import make_folder, too_new
from tickplant.tuples.errors import PositionError
from tickplant.tuples.position import Position
from tickplant.tuples.times import format_timestamp

FORMAT_VERSION = 1
_FILE_NAME = "messages.sqlite"
_TABLES = f"""
    BEGIN;
    CREATE TABLE state(id INTEGER PRIMARY KEY, packed BLOB);
    CREATE TABLE runs(user TEXT, week INTEGER, until INTEGER, size INTEGER, committed INTEGER, checksum INTEGER,
                      rows BLOB);
    CREATE UNIQUE INDEX runs_by_user ON runs(user, week, until);
    CREATE TABLE gone(user TEXT PRIMARY KEY, week INTEGER, until INTEGER, committed INTEGER) WITHOUT ROWID;
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
_MAX_COUNTS_IN_MEMORY = 50_000
_RUNS_PER_PURGE = 200


def is_damage(error: Exception) -> bool:
    """As against trouble that may pass, such as a full disk. SQLITE_ERROR is what a garbled table's name gives."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    damaged = sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT
    return isinstance(error, sqlite3.DatabaseError) and code in damaged


class Run(NamedTuple):
    """One user's consecutive messages from one record."""

    week: int
    first: int
    size: int
    committed: int
    rows: bytes

    @property
    def end(self) -> Mark:
        return Mark(self.week, self.first + self.size, self.committed)


class Store:
    """Damage raises sqlite3.DatabaseError."""

    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        self._db = db = sqlite3.connect(folder / _FILE_NAME)
        # A power cut may take back the last commits, and the stream then gives them again. A backup reads meanwhile.
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        if not (version := self._one("PRAGMA user_version")[0]):
            db.executescript(_TABLES)
        elif version != FORMAT_VERSION:
            raise too_new(folder / _FILE_NAME, f"format version {version}")
        # A copy of the numbering, in case its own file is lost.
        self.numbering: Any = None
        # In the stream, after the last row that is in here.
        self.position: Position | None = None
        # Of the last row.
        self.committed = 0
        # Weeks that began before this time cannot be counted, since the stream has lost rows of theirs.
        self.floor = 0
        if saved := self._one("SELECT packed FROM state"):
            if zlib.crc32(saved[0][4:]).to_bytes(4) != saved[0][:4]:
                raise sqlite3.DatabaseError("its state does not match its checksum")
            self.numbering, position, self.committed, self.floor = msgpack.unpackb(saved[0][4:])
            self.position = position and Position(*position)
        self._counts: dict[tuple[str, int], int] = {}

    @staticmethod
    def set_aside(folder: Path) -> None:
        # Its journal first, or a crash could leave that to be applied to a new file.
        (folder / f"{_FILE_NAME}-shm").unlink(missing_ok=True)
        for name in (f"{_FILE_NAME}-wal", _FILE_NAME):
            if (folder / name).exists():
                (folder / name).replace(folder / f"damaged-{name}")

    def close(self) -> None:
        self._db.close()

    @property
    def has_numbered(self) -> bool:
        return bool(self._one("SELECT 1 FROM runs LIMIT 1") or self._one("SELECT 1 FROM gone LIMIT 1"))

    def add(self, user: str, week: int, committed: int, size: int, rows: bytes) -> None:
        if (first := self._counts.get((user, week))) is None:
            if len(self._counts) >= _MAX_COUNTS_IN_MEMORY:
                self._counts.clear()
            first = self.count_in(user, week)
        until = self._counts[user, week] = first + size
        checksum = _checksum(user, week, until, size, committed, rows)
        self._db.execute(
            "INSERT INTO runs VALUES (?,?,?,?,?,?,?)", (user, week, until, size, committed, checksum, rows)
        )

    def commit(self) -> None:
        packed = msgpack.packb([self.numbering, self.position, self.committed, self.floor])
        self._db.execute("REPLACE INTO state VALUES (0, ?)", (zlib.crc32(packed).to_bytes(4) + packed,))
        self._db.commit()

    def purge(self, before: int) -> bool:
        """Removes a few runs of the weeks that began before this time, and says whether there were any."""
        before, purged = max(before, self.floor), False
        for _ in range(_RUNS_PER_PURGE):
            oldest = self._one("SELECT rowid, user, week, until, committed FROM runs ORDER BY rowid LIMIT 1")
            if oldest is None or oldest[2] >= before:
                break
            self._db.execute("REPLACE INTO gone VALUES (?,?,?,?)", oldest[1:])
            self._db.execute("DELETE FROM runs WHERE rowid = ?", oldest[:1])
            purged = True
        self._db.commit()
        return purged

    def count_in(self, user: str, week: int) -> int:
        if found := self._one("SELECT until FROM runs WHERE user=? AND week=? ORDER BY until DESC LIMIT 1", user, week):
            return int(found[0])
        gone = self._gone(user)
        return gone.sequence if gone.week == week else 0

    def count_from(self, user: str, mark: Mark) -> int:
        count, week = -mark.sequence, mark.week
        while week is not None:
            count += self.count_in(user, week)
            [week] = self._one("SELECT min(week) FROM runs WHERE user = ? AND week > ?", user, week)
        return count

    def start_of(self, user: str) -> Mark:
        """Before the earliest message that is kept."""
        gone = self._gone(user)
        return gone if gone.week >= self.floor else Mark(self.floor, 0)

    def end_of(self, user: str) -> Mark:
        query = "SELECT week, until, committed FROM runs WHERE user = ? ORDER BY week DESC, until DESC LIMIT 1"
        last = self._one(query, user)
        return Mark(*last) if last and last[0] >= self.floor else self.start_of(user)

    def check_kept(self, user: str, mark: Mark) -> None:
        if mark.week < self.floor:
            raise PositionError(
                "retention removed rows from the stream before the feed had numbered them, so messages after that "
                "position may be missing; resume with no position to get those that are left"
            )
        if mark.place < (gone := self._gone(user)).place:
            raise PositionError(
                f"messages up to {gone.sequence - 1} of the week of {format_timestamp(gone.week)} are older than the "
                "feed keeps; resume with no position to get the rest"
            )

    def checked(self, user: str, mark: Mark) -> Mark:
        """With its commit time, if it is a place among this user's messages, and all after it are kept."""
        self.check_kept(user, mark)
        if not mark.sequence:
            return mark
        query = "SELECT committed FROM runs WHERE user = ? AND week = ? AND until >= ? ORDER BY until LIMIT 1"
        gone = self._gone(user)
        found = (gone.committed,) if mark.place == gone.place else self._one(query, user, *mark.place)
        if found is None or mark.committed not in (None, found[0]):
            raise PositionError(
                f"the feed has no message {mark.sequence - 1} of the week of {format_timestamp(mark.week)} that fits "
                "the position, so its stream may have been restored from a copy; resume with no position"
            )
        return mark._replace(committed=found[0])

    def runs_after(self, user: str, mark: Mark, most_bytes: int) -> list[Run]:
        """The first may begin before the mark."""
        self.check_kept(user, mark)
        runs: list[Run] = []
        query = """SELECT week, until, size, committed, checksum, rows FROM runs
                   WHERE user = ? AND (week, until) > (?, ?) ORDER BY week, until"""
        cursor = self._db.execute(query, (user, *mark.place))
        for week, until, size, committed, checksum, rows in cursor:
            follows = until - size <= (mark.sequence if week == mark.week else 0)
            if not follows or checksum != _checksum(user, week, until, size, committed, rows):
                raise sqlite3.DatabaseError("a message is missing, or does not match its checksum")
            runs.append(run := Run(week, until - size, size, committed, rows))
            mark, most_bytes = run.end, most_bytes - len(rows)
            if most_bytes <= 0:
                break
        cursor.close()
        return runs

    def _gone(self, user: str) -> Mark:
        """After the last message that was purged."""
        return Mark(*self._one("SELECT week, until, committed FROM gone WHERE user = ?", user) or (0, 0))

    def _one(self, query: str, *values: Any) -> Any:
        return self._db.execute(query, values).fetchone()


def verify_store(folder: Path) -> None:
    """Raises sqlite3.DatabaseError for damage, and changes nothing. A store with a journal cannot be read so."""
    path = (folder / _FILE_NAME).absolute()
    if not path.exists() or path.with_name(f"{_FILE_NAME}-wal").exists():
        return
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db:
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise too_new(path, f"format version {version}")
        if (fault := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(" ".join(fault.split()))
        states = (
            zlib.crc32(packed[4:]).to_bytes(4) == packed[:4] for [packed] in db.execute("SELECT packed FROM state")
        )
        runs = db.execute("SELECT checksum, user, week, until, size, committed, rows FROM runs")
        if not all(states) or any(checksum != _checksum(*run) for checksum, *run in runs):
            raise sqlite3.DatabaseError("part of it does not match its checksum")


def _checksum(user: str, week: int, until: int, size: int, committed: int, rows: bytes) -> int:
    return zlib.crc32(rows, zlib.crc32(f"{user} {week} {until} {size} {committed}".encode()))
