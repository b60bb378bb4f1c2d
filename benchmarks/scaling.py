"""Time and memory at the usual size and at ten times it, in keys, queries, rows and tables."""

import time
from collections.abc import Iterator
from functools import partial
from statistics import median

import numpy as np
import psutil

import tickplant
from benchmarks import by_value, end_to_end
from benchmarks.results import Row
from benchmarks.weighing import WeighedTable
from benchmarks.workload import FIELDS, ONE_SYMBOL, QUERIES, STANDING_SYMBOLS, W, Workload, check_frames

# Ten is linear, and a third more is within what two runs differ by.
TARGET = 13


def keys(count: int) -> tuple[float, float]:
    """W, with twenty updates for each key."""
    workload, updates = Workload("W", count // 5, 5), 20 * count
    table, standing = WeighedTable(quotes := workload.quotes(updates + 1000)), [(sql, {}) for sql in QUERIES]
    table.stand(standing)
    seconds, weight = table.feed(count + updates, 1000), table.weigh()
    table.stand(standing, is_mirrored=True)
    table.feed(1000, 1000)
    check_frames(quotes, {"tickplant": table.answers()})
    return seconds, weight


def queries(count: int, updates: int) -> tuple[float, float]:
    """W3. The queries are weighed with their table, since 200 alone fit in pages that were free."""
    symbols, quotes = [f"S{each:04}" for each in range(count)], W.quotes(updates)
    table = WeighedTable(quotes)
    table.feed(W.keys, 1000)
    table.stand((ONE_SYMBOL, {"s": symbol}) for symbol in symbols)
    table.feed(1000, 1000)
    weight = table.weigh()
    return updates / by_value.standing(ONE_SYMBOL, quotes, 1000, symbols), weight


def tables(plant: tickplant.Plant, count: int, size: int) -> tuple[float, float]:
    """Creating, filling and summing tables with no key, and what their streams and they then weigh."""
    quotes, names = W.quotes(size).drop_columns("k").slice(W.keys), [f"T{number}" for number in range(count)]
    expected, started = [{"n": size, "size": int(np.sum(quotes["size"].to_numpy()))}], time.perf_counter()
    for name in names:
        plant.create_table(name, FIELDS)
        plant.publish(name, quotes)
        if plant.query(f"SELECT count() AS n, sum(size) AS size FROM {name}").to_dicts() != expected:
            raise SystemExit("tickplant gave a wrong answer")
    seconds = time.perf_counter() - started
    pids = [row["pid"] for row in plant.status() if row["kind"] in ("stream", "table")]
    weight = sum(psutil.Process(pid).memory_full_info().pss for pid in pids)
    for name in names:
        plant.drop(name)
    return seconds, weight


def run(rounds: int, share: float) -> Iterator[Row]:
    with end_to_end.node() as plant:
        # What only the first table or query pays for is not growth.
        queries(1, 1000)
        tables(plant, 1, 1)
        for what, usual, measure in (
            ("keys", W.keys, keys),
            ("queries", len(STANDING_SYMBOLS), partial(queries, updates=int(100_000 * share))),
            ("rows", 1_000_000, partial(tables, plant, 1)),
            ("tables", 10, partial(tables, plant, size=W.keys)),
        ):
            less, more = (max(int(each * share), 1) for each in (usual, 10 * usual))
            taken = [(*measure(less), *measure(more)) for _ in range(rounds)]
            seconds, weight, more_seconds, more_weight = map(median, zip(*taken, strict=True))
            name, beside = f"for {more:,} {what}", f"for {less:,}:"
            yield Row(f"Time {name}", more_seconds * 1e3, "ms", {beside: seconds * 1e3}, at_most=TARGET)
            yield Row(f"Memory {name}", more_weight / 1e6, "MB", {beside: weight / 1e6}, at_most=TARGET)
