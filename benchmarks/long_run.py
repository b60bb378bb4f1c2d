"""A day of trades and quotes through bars and an as-of join, to see that memory stays flat."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import psutil
import pyarrow as pa

import tickplant
from benchmarks import end_to_end
from benchmarks.results import Row

ROWS = 20_000_000
_BATCH, _SYMBOLS, _DAY = 10_000, 100, 86_400 * 10**9
_START = 1_700_006_400 * 10**9
_BARS = """SELECT symbol, time_bucket(minutes(1), time) AS minute, arg_min(price, time) AS open, max(price) AS high,
    min(price) AS low, arg_max(price, time) AS close, vwap(price, size) AS vwap FROM Trades GROUP BY symbol, minute"""
_PAID = """SELECT symbol, count() AS trades, max(t.price - q.price) AS paid
    FROM Trades t ASOF JOIN Quotes q USING (symbol, time) GROUP BY symbol"""


def run(rounds: int, share: float) -> Iterator[Row]:
    rows = max(int(ROWS * share) // (4 * _BATCH), 1) * 4 * _BATCH
    symbols = pa.array([f"S{each % _SYMBOLS}" for each in range(_BATCH)])
    with end_to_end.node() as plant:
        for name in ("Trades", "Quotes"):
            plant.create_stream(name, "time timestamp, symbol string, price double, size long", time="time")
        plant.create_table("Bars", query=_BARS, keep_for=3600)
        plant.create_table("Paid", query=_PAID, lateness=5)
        plant.create_table("Recent", stream="Trades", keep_rows=100_000)
        quarters = []
        started = time.perf_counter()
        with plant.writer("Trades") as trades, plant.writer("Quotes") as quotes:
            for end in range(_BATCH, rows + 1, _BATCH):
                numbers = np.arange(end - _BATCH, end)
                batch = {"time": _START + numbers * (_DAY // ROWS), "symbol": symbols, "size": numbers % 9 + 1}
                quotes.write(pa.table(batch | {"price": numbers % 1000 / 4}))
                trades.write(pa.table(batch | {"price": numbers % 1000 / 4 + 0.5}))
                if end % (rows // 4) == 0:
                    quotes.flush()
                    trades.flush()
                    for name in ("Bars", "Paid", "Recent"):
                        plant.query(f"SELECT count() FROM {name}")
                    quarters.append(_megabytes(plant, "table"))
        rate = 2 * rows / (time.perf_counter() - started)
        totals = plant.query("SELECT sum(trades), min(paid), max(paid) FROM Paid").to_dicts()
        if list(totals[0].values()) != [rows, 0.5, 0.5]:
            raise SystemExit("the join gave a wrong answer")
        yield Row(f"{rows:,} trades and as many quotes, through three tables", rate, "rows/s")
        for name, size in quarters[-1].items():
            yield Row(f"{name} at the end, resident", size, "MB", {"after a quarter": quarters[0][name]})
        yield from _scan(plant, rows)


def _scan(plant: tickplant.Plant, rows: int) -> Iterator[Row]:
    results: list[tickplant.Result] = []
    sql = "SELECT symbol, count() AS trades, vwap(price, size) FROM Trades GROUP BY symbol"
    thread, started, peak = threading.Thread(target=lambda: results.append(plant.query(sql))), time.perf_counter(), 0.0
    thread.start()
    while thread.is_alive():
        peak = max([peak, *_megabytes(plant, "query").values()])
        thread.join(0.05)
    if sum(row["trades"] for row in results[0]) != rows:
        raise SystemExit("the scan gave a wrong answer")
    yield Row("A snapshot of all the trades by symbol", time.perf_counter() - started, "s")
    yield Row("That snapshot at its peak, resident", peak, "MB")


def _megabytes(plant: tickplant.Plant, kind: str) -> dict[str, float]:
    sizes = {}
    for row in plant.status():
        if row["kind"] == kind and row["pid"]:
            with suppress(psutil.NoSuchProcess):
                sizes[row["name"].partition("/")[2]] = psutil.Process(row["pid"]).memory_info().rss / 1e6
    return sizes
