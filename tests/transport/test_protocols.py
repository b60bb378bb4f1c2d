"""The corners of append and follow that the simulation does not reach."""

import pytest

from tests.storage.logs import entry, payload, read_all
from tests.transport.network import Stream
from tickplant import FencedError, OutcomeUnknownError, RowError, WriteError
from tickplant.client.track import Track
from tickplant.storage.log import body_entry
from tickplant.storage.record import RecordKind
from tickplant.storage.state import ANONYMOUS_LIFE_NS
from tickplant.transport.follower import CREDIT_MESSAGES
from tickplant.transport.producer import Batch, Producer
from tickplant.tuples.convert import from_rows
from tickplant.tuples.encoding import encode
from tickplant.tuples.errors import ProtocolError
from tickplant.tuples.types import parse_fields


@pytest.fixture
def stream(tmp_path):
    return Stream(tmp_path)


def row(n):
    return Batch(RecordKind.UPSERT, 0, 1, payload([n]))


def having_written(stream, producer, *batches):
    connection = stream.connect(producer)
    for batch in batches:
        producer.submit(batch)
    stream.settle()
    return connection


def store_without_telling(stream, producer, connection, batch):
    producer.submit(batch)
    connection.abandon()
    stream.settle()
    connection.close()


def drain(stream, track):
    stream.settle()
    return sum(rows.size for batch in iter(track.take, None) for rows in batch)


def test_nothing_is_acknowledged_or_forwarded_before_its_commit(stream):
    writing, reading = having_written(stream, producer := Producer()), stream.connect(Track(0, {}).follower)
    stream.settle()
    producer.submit(row(0))
    writing.deliver_up()
    stream.outflow.pump()
    assert not writing.down and not reading.down
    stream.intake.commit()
    stream.outflow.pump()
    assert writing.down and reading.down


@pytest.mark.parametrize(
    ("batch", "expected"),
    [
        (row(1)._replace(payload=payload([1])[:-1]), RowError),
        (row(1)._replace(payload=encode(from_rows([("x",)], parse_fields("n string")))), RowError),
        (row(1)._replace(payload=bytes(17 << 20)), RowError),
        (row(1)._replace(kind=RecordKind.SCHEMA), ProtocolError),
        (row(1)._replace(kind=RecordKind.DELETE), WriteError),
        (row(1)._replace(class_index=1), ProtocolError),
        (row(1)._replace(cursor=bytes(70_000)), WriteError),
    ],
    ids=["cut short", "wrong type", "oversized", "an event", "delete with no key", "no such class", "long cursor"],
)
def test_the_stream_itself_refuses_a_bad_batch_and_all_after_it(stream, batch, expected):
    having_written(stream, producer := Producer(), row(0), batch, row(2))
    assert (type(producer.error), producer.rows_stored, read_all(stream.log)) == (expected, 1, [0])


@pytest.mark.parametrize("in_doubt", [True, False])
def test_a_forgotten_producer_goes_on_unless_it_has_rows_in_doubt(stream, in_doubt):
    connection = having_written(stream, producer := Producer(), row(0))
    if in_doubt:
        store_without_telling(stream, producer, connection, row(1))
    connection.abandon()
    connection.close()
    stream.now += 2 * ANONYMOUS_LIFE_NS
    stream.intake.expire_producers()
    stream.log.roll()
    stream.restart()
    having_written(stream, producer, row(2))
    assert isinstance(producer.error, OutcomeUnknownError) == in_doubt
    assert read_all(stream.log) == ([0, 1] if in_doubt else [0, 2])


def test_a_producer_whose_rows_were_lost_is_not_taken_for_a_forgotten_one(tmp_path):
    stream = Stream(tmp_path, fsync=False)
    having_written(stream, Producer(), row(0)).close()
    stream.now += 2 * ANONYMOUS_LIFE_NS
    stream.intake.expire_producers()
    stream.log.roll()
    having_written(stream, producer := Producer(), row(1))
    stream.restart(cut_to=stream.log.segments[-1].first_data)
    stream.settle()
    having_written(stream, producer)
    assert "lost rows that it acknowledged" in str(producer.error)


def test_a_fenced_producer_says_when_its_count_may_be_short(stream):
    connection = having_written(stream, older := Producer("feed"))
    store_without_telling(stream, older, connection, row(0))
    having_written(stream, Producer("feed"))
    having_written(stream, older)
    assert isinstance(older.error, FencedError) and "may or may not be stored" in str(older.error)


def test_a_lower_generation_never_takes_a_name_back(stream):
    having_written(stream, newer := Producer("feed", generation=2), row(0))
    having_written(stream, older := Producer("feed", generation=1), row(1))
    assert (type(older.error), newer.error, read_all(stream.log)) == (FencedError, None, [0])


def test_no_more_is_sent_than_the_credit_allows(stream):
    stream.connect((track := Track(0, {})).follower)
    for n in range(3 * CREDIT_MESSAGES):
        stream.settle()
        stream.log.commit([entry(n)], 0)
    assert len(track.follower.items) == 1 + CREDIT_MESSAGES
    assert sum(drain(stream, track) for _ in range(3)) == 3 * CREDIT_MESSAGES


def test_a_message_that_goes_missing_is_an_error_and_not_a_gap(stream):
    stream.connect((track := Track(0, {})).follower)
    for n in range(3):
        stream.log.commit([entry(n)], 0)
        stream.settle()
    del track.follower.items[2]
    with pytest.raises(ProtocolError, match="rows 1 to 1 went missing"):
        drain(stream, track)


@pytest.mark.parametrize("record", [body_entry(19, 0), entry(1)._replace(class_index=1)], ids=["event", "class"])
def test_a_follower_stops_for_good_at_a_record_that_it_does_not_understand(stream, record):
    stream.log.commit([entry(0), record, entry(2)], 0)
    stream.connect((track := Track(0, {})).follower)
    stream.settle()
    assert [len(track.take()), len(track.take())] == [0, 1]
    for n in range(3, 5):
        stream.log.commit([entry(n)], 0)
        with pytest.raises(ProtocolError, match="needs a newer tickplant"):
            drain(stream, track)
    assert track.row == 1
