"""The WebSocket adapter, against the websockets library's own server on loopback."""

import json
import queue
import ssl
import threading
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from time import time_ns

import pytest
import trustme
from websockets.sync.server import serve

from tests.helpers import kill_and_await_successor, shared_file, wait_for
from tickplant.actors.websocket.ids import Ids
from tickplant.actors.websocket.settings import FeedSettings
from tickplant.tuples.errors import SettingError

COINBASE = "preset = coinbase, symbols = [A]"


@contextmanager
def venue(run, block, tls=None):
    """Gives the node, the adapter's name, and a function that waits for its next connection."""
    peers, over = queue.Queue(), threading.Event()
    with serve(lambda peer: (peers.put(peer), over.wait()), "127.0.0.1", 0, ssl=tls, close_timeout=0.1) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"ws{'s' * bool(tls)}://127.0.0.1:{server.socket.getsockname()[1]}"
        try:
            yield *run(f'type = websocket, url = "{url}", {block}'), lambda: peers.get(timeout=30)
        finally:
            over.set()


def read(plant, stream, count):
    return wait_for(lambda: len(found := plant.read(stream)) >= count and found).to_dicts()


def match(id_, symbol="A", price="1.5", kind="match"):
    rest = {"size": "1", "side": "buy", "time": "2024-01-01T00:00:00Z"}
    return json.dumps({"type": kind, "trade_id": id_, "product_id": symbol, "price": price, **rest})


def id_gaps(plant, name):
    return [(row["symbol"], row["first_id"], row["last_id"]) for row in plant.read(f"{name}.Gaps") if row["first_id"]]


def recording(name):
    lines = shared_file(f"data/ticks/{name}").read_text().splitlines()
    return [line.split(": ", 1)[1] for line in lines if line[:1].isdigit()]


def picked(rows, names):
    return [tuple(row[name] for name in names.split()) for row in rows]


def test_the_coinbase_recording_gives_exactly_its_rows(run):
    def common(each):
        micros = (datetime.fromisoformat(each["time"]) - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)
        return micros * 1000, each["product_id"], Decimal(each["price"]), each["trade_id"], each["sequence"]

    texts = recording("big_ws_coinbase_10_products.log")
    with venue(run, COINBASE) as (plant, name, accept):
        peer = accept()
        subscription = {"type": "subscribe", "product_ids": ["A"], "channels": ["ticker", "matches", "heartbeat"]}
        assert json.loads(peer.recv(30)) == subscription
        for text in [*texts, "the end"]:
            peer.send(text)
        assert picked(read(plant, f"{name}.ErrorOut", 1), "message") == [("the end",)]
        ticker, trades = read(plant, f"{name}.Ticker", 107), read(plant, f"{name}.Trades", 107)
    messages = list(map(json.loads, texts))
    assert Counter(row["type"] for row in trades) == {"match": 97, "last_match": 10}
    assert picked(trades, "time symbol price trade_id sequence size maker_side") == [
        (*common(each), Decimal(each["size"]), each["side"]) for each in messages if "match" in each["type"]
    ]
    assert picked(ticker, "time symbol price trade_id sequence size bid ask") == [
        (*common(each), *(Decimal(each[key]) for key in ("last_size", "best_bid", "best_ask")))
        for each in messages
        if each["type"] == "ticker"
    ]
    assert not id_gaps(plant, name)


@pytest.mark.parametrize("is_combined", [True, False])
def test_the_binance_recording_gives_exactly_its_rows(run, is_combined):
    texts = recording("ws_binance_coinm.log")
    messages = [json.loads(text)["data"] for text in texts]
    with venue(run, "preset = binance, symbols = [AB], channels = [bookTicker, aggTrade]") as (plant, name, accept):
        peer = accept()
        assert json.loads(peer.recv(30))["params"] == ["ab@bookTicker", "ab@aggTrade"]
        for text in [*(texts if is_combined else map(json.dumps, messages)), '{"result":null,"id":1}', "the end"]:
            peer.send(text)
        assert len(read(plant, f"{name}.ErrorOut", 1)) == 1
        quotes, trades = read(plant, f"{name}.Quotes", 2240), read(plant, f"{name}.AggTrades", 51)
    assert (len(quotes), len(trades), id_gaps(plant, name)) == (2240, 51, [])
    assert picked(quotes, "time symbol update_id bid bid_size ask ask_size") == [
        (each["T"] * 10**6, each["s"], each["u"], *(Decimal(each[key]) for key in "bBaA"))
        for each in messages
        if each["e"] == "bookTicker"
    ]
    assert picked(trades, "time price size symbol aggregate_id first_trade_id last_trade_id is_buyer_maker") == [
        (each["T"] * 10**6, Decimal(each["p"]), Decimal(each["q"]), *(each[key] for key in "saflm"))
        for each in messages
        if each["e"] == "aggTrade"
    ]


@pytest.mark.parametrize("is_killed", [False, True])
def test_f3_repeats_are_dropped_and_gaps_recorded(run, is_killed):
    with venue(run, COINBASE) as (plant, name, accept):
        peer = accept()
        for text in (match(1), match(2), match(3), match(70, "B"), match(5, "C")):
            peer.send(text)
        read(plant, f"{name}.Trades", 5)
        kill_and_await_successor(plant, f"adapter/{name}") if is_killed else peer.close()
        peer = accept()
        for text in (match(70, "B", kind="last_match"), match(9, "C", kind="last_match"), match(2), match(3), match(6)):
            peer.send(text)
        assert [row["trade_id"] for row in read(plant, f"{name}.Trades", 7)] == [1, 2, 3, 70, 5, 9, 6]
        assert id_gaps(plant, name) == [("C", 6, 8), ("A", 4, 5)]


