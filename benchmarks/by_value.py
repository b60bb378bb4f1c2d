"""W3 beside Deephaven, and a point query, in one process. Each also beside a spelling or a table that has to scan."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from statistics import median
from time import perf_counter

import pyarrow as pa

from benchmarks import deephaven_peer
from benchmarks.in_process import encoded_batches, new_table
from benchmarks.results import Row
from benchmarks.workload import FIELDS, ONE_SYMBOL, STANDING_SYMBOLS, W, Workload, scaled
from tickplant.query.changes import Mirror
from tickplant.tuples.convert import to_dicts
from tickplant.tuples.decoding import decode
from tickplant.tuples.types import parse_fields

# The same rows, but no equality that the table could dispatch by.
UNEQUAL = "SELECT * FROM Quotes WHERE NOT symbol != $s"
BATCH, UPDATES, THEIR_UPDATES = 1000, 2_000_000, 300_000

_FIELDS = parse_fields(FIELDS)


def run(rounds: int, share: float) -> Iterator[Row]:
    deephaven, ours, filtered, theirs = deephaven_peer.shared(share), [], [], []
    quotes, fewer = (W.quotes(scaled(count, BATCH, share)) for count in (UPDATES, THEIR_UPDATES))
    for _ in range(rounds):
        ours.append(standing(ONE_SYMBOL, quotes, BATCH))
        filtered.append(standing(UNEQUAL, fewer, BATCH))
        if deephaven:
            outcome = deephaven.measure(W, fewer, BATCH, symbols=STANDING_SYMBOLS)
            _check("Deephaven", fewer, STANDING_SYMBOLS, [each["size"].to_pylist() for each in outcome.answers])
            theirs += outcome.rates
    peers = {"Deephaven": deephaven and median(theirs)}
    yield Row(f"W3, batches of {BATCH:,}", median(ours), "rows/s", peers, at_least=20, is_headline=True)
    yield Row("W3, spelled so that each query has to filter", median(filtered), "rows/s")
    large = Workload("W2", int(200_000 * share), 5)
    scan, lookup = (point_seconds(large, indices, 10 * rounds) * 1e3 for indices in ([], [["symbol"]]))
    yield Row(f"One symbol's 5 rows of {large.keys:,}, by an index", lookup, "ms", {"a scan": scan})


def standing(sql: str, quotes: pa.Table, batch_size: int, symbols: Sequence[str] = STANDING_SYMBOLS) -> float:
    """As in a table's process, only the subscriptions that have news are asked for it."""
    engine = new_table()
    subscriptions = [engine.table.subscribe(sql, {"s": symbol}, 0) for symbol in symbols]
    mirrors = [Mirror(each.view.layout) for each in subscriptions]
    have_news = set(range(len(symbols)))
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
    _check("tickplant", quotes, symbols, map(_sizes, mirrors))
    return (len(quotes) - W.keys) / seconds


def point_seconds(workload: Workload, indices: list[list[str]], queries: int) -> float:
    engine, quotes = new_table(indices=indices), workload.quotes(0)
    for first_row, batch in encoded_batches(workload, quotes, 1):
        engine.append(0, decode(batch, _FIELDS), first_row, 0, False)
    engine.commit((0,), 0)
    symbols, mirrors, seconds = [f"S{each:04}" for each in range(queries)], [], []
    for symbol in symbols:
        started = perf_counter()
        subscription = engine.table.subscribe(ONE_SYMBOL, {"s": symbol}, 0, once=True)
        pieces = list(iter(subscription.next_piece, None))
        engine.table.unsubscribe(subscription)
        seconds.append(perf_counter() - started)
        mirrors.append(Mirror(subscription.view.layout))
        for piece in pieces:
            mirrors[-1].receive(piece)
    _check("tickplant", quotes, symbols, map(_sizes, mirrors))
    return median(seconds)


def _sizes(mirror: Mirror) -> list[int]:
    return [row["size"] for row in to_dicts(mirror.rows(), mirror.layout.fields)]


def _check(side: str, quotes: pa.Table, symbols: Sequence[str], answers: Iterable[list[int]]) -> None:
    last = quotes.group_by(["symbol", "venue"], use_threads=False).aggregate([("size", "last")])
    sizes: dict[str, set[int]] = {}
    for symbol, size in zip(last["symbol"].to_pylist(), last["size_last"].to_pylist(), strict=True):
        sizes.setdefault(symbol, set()).add(size)
    for symbol, answer in zip(symbols, answers, strict=True):
        if sorted(answer) != sorted(sizes[symbol]):
            raise SystemExit(f"{side} gave a wrong answer")
