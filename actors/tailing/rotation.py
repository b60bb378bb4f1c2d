"""Which of the files that have borne one name are still to be read, and in what order.

Each survey starts from the marks and the folder alone, so it does not matter whether a rotation was seen.
"""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from fnmatch import translate
from pathlib import Path
from typing import Any

from tickplant.actors.tailing.marks import SAMPLE_BYTES, File, Mark
from tickplant.storage.files import check_cursor_version

_VERSION = 1
# Later ones wait their turn.
_MAX_OPEN = 200
# So that a late line in one of these is not taken for a new file.
_DONE_KEPT = 4
_PACKED = r"\.(?:gz|bz2|xz|zst|zip)"


class Rotation:
    def __init__(self, path: Path, rotated: str | None, saved: Any, on_gap: Callable[[str], object]) -> None:
        self._path, self._on_gap = path, on_gap
        name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
        # Not trades-2.csv or trades_eu.csv, which may well be other feeds.
        usual = rf"{name}[-._]\d[-\d._:T]*|{stem}(?:\.\d+|[-._]\d{{4}}-?\d\d-?\d\d[-\d._:T]*){suffix}"
        self._is_rotated = re.compile(translate(rotated) if rotated else rf"(?:{usual})(?:{_PACKED})?").fullmatch
        check_cursor_version(saved, _VERSION, path.name)
        # A rotated file that was last written before this has been read, or was there before the first start.
        self._since: int | None = saved[1] if saved else None
        self._marks = [Mark(*each) for each in saved[2]] if saved else []
        self._open: dict[int, File] = {}
        # Oldest first. The last is the file that bears the name now, if one does.
        self.unread: list[tuple[File, Mark]] = []
        self.live: File | None = None

    def cursor(self) -> list[Any]:
        return [_VERSION, self._since, [list(astuple(mark)) for mark in self._marks]]

    def survey(self) -> bool:
        """False if files moved meanwhile, and then it changes nothing."""
        # Files get their times from a clock that lags a little.
        now = time.time_ns() - 10**8
        try:
            listed = self._list()
            files = {name: self._opened(name, inode) for name, (inode, _) in listed.items()}
        except FileNotFoundError:
            return False
        live = files.pop(self._path.name, None)
        size, first = (live.size, live.read(0, SAMPLE_BYTES)) if live else (0, b"")
        rotated = [each for each in dict.fromkeys(files.values()) if each is not live]
        present = [*rotated, *filter(None, [live])]
        # One that was moved away or deleted is still open, and is read to its end unless another has taken its place.
        away = [file for file, _ in self.unread if file not in present]
        replaced = [each for each in away if not each.status.st_nlink and any(map(each.is_start_of, present))]
        marks = [
            mark for mark in self._marks if mark.is_begun or not any((each, mark) in self.unread for each in replaced)
        ]
        rotated = [each for each in away if each not in replaced] + rotated
        homes = self._place(marks, rotated, live)
        if live and rotated and rotated[-1] not in homes.values() and rotated[-1].is_start_of(live):
            rotated.pop()  # A copy, which counts only once the truncation has followed.
        if [(name, each[0]) for name, each in self._list().items()] != [
            (name, each[0]) for name, each in listed.items()
        ]:
            return False
        if live and (live.size < size or live.read(0, len(first)) != first):
            return False
        self._open = {file.inode: file for file in present}
        self._arrange(marks, homes, rotated, live)
        times = [listed[name][1] for name, file in files.items() if any(file is each for each, _ in self.unread)]
        self._since = max(self._since or 0, min([*times, listed[self._path.name][1] if live else now, now]))
        return True

    def _list(self) -> dict[str, tuple[int, int]]:
        """The inode and time of each that may matter, oldest first."""
        found = {}
        with suppress(FileNotFoundError):
            for name in os.listdir(self._path.parent):
                if name != self._path.name and self._is_rotated(name):
                    with suppress(FileNotFoundError):
                        found[name] = (self._path.parent / name).stat()
        names = [
            name
            for name, status in found.items()
            # While a file is being packed, both are there.
            if status.st_mtime_ns >= (self._since or time.time_ns() - 10**10)
            and not ((plain := re.sub(f"{_PACKED}$", "", name)) != name and plain in found)
        ]
        names = sorted(names, key=lambda name: (found[name].st_mtime_ns, self._age(name)))[:_MAX_OPEN]
        with suppress(FileNotFoundError):
            found[self._path.name] = self._path.stat()
            names.append(self._path.name)
        return {name: (found[name].st_ino, found[name].st_mtime_ns) for name in names}

    def _age(self, name: str) -> int:
        """Small numbers count back from the newest, and dates forward."""
        digits = "".join(re.findall("[0-9]", name.removeprefix(self._path.stem))) or "0"
        return int(digits) if len(digits) >= 6 else -int(digits)

    def _opened(self, name: str, inode: int) -> File:
        if (
            file := self._open.get(inode) or next((each for each, _ in self.unread if each.inode == inode), None)
        ) is None:
            file = self._open[inode] = File(self._path.parent / name)
            if file.inode != inode:
                del self._open[inode]
                raise FileNotFoundError
            if name.endswith(".gz") and name != self._path.name:
                file.unzip()
        file.name = name
        return file

    def _place(self, marks: list[Mark], rotated: list[File], live: File | None) -> dict[Mark, File]:
        """An inode alone proves nothing, since a new file may get an old one's."""
        homes: dict[Mark, File] = {}

        def claim(mark: Mark, files: Any) -> None:
            if mark not in homes:
                for file in files:
                    owners = [each for each in homes if homes[each] is file and each.is_begun]
                    # Files with nothing read may hold no more than a header, and so be hard to tell apart.
                    is_taken = any(mark.is_begun or each.head_end or each.inode == file.inode for each in owners)
                    if not is_taken and mark.fits(file):
                        homes[mark] = file
                        return

        everywhere = [*rotated, *filter(None, [live])]
        started = [mark for mark in marks if mark.is_begun and not mark.is_done]
        done, waiting = [mark for mark in marks if mark.is_done], [mark for mark in marks if not mark.is_begun]
        for mark in started:
            claim(mark, (file for file in everywhere if file.inode == mark.inode))
        for mark in done:
            claim(mark, (file for file in everywhere if file.inode == mark.inode))
            claim(mark, (file for file in rotated if file.size == mark.offset))
        for mark in started + waiting:
            claim(mark, (file for file in everywhere if file.inode == mark.inode))
            claim(mark, rotated)
            claim(mark, self._strangers(mark, everywhere))
            claim(mark, everywhere if mark.is_begun else ())
        rotated[:0] = [file for file in homes.values() if file not in everywhere]
        return homes

    def _strangers(self, mark: Mark, known: list[File]) -> Any:
        """Files under other names that are the marked one, or by their names could be a copy of it."""
        inodes = {file.inode for file in known}
        if mark.first_end == mark.start:
            return
        with suppress(OSError):
            for path in sorted(self._path.parent.iterdir()):
                with suppress(OSError):
                    inode, is_kin = path.stat().st_ino, mark.is_begun and path.name.startswith(self._path.stem)
                    if inode not in inodes and (inode == mark.inode or is_kin):
                        yield File(path)

    def _arrange(self, marks: list[Mark], homes: dict[Mark, File], rotated: list[File], live: File | None) -> None:
        by_file = {file: mark for mark, file in homes.items() if mark.is_begun}
        for mark in marks:
            if mark not in homes and not mark.is_done:
                self._on_gap(
                    f"{self._path.name} was truncated, replaced or removed after line {mark.lines:,}, and the "
                    "rest of it cannot be found; any lines that followed are lost"
                )
                # A copy that was made before the last lines that were read.
                for file in rotated if mark.is_begun else ():
                    if file not in by_file and file.size < mark.offset and mark.begins(file):
                        by_file[file] = Mark.at_start(file).pass_over(file)
                        break
        if self._since is None:
            by_file = {file: Mark.at_start(file).pass_over(file) for file in rotated}
        self.unread, self.live = [], live
        done = [mark for mark in marks if mark.is_done and mark not in homes][-_DONE_KEPT:]
        # A late line may have made the one in hand look newer than its successors.
        in_hand = next((homes.get(mark) for mark in marks if not mark.is_done), None)
        in_hand = in_hand if in_hand in by_file else None
        for file in [*sorted(rotated, key=lambda each: each is not in_hand), *filter(None, [live])]:
            mark = by_file.get(file) or Mark.at_start(file)
            mark.inode, mark.is_done = file.inode, mark.is_done and file.size == mark.offset and file is not live
            if mark.is_done:
                done.append(mark)
            elif file.size or file is live or file in homes.values():
                self.unread.append((file, mark))
        self._marks = done + [mark for _, mark in self.unread]
