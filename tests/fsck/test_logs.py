"""A log is spoilt at every byte. fsck must say what the stream then does, and no reader may get a wrong row."""

import errno
import json
import os
import random
import shutil
import tracemalloc
from contextlib import suppress
from unittest.mock import Mock

import pytest
import typer

import tickplant
from tests.fsck.rig import damage_in, everything, new_stream, put_back, spoilt, three_segments, write
from tests.storage.conftest import synced  # noqa: F401
from tests.storage.logs import contents, crash, flip, row_spans, spans
from tickplant import DamageError, DefinitionError
from tickplant.cli.fsck import Keep, fsck
from tickplant.node.fsck import check_folder
from tickplant.node.repairing import repair_stream
from tickplant.storage.audit import Audit
from tickplant.storage.log import Entry, Log
from tickplant.storage.reader import Reader, Sieve
from tickplant.storage.record import RecordKind, record_parts
from tickplant.storage.segment import FIRST_RECORD
from tickplant.tuples.convert import to_dicts
from tickplant.tuples.decoding import decode
from tickplant.tuples.position import position_token
from tickplant.tuples.schema import MessageClass, Schema
from tickplant.tuples.types import parse_fields

SEED = int(os.environ.get("SEED", 0))
ALL = list(range(9))


def numbers_in(payload, schema):
    return [row["n"] for row in to_dicts(decode(payload, schema.fields), schema.fields)]


def served(log, sieve=None, start=None):
    """The rows that a reader gets, and whether it then fails. With no sieve they come through storage/runs.pyx."""
    reader, found = Reader(log, start or log.start, sieve), []
    try:
        while not reader.is_at_end:
            for header, _, payload in record_parts(reader.read()):
                found += numbers_in(payload, log.state.schema_at(header.events)) if header.rows else []
    except DamageError:
        return found, True
    return found, False


def in_log(folder):
    log = Log(folder, 0)
    try:
        found, has_failed = served(log)
        assert not has_failed
        return found, [each.text for each in log.state.incidents]
    finally:
        crash(log)


def saved_by(repair):
    return [json.loads(line) for line in (repair.aside / "rows.jsonl").read_text().splitlines()]


def saved_numbers(repair):
    return [int(row["n"][20:-1].ljust(9, "0")) for row in saved_by(repair)]


@pytest.mark.parametrize("how", ["flip", "cut"])
@pytest.mark.parametrize("number", range(3))
def test_fsck_agrees_with_the_stream_at_every_byte(tmp_path, how, number):
    path = three_segments(tmp_path)[number]
    folder, files, records = path.parent, contents(path.parent), spans(path)
    identity, is_newest = folder.name.rpartition("-")[2], number == 2
    log = Log(folder, 0)
    schema = log.state.schema
    crash(log)
    for at, content in spoilt(files[path.name], how, SEED):
        put_back(folder, files | {path.name: content})
        audit = Audit(folder, identity, schema)
        sound = [n for _, _, payload in audit.rows() for n in numbers_in(payload, schema)]
        hit = [header for header, start, end in records if at < end and (how == "cut" or start <= at)]
        gone = {n for header in hit for n in range(header.first_row, header.first_row + header.rows)}
        # Without its version or its salt, nothing in a segment can be verified.
        gone = set(ALL[3 * number : 3 * number + 3]) if 8 <= at < FIRST_RECORD else gone
        assert sound == [n for n in ALL if n not in gone], at
        # A newest segment that is cut between two records is the one case that leaves no trace.
        starts = [start for _, start, _ in records[1:]]
        assert bool(audit.holes or audit.remarks) != (is_newest and how == "cut" and at in starts), at
        if hole := next(iter(audit.holes), None):
            start = max([0, *(start for _, start, _ in records if start <= at)])
            assert hole.path == path and (hole.offset == start or 8 <= at < FIRST_RECORD), at
        try:
            log = Log(folder, 0)
        except DamageError as error:
            assert hole and getattr(error, "offset", None) == hole.offset, at
            continue
        assert bool(log.notices) == any("never finished" in each.problem for each in audit.remarks), at
        expected = (ALL[: hole.after.row if hole.after else 0], True) if hole else (sound, False)
        assert served(log) == served(log, Sieve(0, 99, frozenset([b"A"]))) == expected, at
        if hole:
            assert served(log, start=log.state.position_of_row(6)) == ([6, 7, 8], False)
        crash(log)


@pytest.mark.parametrize("how", ["flip", "cut"])
def test_an_index_that_is_spoilt_at_any_byte_is_noticed_and_changes_no_answer(tmp_path, monkeypatch, how):
    monkeypatch.setattr("tickplant.storage.segment.BLOCK_BYTES", 1)
    index = three_segments(tmp_path)[1].with_suffix(".index")
    files = contents(index.parent)
    for at, content in spoilt(files[index.name], how, SEED):
        put_back(index.parent, files | {index.name: content})
        audit = Audit(index.parent, index.parent.name.rpartition("-")[2], None).run()
        assert ([each.path for each in audit.remarks], audit.holes) == ([index], []), at
        log = Log(index.parent, 0)
        assert served(log, Sieve(4, 6)) == ([4, 5], False)
        crash(log)


