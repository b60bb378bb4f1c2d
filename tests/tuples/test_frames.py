"""No value changes on its way in."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tickplant.tuples.convert import to_dicts
from tickplant.tuples.errors import RowError
from tickplant.tuples.inputs import to_pieces
from tickplant.tuples.types import parse_fields

DAY = 86_400 * 10**9


def converted(rows, type_):
    fields = parse_fields([f"v {type_}"])
    return [row["v"] for piece in to_pieces(rows, fields, ()) for row in to_dicts(piece, fields)]


@pytest.mark.parametrize(
    ("column", "type_", "expected"),
    [
        (pd.Series([1, None]), "long", [1, None]),
        (pd.Series([1.5, np.nan]), "double", [1.5, None]),
        (pd.Series([1.1, 0.1 + 0.2, None]), "decimal(2)", [Decimal("1.1"), Decimal("0.3"), None]),
        (pd.Series(["a", None], dtype="category"), "string", ["a", None]),
        (pd.Series(["a", np.nan], dtype=object), "string", ["a", None]),
        (pd.Series([pd.Timestamp(1, tz="Asia/Tokyo")], dtype=object), "timestamp", [1]),
        (pd.Series([pd.Timestamp(1, tz="Asia/Tokyo"), pd.NaT]), "timestamp", [1, None]),
        (pl.Series(["a", None], dtype=pl.Categorical), "string", ["a", None]),
        (pa.array(["x", "a", None, "", "a"]).dictionary_encode()[1:], "string", ["a", None, "", "a"]),
        (pa.DictionaryArray.from_arrays([1, 0, 1], pa.array(["x", None, "a"])[1:]), "string", ["a", None, "a"]),
        (pa.array(["x", "ab", None, ""])[1:], "string", ["ab", None, ""]),
        (pa.chunked_array([pa.array([7, 1, None])[1:]]), "timestamp", [1, None]),
        (pl.Series([date(1970, 1, 2)]), "timestamp", [DAY]),
        (pa.array(["1970-01-02T01:00:00.000000001+01:00"]), "timestamp", [DAY + 1]),
        (pa.array([Decimal("0.3")]), "double", [0.3]),
        (pa.chunked_array([[1], [2]]), "decimal(2)", [1, 2]),
        (np.array(["1970-01-02", "NaT"], "M8[D]"), "timestamp", [DAY, None]),
        (np.ma.array([1, 2], mask=[False, True]), "long", [1, None]),
        (np.arange(4, dtype=">i8")[::2], "long", [0, 2]),
        (np.eye(2), "list(double)", [[1, 0], [0, 1]]),
    ],
)
def test_a_column_keeps_its_values(column, type_, expected):
    assert converted({"v": column}, type_) == expected


@pytest.mark.parametrize(
    ("column", "type_"),
    [
        (np.array([1, 1.5]), "long"),
        (np.array([1, 2.0**60]), "long"),
        (np.array([1, 2**63], np.uint64), "long"),
        (np.array([1, 2**31]), "int"),
        (np.array([1, 2**53 + 1]), "double"),
        (np.array([1, 1.005]), "decimal(2)"),
        ([1, 1234567890123456.5], "decimal(0)"),
        ([1, Decimal("1e400")], "double"),
        ([1, "1701011200000"], "timestamp"),
        (pd.Series([None, datetime(2024, 1, 1)], dtype=object), "timestamp"),
        (np.array(["2024", "9999"], "M8[D]"), "timestamp"),
        (pa.array([date(2024, 1, 1), date(9999, 1, 1)]), "timestamp"),
        (np.array(["NaT", 5], "m8[ns]"), "timestamp"),
        (pa.array([[1, 2, 3], [2**31]]), "list(int)"),
    ],
)
def test_a_value_that_would_change_is_refused_by_row(column, type_):
    with pytest.raises(RowError, match="row 1, field 'v'"):
        converted({"v": column}, type_)


def test_a_time_index_is_not_dropped_in_silence():
    frame = pd.DataFrame(index=pd.to_datetime([1], utc=True))
    assert converted(frame.rename_axis("v"), "timestamp") == [1]
    with pytest.raises(RowError, match="rename_axis"):
        converted(frame, "timestamp")
