"""A base outlives an edit of keep_rows or keep_for, so it is restored under limits that it was not saved under."""

import pytest

from tests.query.rig import Node, Stream
from tickplant.query.keeping import Keep
from tickplant.query.reshaping import reshape_saved

HOUR = 3600 * 10**9


def restored(pieces, stream, keep, **settings):
    table = Node(None, stream, keep=keep, **settings)
    for piece in reshape_saved(pieces, [stream.relation], {0: stream.fields}):
        table.engine.restore(piece)
    return table.live("SELECT k FROM t").rows()


@pytest.mark.parametrize("rules", [{}, {"insert_rules": {"n": "1"}}], ids=["plain", "ruled"])
@pytest.mark.parametrize("before", [None, Keep(8, None, 1), Keep(None, 99 * HOUR, 1)], ids=["all", "rows", "span"])
@pytest.mark.parametrize("after", [Keep(3, None, 1), Keep(None, 20 * HOUR, 1)], ids=["rows", "span"])
def test_tighter_limits_apply_with_no_further_write(before, after, rules):
    stream = Stream(["k int", "t timestamp", "n int"], ("k",), "t")
    stream.write([{"k": k, "t": at * 10 * HOUR} for at, k in enumerate([9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9])])
    pieces = list(Node(None, stream, keep=before, **rules).step().engine.save())
    assert restored(pieces, stream, after, **rules) == [(7,), (8,), (9,)]


@pytest.mark.parametrize("written_meanwhile", [1, 3, 20])
def test_a_table_with_no_key_may_lose_its_limits(written_meanwhile, monkeypatch):
    monkeypatch.setattr("tickplant.query.subscription._CELLS_PER_PAGE", 4)
    stream = Stream(["k int"])
    table, pieces = Node(None, stream, keep=Keep(10)), []
    stream.write([(k,) for k in range(10)])
    for piece in table.step().engine.save():
        pieces.append(piece)
        if len(pieces) < 4:
            stream.write([(stream.next_row + k,) for k in range(written_meanwhile)])
            table.step()
    assert restored(pieces, stream, None) == [(k,) for k in range(stream.next_row - 10, stream.next_row)]
