"""The actors that these tests spawn."""

import ctypes
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pykka

import tickplant


class RefusedError(Exception):
    def __init__(self, order, *, reason):
        super().__init__(f"order {order} refused: {reason}")
        self.order = order


def await_file(path):
    while not Path(path).exists():
        time.sleep(0.005)


@pykka.traversable
class Book:
    depth = 5

    def double(self, number):
        return 2 * number


class Probe(tickplant.Actor):
    """Does what it is told. With a journal, it notes there each start, stop and failure."""

    def __init__(self, journal=None):
        super().__init__()
        self.seen = []
        self.book = Book()
        self.settings = {"plain": "object"}
        self._journal = journal
        self._secret = "private"

    def on_start(self):
        self.note("start")

    def on_stop(self):
        self.note("stop")

    def on_failure(self, kind, error, trace):
        self.note("failure")

    def on_receive(self, message):
        if message == "crash":
            raise RuntimeError("told to crash")
        self.seen.append(message)
        return message

    def note(self, event):
        if self._journal is not None:
            with open(self._journal, "a") as journal:
                journal.write(f"{event} {self.name.partition('/')[2]}\n")

    def pid(self):
        return os.getpid()

    def has_loaded(self, module):
        return module in sys.modules

    def evaluate(self, expression):
        return eval(expression)

    def refuse(self, order):
        raise RefusedError(order, reason="too large")

    def throw(self, expression):
        raise eval(expression)

    def exit(self, code):
        self.note("exit")
        sys.exit(code)

    def lose_feed(self):
        raise tickplant.ReconnectError("the feed went away")

    def segfault(self):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)

    def block_until(self, path):
        self.note("blocked")
        await_file(path)
        self.note("released")

    def work_until(self, path):
        with self.busy():
            self.block_until(path)

    def start_child(self):
        return subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"]).pid

    def say(self, text):
        for level in (self.log.debug, self.log.info, self.log.warning):
            level("%s at %s", text, level.__name__)

    def fail_in_a_thread(self):
        thread = threading.Thread(target=lambda: 1 / 0)
        thread.start()
        thread.join()

    def relay(self, name, message):
        return self.lookup(name).ask(message)

    def reply_to(self, ref):
        ref.tell(self.actor_ref)


class Stillborn(tickplant.Actor):
    def on_start(self):
        raise RuntimeError("no licence for this feed")


class Slow(tickplant.Actor):
    def __init__(self, path):
        super().__init__()
        self._path = path

    def on_start(self):
        await_file(self._path)


class Forgetful(tickplant.Actor):
    def __init__(self):
        self.count = 0


class Feed(tickplant.Actor):
    """It uses a name that tickplant's own actors do."""

    def __init__(self):
        super().__init__()
        self._host = "feed.example"

    def on_start(self):
        self.every(60, print)
        with self.busy():
            self.plant.create_stream("Farewells", "word string")
        self._writer = self.plant.writer("Farewells")

    def on_stop(self):
        self._writer.write([("goodbye",)])

    def on_receive(self, message):
        return self._host


class Parent(tickplant.Actor):
    def __init__(self, supervisor=None):
        super().__init__()
        self._supervisor = supervisor

    def on_start(self):
        self.child = self.plant.spawn(Probe, "child", supervisor=self._supervisor)


class Clock(tickplant.Actor):
    def on_start(self):
        self.events = []
        self.after(0.02, lambda: self.events.append("second"))
        self.after(0.001, lambda: self.events.append("first"))
        self.after(0.01, lambda: self.events.append("cancelled")).cancel()
        self.ticks = 0
        self._ticker = self.every(0.001, self._tick)

    def fail_soon(self):
        self.after(0, lambda: 1 / 0)

    def mark_later(self):
        self.after(0.02, lambda: self.events.append("later"))

    def _tick(self):
        self.ticks += 1
        if self.ticks == 3:
            self._ticker.cancel()


class Doubler(tickplant.Actor):
    def __init__(self, start=None):
        super().__init__()
        self._start = start

    def on_start(self):
        self._following = self.follow("In", self._double, self._start)

    def unfollow(self):
        self._following.cancel()

    def _double(self, batch):
        self.plant.publish("Out", [(2 * row["n"],) for row in batch])


class LateDoubler(Doubler):
    def on_start(self):
        super().on_start()
        # Its link cannot open until this returns.
        self.plant.publish("In", [(21,)])


class Watcher(tickplant.Actor):
    def on_start(self):
        self.best = []
        self.watch("SELECT max(bid) AS bid FROM Quotes WHERE symbol = $s GROUP BY symbol", self._note, {"s": "A"})

    def _note(self, change):
        self.best.append([row["bid"] for row in [*change.added, *change.updated]])
