import socket
from decimal import Decimal

import pytest

from tests.fx.rig import Peer, running_engine
from tests.helpers import cli


@pytest.fixture(scope="module")
def engine():
    with running_engine("--rate", 200, "--trade-date", "2026-03-12") as engine:
        yield engine


@pytest.fixture
def client(engine):
    with (peer := Peer.log_on(engine.port)).socket:
        yield peer


def ask(peer, id_, *legs, kind=1):
    peer.send(f"35=V|262={id_}|263={kind}|264=1|265=0|267=2|269=0|269=1|146={len(legs)}|{'|'.join(legs)}")


def values(message, tag):
    return [Decimal(field.partition("=")[2]) for field in message.split("|") if field.startswith(f"{tag}=")]


def one_round(peer, requests):
    """Prices of one moment."""
    for at, leg in enumerate(requests):
        ask(peer, at, leg)
    for _ in range(2):
        while values(peer.read(), 262) != [len(requests) - 1]:
            pass
    answers = [peer.read() for _ in requests]
    assert [values(each, 262) for each in answers] == [[at] for at in range(len(requests))]
    return answers


def test_a_cross_leaves_no_arbitrage_with_its_legs(client):
    euro, yen, cross = (values(each, 270) for each in one_round(client, ["55=EUR/USD", "55=USD/JPY", "55=EURJPY"]))
    assert cross[0] < cross[1]
    assert cross[0] < euro[1] * yen[1]
    assert cross[1] > euro[0] * yen[0]


def test_a_forward_curve_runs_one_way_through_spot_and_each_price_is_spot_plus_points(client):
    answers = one_round(client, [f"55=USD/JPY|63={each}" for each in ("1", "2", "0", "C", "W1", "M3", "Y1")])
    bids = [values(each, 270)[0] for each in answers]
    assert bids == sorted(set(bids), reverse=True)
    assert [values(each, 64)[0] for each in answers[:4]] == [20260312, 20260313, 20260316, 20260317]
    for each in answers:
        assert values(each, 270) == [sum(pair) for pair in zip(values(each, 1026), values(each, 1027), strict=True)]


@pytest.mark.parametrize(
    ("legs", "cause"),
    [
        (["55=XAU/USD"], "unknown pair"),
        (["55=USD/USD"], "unknown pair"),
        (["55=EUR/USD", "55=GBP/USD"], "the same one twice"),
        (["55=EUR/USD|63=Q1"], "SettlType is"),
        (["55=EUR/USD|63=B|64=20260311"], "before the trade date"),
        (["55=EUR/USD|63=B|64=99991231"], "more than 50 years"),
        (["55=EUR/USD|63=M3", "55=EUR/USD|63=M1"], "not after the near date"),
    ],
)
def test_rejects(client, legs, cause):
    ask(client, "a", *legs)
    answer = client.read()
    assert answer.startswith("35=Y|262=a|281=0|")
    assert cause in answer


def test_a_snapshot_comes_once_and_bad_messages_are_answered(client):
    ask(client, "a", "55=EUR/USD", kind=0)
    assert client.read().startswith("35=W|262=a|")
    ask(client, "a", "55=EUR/USD")
    assert client.read().startswith("35=Y|262=a|281=1|")
    ask(client, "b", "55=EUR/USD|64=soon")
    assert client.read().startswith("35=3|")
    client.send("35=D|11=order")
    assert client.read().startswith("35=j|")


def test_a_client_that_does_not_read_holds_up_no_other_and_is_served_when_it_does(engine, client):
    with (slow := Peer.log_on(engine.port)).socket:
        slow.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        for at in range(200):
            ask(slow, f"{at:0100}", "55=EUR/USD|63=0", "55=EUR/USD|63=M1")
        ask(client, "a", "55=EUR/USD")
        # As many rounds are 15 MB for the other, which no socket holds.
        assert all(client.read().startswith("35=W") for _ in range(150))
        assert slow.read().startswith("35=W")


def test_a_seed_fixes_the_prices():
    def prices(seed):
        with running_engine("--rate", 100, "--seed", seed) as engine:
            peer = Peer.log_on(engine.port)
            with peer.socket:
                ask(peer, "a", "55=USD/MXN")
                return [values(peer.read(), 270) for _ in range(10)]

    assert prices(1) == prices(1) != prices(2)


def test_a_busy_port_or_a_bad_rate_is_explained(engine):
    assert "cannot listen on 127.0.0.1" in cli("fx", "engine", "--port", engine.port).stderr
    assert "the rate is from" in cli("fx", "engine", "--port", 0, "--rate", 0).stderr
