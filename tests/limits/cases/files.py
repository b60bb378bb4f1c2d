import json
from pathlib import Path

from tests.feeds.test_tail import Follower
from tests.files.files import read
from tests.limits.table import ALL, Past, case


@case("A line of CSV", far=6, costly=ALL)
def csv_line(size):
    # A doubled quote, so that the row is within its own limit.
    quotes, rest = divmod(size - len('1,""\n'), 2)
    rows = read(Path("a.csv"), "id,text\n" + "0,a\n" * 5 + '1,"' + '""' * quotes + "a" * rest + '"\n')
    assert len(rows[-1]["text"]) == quotes + rest


@case("Columns of a file", far=20, costly=ALL)
def csv_columns(count):
    text = ",".join(f"c{at}" for at in range(count)) + "\n" + ",".join(["1"] * count)
    assert len(read(Path("a.csv"), text)[0]) == count


@case("Columns of a file", far=20, costly=ALL)
def json_keys(count):
    assert len(read(Path("a.jsonl"), json.dumps({f"c{at}": 1 for at in range(count)}))[0]) == count


@case("Lines down to the header", far=1000, costly=ALL)
def header(line):
    assert read(Path("a.csv"), "\n" * (line - 1) + "symbol,size\nA,1\n") == [{"symbol": "A", "size": 1}]


def follow(record):
    tail = Follower(Path("a.csv").absolute(), "note string, size long")
    tail.write("note,size\nfirst,1\n")
    tail.drain()
    tail.write(record + "last,3\n")
    assert tail.drain()[-1] == ("last", 3)
    if tail.bad:
        raise Past(tail.bad[0][1])
    assert [size for _, size in tail.rows] == [1, 2, 3]


@case("A line of a growing file", far=30, costly=ALL)
def growing_line(size):
    follow("x" * (size - 3) + ",2\n")


@case("Lines of a quoted value in a growing file", far=10, says="quote", costly=ALL)
def quoted_lines(count):
    follow('"' + "\n".join(["x"] * count) + '",2\n')
