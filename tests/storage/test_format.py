"""format1/ is a stream's folder as version 1 of the format wrote it. It must open for ever; never write it again."""

import math
import shutil
import struct
import zlib
from decimal import Decimal
from pathlib import Path

import msgpack
import pytest

from tests.storage.logs import contents, entry, new_log
from tickplant import DamageError
from tickplant.storage import framed
from tickplant.storage.log import Log
from tickplant.storage.reader import Reader, Sieve
from tickplant.storage.record import record_parts
from tickplant.storage.segment import Segment
from tickplant.tuples.convert import to_dicts
from tickplant.tuples.decoding import check, decode

FIXTURE = Path(__file__).parent / "format1"
FIELDS = [
    "symbol string",
    "time timestamp",
    "flag bool",
    "size int",
    "id long",
    "ratio double",
    "price decimal(4)",
    "notional decimal(38, 10)",
    "raw blob",
    "levels list(tuple(px decimal(2), qty long))",
    "detail tuple(note string, at timestamp, wide decimal(38, 2), raw blob, flag bool, ratio double, size int)",
]
FULL = {
    "symbol": "€UR",
    "time": 1_735_810_200_000_000_001,
    "flag": True,
    "size": -(2**31),
    "id": 2**63 - 1,
    "ratio": -math.inf,
    "price": Decimal("-99999999999999.9999"),
    "notional": Decimal("-1234567890123456789012345678.0123456789"),
    "raw": b"\x00\xff",
    "levels": [{"px": Decimal("1.25"), "qty": 3}, None, {"px": None, "qty": -1}],
    "detail": {"note": "", "at": -1, "wide": Decimal(10**30), "raw": b"", "flag": False, "ratio": 0.1, "size": 7},
}
# Each record's kind and rows. The last has enough symbols to need two-byte codes.
RECORDS = [
    (1, [FULL, dict.fromkeys(FULL) | {"symbol": ""}, {"symbol": "B", "ratio": 0.1, "levels": []}]),
    (2, [{"symbol": "B"}]),
    (1, [{"symbol": str(n)} for n in range(256)]),
]


@pytest.fixture
def log(tmp_path):
    return Log(shutil.copytree(FIXTURE, tmp_path / "copy"), 0)


def records(log, sieve=None):
    reader, found, role = Reader(log, log.start, sieve), [], log.state.schema.roles[0]
    while not reader.is_at_end:
        for header, _, batch in record_parts(reader.read()):
            if header.rows:
                assert check(batch, *role) == (header.rows, header.least_time, header.greatest_time)
                found.append((header.kind, to_dicts(decode(batch, role[0]), role[0], True)))
    return found


def test_format_1_opens_whole(log):
    state = log.state
    assert records(log) == RECORDS
    assert records(log, Sieve(FULL["time"])) == RECORDS[:1]
    assert ([str(field) for field in state.schema.fields], state.schema.key) == (FIELDS, ("symbol",))
    assert (state.identity, state.next_row, len(state.history), log.notices) == ("0123456789abcdef", 260, 2, [])
    assert (state.producers["feed"].cursor, state.bases) == (b"offset 260", ["fedcba9876543210"])
    assert [(each.row, "torn tail" in each.text) for each in state.incidents] == [(4, True)]


def test_format_1_has_an_index_that_is_used(log, monkeypatch):
    monkeypatch.delattr(Segment, "scan")
    assert [block.least_time for block in log.segments[0].blocks()] == [FULL["time"]]


def test_a_new_log_is_laid_out_as_the_docs_say(tmp_path):
    log = new_log(tmp_path)
    log.commit([entry(7, meta=["feed", 1, b"cursor"], time=9, symbol="A")], 5)
    data, at, found = log.segments[0].path.read_bytes(), 16, []
    magic, version, salt = struct.unpack_from("<8sII", data)
    while at < len(data):
        mark, own_sum, body_sum, meta_size, size, *rest = struct.unpack_from("<4sIIIIHHIIQqQqq", data, at)
        body = data[at + 72 : at + 72 + meta_size + size]
        assert (mark, own_sum, body_sum) == (b"TPRC", zlib.crc32(data[at + 8 : at + 72], salt), zlib.crc32(body))
        found.append((rest, body[:meta_size], body[meta_size:]))
        at += 72 + len(body)
    (state, _, packed), (fork, *_), (rows, meta, batch) = found
    assert (magic, version, state[0], fork[0]) == (b"TPLOG\r\n\x1a", 1, 8, 18)
    assert (rows, msgpack.unpackb(meta)) == ([1, 0, 1, 1, 0, 5, 88 + len(packed), 9, 9], ["feed", 1, b"cursor"])
    assert batch.hex() == "".join(
        [
            "0100 0400 01000000",
            "030000 0700000000000000",
            "070000 0900000000000000",
            "080000 01000000 01000000 41 01",
            "090002",
        ]
    ).replace(" ", "")


def set_version(path, version):
    content = path.read_bytes()
    path.write_bytes(content[:8] + struct.pack("<I", version) + content[12:])


@pytest.mark.parametrize("number", [1, 2])
def test_a_newer_log_is_refused_and_left_alone(tmp_path, number):
    folder = shutil.copytree(FIXTURE, tmp_path / "copy")
    set_version(path := folder / f"{number:012}.log", 2)
    before = contents(folder)
    with pytest.raises(DamageError, match=f"{path} has format version 2, which needs a newer tickplant"):
        Log(folder, 0)
    assert contents(folder) == before


def test_a_framed_file_that_is_cut_anywhere_or_newer_is_refused(tmp_path):
    writer = framed.FramedWriter(path := tmp_path / "file", framed.SNAPSHOT)
    for frame in ("one", "two"):
        writer.add(frame)
    writer.finish(durable=True)
    assert list(framed.read_frames(path, framed.SNAPSHOT)) == ["one", "two"]
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(DamageError, match="is damaged at byte"):
            list(framed.read_frames(path, framed.SNAPSHOT))
    set_version(path, 2)
    with pytest.raises(DamageError, match="needs a newer tickplant"):
        list(framed.read_frames(path, framed.SNAPSHOT))
