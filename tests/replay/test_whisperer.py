"""Each rule of Whisperer's description of replay, and its boundaries."""

import pytest

from tests.replay.rig import everything, fill, make_feed, numbered, subscribed, take, until_done

USERS = (f"user {n}" for n in range(1000))


class Desk:
    """A user that no other test has, on a feed that they share."""

    def __init__(self, plant):
        self.plant, self.user = plant, next(USERS)

    def fill(self, numbers):
        fill(self.plant, numbers, self.user)

    def subscribed(self):
        return subscribed(self.plant, self.user)

    def assert_nothing_more(self, session):
        """The next thing to come is a live message that is written now."""
        self.fill([-1])
        [event] = take(session, 1)
        assert (event.kind, event.row["n"], event.replayed) == ("message", -1, False)


@pytest.fixture
def desk(_module_plant):
    make_feed(_module_plant)
    return Desk(_module_plant)


def rejection(session):
    [event] = take(session, 1)
    assert (event.kind, event.feed, event.status) == ("replay_done", "X", "REJECTED")
    return event.reason


def test_a_sequence_begins_at_0_and_rises_by_one_with_each_message(desk):
    with desk.subscribed() as session:
        desk.fill([10, 11])
        desk.fill([12])
        events = take(session, 3)
    assert numbered(events) == [(0, 10), (1, 11), (2, 12)]
    assert [(each.kind, each.feed, each.replayed) for each in events] == [("message", "X", False)] * 3
    assert events[0].row == {"account": desk.user, "n": 10}


def test_each_user_has_a_sequence_and_gets_no_message_of_another(desk):
    other = Desk(desk.plant)
    with desk.subscribed() as session:
        desk.plant.publish("Fills", [(other.user, 1), (desk.user, 2), (other.user, 3), (desk.user.upper(), 4)])
        assert numbered(take(session, 1)) == [(0, 2)]
        desk.assert_nothing_more(session)
    assert numbered(everything(desk.plant, other.user)) == [(0, 1), (1, 3)]


def test_each_feed_has_a_sequence_and_a_replay_of_its_own(desk):
    desk.plant.create_stream("Orders", "who string, n long")
    desk.plant.create_feed("Y", stream="Orders", user="who")
    desk.fill([1, 2, 3])
    desk.plant.publish("Orders", [(desk.user, 4)])
    with desk.subscribed() as session:
        session.subscribe("Y")
        assert (session.get_sequence_id("X"), session.get_sequence_id("Y")) == (2, 0)
        session.replay("X", 1, -1)
        session.replay("Y", 0, -1)
        events = take(session, 6)
    said = {feed: [each.status or each.sequence for each in events if each.feed == feed] for feed in "XY"}
    assert said == {"X": [1, 2, "DONE"], "Y": ["enabled", 0, "DONE"]}


def test_the_sequence_persists_through_a_disconnect_and_rises_meanwhile(desk):
    with desk.subscribed():
        desk.fill([1])
    desk.fill([2, 3])
    with desk.subscribed() as session:
        desk.fill([4])
        assert numbered(take(session, 1)) == [(3, 4)]


def test_subscribing_gives_one_event_with_the_status_enabled(desk):
    with desk.plant.replay_session(desk.user) as session:
        session.subscribe("X")
        session.subscribe("X")
        [event] = take(session, 1)
        assert (event.kind, event.feed, event.status) == ("subscription", "X", "enabled")
        assert session.next(timeout=0) is None


def test_the_sequence_id_is_minus_2_when_not_subscribed(desk):
    desk.fill([1])
    with desk.plant.replay_session(desk.user) as session:
        assert session.get_sequence_id("X") == -2
        session.subscribe("X")
        assert session.get_sequence_id("X") == 0
        session.unsubscribe("X")
        assert session.get_sequence_id("X") == -2


def test_the_sequence_id_is_minus_1_when_there_are_no_messages(desk):
    Desk(desk.plant).fill([1])
    with desk.subscribed() as session:
        assert session.get_sequence_id("X") == -1


def test_the_sequence_id_is_the_last_number_of_all_that_was_acknowledged(desk):
    with desk.subscribed() as session:
        # More pages than its credit, none of which it takes.
        for n in range(100):
            desk.fill([n])
            assert session.get_sequence_id("X") == n
        assert numbered(take(session, 100)) == [(n, n) for n in range(100)]


