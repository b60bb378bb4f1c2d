"""Random rows, and random queries in both our spelling and DuckDB's. Times are small numbers of nanoseconds."""

from decimal import Decimal
from typing import NamedTuple

from hypothesis import strategies as st

FIELDS = "k long, g string, n long, x double, d decimal(2), t timestamp"
VALUES = {
    "g": st.sampled_from(["", "a", "b", "a long text 1", "a long text 2"]),
    "n": st.integers(-3, 3),
    "x": st.integers(-8, 8).map(lambda quarters: quarters / 4),
    "d": st.integers(-3, 3).map(lambda steps: Decimal(steps * 55).scaleb(-2)),
    "t": st.integers(0, 12),
}
KEYS = st.integers(0, 7)
_NULLABLE = {name: st.one_of(values, values, values, st.none()) for name, values in VALUES.items()}
ROWS = st.one_of(
    st.fixed_dictionaries({"k": KEYS, **_NULLABLE}), st.fixed_dictionaries({"k": KEYS}, optional=_NULLABLE)
)
UPSERTS = st.tuples(st.lists(ROWS, min_size=1, max_size=6), st.just(False))
DELETES = st.tuples(st.lists(st.fixed_dictionaries({"k": KEYS}), min_size=1, max_size=4), st.just(True))


def pairs(*spellings):
    return st.sampled_from([(each, each) if isinstance(each, str) else each for each in spellings])


def _pick(value, *order):
    needed = " AND ".join(f"{each.split()[0]} IS NOT NULL" for each in (value, *order))
    return f"first({value} ORDER BY {', '.join(order)}) FILTER ({needed})"


CONDITIONS = pairs(
    "true",
    "n > 0",
    "x <= n OR g = 'a'",
    "NOT (d < 0.55 AND n <> 1)",
    "g IN ('a', '') OR n IS NULL",
    "g LIKE 'a%' AND x BETWEEN -1 AND 1.5",
    ("!isnull(x) && n != 0", "x IS NOT NULL AND n <> 0"),
)
WINDOWS = pairs(
    ("", "true"),
    ("", "true"),
    ("WHEN t BETWEEN now() - 4 AND now()", "t BETWEEN {now} - 4 AND {now}"),
    ("WHEN now() - t < 3", "{now} - t < 3"),
    ("WHEN t BETWEEN epoch() AND now() - 2", "t BETWEEN 0 AND {now} - 2"),
)
SCALARS = pairs(
    "g", "n", "x", "d", "t", "n * d + 1", "x - n", "coalesce(x, n, 0)", "upper(g)", "greatest(n, d)",
    "CASE WHEN n > 0 THEN g WHEN x > 0 THEN 'x' END", ("x / n", "x / nullif(n, 0)"),
)  # fmt: skip
GROUPS = pairs("g", "n", "x > 0", "d", ("time_bucket(5, t)", "t - ((t - 946857600000000000) % 5 + 5) % 5"))
AGGREGATES = pairs(
    "count(*)", "count(x)", "sum(n)", "sum(x)", "sum(d)", "sum(d * d)", "avg(n)", "avg(x)", "avg(d)", "min(g)",
    "max(g)", "min(x)", "max(x)", "max(d * n)", "min(t)", "max(x) - min(n)", "count(DISTINCT g)", "count(DISTINCT x)",
    "stddev(x)", "stddev(d)", "stddev(n)",
    ("vwap(x, n)", "sum(x * n) / nullif(sum(n) FILTER (x IS NOT NULL), 0)"),
    ("vwap(d, x)", "sum(d * x::DECIMAL(9, 2))::DOUBLE / nullif(sum(x) FILTER (d IS NOT NULL), 0)"),
    ("firstval(g)", _pick("g", "_row")),
    ("lastval(x)", _pick("x", "_row DESC")),
    ("arg_min(x, t)", _pick("x", "t", "_row")),
    ("arg_max(g, n)", _pick("g", "n DESC", "_row DESC")),
    ("arg_max(d, g)", _pick("d", "g DESC", "_row DESC")),
)  # fmt: skip
HAVINGS = pairs(
    "true", "true", "count(*) > 1", "sum(n) >= 0", ("max(t) > now() - 5", "max(t) > {now} - 5")
)  # fmt: skip


class Query(NamedTuple):
    ours: str
    theirs: str


@st.composite
def queries(draw, key="k", windows=WINDOWS, limits=True):
    """Of the table `t`. DuckDB is told how ties are broken."""
    where, window = draw(CONDITIONS), draw(windows)
    limit = draw(st.sampled_from(["", "", "LIMIT 0", "LIMIT 1", "LIMIT 3"])) if limits else ""
    order = draw(st.sampled_from(["", "1", "1 DESC"]))
    shape = draw(st.sampled_from(["rows", "groups", "groups", "distinct"]))
    tails = ["", ""]
    if shape == "groups":
        groups = draw(st.lists(GROUPS, max_size=2, unique=True))
        # Ordering by a rounded result would make near ties fall either way.
        items = [
            draw(pairs("count(*)", "sum(x)", "max(g)")),
            *groups,
            *draw(st.lists(AGGREGATES, min_size=1, max_size=4)),
        ]
        having = draw(HAVINGS if windows is WINDOWS else pairs("true", "count(*) > 1"))
        by = [", ".join(each[side] for each in groups) for side in (0, 1)]
        tails = [f"{by[side] and 'GROUP BY'} {by[side]} HAVING {having[side]}" for side in (0, 1)]
        ties = by[1] or "1"
    else:
        items = draw(st.lists(SCALARS, min_size=1, max_size=3, unique=True))
        ties = ", ".join(str(at + 1) for at in range(len(items))) if shape == "distinct" else "_row" if order else key
    lists = [", ".join(f"{item[side]} AS c{at}" for at, item in enumerate(items)) for side in (0, 1)]
    select = "SELECT DISTINCT" if shape == "distinct" else "SELECT"
    return Query(
        f"{select} {lists[0]} FROM t WHERE {where[0]} {window[0]} {tails[0]} {order and 'ORDER BY'} {order} {limit}",
        f"{select} {lists[1]} FROM t WHERE ({where[1]}) AND {window[1]} {tails[1]} "
        f"ORDER BY {order and order + ','} {ties} {limit}",
    )
