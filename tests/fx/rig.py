"""Engines, real and scripted, and a view of one adapter's ports."""

import socket
import subprocess
from contextlib import contextmanager

import simplefix

import tickplant
from tests.helpers import COMMAND, ROOT, wait_for


@contextmanager
def running_engine(*options, port=0):
    command = [*COMMAND, "fx", "engine", "--port", str(port), *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as engine:
        try:
            line = engine.stdout.readline()
            assert line.startswith("ready tcp://127.0.0.1:")
            engine.port = int(line.rpartition(":")[2])
            yield engine
        finally:
            engine.terminate()


def adapter(name, port, *settings):
    lines = ["type = fx", "server-name = 127.0.0.1", f"server-port = {port}", "reconnect-interval = 0.1", *settings]
    return f"adapters.{name} {{ {', '.join(lines)} }}\n"


def full_schema(name):
    """The one in the manual."""
    manual = (ROOT / "docs/fx.md").read_text()
    fields = manual.partition("streams.Full {")[2].partition("}")[0]
    return f'streams."{name}.Updates" {{{fields}}}\n'


def start(folder, conf):
    (folder / "tickplant.conf").write_text(conf)
    return tickplant.start(folder, data=folder / "data")


class Ports:
    """Shows only what has come since it was made."""

    def __init__(self, plant, name, start="now"):
        self.plant, self.name, self.actor = plant, name, f"adapter/{name}"
        ports = ("StatusOut", "Updates", "Errors", "Exceptions", "ErrorOut", "Gaps")
        self._starts = {port: plant.read(f"{name}.{port}").position if start else None for port in ports}

    def request(self, *rows):
        self.plant.publish(f"{self.name}.Subscriptions", list(rows))

    def rows(self, port, **wanted):
        rows = self.plant.read(f"{self.name}.{port}", self._starts[port])
        return [row for row in rows if wanted.items() <= row.items()]

    def wait(self, port, count=1, **wanted):
        return wait_for(lambda: len(rows := self.rows(port, **wanted)) >= count and rows)

    def first_update(self, symbol):
        self.request(("subscribe", symbol, symbol))
        return self.wait("Updates", SubscriptionId=symbol)[0]


class Peer:
    """Either end of a FIX connection, made with simplefix alone."""

    def __init__(self, connection, sender, target):
        self.socket, self._ids, self._parser, self.number = connection, (sender, target), simplefix.FixParser(), 0
        connection.settimeout(30)

    @classmethod
    def accept(cls, listener):
        listener.settimeout(30)
        peer = cls(listener.accept()[0], "ENGINE", "TICKPLANT")
        assert peer.read().startswith("35=A|")
        return peer

    @classmethod
    def log_on(cls, port):
        peer = cls(socket.create_connection(("127.0.0.1", port)), "ANYONE", "ENGINE")
        peer.send("35=A|98=0|108=30")
        assert peer.read().startswith("35=A|")
        return peer

    def send(self, text):
        self.number += 1
        message = simplefix.FixMessage()
        message.append_strings(["8=FIX.4.4", f"49={self._ids[0]}", f"56={self._ids[1]}", f"34={self.number}"])
        message.append_strings(["52=20260312-10:00:00.250", *text.split("|")])
        self.socket.sendall(message.encode())

    def read(self):
        """The next message's type and body."""
        while (message := self._parser.get_message()) is None:
            data = self.socket.recv(1 << 16)
            assert data
            self._parser.append_buffer(data)
        return "|".join(f"{tag}={value.decode()}" for tag, value in message if tag not in (8, 9, 10, 34, 49, 52, 56))
