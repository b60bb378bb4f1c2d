"""Tables that keep part of their rows, and state that stays flat however long a feed runs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.query.generated import DELETES, FIELDS, UPSERTS
from tests.query.rig import Node, Stream
from tickplant.query.keeping import Keep
from tickplant.query.plain import WriteTimes
from tickplant.tuples.text import pool_size

AFTERS = st.sampled_from(["wait", "check", "restart", "rebuild"])


@given(
    st.none() | st.integers(1, 5),
    st.none() | st.integers(1, 6),
    st.booleans(),
    st.lists(st.tuples(UPSERTS | UPSERTS | DELETES, AFTERS), max_size=15),
)
def test_a_table_keeps_its_last_rows_and_its_span_whatever_the_restarts(count, span, is_keyed, script):
    stream = Stream(FIELDS, ["k"] * is_keyed, time="t")
    table, newest = Node(None, stream, keep=Keep(count, span, stream.relation.time)), 0
    for (rows, is_delete), after in script:
        if is_keyed or not is_delete:
            stream.write(rows, is_delete)
            newest = max([newest] + [row.get("t") or 0 for row in rows])
        recent = [
            each for each in stream.rows.items() if not span or each[1]["t"] is None or each[1]["t"] >= newest - span
        ]
        stream.rows = dict(sorted(recent, key=lambda each: each[1]["_row"])[-(count or 0) :])
        if after in ("restart", "rebuild"):
            table.restart(from_checkpoint=after == "restart")
        if after != "wait":
            assert table.query() == [tuple(row.values())[:-1] for _, row in sorted(stream.rows.items())]


@pytest.mark.parametrize("stored_at", [104, 10**17], ids=["live", "history"])
def test_a_wrong_date_neither_empties_a_table_nor_makes_the_rest_late(stored_at):
    stream, quotes = Stream("t timestamp", time="t"), Stream("t timestamp")
    for time in (100, 10**18, 103):
        stream.write([(time,)], at=stored_at)
    joined = Node("SELECT t FROM a ASOF JOIN b USING (t)", stream, quotes, lateness=10)
    assert Node(None, stream, keep=Keep(None, 10, 0)).query() == joined.query() == [(100,), (10**18,), (103,)]


def test_a_leap_in_time_counts_once_the_next_row_confirms_it():
    stream = Stream("t timestamp", time="t")
    table = Node(None, stream, keep=Keep(None, 10, 0))
    stream.write([(100,), (10**15,)])
    table.restart(from_checkpoint=True)
    stream.write([(10**15 + 1,)])
    assert table.query() == [(10**15,), (10**15 + 1,)]


@pytest.mark.parametrize(
    ("sql", "settings"),
    [
        ("SELECT t - epoch() > 0, count(), sum(x), arg_max(id, x), lastval(id) FROM a GROUP BY 1", {}),
        ("SELECT t, max(id), count(DISTINCT id) FROM a GROUP BY t", {"keep_for": 100}),
        ("SELECT * FROM a WHERE x > 0", {"keep_rows": 100}),
        ("SELECT * FROM a ORDER BY t DESC LIMIT 100", {}),
        ("SELECT max(id) FROM a WHEN t > now() - 100", {}),
        ("SELECT * FROM a ASOF JOIN b USING (t)", {"lateness": 100, "keep_for": 100}),
        ("SELECT max(b.id), avg(a.x) FROM a ASOF JOIN b USING (t)", {"lateness": 100}),
    ],
)
def test_rows_that_no_longer_matter_are_let_go(sql, settings):
    """Every row has a text of its own, so the pool of texts counts the rows that anything still holds."""
    streams = [Stream("t timestamp, id string, x double", time="t") for _ in range(1 + ("JOIN" in sql))]
    table, before, most = Node(sql, *streams, **settings), pool_size(), 0
    for start in range(0, 40_000, 1000):
        for stream in streams:
            stream.write([(t, f"id {t}", 1.0) for t in range(start, start + 1000)])
        table.step(start + 1000)
        most = max(most, pool_size() - before)
    assert table.query() and most < 7000


def test_write_times_stay_few_and_close():
    written, times = WriteTimes(), [row * 300_000 for row in range(400_000)]
    for row, time in enumerate(times):
        written.add(row + 1, time)
    assert len(written.ends) < 20_000
    assert all(0 <= written(row) - time <= max(10**6, (times[-1] - time) / 100) for row, time in enumerate(times))
