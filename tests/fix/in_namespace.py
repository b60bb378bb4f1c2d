"""test_quickfix.py runs these, in a network namespace."""

import os
from decimal import Decimal
from pathlib import Path

import pytest

from tests.fix import quickfix
from tests.fix.projects import row_with, rows_of, running_project, session_conf
from tests.helpers import kill_and_await_successor


@pytest.fixture
def venue(tmp_path):
    built = Path(os.environ["QUICKFIX_FOLDER"])
    with quickfix.running(built / "acceptor", built / "dictionary.xml", tmp_path) as venue:
        yield venue


def trade(price):
    return f"35=X|268=1|279=0|269=2|55=EUR/USD|270={price}|271=1"


def prices(plant, count):
    return [price for (price,) in rows_of(plant, "Entries", "price", count=count)]


def assert_nothing_was_rejected(venue):
    assert venue.seen("out", "|35=3|") == venue.seen("in", "|35=3|") == []


def test_prices_heartbeats_and_logout(venue, tmp_path):
    with running_project(tmp_path, session_conf(venue.port, "symbols = [EUR/USD], depth = 5, heartbeat = 1s")) as plant:
        venue.wait("in", "|35=A|", "|108=1|141=Y|553=ann|554=s3cret|")
        request = venue.wait("app", "|263=1|264=5|265=1|267=2|269=0|269=1|", "|146=1|55=EUR/USD|")["262"]
        venue.do(
            f"send 35=W|262={request}|55=EUR/USD|268=2|269=0|270=1.08501|271=1000000|269=1|270=1.08503|271=2000000",
            f"send 35=X|262={request}|268=2|279=2|269=0|278=b|279=1|269=1|270=1.08504",
            f"send 35=W|262={request}|55=EUR/USD|268=0",
            "send 35=1|112=are-you-there",
        )
        assert rows_of(plant, "Entries", "symbol", "action", "type", "price", "size", "entry", "entries", count=5) == [
            ("EUR/USD", "snapshot", "bid", Decimal("1.08501"), 1_000_000, 0, 2),
            ("EUR/USD", "snapshot", "offer", Decimal("1.08503"), 2_000_000, 1, 2),
            ("EUR/USD", "delete", "bid", None, None, 0, 2),
            ("EUR/USD", "change", "offer", Decimal("1.08504"), None, 1, 2),
            ("EUR/USD", "snapshot", None, None, None, 0, 0),
        ]
        venue.wait("in", "|35=0|", "|112=are-you-there|")
        venue.wait("in", "|35=0|", count=3)
        plant.publish("Feed.Requests", [{"command": "unsubscribe", "symbol": "EUR/USD"}])
        venue.wait("app", f"|262={request}|263=2|")
        assert venue.seen("logout") == []
    venue.wait("event", "Received logout request")
    assert_nothing_was_rejected(venue)


def test_rejects(venue, tmp_path):
    with running_project(tmp_path, session_conf(venue.port, "symbols = [NOPE, UNSUPPORTED]")) as plant:
        venue.do(f"send 35=Y|262={venue.wait('app', '|55=NOPE|')['262']}|281=0|58=not traded here")
        assert "unknown symbol): not traded here" in row_with(plant, "StatusOut", "NOPE was refused")["Message"]
        assert "BusinessMessageReject" in row_with(plant, "StatusOut", "UNSUPPORTED was refused")["Message"]
        plant.publish("Feed.Requests", [{"symbol": "ODD"}])
        assert "(Reject, reason 5, tag 55)" in row_with(plant, "StatusOut", "ODD was refused")["Message"]
        venue.do(f"send {trade(1)}")
        assert (prices(plant, 1), len(venue.seen("logon"))) == ([1], 1)


def test_a_wrong_password(venue, tmp_path):
    with running_project(tmp_path, session_conf(venue.port, "password = guess")) as plant:
        assert row_with(plant, "StatusOut", "wrong password")["Action"] == "UNAVAILABLE"


def test_gaps_in_both_directions(venue, tmp_path):
    with running_project(tmp_path, session_conf(venue.port, "symbols = [EUR/USD]")) as plant:
        venue.wait("app")
        venue.do(f"send {trade(1)}", f"lose {trade(2)}", f"lose {trade(3)}", f"send {trade(4)}")
        assert prices(plant, 4) == [1, 2, 3, 4]
        assert len(venue.seen("out", "|35=X|", "|43=Y|")) == 2
        assert len(plant.read("Feed.Gaps")) == 0

        venue.do("skip 3", f"send {trade(5)}")
        assert prices(plant, 5) == [1, 2, 3, 4, 5]
        assert rows_of(plant, "Gaps", "first_id", "last_id") == [(6, 8)]
        assert "gap fill" in rows_of(plant, "Gaps")[0]["reason"]
        venue.wait("app", "|263=1|", count=2)

        venue.do("send 35=1|112=a")
        venue.wait("in", "|112=a|")
        venue.do("send 35=1|112=b")
        venue.wait("in", "|112=b|")
        venue.do("expect -1")
        plant.publish("Feed.Requests", [{"symbol": "USD/JPY"}])
        venue.wait("in", "|35=4|", "|43=Y|", "|123=Y|")
        venue.wait("app", "|55=USD/JPY|")
        assert len(venue.seen("logon")) == 1
        assert_nothing_was_rejected(venue)


