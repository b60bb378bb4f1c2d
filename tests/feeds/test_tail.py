"""Following real files, with no node: a restart is a new Tail with the last cursor."""

import gzip
import os
import random
import shutil
from decimal import Decimal

import pytest

from tests.helpers import shared_file, wait_for
from tickplant.actors.tailing.tail import Tail
from tickplant.tuples import convert
from tickplant.tuples.files import reading
from tickplant.tuples.files.naming import Target
from tickplant.tuples.files.settings import Settings
from tickplant.tuples.files.source import Source
from tickplant.tuples.types import parse_fields

HEADER = "symbol,price\n"


def settings_of(**given):
    names = ["key", "columns", "time", "time_format", "tz", "decimal_comma", "types", "encoding"]
    return Settings.of(*map(given.get, names))


class Follower:
    def __init__(self, path, fields="symbol string, price decimal(4)", **settings):
        self.path, self.fields, self.settings = path, parse_fields(fields), settings_of(**settings)
        self.rows, self.bad, self.gaps, self.complaints, self.cursor = [], [], [], [], None
        self.restart()

    def restart(self):
        self.steps = Tail(self.path, None, self.settings, Target("T", self.fields, [], None), self.cursor, self).steps()

    def stop(self):
        self.steps = None

    def drain(self):
        while next(self.steps) or next(self.steps):
            pass
        return self.rows

    def write(self, text):
        with self.path.open("ab") as file:
            file.write(text if isinstance(text, bytes) else text.encode())

    def store(self, columns, cursor):
        self.rows += [tuple(row.values()) for row in convert.to_dicts(columns or [], self.fields)] if columns else []
        self.cursor = cursor

    def reject(self, message, reason):
        self.bad.append((message, reason))

    def record_gap(self, reason):
        self.gaps.append(reason)

    def complain(self, reason, is_missing=False):
        self.complaints.append(reason)


@pytest.fixture
def tail(tmp_path):
    return Follower(tmp_path / "t.csv")


def rotate(path, how):
    for old in sorted(path.parent.glob(f"{path.name}.*"), key=lambda each: -int(each.name.split(".")[2])):
        old.rename(path.with_name(f"{path.name}.{int(old.name.split('.')[2]) + 1}{'.gz' * (old.suffix == '.gz')}"))
    first = path.with_name(f"{path.name}.1")
    if how == "copy":
        shutil.copyfile(path, first)
        os.truncate(path, 0)
        return
    path.rename(first)
    if how == "gzip":
        packed, status = path.with_name(f"{first.name}.gz"), first.stat()
        packed.write_bytes(gzip.compress(first.read_bytes()))
        os.utime(packed, ns=(status.st_atime_ns, status.st_mtime_ns))
        first.unlink()


@pytest.mark.parametrize("seed", range(16))
def test_each_line_is_read_once_through_any_rotations_and_restarts(tail, seed):
    draw, count, unwritten = random.Random(seed), 0, HEADER
    tail.drain()
    for _ in range(60):
        if (choice := draw.random()) < 0.5:
            for _ in range(draw.choice([1, 1, 3, 200])):
                unwritten, count = unwritten + f'"S\n{count}",{count}.5\n', count + 1
            cut = draw.choice([len(unwritten), draw.randrange(len(unwritten))])
            tail.write(unwritten[:cut])
            unwritten = unwritten[cut:]
        elif choice < 0.65:
            tail.write(unwritten)
            rotate(tail.path, draw.choice(["rename", "copy", "gzip"]))
            unwritten = HEADER
        elif choice < 0.75:
            tail.restart()
        else:
            for _ in range(draw.randrange(5)):
                next(tail.steps)
    tail.write(unwritten)
    wait_for(lambda: len(tail.drain()) >= count, 5)
    assert tail.rows == [(f"S\n{at}", at + Decimal("0.5")) for at in range(count)]
    assert (tail.bad, tail.gaps) == ([], [])


@pytest.mark.parametrize("how", ["removed", "overwritten"])
def test_a_file_that_cannot_be_finished_is_a_gap(tail, how):
    tail.write(f"{HEADER}A,1\n")
    tail.drain()
    tail.stop()
    if how == "removed":
        tail.path.unlink()
    tail.path.write_text("price;symbol\n2,5;B\n3;C\n")
    tail.restart()
    assert tail.drain() == [("A", 1), ("B", 2.5), ("C", 3)]
    assert len(tail.gaps) == 1 and "after line 2" in tail.gaps[0]


