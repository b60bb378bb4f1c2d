"""What a user sees of a spoilt log, and what becomes of one that is mended by hand."""

import os
import re
import shutil
import signal

import pytest

import tickplant
from tests.helpers import cli, kill_and_await_successor, status_of, wait_for
from tests.storage.logs import contents, flip, row_spans
from tests.streams.streams import folder_of, newest_segment, numbered, numbers, stopped, take
from tickplant.storage.log import Log


@pytest.fixture
def folder(plant):
    """Of a table's stream, which holds three acknowledged rows in three records."""
    plant.create_table("Ticks", "n long")
    for n in range(3):
        plant.publish("Ticks", [(n,)])
    return folder_of(plant, "Ticks")


def in_table(plant):
    return sorted(numbers(plant.query("SELECT n FROM Ticks")))


def add_segments(plant, folder):
    """Rows 3 and 4 go to a second segment, and 5 and 6 to a third."""
    for n in (3, 5):
        with stopped(plant, "stream/Ticks"):
            log = Log(folder, 0)
            log.roll()
            log.close(0)
        plant.publish("Ticks", [(n,)])
        plant.publish("Ticks", [(n + 1,)])
    return sorted(folder.glob("*.log"))


@pytest.mark.parametrize("tail", ["half a record", "zeros"])
def test_s2_a_torn_tail_is_repaired_and_the_repair_recorded(plant, folder, tail):
    path = newest_segment(folder)
    with stopped(plant, "stream/Ticks"):
        whole, (start, end) = path.read_bytes(), row_spans(path)[-1]
        path.write_bytes(whole + (bytes(4096) if tail == "zeros" else whole[start : (start + end) // 2]))
    plant.publish("Ticks", [(3,)])
    assert [(row["_row"], row["n"]) for row in plant.read("Ticks", details=True)] == [(n, n) for n in range(4)]
    assert "repaired a torn tail" in status_of(plant, "stream/Ticks")["error"]
    plant.restart_actor("stream/Ticks")
    [incident] = plant.incidents("Ticks")
    assert incident["row"] == 3 and f"{path} at byte {len(whole)}" in incident["what"]
    assert in_table(plant) == [0, 1, 2, 3]


def test_s3_a_flipped_byte_is_an_error_that_discards_nothing(plant, folder):
    path = newest_segment(folder)
    plant.stop_actor("stream/Ticks")
    start, end = row_spans(path)[1]
    flip(path, end - 2)
    before = contents(folder)
    for call in (
        lambda: plant.start_actor("stream/Ticks"),
        lambda: plant.read("Ticks"),
        lambda: plant.publish("Ticks", [(3,)]),
        lambda: in_table(plant),
    ):
        with pytest.raises(tickplant.Error, match=f"{path} is damaged at byte {start}"):
            call()
    assert (status_of(plant, "stream/Ticks")["state"], contents(folder)) == ("failed", before)
    flip(path, end - 2)
    plant.start_actor("stream/Ticks")
    assert numbers(plant.read("Ticks")) == in_table(plant) == [0, 1, 2]


def test_remedy_restoring_a_copy_refuses_those_who_were_ahead_of_it(plant, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "copy")
    writer, follow = plant.writer("Ticks"), plant.follow("Ticks")
    writer.write([(3,)])
    writer.flush()
    assert take(follow, 4) == in_table(plant) == [0, 1, 2, 3]
    # The table comes back only once other rows have taken the numbers of those that were lost.
    table = status_of(plant, "table/Ticks")["pid"]
    os.kill(table, signal.SIGSTOP)
    with stopped(plant, "stream/Ticks"):
        shutil.rmtree(folder)
        shutil.copytree(tmp_path / "copy", folder)
    plant.publish("Ticks", numbered(30, 32))
    os.kill(table, signal.SIGCONT)
    assert in_table(plant) == [0, 1, 2, 30, 31]
    with pytest.raises(tickplant.PositionError, match="restored"), follow:
        follow.next(timeout=30)
    with pytest.raises(tickplant.OutcomeUnknownError, match="lost rows that it acknowledged"), writer:
        writer.write([(4,)])


@pytest.mark.parametrize(("segment", "kept"), [(1, [0, 1, 2, 3]), (2, [0, 1, 2, 3, 4, 5])])
def test_remedy_giving_up_the_rows_from_the_damage_on(plant, folder, segment, kept):
    paths = add_segments(plant, folder)
    plant.stop_actor("stream/Ticks")
    flip(path := paths[segment], row_spans(path)[1][1] - 1)
    with pytest.raises(tickplant.Error, match=str(path)) as raised:
        plant.start_actor("stream/Ticks")
        plant.read("Ticks")
    with stopped(plant, "stream/Ticks"):
        os.truncate(path, int(re.search(r"at byte (\d+)", str(raised.value))[1]) + 1)
        for later in [*folder.glob("*.log"), *folder.glob("*.index")]:
            if later.stem >= path.stem and later != path:
                later.unlink()
    plant.publish("Ticks", [(99,)])
    assert numbers(plant.read("Ticks")) == in_table(plant) == [*kept, 99]
    assert [each["row"] for each in plant.incidents("Ticks")] == [len(kept)]


def test_remedy_giving_up_a_newest_segment_that_is_missing(plant, folder):
    *_, previous, newest = add_segments(plant, folder)
    plant.stop_actor("stream/Ticks")
    newest.unlink()
    with pytest.raises(tickplant.Error, match=f"{newest} is missing"):
        plant.start_actor("stream/Ticks")
    previous.with_suffix(".index").unlink()
    os.truncate(previous, previous.stat().st_size + 1)
    plant.start_actor("stream/Ticks")
    plant.publish("Ticks", [(99,)])
    assert numbers(plant.read("Ticks")) == in_table(plant) == [0, 1, 2, 3, 4, 99]
    assert [each["row"] for each in plant.incidents("Ticks")] == [5]


def test_the_log_of_another_stream_is_refused(plant, folder):
    plant.create_stream("Other", "n long")
    plant.stop_actor("stream/Ticks")
    shutil.copytree(folder_of(plant, "Other"), folder, dirs_exist_ok=True)
    with pytest.raises(tickplant.Error, match="holds the log of another stream"):
        plant.start_actor("stream/Ticks")


def test_remedy_giving_up_the_rows_up_to_the_damage(plant, folder):
    paths = add_segments(plant, folder)
    plant.stop_actor("stream/Ticks")
    paths[0].unlink()
    with pytest.raises(tickplant.Error, match=f"{paths[0]} is missing"):
        plant.start_actor("stream/Ticks")
    next(folder.glob("*.first")).unlink()
    plant.start_actor("stream/Ticks")
    plant.restart_actor("table/Ticks")
    assert numbers(plant.read("Ticks")) == in_table(plant) == [3, 4, 5, 6]
    assert "rows before 3 are gone" in cli("tail", "Ticks", "--incidents", url=plant.url).stdout


def test_without_fsync_a_kill_loses_nothing_but_is_recorded(plant):
    plant.create_stream("Fast", "n long", fsync=False)
    plant.restart_actor("stream/Fast")
    with plant.follow("Fast") as follow:
        plant.publish("Fast", numbered(3))
        assert len(plant.incidents("Fast")) == 0
        kill_and_await_successor(plant, "stream/Fast")
        plant.publish("Fast", numbered(3, 5))
        assert take(follow, 5) == [0, 1, 2, 3, 4]
    assert [(each["row"], "fsync off" in each["what"]) for each in plant.incidents("Fast")] == [(3, True)]
    wait_for(lambda: "did not stop cleanly" in (status_of(plant, "stream/Fast")["error"] or ""))
