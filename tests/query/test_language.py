"""Clauses, names, errors and limits."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.query.rig import DUCKDB, Node, Stream, table_of
from tickplant import QueryError

FILLS = [("A", "buy", 1, 10), ("A", "sell", 2, 20), ("A", "buy", 3, 30), ("B", "sell", 4, 40), ("B", None, 5, 50)]


@pytest.fixture
def fills():
    return table_of("symbol string, side string, size long, time timestamp", FILLS).step(100)


def named(node, sql):
    reader = node.step().live(sql)
    rows = reader.rows()
    return [tuple(reader.columns), *rows]


def test_pivot_is_duckdbs(fills):
    fills.stream.to_duckdb("t")
    theirs = DUCKDB.sql("PIVOT t ON side IN ('buy', 'sell') USING sum(size) AS size, count() AS n GROUP BY symbol")
    ours = "SELECT * FROM t PIVOT sum(size) AS size, count() AS n FOR side VALUES ['buy', 'sell'] GROUP BY symbol"
    assert named(fills, ours) == [tuple(theirs.columns), *sorted(theirs.fetchall())]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT * FROM t PIVOT max(size) FOR side VALUES ['buy' AS b]", [("b",), (3,)]),
        (
            "SELECT symbol, big - small AS d FROM t PIVOT count() VALUES [size > 2 AS big, size <= 2 AS small] "
            "GROUP BY symbol ORDER BY big DESC",
            [("symbol", "d"), ("B", 2), ("A", -1)],
        ),
        ("select size from t limit 1 order by size desc;", [("size",), (5,)]),
        ("SELECT sum(size) size FROM t GROUP BY symbol LIMIT 5 HAVING size > 6", [("size",), (9,)]),
        ("SELECT size % 2 AS odd, count() FROM t GROUP BY odd", [("odd", "count()"), (0, 2), (1, 3)]),
        ("SELECT -size AS size FROM t x WHERE size > 3 ORDER BY x.size", [("size",), (-4,), (-5,)]),
        ("SELECT size AS `a b`, 'it''s' AS end FROM t -- all\n WHEN FALSE", [("a b", "end")]),
        ("SELECT count() AS n FROM t WHEN time BETWEEN BEGIN AND now() - 80", [("n",), (2,)]),
        ("SELECT count() AS n FROM t WHERE time >= TIMESTAMP '1970-01-01 00:00:00.00000003'", [("n",), (3,)]),
        ("SELECT time_bucket(100, time) AS time, count() AS n FROM t GROUP BY time", [("time", "n"), (0, 5)]),
        ("SELECT count() AS n FROM t GROUP BY symbol AS number", [("n",), (3,), (2,)]),
        ('SELECT sum(size) FILTER (WHERE side = "buy" OR side = "size") AS n FROM t', [("n",), (4,)]),
        ("SELECT size AS days FROM t WHERE time < DATE '1970-01-01' + INTERVAL '15 ns'", [("days",), (1,)]),
        ("SELECT DISTINCT side FROM t ORDER BY side DESC NULLS LAST", [("side",), ("sell",), ("buy",), (None,)]),
    ],
)
def test_a_spelling(fills, sql, expected):
    assert named(fills, sql) == expected


def test_a_parameter_is_a_value_and_never_part_of_the_query(fills):
    assert fills.query("SELECT size FROM t WHERE symbol = $s", {"s": "A' OR 'x' = 'x"}) == []
    assert fills.query("SELECT size FROM t WHERE size IN $sizes LIMIT $n", {"sizes": [5, 2, 4], "n": 2}) == [(2,), (4,)]


def test_a_snapshot_may_use_the_clock_anywhere(fills):
    assert fills.query("SELECT now() - time FROM t WHERE time > now() - 55 OR size = 1") == [(90,), (50,)]


def test_the_same_query_is_shared_unless_its_parameters_differ(fills):
    views = [
        fills.live(sql, {"n": n}).subscription.view for sql, n in [("SELECT $n FROM t", 1), ("select $n from t", 1)]
    ]
    assert views[0] is views[1] is not fills.live("SELECT $n FROM t", {"n": 1.0}).subscription.view


def joined(sql):
    trades, quotes = (
        Stream("time timestamp, symbol string, size long"),
        Stream("time timestamp, symbol string, bid long"),
    )
    names = Stream("symbol string, venue string, name string", ["symbol", "venue"])
    trades.write([(5, "A", 1)])
    quotes.write([(4, "A", 9)])
    names.write([("A", "X", "first"), ("A", "Y", "second")])
    inputs = [each for word, each in ((" Quotes ", quotes), (" Names ", names)) if word in sql]
    return named(Node(sql, trades, *inputs), "SELECT * FROM t")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (
            "SELECT * FROM Trades t LEFT ASOF JOIN Quotes q ON t.symbol = q.symbol AND t.time > q.time "
            "WITHIN 1 SECONDS",
            [("time", "symbol", "size", "q_time", "bid"), (5, "A", 1, 4, 9)],
        ),
        (
            "SELECT t.*, bid, time - Quotes.time AS age, name FROM Trades AS t ASOF JOIN Quotes USING (symbol, time) "
            "LEFT OUTER JOIN Names n ON n.symbol = t.symbol AND n.venue = 'Y'",
            [("time", "symbol", "size", "bid", "age", "name"), (5, "A", 1, 9, 1, "second")],
        ),
    ],
)
def test_names_in_a_join(sql, expected):
    assert joined(sql) == expected


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("ASOF JOIN Quotes q ON t.time >= q.time WHERE time > 0", "could be t.time or q.time"),
        ("ASOF JOIN Quotes q ON t.time <= q.time", "compares one time on each side"),
        ("ASOF JOIN Quotes q ON t.symbol = q.symbol", "compares one time on each side"),
        ("ASOF JOIN Quotes q ON t.time >= q.time OR true", "each part of ON"),
        ("ASOF JOIN Quotes q ON t.time >= q.tme", "did you mean 'time'"),
        ("ASOF JOIN Quotes t USING (time)", "named twice"),
        ("ASOF JOIN Quotes q ON t.size >= q.bid WITHIN seconds(1)", "a number in their unit"),
        ("JOIN Quotes q USING (symbol)", "use ASOF JOIN"),
        ("JOIN Names n USING (symbol)", "match Names's venue too"),
        ("JOIN Names n USING (symbol) WITHIN 5", "belongs to an ASOF JOIN"),
    ],
)
def test_a_join_that_is_refused(tail, message):
    with pytest.raises(QueryError, match=message):
        joined(f"SELECT size FROM Trades t {tail}")


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("SELECT ^Size FROM t", "did you mean 'size'"),
        ("SELECT size FROM t\nWHERE ^lenght(side) > 1", "did you mean 'length'"),
        ("SELECT size FROM t WHERE side ^= 1", "cannot mix string and long"),
        ("SELECT ^size, count() FROM t", "must be in GROUP BY"),
        ("SELECT size FROM t WHERE ^sum(size) > 1", "belongs in SELECT"),
        ("SELECT size FROM t WHERE side = ^'buy", "never closed"),
        ("SELECT size FROM t WHERE side = ^?", "a parameter has a name"),
        ("SELECT size FROM t WHERE^", "ends too soon; expected an expression"),
        ("SELECT size FROM t WHERE size = ^$n", r"no value was given for \$n"),
        ("SELECT size FROM t ^RIGHT JOIN u USING (size)", "the joins are"),
        ("SELECT time_bucket(^size, time) FROM t", "takes a constant"),
        ("SELECT hour(time, ^'Europe/Londn') FROM t", "did you mean 'Europe/London'"),
        ("SELECT upper(^size) FROM t", "takes a string, not a long"),
        ("SELECT ^vwap(size) FROM t", "takes 2 arguments, not 1"),
        ("SELECT CAST(size AS ^lng) FROM t", "unknown type"),
        ("SELECT size FROM t WHERE size > 1 FOR 5 ^secs", "did you mean 'seconds'"),
        ("SELECT size FROM t WHERE time > ^now() OR true", "can only bound a time"),
        ('SELECT size FROM t ORDER BY ^"size"', "write `size`"),
        ("SELECT size FROM t WHERE ^\"side\" = 'buy'", "write `side` or 'side'"),
        ("SELECT ^log(size) FROM t", "use ln or log10"),
        ("SELECT hour(time, ^'New York') FROM t", "America/New_York"),
        ("SELECT time_bucket(^'1 minute', time) FROM t", r"such as minutes\(1\)"),
        ("SELECT sum(size) OVER ^(ORDER BY time) FROM t", "no window functions"),
        ("SELECT size FROM ^(SELECT * FROM t)", "no subqueries"),
        ("SELECT ^side || symbol FROM t", r"\+ joins texts"),
    ],
)
def test_an_error_points_at_its_place(fills, marked, message):
    with pytest.raises(QueryError, match=message) as raised:
        fills.live(marked.replace("^", ""))
    *_, line, caret = str(raised.value).split("\n")
    assert line[2 : caret.index("^")] + "^" + line[caret.index("^") :] == marked.split("\n")[-1]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (" AND ".join(["true"] * 10_001), "at most 10,000 terms"),
        ("size" + " BETWEEN 1 AND 2)" * 100, "unexpected"),
        ("(" * 100 + "size" + " BETWEEN 1 AND 2)" * 100, "at most 10,000 terms"),
        ("nullif(" * 60 + "size" + ", 1)" * 60, "at most 10,000 terms"),
        ("1e999999999", "out of range"),
    ],
    ids=range(5),
)
def test_a_query_past_a_limit_is_refused(fills, expression, message):
    with pytest.raises(QueryError, match=message):
        fills.query(f"SELECT {expression} FROM t")


@pytest.mark.slow
def test_a_query_at_the_limits_runs(fills):
    assert fills.query(f"SELECT max({'+'.join(['size'] * 120)}) FROM t HAVING {'NOT ' * 120}true") == [(600,)]
    assert fills.query(f"SELECT count() FROM t WHERE size IN ({','.join(map(str, range(3, 15_000)))})") == [(3,)]


ATOMS = st.sampled_from(
    "s n x d b t blob l p p.a l[0] t.* $p now() count()".split()
    + "NULL 0 -1 1.5 1e400 9223372036854775807 '' 'UTC' '%' true".split()
)


def _compounds(inner):
    from tickplant.query.functions import AGGREGATES, FUNCTIONS

    names = st.sampled_from(sorted([*FUNCTIONS, *AGGREGATES, "nullif", "today"]))
    operators = st.sampled_from(["+", "-", "*", "/", "%", "=", "<", "AND", "LIKE"])
    forms = [
        "{} IN ({}, 1)",
        "CASE WHEN b THEN {} ELSE {} END",
        "{}[{}]",
        "TRY_CAST({} AS decimal(2))",
        "CAST({} AS bool)",
    ]
    return (
        st.builds(lambda name, arguments: f"{name}({', '.join(arguments)})", names, st.lists(inner, max_size=3))
        | st.builds("({} {} {})".format, inner, operators, inner)
        | st.builds(str.format, st.sampled_from(forms), inner, inner)
    )


CLAUSES = ["{} FROM t", "n FROM t WHERE {}", "count() FROM t GROUP BY {}", "n FROM t ORDER BY {}", "1 FROM t HAVING {}"]
EDGES = [("é", -(1 << 63), float("nan"), "-0.01", True, -(1 << 63), b"\xff", [None], (None,)), (None,) * 9]


@settings(max_examples=max(settings().max_examples, 1000))
@given(
    st.sampled_from(CLAUSES), st.recursive(ATOMS, _compounds, max_leaves=4), st.sampled_from([None, "x", 2.5, [1], {}])
)
def test_any_query_gives_rows_or_a_query_error(clause, expression, parameter):
    fields = "s string, n long, x double, d decimal(2), b bool, t timestamp, blob blob, l list(long), p tuple(a long)"
    table = table_of(fields, EDGES)
    with contextlib.suppress(QueryError):
        assert len(table.query(f"SELECT {clause.format(expression)}", {"p": parameter})) <= len(EDGES)