@pytest.mark.slow
def test_what_is_dropped_while_suspended_is_one_span_also_across_a_reconnect(run):
    with venue(run, COINBASE) as (plant, name, accept):
        (peer := accept()).send(match(1))
        read(plant, f"{name}.Trades", 1)
        plant.suspend_actor(f"adapter/{name}")
        suspended = time_ns()
        peer.send(match(2))
        peer.close()
        (peer := accept()).send(match(3))
        assert peer.ping().wait(30)
        plant.resume_actor(f"adapter/{name}")
        peer.send(match(4))
        trades = read(plant, f"{name}.Trades", 2)
        [gap] = plant.read(f"{name}.Gaps").to_dicts()
    assert [row["trade_id"] for row in trades] == [1, 4]
    assert gap["since"] < suspended < gap["until"] < trades[1]["received"]
    assert "at least" in gap["reason"] and "1 of Trades" in gap["reason"] and gap["rows"] is None


def test_a_long_run_of_repeats_is_recorded_since_the_ids_may_have_begun_again():
    gaps = []
    ids = Ids("Quotes", False, [1, {"A": 10**9, "B": 5}], lambda reason, symbol: gaps.append(symbol))
    for at in range(1, 3000):
        assert ids.repeats(["A", "B", "B"], [at, 5, 5 + at]) == {0, 1}
    assert gaps == ["A"]


def test_f4_silence_reconnects_and_heartbeats_do_not(run):
    with venue(run, f"{COINBASE}, idle-timeout = 1s") as (plant, name, accept):
        peer = accept()
        subscription = peer.recv(30)
        for beat in range(14):
            peer.send('{"type": "heartbeat"}') if beat < 7 else peer.ping()
            with pytest.raises(TimeoutError):
                peer.recv(0.2)
        peer.send(match(1))
        assert accept().recv(30) == subscription
        assert len(plant.read(f"{name}.Trades")) == 1
        assert "nothing was heard for 1 s" in [row["Message"] for row in plant.read(f"{name}.StatusOut")]


def test_f5_a_malformed_message_is_kept_with_its_reason(run):
    bad = {
        '{"type": "match", "tra': "not JSON",
        "[" * 100_000: "not JSON",
        match(99, price="1.00000000001"): "more than the 10 decimal places",
        match(99, price=None): "has no price",
        match("x"): "trade_id",
    }
    with venue(run, COINBASE) as (plant, name, accept):
        peer = accept()
        for text in (match(1), *bad, '{"type": "error", "message": "no such product"}', *map(match, range(2, 41))):
            peer.send(text)
        assert [row["trade_id"] for row in read(plant, f"{name}.Trades", 40)] == list(range(1, 41))
        for row, (text, reason) in zip(plant.read(f"{name}.ErrorOut"), bad.items(), strict=True):
            assert row["message"] == text[:65536] and reason in row["reason"]
        assert any("no such product" in row["Message"] for row in plant.read(f"{name}.StatusOut"))


@pytest.mark.slow
def test_a_mapping_of_ones_own_over_tls_with_fragments_pings_and_a_size_limit(run, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    block = (
        f'ca-file = "{tmp_path}/ca.pem"'
        + """, headers { X-Api-Key = hush }, symbols = ["A/B", C]
        subscribe = [{ method = subscribe, params.symbol = ["{symbol}"] }]
        messages.Trades { when.channel = trade, items = data, id = id, fields {
          price = "decimal(38, 20)", id = long, kind { type = string, path = "/type" }
          time { type = timestamp, path = "at.0", unit = s } } }"""
    )
    price = "12345678.12345678901234567891"
    items = ",".join(f'{{"price": {price}, "id": "{at}", "at": [1700000000.123456789]}}' for at in range(20))
    with venue(run, block, context) as (plant, name, accept):
        peer = accept()
        assert peer.request.headers["X-Api-Key"] == "hush"
        assert json.loads(peer.recv(30)) == {"method": "subscribe", "params": {"symbol": ["A/B", "C"]}}
        assert peer.ping().wait(30)
        peer.send(['{"channel": "trade", "type": "up', "", f'date", "data": [{items}]}}'])
        assert picked(read(plant, f"{name}.Trades", 20), "price id kind time") == [
            (Decimal(price), at, "update", 1700000000123456789) for at in range(20)
        ]
        peer.socket.sendall(b"\x81\x7f" + (17 << 20).to_bytes(8))
        accept()
        assert any("exceeds limit" in row["Message"] for row in plant.read(f"{name}.StatusOut"))


def test_an_unknown_certificate_is_refused(run):
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    with venue(run, COINBASE, context) as (plant, name, _):
        assert "certificate verify failed" in read(plant, f"{name}.StatusOut", 2)[1]["Message"]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"preset": "coinbse"}, "did you mean 'coinbase'"),
        ({"symbols": []}, "name the symbols"),
        ({"url": "http://127.0.0.1"}, "ws://"),
        ({"headers": {"A": "b\r\nC: d"}}, "one line"),
        ({"messages": {"Trades": {"id": "price"}}}, "must be a long"),
        ({"messages": {"Trades": {"fields": {"time": {"unit": "h"}}}}}, "s, ms, us or ns"),
    ],
)
def test_a_bad_setting_is_named(given, reason):
    with pytest.raises(SettingError, match=reason):
        FeedSettings(**{"preset": "coinbase", "symbols": ["A"], "url": "ws://127.0.0.1:1"} | given)
