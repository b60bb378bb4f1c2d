"""A node's disk and clock, as inject/shim.c gives them, and what a power cut leaves."""

import ctypes
import fcntl
import mmap
import os
import shutil
import subprocess
from enum import IntEnum
from pathlib import Path

INJECT = Path(__file__).parent / "inject"
# What may be left of a file's unsynced bytes.
FATES = ("none", "all", "first", "zeros", "sectors")
_SECTOR = 512


class Trap(IntEnum):
    NONE, KILL, POWER_OFF, FAIL_SYNC, FAIL_SYNC_AND_EVICT, LOSE_REPLY = range(6)


class Control(ctypes.Structure):
    _fields_ = (
        *[(name, ctypes.c_int64) for name in "clock_offset_ns is_full room is_off starved_pid".split()],
        *[(name, ctypes.c_int64) for name in "trap countdown error sprung_by".split()],
        ("trap_path", ctypes.c_char * 120),
        ("files", ctypes.c_int64 * (3 * 65536)),
    )


def build_shim(folder):
    library = folder / "shim.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-Wall", "-o", library, INJECT / "shim.c", "-ldl"], check=True)
    return library


class Disk:
    def __init__(self, folder, shim):
        self.root, self._shadow = folder / "disk", folder / "shadow"
        self.environment = {"LD_PRELOAD": str(shim), "CHAOS_DISK": str(self.root), "CHAOS_SHADOW": str(self._shadow)}
        self._shadow.mkdir(parents=True)
        with (self._shadow / "control").open("w+b") as file:
            file.truncate(ctypes.sizeof(Control))
            self.control = Control.from_buffer(mmap.mmap(file.fileno(), 0))
        self._lay_out(self.root, {})

    def set_trap(self, trap, path, countdown, error=0):
        """It springs at that many steps, or syncs, of the files whose paths hold this text."""
        control = self.control
        control.trap_path, control.countdown, control.error, control.sprung_by = path.encode(), countdown, error, 0
        control.trap = trap

    def is_unused(self):
        with (self._shadow / "control").open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    def lose_unsynced(self, random):
        """Once no process is left. A tree maps names to bytes or to trees."""
        files = self.control.files[:]
        unsynced = {inode: (low, high) for inode, low, high in zip(*[iter(files)] * 3, strict=True) if high}
        paths = {path.stat().st_ino: path for path in [self.root, *self.root.rglob("*")]}
        # A journal keeps changes of names in order, so a file that was moved is not lost from both folders.
        keeps_names = random.random() < 0.3

        def survivor(inode, is_folder):
            if not is_folder:
                cached = paths.get(inode, self._shadow / f"{inode}.link").read_bytes()
                return _torn(self._stored(inode, "data"), cached, *unsynced.get(inode, (0, 0)), random)
            if keeps_names:
                entries = [(each.inode(), each.is_dir(), each.name) for each in os.scandir(paths[inode])]
            else:
                entries = [line.split(" ", 2) for line in self._stored(inode, "names").decode().splitlines()]
            return {name: survivor(int(number), int(kind)) for number, kind, name in entries}

        tree = survivor(self.root.stat().st_ino, True)
        shutil.rmtree(self.root)
        for path in self._shadow.glob("*.*"):
            path.unlink()
        ctypes.memset(self.control.files, 0, ctypes.sizeof(self.control.files))
        self._lay_out(self.root, tree)
        self.control.is_off = 0

    def _stored(self, inode, suffix):
        path = self._shadow / f"{inode}.{suffix}"
        return path.read_bytes() if path.exists() else b""

    def _lay_out(self, path, content):
        """Writes it, as synced, and returns its line in its folder's names."""
        if is_folder := isinstance(content, dict):
            path.mkdir()
            names = "".join(self._lay_out(path / name, each) for name, each in content.items())
            (self._shadow / f"{path.stat().st_ino}.names").write_text(names)
        else:
            path.write_bytes(content)
            (self._shadow / f"{path.stat().st_ino}.data").write_bytes(content)
            os.link(path, self._shadow / f"{path.stat().st_ino}.link")
        return f"{path.stat().st_ino} {is_folder:d} {path.name}\n"


def _torn(stored, cached, low, high, random):
    """The bytes from `low` to `high` were not synced."""
    high = min(high, len(cached))
    fate = random.choice(FATES)
    if fate == "none":
        return stored
    result = bytearray(stored[: len(cached)].ljust(len(cached), b"\0"))
    if fate == "first" and low < high:
        high = random.randint(low, high)
        del result[max(high, len(stored)) :]
    for start in range(low - low % _SECTOR, high, _SECTOR) if fate != "zeros" else ():
        if fate != "sectors" or random.random() < 0.5:
            span = slice(max(start, low), min(start + _SECTOR, high))
            result[span] = cached[span]
    return bytes(result)
