"""Small logs, written and read without an actor."""

import os

from tickplant.storage.log import Entry, Log
from tickplant.storage.reader import Reader
from tickplant.storage.record import RecordKind, record_parts, record_size
from tickplant.storage.segment import FIRST_RECORD
from tickplant.tuples.convert import from_rows, to_dicts
from tickplant.tuples.decoding import check, decode
from tickplant.tuples.encoding import encode
from tickplant.tuples.schema import MessageClass, Schema
from tickplant.tuples.types import parse_fields

FIELDS = parse_fields("n long, time timestamp, symbol string, pad blob")
SCHEMA = Schema((MessageClass("Ticks", FIELDS),), time="time", symbol="symbol")


def payload(numbers, **others):
    return encode(from_rows([{"n": n, **others} for n in numbers], FIELDS))


def entry(*numbers, meta=None, **others):
    batch = payload(numbers, **others)
    rows, *times = check(batch, *SCHEMA.roles[0])
    return Entry(RecordKind.UPSERT, batch, meta, 0, rows, tuple(times))


def new_log(folder, **options):
    Log.create(folder, "identity", SCHEMA)
    return Log(folder, 0, **options)


def crash(log):
    """Lets go of the files as a killed process does."""
    os.close(log._file)
    os.close(log._lock)


def read_all(log, start=None, sieve=None):
    """The `n` of every row in the records that a reader is given."""
    reader, found = Reader(log, start or log.start, sieve), []
    while not reader.is_at_end:
        for header, _, batch in record_parts(reader.read()):
            if header.rows:
                found += [row["n"] for row in to_dicts(decode(batch, FIELDS), FIELDS, False)]
    return found


def spans(path):
    """Each record's header, start and end."""
    found, at = [], FIRST_RECORD
    for header, _, _ in record_parts(path.read_bytes()[at:]):
        found.append((header, at, at := at + record_size(header)))
    return found


def row_spans(path):
    return [(start, end) for header, start, end in spans(path) if header.rows]


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 0x10
    path.write_bytes(content)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
