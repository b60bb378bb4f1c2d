"""Real trades and quotes, against DuckDB and pandas."""

import duckdb
import pandas as pd
import pytest

from tests.helpers import shared_file
from tests.query.rig import assert_same

BARS = """
    SELECT symbol, time_bucket(minutes(1), timestamp) AS minute, arg_min(price, timestamp) AS open, max(price) AS high,
           min(price) AS low, arg_max(price, timestamp) AS close,
           sum(amount), vwap(price, amount), stdev(price), count()
    FROM Trades GROUP BY symbol, minute"""
DUCKDBS_BARS = """
    SELECT symbol, epoch_ns(time_bucket(INTERVAL 1 MINUTE, make_timestamp(timestamp))),
           first(price ORDER BY timestamp, line), max(price), min(price), last(price ORDER BY timestamp, line),
           fsum(amount), fsum(price * amount) / fsum(amount), stddev(price - 9700), count()
    FROM (SELECT *, row_number() OVER () AS line FROM read_csv(?)) GROUP BY ALL ORDER BY ALL"""


def file_of(name):
    return shared_file(f"data/ticks/tardis_btcusdt_{name.lower()}.csv")


def test_bars_equal_duckdbs(plant):
    plant.load(file_of("Trades"), "Trades", time="timestamp")
    plant.create_table("Bars", query=BARS)
    expected = duckdb.connect().execute(DUCKDBS_BARS, [str(file_of("Trades"))]).fetchall()
    assert len(expected) > 5
    for sql in (BARS, "SELECT * FROM Bars"):
        assert_same([tuple(row.values()) for row in plant.query(sql)], expected)


@pytest.mark.parametrize("order", [("Trades", "Quotes"), ("Quotes", "Trades")], ids="-".join)
def test_the_as_of_join_equals_merge_asof(plant, order):
    common = "exchange string, symbol string, timestamp timestamp, local_timestamp long"
    plant.create_stream("Trades", f"{common}, id long, side string, price double, amount double")
    plant.create_stream("Quotes", f"{common}, ask_amount double, ask_price double, bid_price double, bid_amount double")
    select = "SELECT id, bid_price, ask_price, bid_amount FROM Trades t ASOF JOIN Quotes q ON t.symbol = q.symbol AND "
    variants = {
        "AtOrBefore": ("t.timestamp >= q.timestamp", None, {}),
        "Before": ("t.timestamp > q.timestamp", None, {"allow_exact_matches": False}),
        "Fresh": ("t.timestamp >= q.timestamp WITHIN milliseconds(50)", None, {"tolerance": 50_000}),
        "Forgetful": ("t.timestamp >= q.timestamp", 10, {}),
    }
    for name, (condition, lateness, _) in variants.items():
        plant.create_table(name, query=select + condition, lateness=lateness)
    for name in order:
        plant.load(file_of(name), name, time="timestamp")
        for each in variants:
            plant.query(f"SELECT count() FROM {each}")

    trades, quotes = (
        pd.read_csv(file_of(name), engine="pyarrow").sort_values("timestamp", kind="stable")
        for name in ("Trades", "Quotes")
    )
    for name, (condition, _, options) in variants.items():
        expected = pd.merge_asof(trades, quotes, on="timestamp", by="symbol", **options).sort_values("id")
        for sql in (f"SELECT * FROM {name}", select + condition):
            ours = plant.query(f"{sql} ORDER BY id").to_pandas()
            pd.testing.assert_frame_equal(ours, expected[ours.columns].reset_index(drop=True), check_exact=True)
            assert len(ours) == 4999 and ours["bid_price"].nunique() > 50
