"""Buckets and parts of times, across clock changes."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.query.rig import DUCKDB, table_of
from tickplant.tuples.times import format_timestamp, parse_timestamp

# A day on which each zone's clock changed: by an hour, by half an hour, at midnight, or by a whole day.
CHANGES = [
    ("America/New_York", "2024-03-10"),
    ("America/New_York", "2024-11-03"),
    ("Europe/London", "2023-10-29"),
    ("Australia/Lord_Howe", "2024-04-06"),
    ("America/Sao_Paulo", "2017-10-15"),
    ("America/Havana", "2023-11-05"),
    ("Pacific/Apia", "2011-12-30"),
    ("Asia/Kathmandu", "2024-01-01"),
]


def around(day):
    return pd.date_range(pd.Timestamp(day, tz="UTC") - pd.Timedelta(days=2), periods=5 * 96, freq="15min", unit="ns")


@given(st.lists(st.integers(-(2**52), 2**52), min_size=1), st.sampled_from([1, 7, 60, 420, 3600, 86_400, 604_800]))
def test_buckets_in_utc_are_duckdbs(microseconds, seconds):
    table = table_of("t timestamp", [(each * 1000,) for each in microseconds])
    table.stream.to_duckdb("t")
    theirs = f"SELECT epoch_ns(time_bucket(to_seconds({seconds}), make_timestamp(t // 1000))) FROM t ORDER BY _row"
    assert table.query(f"SELECT time_bucket(seconds({seconds}), t) FROM t") == DUCKDB.sql(theirs).fetchall()


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_local_days_and_parts_are_those_of_pandas(zone, day):
    local = around(day).tz_convert(zone)
    table = table_of("t timestamp", [(each,) for each in local.asi8.tolist()])
    parts = ", ".join(f"{name}(t, $z)" for name in ("year", "month", "day", "day_of_week", "hour", "minute"))
    expected = [(t.year, t.month, t.day, t.isoweekday(), t.hour, t.minute, f"{t:%d %H:%M%z}") for t in local]
    assert table.query(f"SELECT {parts}, strftime(t, '%d %H:%M%z', $z) FROM t", {"z": zone}) == expected

    first_of_day = pd.Series(local.asi8).groupby(local.date).transform("min")
    whole_days = local.date > local.date[0]
    buckets = pd.Series([each for (each,) in table.query("SELECT time_bucket(days(1), t, $z) FROM t", {"z": zone})])
    assert buckets[whole_days].tolist() == first_of_day[whole_days].tolist()
    # No two minutes merge when the clock goes back.
    assert table.query("SELECT DISTINCT time_bucket(minutes(1), t + 5, $z) = t FROM t", {"z": zone}) == [(True,)]


@pytest.mark.parametrize(("zone", "day"), CHANGES)
@pytest.mark.parametrize("minutes", [45, 60, 120, 240])
def test_a_bucket_is_one_unbroken_span_that_begins_at_its_label(zone, day, minutes):
    times = around(day).asi8.tolist()
    found = table_of("t timestamp", [(each,) for each in times]).query(
        "SELECT time_bucket(minutes($m), t, $z) FROM t", {"m": minutes, "z": zone}
    )
    for time, (bucket,), (earlier,) in zip(times[1:], found[1:], found, strict=False):
        assert bucket in (earlier, time)


@pytest.mark.parametrize(
    ("width", "time", "bucket"),
    [
        ("hours(1)", "2024-11-03T01:30-04:00", "2024-11-03T05:00:00Z"),
        ("hours(1)", "2024-11-03T01:30-05:00", "2024-11-03T06:00:00Z"),
        ("hours(4)", "2024-11-03T03:59-05:00", "2024-11-03T04:00:00Z"),
        ("hours(2)", "2024-03-10T03:30-04:00", "2024-03-10T07:00:00Z"),
        ("weeks(1)", "2024-03-10T23:00-04:00", "2024-03-04T05:00:00Z"),
    ],
)
def test_buckets_in_new_york(width, time, bucket):
    [(found,)] = table_of("t timestamp", [(time,)]).query(f"SELECT time_bucket({width}, t, 'America/New_York') FROM t")
    assert format_timestamp(found) == bucket


def test_today_moves_on_at_midnight():
    table = table_of("t timestamp", [("2024-03-01T23:00+09:00",), ("2024-03-02T00:00+09:00",)])
    reader = table.step(midnight := parse_timestamp("2024-03-01T15:00Z") - 1).live(
        "SELECT hour(t, 'Asia/Tokyo') FROM t WHEN t BETWEEN today('Asia/Tokyo') AND now()"
    )
    assert reader.rows() == [(23,)]
    table.step(midnight + 1)
    assert reader.rows() == [(0,)]


def test_for_counts_from_when_a_row_began_to_match():
    table = table_of("k string, x long", key=["k"])
    reader, ms = table.live("SELECT k, x FROM t WHERE x > 0 FOR 10 MILLISECONDS"), 10**6
    for now, written, expected in [
        (0, [("a", 1), ("b", 1)], []),
        (5, [("a", 2), ("b", 0)], []),
        (6, [("b", 1)], []),
        (10, [], [("a", 2)]),
        (15, [("a", 3)], [("a", 3)]),
        (16, [("a", 0)], [("b", 1)]),
    ]:
        if written:
            table.stream.write(written, at=now * ms)
        table.step(now * ms)
        assert reader.rows() == expected
