"""Writers and readers of every age, through changes of schema and failures, against lists of dicts."""

import random
from dataclasses import replace
from decimal import Decimal

import pytest

from tests.storage.logs import FIELDS, SCHEMA, payload
from tests.transport.network import Stream
from tickplant import WriteError
from tickplant.client.history import History
from tickplant.transport.producer import Batch, Producer
from tickplant.tuples.convert import from_rows
from tickplant.tuples.encoding import encode
from tickplant.tuples.errors import ProtocolError
from tickplant.tuples.limits import MAX_PUBLISHERS
from tickplant.tuples.schema import MessageClass
from tickplant.tuples.types import DOUBLE, INT, LONG, STRING, Field, Kind, decimal_type

LANE = 1_000_000


def with_fields(schema, fields):
    return replace(schema, classes=(MessageClass("Ticks", tuple(fields)),))


def changed(schema, rng):
    def widened(type_):
        if type_.kind is Kind.DECIMAL:
            return decimal_type(type_.scale + rng.randrange(21), 38)
        return rng.choice([LONG, DOUBLE]) if type_ == INT else type_

    fields = [Field(each.name, widened(each.type)) if rng.random() < 0.3 else each for each in schema.fields]
    fields += [Field(f"f{len(fields)}", rng.choice([INT, INT, STRING, decimal_type(2)]))] * (rng.random() < 0.7)
    rng.shuffle(fields)
    symbol = rng.choice([each.name for each in fields if each.type == STRING])
    return replace(with_fields(schema, fields), symbol=symbol)


def random_row(n, fields, rng):
    def value(type_):
        if type_.kind >= Kind.STRING:
            return rng.choice("AB") if type_ == STRING else b"x"
        return Decimal(rng.randrange(-999, 999)) / 100 if type_.is_decimal else rng.randrange(100)

    return {each.name: rng.choice([None, *[value(each.type)] * 4]) for each in fields if rng.random() < 0.9} | {"n": n}


def without_nulls(rows):
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


class Client:
    def reconnect(self):
        assert self.conversation.error is None
        if self.connection.is_abandoned:
            self.connection = self.stream.connect(self.conversation)


class Feed(Client):
    def __init__(self, stream, lane):
        self.stream, self.lane, self.written, self.conversation = stream, lane, [], Producer()
        self.connection = stream.connect(self.conversation)

    def step(self, rng, may_write=True):
        self.reconnect()
        if may_write and self.conversation.schema and len(self.conversation.unacknowledged) < 6:
            fields, first = self.conversation.schema.fields, self.lane * LANE + len(self.written)
            self.written += (rows := [random_row(first + at, fields, rng) for at in range(rng.randint(1, 3))])
            tally = [(str(self.lane), rows[-1]["n"], len(rows))]
            self.conversation.submit(Batch(1, 0, len(rows), encode(from_rows(rows, fields)), None, tally))


class Reader(Client):
    def __init__(self, stream, rng):
        self.stream, self.seen, self.start = stream, [], rng.randint(0, stream.log.state.next_row)
        self.from_time, self.symbols = rng.choice([None, 50]), rng.choice([None, ["A"]])
        self.history = History(self.start, self.from_time, None, self.symbols, details=False, once=False)
        self.conversation = self.history.follower
        self.connection = stream.connect(self.conversation)
        self.connection.deliver_up()
        self.connection.deliver_down()
        self.history.poll_started()
        self.symbol_field = stream.log.state.schema.symbol

    def step(self, rng, may_write=True):
        self.reconnect()
        while (result := self.history.poll()) is not None:
            self.seen += result.to_dicts()

    def wants(self, row):
        is_in_time = self.from_time is None or (row.get("time") or 0) >= self.from_time
        return is_in_time and (self.symbols is None or row.get(self.symbol_field) in self.symbols)


