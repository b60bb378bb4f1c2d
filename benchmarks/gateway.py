"""200 clients of server-sent events, one of them frozen, follow 50,000 quotes a second."""

import multiprocessing
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import psutil
import pyarrow as pa

import tickplant
from benchmarks import gateway_clients
from benchmarks.gateway_clients import Client
from benchmarks.results import Row
from benchmarks.workload import FIELDS, KEY, ONE_SYMBOL, QUERIES, W

RATE, SECONDS = 50_000, 30
_BATCH, _PROCESSES = 500, 2
_WHOLE = "SELECT * FROM Quotes"
_NAMES = {ONE_SYMBOL: "one symbol", QUERIES[2]: "the largest 20", QUERIES[1]: "the groups", _WHOLE: "the whole table"}
CLIENTS = [
    *(Client(ONE_SYMBOL, f"S{each:04}") for each in range(100)),
    *[Client(QUERIES[2])] * 60,
    *[Client(QUERIES[1])] * 36,
    *[Client(_WHOLE)] * 3,
    Client(_WHOLE, is_frozen=True),
]
_SYMBOLS = pa.array([f"S{each:04}" for each in range(W.symbols)])
_VENUES = pa.array([f"V{each}" for each in range(W.venues)])


def run(rounds: int, share: float) -> Iterator[Row]:
    turns = max(int(RATE * SECONDS * share) // (4 * W.keys), 1) * 4
    Path("build").mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir="build") as data,
        tickplant.start(data=data, http_port=0, log_level="error") as plant,
    ):
        plant.create_table("Quotes", FIELDS, KEY)
        plant.publish("Quotes", _quotes(0))
        # The last is the frozen one.
        clients = CLIENTS if share == 1 else [*CLIENTS[::33], CLIENTS[-1]]
        context, pipes = multiprocessing.get_context("spawn"), []
        for number in range(processes := _PROCESSES if share == 1 else 1):
            ours, theirs = context.Pipe()
            arguments = plant.http_url, clients[number::processes], theirs
            context.Process(target=gateway_clients.run, args=arguments, daemon=True).start()
            theirs.close()
            pipes.append(ours)
        for pipe in pipes:
            pipe.recv()
        started, costs = _feed(plant, turns)
        answers = _answers(_quotes(turns), clients)
        for pipe in pipes:
            pipe.send(answers)
        reports = [report for pipe in pipes for report in pipe.recv()]
    ages = defaultdict(list)
    for client, is_right, rows, changes in reports:
        if not is_right:
            raise SystemExit(f"a client of {client.sql} ended with a wrong answer")
        if client.is_frozen:
            costs.append(Row("What the frozen client then needed to catch up", rows, "rows"))
            continue
        # Just before a change arrives, the client is as far behind as it gets. Lateness of the feed counts too.
        ages[client.sql] += [at - started - (row - W.keys) / RATE for at, row in changes]
    for sql, name in _NAMES.items():
        yield Row(f"Clients of {name}, median lag", np.median(ages[sql]), "s")
        yield Row(f"Clients of {name}, worst lag", max(ages[sql]), "s", under=1)
    yield from costs


def _feed(plant: tickplant.Plant, turns: int) -> tuple[float, list[Row]]:
    gateway = psutil.Process(next(row["pid"] for row in plant.status() if row["kind"] == "gateway"))
    sizes, used, started = [], sum(gateway.cpu_times()[:2]), time.monotonic()
    with plant.writer("Quotes") as writer:
        for turn in range(turns):
            quotes = _quotes(turn + 1)
            for at in range(0, W.keys, _BATCH):
                time.sleep(max(started + (turn * W.keys + at + _BATCH) / RATE - time.monotonic(), 0))
                writer.write(quotes.slice(at, _BATCH))
            if (turn + 1) % (turns // 4) == 0:
                sizes.append(gateway.memory_info().rss / 1e6)
    seconds = time.monotonic() - started
    load = (sum(gateway.cpu_times()[:2]) - used) / seconds
    return started, [
        Row("The feed", turns * W.keys / seconds, "rows/s"),
        Row("The gateway's load", load * 100, "% of a core"),
        Row("The gateway at the end, resident", sizes[-1], "MB", {"after a quarter": sizes[0]}),
    ]


def _quotes(turn: int) -> pa.Table:
    """A new quote for every key, in a new order."""
    random = np.random.default_rng(turn)
    key, bid = random.permutation(W.keys), 100 + random.random(W.keys)
    return pa.table(
        {
            "symbol": _SYMBOLS.take(key // W.venues),
            "venue": _VENUES.take(key % W.venues),
            "bid": bid.round(5),
            "ask": (bid + random.random(W.keys)).round(5),
            "size": random.permutation(W.keys),
            "time": 1_700_000_000_000_000_001 + (turn * W.keys + np.arange(W.keys)) * 20_000,
        }
    )


def _answers(last: pa.Table, clients: list[Client]) -> dict[Client, list[tuple[object, ...]]]:
    database = duckdb.connect()
    database.register("given", last)
    as_text = "strftime(make_timestamp_ns(time), '%Y-%m-%dT%H:%M:%S.%nZ')"
    database.execute(f"CREATE TABLE Quotes AS SELECT * REPLACE ({as_text} AS time) FROM given")
    return {
        each: sorted(database.execute(each.sql, each.symbol and {"s": each.symbol}).fetchall()) for each in set(clients)
    }
