"""Which rows are whose messages, bad input, slow sessions, asyncio and the commands."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from decimal import Decimal

import numpy as np
import psutil
import pytest

import tickplant
from tests.helpers import ROOT, cli, status_of, wait_for
from tests.replay.rig import everything, fill, make_feed, numbered, stopped, subscribed, take
from tests.test_docs import blocks


def test_a_row_has_the_values_that_reading_the_stream_gives(plant):
    fields = "account string, a decimal(4), b decimal(38, 9), c list(tuple(x decimal(2), y string)), d blob, e double"
    make_feed(plant, fields + ", f timestamp, g bool")
    wide = Decimal("12345678901234567890123456789.123456789")
    plant.publish("Fills", [("é", "1.0850", wide, [{"x": "2.50", "y": "'"}], b"\0", float("inf"), 2**62 + 1, True)])
    plant.publish("Fills", [{"account": "é"}])
    assert repr([each.row for each in everything(plant, "é")]) == repr(plant.read("Fills").to_dicts())


def test_each_class_that_has_the_user_field_gives_messages(plant):
    classes = {"Fill": "account string, price double", "Halt": "why string", "Done": "n long, account string"}
    make_feed(plant, None, {"classes": classes})
    for row in ({"_class": "Done", "account": "alice"}, {"_class": "Halt"}, {"_class": "Fill", "account": "alice"}):
        plant.publish("Fills", [row])
    assert [(each.sequence, each.row["_class"]) for each in everything(plant)] == [(0, "Done"), (1, "Fill")]


def test_on_a_keyed_stream_each_write_that_names_a_user_is_a_message(plant):
    plant.create_table("Fills", "account string, id long, n long", key="account, id")
    plant.create_feed("X", "Fills", "account")
    plant.publish("Fills", [("alice", 1, None)])
    plant.publish("Fills", [{"account": "alice", "id": 1}])
    plant.delete("Fills", [{"account": "alice", "id": 1}])
    key = {"account": "alice", "id": 1}
    assert [each.row for each in everything(plant)] == [key | {"n": None}, key, key | {"_deleted": True}]


def test_a_row_that_names_nobody_goes_to_nobody(plant):
    make_feed(plant, stream={"key": "n"})
    plant.publish("Fills", [("alice", 0), (None, 1), ("", 2), ("alice", 3)])
    plant.delete("Fills", [{"n": 0}])
    assert numbered(everything(plant)) == [(0, 0), (1, 3)] and everything(plant, "None") == []


def test_more_users_than_the_feed_counts_in_memory(plant):
    make_feed(plant, "account long, n long")
    users = range(50_001)
    plant.publish("Fills", {"account": [*users, 0, 50_000], "n": [*users, -1, -2]})
    assert numbered(everything(plant, 0)) == [(0, 0), (1, -1)]
    assert numbered(everything(plant, "50000")) == [(0, 50_000), (1, -2)]
    assert wait_for(lambda: (row := status_of(plant, "feed/X"))["lag"] == 0 and row)["position"] == 50_003


@pytest.mark.slow
def test_the_status_says_how_far_behind_it_is_and_that_its_stream_is_down(plant):
    make_feed(plant, "account long, n long")
    with stopped(plant, "stream/Fills"):
        wait_for(lambda: "cannot reach its stream" in (status_of(plant, "feed/X")["error"] or ""))
    with stopped(plant, "feed/X"):
        plant.publish("Fills", {"account": np.arange(1_000_000), "n": np.arange(1_000_000)})
    wait_for(lambda: (row := status_of(plant, "feed/X"))["lag"] and row["position"] + row["lag"] == 1_000_000)


def test_a_session_that_takes_nothing_is_sent_little_and_delays_no_one(plant):
    make_feed(plant, "account string, n long, pad string", {"fsync": False})
    feed = psutil.Process(status_of(plant, "feed/X")["pid"])
    with subscribed(plant) as frozen, subscribed(plant) as busy:
        for first in range(0, 6000, 100):
            plant.publish("Fills", [("alice", n, "x" * 10_000) for n in range(first, first + 100)])
            assert take(busy, 100)[-1].sequence == first + 99
            if first == 2000:
                before = feed.memory_info().rss
        assert feed.memory_info().rss - before < 15 << 20
        assert frozen.get_sequence_id("X") == 5999
        assert sum(len(body) for _, body in frozen._lines["X"].follower.items) < 10 << 20
        assert [each.sequence for each in take(frozen, 6000)] == list(range(6000))


def test_bad_definitions_and_requests_are_refused_with_the_cause(plant):
    make_feed(plant, "account string, n long, price double")
    for settings, cause in [
        ({"stream": "Fill"}, "did you mean 'Fills'"),
        ({"user": "acount"}, "did you mean 'account'"),
        ({"user": "price"}, "must be a string, an int or a long"),
        ({"user": "n", "replace": True}, "would renumber"),
        ({"reset": "Saturday 5:00 pm"}, "24-hour time"),
        ({"reset": "Saturday 24:00"}, "24-hour time"),
        ({"tz": "America/NewYork"}, "did you mean 'America/New_York'"),
        ({"replay_limit": 0}, "whole number from 1"),
        ({"replay_limit": 5}, "replace it"),
        ({"keep_week": 1}, "did you mean 'keep_weeks'"),
    ]:
        with pytest.raises(tickplant.Error, match=cause):
            plant.create_feed("X", **{"stream": "Fills", "user": "account"} | settings)
    for user in (None, "", 1.5):
        with pytest.raises(tickplant.DefinitionError, match="user"):
            plant.replay_session(user)
    with subscribed(plant) as session:
        with pytest.raises(tickplant.NotFoundError):
            session.subscribe("Y")
        with pytest.raises(tickplant.DefinitionError, match="start is a whole number"):
            session.replay("X", "1", -1)
        for position in ("f1.nonsense", 3, (1,), (1, -2), (5, 0), (2**62, -1), plant.read("Fills").position):
            with pytest.raises(tickplant.PositionError):
                session.resume("X", position)
        fill(plant, [0])
        assert numbered(take(session, 1)) == [(0, 0)]


def test_a_request_that_times_out_leaves_the_subscription_as_it_was(plant):
    make_feed(plant)
    with tickplant.connect(plant.url) as hasty, subscribed(hasty) as session:
        fill(plant, [0, 1])
        take(session, 1)
        session._timeout = 0.2
        with stopped(plant, "stream/Fills"):
            for request in (lambda: session.get_sequence_id("X"), lambda: session.replay("X", 0, -1)):
                with pytest.raises(tickplant.UnavailableError, match="feed/X"):
                    request()
        fill(plant, [2])
        assert numbered(take(session, 2)) == [(1, 1), (2, 2)]


def test_with_asyncio_one_task_makes_requests_while_another_takes_events(plant):
    async def run():
        async with await tickplant.connect_async(plant.url) as aplant:
            await aplant.create_stream("Fills", "account string, n long")
            await aplant.create_feed("X", "Fills", "account")
            session, events = await aplant.replay_session("alice"), asyncio.Queue()

            async def read():
                async for event in session:
                    events.put_nowait(event.status or event.sequence)

            reader = asyncio.create_task(read())
            await session.subscribe("X")
            await aplant.publish("Fills", [("alice", 0), ("alice", 1)])
            assert [await events.get() for _ in range(3)] == ["enabled", 0, 1]
            os.kill(pid := status_of(plant, "feed/X")["pid"], signal.SIGSTOP)
            try:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(session.replay("X", 1), 0.05)
            finally:
                os.kill(pid, signal.SIGCONT)
            assert await session.get_sequence_id("X") == 1
            assert [await events.get() for _ in range(2)] == [1, "DONE"]
            await session.close()
            await reader

    asyncio.run(run())


def test_the_commands(plant):
    plant.create_stream("Fills", "account string, n long")
    assert cli("feed", "X", "--stream", "Fills", "--user", "account", "--replay-limit", 2, url=plant.url).stderr == ""
    fill(plant, [10, 11, 12])
    first = cli("replay", "X", "--user", "alice", "--from", 1, "--format", "csv", url=plant.url)
    assert [line.partition(",")[2] for line in first.stdout.split()] == [
        "_sequence,account,n",
        "1,alice,11",
        "2,alice,12",
    ]
    fill(plant, [13])
    rest = cli("replay", "X", "--user", "alice", "--from", first.stderr.split()[-1], "--format", "jsonl", url=plant.url)
    assert (json.loads(rest.stdout)["_sequence"], rest.returncode) == (3, 0)
    refused = cli("replay", "X", "--user", "alice", "--from", 0, url=plant.url)
    assert (refused.returncode, refused.stdout) == (1, "") and "at most 2; give a position" in refused.stderr


def test_the_example_runs():
    printed = subprocess.check_output([sys.executable, ROOT / "examples" / "replay_fills.py"], text=True)
    assert printed.splitlines() == ["0 EURUSD 1.0851", "alice is away", "1 GBPUSD 1.2710", "2 EURUSD 1.0853"]


def test_the_manuals_code_runs(plant, capsys):
    exec("".join(blocks("docs/replay.md", "python")), {"plant": plant})
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["1", "0", "1"]


def test_check_reports_a_feeds_wrong_stream_once(tmp_path):
    (tmp_path / "tickplant.conf").write_text(
        'streams.Fills.fields = "who string"\nfeeds.X { stream = 7.5, user = who }'
    )
    said = cli("check", tmp_path)
    assert said.returncode == 1 and (said.stdout + said.stderr).count("X: ") == 1
