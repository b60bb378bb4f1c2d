"""Truncation between a real log and its followers, against a list of rows."""

import random

import msgpack
import pytest

from tests.storage.logs import FIELDS, SCHEMA, entry
from tests.transport.network import Stream
from tickplant import PositionError, WriteError
from tickplant.client.track import Event, Rows, Track
from tickplant.storage import segment, truncating
from tickplant.storage.log import Entry
from tickplant.storage.record import RecordKind
from tickplant.tuples.convert import from_rows, to_dicts
from tickplant.tuples.decoding import check
from tickplant.tuples.encoding import encode


@pytest.fixture
def stream(tmp_path, monkeypatch):
    monkeypatch.setattr(segment, "BLOCK_BYTES", 600)
    return Stream(tmp_path, fsync=False)


def write(stream, times):
    """Each row's `n` is its number."""
    rows = [{"n": n, "time": time} for n, time in enumerate(times, stream.log.state.next_row)]
    batch = encode(from_rows(rows, FIELDS))
    size, *span = check(batch, *SCHEMA.roles[0])
    stream.log.commit([Entry(RecordKind.UPSERT, batch, None, 0, size, tuple(span))], stream.now)
    return {row["n"]: row["time"] for row in rows}


def truncate(stream, meta=None, **request):
    stream.log.commit([stream.log.truncation(request, meta)], stream.now)


def take_all(stream, track):
    found = []
    while True:
        stream.settle()
        if not (more := list(iter(track.take_with_events, None))):
            return found
        found += [each for batch in more for each in batch]


def follow(stream, start=None):
    track = Track(start, {})
    return track, stream.connect(track.follower)


def as_dict(rows):
    found = {row["n"]: row["time"] for row in to_dicts(rows.decode(FIELDS), FIELDS)}
    assert list(found) == list(range(rows.first_row, rows.first_row + rows.size))
    return found


def left_by(request, rows):
    if "from_row" in request:
        return {n: time for n, time in rows.items() if n < request["from_row"]}
    return {n: time for n, time in rows.items() if time is None or time < request["from_time"]}


@pytest.mark.parametrize("seed", range(20))
def test_every_follower_ends_with_the_rows_that_are_left(stream, seed):
    rng, model, held = random.Random(seed), {}, {}
    track, connection = follow(stream)
    for step in range(60):
        if rng.random() < 0.75:
            model |= write(stream, [rng.choice([None, *range(step - 9, step)]) for _ in range(rng.randint(1, 6))])
        else:
            next_row = stream.log.state.next_row
            request = rng.choice([{"from_time": step - rng.randint(0, 14)}] * 3 + [{"from_row": next_row * 9 // 10}])
            truncate(stream, **request)
            before, model = model, left_by(request, model)
            if "from_time" in request:
                first = min(before.keys() - model.keys(), default=None)
                assert stream.log.state.history[-1].body["first_removed"] == first
        if rng.random() < 0.1:
            stream.restart()
            connection.abandon()
            connection = stream.connect(track.follower)
        if rng.random() < 0.3:
            for each in take_all(stream, track):
                if isinstance(each, Rows):
                    held |= as_dict(each)
                elif each.kind == RecordKind.TRUNCATE:
                    before, held = held, left_by(each.body, held)
                    assert all(track.taken_back <= n for n in before.keys() - held.keys())
            assert held == model
            track.taken_back = None
            start = rng.randint(0, stream.log.state.next_row)
            newcomer, its_connection = follow(stream, start)
            runs = [each for each in take_all(stream, newcomer) if isinstance(each, Rows)]
            assert [item for rows in runs for item in as_dict(rows).items()] == [
                item for item in model.items() if item[0] >= start
            ]
            assert all(rows.size for rows in runs) and newcomer.taken_back is None
            its_connection.close()
            times = [time for time in model.values() if time is not None]
            survey = truncating.Survey(stream.log.state, stream.log.segments)
            assert survey.greatest_time(0, stream.log.state.next_row) == max(times, default=-(1 << 63))


def test_a_cut_record_comes_as_runs_that_say_where_to_go_on_from(stream):
    write(stream, [1, 9, 9, None, 2, 9])
    write(stream, [9, 9])
    stream.log.commit([entry(8, time=3, meta=["feed", 1, b"a"])], 0)
    truncate(stream, ["feed", 2, b"b"], from_time=5)
    fork, *runs, event = take_all(stream, follow(stream)[0])
    assert fork.kind == RecordKind.INCARNATION
    assert [(each.first_row, each.size, each.end_row, each.is_whole) for each in runs] == [
        (0, 1, 3, False),
        (3, 2, 6, False),
        (8, 1, 9, True),
    ]
    assert msgpack.unpackb(runs[-1].meta) == ["feed", 1, b"a"]
    assert isinstance(event, Event) and (event.body, event.position) == ({"from_time": 5}, stream.log.state.end)
    stream.restart()
    assert (stream.log.state.producers["feed"].number, stream.log.state.producers["feed"].cursor) == (2, b"b")


@pytest.mark.parametrize(
    "request_", [{}, None, {"from_time": 1.5}, {"from_time": 1 << 63}, {"from_row": 2}, {"from_row": 0, "from_time": 0}]
)
def test_a_bad_request_is_refused(stream, request_):
    write(stream, [1])
    with pytest.raises(WriteError, match=r"from_time|has had 1 rows"):
        stream.log.truncation(request_)


def test_only_truncations_that_remove_rows_count_towards_the_limit(stream, monkeypatch):
    monkeypatch.setattr(truncating, "MAX_TRUNCATIONS", 2)
    write(stream, [1, 2, 3])
    for time in (3, 3, 4, 2, 2):
        truncate(stream, from_time=time)
    with pytest.raises(WriteError, match="truncated 2 times"):
        truncate(stream, from_time=1)


def test_a_base_that_a_truncation_overtakes_is_not_kept_and_one_that_is_kept_binds(stream):
    write(stream, [1, 900])
    overtaken = stream.log.state.end
    truncate(stream, from_time=800)
    with pytest.raises(PositionError, match="truncated while"):
        stream.log.note_base("abc", "table/T", overtaken, 0)
    position = stream.log.state.end
    write(stream, [2, 3])
    truncate(stream, from_time=3)
    stream.log.note_base("abc", "table/T", position, 0)
    for request in ({"from_time": 1}, {"from_row": 0}):
        with pytest.raises(WriteError, match="base snapshot of table/T"):
            stream.log.truncation(request)
    truncate(stream, from_time=2)
    assert [as_dict(each) for each in take_all(stream, follow(stream)[0]) if isinstance(each, Rows)] == [{0: 1}]
