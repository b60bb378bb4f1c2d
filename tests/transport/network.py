"""The append and follow protocols and a real log, on a network that a seed rules.

A connection keeps its messages in order, but may break at any moment, and each end then learns of it in its own time.
Messages of different connections, commits, pumps and restarts come in any order.
"""

import errno
import os
from collections import deque

from tests.storage.logs import crash, new_log
from tickplant import Error
from tickplant.actors.stream.sources import LogSource
from tickplant.storage.log import Log
from tickplant.transport.frames import pack_frame, unpack_frame
from tickplant.transport.intake import Intake
from tickplant.transport.outflow import Outflow
from tickplant.transport.server import refusal
from tickplant.tuples.errors import error_from_wire


class Connection:
    """Both ends of one. It is the `Peer` that the stream sees."""

    def __init__(self, stream, conversation):
        self.up, self.down = deque(), deque()
        self.is_open = self.is_abandoned = self.is_closed = False
        self._stream, self._conversation, self._handler = stream, conversation, None
        self._send_up(["hello", conversation.hello()])

    def send(self, head, body=b""):
        if not self.is_closed:
            self.down.append(pack_frame(0, head, body))

    def close(self, last_words=None):
        self.send(last_words or ["retry", False])
        handler, self._handler, self.is_closed = self._handler, None, True
        if handler is not None:
            handler.closed()

    def abandon(self):
        """The client gives up on it. What it has sent may still arrive."""
        if self.is_open and not self.is_abandoned:
            self._conversation.lost(False)
        self.is_abandoned = True

    def deliver_up(self):
        if not self.up or self.is_closed:
            return
        _, head, body = unpack_frame(self.up.popleft())
        if head[0] != "hello":
            self._handler.receive(head, body)
            return
        try:
            self._handler = self._stream.accept(self, self._conversation.name, head[1])
        except Error as error:
            self.close(refusal(error))

    def deliver_down(self):
        if not self.down or self.is_abandoned:
            return
        _, head, body = unpack_frame(self.down.popleft())
        if head[0] == "retry":
            self.abandon()
        elif head[0] == "error":
            self.is_abandoned = True
            self._conversation.failed(error_from_wire(head[1]))
        elif head[0] == "welcome":
            self.is_open = True
            self._conversation.opened(self._send_up, head[1])
        else:
            self._conversation.receive(head, body)

    def _send_up(self, head, body=b""):
        self.up.append(pack_frame(0, head, body))


class Stream:
    def __init__(self, folder, fsync=True):
        self.now = 1
        self.connections = []
        self._fsync = fsync
        self._serve(new_log(folder, fsync=fsync, segment_bytes=3000))

    def connect(self, conversation):
        self.connections.append(connection := Connection(self, conversation))
        return connection

    def accept(self, peer, conversation, hello):
        if conversation == "append":
            return self.intake.open(peer, hello)
        source = LogSource(self.log, hello, set())
        return self.outflow.open(peer, hello, source, source.welcome())

    def restart(self, cut_to=None):
        crash(self.log)
        if cut_to is not None:
            os.truncate(self.log.segments[-1].path, cut_to)
        for connection in self.connections:
            connection.close()
        self._serve(Log(self.log.folder, self.now, self._fsync, 3000))

    def die_in_commit(self, rng):
        """Any part of what it was writing is on disk, and no one has been told."""
        segment = self.log.segments[-1]
        for connection in self.connections:
            connection.close()
        size = segment.size
        self.intake.commit()
        self.restart(rng.choice([None, rng.randint(size, segment.size)]) if segment is self.log.segments[-1] else None)

    def commit_on_full_disk(self, monkeypatch):
        def refuse(*_):
            raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "pwrite", refuse)
            self.intake.commit()

    def step(self, rng):
        self.now += 1
        self.connections = [each for each in self.connections if not (each.is_abandoned and each.is_closed)]
        steps = [self.intake.commit, self.outflow.pump]
        for each in self.connections:
            steps += [each.deliver_up] * bool(each.up) * 2 + [each.deliver_down] * bool(each.down) * 2
            steps += [each.close] * (each.is_abandoned and not each.up)
        rng.choice(steps)()

    def settle(self):
        while True:
            self.intake.commit()
            for _ in range(50):
                self.outflow.pump()
            busy = [
                each
                for each in self.connections
                if (each.up and not each.is_closed) or (each.down and not each.is_abandoned)
            ]
            if not busy:
                return
            for each in busy:
                each.deliver_up()
                each.deliver_down()

    def _serve(self, log):
        self.log = log
        self.intake = Intake(log, lambda: self.now, lambda: None, lambda: None)
        self.outflow = Outflow(lambda: None)