def test_it_finds_its_file_under_any_name_and_leaves_others_alone(tail):
    for name in ("t.csv.1", "t.csv"):
        tail.path.with_name(name).write_text(f"{HEADER}{name},1\n")
    tail.drain()
    tail.stop()
    tail.write("B,2\nC,1")
    tail.path.rename(tail.path.with_name("yesterday"))
    tail.path.with_name("t-2.csv").write_text(f"{HEADER}X,1\n")
    tail.write(f"{HEADER}D,4\n")
    tail.restart()
    assert tail.drain() == [("t.csv", 1), ("B", 2), ("D", 4)]
    assert (tail.bad, tail.gaps) == ([("C,1", "yesterday, line 4: the file ends in the middle of this line")], [])


def test_a_writer_that_keeps_its_offset_after_a_truncation(tail):
    with tail.path.open("wb", buffering=0) as file:
        file.write(f"{HEADER}A,1\n".encode())
        tail.drain()
        rotate(tail.path, "copy")
        file.write(f"{HEADER}B,2\n".encode())
    assert (tail.drain(), tail.gaps) == ([("A", 1), ("B", 2)], [])


@pytest.mark.parametrize("before", [1, 500])
def test_bad_lines_are_set_aside(tail, before):
    bad = [b"B,x", b"B,1.23456", b"B", b"B,1,2", b'"B,1', b'"B"x,1', b"\xff,1", b'B,"1,5"', b"B," + b"1" * (3 << 20)]
    tail.write(HEADER + "A,1.5\n" * before)
    tail.drain()
    tail.write(b"".join(line + b"\nA,1.5\n" for line in bad))
    assert tail.drain() == [("A", 1.5)] * (before + len(bad))
    assert [reason.split(":")[0] for _, reason in tail.bad] == [f"t.csv, line {before + 2 + 2 * at}" for at in range(9)]


def test_a_header_that_does_not_suit_holds_the_file_back(tail):
    tail.write("symbol,prize\nA,1\n")
    assert (tail.drain(), tail.bad) == ([], []) and "did you mean 'price'" in tail.complaints[0]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("\ufeffTrades;\r\n\r\nSYMBOL;Price\r\nÄ;1,5\r\n;\r\nB;1,234\r\n", {}),
        ('symbol, price\n "Ä" , 1.5\nB,1.234,\n', {}),
        ("Ä|1.5\nB|1.234\n", {"columns": "symbol,price", "encoding": "cp1252"}),
        ("symbol\tprice\nÄ\t1.5\nB\t1.234\n", {"encoding": "utf-16"}),
        ('\ufeff{"symbol": "Ä", "price": 1.5}\n\n{"price": 1.234, "symbol": "B"}\n', {}),
    ],
    ids=["spreadsheet", "typed", "cp1252", "utf-16", "jsonl"],
)
def test_a_file_that_comes_a_byte_at_a_time(tmp_path, text, settings):
    tail = Follower(tmp_path / "t", **settings)
    for byte in text.encode(settings.get("encoding", "utf-8")):
        tail.write(bytes([byte]))
        tail.restart()
        tail.drain()
    assert (tail.rows, tail.bad, tail.gaps) == ([("Ä", 1.5), ("B", Decimal("1.234"))], [], [])


def test_a_bad_line_of_json_is_set_aside(tail):
    tail.write('{"symbol": "A"}\n{"symbol"\n{"other": 1}\n{"price": 0.00001}\n{"price": 2}\n')
    assert (tail.drain(), len(tail.bad)) == ([("A", None), (None, 2)], 3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("big_nasdaq_9_symbols.csv", {}),
        ("tardis_btcusdt_trades.csv", {"time": "timestamp"}),
        ("histdata_eurusd_ticks.csv", {"columns": "time,bid,ask,", "time": "time", "tz": "Etc/GMT+5"}),
    ],
)
def test_it_reads_what_load_reads(tmp_path, name, settings):
    path = shared_file(f"data/ticks/{name}")
    with reading.scratch() as stack:
        loaded = reading.read(Source(path, None, stack), settings_of(**settings), None, stack, lambda *_: None)
        rows = [tuple(row.values()) for each in loaded.batches() for row in convert.to_dicts(each, loaded.fields)]
    tail, data = Follower(tmp_path / name, list(map(str, loaded.fields)), **settings), path.read_bytes()
    for at in range(0, len(data), 100_003):
        tail.write(data[at : at + 100_003])
        tail.drain()
    assert (tail.rows, tail.bad) == (rows, [])
