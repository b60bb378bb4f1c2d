"""The adapter against the simulated engine, on trade date 2006-11-16, which suits D3's examples."""

import os
import signal
from decimal import Decimal

import pytest

from tests.fx.rig import Ports, adapter, full_schema, running_engine, start
from tests.helpers import kill_and_await_successor, status_of, wait_for_state


@pytest.fixture(scope="module")
def engine():
    with running_engine("--rate", 10, "--trade-date", "2006-11-16") as engine:
        yield engine


@pytest.fixture(scope="module")
def node(engine, tmp_path_factory):
    conf = adapter("d3", engine.port, "symbols = [USDJPYSP]")
    conf += adapter("full", engine.port, "warn-if-field-absent = false") + full_schema("full")
    with start(tmp_path_factory.mktemp("project"), conf) as plant:
        for name in ("d3", "full"):
            Ports(plant, name, None).wait("StatusOut", Action="CONNECTED")
        yield plant


@pytest.fixture
def d3(node):
    return Ports(node, "d3")


@pytest.fixture
def full(node):
    return Ports(node, "full")


def test_the_ports_have_the_fields_of_d3(node):
    def fields(port):
        return ", ".join(node.describe(f"d3.{port}")["fields"])

    assert fields("Subscriptions") == "Command string, subscriptionID string, symbol string"
    assert fields("StatusOut") == "Type string, Object string, Action string, Message string, time timestamp"
    assert fields("Errors") == "SubscriptionId string, ErrorCode int, ErrorText string, time timestamp"
    assert fields("Exceptions") == "ExceptionText string, time timestamp"


def test_it_initializes_connects_and_subscribes_to_its_symbols(node):
    d3 = Ports(node, "d3", None)
    assert [(row["Type"], row["Object"], row["Action"]) for row in d3.wait("StatusOut", 3)[:3]] == [
        ("CONNECTION", "d3", "INITIALIZING"),
        ("CONNECTION", "d3", "CONNECTED"),
        ("SUBSCRIPTION", "d3", "SUBSCRIBED"),
    ]
    update = d3.wait("Updates", SubscriptionId="USDJPYSP", Symbol="USDJPYSP")[0]
    assert 149 < update["Bid"] < update["Ask"] < 152


def test_updates_flow_from_subscribe_until_unsubscribe(node, d3):
    d3.request(("subscribe", "flow", "EURUSD1M"))
    d3.wait("Updates", 2, SubscriptionId="flow", Symbol="EURUSD1M")
    d3.request(("unsubscribe", "flow", None))
    ended = d3.wait("StatusOut", Type="SUBSCRIPTION", Action="UNSUBSCRIBED")[0]["time"]
    Ports(node, "d3").wait("Updates", 3, SubscriptionId="USDJPYSP")
    assert max(row["time"] for row in d3.rows("Updates", SubscriptionId="flow")) < ended
    assert d3.rows("ErrorOut") == []


@pytest.mark.parametrize(
    ("symbol", "near", "far"),
    [
        ("EURCHF3M", None, "2007-02-20"),
        ("GBPUSD20061127", None, "2006-11-27"),
        ("GBPUSD20061120-20061203", "2006-11-20", "2006-12-03"),
        ("GBPUSD1M-20070113", "2006-12-20", "2007-01-13"),
        ("EURUSDON", "2006-11-16", "2006-11-17"),
        ("EURUSDTN", "2006-11-17", "2006-11-20"),
        ("EURUSDSP", None, "2006-11-20"),
        ("EURUSDSN", "2006-11-20", "2006-11-21"),
        ("USDCADTN", "2006-11-17", "2006-11-20"),
        ("USDJPY2W", None, "2006-12-04"),
        ("USDMXNSW-1Y", "2006-11-28", "2007-11-21"),
    ],
)
def test_each_example_and_tenor_is_priced_in_the_full_schema(full, symbol, near, far):
    row = full.first_update(symbol)
    pip = Decimal("0.01" if "JPY" in symbol else "0.0001")
    assert (row["Pair"], row["NearDate"], row["ValueDate"]) == (symbol[:6], near, far)
    assert row["Bid"] == row["SpotBid"] + row["BidPoints"] * pip < row["Ask"] == row["SpotAsk"] + row["AskPoints"] * pip
    if near:
        assert row["NearBid"] == row["SpotBid"] + row["NearBidPoints"] * pip
        assert row["SwapBidPoints"] < row["SwapAskPoints"]
    assert not [row for row in full.rows("StatusOut", Type="ERROR") if "absent" in row["Message"]]


def test_a_currency_with_no_calendar_has_prices_null_dates_and_one_warning(full):
    row = full.first_update("USDPLN1M")
    assert (row["SpotDate"], row["ValueDate"], row["Bid"] > 3) == (None, None, True)
    full.wait("Updates", 3, SubscriptionId="USDPLN1M")
    assert sum("no holiday calendar for PLN" in row["Message"] for row in full.rows("StatusOut", Type="ERROR")) == 1


