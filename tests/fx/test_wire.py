"""The adapter against a scripted engine: what it sends, and what it makes of each answer."""

import socket
from datetime import date
from decimal import Decimal

import pytest

from tests.fx.rig import Peer, Ports, adapter, start
from tickplant.tuples.times import parse_timestamp

FIELDS = """["SubscriptionId string", "bid decimal(6)", "Ask double", "BidSize long", "BidPoints string",
  "near_bid decimal(6)", "SwapBidPoints decimal(2)", "ValueDate timestamp", "NearDate int", "SendingTime timestamp",
  "Venue string", "Offer decimal(6)", "Colour string"]"""
HEAD = "263=1|264=1|265=0|267=2|269=0|269=1"


@pytest.fixture(scope="module")
def listeners():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.socket() as other:
        other.bind(("127.0.0.1", 0))  # Its test makes it listen.
        yield one, other


@pytest.fixture(scope="module")
def node(listeners, tmp_path_factory):
    ports = [each.getsockname()[1] for each in listeners]
    conf = f'streams."d3.Updates".fields = {FIELDS}\n'
    conf += adapter("d3", ports[0], 'fields { Venue = "Bid.282", Offer = Ask }')
    tags = "tags { SettlType = 6215, MDEntryForwardPoints = 5675 }"
    conf += adapter("odd", ports[1], tags, "points-in-pips = true", "pips.USDHUF = 0.01", "reconnect-interval = 0.5")
    with start(tmp_path_factory.mktemp("project"), conf) as plant:
        yield plant


@pytest.fixture(scope="module")
def engine(node, listeners):
    peer = Peer.accept(listeners[0])
    peer.send("35=A|98=0|108=30")
    with peer.socket:
        yield peer


@pytest.fixture
def d3(node, engine):
    return Ports(node, "d3")


def subscribe(d3, engine, id_, symbol):
    d3.request(("subscribe", id_, symbol))
    return engine.read()


@pytest.mark.parametrize(
    ("symbol", "legs"),
    [
        ("EURCHF3M", "146=1|55=EUR/CHF|63=M3"),
        ("GBPUSD20061127", "146=1|55=GBP/USD|63=B|64=20061127"),
        ("GBPUSD20061120-20061203", "146=2|55=GBP/USD|63=B|64=20061120|55=GBP/USD|63=B|64=20061203"),
        ("GBPUSD1M-20070113", "146=2|55=GBP/USD|63=M1|55=GBP/USD|63=B|64=20070113"),
        ("EURUSDON", "146=2|55=EUR/USD|63=1|55=EUR/USD|63=2"),
        ("EURUSDTN", "146=2|55=EUR/USD|63=2|55=EUR/USD|63=0"),
        ("EURUSDSN", "146=2|55=EUR/USD|63=0|55=EUR/USD|63=C"),
        ("EURUSDSW-2Y", "146=2|55=EUR/USD|63=W1|55=EUR/USD|63=Y2"),
    ],
)
def test_requests(d3, engine, symbol, legs):
    assert subscribe(d3, engine, symbol, symbol) == f"35=V|262={symbol}|{HEAD}|{legs}"
    d3.request(("unsubscribe", symbol, None))
    assert engine.read() == f"35=V|262={symbol}|{HEAD.replace('263=1', '263=2')}|{legs}"


@pytest.mark.parametrize("symbol", ["EURUSDIMM2", "USDPLNIMM2"])
def test_an_imm_tenor_is_sent_as_its_date(d3, engine, symbol):
    day = date.fromisoformat(subscribe(d3, engine, symbol, symbol).partition("|63=B|64=")[2])
    assert day.month % 3 == 0
    assert 15 <= day.day <= 23


def test_updates_are_filled_by_name_and_converted_exactly_and_an_absent_field_is_warned_of_once(d3, engine):
    subscribe(d3, engine, "swap", "EURUSD1M-3M")
    far = "269=1|270=1.106430|63=M3|64=20260616|1026=1.1002"
    far += "|269=0|271=5000000|282=LP1|63=M3|64=20260616|1026=1.1|1027=0.006199"
    near = "269=0|270=1.102|63=M1|64=20260416|1026=1.1|269=1|63=M1|64=20260416|1026=1.1002|1027=0.0021"
    for _ in range(20):
        engine.send(f"35=W|262=swap|55=EUR/USD|268=4|{far}|{near}")
    assert d3.wait("Updates", 20)[0] == {
        "SubscriptionId": "swap",
        "bid": Decimal("1.106199"),
        "Ask": 1.10643,
        "BidSize": 5_000_000,
        "BidPoints": "61.99",
        "near_bid": Decimal("1.102"),
        "SwapBidPoints": Decimal("40.99"),
        "ValueDate": parse_timestamp("2026-06-16"),
        "NearDate": 20260416,
        "SendingTime": parse_timestamp("2026-03-12T10:00:00.25"),
        "Venue": "LP1",
        "Offer": Decimal("1.10643"),
        "Colour": None,
    }
    assert [row["Message"] for row in d3.rows("StatusOut", Type="ERROR")] == [
        "the field Colour is absent from an Update of EURUSD1M-3M, so it is null"
    ]


