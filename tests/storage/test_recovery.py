"""A test for each row of the recovery table in docs/architecture.md."""

import errno
import os
import shutil

import pytest

from tests.storage.logs import contents, crash, entry, flip, new_log, read_all, row_spans, spans
from tickplant import DamageError, DiskFullError, PositionError
from tickplant.storage.log import Entry, Log
from tickplant.storage.reader import Reader
from tickplant.storage.state import MAX_INCIDENTS


def three_commits(folder, **options):
    log = new_log(folder, **options)
    for n in range(3):
        log.commit([entry(n)], 0)
    return log, log.segments[-1].path


def four_segments(folder):
    log = new_log(folder)
    for n in range(8):
        if n and n % 2 == 0:
            log.roll()
        log.commit([entry(n)], 0)
    log.close(0)
    return [segment.path for segment in log.segments]


def refusal(folder):
    """The error of opening a log, which must have changed nothing."""
    before = contents(folder)
    with pytest.raises(DamageError) as raised:
        Log(folder, 0)
    assert contents(folder) == before
    return str(raised.value)


@pytest.mark.parametrize("stop", [crash, lambda log: log.close(0)])
def test_whole_records_are_all_kept(tmp_path, stop):
    stop(three_commits(tmp_path)[0])
    log = Log(tmp_path, 0)
    assert (read_all(log), log.state.incidents) == ([0, 1, 2], [])


def test_cut_at_every_byte_keeps_the_whole_records_before_it(tmp_path):
    log, path = three_commits(tmp_path)
    log.close(0)
    whole, records = path.read_bytes(), spans(path)
    for size in range(records[0][2], len(whole)):
        path.write_bytes(whole[:size])
        kept = sum(header.rows for header, _, end in records if end <= size)
        log = Log(tmp_path, 0)
        log.commit([entry(99)], 0)
        crash(log)
        log = Log(tmp_path, 0)
        assert read_all(log) == [*range(kept), 99]
        assert [each.row for each in log.state.incidents] == [kept] * (size not in [end for *_, end in records])
        crash(log)


@pytest.mark.parametrize(
    "tail", [bytes(4096), b"\xff" * 4096, b"TPRC" * 100, b"T"], ids=["zeros", "ones", "magic", "T"]
)
def test_rubbish_after_the_last_record_is_cut(tmp_path, tail):
    log, path = three_commits(tmp_path)
    log.close(0)
    path.write_bytes(path.read_bytes() + tail)
    Log(tmp_path, 7).close(7)
    log = Log(tmp_path, 8)
    [incident] = log.state.incidents
    assert (read_all(log), log.notices, incident[:2]) == ([0, 1, 2], [], (7, 3))
    assert f"cut {len(tail)} bytes from {path}" in incident.text


def test_a_hole_in_the_last_commit_cuts_the_rest_of_that_commit(tmp_path):
    log, path = three_commits(tmp_path)
    log.commit([entry(3), entry(4), entry(5)], 0)
    crash(log)
    flip(path, row_spans(path)[4][1] - 1)
    log = Log(tmp_path, 0)
    assert (read_all(log), len(log.state.incidents)) == ([0, 1, 2, 3], 1)


def test_records_inside_a_torn_blob_do_not_vouch_for_it(tmp_path):
    other = new_log(tmp_path / "other")
    for n in range(50):
        other.commit([entry(n)], 0)
    log, path = three_commits(tmp_path / "log")
    log.commit([entry(3, pad=other.segments[0].path.read_bytes())], 0)
    crash(log)
    os.truncate(path, path.stat().st_size - 10)
    assert read_all(Log(tmp_path / "log", 0)) == [0, 1, 2]


def test_a_crash_during_a_repair_does_not_hide_it(tmp_path, monkeypatch):
    log, path = three_commits(tmp_path)
    crash(log)
    os.truncate(path, path.stat().st_size - 10)
    with monkeypatch.context() as patch:
        patch.setattr(Log, "_open_for_writing", lambda *_: None)
        crash(Log(tmp_path, 0))
    assert [each.row for each in Log(tmp_path, 0).state.incidents] == [2]


