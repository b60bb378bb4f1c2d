import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

import tickplant
from tests.helpers import running_node, status_of, wait_for

TOTALS = "SELECT lane, count(*) AS rows, sum(n) AS total, max(n) AS last FROM Ticks GROUP BY lane ORDER BY lane"
LANES = 5


def write_until(is_done, writer, rng):
    """Numbered rows in batches of every size, never more than a few thousand ahead of the acknowledgements."""
    written = 0
    while not is_done.is_set():
        n = np.arange(written, written := written + rng.choice([1, 1, 1, 5, 50]))
        writer.write({"n": n, "lane": n % LANES})
        if written - writer.rows_stored > 2000 or rng.random() < 0.02:
            writer.flush()
    writer.close()
    return written


def follow_until(follow, last):
    seen = []
    for batch in follow:
        seen += batch.to_arrow()["n"].to_pylist()
        if seen[-1] == last:
            break
    return seen


def kill_anew(plant, name, killed):
    """Any process that the actor has, whether it is serving or still recovering."""
    pid = wait_for(lambda: (found := status_of(plant, name)["pid"]) not in killed and found)
    killed.add(pid)
    os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(("seed", "retain_bytes"), [(1, None), (2, 1 << 18)], ids=["whole log", "with retention"])
def test_20_random_sigkills_of_stream_table_and_node_lose_and_repeat_nothing(tmp_path, seed, retain_bytes):
    rng, is_done, killed = random.Random(seed), threading.Event(), {None}
    victims = ["stream/Ticks"] * 9 + ["table/Ticks"] * 7 + ["node"] * 4
    rng.shuffle(victims)
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor())
        node = stack.enter_context(running_node(tmp_path, 0, "--log-level", "error"))
        plant = stack.enter_context(tickplant.connect(node.url, timeout=60))
        try:
            plant.create_table("Ticks", "n long, lane long", retain_bytes=retain_bytes)
            live, writer = plant.live(TOTALS), plant.writer("Ticks")
            following = None if retain_bytes else pool.submit(follow_until, plant.follow("Ticks"), -1)
            writing = pool.submit(write_until, is_done, writer, random.Random(seed))
            for victim in victims:
                goal = writer.rows_stored + rng.randrange(1, 5000)
                wait_for(lambda goal=goal: writer.rows_stored >= goal or (writing.done() and writing.result()))
                live.next(timeout=0)
                if victim == "node":
                    node.kill()
                    node.wait()
                    port = plant.url.rpartition(":")[2]
                    node = stack.enter_context(running_node(tmp_path, port, "--log-level", "error"))
                else:
                    kill_anew(plant, victim, killed)
        finally:
            is_done.set()
        written = list(range(writing.result()))

        expected = [
            {"lane": lane, "rows": len(mine), "total": sum(mine), "last": mine[-1]}
            for lane in range(LANES)
            for mine in [written[lane::LANES]]
        ]
        live.catch_up()
        assert live.to_dicts() == plant.query(TOTALS).to_dicts() == expected
        if following is None:
            wait_for(lambda: len(plant.read("Ticks")) < len(written))
        log = plant.read("Ticks", details=True).to_arrow()
        assert log["n"].to_pylist() == log["_row"].to_pylist() == written[-len(log) if retain_bytes else 0 :]
        if following is not None:
            plant.publish("Ticks", [(-1, 0)])
            assert following.result(timeout=30) == [*written, -1]
