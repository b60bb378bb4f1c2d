"""The weekly reset, and going on from a position across it."""

import time
from itertools import pairwise

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickplant
from tests.helpers import kill_and_await_successor, wait_for
from tests.replay import rig
from tests.replay.rig import DAY, WEEK, everything, fill, numbered, subscribed, take, until_done
from tickplant.actors.replay.numbering import Numbering
from tickplant.project.feeds import FeedSpec, Reset
from tickplant.tuples.times import parse_timestamp as at


def numbering(reset="Saturday 17:00", tz="America/New_York"):
    return Numbering("feed", "stream", "account", [(0, reset, tz)])


def test_the_default_reset_is_saturday_at_17_in_new_york():
    spec = FeedSpec("Fills", "account")
    week_of, reset = numbering(spec.reset, spec.tz).week_of, at("2024-01-13T22:00Z")
    assert [week_of(each) for each in (reset - 1, reset, reset + WEEK - 1)] == [reset - WEEK, reset, reset]


@pytest.mark.parametrize(
    ("reset", "began", "ends"),
    [
        ("Saturday 17:00", "2024-03-09T22:00Z", "2024-03-16T21:00Z"),
        ("Saturday 17:00", "2024-11-02T21:00Z", "2024-11-09T22:00Z"),
        # The clocks skip the first of these, and show the second twice.
        ("Sunday 02:30", "2024-03-10T07:30Z", "2024-03-17T06:30Z"),
        ("Sunday 01:30", "2024-11-03T05:30Z", "2024-11-10T06:30Z"),
    ],
)
def test_a_reset_keeps_its_wall_time_across_a_clock_change(reset, began, ends):
    began, ends = at(began), at(ends)
    weeks = [numbering(reset).week_of(each) for each in (began, began + 3600 * 10**9, ends - 1, ends)]
    assert weeks == [began, began, began, ends] and numbering(reset).week_of(began - 1) < began - 6 * DAY


