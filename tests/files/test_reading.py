"""What a file's values come to mean, and what stops a load."""

import gzip
import re
from decimal import Decimal

import pytest

import tickplant
from tests.files.files import ns, read

NOON = ns("2024-01-31T12:00")
NEW_YORK = {"tz": "America/New_York"}
TIME = {"time": "v"}


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        ("v\n9007199254740993\nN/A\n-1", {}, [2**53 + 1, None, -1]),
        ("A,N/A\nB,2\nC,3", {"columns": "v,p"}, ["A", "B", "C"]),
        ("Prices,,\nAs of,2024-01-31,\n\nv,p,q\nA,1,2\nB,1,2", {}, ["A", "B"]),
        ("v\n0700\n5", {}, ["0700", "5"]),
        ("v\n9223372036854775808\n5", {}, ["9223372036854775808", "5"]),
        ("v\nNA\nNAN\n INF ", {}, ["NA", "NAN", "INF"]),
        ("v\n" + "1\n" * 70_000 + "1.5", {}, [1.0] * 70_000 + [1.5]),
        ("v\n12.0\n1e3", {"types": {"V": "long"}}, [12, 1000]),
        (
            "v\n12345678901234.5678\n1e-4",
            {"types": {"v": "decimal(4)"}},
            [Decimal("12345678901234.5678"), Decimal("1e-4")],
        ),
        ('v,w\n"1,234.5",a\n(2.5),a\n3-,a\n"1,000",a', {}, [1234.5, -2.5, -3.0, 1000.0]),
        ("v;w\n1.234,5;a\n1.234;a\n1 000,25;a", {}, [1234.5, 1234.0, 1000.25]),
        ("v;w\n1.234;a", {"decimal_comma": True}, [1234]),
        ("v;w\n1.234;a", {"decimal_comma": False}, [1.234]),
        (
            "v\n1706702400\n1706702400000\n1706702400000000001\n1706702400.123456789",
            TIME,
            [NOON, NOON, NOON + 1, NOON + 123456789],
        ),
        (
            "1735689599999,1\n1735689600000000,2",
            {"columns": "v,p", **TIME},
            [1735689599999 * 10**6, 1735689600 * 10**9],
        ),
        ("v\n20240131120000\n20240131120000001", TIME, [NOON, NOON + 10**6]),
        ("v\n0\n5", {"time_format": "ms", **TIME}, [0, 5 * 10**6]),
        ("v\n2024-01-31T17:30:00.000000001+05:30\n2024-01-31 07:00", NEW_YORK, [NOON + 1, NOON]),
        ("v\n2050-07-01 08:00", NEW_YORK, [ns("2050-07-01T12:00")]),
        ("v,w\n1/2/2024 12:00 AM,a\n1/31/2024 12:00 PM,a", {}, [ns("2024-01-02"), NOON]),
        ("v,w\n31.01.2024 14:00:00.000 GMT+0200,a\n31 Jan 2024 12:00,a", {}, [NOON, NOON]),
        ("v\n01/02/24", {"time_format": "%d/%m/%y"}, [ns("2024-02-01")]),
        ("d,v\n20240131,10000\n20240131,120000", {"time": "D,V"}, [ns("2024-01-31T01:00"), NOON]),
        ('"x"" FROM y; --",v\n1,"a\nb"', {}, ["a\nb"]),
        ('{"v": 1706702400.123456789}\n\n{"w": 1}', TIME, [NOON + 123456789, None]),
        ('{"v": [{"px": 1.5}]}\n{"v": []}', {}, [[{"px": 1.5}], []]),
    ],
    ids=lambda each: repr(each)[:30],
)
def test_values_keep_their_meaning(tmp_path, content, settings, expected):
    values = [row["v"] for row in read(tmp_path / "f", content, **settings)]
    assert [(type(each), each) for each in values] == [(type(each), each) for each in expected]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("v;w\n1.234;a", {}, "line 2, column 'v'.*--decimal-comma"),
        ("v;w\n86.655;a\n86,66;a", {}, "line 2.*--decimal-comma"),
        ("v;w\n1.5;a\n2,5;a", {}, "line 3.*different decimal marks"),
        ("v\n01/02/2024", {}, "line 2.*--time-format '%d/%m/%Y' or '%m/%d/%Y'"),
        ("v\n31/01/24", {}, "four-digit year"),
        ("v\n202401311200", TIME, "date or an epoch"),
        ("v\n45322", TIME, "not an epoch"),
        ("v\n1.7067E+12", TIME, "line 2"),
        ("v\n2024-01-31\n2024-02-30", {}, "line 3.*not a time"),
        ("v\n2024-01-31 12:00 CST", {}, "line 2.*--time-format"),
        ("v\n2024-11-03 01:30", NEW_YORK, "line 2.*came twice"),
        ("v\n2024-03-10 02:30", NEW_YORK, "line 2.*never came"),
        ('Title\n\nv,w\n1,"a\nb"\n\n,\n2,c\n0x10,d', {}, "line 9, column 'v': '0x10' is not a number"),
        ("v\n1\n1.5", {"types": {"v": "long"}}, "line 3"),
        ("v\n1.00005", {"types": {"v": "decimal(4)"}}, "line 2.*decimal places"),
        (f"v\n{2**128 + 5}", {"types": {"v": "decimal(38, 0)"}}, "out of range"),
        ("v\n0.5\n9007199254740993", {}, "line 3.*more digits"),
        ("v\n1e400", {}, "too large"),
        ("v,w\n1,2\n3,4\n5", {}, "line 4: it has 1 value"),
        ("v,w\n1,5,2,5\n1,5,2,5", {}, "line 2: it has 4 values"),
        ('v,w\n1,a\n2,"b\n3,c\n', {}, "line 3: a quote"),
        ("A,oops,1.5\nA,1.5,1.5\nA,2.5,1.5", {}, "line 1"),
        ("s,v\nA,1\nB,2\nTotal,3", {}, "line 4.*totals"),
        ("s,v\nA,1\n,2", {"key": "s"}, "line 3, column 's': a key"),
        ("s,,v\nA,x,oops\nC,y,1\nC,y,2", {}, "line 2, column 'v'"),
        ("s,v\nA,\n\nB,x\nC,1\nD,2", {}, "line 4, column 'v'"),
        ("v,v\n1,2", {}, "2 columns are named 'v'"),
        ("v\n1", {"time": "t"}, "--time names 't'"),
        ("v\n1", {"tz": "Mars"}, "IANA"),
        (b"v,w\n" + b"a,1\n" * 300 + b"\xe9,1\n", {}, "line 302.*--encoding"),
        (gzip.compress(b"v\n1\n" * 99, mtime=0)[:-9], {}, "cut short"),
        ('{"v": 1}\n{"v": ', {}, "line 2: it is not JSON"),
        (b"PAR1\x15\0\0\0\0\0\0\0\0", {}, "damaged"),
        ("", {}, "empty"),
    ],
    ids=lambda each: repr(each)[:30],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, settings, message):
    with pytest.raises(tickplant.Error) as caught:
        read(tmp_path / "f", content, **settings)
    assert re.search(message, str(caught.value))


def test_a_files_name_is_no_pattern(tmp_path):
    (tmp_path / "it's1.csv").write_text("v\n1\n")
    assert read(tmp_path / "it's[1].csv", "v\n2\n") == [{"v": 2}]