def test_a_flip_at_every_synced_byte_is_refused_with_file_and_position(tmp_path):
    log, path = three_commits(tmp_path)
    log.seal(0)
    crash(log)
    *vouched, _ = spans(path)
    for _, start, end in vouched:
        for at in range(start, end):
            flip(path, at)
            assert f"{path} is damaged at byte {start}." in refusal(tmp_path)
            flip(path, at)


def test_a_flip_in_the_file_header_is_refused(tmp_path):
    log, path = three_commits(tmp_path)
    log.close(0)
    for at in range(16):
        flip(path, at)
        assert str(path) in refusal(tmp_path)
        flip(path, at)


def test_a_cut_inside_the_opening_state_is_refused(tmp_path):
    log, path = three_commits(tmp_path)
    log.close(0)
    for size in reversed(range(spans(path)[0][2])):
        os.truncate(path, size)
        assert f"{path} is damaged" in refusal(tmp_path)


@pytest.mark.parametrize("copies", [0, 2], ids=["removed", "repeated"])
def test_a_sound_record_out_of_place_is_refused(tmp_path, copies):
    log, path = three_commits(tmp_path)
    for n in range(3, 6):
        log.commit([entry(n)], 0)
    log.close(0)
    whole, (start, end) = path.read_bytes(), row_spans(path)[1]
    path.write_bytes(whole[:start] + whole[start:end] * copies + whole[end:])
    assert f"{path} is damaged" in refusal(tmp_path)


def test_damage_in_an_older_segment_fails_only_the_readers_that_reach_it(tmp_path):
    path = four_segments(tmp_path)[1]
    start, end = row_spans(path)[1]
    flip(path, end - 1)
    log = Log(tmp_path, 0)
    reader = Reader(log, log.start)
    with pytest.raises(DamageError, match=f"{path} is damaged at byte {start}"):
        while not reader.is_at_end:
            reader.read()
    assert reader.row == 3
    assert read_all(log, log.state.position_of_row(4)) == [4, 5, 6, 7]


def test_an_older_segment_cut_between_records_is_no_silent_gap(tmp_path):
    path = four_segments(tmp_path)[1]
    os.truncate(path, row_spans(path)[1][0])
    with pytest.raises(DamageError, match=path.name):
        read_all(Log(tmp_path, 0))


def test_a_segment_that_goes_while_the_log_is_open_fails_its_readers(tmp_path):
    path = four_segments(tmp_path)[1]
    log = Log(tmp_path, 0)
    path.unlink()
    with pytest.raises(DamageError, match=f"{path} cannot be read"):
        read_all(log)


@pytest.mark.parametrize("index", range(4))
def test_a_missing_segment_is_refused(tmp_path, index):
    path = four_segments(tmp_path)[index]
    path.unlink()
    assert f"{path} is missing" in refusal(tmp_path)


def test_a_missing_segment_is_told_from_a_trimmed_one(tmp_path):
    paths = four_segments(tmp_path)
    log = Log(tmp_path, 0)
    log.trim(2, [], 0)
    crash(log)
    log = Log(tmp_path, 0)
    assert (read_all(log), log.state.incidents) == ([2, 3, 4, 5, 6, 7], [])
    crash(log)
    paths[1].unlink()
    assert f"{paths[1]} is missing" in refusal(tmp_path)


def test_a_folder_with_no_log_is_refused(tmp_path):
    assert "holds no log" in refusal(tmp_path)


@pytest.mark.parametrize("spoil", [os.unlink, lambda path: flip(path, 30), lambda path: flip(path, 8)])
def test_an_index_is_only_a_cache(tmp_path, spoil):
    spoil(four_segments(tmp_path)[1].with_suffix(".index"))
    log = Log(tmp_path, 0)
    assert read_all(log, log.state.position_of_row(3)) == [3, 4, 5, 6, 7]


def test_a_segment_that_was_never_finished_is_removed(tmp_path):
    four_segments(tmp_path)
    (leftover := tmp_path / f"{5:012}.log.new").write_bytes(b"TPLOG")
    assert read_all(Log(tmp_path, 0)) == list(range(8))
    assert not leftover.exists()


def test_a_record_of_an_unknown_kind_is_refused(tmp_path):
    log, _ = three_commits(tmp_path)
    log.commit([Entry(7, b"?")], 0)
    log.close(0)
    assert "kind 7, which needs a newer tickplant" in refusal(tmp_path)


