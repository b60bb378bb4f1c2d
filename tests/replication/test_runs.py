"""Runs of records, between a producer and a stream with no sockets."""

import random

import msgpack
import pytest

from tests.storage.logs import entry, read_all
from tests.transport.network import Stream
from tickplant.storage.reader import Reader
from tickplant.storage.record import record_parts
from tickplant.transport.producer import Batch, Producer
from tickplant.tuples.errors import Error

NAME = ":replica/source/filters"


@pytest.fixture
def records(tmp_path):
    """Five, of two rows each."""
    (folder := tmp_path / "source").mkdir()
    log = Stream(folder).log
    log.commit([entry(-1)], 0)
    log.commit([entry(n, n + 1) for n in range(0, 10, 2)], 0)
    return log.latest.records


@pytest.fixture
def target(tmp_path):
    (folder := tmp_path / "target").mkdir()
    return Stream(folder)


def run(records, count=5):
    return Batch(1, 0, 2 * count, records, b"place" + (1 + 2 * count).to_bytes(8), records=count)


def test_each_record_gets_its_own_number_and_cursor(target, records):
    target.connect(producer := Producer(NAME))
    producer.submit(run(records))
    target.settle()
    reader = Reader(target.log, target.log.state.position_of_row(0))
    metas = [msgpack.unpackb(meta) for header, meta, _ in record_parts(reader.read()) if header.rows]
    assert metas == [[NAME, n, b"place" + (1 + 2 * n).to_bytes(8)] for n in range(1, 6)]
    assert (read_all(target.log), producer.rows_stored) == (list(range(10)), 10)


@pytest.mark.parametrize("kept", range(6))
def test_a_run_that_a_crash_kept_in_part_is_finished_once(target, records, kept):
    connection = target.connect(producer := Producer(NAME))
    target.settle()
    producer.submit(run(records))
    connection.abandon()
    target.settle()
    connection.close()
    segment, commit = target.log.segments[-1], target.log.latest
    sizes = [72 + len(meta) + len(payload) for header, meta, payload in record_parts(commit.records) if header.rows]
    with segment.path.open("r+b") as file:
        file.truncate(segment.size - sum(sizes[kept:]) + 9 * (kept < 5))
    target.restart()
    assert read_all(target.log) == list(range(2 * kept))
    target.connect(producer)
    target.settle()
    assert (read_all(target.log), producer.error, len(producer.unacknowledged)) == (list(range(10)), None, 0)


def test_a_mangled_run_is_refused_or_stays_readable(target, records):
    chance, refused = random.Random(1), 0
    for _ in range(300):
        mangled = bytearray(records[: chance.choice([len(records), chance.randrange(len(records))])])
        if mangled:
            mangled[chance.randrange(len(mangled))] = chance.randrange(256)
        before = target.log.state.next_row
        target.connect(producer := Producer(NAME))
        producer.submit(run(bytes(mangled)))
        target.settle()
        refused += isinstance(producer.error, Error)
        assert target.log.state.next_row - before == (0 if producer.error else 10)
    assert 100 < refused < 300 and len(read_all(target.log)) == target.log.state.next_row


def test_only_a_replication_sends_runs(target, records):
    target.connect(producer := Producer("feed"))
    producer.submit(run(records))
    target.settle()
    assert producer.error is not None and read_all(target.log) == []
