import random
from collections import deque
from dataclasses import replace

import pytest

from tickplant.actors.fix import ordering
from tickplant.actors.fix.message import Message, encode
from tickplant.actors.fix.session import Session, Terms

OURS = Terms("US", "THEM", 10, "ann", "s3cret")
THEIRS = replace(OURS, sender="THEM", target="US")


class End:
    def __init__(self, terms=OURS, **options):
        self.wire, self.events, self.garbled, self.reason, self.logons = deque(), [], [], None, 0
        self.session = Session(terms, self, **options)
        self.session.start(0)

    def transmit(self, data):
        self.wire.append(data)

    def on_logon(self):
        self.logons += 1

    def on_message(self, message):
        self.events.append(message.number(34))

    def on_garbled(self, text, reason):
        self.garbled.append((text, reason))

    def on_gap(self, first, last, reason):
        self.events.append((first, last))

    def on_end(self, reason):
        assert self.reason is None
        self.reason = reason

    def hear(self, kind, number, *fields, now=0, sender="THEM"):
        self.session.receive(encode("FIX.4.4", [(35, kind), (49, sender), (56, "US"), (34, number), *fields]), now)

    def said(self, *tags):
        messages = [Message(self.wire.popleft()) for _ in range(len(self.wire))]
        return [" ".join(filter(None, map(each.get, (35, *tags)))) for each in messages]

    def tell(self, other):
        while self.wire:
            other.session.receive(self.wire.popleft(), 0)


@pytest.fixture
def end():
    end = End()
    assert end.said(34, 108, 141, 553, 554) == ["A 1 10 Y ann s3cret"]
    end.hear("A", 1, (141, "Y"))
    assert (end.logons, end.said()) == (1, [])
    return end


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"password": "guess"}, "wrong user name or password"),
        ({"user": None}, "wrong user"),
        ({"sender": "X"}, "tag 49"),
    ],
)
def test_a_refused_logon_says_why(change, reason):
    ours, theirs = End(replace(OURS, **change)), End(THEIRS, is_acceptor=True)
    ours.tell(theirs)
    theirs.tell(ours)
    assert ours.reason.startswith(f"the logon was refused: {reason}")
    assert ours.logons == theirs.logons == 0


def test_a_quoted_password_is_masked():
    end = End()
    end.session.receive(b"8=FIX.4.4\x019=5\x01554s3cret\x0110=000\x01", 0)
    end.hear("5", 1, (58, "s3cret is wrong"))
    assert (end.reason, "s3cret" in str(end.garbled)) == ("the logon was refused: *** is wrong", False)


def test_a_logon_must_be_answered():
    end = End()
    end.session.tick(9)
    assert end.reason is None
    end.session.tick(10)
    assert "no Logon" in end.reason


def test_a_logout_is_answered():
    ours, theirs = End(), End(replace(THEIRS, target=""), is_acceptor=True, next_in=9, next_out=9)
    ours.tell(theirs)
    theirs.tell(ours)
    ours.session.log_out(0, "bye")
    ours.tell(theirs)
    theirs.tell(ours)
    assert (ours.reason, theirs.reason) == ("logged out", "the other end logged out: bye")


def test_silence_brings_a_heartbeat_then_a_test_and_then_the_end(end):
    said = {}
    for now in range(30):
        end.session.tick(now)
        said |= {now: " ".join(end.said())} if end.wire else {}
    assert said == {10: "0", 12: "1", 22: "0", 24: "5"}
    assert "TestRequest had no answer" in end.reason


def test_a_test_request_is_answered_even_behind_a_gap(end):
    end.hear("1", 3, (112, "ping"))
    assert end.said(112, 7, 16) == ["0 ping", "2 2 2"]


def test_what_follows_a_gap_waits_for_the_resend(end):
    for number in (2, 5, 6, 8):
        end.hear("X", number)
    assert (end.events, end.said(7, 16)) == ([2], ["2 3 4"])
    for number in (3, 3, 4, 5):
        end.hear("X", number, (43, "Y"))
    assert (end.events, end.said(7, 16)) == ([2, 3, 4, 5, 6], ["2 7 7"])


@pytest.mark.parametrize(("following", "events"), [(4, [(2, 3), 4]), (7, [(2, 3), 4, (5, 5), 6]), (3, [(2, 2)])])
@pytest.mark.parametrize("fill", ["Y", None])
def test_a_gap_fill_or_a_reset_is_a_loss_but_spares_what_came(end, following, events, fill):
    end.hear("X", 4)
    end.hear("X", 6)
    end.hear("4", 2 if fill else 1, (123, fill), (36, following))
    assert (end.events, end.reason) == (events, None)


def test_what_is_never_resent_is_given_up(end):
    end.hear("X", 4)
    for now in range(7):
        end.session.tick(now)
    assert (end.events, end.said(7, 16)) == ([(2, 3), 4], ["2 2 3"] * 2)


