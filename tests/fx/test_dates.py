import csv
import json
from datetime import date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import cli, shared_file
from tickplant import Error
from tickplant.actors.fx.calendars import CURRENCIES, Calendars, read_calendars
from tickplant.actors.fx.dates import Schedule, trade_date_at
from tickplant.actors.fx.points import Sides, before_spot, outright, pip_of, swap_points
from tickplant.actors.fx.symbols import parse_symbol


def dates(text, trade_date, holidays=None):
    symbol = parse_symbol(text)
    schedule = Schedule(symbol.pair, date.fromisoformat(trade_date), read_calendars(holidays))
    return [day.isoformat() if day else "" for day in schedule.dates(symbol)]


def test_every_reference_row_matches():
    rows = list(csv.DictReader(shared_file("reference/fx-value-dates.csv").read_text().splitlines()))
    assert len(rows) >= 32
    for row in rows:
        expected = [row["spot_date"], row["near_date"], row["value_date"]]
        assert dates(row["pair"] + row["tenor"], row["trade_date"]) == expected, row


@pytest.mark.parametrize(
    ("symbol", "trade_date", "expected"),
    [
        pytest.param("USDCHFSP", "2025-12-30", "2026-01-05,,2026-01-05", id="Zurich closes on 2 January"),
        pytest.param("USDCADSP", "2026-07-31", "2026-08-04,,2026-08-04", id="Civic Holiday"),
        pytest.param("USDCADSP", "2026-09-29", "2026-10-01,,2026-10-01", id="Truth and Reconciliation"),
        pytest.param("EURCADSP", "2026-06-30", "2026-07-02,,2026-07-02", id="a cross takes its later dollar leg"),
        pytest.param("USDCADTN", "2026-03-12", "2026-03-13,2026-03-13,2026-03-16", id="TN of a next-day pair"),
        pytest.param("EURUSD1W", "2026-05-20", "2026-05-22,,2026-05-29", id="a week"),
        pytest.param("EURUSDIMM1", "2026-03-16", "2026-03-18,,2026-06-17", id="IMM1 is after spot"),
        pytest.param("EURUSDIMM5", "2026-12-01", "2026-12-03,,2027-12-15", id="IMM5"),
        pytest.param("EURUSD6M-7M", "2020-02-03", "2020-02-05,2020-08-05,2020-09-08", id="forward-forward"),
        pytest.param("GBPUSD1M-20070113", "2006-11-16", "2006-11-20,2006-12-20,2007-01-13", id="a date stands"),
    ],
)
def test_rules(symbol, trade_date, expected):
    assert ",".join(dates(symbol, trade_date)) == expected


@given(st.permutations(CURRENCIES), st.dates(date(2001, 1, 1), date(2060, 1, 1)))
def test_tenors_fall_in_order_on_good_days_whichever_way_the_pair_is_written(currencies, day):
    one, other = currencies[:2]
    schedules = [Schedule(pair, day, Calendars()) for pair in (one + other, other + one)]
    points = [parse_symbol("EURUSD" + tenor).far for tenor in ("SP", "SN", "2W", "1M", "2M", "1Y")]
    days, inverse = ([schedule.value_date(point) for point in points] for schedule in schedules)
    assert day < days[0]
    assert days == inverse == sorted(set(days))
    assert all(Calendars().is_open(currency, each) for each in days for currency in (one, other, "USD"))


@pytest.mark.parametrize(
    ("moment", "pair", "expected"),
    [
        ("2026-01-13T21:59:59Z", "EURUSD", "2026-01-13"),
        ("2026-01-13T22:00:00Z", "EURUSD", "2026-01-14"),
        ("2026-07-14T20:59:59Z", "EURUSD", "2026-07-14"),
        ("2026-07-14T21:00:00Z", "EURUSD", "2026-07-15"),
        ("2026-03-13T21:00:00Z", "EURUSD", "2026-03-16"),
        ("2026-03-15T12:00:00Z", "EURUSD", "2026-03-16"),
        ("2026-01-13T17:59:59Z", "NZDUSD", "2026-01-13"),
        ("2026-01-13T18:00:00Z", "NZDUSD", "2026-01-14"),
    ],
)
def test_the_trade_date_rolls(moment, pair, expected):
    assert trade_date_at(datetime.fromisoformat(moment), pair).isoformat() == expected


def sides(bid, ask):
    return Sides(Decimal(bid), Decimal(ask))


def outrights(spot, points, pip):
    return tuple(map(outright, spot, points, [pip, pip]))


