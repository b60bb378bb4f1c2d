"""Indices and the dispatch by value change how many rows a query visits, and nothing else."""

import math
import random
from decimal import Decimal

import pytest

from tests.query.rig import Node, Stream
from tickplant.query import subscription, table
from tickplant.tuples.errors import SettingError

FIELDS = ["k long", "s string", "d double", "i int", "p decimal(2)", "t timestamp"]
CELLS = {
    "s": [None, "", "A", "B", "C"],
    "d": [None, math.nan, 0.0, -0.0, 1.5],
    "i": [None, 0, 1, 2],
    "p": [None, Decimal(0), Decimal("1.1"), Decimal(2)],
    "t": [None, 0, 10**9],
}
INDICES = [["s"], ["d"], ["i", "s"], ["p"], ["t"]]
PARAMETERS = {"s": "B", "nan": math.nan, "list": ["A", "C", "A", None], "none": [], "one": 1.0}
CONDITIONS = [
    *["s = 'A'", "'' = s", "s = $s", "s = null", "s IN $list", "s IN $none", "s IN ('A', upper('b'))"],
    *["d = 0", "d = -0.0", "d = $nan", "d IN (1.5, $nan, 0)", "i = 0", "i = $one", "i = 1.5", "i IN (1, 3000000000)"],
    *["p = 1.1", "p = 1.100", "p IN (2, 1.105)", "p = double(1.1)", "t = '1970-01-01T00:00:01Z'", "t = 0"],
    *["k = 3", "k IN (1, 2, 3, 2, 99)", "k = 2 + 2", "i IN (0, k)", "k > 10", "s != 'A'"],
]
SHAPES = [
    "SELECT k, s, string(d), i, p, t FROM t WHERE {}",
    "SELECT count(), sum(k), max(k) FROM t WHERE {}",
    "SELECT i, count(), min(k) FROM t WHERE {} GROUP BY i",
    "SELECT k, i FROM t WHERE {} ORDER BY i DESC, k LIMIT 3",
]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_results_are_those_of_a_scan_while_the_table_moves(seed, monkeypatch):
    monkeypatch.setattr(subscription, "_CELLS_PER_PAGE", 14)
    monkeypatch.setattr(table, "_SLOTS_PER_FILL", 2)
    monkeypatch.setattr(table, "_LEAST_SLOTS_PER_FILL", 2)
    rng, stream = random.Random(seed), Stream(FIELDS, ("k",))
    indexed = Node("SELECT * FROM t" if seed % 2 else None, stream, indices=INDICES).step()
    plain, readers = Node(None, stream), []
    for _ in range(120):
        for _ in range(rng.randint(1, 2)):
            keys = rng.choices(range(40), k=rng.choice([1, 3, 20]))
            if rng.random() < 0.3:
                stream.delete([{"k": key} for key in keys])
            else:
                some = [name for name in CELLS if rng.random() < 0.7]
                stream.write([{"k": key} | {name: rng.choice(CELLS[name]) for name in some} for key in keys])
        if rng.random() < 0.03:
            indexed.restart(from_checkpoint=True)
        indexed.step()
        shape, condition = rng.choice(SHAPES), " AND ".join(rng.sample(CONDITIONS, rng.choice([1, 1, 2])))
        # With OR it has no equality, and so is neither looked up nor dispatched.
        readers.append((indexed.live(shape.format(condition), PARAMETERS), shape.format(f"({condition}) OR false")))
        for reader, _ in readers:
            if rng.random() < 0.5:
                reader.pull()
        reader, scan = rng.choice(readers)
        assert reader.rows() == plain.query(scan, PARAMETERS), scan
        if len(readers) > 12:
            readers.remove((reader, scan))
            indexed.engine.table.unsubscribe(reader.subscription)


@pytest.fixture(scope="module", params=[None, "SELECT * FROM t"], ids=["plain", "derived"])
def quotes(request):
    stream = Stream(["symbol string", "venue int", "desk long", "size long"], ("symbol", "venue"))
    stream.write([(f"S{at // 10}", at % 10, at % 7, at) for at in range(7000)])
    return Node(request.param, stream, indices=[["symbol"], ["desk", "venue"]]).step()


@pytest.mark.parametrize(
    ("condition", "matches", "visited"),
    [
        ("symbol = 'S5' AND venue = 3", 1, 1),
        ("venue IN (3, 4) AND symbol IN ('S5', 'S6', 'none')", 4, 4),
        ("symbol = $s", 10, 10),
        ("desk = 1 AND symbol = 'S0' AND size > 1", 1, 10),
        ("desk = 1 AND venue = 2", 100, 100),
        ("desk = 1", 1000, 1000),
        ("venue = 2", 700, 700),
        ("symbol = 'none'", 0, 0),
        ("size = 5", 1, 7000),
    ],
)
def test_only_the_rows_with_the_value_are_read(quotes, condition, matches, visited):
    rows, count = (quotes.live(f"SELECT {what} FROM t WHERE {condition}", {"s": "S9"}) for what in ("*", "count()"))
    assert (len(rows.rows()), count.rows()) == (matches, [(matches,)])
    assert [each.subscription.view.pipeline.rows_visited for each in (rows, count)] == [visited] * 2


def test_a_commit_concerns_only_the_queries_that_it_hits():
    stream = Stream(["k long", "venue string", "symbol string"], ("k",))
    node, woken = Node(None, stream).step(), []
    sql = "SELECT k FROM t WHERE venue = 'V' AND symbol = $s AND k >= 0"
    readers = [node.live(sql, {"s": f"S{at}"}) for at in range(200)]
    for at, reader in enumerate(readers):
        assert reader.rows() == []
        reader.subscription.on_news = lambda at=at: woken.append(at)
    for rows in ([(1, "V", "S7"), (2, "V", "other"), (3, "W", "S8")], [(1, "V", "S9")]):
        stream.write(rows)
        node.step()
    visits = {at: count for at, each in enumerate(readers) if (count := each.subscription.view.pipeline.rows_visited)}
    assert (visits, woken) == ({7: 2, 9: 1}, [7, 7, 9])
    assert [readers[at].rows() for at in (7, 8, 9)] == [[], [], [(1,)]]
    readers[0].subscription.flush()
    assert readers[0].subscription.next_piece().position == node.engine.table.position


@pytest.mark.parametrize("indices", [[], [["s"]]], ids=["scan", "index"])
def test_a_row_with_another_value_cannot_fail_the_query(indices):
    stream = Stream(["s string", "text string"])
    stream.write([("A", "1"), ("B", "not a number")])
    assert Node(None, stream, indices=indices).query("SELECT s FROM t WHERE int(text) = 1 AND s = 'A'") == [("A",)]


def test_longs_that_round_to_one_double_are_all_found():
    stream = Stream(["k long"], ("k",))
    stream.write([(2**53,), (2**53 + 1,)])
    assert len(Node(None, stream).query("SELECT * FROM t WHERE k = $k", {"k": 2.0**53})) == 2


@pytest.mark.parametrize("sql", [None, "SELECT k, s FROM t"], ids=["plain", "derived"])
@pytest.mark.parametrize(
    ("index", "reason"), [(["ss"], "'ss' is not a field; did you mean 's'"), ([], "one or more"), (["s", "s"], "once")]
)
def test_a_faulty_index_is_blamed(sql, index, reason):
    with pytest.raises(SettingError, match=reason) as caught:
        Node(sql, Stream(FIELDS, ("k",)), indices=[["s"], index])
    assert caught.value.setting == ("indices", 1)
