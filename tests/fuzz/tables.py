"""Targets for queries, from their text or their parsed form to their rows, and for a table's saved state."""

import re
from contextlib import suppress
from decimal import Decimal
from functools import cache

import msgpack

from tests.fuzz.samples import EXTREME_ROWS, FIELDS, ROWS, show, show_unchecked
from tests.helpers import ROOT
from tickplant import Error
from tickplant.query.changes import Mirror, Piece
from tickplant.query.compiling import new_engine
from tickplant.query.functions import AGGREGATES, FUNCTIONS
from tickplant.query.layout import Relation, stored_layout
from tickplant.query.parsed import pack, select_of
from tickplant.query.reshaping import reshape_saved
from tickplant.storage.files import distrusting
from tickplant.tuples.convert import from_rows
from tickplant.tuples.errors import MALFORMED

_PARAMETERS = {"s": "a", "v": 2, "f": Decimal("1.5"), "many": [1, 2, None]}
_PLAIN = {"keep_rows": None, "keep_for": None}
_QUERIES = [
    "SELECT * FROM t WHERE g = $s AND n IN $many OR NOT x BETWEEN -1 AND 1.5 ORDER BY d DESC, g LIMIT 3",
    "SELECT g, count(*), sum(n), sum(x), avg(d), sum(w), min(g), max(t), count(DISTINCT x) FROM t GROUP BY g",
    "SELECT vwap(x, n), stddev(d), arg_min(g, t), lastval(z), sum(i) FILTER (WHERE b) FROM t HAVING count(*) > 1",
    "SELECT DISTINCT n % 2, d * w / i, n + x - $f, -i, g LIKE 'a%', l[1], p.a FROM t",
    "SELECT CASE WHEN n > 0 THEN g ELSE 'x' END, CAST(x AS decimal(2)), g::long, if b then d else n FROM t",
    "SELECT time_bucket(minutes(1), t, 'Europe/London') AS m, max(x) FROM t WHEN t > now() - seconds(5) GROUP BY m",
    "SELECT k, t + INTERVAL '1 day' > TIMESTAMP '2024-01-01' FROM t WHERE n > 0 FOR 5 milliseconds",
    "SELECT * FROM t PIVOT sum(n) AS total, count() AS c FOR g VALUES ['a', ''] GROUP BY b",
    "SELECT a.k, b.x FROM t a LEFT JOIN u b ON a.g = b.g AND a.n = b.k",
    "SELECT a.g, sum(b.d) FROM t a ASOF JOIN u b ON a.g = b.g AND a.t >= b.t WITHIN seconds(1) GROUP BY a.g",
]
_LITERALS = (
    "0 1 2 -1 3 18 38 39 64 0.5 1e308 1e-320 2147483648 9223372036854775807 9223372036854775808 -9223372036854775808 "
    f"{'9' * 38} 0.{'0' * 37}1 '' 'a' '%' '(' '\\' 'é' '%Y-%m-%d' 'UTC' 'day' '1' '2024-02-30' "
    "$s $v $f $many null true false"
)


def query_words():
    keywords = re.findall(r"\.2: /(\w+)", (ROOT / "query/grammar.lark").read_text())
    values = [field.name for field in FIELDS] * 8 + _LITERALS.split() * 2
    types = "int long double decimal string blob bool timestamp".split()
    marks = "+ - * / % = < >= <> , ( ) [ ] . :: ! ` ' ;".split()
    calls = [f"{name}({value})" for name, value in zip(sorted(FUNCTIONS | AGGREGATES), values, strict=False)]
    words = [*(f" {each.upper()} " for each in keywords), *map(str.upper, keywords), *values, *types, *marks]
    return [each.encode() for each in [*words, *sorted(FUNCTIONS | AGGREGATES), *calls]]


@cache
def _relation(is_keyed):
    return Relation(stored_layout(FIELDS, (0,) * is_keyed), True, 2)


def _write(engine, inputs, rows, first_row, is_delete=False):
    for source in range(inputs):
        engine.append(source, from_rows(rows, FIELDS), first_row, first_row * 10**6, is_delete)
    engine.commit((("identity", "incarnation", 0, first_row + len(rows)),), first_row * 10**6)


def _churn(engine, inputs, is_keyed, is_extreme, after_each):
    steps = [(ROWS[::-1], False), ([{"k": 1, "x": 2, "g": "b"}], False)] + [(EXTREME_ROWS, False)] * is_extreme
    for number, (rows, is_delete) in enumerate(steps + [([{"k": k} for k in (1, 2, 6)], True)] * is_keyed, 1):
        _write(engine, inputs, rows, 10 * number, is_delete)
        after_each()