def test_a_truncation_does_not_pass_over_rows_behind_damage(tmp_path):
    log = new_stream(tmp_path)
    for n in (1, 2, 50):
        write(log, n)
    log.roll()
    log.close(0)
    path = log.segments[0].path
    path.with_suffix(".index").unlink()
    flip(path, row_spans(path)[1][1] - 1)
    with pytest.raises(DamageError, match=path.name):
        Log(path.parent, 0).truncation({"from_time": 40})


@pytest.mark.parametrize("seed", range(SEED, SEED + 40))
def test_a_repair_keeps_or_saves_every_sound_row(tmp_path, seed):
    chance, paths = random.Random(seed), three_segments(tmp_path)
    for path in chance.sample(paths, chance.choice([1, 1, 2])):
        whole, how = path.read_bytes(), chance.choice(["flip", "zeros", "cut", "remove"])
        # Not in the version, for which a repair is refused, nor where only a torn tail could result.
        at = chance.randrange(12 if how == "flip" else FIRST_RECORD, row_spans(path)[-1][0])
        changed = {"flip": bytes([whole[at] ^ 4]) + whole[at + 1 :], "zeros": b"\xaa" * 60 + whole[at + 60 :]}
        path.write_bytes(whole[:at] + changed.get(how, b""))
        if how == "remove" or (how == "cut" and path == paths[-1]):
            path.unlink()
    folder, before = paths[0].parent, contents(paths[0].parent)
    schema = Schema((MessageClass("Ticks", parse_fields("n timestamp, s string")),), time="n", symbol="s")
    audit = Audit(folder, folder.name.rpartition("-")[2], schema)
    sound = [n for _, _, payload in audit.rows() for n in numbers_in(payload, schema)]
    if not (found := damage_in(tmp_path)):
        assert in_log(folder)[0] == sound == ALL
        return
    keep = "later" if seed % 2 and "--keep later" in found[0].remedy else "earlier"
    repair = repair_stream(tmp_path, "Ticks", keep)
    # A cut can make a segment the newest, whose copy of the state then matters.
    repairs = [repair, *([repair_stream(tmp_path, "Ticks", "earlier")] if damage_in(tmp_path) else [])]
    kept, incidents = in_log(folder)
    assert damage_in(tmp_path) == [] and str(repairs[-1].aside) in incidents[-1]
    assert kept == (ALL[: len(kept)] if keep == "earlier" else ALL[9 - len(kept) :])
    assert sorted(kept + [n for each in repairs for n in saved_numbers(each)]) == sound
    everywhere = [path.read_bytes() for path in tmp_path.rglob("*.log")]
    originals = [content for name, content in before.items() if name.endswith(".log")]
    assert all(any(each.startswith(content) for each in everywhere) for content in originals)


@pytest.mark.parametrize("keep", ["earlier", "later"])
def test_a_repair_that_dies_at_any_step_hides_nothing(tmp_path, monkeypatch, keep):
    # A real death would let go of the locks.
    monkeypatch.setattr("fcntl.flock", lambda *_: None)
    path = three_segments(first := tmp_path / "first")[1]
    flip(path, row_spans(path)[0][1] - 1)
    for syncs_allowed in range(100):
        shutil.copytree(first, data := tmp_path / str(syncs_allowed))
        left, has_ended = [None] * syncs_allowed, False

        def sync(_, left=left):
            if not left:
                raise KeyboardInterrupt
            left.pop()

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(os, "fsync", sync)
            has_ended = bool(repair_stream(data, "Ticks", keep))
        repair_stream(data, "Ticks", keep)
        kept, incidents = in_log(data / path.parent.relative_to(first))
        assert incidents and kept == (ALL[:3] if keep == "earlier" else ALL[6:])
        if has_ended:
            return
    raise AssertionError("it never ended")


def test_saved_rows_have_the_newest_fields_and_leave_out_what_was_truncated(tmp_path):
    log = new_stream(tmp_path, ["k int", "v int"], key=["k"])
    write(log, {"k": 0})
    write(log, {"k": 1, "v": 1})
    write(log, {"k": 2}, {"k": 3, "v": None})
    log.change_schema(Schema((MessageClass("Ticks", parse_fields("k int, v long, w string")),), key=("k",)), 0)
    write(log, {"k": 2}, kind=RecordKind.DELETE)
    write(log, {"k": 4, "w": "kept"}, {"k": 5, "w": "truncated"})
    log.commit([log.truncation({"from_row": 6})], 0)
    log.close(0)
    flip(path := log.segments[0].path, row_spans(path)[1][1] - 1)
    expected = [{"k": 2}, {"k": 3, "v": None}, {"k": 2, "_deleted": True}, {"k": 4, "w": "kept"}]
    assert saved_by(repair_stream(tmp_path, "Ticks", "earlier")) == expected


