"""Data folders that are written without a node, and ways to spoil a file."""

import random

from tests.storage.logs import contents
from tickplant.node.catalogue import Catalogue
from tickplant.node.contents import Contents, Entry
from tickplant.node.fsck import DAMAGE, check_folder
from tickplant.project.specs import StreamSpec
from tickplant.storage.log import Entry as LogEntry
from tickplant.storage.log import Log
from tickplant.storage.record import RecordKind
from tickplant.tuples.convert import from_rows
from tickplant.tuples.decoding import check
from tickplant.tuples.encoding import encode


def new_stream(data, fields=("n timestamp", "s string"), **settings):
    spec = StreamSpec("Ticks", list(fields), **(settings or {"time": "n", "symbol": "s"}))
    data.mkdir(exist_ok=True)
    catalogue, entry = Catalogue(data), Entry(spec)
    catalogue.become(Contents(streams={"Ticks": entry}))
    return Log(catalogue.stream_path(entry), 0)


def write(log, *rows, kind=RecordKind.UPSERT):
    """A number stands for a row with that `n`."""
    schema = log.state.schema
    batch = encode(from_rows([row if isinstance(row, dict) else {"n": row, "s": "A"} for row in rows], schema.fields))
    size, *times = check(batch, *schema.roles[0])
    log.commit([LogEntry(kind, batch, None, 0, size, tuple(times))], 0)


def three_segments(data):
    """Each has a record of one row and a record of two, and a row's `n` is its number."""
    log = new_stream(data)
    for first in (0, 3, 6):
        log.roll()
        write(log, first)
        write(log, first + 1, first + 2)
    log.close(0)
    return [segment.path for segment in log.segments]


def spoilt(whole, how, seed=0):
    """At every byte: the byte, and the content with one bit of it flipped, or cut off there."""
    chance = random.Random(seed)
    for at in range(len(whole)):
        yield (
            at,
            whole[:at] + (bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :] if how == "flip" else b""),
        )


def put_back(folder, files):
    for name, content in (now := contents(folder)).items():
        if files.get(name) != content:
            (folder / name).unlink()
    for name, content in files.items():
        if now.get(name) != content:
            (folder / name).write_bytes(content)


def everything(data):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in data.rglob("*")}


def damage_in(data):
    return [each for each in check_folder(data).findings if each.severity == DAMAGE]
