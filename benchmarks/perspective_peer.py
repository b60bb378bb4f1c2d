"""Perspective in one process, on its fastest ordinary input: Arrow with dictionary strings and one integer key."""

from time import perf_counter

import perspective
import pyarrow as pa

from benchmarks.workload import WIDE_SPREAD, Workload, check, comparable


def measure(workload: Workload, quotes: pa.Table, batch_size: int) -> float:
    """Rows a second."""
    first, *batches = map(_serialise, workload.batches(quotes, batch_size))
    table = perspective.Server().new_local_client().table(first, index="k")
    wide = table.view(expressions={"spread": '"ask" - "bid"'}, filter=[["spread", ">", WIDE_SPREAD]])
    aggregates = {"bid": "max", "ask": "min", "size": "sum", "venue": "count"}
    best = table.view(group_by=["symbol"], columns=list(aggregates), aggregates=aggregates)
    largest = table.view(sort=[["size", "desc"]])
    received: list[bytes] = []
    for view in (wide, best):
        view.on_update(lambda port, change: received.append(change), mode="row")
    started = perf_counter()
    for batch in batches:
        table.update(batch)
        received.append(largest.to_arrow(end_row=20))
    seconds = perf_counter() - started

    groups = [row | {"symbol": row["__ROW_PATH__"][0], "venues": row["venue"]} for row in best.to_json()[1:]]
    check("Perspective", quotes, comparable([wide.to_json(), groups, largest.to_json(end_row=20)]))
    return (len(quotes) - workload.keys) / seconds


def _serialise(batch: pa.Table) -> bytes:
    for name in ("symbol", "venue"):
        batch = batch.set_column(batch.column_names.index(name), name, batch[name].dictionary_encode())
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_table(batch)
    return bytes(sink.getvalue())
