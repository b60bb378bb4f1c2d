"""The quotes and standing queries that every side gets, and the answers that each must end with."""

from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa

FIELDS = ["symbol string", "venue string", "bid double", "ask double", "size long", "time timestamp"]
KEY = ["symbol", "venue"]
WIDE_SPREAD = 0.9
QUERIES = [
    f"SELECT * FROM Quotes WHERE ask - bid > {WIDE_SPREAD}",
    "SELECT symbol, max(bid) AS bid, min(ask) AS ask, sum(size) AS size, count() AS venues FROM Quotes GROUP BY symbol",
    "SELECT * FROM Quotes ORDER BY size DESC LIMIT 20",
]
# The columns by which each query's answer is checked.
CHECKED = [("symbol", "venue", "bid", "ask"), ("symbol", "bid", "ask", "size", "venues"), ("symbol", "venue", "size")]
# W3 has this query standing for each of these symbols.
ONE_SYMBOL = "SELECT * FROM Quotes WHERE symbol = $s"
STANDING_SYMBOLS = [f"S{each:04}" for each in range(200)]

Answers = list[list[tuple[object, ...]]]


@dataclass(frozen=True)
class Workload:
    name: str
    symbols: int
    venues: int
    # Each quote then replaces its group's best bid with a new worst.
    is_falling: bool = False

    @property
    def keys(self) -> int:
        return self.symbols * self.venues

    def quotes(self, updates: int) -> pa.Table:
        """A row for every key, and then the updates. The column `k` numbers the keys, for peers that want that."""
        random, rows = np.random.default_rng(7), self.keys + updates
        if self.is_falling:
            key, bid = np.resize(random.permutation(self.keys), rows), 1e6 - np.arange(rows) / 64
        else:
            key = np.concatenate([np.arange(self.keys), random.integers(0, self.keys, updates)])
            bid = 100 + random.random(rows)
        symbols, venues = [f"S{each:04}" for each in range(self.symbols)], [f"V{each}" for each in range(self.venues)]
        return pa.table(
            {
                "k": key.astype(np.int32),
                "symbol": pa.array(symbols).take(key // self.venues),
                "venue": pa.array(venues).take(key % self.venues),
                "bid": bid,
                "ask": bid + random.random(rows),
                # No two are equal, so that the first twenty do not depend on how a side breaks ties.
                "size": random.permutation(rows),
                "time": pa.array(1_700_000_000_000_000_000 + np.arange(rows) * 1_000_000, pa.timestamp("ns", "UTC")),
            }
        )

    def batches(self, quotes: pa.Table, size: int) -> list[pa.Table]:
        """The first fills the table, and is not timed."""
        return [quotes.slice(0, self.keys)] + [quotes.slice(at, size) for at in range(self.keys, len(quotes), size)]


W = Workload("W", 2000, 5)
W4 = Workload("W4", 5, 2000, is_falling=True)


def comparable(results: list[list[dict[str, object]]]) -> Answers:
    return [
        sorted(tuple(row[column] for column in columns) for row in rows)
        for rows, columns in zip(results, CHECKED, strict=True)
    ]


def scaled(updates: int, batch_size: int, share: float) -> int:
    return max(int(updates * share) // batch_size, 1) * batch_size


def check(side: str, quotes: pa.Table, answers: Answers) -> None:
    database = _reference(quotes)
    if answers != comparable([database.sql(query).to_arrow_table().to_pylist() for query in QUERIES]):
        raise SystemExit(f"{side} gave a wrong answer")


def check_frames(quotes: pa.Table, sides: dict[str, list[pa.Table]]) -> None:
    """As `check`, for answers that are too large to turn into rows."""
    database = _reference(quotes)
    for query, columns, *answers in zip(QUERIES, CHECKED, *sides.values(), strict=True):
        database.execute(f"CREATE OR REPLACE TABLE wanted AS SELECT {', '.join(columns)} FROM ({query})")
        for side, answer in zip(sides, answers, strict=True):
            database.register("answer", answer.select(columns))
            wrong = "(FROM wanted EXCEPT ALL FROM answer) UNION ALL (FROM answer EXCEPT ALL FROM wanted) LIMIT 1"
            if database.execute(wrong).fetchall():
                raise SystemExit(f"{side} gave a wrong answer")


def _reference(quotes: pa.Table) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect()
    database.register("given", quotes.set_column(6, "time", quotes["time"].cast(pa.int64())))
    database.execute("CREATE TABLE Quotes AS FROM given WHERE time IN (SELECT max(time) FROM given GROUP BY k)")
    return database
