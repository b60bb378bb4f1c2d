import os
import random
import signal
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
import simplefix

from tests.fix.projects import row_with, rows_of, running_project
from tests.helpers import kill_and_await_successor, shared_file, wait_for
from tickplant.actors.fix.logs import logged_at, scan
from tickplant.actors.fix.message import encode, parse_timestamp


def trade(price, *more, version="FIX.4.2"):
    return encode(version, [(35, "X"), (34, 1), (268, 1), (279, 0), (55, "A"), (270, price), *more])


def conf(path, settings=""):
    return f'adapters.Feed {{ type = fix-log, path = "{path}"\n{settings} }}'


@pytest.mark.parametrize("separator", [b"\x01", b"|", b"^A", b"<SOH>", b" | "], ids=repr)
@pytest.mark.parametrize(
    ("before", "after"), [(b"", b""), (b"20240301-12:00:00.5 : ", b"\r\n"), (b"[in] ", b"\nidle\n")]
)
def test_however_a_log_is_written_and_cut_it_gives_the_same_messages(separator, before, after):
    messages = [trade(price, (58, "a|b")) for price in range(20)]
    if separator == b"\x01":
        messages.append(trade(1, (212, len(messages[0])), (213, messages[0])))
    text = b"".join(before + each.replace(b"\x01", separator) + after for each in messages)
    rng, at, size, found = random.Random(1), 0, 0, []
    while size < len(text):
        size += rng.choice([1, 1, 9, 150])
        found += (step := list(scan(text[at:size], False)))
        at += step[-1].end if step else 0
    assert [(each.raw, each.fault) for each in found if each.raw] == [(each, None) for each in messages]
    assert all(each.prefix.endswith(before) for each in found if each.raw)


@pytest.mark.parametrize(
    ("bad", "fault"),
    [(trade(1)[:-9], "does not end"), (trade(1)[4:], "no beginning"), (trade(1).replace(b"\x01", b"~"), "separator")],
)
def test_a_broken_message_is_told(bad, fault):
    first, broken, last = (each for each in scan(b"\n".join([trade(0), bad, trade(2)]), True) if each.raw)
    assert (first.raw, last.raw, fault in broken.fault) == (trade(0), trade(2), True)


@pytest.mark.parametrize(
    "prefix", [b"20240301-13:00:00.250 : ", b"2024-03-01 13:00:00,25 INFO ", b"<2024-03-01T07:00:00.25-05:00> "]
)
def test_the_time_before_a_message(prefix):
    assert logged_at(prefix, ZoneInfo("Europe/Paris")) == parse_timestamp("20240301-12:00:00.25")


def test_the_jse_recording_gives_its_entries_once_through_kills(tmp_path):
    data, parser, expected = shared_file("data/ticks/fix_jse_indices.fix").read_bytes(), simplefix.FixParser(), []
    for at in range(0, len(data), 4096):
        parser.append_buffer(data[at : at + 4096])
        for tag, value in (pair for message in iter(parser.get_message, None) for pair in message):
            if tag == 279:
                expected.append([None, None])
            elif tag in (55, 270):
                expected[-1][tag == 270] = value.decode() if tag == 55 else Decimal(value.decode())
    assert len(expected) == 3089
    with running_project(tmp_path, conf("feed.log")) as plant, open(tmp_path / "feed.log", "wb", buffering=0) as log:
        for at in range(0, len(data), 200_001):
            stored = len(plant.read("Feed.Entries"))
            log.write(data[at : at + 200_001])
            rows_of(plant, "Entries", count=stored + (at > 0))
            kill_and_await_successor(plant, "adapter/Feed", signal.SIGKILL)
        log.write(trade(1))
        assert rows_of(plant, "Entries", "symbol", "price", count=3090) == [*map(tuple, expected), ("A", 1)]
        assert len(plant.read("Feed.ErrorOut")) == len(plant.read("Feed.Gaps")) == 0


def test_a_log_that_is_late_damaged_and_rotated(tmp_path):
    path = tmp_path / "feed.log"
    with running_project(tmp_path, conf(path)) as plant:
        row_with(plant, "StatusOut", "does not exist")
        path.write_bytes(b"time,price\n")
        row_with(plant, "StatusOut", "holds no FIX message")
        lines = [trade(1), trade(2).replace(b"270=2", b"270=9"), trade(3, version="FIXT.1.1"), trade(4)[:-12]]
        with path.open("ab") as log:
            log.write(b"\n".join(b"20240301-12:00:00 : " + each for each in lines))
        assert rows_of(plant, "Entries", "received", count=2) == [(parse_timestamp("20240301-12:00:00"),)] * 2
        os.rename(path, tmp_path / "feed.log.1")
        path.write_bytes(trade(5, (58, "x" * 300_000)))
        assert rows_of(plant, "Entries", "price", count=3) == [(1,), (3,), (5,)]
        (first,), (second,) = rows_of(plant, "ErrorOut", "reason", count=2)
        assert "message 2: CheckSum" in first
        assert "message 4: it does not end" in second


def test_an_edited_log_into_a_stream_of_ones_own(tmp_path):
    (tmp_path / "feed.log").write_text("8=FIX.4.4|9=1|35=W|55=A|268=1|269=3|270=309.7|451=-0.65|10=000")
    stream = 'streams.Indices { fields = ["symbol string", "type string", "price double", "change double"] }\n'
    settings = "checksums = false, ports.Entries = Indices, tags { change = 451 }"
    with running_project(tmp_path, stream + conf("feed.log", settings)) as plant:
        sql = "SELECT symbol, type, lastval(price) AS price, max(change) AS change FROM Indices GROUP BY symbol, type"
        found = wait_for(lambda: plant.query(sql).to_dicts())
        assert found == [{"symbol": "A", "type": "index", "price": 309.7, "change": -0.65}]
