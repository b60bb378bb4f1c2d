"""Loading a CSV file into a running node, beside DuckDB's read of it into a table of its own."""

import tempfile
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from statistics import median

from benchmarks import end_to_end, results
from benchmarks.results import Row
from tickplant.tuples.files import engine

ROWS = 10_000_000
TARGET = 3

_TRADES = """SELECT make_timestamp(1700000000000000 + i * 1037) AS time, 'SYM' || hash(i) % 2000 AS symbol,
    'V' || i % 5 AS venue, round(100 + hash(i * 7) % 100000 / 1000, 3) AS price, hash(i * 3) % 1000 + 1 AS size
    FROM range($rows) AS numbers(i)"""
_CHECK = "SELECT symbol, count(*), min(price), max(price), sum(size), {} FROM Trades GROUP BY symbol ORDER BY symbol"


def run(rounds: int, share: float) -> Iterator[Row]:
    rows, ours, theirs = int(ROWS * share), [], []
    with tempfile.TemporaryDirectory() as folder, end_to_end.node() as plant:
        path = str(Path(folder, "trades.csv"))
        with engine.connect() as database:
            database.sql(_TRADES, params={"rows": rows}).write_csv(path)
        for _ in range(rounds):
            with engine.connect() as database:
                start = time.perf_counter()
                database.execute("CREATE TABLE Trades AS FROM read_csv($path)", {"path": path})
                theirs.append(time.perf_counter() - start)
                expected = database.sql(_CHECK.format("epoch_ns(max(time))")).fetchall()

            start = time.perf_counter()
            plant.load(path, "Trades")
            plant.query("SELECT * FROM Trades LIMIT 1")  # It waits until the table has every row.
            ours.append(time.perf_counter() - start)
            if [tuple(row.values()) for row in plant.query(_CHECK.format("max(time)"))] != expected:
                raise AssertionError("the loaded table differs from DuckDB's")
            plant.drop("Trades")
    results.versions["DuckDB"] = version("duckdb")
    yield Row(f"Loading {rows:,} rows of CSV", median(ours), "s", {"DuckDB": median(theirs)}, at_most=TARGET)
