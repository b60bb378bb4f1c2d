"""Aggregates against exact arithmetic, after values of any size have come and gone."""

import statistics
from decimal import Context, Decimal, localcontext
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.query.rig import table_of

ANY_DOUBLE = st.floats()
SUMMABLE = st.floats(-1e300, 1e300)


def after_visitors(fields, staying, visiting, sql):
    table = table_of(f"id long, {fields}", [(at, *row) for at, row in enumerate(staying)], key=["id"])
    reader = table.live(sql)
    reader.rows()
    for at, row in enumerate(visiting):
        table.stream.write([(-1 - at % 2, *row)])
        table.step()
    table.stream.delete([{"id": -1}, {"id": -2}])
    table.step()
    return reader.rows()[0]


@given(st.lists(st.tuples(SUMMABLE), min_size=2), st.lists(st.tuples(ANY_DOUBLE)))
def test_a_sum_of_doubles_is_the_true_sum_rounded_once(staying, visiting):
    total, deviation = after_visitors("x double", staying, visiting, "SELECT sum(x), stdev(x) FROM t")
    values = [x for (x,) in staying]
    assert total == float(sum(map(Fraction, values)))
    assert deviation == pytest.approx(statistics.stdev(values), rel=1e-15, abs=5e-324)


@given(st.lists(st.tuples(SUMMABLE, st.floats(5e-324, 1e300)), min_size=1), st.lists(st.tuples(ANY_DOUBLE, ANY_DOUBLE)))
def test_vwap_is_the_true_mean_rounded_once(staying, visiting):
    [vwap] = after_visitors("price double, size double", staying, visiting, "SELECT vwap(price, size) FROM t")
    exact = [(Fraction(price), Fraction(size)) for price, size in staying]
    assert vwap == float(sum(price * size for price, size in exact) / sum(size for _, size in exact))


PRICES = st.integers(-(10**18) + 1, 10**18 - 1).map(lambda units: Decimal(units).scaleb(-8))
FILLS = st.tuples(PRICES, st.integers(1, 1 << 56))


@given(st.lists(FILLS, min_size=1, max_size=20), st.lists(FILLS))
def test_decimals_and_longs_keep_every_digit(staying, visiting):
    sql = "SELECT sum(price), sum(size), sum(price * size), vwap(price, size) FROM t"
    with localcontext(Context(prec=99)):
        value, volume = sum(price * size for price, size in staying), sum(size for _, size in staying)
        expected = sum(price for price, _ in staying), volume, value, float(Fraction(value) / volume)
    assert after_visitors("price decimal(8), size long", staying, visiting, sql) == expected


def test_a_small_spread_around_a_large_price_is_not_lost():
    assert after_visitors("x double", [(1e9 + 1,), (1e9 + 2,), (1e9 + 3,)], [(1e18,)], "SELECT stdev(x) FROM t") == (1,)
