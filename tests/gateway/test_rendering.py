"""Whole columns give the same text as single values, and other programs read it back exactly."""

import csv
import io
import json
import random
from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from tickplant.tuples.convert import from_rows, to_dicts
from tickplant.tuples.rendering import as_csv, csv_rows, json_keys, json_rows, row_as_json
from tickplant.tuples.times import format_timestamp, parse_timestamp
from tickplant.tuples.types import parse_fields

LONGS = st.integers(-(2**63), 2**63 - 1)


def decimals(digits, places):
    return st.integers(1 - 10**digits, 10**digits - 1).map(lambda each: Decimal(f"{each}e-{places}"))


VALUES = {
    '`50% "off"` bool': st.booleans(),
    "int int": st.integers(-(2**31), 2**31 - 1),
    "long long": LONGS,
    "double double": st.floats(),
    "whole decimal(0)": decimals(18, 0),
    "price decimal(4)": decimals(18, 4),
    "tiny decimal(18)": decimals(18, 18),
    "wide decimal(38, 9)": decimals(38, 9),
    "time timestamp": st.builds(
        lambda ns, unit: int(Decimal(ns) // unit) * unit, LONGS, st.sampled_from([1, 10**3, 10**6, 10**9])
    ),
    "text string": st.text() | st.sampled_from(["=1+1", "a,b", ""]),
    "blob blob": st.binary(),
    "levels list(tuple(px decimal(2), size long))": st.lists(st.tuples(decimals(18, 2), LONGS), max_size=2),
}
FIELDS = parse_fields(list(VALUES))
ROWS = st.lists(st.tuples(*(st.none() | each for each in VALUES.values())), min_size=1, max_size=4)


def verbatim(text):
    return json.loads(text, parse_float=Decimal, parse_constant=lambda _: 1 / 0)


@given(ROWS, st.booleans())
def test_json(given_rows, quote_numbers):
    rows = to_dicts(columns := from_rows(given_rows, FIELDS), FIELDS)
    read = verbatim(f"[{json_rows(columns, FIELDS, quote_numbers).decode()}]")
    assert repr(read) == repr([verbatim(row_as_json(row, FIELDS, quote_numbers)) for row in rows])
    keys = json.loads(b"[%b]" % json_keys(columns, FIELDS))
    plain = [list(verbatim(row_as_json(row, FIELDS)).values()) for row in rows]
    assert [verbatim(f"[{each}]") for each in keys] == plain
    for row, back in zip(rows, read, strict=True):
        assert row["time"] == (back["time"] and parse_timestamp(back["time"])) and row["text"] == back["text"]
        for name in ("long", "whole", "price", "tiny", "wide"):
            assert row[name] is None or (Decimal(back[name]), isinstance(back[name], str)) == (row[name], quote_numbers)


@given(ROWS, st.booleans())
def test_csv(given_rows, guard):
    rows = to_dicts(columns := from_rows(given_rows, FIELDS), FIELDS)
    text = csv_rows(columns, FIELDS, guard).decode()
    assert text == "".join(",".join(as_csv(row[f.name], f.type, guard) for f in FIELDS) + "\n" for row in rows)
    assert [len(line) for line in csv.reader(io.StringIO(text, newline=""))] == [len(FIELDS)] * len(rows)


def test_prices_and_dates_in_bulk():
    chance, fields = random.Random(1), parse_fields("x double, at timestamp")
    days = range(-(2**63), 2**63, 86_399 * 10**9 + 10**6)
    rows = [(round(chance.uniform(-1, 1) * 10 ** chance.randint(-5, 9), chance.randint(0, 10)), ns) for ns in days[::3]]
    lines = csv_rows(from_rows(rows, fields), fields).decode().splitlines()
    assert lines == [f"{x!r},{format_timestamp(ns)}" for x, ns in rows]


def test_a_lone_null_is_still_a_line_of_csv():
    for fields in map(parse_fields, ["x int", "x string"]):
        assert csv_rows(from_rows([(None,)], fields), fields) == b'""\n'