@pytest.mark.parametrize("limit", [("MAX_HELD", 2), ("MAX_HELD_BYTES", 150)], ids=["messages", "bytes"])
def test_only_so_much_is_held(end, monkeypatch, limit):
    monkeypatch.setattr(ordering, *limit)
    for number in (10**17, 10**17 + 1, 10**17 + 2):
        assert end.events == []
        end.hear("X", number)
    assert end.events == [(2, 10**17 - 1), 10**17, 10**17 + 1, 10**17 + 2]


def test_what_is_held_is_delivered_when_the_session_ends(end):
    end.hear("X", 3)
    end.hear("5", 5)
    assert end.events == [(2, 2), 3, (4, 4)]


def test_a_number_that_is_too_low_ends_the_session(end):
    end.hear("X", 1)
    assert (end.events, end.said(58)) == ([], ["5 MsgSeqNum too low, expecting 2 but received 1"])


@pytest.mark.parametrize(("last", "count"), [(0, 3), (2, 2), (999999, 3)])
def test_a_resend_request_gets_the_requests_again_and_gap_fills_for_the_rest(end, last, count):
    end.session.send("V", [(262, "a")], 0)
    end.session.tick(10)
    end.said()
    end.hear("2", 2, (7, 1), (16, last))
    end.session.send("V", [], 10)
    assert end.said(34, 43, 123, 36, 262) == [*["4 1 Y Y 2", "V 2 Y a", "4 3 Y Y 4"][:count], "V 4"]


def test_an_acceptor_fills_the_gap_and_resends_no_prices():
    ours, theirs = End(), End(THEIRS, is_acceptor=True)
    ours.tell(theirs)
    for _ in range(3):
        theirs.session.send("W", [], 0)
    del theirs.wire[1], theirs.wire[1]
    theirs.tell(ours)
    ours.tell(theirs)
    theirs.tell(ours)
    assert ours.events == [(2, 3), 4]


@pytest.mark.parametrize(
    ("kind", "fields", "reject"),
    [
        ("2", [(16, 0)], "3 2 7 1"),
        ("2", [(7, 50), (16, 0)], "3 2 7 5"),
        ("4", [(123, "Y"), (36, 2)], "3 2 36 5"),
        ("X", [(58, b"a\x01b")], "3 2 0"),
    ],
)
def test_an_invalid_message_is_rejected_and_counted(end, kind, fields, reject):
    end.hear(kind, 2, *fields)
    end.hear("X", 3)
    assert (end.said(45, 371, 373), end.events, len(end.garbled)) == ([reject], [3], 1)


def test_a_stranger_is_rejected_and_logged_out(end):
    end.hear("X", 2, sender="OTHER")
    assert (end.said(373), end.events) == (["3 9", "5"], [])


def test_the_numbers_may_be_reset_in_mid_session(end):
    end.hear("X", 2)
    end.hear("A", 1, (141, "Y"))
    end.hear("X", 2)
    assert (end.said(34, 141), end.events, end.logons) == (["A 1 Y"], [2, 2], 1)


def test_without_a_reset_the_numbers_carry_on():
    end = End(replace(OURS, reset=False), next_in=5, next_out=9)
    end.hear("A", 7)
    assert (end.said(34, 141, 7, 16), end.logons) == (["A 9", "2 10 5 6"], 1)


@pytest.mark.parametrize("seed", range(60))
def test_over_a_lossy_link_each_message_is_delivered_or_reported_once_and_in_order(seed):
    rng = random.Random(seed)
    ends = End(), End(THEIRS, is_acceptor=True)
    ends[0].tell(ends[1])
    ends[1].tell(ends[0])
    sent, intact, loss = ([], []), (set(), set()), rng.choice([0, 0.02, 0.1, 0.3])
    for step in range(800):
        now, is_stormy = step / 4, step < 300
        for side, end in enumerate(ends):
            end.session.tick(now)
            if is_stormy and rng.random() < 0.7:
                sent[side].append(end.session.send("X", [(58, step)], now))
            while end.wire and rng.random() < 0.8:
                data = end.wire.popleft()
                if is_stormy and rng.random() < loss:
                    at = rng.randrange(len(data) - 1)
                    data = rng.choice([b"", data[:at], data[:at] + b"~" + data[at + 1 :]])
                elif (message := Message(data)).type == "X":
                    intact[side].add(message.number(34))
                cut = rng.randrange(len(data) + 1)
                ends[1 - side].session.receive(data[:cut], now)
                ends[1 - side].session.receive(data[cut:], now)
    for side, end in enumerate(reversed(ends)):
        assert end.reason is None
        assert [each for each in end.events if isinstance(each, int)] == sorted(intact[side])
        spans = [(each, each) if isinstance(each, int) else each for each in end.events]
        told = [number for first, last in spans for number in range(first, last + 1)]
        assert told == sorted(set(told))
        assert set(sent[side]) <= set(told)
        assert loss or told == sent[side]
