"""Deephaven's side, run by its own environment's Python. Each line in is a request, and each line out its reply."""

import gc
import json
import os
import sys
from contextlib import contextmanager
from importlib.metadata import version
from itertools import count
from time import perf_counter

import pyarrow as pa
from deephaven_server import Server

# The JVM logs to standard output.
replies = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)
folders = [f"-Ddeephaven.{each}Dir={os.getcwd()}/{each}" for each in ("data", "cache", "config")]
Server(host="127.0.0.1", port=0, jvm_args=["-XX:MaxRAMPercentage=50", *folders]).start()

# None of these can be imported until the JVM runs.
import jpy  # noqa: E402
from deephaven import SortDirection, agg, arrow  # noqa: E402
from deephaven.execution_context import ExecutionContext, get_exec_ctx  # noqa: E402
from deephaven.liveness_scope import liveness_scope  # noqa: E402
from deephaven.stream.table_publisher import table_publisher  # noqa: E402
from deephaven.table import Table  # noqa: E402

Graph = jpy.get_type("io.deephaven.engine.updategraph.impl.EventDrivenUpdateGraph")
runtime = jpy.get_type("java.lang.Runtime").getRuntime()
graph = Graph.newBuilder("benchmark").build()
names = (f"quotes{each}" for each in count())


@contextmanager
def scope():
    with ExecutionContext(get_exec_ctx().j_object.withUpdateGraph(graph)), liveness_scope():
        yield


def heap_bytes() -> int:
    gc.collect()
    runtime.gc()
    return runtime.totalMemory() - runtime.freeMemory()


def decoded(quotes: pa.Table, start: int, stop: int, size: int) -> list:
    return [arrow.to_table(quotes.slice(at, min(size, stop - at))).j_table for at in range(start, stop, size)]


def feed(publisher, batches: list) -> float:
    add, refresh, started = publisher.j_object.add, graph.requestRefresh, perf_counter()
    for batch in batches:
        add(batch)
        refresh()
    return perf_counter() - started


def standing(table: Table, spread: float, symbols: list[str] | None) -> list[Table]:
    if symbols is not None:
        parts = table.partition_by("symbol")
        return [parts.get_constituent([symbol]) for symbol in symbols]
    return [
        table.where(f"ask - bid > {spread}"),
        table.agg_by([agg.max_("bid"), agg.min_("ask"), agg.sum_("size"), agg.count_("venues")], "symbol"),
        table.sort("size", SortDirection.DESCENDING).head(20),
    ]


def measure(keys: int, size: int, parts: int, spread: float, symbols: list[str] | None, weighs: bool) -> dict:
    """The updates are timed in `parts` equal runs. The results have no listener, which is Deephaven at its fastest."""
    quotes = pa.ipc.open_file(pa.memory_map("quotes.arrow")).read_all()
    before, step = heap_bytes() if weighs else 0, (len(quotes) - keys) // parts
    with scope():
        blink, publisher = table_publisher(next(names), arrow.to_table(quotes.slice(0, 1)).definition)
        table = blink.last_by(["symbol", "venue"])
        for at in range(0, keys, 100_000):
            with liveness_scope():
                feed(publisher, decoded(quotes, at, min(at + 100_000, keys), 100_000))
        results, rates = standing(table, spread, symbols), []
        for at in range(keys, keys + parts * step, step):
            with liveness_scope():
                rates.append(step / feed(publisher, decoded(quotes, at, at + step, size)))
        weight = heap_bytes() - before if weighs else None
        for number, result in enumerate(results):
            answer = arrow.to_arrow(result)
            with pa.ipc.new_file(f"answer{number}.arrow", answer.schema) as file:
                file.write_table(answer)
    return {"rates": rates, "bytes": weight, "answers": len(results)}


print(json.dumps(version("deephaven-server")), file=replies)
for line in sys.stdin:
    print(json.dumps(measure(**json.loads(line))), file=replies)
# The JVM's threads would keep it alive after the benchmark has gone.
os._exit(0)
