"""What a replay costs as a feed grows, and what constant replaying costs market data."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from statistics import median

import numpy as np
import psutil

import tickplant
from benchmarks.end_to_end import measure_latency, node
from benchmarks.results import Row

_FIELDS = ["account long", "id long", "symbol string", "price decimal(4)", "size long", "time timestamp"]
_USERS = 100
_REPLAYED = 1000
_ROWS_PER_WRITE = 10_000


class Replayer(tickplant.Actor):
    """A customer that asks for the next replay as soon as it has taken the last."""

    def __init__(self, feed: str) -> None:
        super().__init__()
        self._feed, self.replays = feed, 0

    def on_start(self) -> None:
        self._session = self.plant.replay_session(0)
        self._session.subscribe(self._feed)
        self.actor_ref.tell("replay")

    def on_receive(self, message: object) -> None:
        replay_seconds(self._session, self._feed)
        self.replays += 1
        self.actor_ref.tell("replay")


def fill(plant: tickplant.Plant, name: str, earlier: int) -> float:
    """Returns how many of the earlier messages were written and numbered in a second."""
    plant.create_stream(name, _FIELDS)
    # So that the week does not turn meanwhile.
    plant.create_feed(name, name, "account", reset=time.strftime("%A %H:%M", time.gmtime(time.time() - 60)), tz="UTC")
    with plant.replay_session(0) as session, plant.writer(name) as writer:
        session.subscribe(name)
        started = time.perf_counter()
        for first in range(0, earlier, _ROWS_PER_WRITE):
            ids = np.arange(first, min(first + _ROWS_PER_WRITE, earlier))
            columns = {"account": ids % _USERS, "id": ids, "price": ids % 1000, "size": ids % 500, "time": ids}
            writer.write(columns | {"symbol": ["EURUSD"] * len(ids)})
            if first % (20 * _ROWS_PER_WRITE) == 0:
                session.get_sequence_id(name)
        writer.flush()
        if session.get_sequence_id(name) != (earlier - 1) // _USERS:
            raise SystemExit("the feed miscounted")
        seconds = time.perf_counter() - started
        # One at a time, as fills come, which is the most work for a replay.
        for number in range(_REPLAYED):
            writer.write([(0, -1 - number, "EURUSD", "1.0851", 100, number)])
    return earlier / seconds


def replay_seconds(session: tickplant.ReplaySession, feed: str) -> float:
    start = session.get_sequence_id(feed) + 1 - _REPLAYED
    started, taken = time.perf_counter(), []
    session.replay(feed, start, -1)
    for event in session:
        if event.kind == "replay_done":
            break
        if event.row is not None:
            taken.append((event.sequence, event.row["id"]))
    seconds = time.perf_counter() - started
    if taken != [(start + number, -1 - number) for number in range(_REPLAYED)]:
        raise SystemExit("the feed replayed the wrong messages")
    return seconds


def run(rounds: int, share: float) -> Iterator[Row]:
    sizes = {"Few": 10_000, "Many": max(int(10_000_000 * share), 20_000)}
    with node() as plant:
        *_, rate = [fill(plant, name, size) for name, size in sizes.items()]
        [pid] = [row["pid"] for row in plant.status() if row["name"] == "feed/Many"]
        megabytes = psutil.Process(pid).memory_info().rss / 1e6
        yield Row(f"Written and numbered, for {_USERS} users", rate, "rows/s")
        yield Row(f"The feed after {sizes['Many']:,} messages, resident", megabytes, "MB")

        with plant.replay_session(0) as session:
            for name in sizes:
                session.subscribe(name)
            taken = [[replay_seconds(session, name) for name in sizes] for _ in range(rounds * 10)]
        few, many = map(median, zip(*taken, strict=True))
        name = f"A replay of {_REPLAYED:,} after {sizes['Many']:,} messages"
        yield Row(name, many * 1e3, "ms", {f"after {sizes['Few']:,}:": few * 1e3}, at_most=2)

        yield from _latency(plant, rounds, share, "sharing every core")
        if hasattr(os, "sched_getaffinity") and len(cores := os.sched_getaffinity(0)) > 1:
            # On few cores, any busy process keeps others waiting for a scheduler's tick. This leaves that out.
            _pin([os.getpid(), *(each.pid for each in psutil.Process().children(recursive=True))], cores - {min(cores)})
            try:
                yield from _latency(plant, rounds, share, "feed and customer on a core of their own", {min(cores)})
            finally:
                _pin([os.getpid()], cores)


def _latency(
    plant: tickplant.Plant, rounds: int, share: float, how: str, cores: set[int] | None = None
) -> Iterator[Row]:
    samples, tails, replays, seconds = max(int(2000 * share), 10), [], 0, 0.0
    for _ in range(rounds):
        quiet = measure_latency(plant, samples)[1]
        replayer = plant.spawn(Replayer, name="replayer", args=["Many"]).proxy()
        if cores:
            _pin([row["pid"] for row in plant.status() if row["name"] in ("feed/Many", "actor/replayer")], cores)
        before, started = replayer.replays.get(), time.perf_counter()
        tails.append((quiet, measure_latency(plant, samples)[1]))
        replays, seconds = replays + replayer.replays.get() - before, seconds + time.perf_counter() - started
        plant.drop("replayer")
    quiet, busy = map(median, zip(*tails, strict=True))
    yield Row(
        f"A quote to its change, 99th percentile, {how}", busy * 1e3, "ms", {"no replays": quiet * 1e3}, at_most=2
    )
    yield Row(f"Replays meanwhile, {how}", replays / seconds, "replays/s")


def _pin(pids: list[int], cores: set[int]) -> None:
    for pid in pids:
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            for thread in psutil.Process(pid).threads():
                os.sched_setaffinity(thread.id, cores)