def test_a_dropped_connection(venue, tmp_path):
    with running_project(tmp_path, session_conf(venue.port, "symbols = [EUR/USD]")) as plant:
        plant.publish("Feed.Requests", [{"symbol": "USD/JPY", "depth": 1, "updates": "snapshots"}])
        venue.wait("app", "|55=USD/JPY|")
        venue.do(f"send {trade(1)}")
        prices(plant, 1)
        venue.do("drop")
        venue.wait("app", "|55=EUR/USD|", count=2)
        venue.wait("app", "|55=USD/JPY|", "|264=1|265=0|", count=2)
        venue.do(f"send {trade(2)}")
        assert prices(plant, 2) == [1, 2]
        (before,), (after,) = rows_of(plant, "Entries", "received")
        ((since, until),) = rows_of(plant, "Gaps", "since", "until")
        assert since < until < after
        assert before < until
        row_with(plant, "StatusOut", "DISCONNECTED")
        assert_nothing_was_rejected(venue)


def test_without_a_reset_what_was_sent_meanwhile_is_recovered(venue, tmp_path):
    with running_project(tmp_path, session_conf(venue.port, "symbols = [EUR/USD], reset-on-logon = false")) as plant:
        venue.wait("app")
        venue.do(f"send {trade(1)}", f"lose {trade(2)}")
        prices(plant, 1)
        venue.do("drop")
        assert prices(plant, 2) == [1, 2]
        venue.wait("app", count=2)
        venue.do(f"lose {trade(3)}")
        kill_and_await_successor(plant, "adapter/Feed")
        venue.wait("app", count=3)
        venue.do(f"send {trade(4)}")
        assert prices(plant, 4) == [1, 2, 3, 4]
        assert venue.seen("in", "|141=Y|") == []
        assert_nothing_was_rejected(venue)


def fx_conf(venue, settings=""):
    text = session_conf(venue.port, settings, "fx")
    return text.replace("host =", "server-name =").replace(" port =", " server-port =")


def subscribe(plant, **symbols):
    rows = [{"Command": "subscribe", "subscriptionID": id_, "symbol": symbol} for id_, symbol in symbols.items()]
    plant.publish("Feed.Subscriptions", rows)


def forward(bid_points):
    entries = f"269=0|63=M1|1026=1.0850|1027={bid_points}|269=1|63=M1|1026=1.0852|1027=0.0020"
    return f"35=W|262=month|55=EUR/USD|268=2|{entries}"


def test_the_fx_adapter_through_a_reject_a_gap_and_a_dropped_connection(venue, tmp_path):
    with running_project(tmp_path, fx_conf(venue)) as plant:
        subscribe(plant, month="EURUSD1M", swap="EURUSD1W-20991201", nope="USDJPYSP")
        venue.wait("app", "|262=month|", "|146=1|55=EUR/USD|63=M1|")
        venue.wait("app", "|262=swap|", "|146=2|", "|64=")
        venue.wait("app", "|262=nope|")
        venue.do("send 35=Y|262=nope|281=3|58=not allowed")
        assert rows_of(plant, "Errors", "SubscriptionId", "ErrorCode", "ErrorText") == [("nope", 3, "not allowed")]

        venue.do(f"send {forward('0.0011')}", f"lose {forward('0.0012')}", "skip 2", f"send {forward('0.0013')}")
        assert rows_of(plant, "Updates", "Bid", "Ask", count=3) == [
            (Decimal(bid), Decimal("1.0872")) for bid in ("1.0861", "1.0862", "1.0863")
        ]
        assert rows_of(plant, "Gaps", "first_id", "last_id") == [(5, 6)]
        row_with(plant, "Exceptions", "messages 5 to 6 are missing")

        venue.do("drop")
        row_with(plant, "Exceptions", "closed the connection")
        venue.wait("app", "|262=month|", "|263=1|", count=2)
        venue.do(f"send {forward('0.0014')}")
        assert rows_of(plant, "Updates", "Bid", count=4)[3] == (Decimal("1.0864"),)
        assert_nothing_was_rejected(venue)


def test_the_dictionary_refuses_a_tag_that_it_does_not_have(venue, tmp_path):
    with running_project(tmp_path, fx_conf(venue, "tags.SettlType = 9063")) as plant:
        subscribe(plant, month="EURUSD1M")
        assert "371=9063" in row_with(plant, "Exceptions", "Invalid tag number")["ExceptionText"]
        assert venue.seen("app") == []
