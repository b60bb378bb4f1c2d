"""`make soak`: churning keys, strings, queries and clients must leave memory and descriptors flat."""

import argparse
import itertools
import sys
import tempfile
from collections import defaultdict, deque
from contextlib import ExitStack
from pathlib import Path
from random import Random
from statistics import median
from time import monotonic, sleep, time_ns

import psutil

import tickplant
from tests.gateway.clients import client_of, watching
from tests.helpers import running_node

_STEP_SECONDS = 0.1
_ROWS_PER_STEP = 40
_LIVE_KEYS = 2000
# From the second quarter to the last. The first is for buffers and caches to fill.
_MOST_MEGABYTES, _MOST_DESCRIPTORS = 2.0, 4


class Churn:
    """No key, string or query is ever used twice."""

    def __init__(self, node, plant):
        self._node, self._plant, self._random = node, plant, Random(1)
        self._numbers, self._keys, self._visitors = itertools.count(), deque(), deque()

    def step(self, step):
        self._write(step)
        if step % 2 == 0:
            self._visitors.append(stack := ExitStack())
            [self._watch, self._ask, self._publish, self._follow, self._browse][step // 2 % 5](stack)
            if len(self._visitors) > 10:
                self._visitors.popleft().close()
        if step % 100 == 0:
            self._plant.query(f"SELECT count() FROM Orders JOIN Desks USING (desk) WHERE note != '{self._text()}'")
            self._plant.create_table(name := f"T{step}", query="SELECT desk FROM Desks")
            self._plant.drop(name)

    def close(self):
        for stack in self._visitors:
            stack.close()

    def _text(self):
        return f"{next(self._numbers)}-{'x' * self._random.randrange(60)}"

    def _write(self, step):
        sizes = [self._random.randrange(1000) for _ in range(_ROWS_PER_STEP)]
        self._plant.publish("Orders", orders := [(self._text(), f"desk {step // 5}", self._text(), n) for n in sizes])
        self._plant.publish("Trades", [(time_ns(), f"S{step}", "alice", self._text(), n) for n in sizes])
        self._keys.extend({"id": order[0]} for order in orders)
        if (excess := len(self._keys) - _LIVE_KEYS) > 0:
            self._plant.delete("Orders", [self._keys.popleft() for _ in range(excess)])

    def _query(self):
        return self._random.choice(
            [
                "SELECT id, size FROM Orders WHERE note != '{}' ORDER BY size DESC LIMIT 5",
                "SELECT * FROM Orders WHERE desk = '{}'",
                "SELECT symbol, count() FROM Recent WHERE note != '{}' GROUP BY symbol",
                "SELECT max(notes) FROM Joined WHERE note != '{}'",
                "SELECT sum(size) FROM Bars WHERE symbol != '{}'",
            ]
        ).format(self._text())

    def _connect(self, stack):
        return stack.enter_context(tickplant.connect(self._node.url, timeout=60))

    def _watch(self, stack):
        self._connect(stack).live(self._query()).next()

    def _ask(self, stack):
        self._connect(stack).query(self._query())

    def _publish(self, stack):
        self._connect(stack).publish("Trades", [(time_ns(), "S", "bob", self._text(), 1)])

    def _follow(self, stack):
        plant = self._connect(stack)
        plant.follow("Trades", "now")
        stack.enter_context(plant.replay_session("alice")).subscribe("fills")

    def _browse(self, stack):
        http = stack.enter_context(client_of(self._node.http_url))
        http.get("/tables/any/tuples", params={"query": self._query()}).raise_for_status()
        stack.enter_context(watching(http, self._query())).step()


def _measure(pid):
    """Its private memory, also that which it still shares with the process that forked it, and its descriptors."""
    memory = (process := psutil.Process(pid)).memory_info()
    return (memory.rss - memory.shared) / 2**20, process.num_fds()


def soak(seconds):
    """Returns each process's samples by quarter, and the number of steps. A process that ends is an error."""
    samples, project = defaultdict(lambda: [[], [], [], []]), Path(__file__).parent / "plant" / "soak"
    with (
        tempfile.TemporaryDirectory() as data,
        running_node(data, 0, str(project), "--log-level", "warning", http=True) as node,
        tickplant.connect(node.url, timeout=60) as plant,
    ):
        pids = {row["name"]: row["pid"] for row in plant.status() if row["pid"]}
        pids |= {"node": node.pid, "forker": psutil.Process(node.pid).children()[0].pid}
        pids["clients"] = psutil.Process().pid
        churn, began, step = Churn(node, plant), monotonic(), 0
        while (elapsed := monotonic() - began) < seconds:
            churn.step(step)
            for name, pid in pids.items() if step % 10 == 0 else ():
                samples[name][int(4 * elapsed / seconds)].append(_measure(pid))
            step += 1
            sleep(max(began + elapsed + _STEP_SECONDS - monotonic(), 0))
        churn.close()
    return samples, step


def main():
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    samples, steps = soak(60 * parser.parse_args().minutes)
    print(f"{steps * _ROWS_PER_STEP:,} keys and {steps // 2:,} clients came and went. Medians by quarter:")
    print(f"{'':28}{'MiB':>7}{'':21}{'descriptors':>13}")
    growing = []
    for name, quarters in samples.items():
        megabytes, descriptors = ([median(each[at] for each in quarter) for quarter in quarters] for at in (0, 1))
        if megabytes[3] - megabytes[1] > _MOST_MEGABYTES or descriptors[3] - descriptors[1] > _MOST_DESCRIPTORS:
            growing.append(name)
        print(f"{name:28}", *(f"{each:6.1f}" for each in megabytes), *(f"{each:4.0f}" for each in descriptors))
    sys.exit(f"FAILED: not flat: {', '.join(growing)}" if growing else print("flat"))


if __name__ == "__main__":
    main()
