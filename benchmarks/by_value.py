"""W3, and a point query, in one process. Each is measured beside a spelling or a table that has to scan."""

from collections.abc import Sequence
from functools import partial
from statistics import median
from time import perf_counter

import pyarrow as pa

from benchmarks.in_process import encoded_batches, new_table
from benchmarks.workload import FIELDS, W, Workload
from tickplant.query.changes import Mirror
from tickplant.tuples.convert import to_dicts
from tickplant.tuples.decoding import decode
from tickplant.tuples.types import parse_fields

STANDING = 200
EQUAL = "SELECT * FROM Quotes WHERE symbol = $s"
# The same rows, but no equality that the table could dispatch by.
UNEQUAL = "SELECT * FROM Quotes WHERE NOT symbol != $s"
UPDATES = {1: 5000, 100: 200_000, 1000: 1_000_000, 10_000: 2_000_000}

_FIELDS = parse_fields(FIELDS)


def run(rounds: int, share: float) -> None:
    print(f"W3: {STANDING} standing queries symbol = 'X', in one process, in rows a second.")
    print(f"{'batch':>6} {'each filters':>12} {'dispatched':>12}")
    for size, count in UPDATES.items():
        quotes = W.quotes(max(int(count * share), size))
        rates = [[standing(sql, quotes, size) for sql in (UNEQUAL, EQUAL)] for _ in range(rounds)]
        slow, fast = map(median, zip(*rates, strict=True))
        print(f"{size:6,} {slow:12,.0f} {fast:12,.0f} {fast / slow:8,.1f}x")
    large = Workload("W2", int(200_000 * share), 5)
    scan, lookup = (point_seconds(large, indices, 10 * rounds) for indices in ([], [["symbol"]]))
    print(f"One symbol's 5 rows of {large.keys:,}: {scan * 1e3:.2f} ms by a scan, {lookup * 1e3:.2f} ms by an index")


def standing(sql: str, quotes: pa.Table, batch_size: int) -> float:
    """As in a table's process, only the subscriptions that have news are asked for it."""
    engine, symbols = new_table(), [f"S{each:04}" for each in range(STANDING)]
    subscriptions = [engine.table.subscribe(sql, {"s": symbol}, 0) for symbol in symbols]
    mirrors = [Mirror(each.view.layout) for each in subscriptions]
    have_news = set(range(STANDING))
    for at, subscription in enumerate(subscriptions):
        subscription.on_news = partial(have_news.add, at)
    seconds = 0.0
    for first_row, batch in encoded_batches(W, quotes, batch_size):
        started = perf_counter()
        engine.append(0, decode(batch, _FIELDS), first_row, first_row * 1000, False)
        engine.commit((first_row,), 0)
        changes = [(at, piece) for at in have_news for piece in iter(subscriptions[at].next_piece, None)]
        have_news.clear()
        seconds += perf_counter() - started if first_row else 0
        for at, piece in changes:
            mirrors[at].receive(piece)
            mirrors[at].commit()
    _check(quotes, symbols, mirrors)
    return (len(quotes) - W.keys) / seconds


def point_seconds(workload: Workload, indices: list[list[str]], queries: int) -> float:
    engine, quotes = new_table(indices=indices), workload.quotes(0)
    for first_row, batch in encoded_batches(workload, quotes, 1):
        engine.append(0, decode(batch, _FIELDS), first_row, 0, False)
    engine.commit((0,), 0)
    symbols, mirrors, seconds = [f"S{each:04}" for each in range(queries)], [], []
    for symbol in symbols:
        started = perf_counter()
        subscription = engine.table.subscribe(EQUAL, {"s": symbol}, 0, once=True)
        pieces = list(iter(subscription.next_piece, None))
        engine.table.unsubscribe(subscription)
        seconds.append(perf_counter() - started)
        mirrors.append(Mirror(subscription.view.layout))
        for piece in pieces:
            mirrors[-1].receive(piece)
    _check(quotes, symbols, mirrors)
    return median(seconds)


def _check(quotes: pa.Table, symbols: Sequence[str], mirrors: Sequence[Mirror]) -> None:
    last = quotes.group_by(["symbol", "venue"], use_threads=False).aggregate([("size", "last")])
    sizes: dict[str, set[int]] = {}
    for symbol, size in zip(last["symbol"].to_pylist(), last["size_last"].to_pylist(), strict=True):
        sizes.setdefault(symbol, set()).add(size)
    for symbol, mirror in zip(symbols, mirrors, strict=True):
        if {row["size"] for row in to_dicts(mirror.rows(), mirror.layout.fields)} != sizes[symbol]:
            raise SystemExit("tickplant gave a wrong answer")