def _reader(table, sql, parsed, show):
    subscription = table.subscribe(sql, _PARAMETERS, 0, max_rows=10_000, parsed=parsed)
    layout = subscription.view.layout
    mirror = Mirror(layout)

    def catch_up():
        while table.is_filling:
            table.fill()
        while piece := subscription.next_piece():
            mirror.receive(piece)
        mirror.commit()
        show(mirror.rows()[: layout.visible], layout.fields[: layout.visible])

    return catch_up


def _run(variant, sql, parsed=b""):
    is_keyed, is_derived, is_extreme = (bool(variant & bit) for bit in (1, 2, 4))
    # A server refuses the session whose tree cannot be planned. Once it is planned, nothing guards the table.
    refused = MALFORMED if parsed else ()
    try:
        inputs = len(select_of(sql, parsed).sources)
        is_derived |= inputs > 1
        settings = {"sql": sql, "parsed": parsed, "parameters": _PARAMETERS} if is_derived else _PLAIN
        engine = new_engine([_relation(is_keyed)] * inputs, settings, 0)
        _write(engine, inputs * (not is_derived), ROWS, 0)
        query = ("SELECT * FROM t", b"") if is_derived else (sql, parsed)
        catch_up = _reader(engine.table, *query, show_unchecked if parsed else show)
    except (Error, *refused):
        return
    with suppress(Error):
        _churn(engine, inputs, is_keyed, is_extreme, catch_up)


def queries(variant, parts, folder):
    _run(variant, parts[0].decode(errors="ignore"))


def query_seeds():
    yield from ((variant, [sql.encode()]) for sql in _QUERIES for variant in (1, 2, 7))
    for variant, name in enumerate(sorted(FUNCTIONS | AGGREGATES)):
        for arguments in (
            "x",
            "g",
            "t",
            "d, 1",
            "g, 'a'",
            "g, n, i",
            "t, 'UTC'",
            "g, 'a', 'b'",
            "n, t",
            "'day', t",
            "l",
        ):
            with suppress(Error):
                new_engine([_relation(True)], {"sql": (sql := f"SELECT {name}({arguments}) FROM t")}, 0)
                yield variant, [sql.encode()]


def trees(variant, parts, folder):
    """A client sends a table the query's syntax tree beside its text."""
    _run(variant, "SELECT * FROM t", pack(select_of(_QUERIES[0]))[:1] + parts[0])


def tree_seeds():
    return ((variant, [pack(select_of(sql))[1:]]) for sql in _QUERIES for variant in (1, 6))


_AGGREGATES = "sum(x);sum(d);avg(n);min(z);count(DISTINCT x);stddev(x);vwap(x, n);arg_max(g, t);lastval(p)"
_SAVED = [
    (True, _PLAIN),
    (False, _PLAIN | {"keep_rows": 4}),
    (True, _PLAIN | {"keep_for": 10**9, "insert_rules": {"n": "1"}, "update_rules": {"n": "n + 1"}}),
    (True, {"sql": "SELECT g, sum(x) FROM t GROUP BY g"}),
    (False, {"sql": "SELECT k, g, l FROM t WHERE n > 0"}),
    (False, {"sql": "SELECT t, count(*) FROM t GROUP BY t", "keep_for": 10**9}),
    (False, {"sql": "SELECT a.k, b.x FROM t a ASOF JOIN u b ON a.g = b.g AND a.t >= b.t", "lateness": 3}),
    *((False, {"sql": f"SELECT g, {aggregate} FROM t GROUP BY g"}) for aggregate in _AGGREGATES.split(";")),
]


def _saved_engine(variant):
    is_keyed, settings = _SAVED[variant % len(_SAVED)]
    relations = [_relation(is_keyed)] * (1 + ("lateness" in settings))
    return new_engine(relations, settings, 0), relations, is_keyed


def saved(variant, parts, folder):
    """A checkpoint, or with the variant's highest bit a base, whose checksums are right."""
    engine, relations, is_keyed = _saved_engine(variant % 128)
    pieces = []
    for part in parts:
        with suppress(ValueError, TypeError):
            pieces += map(Piece._make, msgpack.unpackb(part, use_list=False))
    with suppress(Error):
        with distrusting("the saved table"):
            if variant >= 128 and pieces:
                pieces = reshape_saved(pieces, relations, dict.fromkeys(range(len(relations)), FIELDS))
            for piece in pieces:
                engine.restore(piece)
        engine.commit((), 0)
        _churn(engine, len(relations), is_keyed, False, _reader(engine.table, "SELECT * FROM t", b"", show_unchecked))
        list(engine.save())


def saved_seeds():
    for variant in range(len(_SAVED)):
        engine, relations, _ = _saved_engine(variant)
        _write(engine, len(relations), ROWS, 0)
        yield from ((each, [msgpack.packb(list(engine.save()))]) for each in (variant, 128 + variant))
