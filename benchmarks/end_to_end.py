"""A writer, the log with fsync, the table and a subscriber, each in its own process."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute

import tickplant
from benchmarks.workload import FIELDS, KEY, QUERIES, Workload, check, comparable

# It enters all three results, so a subscriber that has it has everything before it.
_LAST_ROW = {"symbol": "~", "venue": "~", "bid": 0.0, "ask": 1.0, "size": 1 << 40, "time": 0}


class Hosts(NamedTuple):
    """The node of each."""

    stream: str
    table: str
    subscriber: str


class Subscriber(tickplant.Actor):
    def on_start(self) -> None:
        self.finished_at: dict[str, float] = {}
        self.snapshots = 0
        self._changes: dict[str, list[Any]] = {query: [] for query in QUERIES}
        for query in QUERIES:
            self.watch(query, partial(self._receive, query))

    def answers(self) -> Any:
        results = []
        with self.busy():
            for changes in self._changes.values():
                rows = {}
                for is_removed, table in changes:
                    for row in table.drop_columns([name for name in table.column_names if name == "time"]).to_pylist():
                        rows[row["symbol"], row.get("venue")] = None if is_removed else row
                results.append([row for row in rows.values() if row and row["symbol"] != "~"])
        return comparable(results)

    def _receive(self, query: str, change: tickplant.Change) -> None:
        self.snapshots += not self._changes[query]
        for part in (change.removed, change.updated, change.added):
            if len(part):
                self._changes[query].append((part is change.removed, table := part.to_arrow()))
        if len(change.added) and pa.compute.max(table["size"]).as_py() == _LAST_ROW["size"]:
            self.finished_at.setdefault(query, time.monotonic())


@contextmanager
def node() -> Iterator[tickplant.Plant]:
    """Under the working folder, since the temporary one is often in memory, where fsync costs nothing."""
    Path("build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir="build") as data, tickplant.start(data=data, log_level="error") as plant:
        yield plant


def measure(
    plant: tickplant.Plant, workload: Workload, quotes: pa.Table, batch_size: int, hosts: Hosts | None = None
) -> float:
    """Rows a second, from the first write to the subscriber's last change."""
    first, *batches = (as_input(batch) for batch in workload.batches(quotes.drop_columns("k"), batch_size))
    if hosts is None:
        plant.create_table("Quotes", FIELDS, KEY)
    else:
        plant.create_stream("Quotes", FIELDS, key=KEY, node=hosts.stream)
        plant.create_table("Quotes", stream="Quotes", node=hosts.table)
    plant.publish("Quotes", first)
    subscriber = plant.spawn(Subscriber, name="subscriber", node=hosts and hosts.subscriber).proxy()
    while subscriber.snapshots.get() < len(QUERIES):
        time.sleep(0.01)
    with plant.writer("Quotes") as writer:
        started = time.monotonic()
        for batch in batches:
            writer.write(batch)
        writer.write([_LAST_ROW])
    while len(finished_at := subscriber.finished_at.get()) < len(QUERIES):
        time.sleep(0.01)
    plant.delete("Quotes", [_LAST_ROW])
    answers = _settled_answers(subscriber)
    plant.drop("subscriber")
    plant.drop("Quotes")
    if hosts is not None:
        plant.drop("stream/Quotes")
    check("tickplant, end to end,", quotes, answers)
    return (len(quotes) - workload.keys) / (max(finished_at.values()) - started)


def measure_latency(plant: tickplant.Plant, samples: int) -> tuple[float, float]:
    """Seconds from one synchronous `publish` to its change: the median and the 99th percentile."""
    plant.create_table("Quotes", FIELDS, KEY)
    taken = []
    with plant.live(QUERIES[1]) as live:
        live.next()
        for size in range(samples):
            started = time.perf_counter()
            plant.publish("Quotes", [_LAST_ROW | {"size": size}])
            change = live.next()
            taken.append(time.perf_counter() - started)
            if change is None or [*change.added, *change.updated][0]["size"] != size:
                raise SystemExit("tickplant gave a wrong change")
    plant.drop("Quotes")
    return statistics.median(taken), statistics.quantiles(taken, n=100)[98]


def as_input(batch: pa.Table) -> Any:
    """What a user would have in hand: tuples for a few rows, and a frame for many."""
    if len(batch) > 100:
        return batch
    columns = [
        column.cast(pa.int64()) if name == "time" else column
        for name, column in zip(batch.column_names, batch.columns, strict=True)
    ]
    return list(zip(*(column.to_pylist() for column in columns), strict=True))


def _settled_answers(subscriber: Any) -> Any:
    """The last row pushed one out of the first twenty, which comes back once it is deleted."""
    while len((answers := subscriber.answers().get())[2]) < 20:
        time.sleep(0.01)
    return answers