def test_an_outright_adds_points_side_by_side():
    assert outrights(sides("1.1", "1.1002"), sides("61.99", "62.3"), pip_of("EURUSD", {})) == sides(
        "1.106199", "1.10643"
    )
    assert outrights(sides("150.1", "150.12"), sides(-45, -44), pip_of("USDJPY", {})) == sides("149.65", "149.68")
    assert pip_of("USDHUF", {"USDHUF": Decimal("0.01")}) == Decimal("0.01")


def test_before_spot_points_are_subtracted_and_change_sides():
    spot, pip, on, tn = sides("1.1", "1.1002"), Decimal("0.0001"), sides("0.4", "0.5"), sides(1, "1.2")
    assert outrights(spot, before_spot(tn), pip) == sides("1.09988", "1.1001")
    assert outrights(spot, before_spot(on, tn), pip) == sides("1.09983", "1.10006")
    assert swap_points(before_spot(tn), sides(0, 0), ends_before_spot=False) == tn
    assert swap_points(before_spot(on, tn), before_spot(tn), ends_before_spot=True) == on


@pytest.mark.parametrize(
    "saved",
    [
        "currency,date,action\nEUR,2026-03-16,add\nEUR,2026-04-03,remove\n",
        "\ufeffCurrency;Date;Action;Remarks\r\neur;16.03.2026;;Strike\r\n\r\nEUR ;03.04.2026;Remove;Open\r\n",
        "Our holidays\n\nDATE\tCURRENCY\tACTION\n20260316\tEUR\tADD\n20260403\tEUR\tREMOVE",
    ],
    ids=["plain", "spreadsheet", "titled"],
)
def test_a_holidays_file_adds_and_removes_however_it_was_saved(tmp_path, saved):
    (path := tmp_path / "holidays.csv").write_bytes(saved.encode())
    assert dates("EURUSDSP", "2026-03-12", path)[0] == "2026-03-17"
    assert dates("EURUSDSP", "2026-04-01", path)[0] == "2026-04-03"


def test_a_holidays_file_gives_a_new_currency_a_calendar_for_the_years_that_it_lists(tmp_path):
    (path := tmp_path / "holidays.csv").write_text("currency,date\nPLN,2026-01-06\n")
    assert dates("USDPLNSP", "2026-01-02", path)[0] == "2026-01-07"
    with pytest.raises(Error, match="no holiday calendar for PLN in 2027"):
        dates("USDPLN1Y", "2026-01-02", path)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("currency,date\nEUR,01/02/2026\n", "01/02/2026.*as 2027-01-31"),
        ("currency,date\nEUR,2026-01-02\nEUR,soon\n", "line 3.*soon"),
        ("currency,date\nEURO,2026-01-02\n", "three letters"),
        ("currency,day\nEUR,2026-01-02\n", "has the columns currency, date"),
        ("currency,date,acton\nEUR,2026-01-02,remove\n", "in the column 'acton'"),
        ("currency,date,action\nEUR,2026-01-02,shut\n", "add or remove; got 'shut'"),
        ("currency,date,action\nEUR,2026-01-02,add\nEUR,2026-01-02,remove\n", "both added and removed"),
        ("currency,date\nEUR,2026-01-02T00:00+01:00\n", "time of day"),
    ],
)
def test_a_bad_holidays_file_is_explained(tmp_path, saved, cause):
    (path := tmp_path / "holidays.csv").write_text(saved)
    with pytest.raises(Error, match=cause) as caught:
        read_calendars(path)
    assert " --" not in str(caught.value)


def test_the_command_prints_one_row():
    spot = cli("fx", "dates", "EURCHF3M", "--trade-date", "2026-01-13", "--format", "jsonl")
    assert json.loads(spot.stdout) == {"spot_date": "2026-01-15", "near_date": None, "value_date": "2026-04-15"}
    swap = cli("fx", "dates", "GBPUSD20061120-20061203", "--trade-date", "2006-11-16", "--format", "csv")
    assert (swap.returncode, swap.stdout) == (0, "spot_date,near_date,value_date\n2006-11-20,2006-11-20,2006-12-03\n")
    assert "Sunday 2006-12-03; the next good day is 2006-12-04" in swap.stderr


@pytest.mark.parametrize(
    ("symbol", "trade_date", "cause"),
    [
        ("USDPLN1M", "2026-01-13", "no holiday calendar for PLN"),
        ("EURUSDTN", "2026-11-10", "has no TN"),
        ("EURUSDON", "2026-11-11", "has no ON"),
        ("EURUSDSP", "2026-03-14", "is a Saturday"),
        ("EURUSDSP", "3/4/2026", "takes a date such as"),
        ("EURUSDSP", "9999-12-31", "from 2000 to 2099"),
    ],
)
def test_the_command_explains_a_refusal(symbol, trade_date, cause):
    done = cli("fx", "dates", symbol, "--trade-date", trade_date)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert cause in done.stderr
