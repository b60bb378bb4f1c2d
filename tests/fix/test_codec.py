import random

import pytest
import simplefix

from tickplant.actors.fix.framing import MAX_MESSAGE, Framer, Garbled
from tickplant.actors.fix.message import Message, encode, format_timestamp, parse_timestamp, shown


def built(*fields):
    message = simplefix.FixMessage()
    for tag, value in [(8, "FIX.4.4"), *fields]:
        message.append_pair(tag, value)
    return message.encode()


def framed(data, sizes):
    framer, found, at = Framer(), [], 0
    while at < len(data):
        found += framer.feed(data[at : (at := at + sizes())])
    return found


GOOD = built((35, "0"), (34, 7))


def test_it_encodes_as_simplefix_does():
    fields = [(35, "B"), (148, "Zürich = 1"), (95, 3), (96, b"a\x01b"), (20001, 1.5)]
    assert encode("FIX.4.4", [*fields, (58, None)]) == built(*fields)


@pytest.mark.parametrize("value", ["", "EURUSD\x0155=GBPUSD"])
def test_a_value_cannot_become_two_fields(value):
    with pytest.raises(ValueError, match="tag 55"):
        encode("FIX.4.4", [(35, "V"), (55, value)])


@pytest.mark.parametrize("size", [1, 5, 10_000])
@pytest.mark.parametrize("data", [b"\x01270=9\x01", b"\x01\x01=", GOOD])
def test_raw_data_may_hold_anything(data, size):
    (message,) = framed(built((35, "n"), (212, len(data)), (213, data), (58, "after")), lambda: size)
    assert message.fields[3:-1] == [(212, str(len(data))), (213, data.decode()), (58, "after")]


@pytest.mark.parametrize("size", [1, 10_000])
@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (GOOD.replace(b"34=7", b"34=8"), "CheckSum"),
        (GOOD.replace(b"9=10", b"9=9"), "BodyLength"),
        (GOOD.replace(b"9=10", b"9=100000"), "BodyLength"),
        (GOOD.replace(b"9=10", b"9=%d" % (MAX_MESSAGE + 1)), "the limit"),
        (GOOD[:20], "BodyLength"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "does not begin"),
        (encode("FIX.4.4", [(34, 1)]), "tag 35 is missing"),
        (encode("FIX.4.4", [(35, "0"), (58, b"a\x01b")]), "field 5 is not TAG=VALUE"),
        (encode("FIX.4.4", [(35, "0"), (95, 2), (96, b"abc")]), "tag 96 does not have the length"),
    ],
)
def test_what_is_garbled_is_told_once_and_spoils_nothing_else(bad, reason, size):
    first, garbled, last = framed(GOOD + bad + GOOD, lambda: size)
    assert first.raw == last.raw == GOOD
    assert reason in garbled.reason


def test_endless_rubbish_takes_no_room():
    framer = Framer()
    assert len([each for _ in range(100) for each in framer.feed(b"x" * 100_000)]) == 1
    assert len(framer._buffer) < 10


@pytest.mark.parametrize("seed", range(20))
def test_fuzzed_bytes_cost_only_the_messages_that_they_touch(seed):
    rng, data, untouched = random.Random(seed), b"", []
    for number in range(200):
        raw = built((35, "X"), (34, number), *((rng.choice([55, 270, 9999]), rng.random()) for _ in range(3)))
        if number < 199 and rng.random() < 0.3:
            at = rng.randrange(len(raw))
            noise = rng.choice([b"", b"\x01", b"=", b"9", b"8=FIX", b"\x0110=", rng.randbytes(3)])
            raw = raw[:at] + noise + raw[at + rng.choice([0, 1, 1, 30]) :]
        else:
            untouched.append(raw)
        data += raw
    found = framed(data, lambda: rng.choice([1, 7, 100, 5000]))
    messages = [each for each in found if not isinstance(each, Garbled)]
    assert [each.raw for each in messages if each.raw in untouched] == untouched
    assert len(messages) < len(found)
    for message in messages:
        parser = simplefix.FixParser()
        parser.append_buffer(message.raw)
        assert [(tag, value.decode(errors="replace")) for tag, value in parser.get_message()] == message.fields


def test_a_group_is_cut_at_its_first_tag_and_counted():
    entries = [(269, 0), (270, 1), (269, 1), (271, 2)]
    head, found = Message(built((35, "W"), (55, "A"), (268, 2), *entries)).group(268)
    assert (head[55], found) == ("A", [{269: "0", 270: "1"}, {269: "1", 271: "2"}])
    assert Message(built((35, "W"), (268, 0), (813, 0))).group(268)[1] == []
    for count in (0, 1, 3):
        with pytest.raises(ValueError, match=f"announces {count} entries, but 2 follow"):
            Message(built((35, "W"), (268, count), *entries)).group(268)


def test_a_password_is_never_shown():
    raw = built((35, "A"), (553, "ann"), (554, "s3|cret"), (925, "cret2"), (1554, "kept"))
    for text in (shown(raw), str(Message(raw)), repr(Message(raw))):
        assert "|553=ann|554=***|925=***|1554=kept|" in text


def test_timestamps_keep_every_nanosecond():
    assert parse_timestamp("20231114-22:13:20.123456789") == 1_700_000_000_123_456_789
    assert format_timestamp(1_699_999_999.9996) == "20231114-22:13:20.000"
    for text in ("20231114", "20231314-22:13:20", "20231114-24:13:20", ""):
        with pytest.raises(ValueError, match="is not a"):
            parse_timestamp(text)