@pytest.mark.parametrize("tz", ["America/New_York", "Europe/London", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_two_years_of_resets_agree_with_duckdb(tz):
    query = """SELECT epoch_ns(timezone($1, day)) FROM generate_series(
               TIMESTAMP '2023-01-07 17:00', TIMESTAMP '2025-01-01', INTERVAL 7 DAY) AS days(day)"""
    resets = [each for (each,) in duckdb.execute(query, [tz]).fetchall()]
    week_of = numbering(tz=tz).week_of
    assert [(week_of(each - 1), week_of(each)) for each in resets[1:]] == list(pairwise(resets))


@pytest.mark.parametrize("text", ["Saturday 07:00", "sat 7:00", " SATURDAY,  07:00:00 "])
def test_a_reset_may_be_spelt_in_several_ways(text):
    assert str(Reset(text, "UTC")) == "Saturday 07:00"


SCHEDULES = st.tuples(
    st.sampled_from(["Saturday 17:00", "Sunday 02:30", "Friday 22:00"]), st.sampled_from(["UTC", "EST5EDT"])
)


@given(st.lists(st.tuples(st.integers(1, 10 * DAY), st.none() | SCHEDULES), max_size=20))
def test_an_edit_of_the_schedule_changes_the_week_of_no_earlier_time(steps):
    weeks, now, seen = numbering(), at("2024-03-01"), {}
    for passed, schedule in steps:
        now += passed
        if schedule is not None:
            weeks.reschedule(*schedule, now)
        seen[now] = weeks.week_of(now)
    again = Numbering(*weeks.to_wire())
    assert all(again.week_of(moment) == week == again.week_of(week) <= moment for moment, week in seen.items())
    assert list(seen.values()) == sorted(seen.values())


def test_commit_times_decide_the_weeks_of_what_was_written_while_the_feed_was_down(plant):
    """Over the weekend on which New York's clocks went forward."""
    first, second = at("2024-03-09T22:00Z"), at("2024-03-16T21:00Z")
    times = [first - 1, first, second - 1, second, second + 1]
    rig.make_feed_with_history(plant, [(each, [("alice", n)]) for n, each in enumerate(times)], keep_weeks=5200)
    events = everything(plant)
    assert [(each.week, each.sequence) for each in events] == [
        (first - WEEK, 0),
        (first, 0),
        (first, 1),
        (second, 0),
        (second, 1),
    ]
    assert [each.committed for each in events] == times
    for index, event in enumerate(events):
        assert everything(plant, position=event.position) == events[index + 1 :]
        assert everything(plant, position=(event.week, event.sequence)) == events[index + 1 :]
    with subscribed(plant) as session:
        assert session.get_sequence_id("X") == -1
        session.replay("X", 1, -1)
        assert "it has none" in until_done(session)[1].reason
        session.replay("X", 1, -1, week=first)
        assert until_done(session)[0] == events[2:]
        session.replay("X", 0, -1, week=first + 1)
        assert "no week of this feed began" in until_done(session)[1].reason


def test_one_call_resumes_over_many_messages_and_a_reset_and_runs_on_into_live_ones(plant):
    reset = rig.whole_second_from_now(-3600)
    records = [(reset + n - 15, [("alice", 100 * n + each) for each in range(100)]) for n in range(30)]
    rig.make_feed_with_history(plant, records, **rig.reset_at(reset))
    with plant.replay_session("alice") as session:
        session.resume("X", (reset - WEEK, 49))
        fill(plant, [3000])
        events, done = until_done(session)
        assert numbered(events) == [(n % 1500, n) for n in range(50, 3000)] and done.status == "DONE"
        assert [(each.week, each.sequence, each.replayed) for each in take(session, 1)] == [(reset, 1500, False)]
        # The limit counts the messages of both weeks.
        session.replay("X", 1499, -1, week=reset - WEEK)
        assert "1,502 messages" in until_done(session)[1].reason


def test_the_week_turns_with_no_traffic_and_an_edit_of_the_reset_renumbers_nothing(plant):
    rig.make_feed(plant)
    with subscribed(plant) as session:
        fill(plant, [0, 1])
        old = take(session, 2)
        reset = rig.whole_second_from_now(1)
        plant.create_feed("X", "Fills", "account", replace=True, **rig.reset_at(reset))
        if session.get_sequence_id("X") != 1:
            assert time.time_ns() >= reset
        # A machine so slow that the edit took effect after the reset has a week to wait.
        while time.time_ns() >= reset and session.get_sequence_id("X") == 1:
            reset += 5 * 10**9
            plant.create_feed("X", "Fills", "account", replace=True, **rig.reset_at(reset))
        wait_for(lambda: session.get_sequence_id("X") == -1)
        assert time.time_ns() >= reset
        fill(plant, [2])
        [new] = take(session, 1)
    assert (new.week, new.sequence) == (reset, 0)
    expected = [(each.week, each.sequence) for each in [*old, new]]
    kill_and_await_successor(plant, "feed/X")
    rig.lose_store(plant)
    assert [(each.week, each.sequence) for each in everything(plant)] == expected


def test_old_weeks_go_and_a_position_is_refused_only_if_it_has_missed_some(plant):
    week = rig.whole_second_from_now(-3600)
    records = [(week - 2 * WEEK, [("alice", 0), ("alice", 1)]), (week - WEEK, [("alice", 2)]), (week, [("alice", 3)])]
    rig.make_feed_with_history(plant, records, **rig.reset_at(week))
    events = everything(plant)
    plant.create_feed("X", "Fills", "account", replace=True, keep_weeks=1, **rig.reset_at(week))

    def has_purged():
        try:
            return everything(plant) == events[2:]
        except tickplant.PositionError:  # It purged them while they were on their way.
            return False

    wait_for(has_purged)
    assert everything(plant, position=events[1].position) == events[2:]
    with pytest.raises(tickplant.PositionError, match=r"messages up to 1 of the week of .* are older than the feed"):
        everything(plant, position=events[0].position)