def test_positions_from_a_lost_history_are_refused_after_a_restore(tmp_path):
    live, copy = tmp_path / "live", tmp_path / "copy"
    log, _ = three_commits(live)
    shutil.copytree(live, copy)
    shared = log.state.end
    log.commit([entry(3)], 0)
    restored = Log(copy, 0)
    for _ in range(3):
        with pytest.raises(PositionError, match="restored"):
            Reader(restored, log.state.end)
        restored.commit([entry(99)], 0)
    assert read_all(restored, shared) == [99] * 3


@pytest.mark.parametrize("fsync", [True, False])
def test_positions_outlast_restarts(tmp_path, fsync):
    log, positions = new_log(tmp_path, fsync=fsync), []
    for n in range(4):
        positions.append(log.state.end)
        log.commit([entry(n)], 0)
        crash(log)
        log = Log(tmp_path, 0, fsync)
    assert [read_all(log, each) for each in positions] == [[0, 1, 2, 3], [1, 2, 3], [2, 3], [3]]


def test_a_commit_is_synced_before_it_returns(tmp_path, synced):
    _, path = three_commits(tmp_path)
    assert synced[path.stat().st_ino] == path.stat().st_size


def test_what_was_recovered_is_synced_before_it_is_served(tmp_path, synced):
    log, path = three_commits(tmp_path, fsync=False)
    crash(log)
    assert synced[path.stat().st_ino] < path.stat().st_size
    Log(tmp_path, 0)
    assert synced[path.stat().st_ino] == path.stat().st_size


def test_without_fsync_a_power_cut_is_recorded(tmp_path, synced):
    log, path = three_commits(tmp_path, fsync=False)
    log.close(0)
    log = Log(tmp_path, 0, fsync=False)
    assert log.state.incidents == []
    log.commit([entry(3)], 0)
    crash(log)
    os.truncate(path, synced[path.stat().st_ino])
    log = Log(tmp_path, 0, fsync=False)
    assert read_all(log) == [0, 1, 2]
    assert ["rows from 3 were lost" in each.text for each in log.state.incidents] == [True]


def test_the_latest_incidents_outlast_their_segments(tmp_path):
    log, _ = three_commits(tmp_path, fsync=False)
    for time in range(MAX_INCIDENTS + 5):
        crash(log)
        log = Log(tmp_path, time, fsync=False)
    log.roll()
    log.trim(3, [], 0)
    log.close(0)
    assert [each.commit_time for each in Log(tmp_path, 0).state.incidents] == list(range(5, MAX_INCIDENTS + 5))


@pytest.mark.parametrize("call", ["pwrite", "fdatasync"])
@pytest.mark.parametrize(("number", "expected"), [(errno.ENOSPC, DiskFullError), (errno.EIO, OSError)])
def test_a_commit_that_fails_leaves_nothing_behind(tmp_path, monkeypatch, call, number, expected):
    log, path = three_commits(tmp_path)
    before, real = path.read_bytes(), getattr(os, call)

    def fail_once(*arguments):
        monkeypatch.setattr(os, call, real)
        real(*arguments)
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, call, fail_once)
    with pytest.raises(expected):
        log.commit([entry(3), entry(4)], 0)
    assert (path.read_bytes(), log.state.next_row) == (before, 3)


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EIO])
def test_what_a_failed_sync_dropped_is_written_again(tmp_path, monkeypatch, number):
    log, path = three_commits(tmp_path)
    log.seal(0)
    seal = spans(path)[-1][1]
    writes, real = [], os.pwrite

    def fail(descriptor):
        raise OSError(number, os.strerror(number))

    with monkeypatch.context() as patch, pytest.raises(OSError, match=os.strerror(number)):
        patch.setattr(os, "fdatasync", lambda descriptor, once=[fail]: once and once.pop()(descriptor))
        log.commit([entry(3)], 0)
    crash(log)
    monkeypatch.setattr(os, "pwrite", lambda file, data, at: writes.append(at) or real(file, data, at))
    assert read_all(Log(tmp_path, 0)) == [0, 1, 2]
    assert seal in writes