def test_the_engines_rejects_are_errors(d3):
    d3.request(("subscribe", "gold", "XAUUSDSP"), ("subscribe", "past", "EURUSD20050103"))
    gold, past = d3.wait("Errors", 2)
    assert (gold["SubscriptionId"], gold["ErrorCode"], past["SubscriptionId"]) == ("gold", 0, "past")
    assert "unknown pair XAUUSD" in gold["ErrorText"]
    assert "before the trade date" in past["ErrorText"]


def test_a_bad_request_is_reported_once_and_changes_nothing_even_when_replayed(node, d3):
    d3.request(("subscribe", "kept", "EURGBPSP"), ("subscribe", "gone", "EURNOKSP"), ("unsubscribe", "gone", None))
    bad = [
        (("subscribe", "kept", "EURSEKSP"), "has been used on this connection"),
        (("subscribe", "gone", "EURSEKSP"), "has been used on this connection"),
        (("unsubscribe", "never", None), "no subscription has"),
        (("cancel", "kept", "EURGBPSP"), "Command is subscribe or unsubscribe"),
        (("subscribe", "typo", "EURSEK3X"), "neither a tenor nor a date"),
        (("subscribe", None, "EURSEKSP"), "printable characters"),
        (("subscribe", "a\x01b", "EURSEKSP"), "printable characters"),
        (("unsubscribe", "USDJPYSP", None), "belongs to the setting symbols"),
    ]
    d3.request(*(row for row, _ in bad))
    for row, (_, cause) in zip(d3.wait("StatusOut", len(bad), Type="ERROR"), bad, strict=True):
        assert cause in row["Message"]

    node.restart_actor(d3.actor)
    d3.wait("StatusOut", Action="CONNECTED")
    Ports(node, "d3").wait("Updates", 2, SubscriptionId="kept", Symbol="EURGBPSP")
    assert len(d3.rows("StatusOut", Type="ERROR")) == len(bad)
    assert d3.rows("Updates", Symbol="EURSEKSP") == []

    # A new connection frees the id, and what it then names is restored in its turn.
    d3.request(("subscribe", "gone", "EURCADSP"))
    d3.wait("Updates", SubscriptionId="gone", Symbol="EURCADSP")
    kill_and_await_successor(node, d3.actor)
    Ports(node, "d3").wait("Updates", 2, SubscriptionId="gone", Symbol="EURCADSP")


def test_suspended_it_receives_but_emits_nothing_and_resumed_it_first_reports_what_it_dropped(node, d3, full):
    full.first_update("AUDUSDSP")
    d3.wait("Updates")
    node.suspend_actor(d3.actor)
    pid = wait_for_state(node, d3.actor, "suspended")["pid"]
    since = Ports(node, "d3")
    Ports(node, "full").wait("Updates", 4, SubscriptionId="AUDUSDSP")
    assert since.rows("Updates") == since.rows("StatusOut") == []
    node.resume_actor(d3.actor)
    first, (gap,) = since.wait("Updates")[0], since.rows("Gaps")
    assert gap["rows"] >= 2
    assert gap["since"] < gap["until"] < first["time"]
    assert f"{gap['rows']} of Updates" in since.rows("StatusOut")[0]["Message"]
    assert status_of(node, d3.actor)["pid"] == pid


def test_killing_an_adapter_or_its_engine_disturbs_no_other_and_subscriptions_come_back(engine, tmp_path):
    with running_engine("--rate", 20) as other:
        conf = adapter("calm", engine.port, "symbols = [EURUSDSP]") + adapter("hit", other.port)
        with start(tmp_path, conf) as plant:
            calm, hit = Ports(plant, "calm", None), Ports(plant, "hit", None)
            hit.first_update("EURCHF3M")
            calm.wait("Updates")
            kill_and_await_successor(plant, hit.actor)
            Ports(plant, "hit").wait("Updates", SubscriptionId="EURCHF3M")

            os.kill(other.pid, signal.SIGKILL)
            hit.wait("StatusOut", Type="CONNECTION", Action="DISCONNECTED")
            hit.wait("StatusOut", 2, Type="CONNECTION", Action="UNAVAILABLE")
            hit.request(("subscribe", "meanwhile", "GBPUSDSP"))
            since = Ports(plant, "hit")
            with running_engine(port=other.port):
                since.wait("Updates", SubscriptionId="EURCHF3M")
                since.wait("Updates", SubscriptionId="meanwhile")
                assert len(hit.rows("Gaps")) == 2

            Ports(plant, "calm").wait("Updates")
            assert [row["Action"] for row in calm.rows("StatusOut")] == ["INITIALIZING", "CONNECTED", "SUBSCRIBED"]
            assert (status_of(plant, calm.actor)["restarts"], calm.rows("Gaps")) == (0, [])


@pytest.mark.slow
def test_the_log_level_is_the_more_verbose_of_its_own_and_the_nodes(engine, tmp_path, capfd):
    conf = adapter("loud", engine.port, "log-level = DEBUG") + adapter("quiet", engine.port, "log-level = OFF")
    with start(tmp_path, conf) as plant:
        for name in ("loud", "quiet"):
            Ports(plant, name, None).wait("StatusOut", Action="CONNECTED")
    log = capfd.readouterr().err
    assert "DEBUG   adapter/loud sent" in log
    assert "WARNING adapter/quiet initializing" in log
    assert "adapter/quiet connected" not in log
