"""SIGKILL for the customer, the feed and the node, while messages flow."""

import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tickplant
from tests.helpers import ROOT, is_gone, kill_and_await_successor, running_node, status_of, wait_for
from tests.replay.rig import everything, fill, make_feed, subscribed, take


def test_a_client_killed_50_times_under_load_gets_every_message_once_in_order(plant, tmp_path):
    make_feed(plant, replay_limit=10**6)
    (path := tmp_path / "taken").touch()
    is_over, chance = threading.Event(), random.Random(8)

    def load():
        count = 0
        while not is_over.is_set():
            plant.publish("Fills", [(user, n) for n in range(count, count + 10) for user in ("alice", "bob")])
            count += 10
        return count

    command = [sys.executable, "-P", ROOT / "tests/replay/customer.py", plant.url, path]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as customers,
        ThreadPoolExecutor() as threads,
    ):
        loading = threads.submit(load)
        try:
            for turn in range(51):
                print(chance.choice(["classic", "resume"]), file=customers.stdin)
                assert int(customers.stdout.readline())
                if turn % 10 == 5:
                    kill_and_await_successor(plant, "feed/X")
                enough = path.stat().st_size + chance.randrange(1, 20_000)
                wait_for(lambda: path.stat().st_size >= enough)  # noqa: B023
        finally:
            is_over.set()
        count = loading.result()
        wait_for(lambda: path.read_text().count("\n") >= count)
    taken = [tuple(map(int, line.split()[1:3])) for line in path.read_text().splitlines()]
    assert taken == [(n, n) for n in range(count)]


def test_numbers_and_sessions_outlive_the_node(tmp_path):
    with running_node(tmp_path) as node, tickplant.connect(node.url, timeout=60) as plant:
        make_feed(plant)
        with subscribed(plant) as session:
            fill(plant, [0, 1])
            events = take(session, 1)
            feed = status_of(plant, "feed/X")["pid"]
            os.kill(node.pid, signal.SIGKILL)
            wait_for(lambda: is_gone(feed) and node.poll() is not None)
            with running_node(tmp_path, node.url.rpartition(":")[2]):
                fill(plant, [2])
                events += take(session, 2)
                again = everything(plant)
    numbers = [[(each.week, each.sequence, each.row["n"]) for each in some] for some in (events, again)]
    assert numbers == [[(events[0].week, n, n) for n in range(3)]] * 2


@pytest.mark.slow
def test_a_session_waits_for_a_feed_that_its_node_has_yet_to_start(tmp_path):
    (tmp_path / "tickplant.conf").write_text(
        'streams.Fills { fields = ["account string", "n long"] }, feeds.X { stream = Fills, user = account }'
    )
    data = tmp_path / "data"
    with running_node(data, 0, tmp_path) as node, tickplant.connect(node.url, timeout=60) as plant:  # noqa: SIM117
        with subscribed(plant) as session, ThreadPoolExecutor() as threads:
            node.terminate()
            node.wait()
            taking = threads.submit(take, session, 1)
            with running_node(data, node.url.rpartition(":")[2], tmp_path):
                fill(plant, [7])
                assert taking.result()[0].row["n"] == 7
