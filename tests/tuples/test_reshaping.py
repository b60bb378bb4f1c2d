from dataclasses import replace
from decimal import Decimal

import pytest

from tickplant.project.specs import StreamSpec
from tickplant.tuples.convert import from_rows, to_dicts
from tickplant.tuples.encoding import encode
from tickplant.tuples.reshaping import Shape
from tickplant.tuples.types import parse_fields

OLD = StreamSpec("S", "s string, v string, t timestamp, size int, px decimal(4)", key=["s"], time="t")


@pytest.mark.parametrize(
    "change",
    [
        {"fields": "new bool, px decimal(4), size int, t timestamp, v string, s string"},
        {"fields": "s string, v string, t timestamp, size long, px decimal(38, 4)"},
        {"fields": "s string, v string, t timestamp, size double, px decimal(38, 24)"},
        {"symbol": "v"},
    ],
)
def test_a_change_that_keeps_every_value_meets_no_objection(change):
    assert OLD.schema().objections_to(replace(OLD, **change).schema()) == []


@pytest.mark.parametrize(
    ("change", "objection"),
    [
        ({"fields": [*OLD.fields[:4], "PX decimal(4)"]}, "the field px would go"),
        ({"fields": [*OLD.fields[:4], "px double"]}, "the field px would change from decimal(4) to double"),
        ({"fields": [*OLD.fields[:4], "px decimal(5)"]}, "the field px would change from decimal(4) to decimal(5)"),
        *[
            ({"fields": [*OLD.fields[:4], f"px {wide}"]}, f"the field px would change from decimal(4) to {wide}")
            for wide in ("decimal(38, 3)", "decimal(38, 25)")
        ],
        ({"key": ["s", "v"]}, "the key would change from s to s, v"),
        ({"time": None}, "the time field would change from t to none"),
        ({"null_keeps_value": True}, "a null would begin to keep the stored value"),
    ],
)
def test_any_other_is_named(change, objection):
    assert OLD.schema().objections_to(replace(OLD, **change).schema()) == [objection]


def test_extremes_are_widened_exactly_and_nulls_stay_apart_from_omissions():
    old = parse_fields("a int, b int, c decimal(2)")
    new = parse_fields("c decimal(38, 22), added string, b double, a long")
    most = Decimal("9999999999999999.99")
    rows = [{"a": -(2**31), "b": 2**31 - 1, "c": -most}, {"a": None, "c": most}, {"b": None, "c": None}, {"b": -1}]
    assert to_dicts(Shape(old).decode(encode(from_rows(rows, old)), new), new, True) == rows
