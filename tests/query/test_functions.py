"""Expressions, each against DuckDB where it has the same one."""

import math
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.query.rig import DUCKDB, assert_same, table_of
from tickplant import QueryError

ROWS = [
    ("EUR/USD", 3, 2.5, Decimal("1.255"), True),
    ("  a_b%c ", -7, -0.125, Decimal("-2.500"), False),
    ("", 0, 1234.5678, Decimal("0.049"), None),
    ("Zürich €", 1, 0.0, None, True),
    (None, None, None, Decimal("999.999"), False),
]


@pytest.fixture(scope="module")
def table():
    return table_of("s string, n long, x double, d decimal(3), b bool", ROWS)


@pytest.mark.parametrize(
    "spelling",
    [
        *"n+1 n*d d-x n%2 d%2 -d x*x 1+2*n-3 abs(n) abs(d) sign(x) sign(d) exp(n) pow(x,2) sin(x) atan(x)".split(),
        *"round(x) round(x,2) round(x,-2) round(d,2) round(d) round(n,-1) floor(x) ceil(x) floor(d) ceil(d)".split(),
        *"sqrt(abs(x)) ln(abs(x)+1) log10(abs(n)+1) least(n,x) greatest(n,d,0) nullif(n,3) coalesce(n,d,x)".split(),
        *"length(s) lower(s) upper(s) trim(s) ltrim(s,'EU') rtrim(s) left(s,2) left(s,-2) right(s,3)".split(),
        *"substr(s,2) substr(s,2,3) substr(s,0,2) substr(s,-3,2) strpos(s,'U') replace(s,'U','uu') isnan(x)".split(),
        *["split_part(s,'/',2)", "split_part(s,'/',-1)", "contains(s,'/')", "starts_with(s,'EU')", "ends_with(s,'€')"],
        "b AND n > 0",
        "b OR n > 0",
        "NOT b OR NULL",
        "n IN (1, 3, NULL)",
        "n NOT IN (1, x)",
        "d NOT BETWEEN 0.049 AND 1.255",
        "s IS NOT NULL AND s < 'F'",
        "s ILIKE 'eur%'",
        "s NOT LIKE '%_/_%'",
        "CASE n WHEN 3 THEN 'three' WHEN 0 THEN NULL ELSE s END",
        "CAST(x AS decimal(18, 2))",
        "CAST(d AS decimal(18, 1))",
        "CAST(n AS varchar)",
        "-n::double /* a comment */",
        "b IS NOT TRUE",
        "b IS FALSE",
        "CAST(n AS boolean)",
        "CAST(b AS integer)",
        "CAST('1.5e2' AS double)",
        "TRY_CAST(s AS bigint)",
        ("x / n", "x / nullif(n, 0)"),
        ("7 / 2", "3.5"),
        ("int(x)", "trunc(x)::INT"),
        ("long(d)", "trunc(d)::BIGINT"),
        ("string(d) + '!'", "d::VARCHAR || '!'"),
        ("concat(s, n, b)", "s || n || b"),
        ("if n > 0 then 1 else if n < 0 then -1 else 0", "sign(n)"),
        ('s == "EUR/USD" || !b && n in [-7]', "s = 'EUR/USD' OR (NOT b AND n = -7)"),
        ("notnull(s) && notnan(x)", "s IS NOT NULL AND NOT isnan(x)"),
        ("seconds(x)", "round(x * 1e9)::BIGINT"),
        ("INTERVAL '1.5 minutes' + INTERVAL 2 SECOND + milliseconds(n)", "92000000000 + n * 1000000"),
    ],
)
def test_an_expression_gives_what_duckdb_gives(table, spelling):
    ours, theirs = (spelling, spelling) if isinstance(spelling, str) else spelling
    table.stream.to_duckdb("t")
    assert_same(table.query(f"SELECT {ours} FROM t"), DUCKDB.sql(f"SELECT {theirs} FROM t ORDER BY _row").fetchall())


@given(st.lists(st.tuples(st.text("ab.\n", max_size=6), st.text("ab.%_", max_size=6)), min_size=1, max_size=20))
def test_like_agrees_with_duckdb(rows):
    table = table_of("s string, pattern string", rows)
    table.stream.to_duckdb("t")
    assert table.query(sql := "SELECT s LIKE pattern FROM t") == DUCKDB.sql(f"{sql} ORDER BY _row").fetchall()


def test_no_like_pattern_runs_away():
    assert table_of("s string", [("a" * 5000,)]).query(f"SELECT s LIKE '{'%a' * 200}%b' FROM t") == [(False,)]


def test_fields_of_tuples_and_elements_of_lists():
    levels = [{"px": Decimal("1.5"), "qty": 2}, {"px": Decimal("1.25"), "qty": None}]
    table = table_of("bids list(tuple(px decimal(2), qty long)), at long", [(levels, 1), ([], 0), (None, 0)])
    assert table.query("SELECT bids[0].px * t.bids[0].qty, bids[-1].px, bids[at], length(bids), bids[9] FROM t") == [
        (3, Decimal("1.25"), levels[1], 2, None),
        (None, None, None, 0, None),
        (None,) * 5,
    ]


def test_nan_passes_no_comparison_and_sorts_above_every_number():
    table = table_of("x double", [(math.nan,), (None,), (math.inf,), (1.0,)])
    assert table.query("SELECT count() FROM t WHERE x > 0 OR x <= 0 OR x = x") == [(2,)]
    assert_same(table.query("SELECT x FROM t ORDER BY x DESC"), [(math.nan,), (math.inf,), (1.0,), (None,)])


@pytest.mark.parametrize(
    "expression",
    ["n + 1", "-n - 2", "n * 2", "int(n)", "d * d * d", "sum(n)", "long(1e19)", "CAST(n AS decimal(2))", "days(n)"],
)
def test_overflow_is_an_error(expression):
    table = table_of("n long, d decimal(0)", [((1 << 63) - 1, 10**18 - 1)] * 2)
    with pytest.raises(QueryError, match="overflow"):
        table.query(f"SELECT {expression} FROM t")


def test_a_condition_guards_against_an_overflow():
    table = table_of("n long", [(1 << 62,), (2,)])
    assert table.query("SELECT CASE WHEN n < 10 THEN n * n END FROM t") == [(None,), (4,)]


def test_text_cannot_grow_without_bound():
    expression = "s"
    for _ in range(12):
        expression = f"replace({expression}, 'a', 'aaaaaaaaaa')"
    with pytest.raises(QueryError, match="too long"):
        table_of("s string", [("a",)]).query(f"SELECT {expression} FROM t")
