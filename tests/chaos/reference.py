"""The campaign's queries and its alert rule in plain Python, for any position of their streams."""

from itertools import accumulate


def _upsert(table, row, key):
    at = tuple(row[name] for name in key)
    if row.get("_deleted"):
        return {other: kept for other, kept in table.items() if other != at}
    return table | {at: table.get(at, {}) | row}


def _quotes(table, row):
    return {key: {"bid": None} | each for key, each in _upsert(table, row, ("symbol", "venue")).items()}


def _trades(totals, row):
    count, size = totals.get(row["symbol"], (0, 0))
    return totals | {row["symbol"]: (count + 1, size + row["size"])}


def _ticks(totals, row):
    count, total = totals.get(row["symbol"], (0, 0))
    return totals | {row["symbol"]: (count + 1, total + row["n"])}


def states(stream, rows):
    """All that the queries need of the stream, after each number of rows."""
    return list(accumulate(rows, {"Quotes": _quotes, "Trades": _trades, "Ticks": _ticks}[stream], initial={}))


def _best(quotes):
    bids = {symbol: [row["bid"] for row in quotes.values() if row["symbol"] == symbol] for symbol, _ in quotes}
    return {symbol: max((bid for bid in each if bid is not None), default=None) for symbol, each in bids.items()}


def _worth(trades, quotes):
    best = _best(quotes)
    return [(name, count, best[name] and size * best[name]) for name, (count, size) in trades.items() if name in best]


def _tick_bids(ticks, quotes):
    best = _best(quotes)
    return [(name, count, best[name]) for name, (count, _) in ticks.items() if name in best]


def _leaders(quotes):
    best = _best(quotes)
    return [key for key, row in quotes.items() if row["bid"] is not None and row["bid"] == best[row["symbol"]]]


# Each query's streams, and its rows from their states.
QUERIES = {
    "SELECT * FROM Quotes": (["Quotes"], lambda quotes: [(*key, row["bid"], row["n"]) for key, row in quotes.items()]),
    "SELECT * FROM Best": (["Quotes"], lambda quotes: _best(quotes).items()),
    "SELECT * FROM Worth": (["Trades", "Quotes"], _worth),
    "SELECT symbol, venue FROM Quotes q JOIN Best b USING (symbol) WHERE q.bid = b.bid": (["Quotes"], _leaders),
    "SELECT symbol, n FROM LastTick": (["Ticks"], lambda ticks: [(name, each[1]) for name, each in ticks.items()]),
    "SELECT * FROM TickTotals": (["Ticks"], lambda ticks: [(name, *each) for name, each in ticks.items()]),
    "SELECT * FROM TickBids": (["Ticks", "Quotes"], _tick_bids),
    "SELECT * FROM Volume": (["Trades"], lambda trades: [(name, *each) for name, each in trades.items()]),
}


def transitions(quotes):
    """Of the rule `bid > 70`, as (event, row). A clearing has the last row that matched."""
    raised = {}
    for table in states("Quotes", quotes):
        before, raised = raised, {key: row for key, row in table.items() if (row["bid"] or 0) > 70}
        yield from [("raised", row) for key, row in raised.items() if key not in before]
        yield from [("cleared", row) for key, row in before.items() if key not in raised]