@pytest.mark.parametrize("seed", range(12))
def test_every_value_stays_in_its_field_whatever_changes_and_fails(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("tickplant.storage.reader.BLOCK_BYTES", 400)
    rng, stream = random.Random(seed), Stream(tmp_path)
    feeds, readers = [Feed(stream, 0)], [Reader(stream, rng)]
    faults = [
        lambda: rng.choice(feeds + readers).connection.abandon(),
        lambda: stream.die_in_commit(rng),
        stream.restart,
    ]
    for turn in range(1, 2500):
        stream.step(rng)
        if rng.random() < 0.5:
            rng.choice(feeds + readers).step(rng)
        if rng.random() < 0.005:
            rng.choice(faults)()
        if turn % 300 == 0:
            # With sessions open, or as a stream starts.
            rng.choice([stream.intake.commit, stream.restart])()
            stream.log.change_schema(changed(stream.log.state.schema, rng), stream.now)
            feeds.append(Feed(stream, len(feeds)))
            readers.append(Reader(stream, rng))
    for _ in range(20):
        stream.settle()
        for client in feeds + readers:
            client.step(rng, may_write=False)

    whole = History(0, None, None, None, details=False, once=True)
    stream.connect(whole.follower)
    while (result := whole.poll_whole()) is None:
        stream.settle()
    assert result._fields == stream.log.state.schema.fields
    stored = without_nulls(result)
    assert len(stored) > 100
    for feed in feeds:
        assert [row for row in stored if row["n"] // LANE == feed.lane] == without_nulls(feed.written)
    assert {name: (each.sequence, each.rows) for name, each in stream.log.state.publishers.items()} == {
        str(feed.lane): (feed.written[-1]["n"], len(feed.written)) for feed in feeds if feed.written
    }
    for reader in readers:
        assert without_nulls(reader.seen) == list(filter(reader.wants, stored[reader.start :]))


def opened(stream):
    stream.connect(producer := Producer())
    stream.settle()
    return producer


def test_a_writer_whose_fields_have_gone_is_refused(tmp_path):
    producer = opened(stream := Stream(tmp_path))
    producer.schema = with_fields(SCHEMA, [Field("gone", LONG), *FIELDS])
    stream.restart()
    stream.settle()
    stream.connect(producer)
    stream.settle()
    assert isinstance(producer.error, WriteError) and "the field gone would go" in str(producer.error)


def test_a_batch_that_no_follower_could_decode_once_converted_is_refused(tmp_path):
    producer = opened(stream := Stream(tmp_path))
    stream.log.change_schema(with_fields(SCHEMA, [*FIELDS, *(Field(f"f{n}", INT) for n in range(1000))]), 0)
    producer.submit(Batch(1, 0, 3000, payload(range(3000))))
    stream.settle()
    assert "too large under the stream's new schema" in str(producer.error) and stream.log.state.next_row == 0


@pytest.mark.parametrize("tally", [[(b"A", 1, 1)], [("A", "1", 1)], [("A", 1, 2)], [("A", 1 << 63, 1)]], ids=str)
def test_a_malformed_publisher_never_reaches_the_log(tmp_path, tally):
    producer = opened(stream := Stream(tmp_path))
    producer.submit(Batch(1, 0, 1, payload([0]), None, tally))
    stream.settle()
    assert (type(producer.error), stream.log.state.next_row) == (ProtocolError, 0)


def test_the_publisher_that_has_been_silent_for_longest_is_forgotten_first(tmp_path):
    producer = opened(stream := Stream(tmp_path))
    for names in (range(MAX_PUBLISHERS), [0], [-1]):
        producer.submit(Batch(1, 0, len(names), payload(names), None, [(str(n), n, 1) for n in names]))
        stream.settle()
    stream.log.roll()
    stream.log.trim(stream.log.state.next_row, [], 0)
    stream.restart()
    assert list(stream.log.state.publishers) == [*map(str, range(2, MAX_PUBLISHERS)), "0", "-1"]
