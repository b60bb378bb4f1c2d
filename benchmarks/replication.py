"""How fast a pair catches up, beside the log's own write rate and a NATS mirror, and what 100 pairs weigh."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import median

import psutil

import tickplant
from benchmarks import nats_peer
from benchmarks.log_sides import Messages
from benchmarks.results import Row
from benchmarks.workload import FIELDS, W
from tickplant.client.wire import Wire
from tickplant.storage.record import RecordKind
from tickplant.transport.producer import Batch, Producer

# By batch size, how many batches.
_BATCHES = {1: 100_000, 100: 30_000, 10_000: 500}
_PAIRS = 100
# Debian 12's NATS cannot sync each write, and a stream with fsync off still syncs each segment. Here neither waits.
_MEMORY = "/dev/shm"
_IN_FLIGHT, _IN_FLIGHT_BYTES = 256, 8 << 20


@contextmanager
def _sites(parent: str | None = None) -> Iterator[tuple[tickplant.Plant, tickplant.Plant]]:
    with (
        tempfile.TemporaryDirectory(dir=parent) as folder,
        tickplant.start(data=f"{folder}/a") as there,
        tickplant.start(data=f"{folder}/b") as here,
    ):
        yield there, here


def _write(plant: tickplant.Plant, batches: list[bytes], size: int) -> float:
    """The log at its best: the batches are already encoded, and as many are in flight as a writer allows."""
    plant.create_stream("Quotes", FIELDS, time="time", symbol="symbol")
    wire, producer = Wire(plant.url, "stream/Quotes"), Producer()
    wire.link.begin(producer, 10)
    wire.wait_for(lambda: producer.schema)
    began = time.perf_counter()
    for batch in batches:
        while len(producer.unacknowledged) >= _IN_FLIGHT or producer.unacknowledged_bytes >= _IN_FLIGHT_BYTES:
            wire.reactor.turn()
        producer.submit(Batch(RecordKind.UPSERT.value, 0, size, batch))
    wire.wait_for(lambda: not producer.unacknowledged or None)
    seconds = time.perf_counter() - began
    wire.close()
    return seconds


def _write_and_copy(
    there: tickplant.Plant, here: tickplant.Plant, batches: list[bytes], size: int
) -> tuple[float, float]:
    """The copy is timed from the call, so that starting the pair and its target counts."""
    written, rows = _write(there, batches, size), size * len(batches)
    began = time.perf_counter()
    name = here.replicate(source_url=there.url, source_stream="Quotes")
    while here.replications()[0]["position"] < rows:
        time.sleep(0.01)
    copied = time.perf_counter() - began
    found = here.verify(name)
    assert found.equal and found.rows == rows
    here.drop(name)
    for plant in (here, there):
        plant.drop("Quotes")
    return written, copied


def _many_pairs(there: tickplant.Plant, here: tickplant.Plant, count: int) -> float:
    """Megabytes in all the processes of both nodes, once each pair has copied its rows."""
    quotes = W.quotes(0).drop_columns("k")
    for number in range(count):
        there.create_stream(f"S{number}", FIELDS, time="time", symbol="symbol")
    name = here.replicate(source_url=there.url, replicate_all_streams=True)
    for number in range(count):
        there.publish(f"S{number}", quotes)
    assert here.verify(name).rows == count * len(quotes)
    assert [each["state"] for each in here.replications()] == ["running"] * count
    return (
        sum(each.memory_full_info().pss for each in psutil.Process().children(recursive=True) if each.is_running())
        / 1e6
    )


def run(rounds: int, share: float) -> Iterator[Row]:
    has_nats = nats_peer.find_version() is not None
    with _sites() as on_disk, ExitStack() as in_memory_only:
        in_memory = in_memory_only.enter_context(_sites(_MEMORY))
        for size, count in _BATCHES.items() if share == 1 else [(100, 100)]:
            batches = Messages.of(size, count).encoded
            taken = [
                (
                    *_write_and_copy(*on_disk, batches, size),
                    _write_and_copy(*in_memory, batches, size)[1],
                    *(nats_peer.measure(batches, _MEMORY) if has_nats else ()),
                )
                for _ in range(rounds)
            ]
            log, pair, unsynced, *mirrors = (size * count / median(each) for each in zip(*taken, strict=True))
            far, near = mirrors or (None, None)
            name = f"Catching up, batches of {size:,}"
            yield Row(f"{name}, on disk", pair, "rows/s", {"writing the log": log}, at_least=0.5)
            yield Row(f"{name}, in memory", unsynced, "rows/s", {"NATS": far}, at_least=1)
            yield Row(f"{name}, in memory", unsynced, "rows/s", {"NATS within one server": near})
        in_memory_only.close()
        weight = _many_pairs(*on_disk, pairs := _PAIRS if share == 1 else 2)
    yield Row(f"{pairs} pairs and both nodes", weight, "MB", under=3000)
