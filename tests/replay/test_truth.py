"""A message keeps its week and sequence whatever befalls the feed or its stream, or else the feed refuses."""

import shutil
import sqlite3
import time
from contextlib import closing, suppress

import pytest

import tickplant
from tests.helpers import kill_and_await_successor, status_of, wait_for, wait_for_state
from tests.replay import rig
from tests.replay.rig import WEEK, everything, fill, make_feed, numbered, stopped, subscribed, take


def test_a_replay_and_a_subscription_outlive_the_feed_and_its_stream(plant):
    make_feed(plant, "account string, n long, pad string")
    # More than a session's credit, so that the replay is still under way.
    plant.publish("Fills", [("alice", n, f"{n:10000}") for n in range(1000)])
    with subscribed(plant) as session:
        session.replay("X", 0, -1)
        events = take(session, 10)
        for n, actor in enumerate(["feed/X", "stream/Fills"], 1000):
            kill_and_await_successor(plant, actor)
            fill(plant, [n])
        assert session.get_sequence_id("X") == 1001
        events += take(session, 993)
    said = [each.status or (each.sequence, each.row["n"], each.replayed) for each in events]
    assert said == [*((n, n, True) for n in range(1000)), "DONE", (1000, 1000, False), (1001, 1001, False)]


def test_a_store_that_is_lost_or_damaged_is_made_again(plant):
    make_feed(plant, "account string, n long, note string")
    plant.publish("Fills", [("alice", 0, "price 1.25"), ("bob", 1, ""), ("alice", 2, "")])
    events, file = everything(plant), rig.store_folder(plant) / "messages.sqlite"
    rig.lose_store(plant)
    assert everything(plant) == events
    for sound, damaged in ((b"1.25", b"7.25"), (b"checksum", b"checksun"), (b"SQLite format", b"")):
        with stopped(plant, "feed/X"):
            file.write_bytes((content := file.read_bytes()).replace(sound, damaged))
            assert file.read_bytes() != content
        assert everything(plant) == events
    assert everything(plant, position=events[0].position) == events[1:]