@pytest.mark.parametrize(("request_", "is_in_the_damage"), [({"from_time": 2}, False), ({"from_row": 1}, True)])
def test_rows_that_a_truncation_took_back_stay_gone_when_the_log_is_cut_before_it(tmp_path, request_, is_in_the_damage):
    log = new_stream(tmp_path)
    write(log, 1, 2, 3)
    write(log, 4)
    log.commit([log.truncation(request_)], 0)
    old_place, end = log.state.end, log.segments[0].size
    log.roll()
    write(log, 5)
    log.close(0)
    flip(path := log.segments[0].path, row_spans(path)[1][1] - 1)
    if is_in_the_damage:
        flip(path, end - 1)
    assert saved_numbers(repair_stream(tmp_path, "Ticks", "earlier")) == [5]
    assert check_folder(tmp_path).findings == []
    with tickplant.start(data=tmp_path, log_level="off") as plant:
        plant.publish("Ticks", [(6, "A")])
        assert [row["n"] for row in plant.read("Ticks")] == [1, 6]
        with pytest.raises(tickplant.PositionError, match="not in this stream's history"):
            plant.read("Ticks", position_token([old_place]))


def test_a_repair_with_no_room_for_the_shorter_segment_can_still_save_every_row(tmp_path, monkeypatch):
    path = three_segments(tmp_path)[0]
    flip(path, row_spans(path)[1][1] - 1)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("shutil.copymode", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
        repair_stream(tmp_path, "Ticks", "earlier")
    assert saved_numbers(repair_stream(tmp_path, "Ticks", "earlier")) == ALL[3:]


def test_a_repair_warns_against_loading_old_values_over_newer_ones(tmp_path, capsys):
    log = new_stream(tmp_path, ["k int", "v int"], key=["k"])
    write(log, {"k": 0, "v": 1})
    write(log, {"k": 0, "v": 2})
    log.roll()
    write(log, {"k": 0, "v": 3})
    log.close(0)
    flip(path := log.segments[0].path, row_spans(path)[1][1] - 1)
    with pytest.raises(typer.Exit):
        fsck(tmp_path, "Ticks", Keep.LATER)
    assert "do not load that file whole" in capsys.readouterr().err


def test_rows_are_not_saved_under_fields_that_a_lost_event_changed(tmp_path):
    log = new_stream(tmp_path, ["a long", "b long"], key=["a"])
    write(log, {"a": 0, "b": 0})
    log.change_schema(Schema((MessageClass("Ticks", parse_fields("b long, a long")),), key=("a",)), 0)
    write(log, {"a": 1, "b": 2})
    log.close(0)
    catalogue = json.loads((tmp_path / "catalogue.json").read_text())
    catalogue["streams"][0]["fields"].reverse()
    (tmp_path / "catalogue.json").write_text(json.dumps(catalogue))
    path = log.segments[0].path
    flip(path, next(end for header, _, end in spans(path) if header.kind == RecordKind.SCHEMA) - 1)
    assert repair_stream(tmp_path, "Ticks", "earlier").salvage == (0, 1, True)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda paths, other: shutil.copy(other[1], paths[1]), "belongs to another stream"),
        (lambda paths, other: shutil.copy(paths[0], paths[1]), "does not follow the segment before it"),
        (lambda paths, other: paths[1].unlink(), "is missing"),
        (lambda paths, other: (paths[1].unlink(), paths[1].mkdir()), "cannot be read"),
        (lambda paths, other: flip(paths[1], 8), "needs a newer tickplant"),
    ],
)
def test_a_whole_segment_that_is_wrong(tmp_path, spoil, problem):
    paths = three_segments(data := tmp_path / "data")
    spoil(paths, three_segments(tmp_path / "other"))
    before = everything(data)
    [found] = damage_in(data)
    assert (data / found.file, found.sound_until, found.sound_from) == (paths[1], 3, 6) and problem in found.problem
    with pytest.raises((DamageError, DefinitionError), match="othing was changed"):
        repair_stream(data, "Ticks", "earlier" if "may be sound" in found.remedy else None)
    assert everything(data) == before


def test_a_record_with_the_right_checksum_and_a_bad_batch(tmp_path):
    log = new_stream(tmp_path)
    write(log, 0)
    log.commit([Entry(RecordKind.UPSERT, b"not a batch", rows=1)], 0)
    write(log, 2)
    log.close(0)
    [found] = damage_in(tmp_path)
    assert (found.byte, found.sound_until, found.sound_from) == (row_spans(log.segments[0].path)[1][0], 1, 2)


def test_memory_does_not_grow_with_the_log(tmp_path):
    log = new_stream(tmp_path)
    for n in range(96):
        write(log, {"n": n, "s": "x" * (1 << 19)})
        if n % 12 == 11:
            log.roll()
    log.close(0)
    tracemalloc.start()
    report, (_, peak) = check_folder(tmp_path), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (report.findings, report.sound_rows) == ([], 96) and peak < 16 << 20
