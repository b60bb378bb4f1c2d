import os
import random
import threading
from datetime import UTC, datetime

import psutil
import pytest

import tickplant
from tests.helpers import kill_and_await_successor
from tests.streams.streams import numbered, numbers, process_of, take

FIELDS = "n long, time timestamp, symbol string"


@pytest.fixture
def ticks(plant):
    plant.create_stream("Ticks", FIELDS, time="time", symbol="symbol")
    return plant


def test_reading_starts_at_any_row_even_inside_a_batch(ticks):
    for start in range(0, 12, 4):
        ticks.publish("Ticks", numbered(start, start + 4))
    for start in range(13):
        rows = ticks.read("Ticks", start, details=True).to_dicts()
        assert [(row["n"], row["_row"]) for row in rows] == [(n, n) for n in range(start, 12)]


def test_a_position_resumes_with_no_gap_and_no_overlap_after_restarts(ticks):
    ticks.create_table("Table", stream="Ticks")
    positions = []
    for n in range(3):
        positions.append((ticks.read("Ticks").position, ticks.query("SELECT * FROM `Table`").position))
        kill_and_await_successor(ticks, "stream/Ticks")
        ticks.publish("Ticks", numbered(n, n + 1))
    for n, pair in enumerate(positions):
        assert [numbers(ticks.read("Ticks", position)) for position in pair] == [list(range(n, 3))] * 2


def test_starts_that_the_stream_does_not_hold_are_refused(ticks):
    ticks.create_stream("Other", FIELDS)
    ticks.publish("Ticks", numbered(2))
    for start, reason in [
        (3, "has had 2 rows"),
        (-1, "row number from 0"),
        (1.5, "row number from 0"),
        ("yesterday", "not a position"),
        ("p1.kA==", "not a position"),
        (ticks.read("Other").position, "another stream"),
    ]:
        for call in (ticks.read, ticks.follow):
            with pytest.raises(tickplant.PositionError, match=reason):
                call("Ticks", start)
    with pytest.raises(tickplant.NotFoundError, match="did you mean 'Ticks'"):
        ticks.read("Tick")


def test_time_ranges_and_symbols_pick_out_rows_even_when_ticks_are_late(ticks):
    rng = random.Random(1)
    rows = [
        {"n": n, "time": rng.choice([n, n, n, n - 500, None]), "symbol": rng.choice(["A", "B", "é", "", None])}
        for n in range(2000)
    ]
    for start in range(0, 2000, 50):
        ticks.publish("Ticks", rows[start : start + 50])
    for _ in range(60):
        start, low, high = rng.randrange(1000), *sorted(rng.sample(range(-600, 2100), 2))
        low, high = rng.choice([(low, high), (low, None), (None, high), (None, None)])
        symbols = rng.choice([None, ["A"], ["é", "B"], [""], ["Z"], []])
        assert ticks.read("Ticks", start, from_time=low, until_time=high, symbols=symbols).to_dicts() == [
            row
            for row in rows[start:]
            if (symbols is None or row["symbol"] in symbols)
            and (low is None or (row["time"] is not None and row["time"] >= low))
            and (high is None or (row["time"] is not None and row["time"] < high))
        ]


def test_a_range_includes_its_start_and_not_its_end(ticks):
    times = ["2025-01-02T09:29:59.999999999Z", "2025-01-02T09:30:00Z", "2025-01-02T09:31:00Z"]
    ticks.publish("Ticks", {"n": [0, 1, 2], "time": times})
    assert numbers(ticks.read("Ticks", from_time=datetime(2025, 1, 2, 9, 30, tzinfo=UTC), until_time=times[2])) == [1]


def test_filters_need_their_fields(plant):
    plant.create_stream("Plain", FIELDS)
    for options, reason in [
        ({"from_time": 0}, "no time"),
        ({"symbols": "A"}, "no symbol"),
        ({"until_time": "x"}, "until"),
    ]:
        with pytest.raises(tickplant.DefinitionError, match=reason):
            plant.read("Plain", **options)


def test_history_runs_on_into_live_rows_with_no_seam(ticks):
    def write():
        for n in range(0, 3000, 5):
            ticks.publish("Ticks", numbered(n, n + 5))

    first, follows = ticks.follow("Ticks"), []
    (thread := threading.Thread(target=write)).start()
    seen = []
    while len(seen) < 2500:
        follows.append((len(seen) // 2, ticks.follow("Ticks", len(seen) // 2)))
        seen += take(first, 200)
    thread.join()
    for start, follow in follows:
        with follow:
            assert take(follow, 3000 - start) == list(range(start, 3000))
    assert seen + take(first, 3000 - len(seen)) == list(range(3000))


def test_following_from_now_with_a_filter_goes_on_through_a_restart(ticks):
    ticks.publish("Ticks", [(0, 0, "A")])
    with ticks.follow("Ticks", "now", symbols="A") as follow:
        assert follow.next(timeout=0) is None
        ticks.publish("Ticks", [(1, 0, "B"), (2, 0, "A")])
        kill_and_await_successor(ticks, "stream/Ticks")
        ticks.publish("Ticks", [(3, 0, "B")])
        ticks.publish("Ticks", [(4, 0, "A")])
        assert take(follow, 2) == [2, 4]
        assert len(ticks.read("Ticks", follow.position)) == 0


def test_a_follower_does_not_run_on_into_a_recreated_stream(ticks):
    ticks.publish("Ticks", numbered(3))
    with ticks.follow("Ticks") as follow:
        assert take(follow, 3) == [0, 1, 2]
        ticks.drop("Ticks")
        ticks.create_stream("Ticks", FIELDS)
        ticks.publish("Ticks", numbered(4))
        with pytest.raises(tickplant.PositionError, match="recreated"):
            follow.next(timeout=30)


def test_s1_a_follower_that_does_not_read_holds_up_nothing_and_loses_nothing(plant):
    plant.create_stream("Wide", "n long, pad blob")
    stream, client = process_of(plant, "stream/Wide"), psutil.Process()
    before = [each.memory_info().rss for each in (stream, client)]
    pads = [os.urandom(10_000) for _ in range(100)]
    with plant.follow("Wide") as quick, plant.follow("Wide") as slow:
        for n in range(0, 20_000, 100):
            plant.publish("Wide", {"n": range(n, n + 100), "pad": pads})
            assert take(quick, 100) == list(range(n, n + 100))
        for process, size in zip((stream, client), before, strict=True):
            assert process.memory_info().rss - size < 60e6
        assert take(slow, 20_000) == list(range(20_000))
