import random

import pytest

from tests.storage.logs import FIELDS, payload, read_all
from tests.transport.network import Stream
from tickplant import DiskFullError, FencedError
from tickplant.client.track import Track
from tickplant.transport.producer import Batch, Producer
from tickplant.tuples.convert import to_dicts

LANE = 1_000_000


class Client:
    def step(self, rng):
        if self.connection.is_abandoned and self.conversation.error is None:
            self.connection = self.stream.connect(self.conversation)


class Feed(Client):
    """Writes its lane's numbers in order. With a name it may be replaced, and its successor goes on from the cursor."""

    def __init__(self, stream, lane, name):
        self.stream, self.lane, self.name = stream, lane, name
        self.first = self.next = None if name else 0
        self.retired = []
        self._begin()

    @property
    def acknowledged(self):
        return (self.first or 0) + self.conversation.rows_stored

    def replace(self):
        """The old one is not told, and what it has sent is still on its way."""
        if self.name and self.conversation.schema:
            self.retired.append(self.conversation)
            self.first = self.next = None
            self._begin()

    def step(self, rng, may_write=True):
        if isinstance(self.conversation.error, DiskFullError):
            self.first = self.next = None if self.name else self.acknowledged
            self._begin()
        super().step(rng)
        if self.next is None and self.conversation.schema:
            self.first = self.next = int(self.conversation.cursor or 0)
        if may_write and self.next is not None and len(self.conversation.unacknowledged) < 6:
            start, self.next = self.next, self.next + rng.randrange(4)
            rows = range(self.lane * LANE + start, self.lane * LANE + self.next)
            self.conversation.submit(Batch(1, 0, len(rows), payload(rows), b"%d" % self.next))

    def _begin(self):
        self.conversation = Producer(self.name)
        self.connection = self.stream.connect(self.conversation)


class Reader(Client):
    def __init__(self, stream, start):
        self.stream, self.start, self.seen, self.owed = stream, start, [], {}
        self.track = Track(start, {})
        self.conversation = self.track.follower
        self.connection = stream.connect(self.conversation)

    def step(self, rng, may_write=True):
        super().step(rng)
        if may_write and rng.random() < 0.1:
            self.owed[self.conversation.ask_barrier()] = self.stream.log.state.next_row
        for rows in self.track.take() or ():
            self.seen += [row["n"] for row in to_dicts(rows.decode(FIELDS), FIELDS, False)]
        assert self.track.row >= self.owed.get(self.conversation.barriers_passed, 0)


@pytest.mark.parametrize("seed", range(20))
def test_every_row_is_stored_and_read_once_and_in_order_whatever_fails(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("tickplant.transport.follower.CREDIT_MESSAGES", 4)
    monkeypatch.setattr("tickplant.storage.reader.BLOCK_BYTES", 400)
    rng, stream = random.Random(seed), Stream(tmp_path)
    feeds = [Feed(stream, 0, None), Feed(stream, 1, None), Feed(stream, 2, "named")]
    readers = [Reader(stream, 0)]
    faults = [
        lambda: rng.choice(feeds + readers).connection.abandon(),
        lambda: rng.choice(feeds + readers).connection.abandon(),
        lambda: rng.choice(feeds + readers).connection.close(),
        lambda: stream.die_in_commit(rng),
        lambda: stream.commit_on_full_disk(monkeypatch),
        lambda: stream.log.seal(stream.now),
        stream.restart,
        feeds[2].replace,
    ]
    for turn in range(1, 4000):
        stream.step(rng)
        if rng.random() < 0.4:
            rng.choice(feeds + readers).step(rng)
        if rng.random() < 0.015:
            rng.choice(faults)()
        if turn % 1500 == 0:
            readers.append(Reader(stream, rng.randint(0, stream.log.state.next_row)))

    def is_calm():
        stream.settle()
        for client in feeds + readers:
            client.step(rng, may_write=False)
        is_stored = all(feed.next == feed.acknowledged for feed in feeds)
        return is_stored and all(
            each.track.row == stream.log.state.next_row and each.conversation.barriers_passed == len(each.owed)
            for each in readers
        )

    assert any(is_calm() for _ in range(2000))
    stored = read_all(stream.log)
    assert len(stored) > 100
    for feed in feeds:
        assert [n % LANE for n in stored if n // LANE == feed.lane] == list(range(feed.next))
        assert all(isinstance(each.error, FencedError | DiskFullError | None) for each in feed.retired)
    for reader in readers:
        assert reader.seen == stored[reader.start :]