def test_either_copy_of_the_numbering_is_enough_and_a_later_format_is_refused(plant):
    make_feed(plant, reset="Monday 09:00")
    fill(plant, [0])
    events, [file] = everything(plant), rig.stream_folder(plant).glob("*.feed")
    plant.create_feed("X", "Fills", "account", replace=True, reset="Tuesday 09:00")
    with stopped(plant, "feed/X"):
        file.write_bytes(file.read_bytes()[:20])
    rig.lose_store(plant)
    assert everything(plant) == events
    store = rig.store_folder(plant) / "messages.sqlite"
    plant.stop_actor("feed/X")
    with closing(sqlite3.connect(store)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(tickplant.UnavailableError, match="needs a newer tickplant"):
        plant.start_actor("feed/X")


def test_a_truncation_takes_back_no_number_but_one_before_the_feed_was_made_counts(plant):
    plant.create_stream("Fills", "account string, n timestamp", time="n")
    fill(plant, [1, 2])
    plant.truncate("Fills", 2)
    plant.create_feed("X", "Fills", "account")
    fill(plant, [3, 4])
    assert numbered(everything(plant)) == [(0, 1), (1, 3), (2, 4)]
    with stopped(plant, "feed/X"):
        fill(plant, [5])
        plant.truncate("Fills", 1)
    fill(plant, [6])
    events = everything(plant)
    assert numbered(events) == [(0, 1), (1, 3), (2, 4), (3, 5), (4, 6)]
    rig.lose_store(plant)
    assert everything(plant) == events


def test_a_message_keeps_the_fields_that_it_was_written_with(plant):
    make_feed(plant, "account int, n long")
    with subscribed(plant, 7) as session:
        fill(plant, [0], 7)
        with pytest.raises(tickplant.DefinitionError, match="feed/X would not fit"):
            plant.alter_stream("Fills", widen=["account double"])
        plant.alter_stream("Fills", add=["venue string"], widen=["account long"])
        plant.publish("Fills", [(1 << 40, 1, "A"), (7, 2, "B")])
        rows = [each.row for each in take(session, 2)]
    assert rows == [{"account": 7, "n": 0}, {"account": 7, "n": 2, "venue": "B"}]
    rig.lose_store(plant)
    assert [each.row for each in everything(plant, "7")] == rows


def outrun_retention(plant):
    """Writes until the rows that there are now have gone."""
    end = plant.status()[0]["position"]
    for n in range(6):
        plant.publish("Fills", [("bob", n, "x" * 40_000)])
    wait_for(lambda: plant.read("Fills", details=True).to_dicts()[0]["_row"] > end)


def test_messages_outlast_retention_but_a_week_that_cannot_be_counted_is_refused(plant):
    make_feed(plant, "account string, n long, pad string", {"retain_bytes": 64 << 10})
    fill(plant, [0, 1])
    outrun_retention(plant)
    kill_and_await_successor(plant, "feed/X")
    fill(plant, [2])
    assert numbered(everything(plant)) == [(0, 0), (1, 1), (2, 2)]
    with subscribed(plant) as session:
        with stopped(plant, "feed/X"):
            fill(plant, [3])
            outrun_retention(plant)
        with pytest.raises(tickplant.PositionError, match="this week's messages cannot be numbered"):
            session.next(timeout=30)
    wait_for(lambda: "cannot be numbered" in (status_of(plant, "feed/X")["error"] or ""))


def test_with_its_store_lost_after_retention_a_feed_numbers_the_weeks_that_are_whole(plant):
    week = rig.whole_second_from_now(-3600)
    times = [week - WEEK, week - WEEK + 1, week, week + 1]
    rig.make_feed_with_history(plant, [(each, [("alice", n)]) for n, each in enumerate(times)], **rig.reset_at(week))
    events, folder, store = everything(plant), rig.stream_folder(plant), rig.store_folder(plant)
    with stopped(plant, "feed/X", "stream/Fills"):
        shutil.rmtree(store)
        log = rig.Log(folder, time.time_ns())
        log.trim(1, [], time.time_ns())
        assert log.start.row == 1
        log.close(time.time_ns())
    assert everything(plant) == events[2:]
    assert everything(plant, position=events[2].position) == events[3:]
    with pytest.raises(tickplant.PositionError, match="messages after that position may be missing"):
        everything(plant, position=events[0].position)


def test_a_feed_whose_stream_was_restored_stops_and_a_position_from_the_lost_history_is_refused(plant, tmp_path):
    make_feed(plant)
    folder, store = rig.stream_folder(plant), rig.store_folder(plant)
    fill(plant, [0])
    with stopped(plant, "stream/Fills"):
        shutil.copytree(folder, tmp_path / "copy")
    with subscribed(plant) as session:
        fill(plant, [1])
        [lost] = take(session, 1)
        with stopped(plant, "stream/Fills"):
            shutil.rmtree(folder)
            shutil.copytree(tmp_path / "copy", folder)
        fill(plant, [2, 3])
        with pytest.raises(tickplant.UnavailableError, match="it was restored, cut short or recreated"):
            session.next(timeout=30)
    # As if the whole data folder had been restored, which the feed cannot see.
    shutil.rmtree(store)
    plant.start_actor("feed/X")
    assert numbered(everything(plant)) == [(0, 0), (1, 2), (2, 3)]
    with pytest.raises(tickplant.PositionError, match="may have been restored"):
        everything(plant, position=lost.position)


def test_a_position_fits_one_user_of_one_feed(plant):
    make_feed(plant)
    plant.publish("Fills", [("alice", 0), ("bob", 1), ("alice", 2), ("bob", 3)])
    position, store = everything(plant)[0].position, rig.store_folder(plant)
    with pytest.raises(tickplant.PositionError, match="another user's"):
        everything(plant, "bob", position)
    with pytest.raises(tickplant.DefinitionError, match="feed/X needs Fills"):
        plant.drop("Fills")
    with subscribed(plant) as session:
        plant.drop("X")
        with pytest.raises(tickplant.NotFoundError):
            session.next(timeout=30)
        assert session.get_sequence_id("X") == -2 and not store.exists()
    make_feed(plant)
    with pytest.raises(tickplant.PositionError, match="created again"):
        everything(plant, position=position)


def test_a_projects_feed_its_logins_and_edits_that_would_renumber_it(tmp_path):
    def write(fields="account string, desk string, n long", user="account"):
        (tmp_path / "tickplant.conf").write_text(f"""
            streams.Fills {{ fields = "{fields}" }}
            feeds.X {{ stream = Fills, user = {user}, reset = "fri 22:00", tz = UTC, replay-limit = "5" }}
            users.alice {{ password = secret }}
            users.bob {{ token = "0123456789abcdef" }}""")

    def failure():
        with suppress(tickplant.UnavailableError):
            plant.reload(discard="Fills")
        return wait_for_state(plant, "feed/X", "failed")["error"]

    write("account long, n long")
    with tickplant.start(tmp_path, data=tmp_path / "data", log_level="off") as plant:
        assert [(each["reset"], each["replay_limit"]) for each in plant.feeds()] == [("Friday 22:00", 5)]
        # A stream with no rows is simply made anew, and the feed has nothing to renumber.
        write()
        plant.reload()
        plant.publish("Fills", [("alice", "bob", 0), ("bob", "alice", 1)])
        with tickplant.connect(plant.url, user="alice", password="secret") as alice:
            assert numbered(everything(alice, "alice")) == [(0, 0)]
            with pytest.raises(tickplant.AccessError):
                everything(alice, "bob")
        write(user="desk")
        assert "the feed's user field was account" in failure()
        write()
        plant.reload()
        assert numbered(everything(plant, "bob")) == [(0, 1)]
        write("account string, n string")
        assert "recreated" in failure()
