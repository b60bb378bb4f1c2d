import random

import pytest

from tests.storage.logs import crash, entry, new_log, read_all
from tickplant import PositionError
from tickplant.storage.log import Log
from tickplant.storage.reader import Reader, Sieve
from tickplant.storage.retention import Retention
from tickplant.storage.segment import Segment


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("tickplant.storage.segment.BLOCK_BYTES", 500)
    monkeypatch.setattr("tickplant.storage.reader.BLOCK_BYTES", 500)


@pytest.mark.parametrize("seed", range(10))
def test_every_start_and_sieve_gives_the_rows_of_a_plain_list(tmp_path, small_blocks, seed):
    rng, log, rows = random.Random(seed), new_log(tmp_path, segment_bytes=3000), []
    for n in range(100):
        late = n - rng.choice([0, 0, 0, 50])
        rows.append({"time": rng.choice([late] * 9 + [None]), "symbol": rng.choice("ABC")})
        log.commit([entry(n, **rows[-1])], 0)
        if rng.random() < 0.2:
            log.seal(0)
        if rng.random() < 0.1:
            crash(log)
            log = Log(tmp_path, 0, segment_bytes=3000)
    assert len(log.segments) > 3
    for start in range(101):
        position, low = log.state.position_of_row(start), rng.randrange(-50, 100)
        assert read_all(log, position) == list(range(start, 100))
        assert read_all(log, position, Sieve(low, low + 20, frozenset([b"A", b"C"]))) == [
            n
            for n, row in enumerate(rows)
            if n >= start and row["time"] in range(low, low + 20) and row["symbol"] != "B"
        ]


def test_a_time_range_reads_only_the_blocks_that_hold_it(tmp_path, small_blocks, monkeypatch):
    log = new_log(tmp_path)
    for n in range(1000):
        log.commit([entry(n, time=n)], 0)
    reads, real = [], Segment.block
    monkeypatch.setattr(Segment, "block", lambda *arguments: reads.append(1) or real(*arguments))
    assert read_all(log, sieve=Sieve(500, 503)) == [500, 501, 502]
    assert len(reads) < 12


def test_commit_times_never_go_back(tmp_path):
    log = new_log(tmp_path)
    log.commit([entry(0)], 100)
    crash(log)
    log = Log(tmp_path, 50)
    log.commit([entry(1)], 50)
    assert log.state.commit_time == 100


def test_a_reader_that_retention_overtakes_is_told_which_rows_it_missed(tmp_path):
    log = new_log(tmp_path, segment_bytes=1)
    for n in range(6):
        log.commit([entry(n)], 0)
    reader = Reader(log, log.state.position_of_row(2))
    log.trim(5, [], 0)
    with pytest.raises(PositionError, match="rows 2 to 4 have been removed"):
        reader.read()


def test_a_position_just_before_the_first_kept_row_is_still_good(tmp_path):
    log = new_log(tmp_path)
    log.commit([entry(0)], 0)
    position = log.state.end
    crash(log)
    log = Log(tmp_path, 0)
    log.commit([entry()], 0)
    log.roll()
    log.commit([entry(1)], 0)
    log.trim(1, [], 0)
    assert position.events < log.start.events
    assert read_all(log, position) == [1]


def test_a_large_opening_state_does_not_make_every_commit_a_segment(tmp_path):
    log = new_log(tmp_path, segment_bytes=8192)
    log.commit([entry(meta=[b"%012d" % n, 1, None]) for n in range(1000)], 0)
    for n in range(10):
        log.commit([entry(n)], 0)
    assert len(log.segments) == 2


def test_retention_by_size_keeps_at_least_the_limit(tmp_path):
    retention = Retention(max_bytes=80_000)
    log = new_log(tmp_path, segment_bytes=retention.segment_bytes)
    for n in range(300):
        log.commit([entry(n, pad=bytes(1000))], 0)
        log.trim(retention.first_row_to_keep(log, 0), [], 0)
        assert min(n * 1000, 80_000) <= sum(segment.data_size for segment in log.segments) < 93_000


def test_retention_by_age_never_takes_a_row_early(tmp_path):
    retention, log = Retention(max_age_ns=80), new_log(tmp_path)
    for now in range(400):
        if now < 200:
            log.commit([entry(now)], now)
        if retention.wants_roll(log, now):
            log.roll()
        log.trim(retention.first_row_to_keep(log, now), [], now)
        assert min(now - 92, 200) <= log.start.row <= max(now - 80, 0)
