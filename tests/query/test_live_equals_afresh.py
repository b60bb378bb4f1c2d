"""The second promise: whatever the batching and the restarts, a live result is what DuckDB computes from the rows."""

import random
import re
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.query.generated import DELETES, FIELDS, UPSERTS, pairs, queries
from tests.query.rig import DUCKDB, Node, Stream, assert_same
from tickplant.query import derived, subscription, table

# After a write: nothing yet, a commit, a commit of which the reader takes only a part, or a restart.
AFTERS = st.sampled_from(["wait", "check", "check", "check", "lag", "restart", "rebuild"])
TICKS = st.sampled_from([0, 0, 1, 3])
MANY = settings(max_examples=settings().max_examples // 2)


@pytest.fixture(autouse=True, scope="module")
def _small_steps():
    """So that a few rows meet paging and sweeping."""
    with (
        patch.object(derived, "SWEEP_FROM", 1),
        patch.object(subscription, "_CELLS_PER_PAGE", 24),
        patch.object(table, "_SLOTS_PER_FILL", 2),
        patch.object(table, "_LEAST_SLOTS_PER_FILL", 1),
    ):
        yield


def steps(writes, streams=1, nodes=1):
    step = st.tuples(st.integers(0, streams - 1), writes, TICKS, AFTERS, st.integers(0, nodes - 1))
    return st.lists(step, min_size=3, max_size=14)


def play(script, streams, nodes, sql, reference):
    """The reader follows the last node, and first comes when the table already has rows."""
    reader, now = None, 0
    for which, (rows, is_delete), tick, after, victim in [*script, (0, ([], False), 2, "check", 0)]:
        stream, now = list(streams.values())[which], now + tick
        if rows and (stream.key or not is_delete):
            stream.write(rows, is_delete)
        if after == "wait":
            continue
        if after in ("restart", "rebuild"):
            nodes[victim].restart(from_checkpoint=after == "restart")
        nodes[-1].step(now)
        reader = reader or nodes[-1].live(sql)
        if after == "lag":
            reader.pull()
            continue
        for name, each in streams.items():
            each.to_duckdb(name)
        expected = DUCKDB.sql(reference.format(now=now)).fetchall()
        assert_same(reader.rows(), expected)
    assert_same(nodes[-1].query(sql), expected)


@MANY
@given(queries(), steps(UPSERTS | UPSERTS | DELETES))
def test_a_query_on_a_keyed_table(query, script):
    stream = Stream(FIELDS, ["k"])
    play(script, {"t": stream}, [Node(None, stream)], *query)


@given(queries(key="_row"), steps(UPSERTS))
def test_a_query_on_a_keyless_table(query, script):
    stream = Stream(FIELDS)
    play(script, {"t": stream}, [Node(None, stream)], *query)


@MANY
@given(queries(key="_row"), steps(UPSERTS))
def test_a_table_derived_from_a_stream_that_only_grows(query, script):
    stream = Stream(FIELDS)
    play(script, {"t": stream}, [Node(query.ours, stream)], "SELECT * FROM t", query.theirs)


@given(queries(), steps(UPSERTS | DELETES))
def test_a_table_derived_from_a_keyed_stream(query, script):
    stream = Stream(FIELDS, ["k"])
    play(script, {"t": stream}, [Node(query.ours, stream)], "SELECT * FROM t", query.theirs)


# Each gives the columns that it takes, so they can follow one another. The reference passes `_row` along.
LINKS = pairs(
    ("SELECT * FROM t WHERE n >= 0 OR x > 0", "SELECT * FROM {t} WHERE n >= 0 OR x > 0"),
    ("SELECT k, g, -n AS n, x + 1 AS x, d, t FROM t", "SELECT k, g, -n AS n, x + 1 AS x, d, t, _row FROM {t}"),
    ("SELECT * FROM t WHEN t > now() - 6", "SELECT * FROM {t} WHERE t > {{now}} - 6"),
    (
        "SELECT k % 5 AS k, min(g) AS g, sum(n) AS n, sum(x) AS x, max(d) AS d, max(t) AS t FROM t GROUP BY 1",
        "SELECT k % 5 AS k, min(g) g, sum(n)::BIGINT n, sum(x) x, max(d) d, max(t) t, max(_row) _row "
        "FROM {t} GROUP BY 1",
    ),
)


@MANY
@given(LINKS, LINKS, queries(), steps(UPSERTS | UPSERTS | DELETES, nodes=4))
def test_a_chain_of_derived_tables(first, second, query, script):
    nodes = [Node(None, stream := Stream(FIELDS, ["k"]))]
    for sql in first[0], second[0], query.ours:
        nodes.append(Node(sql, nodes[-1]))
    reference = f"WITH a AS ({first[1].format(t='s')}), t AS ({second[1].format(t='a')}) {query.theirs}"
    play(script, {"s": stream}, nodes, "SELECT * FROM t", reference)


JOINED = "SELECT a.k, a.g, b.n, b.x, a.d, b.t FROM a {} b ON {}"
MATCH = (
    "WITH t AS (SELECT a.k, a.g, b.n, b.x, a.d, b.t, a._row FROM a {} JOIN b ON {} "
    "QUALIFY row_number() OVER (PARTITION BY a._row ORDER BY b.t DESC, b._row DESC) = 1) "
)
AS_OF = st.sampled_from(
    [
        ("ASOF JOIN", "a.g = b.g AND a.t >= b.t", "LEFT", "a.g = b.g AND a.t >= b.t"),
        ("ASOF JOIN", "b.t < a.t", "LEFT", "a.t > b.t"),
        (
            "ASOF LEFT JOIN",
            "a.t > b.t AND a.n % 2 = b.n % 2 WITHIN 3",
            "LEFT",
            "a.t - b.t IN (1, 2, 3) AND a.n % 2 = b.n % 2",
        ),
        ("ASOF INNER JOIN", "a.t >= b.t WITHIN 1", "", "a.t - b.t IN (0, 1)"),
    ]
)
LOOKUP = st.sampled_from(
    [
        ("JOIN", "b.k = a.n + 3", "", "b.k = a.n + 3"),
        ("LEFT JOIN", "a.k = b.k AND a.g = b.g", "LEFT", "a.k = b.k AND a.g = b.g"),
    ]
)


@MANY
@given(AS_OF | LOOKUP, queries(), steps(UPSERTS | UPSERTS | DELETES, streams=2, nodes=2))
def test_a_join_of_inputs_that_change(join, query, script):
    left, right = Stream(FIELDS, ["k"]), Stream(FIELDS, ["k"])
    nodes = [Node(None, right)]
    nodes.append(Node(JOINED.format(*join[:2]), left, nodes[0]))
    play(script, {"a": left, "b": right}, nodes, query.ours, MATCH.format(*join[2:]) + query.theirs)


@MANY
@given(AS_OF, queries("_row", pairs(("", "true")), limits=False), st.integers(0, 6), steps(UPSERTS, streams=2))
def test_an_as_of_join_with_lateness_is_the_join_of_the_rows_that_came_in_time(join, query, lateness, script):
    # Times drift upward, so that most rows are in time and early ones are swept away.
    for number, (_, (rows, _), *_) in enumerate(script):
        rows[:] = [row | {"t": None if row.get("t") is None else row["t"] // 2 + number} for row in rows]
    in_time = (
        "{0} AS (FROM {0}_all QUALIFY coalesce(t >= max(t) OVER "
        f"(ORDER BY _row ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) - {lateness}, true))"
    )
    reference = f"WITH {in_time.format('a')}, {in_time.format('b')}, {MATCH.format(*join[2:]).removeprefix('WITH')}"
    # The query runs on the joined rows in the same table, so its names must say which side they mean.
    sql = query.ours
    for name, side in zip("kgnxdt", "aabbab", strict=True):
        sql = re.sub(rf"(?<![\w'.])(?<!FROM ){name}(?![\w'%])", f"{side}.{name}", sql)
    sql = sql.replace("FROM t", f"FROM a {join[0]} b ON {join[1]}")
    left, right = Stream(FIELDS), Stream(FIELDS)
    node = Node(sql, left, right, lateness=lateness)
    play(script, {"a_all": left, "b_all": right}, [node], "SELECT * FROM t", reference + query.theirs)
    kept = DUCKDB.sql(f"{reference} SELECT (SELECT count() FROM a) + (SELECT count() FROM b)").fetchall()[0][0]
    assert node.engine.lateness.count == len(node.engine.lateness.table) == left.next_row + right.next_row - kept


@given(st.integers(1, 9), steps(UPSERTS))
def test_bars_that_keep_a_span_are_the_latest_of_all_the_bars(span, script):
    for number, (_, (rows, _), *_) in enumerate(script):
        rows[:] = [row | {"t": None if row.get("t") is None else row["t"] + 2 * number} for row in rows]
    stream = Stream(FIELDS, time="t")
    bars = "SELECT t, sum(x), count(DISTINCT g), max(g) FROM t {} GROUP BY t"
    reference = bars.format(f"WHERE t IS NULL OR t >= (SELECT max(t) FROM t) - {span}") + " ORDER BY t"
    play(script, {"t": stream}, [Node(bars.format(""), stream, keep_for=span)], "SELECT * FROM t", reference)


@pytest.mark.parametrize("seed", range(3))
def test_groups_that_grow_large_and_shrink_again(seed):
    """The few keys above never fill a heap more than a level deep."""
    chance, stream = random.Random(seed), Stream(FIELDS, ["k"])
    spellings = [
        (grouped := "SELECT g, min(x), max(x), min(t), max(string(n)), {} FROM t GROUP BY g").format("arg_max(k, n)"),
        "SELECT k, x FROM t ORDER BY n DESC, x LIMIT 100",
        "SELECT k FROM t WHEN t BETWEEN now() - 30 AND now()",
    ]
    references = [
        grouped.replace("string(n)", "n::TEXT").format("first(k ORDER BY n DESC, _row DESC)") + " ORDER BY g",
        "SELECT k, x FROM t ORDER BY n DESC, x, _row LIMIT 100",
        "SELECT k FROM t WHERE t BETWEEN {now} - 30 AND {now} ORDER BY k",
    ]
    node = Node(None, stream)
    readers = [node.live(sql) for sql in spellings]
    for now in range(80):
        is_shrinking = now % 40 >= 25
        keys = chance.choices(range(900), k=2 if is_shrinking else chance.choice([1, 10, 300]))
        if is_shrinking:
            stream.delete([{"k": k} for k in chance.sample(range(900), 300)])
        groups, doubles = "a" * 100 + "b" * 10 + "c", [None, *range(200)]
        pick = chance.choice
        stream.write([(k, pick(groups), pick(range(20)), pick(doubles), None, now + k % 50) for k in keys])
        node.step(now)
        stream.to_duckdb("t")
        for reader, reference in zip(readers, references, strict=True):
            assert_same(reader.rows(), DUCKDB.sql(reference.format(now=now)).fetchall())


@pytest.mark.parametrize("key", [["k"], ["k", "g"]])
@pytest.mark.parametrize("seed", range(2))
def test_groups_that_keep_crossing_from_a_list_to_a_heap_and_back(seed, key):
    """They have about eight rows, which is the most that are listed. Unless `g` is in the key, rows change groups."""
    chance, stream = random.Random(seed), Stream(FIELDS, key)
    sql = "SELECT g, min(n), max(n), max(x), min({}), {} FROM t GROUP BY g"
    node = Node(None, stream)
    reader = node.live(sql.format("string(n)", "arg_min(k, n)"))
    reference = sql.format("n::TEXT", "first(k ORDER BY n, _row) FILTER (n IS NOT NULL)") + " ORDER BY g"
    pick, numbers = chance.choice, [None, -(2**63), 2**63 - 1, *range(6)]
    for _ in range(100):
        for _ in range(pick([1, 3])):
            if chance.random() < 0.25:
                group, share = pick("abcd"), pick([0.3, 1])
                rows = [row for row in stream.rows.values() if row["g"] == group and chance.random() < share]
                if rows:
                    stream.delete([{name: row[name] for name in key} for row in rows])
            else:
                keys = chance.choices(range(48 if key == ["k"] else 12), k=pick([1, 4, 25]))
                stream.write([(k, pick("abcd"), pick(numbers), pick([None, 0.5, -1.0, 7.0]), None, 0) for k in keys])
        node.step()
        stream.to_duckdb("t")
        assert_same(reader.rows(), DUCKDB.sql(reference).fetchall())