def test_after_a_disconnect_a_replay_from_n_plus_1_gives_what_was_missed_and_one_replay_done(desk):
    with desk.subscribed() as session:
        desk.fill([10, 11])
        n = take(session, 2)[-1].sequence
    desk.fill([12, 13])
    with desk.subscribed() as session:
        session.replay("X", n + 1, -1)
        events, done = until_done(session)
        assert numbered(events) == [(2, 12), (3, 13)] and all(each.replayed for each in events)
        assert (done.feed, done.status, done.reason) == ("X", "DONE", None)
        desk.assert_nothing_more(session)


def test_a_replay_may_be_asked_for_at_any_time(desk):
    with desk.subscribed() as session:
        desk.fill([0, 1, 2])
        take(session, 3)
        for start in (1, 0, 2):
            session.replay("X", start, -1)
            assert numbered(until_done(session)[0]) == [(n, n) for n in range(start, 3)]


def test_a_replay_is_rejected_when_not_subscribed(desk):
    desk.fill([1])
    with desk.plant.replay_session(desk.user) as session:
        session.replay("X", 0, -1)
        assert "not subscribed" in rejection(session)
        assert session.next(timeout=0) is None


@pytest.mark.parametrize("end", [0, 1, 5, -2])
def test_a_replay_of_a_fixed_interval_is_rejected(desk, end):
    desk.fill([0, 1])
    with desk.subscribed() as session:
        session.replay("X", 0, end)
        assert "fixed interval" in rejection(session)
        desk.assert_nothing_more(session)


def test_a_replay_is_rejected_in_replay_mode_and_the_first_goes_on(desk):
    desk.fill([0, 1, 2])
    with desk.subscribed() as session:
        session.replay("X", 0, -1)
        take(session, 1)
        session.replay("X", 0, -1)
        assert "under way" in rejection(session)
        events, done = until_done(session)
        assert (numbered(events), done.status) == ([(1, 1), (2, 2)], "DONE")
        desk.assert_nothing_more(session)


def test_a_replay_of_1000_messages_is_done(desk):
    desk.fill(range(1001))
    with desk.subscribed() as session:
        session.replay("X", 1, -1)
        events, done = until_done(session)
    assert (numbered(events), done.status) == ([(n, n) for n in range(1, 1001)], "DONE")


def test_a_replay_of_1001_messages_is_rejected(desk):
    with desk.subscribed() as session:
        desk.fill(range(1001))
        take(session, 1)
        session.replay("X", 0, -1)
        assert "1,001 messages, and a replay holds at most 1,000" in rejection(session)
        live = take(session, 1000)
    assert numbered(live) == [(n, n) for n in range(1, 1001)] and not any(each.replayed for each in live)


def test_the_limit_is_a_setting(desk):
    desk.plant.create_feed("Small", stream="Fills", user="account", replay_limit=2)
    desk.fill([0, 1, 2])
    with desk.plant.replay_session(desk.user) as session:
        session.subscribe("Small")
        for start, status in ((0, "REJECTED"), (1, "DONE")):
            session.replay("Small", start, -1)
            assert until_done(session)[1].status == status


@pytest.mark.parametrize("count", [0, 3])
def test_a_start_just_past_the_last_message_is_done_with_nothing(desk, count):
    desk.fill(range(count))
    with desk.subscribed() as session:
        session.replay("X", count, -1)
        events, done = until_done(session)
        assert (events, done.status) == ([], "DONE")
        desk.assert_nothing_more(session)


@pytest.mark.parametrize(("start", "reason"), [(-1, "negative"), (4, "its last is 2"), (10**30, "beyond")])
def test_a_start_that_is_negative_or_further_on_is_rejected(desk, start, reason):
    desk.fill([0, 1, 2])
    with desk.subscribed() as session:
        session.replay("X", start, -1)
        assert reason in rejection(session)
        desk.assert_nothing_more(session)


def test_live_messages_wait_until_the_replay_has_ended(desk):
    desk.fill([0, 1])
    with desk.subscribed() as session:
        desk.fill([2])
        assert session.get_sequence_id("X") == 2
        session.replay("X", 0, -1)
        desk.fill([3])
        said = [each.status or (each.sequence, each.replayed) for each in take(session, 5)]
    assert said == [(0, True), (1, True), (2, True), "DONE", (3, False)]


def test_a_replay_does_not_pass_over_live_messages_that_were_not_taken(desk):
    with desk.subscribed() as session:
        desk.fill([0, 1, 2])
        session.replay("X", 2, -1)
        said = [each.status or (each.sequence, each.replayed) for each in take(session, 4)]
    assert said == [(0, False), (1, False), (2, True), "DONE"]
