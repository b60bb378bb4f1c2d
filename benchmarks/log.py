"""Publishing, storing and delivering to one follower in another process, beside Redis and NATS."""

import gc
import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks import end_to_end, nats_peer, redis_peer
from benchmarks.log_sides import Messages, OurLog, Side
from benchmarks.results import Row

# By batch size: how many batches, and the target.
_RATES = {1: (40_000, 1.5), 100: (10_000, 2), 10_000: (400, 1)}
_PACES, _PACED_SECONDS = (1000, 10_000), 2
# A peer's client sends this much at once, and then waits for it.
_PIPELINE_MESSAGES, _PIPELINE_BYTES = 1000, 4 << 20
_PATIENCE_SECONDS = 120


def run(rounds: int, share: float) -> Iterator[Row]:
    Path("build").mkdir(exist_ok=True)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="build"))
        plant, follower = stack.enter_context(end_to_end.node()), stack.enter_context(_follower())
        redis, nats = stack.enter_context(redis_peer.log(folder)), stack.enter_context(nats_peer.log(folder))
        contests = {"with fsync": {"tickplant": OurLog(plant.url, True), "Redis": redis}}
        if nats is None or nats.syncs:
            contests["with fsync"]["NATS"] = nats
        else:
            print("This NATS cannot sync each write, which takes 2.10, so it is compared with a stream that does not.")
            contests["without fsync"] = {"tickplant": OurLog(plant.url, False), "NATS": nats}

        for how, sides in contests.items():
            present = {name: side for name, side in sides.items() if side}
            for size, (count, target) in _RATES.items() if share == 1 else [(100, _RATES[100])]:
                messages = Messages.of(size, max(int(count * share), 1))
                taken = [
                    {name: _rate(side, follower, messages) for name, side in present.items()} for _ in range(rounds)
                ]
                peers = {name: side and median(each[name] for each in taken) for name, side in sides.items()}
                name, ours = f"Log {how}, batches of {size:,}", peers.pop("tickplant")
                yield Row(name, ours, "rows/s", peers, at_least=target, is_headline=how == "with fsync")
            for pace in _PACES if share == 1 else _PACES[-1:]:
                messages = Messages.of(1, int(pace * _PACED_SECONDS * share))
                taken = [
                    {name: _latency(side, follower, messages, pace) for name, side in present.items()}
                    for _ in range(rounds)
                ]
                for at, which in enumerate(("median", "99th percentile")):
                    peers = {name: side and median(each[name][at] for each in taken) for name, side in sides.items()}
                    name, ours = f"Latency {how} at {pace:,} a second, {which}", peers.pop("tickplant")
                    yield Row(name, ours, "ms", peers, at_most=1 if "Redis" in peers and pace == _PACES[-1] else None)


def _rate(side: Side, follower: Connection, messages: Messages) -> float:
    """Rows a second, until the follower has the last and the publisher knows that it is stored."""
    inputs = side.inputs(messages)
    step = min(max(_PIPELINE_BYTES // len(messages.encoded[0]), 1), _PIPELINE_MESSAGES)
    with side.publisher() as publisher:
        _begin(follower, side, messages)
        started = time.monotonic()
        for at in range(0, len(inputs), step):
            publisher.send(inputs[at : at + step])
        publisher.finish()
        stored_at = time.monotonic()
        arrivals = _end(follower, side, messages)
    return messages.size * messages.count / (max(stored_at, arrivals[-1]) - started)


def _latency(side: Side, follower: Connection, messages: Messages, pace: int) -> np.ndarray:
    """Milliseconds from when each message was due, so that a publisher's falling behind counts."""
    inputs, sent = side.inputs(messages), 0
    with side.publisher() as publisher:
        _begin(follower, side, messages)
        started = time.monotonic()
        while sent < len(inputs):
            if (early := started + sent / pace - time.monotonic()) > 0:
                time.sleep(early)
            due = max(int((time.monotonic() - started) * pace), sent) + 1
            publisher.send(inputs[sent:due])
            sent = due
        publisher.finish()
        arrivals = _end(follower, side, messages)
    return np.percentile(arrivals - started - np.arange(len(inputs)) / pace, [50, 99]) * 1e3


def _begin(follower: Connection, side: Side, messages: Messages) -> None:
    follower.send((side, messages.size, messages.count))
    _reply(follower)


def _end(follower: Connection, side: Side, messages: Messages) -> np.ndarray:
    arrivals, checksum = _reply(follower)
    if checksum != side.checksum(messages) or len(arrivals) != messages.count:
        raise SystemExit(f"the follower of {type(side).__name__} did not get what was published")
    return np.array(arrivals)


def _reply(follower: Connection) -> Any:
    if not follower.poll(_PATIENCE_SECONDS):
        raise TimeoutError("the follower is still waiting for messages")
    return follower.recv()


@contextmanager
def _follower() -> Iterator[Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    (process := context.Process(target=_follow, args=[theirs], daemon=True)).start()
    theirs.close()
    try:
        yield ours
    finally:
        process.kill()
        process.join()


def _follow(pipe: Connection) -> None:
    # It keeps all that it gets until the end, and the collector would stop it for 100 ms to go through that.
    gc.disable()
    while True:
        gc.collect()
        side, size, count = pipe.recv()
        pipe.send(side.follow(size, count, lambda: pipe.send("ready")))
