from decimal import Decimal

import pytest

from tests.helpers import cli
from tests.replication.rig import FIELDS, copied, failure, numbers, pull, rows, trades, write

BAR, CUSTOM = "deltix.qsrv.hf.pub.BarMessage", "deltix.timebase.api.messages.CustomBarMessage"
MAPPING = f"""\
Class,{BAR},{CUSTOM}
Field,{BAR}.volume,deltix.timebase.api.messages.BarMessage.totalVolume
SourceStream,Class,{BAR},{CUSTOM}
"""
COMMON = "time timestamp, symbol string, type string, n int"


@pytest.fixture
def bars(there):
    classes = {BAR: f"{COMMON}, volume long", "Trade": f"{COMMON}, price decimal(2)"}
    there.create_stream("Trades", classes=classes, time="time", symbol="symbol", instrument_type="type")
    named = ["EQUITY:AAPL", "OPTION:AAPL", "EQUITY:EPAM", "EQUITY:IBM", "FX:EUR/USD", "FX:EPAM"]
    for class_, own in ((BAR, {"volume": 100}), ("Trade", {"price": "1.25"})):
        given = [
            {"time": n, "type": each.split(":")[0], "symbol": each.split(":")[1], "n": n}
            for n, each in enumerate(named)
        ]
        there.publish("Trades", [row | own | {"_class": class_} for row in given])


def test_the_specs_instrument_list(here, there, bars):
    name = pull(here, there, instruments="EQUITY:AAPL,EQUITY:EPAM,FX:EUR/USD")
    assert copied(here, name) == [0, 2, 4] * 2
    assert copied(here, pull(here, there, target_stream="Any", instruments=["AAPL"]), "Any") == [0, 1] * 2


def test_the_specs_instrument_file_and_mapping_file(here, there, bars, tmp_path):
    (tmp_path / "instruments.txt").write_text("EQUITY:AAPL\nEQUITY:EPAM\nFX:EUR/USD\n")
    (tmp_path / "mapping.txt").write_text(MAPPING)
    files = ["--instruments-file", "instruments.txt", "--type-mapping-file", "mapping.txt"]
    ends = ["--source-url", there.url, "--streams", "Trades:Copy", "--dedicated-connection"]
    assert cli("replicate", *ends, *files, url=here.url, cwd=tmp_path).stdout == "replication/Copy\n"
    assert copied(here, "Copy") == [0, 2, 4] * 2
    assert [(row["_class"], row["totalVolume"], row["price"]) for row in rows(here)[2:4]] == [
        (CUSTOM, 100, None),
        ("Trade", None, Decimal("1.25")),
    ]
    assert "volume long" not in here.describe("Copy")["fields"]
    assert cli("verify", "Copy", url=here.url).returncode == 0


def test_a_mapping_that_cannot_be_applied_creates_nothing(here, there, bars):
    name = pull(here, there, type_mapping=[f"Field,{BAR}.symbol,{BAR}.ticker"])
    assert "symbol must have one name in every class" in failure(here, name)
    assert here.describe() == []


def test_an_interval_has_its_start_and_not_its_end_and_takes_late_ticks(here, there):
    trades(there, count=0)
    second = 1_700_000_000 * 10**9
    there.publish("Trades", [(second + n * 10**6, "A", n) for n in range(5)])
    name = pull(here, there, interval_start="2023-11-14 22:13:20.001", interval_end="2023-11-14 22:13:20.003")
    assert copied(here, name) == [1, 2]
    there.publish("Trades", [(second + 10**6, "A", 5)])
    write(there, [6])
    assert copied(here, name) == [1, 2, 5] and here.replications()[0]["position"] in (6, 7)


def test_other_filters_need_another_target(here, there):
    trades(there)
    copied(here, name := pull(here, there, instruments="EQUITY:A"))
    pull(here, there, instruments="A,B", replace=True)
    assert "other instruments" in failure(here, name)
    here.drop(name)
    write(there, [3])
    assert copied(here, pull(here, there, name="again", instruments="equity:A")) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("settings", "filter_", "reason"),
    [
        ({}, {"instruments": "A"}, "names no symbol field"),
        ({"key": "n", "symbol": "symbol"}, {"instruments": "A"}, "key lacks symbol"),
        ({"key": "symbol", "time": "time"}, {"interval_start": 5}, "key lacks time"),
    ],
)
def test_a_filter_that_could_give_wrong_rows_is_refused(here, there, settings, filter_, reason):
    there.create_stream("Trades", FIELDS, **settings)
    assert reason in failure(here, pull(here, there, **filter_))


def test_verify_names_the_first_difference(here, there):
    there.create_stream("Trades", "n int, bid double, ask double")
    there.publish("Trades", [(0, 1.0, 1.0), (1, float("nan"), float("nan")), (2, 1.0, 1.5), (3, 1.0, 2.0)])
    found = here.verify(name := pull(here, there)).pairs[0]
    assert found["equal"] and found["source_checksum"] == found["target_checksum"]
    swap = ["Field,Trades.bid,Trades.ask", "Field,Trades.ask,Trades.bid"]
    pull(here, there, type_mapping=swap, replace=True)
    found = here.verify(name).pairs[0]
    assert "row 2 is the target's row 2, but its bid is 1.5 at the source and 1.0 at the target" in found["difference"]
    assert found["source_checksum"] != found["target_checksum"]
    pull(here, there, replace=True)
    here.stop_actor(name)
    there.truncate("Trades", 0)
    assert "the source lacks the target's row 0: n=0" in here.verify(name).difference
    assert numbers(here) == [0, 1, 2, 3]
