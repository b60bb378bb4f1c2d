"""Fields of every type, and rows with the awkward values of each."""

from contextlib import suppress
from decimal import Decimal

from tickplant.tuples.convert import from_rows, to_dicts
from tickplant.tuples.encoding import encode
from tickplant.tuples.errors import MALFORMED
from tickplant.tuples.rendering import csv_rows, json_rows
from tickplant.tuples.schema import MessageClass, Schema
from tickplant.tuples.types import parse_fields

DECLARED = (
    "k long, g string, t timestamp, n long, x double, d decimal(2), b bool, i int, w decimal(38, 4), z blob, "
    "l list(long), p tuple(a string, c decimal(3))"
)
FIELDS = parse_fields(DECLARED)
_NAMES = [field.name for field in FIELDS]
ROWS = [
    dict(zip(_NAMES, values, strict=False))
    for values in [
        (1, "a", 5, 2, 1.5, Decimal("1.25"), True, 7, Decimal("3.5"), b"\0\xff", [1, None], {"a": "x", "c": 1}),
        (2, 'a long text, "é" \n', 9, -3, -0.25, Decimal("-0.55"), False, -1, Decimal(-9), b"", [], {"a": None}),
        (3, None, None, None, None, None, None, None, None, None, None, None),
        (4, "a", 1_700_000_000 * 10**9, 0, 0.0, 0),
        (5, "", 7),
    ]
]
EXTREME_ROWS = [
    dict(zip(_NAMES, values, strict=False))
    for values in [
        (6, "%_\\", 2**63 - 1, 2**63 - 1, float("inf"), Decimal("9" * 16), True, 2**31 - 1, Decimal("9" * 34)),
        (
            7,
            "9e99",
            1 - 2**63,
            -(2**63),
            float("nan"),
            Decimal("-" + "9" * 16),
            False,
            -(2**31),
            Decimal("-" + "9" * 34),
        ),
        (8, "a", -1, -1, 1.7e308),
    ]
]
SCHEMAS = [Schema((MessageClass("Ticks", FIELDS),), key=key, time="t", symbol="g") for key in [(), ("k",)]]


def batch(rows, fields=FIELDS):
    return encode(from_rows(rows, fields))


def show(columns, fields):
    """In each of the ways in which rows reach a user."""
    to_dicts(columns, fields)
    json_rows(columns, fields)
    csv_rows(columns, fields)


def show_unchecked(columns, fields):
    """Of values that only a checksum has vouched for. Showing one may raise anything, but must do no harm."""
    with suppress(*MALFORMED):
        show(columns, fields)