@pytest.mark.parametrize(
    ("id_", "body", "cause"),
    [
        ("nan", "55=EUR/USD|268=1|269=0|270=NaN", "not a number"),
        ("count", "55=EUR/USD|268=2|269=0|270=1.1", "announces 2 entries"),
        ("pair", "55=GBP/USD|268=1|269=0|270=1.3", "the prices are for GBP/USD"),
        ("tenor", "55=EUR/USD|268=1|269=0|270=1.1|63=0", "not for what was subscribed to"),
        ("digits", "55=EUR/USD|268=1|269=0|270=1.1234567", "more than the 6 decimal places"),
    ],
)
def test_of_three_messages_a_malformed_second_goes_to_the_error_port(d3, engine, id_, body, cause):
    subscribe(d3, engine, id_, "EURUSD1M")
    for each in ("55=EUR/USD|268=1|269=0|270=1", body, "55=EUR/USD|268=2|269=0|270=2|269=0|270=3"):
        engine.send(f"35=W|262={id_}|{each}")
    assert [row["bid"] for row in d3.wait("Updates", 2)] == [1, 3]
    (refused,) = d3.wait("ErrorOut")
    assert cause in refused["reason"]
    assert body in refused["message"]


@pytest.mark.parametrize(
    ("reject", "code"),
    [("35=Y|262={}|281=3", 3), ("35=Y|262={}|281=C", 12), ("35=Y|262={}", -1), ("35=j|372=V|379={}|380=4", 104)],
)
def test_a_request_reject_is_an_error_with_its_reason_as_an_int(d3, engine, reject, code):
    subscribe(d3, engine, id_ := f"no{code}", "EURUSDSP")
    engine.send(reject.format(id_) + "|58=Not for you")
    assert d3.wait("Errors", SubscriptionId=id_, ErrorCode=code, ErrorText="Not for you")[0]["time"] > 0


def test_a_failure_to_emit_is_in_the_status(node, d3, engine):
    subscribe(d3, engine, "size", "EURUSDSP")
    engine.send("35=W|262=size|55=EUR/USD|268=1|269=0|270=1.1|271=0.5")
    assert "the field BidSize" in d3.wait("ErrorOut")[0]["reason"]
    assert any("does not fit Updates" in row["Message"] for row in Ports(node, "d3", None).rows("StatusOut"))


def test_a_session_reject_is_an_exception(d3, engine):
    engine.send("35=3|45=1|371=63|373=2|58=Tag not defined")
    assert "Tag not defined (35=3, 371=63, 373=2)" in d3.wait("Exceptions")[0]["ExceptionText"]


def test_a_refused_logon_and_a_logout_are_exceptions_and_tags_and_pips_can_be_set(node, listeners):
    odd = Ports(node, "odd")
    listeners[1].listen()
    with (engine := Peer.accept(listeners[1])).socket:
        engine.send("35=5|58=Unknown firm")
        odd.wait("StatusOut", Action="UNAVAILABLE")
    with (engine := Peer.accept(listeners[1])).socket:
        engine.send("35=A|98=0|108=30")
        assert subscribe(odd, engine, "huf", "USDHUF1M").endswith("55=USD/HUF|6215=M1")
        engine.send("35=W|262=huf|55=USD/HUF|268=2|269=0|1026=360.1|5675=55.5|269=1|1026=360.3|5675=57")
        odd.wait("Updates", Bid=Decimal("360.655"), Ask=Decimal("360.87"))
        engine.send("35=5|58=End of day")
        odd.wait("StatusOut", Action="DISCONNECTED")
    texts = " ".join(row["ExceptionText"] for row in odd.wait("Exceptions", 2))
    assert "the logon was refused: Unknown firm" in texts
    assert "logged out: End of day" in texts
