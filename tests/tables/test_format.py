"""format1.zip is a data folder as version 1 of the formats wrote it. It must open for ever; never write it again.

It was made by `define` and `publish`, and retention has left its tables' early rows only in their bases.
"""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import pytest

import tickplant

ROWS = 6000
SECOND = 10**9
AGGREGATES = (
    "count(), count(x), count(DISTINCT size), sum(size), sum(price), sum(price * size), sum(x), avg(x), min(x), "
    "max(symbol), firstval(size), lastval(price), arg_min(x, size), arg_max(price, size), stdev(x), vwap(price, size)"
)
JOIN = "FROM Trades ASOF JOIN Quotes USING (symbol, time)"
DERIVED = {
    "Totals": {"query": f"SELECT symbol, {AGGREGATES} FROM Trades GROUP BY symbol HAVING max(time) > epoch()"},
    "Bars": {"query": "SELECT time_bucket(minutes(1), time) AS minute, sum(x) FROM Trades GROUP BY 1", "keep_for": 600},
    "Large": {"query": "SELECT * FROM Trades WHERE size = 6", "keep_rows": 5},
    "Lowest": {"query": "SELECT time FROM Trades ORDER BY x LIMIT 3"},
    "Paid": {"query": f"SELECT symbol, sum(x - bid), max(bid) {JOIN} GROUP BY symbol", "lateness": 5},
    "Priced": {"query": f"SELECT time, bid {JOIN} WHERE size = 1", "lateness": 5, "keep_for": 100},
    "Chained": {"query": "SELECT count() FROM Bars"},
}


def define(plant, **retention):
    fields = "time timestamp, symbol string, price decimal(2), size long, x double"
    plant.create_stream("Trades", fields, time="time", **retention)
    plant.create_stream("Quotes", "time timestamp, symbol string, bid double", **retention)
    plant.create_table("Latest", stream="Trades", key="size")
    plant.create_table("Recent", stream="Trades", keep_for=10)
    for name, settings in DERIVED.items():
        plant.create_table(name, **settings)


def publish(plant, start, stop):
    numbers = range(start, stop)
    plant.publish("Trades", [(n * SECOND, "AB"[n % 2], Decimal(n % 9) / 4, n % 7, n % 5 / 10) for n in numbers])
    plant.publish("Quotes", [(n * SECOND * (n != 77), "AB"[n % 3 % 2], n % 4 / 8) for n in numbers])


def contents(plant):
    return {
        name: plant.query(f"SELECT * FROM {name}").to_dicts() for name in ("Latest", "Recent", "Paid.late", *DERIVED)
    }


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "format1.zip", tmp_path)
    return tmp_path


def test_a_folder_of_format_1_opens_whole_and_carries_on(folder, plant):
    define(plant)
    publish(plant, 0, ROWS)
    with tickplant.start(data=folder) as stored:
        assert len(stored.read("Trades")) < ROWS / 2
        assert contents(stored) == contents(plant) and all(contents(stored).values())
        for each in (stored, plant):
            publish(each, ROWS, ROWS + 100)
        assert contents(stored) == contents(plant)


def test_a_later_catalogue_is_refused(folder):
    path = folder / "catalogue.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(tickplant.DamageError, match="needs a newer tickplant"):
        tickplant.start(data=folder)
