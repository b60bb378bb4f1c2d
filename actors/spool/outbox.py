"""One subscriber's files and position, which are committed together.

Files are written and synced in a private folder. The commit is the replacing of the state beside them, which holds the
position and each band's next number. A private file with a lower number is therefore owed to the subscriber, and one
with any other is void. Delivery is a rename, so what has left the private folder is never sent again.
"""

import errno
import hashlib
import json
import os
import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from tickplant.storage.files import damage, make_folder, sync_data, sync_folder, too_new, write_whole
from tickplant.tuples.position import Position

FORMAT_VERSION = 1
PRIVATE = ".tickplant"
BANDS = FULL, HIGH, LOW = "full", "high", "low"
NOTICES = "notices"

_STATE, _REQUEST = "state.json", "redelivery.json"
_STAGED = re.compile(r"(\w+)-(\d{12})(\.csv|\.txt)(\.sha256|)\.part")
_DELIVERED = re.compile(r"(\d{12})\.(?:csv|txt)")


class Mark(NamedTuple):
    """How much of its source a subscriber has had."""

    places: tuple[Position, ...]
    # For a source with no log, the name of the copy of its facts as they were then, or "" for no facts.
    copy: str | None = None

    @property
    def row(self) -> int:
        return sum(place.row for place in self.places)


@dataclass(frozen=True)
class State:
    mark: Mark
    next_numbers: dict[str, int] = field(default_factory=dict)
    # The day on which it was first held back, by which its bands go until it has caught up.
    held_on: str | None = None
    # The id of the last request for redelivery that was taken up.
    request: str | None = None


class Delivery(NamedTuple):
    subscriber: str
    band: str
    file: str
    lines: int


class _Draft:
    def __init__(self, path: Path) -> None:
        self.path, self.digest, self.lines = path, hashlib.sha256(), 0


class Outbox:
    """After an error it must be opened anew, since only the disk knows whether a commit took place."""

    def __init__(self, spool: Path, name: str) -> None:
        self.name, self._public, self._private = name, spool / name, private_folder(spool, name)
        self._drafts: dict[str, _Draft] = {}
        self._numbers: dict[str, int] = {}
        make_folder(self._private)
        self.state = read_state(self._private)

    def recover(self) -> list[Delivery]:
        """Must come before the first `add`."""
        # A process that was killed may have left its commit unsynced, or a file's move, whose arrival comes first.
        for folder in [*filter(Path.is_dir, (self._public / band for band in (*BANDS, NOTICES))), self._private]:
            sync_folder(folder)
        delivered, committed = self._deliver({}), self.state.next_numbers if self.state else {}
        for band in (*BANDS, NOTICES):
            # A state that was lost or restored must not lead to a file being overwritten.
            names = os.listdir(self._public / band) if (self._public / band).is_dir() else []
            taken = [int(found[1]) + 1 for found in map(_DELIVERED.fullmatch, names) if found]
            self._numbers[band] = max([committed.get(band, 1), *taken])
        return delivered

    def request(self) -> dict[str, Any] | None:
        """One for redelivery, unless it has been taken up."""
        request = _read(self._private / _REQUEST)
        return request if request and request["id"] != (self.state and self.state.request) else None

    def add(self, band: str, text: bytes | memoryview, lines: int) -> None:
        if (draft := self._drafts.get(band)) is None:
            draft = self._drafts[band] = _Draft(self._private / f"{band}-{self._next_name(band)}.part")
        with draft.path.open("ab" if draft.lines else "wb") as file:
            file.write(text)
        draft.digest.update(text)
        draft.lines += lines

    def next_file(self, band: str) -> str:
        """The first that would not have what has been added so far."""
        return f"{self._numbers[band] + (band in self._drafts):012}.csv"

    def commit(self, state: State) -> list[Delivery]:
        """Moves the subscriber on, and hands over what has been added."""
        # From here on they may be committed, so `abandon` must not reach them, however this is interrupted.
        drafts, self._drafts = self._drafts, {}
        for band, draft in drafts.items():
            checksum = draft.path.with_suffix(".sha256.part")
            checksum.write_text(f"{draft.digest.hexdigest()}  {self._next_name(band)}\n")
            _sync(draft.path)
            _sync(checksum)
            self._numbers[band] += 1
        if drafts:
            sync_folder(self._private)
        self.save(replace(state, next_numbers=state.next_numbers | self._numbers))
        return self._deliver(drafts) if drafts else []

    def save(self, state: State) -> None:
        _write(self._private / _STATE, asdict(state))
        self.state = state

    def abandon(self) -> None:
        while self._drafts:
            self._drafts.popitem()[1].path.unlink(missing_ok=True)

    def _next_name(self, band: str) -> str:
        return f"{self._numbers[band]:012}{'.txt' if band == NOTICES else '.csv'}"

    def _deliver(self, drafts: dict[str, _Draft]) -> list[Delivery]:
        committed, owed = self.state.next_numbers if self.state else {}, []
        for found in filter(None, map(_STAGED.fullmatch, os.listdir(self._private))):
            if int(found[2]) < committed.get(found[1], 1):
                owed.append(found)
            else:
                (self._private / found[0]).unlink()
        for band in {*BANDS, *(found[1] for found in owed)}:
            make_folder(self._public / band)
        delivered = []
        # A checksum goes before its file, so that whoever finds a file can check it.
        for found in sorted(owed, key=lambda each: (each[1] != NOTICES, each[1], each[2], not each[4])):
            staged, band, name = self._private / found[0], found[1], "".join(found.groups()[1:])
            if not found[4]:
                lines = drafts[band].lines if band in drafts else _count_lines(staged)
                delivered.append(Delivery(self.name, band, name, lines))
            try:
                staged.rename(self._public / band / name)
            except OSError as error:
                reason = "it is on another file system than the spool" if error.errno == errno.EXDEV else error.strerror
                raise OSError(error.errno, reason, str(self._public / band)) from None
        for folder in [*{self._public / found[1] for found in owed}, *[self._private] * bool(owed)]:
            sync_folder(folder)
        return delivered


def private_folder(spool: Path, subscriber: str = "") -> Path:
    return spool / PRIVATE / "subscribers" / subscriber


def read_state(private: Path) -> State | None:
    if (stored := _read(private / _STATE)) is None:
        return None
    places, copy = stored.pop("mark")
    return State(Mark(tuple(Position(*each) for each in places), copy), **stored)


def request_redelivery(spool: Path, subscriber: str, start: str) -> None:
    """It needs no lock: the publisher that has the folder takes it up at its next turn."""
    make_folder(folder := private_folder(spool, subscriber))
    _write(folder / _REQUEST, {"id": os.urandom(8).hex(), "start": start})


def _write(path: Path, content: dict[str, Any]) -> None:
    stored = {"format": FORMAT_VERSION, "content": content, "sha256": _digest(content)}
    write_whole(path, json.dumps(stored).encode())


def _read(path: Path) -> dict[str, Any] | None:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT_VERSION:
            raise too_new(path, f"format version {stored['format']}")
        if stored["sha256"] == _digest(stored["content"]):
            return dict(stored["content"])
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError):
        pass
    raise damage(f"{path} is damaged; without it, the subscriber would start anew")


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        sync_data(file.fileno())


def _count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)
