from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickplant import DefinitionError
from tickplant.actors.fx.symbols import Symbol, Tenor, parse_symbol

TENORS = "ON TN SP SN 1W 52W 18M 10Y IMM1 IMM12 SP-1M ON-SN 4W-1M 11M-1Y IMM1-IMM2"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("EURCHF3M", Symbol("EUR", "CHF", Tenor("M", 3))),
        ("GBPUSD20061127", Symbol("GBP", "USD", date(2006, 11, 27))),
        ("GBPUSD20061120-20061203", Symbol("GBP", "USD", date(2006, 12, 3), near=date(2006, 11, 20))),
        ("GBPUSD1M-20070113", Symbol("GBP", "USD", date(2007, 1, 13), near=Tenor("M", 1))),
    ],
)
def test_the_four_examples_of_d3_are_valid_though_two_name_a_weekend(text, expected):
    assert parse_symbol(text) == expected


@pytest.mark.parametrize("tenor", TENORS.split())
def test_tenors(tenor):
    assert parse_symbol("USDJPY" + tenor).tenor == tenor


def test_other_spellings():
    assert parse_symbol(" eurusdsw ") == parse_symbol("EURUSD01W") == parse_symbol("EURUSD1W")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "two currency codes"),
        ("EUR/USDSP", "two currency codes"),
        ("EURUS3M", "two currency codes"),
        ("EUREUR1M", "both currencies are EUR"),
        ("EURUSD", "for spot, write EURUSDSP"),
        ("EURUSD3X", "'3X' is neither a tenor nor a date"),
        ("EURUSD 3M", "' 3M' is neither"),
        ("EURUSD\N{ARABIC-INDIC DIGIT THREE}M", "is neither"),
        ("EURUSD3", "needs W, M or Y"),
        ("EURUSD0M", "outside 1M to 600M"),
        ("EURUSD51Y", "outside 1Y to 50Y"),
        ("EURUSDIMM0", "outside IMM1 to IMM200"),
        ("EURUSD20260230", "20260230 is not a date as YYYYMMDD .day"),
        ("EURUSD2026-03-12", "write a date as YYYYMMDD"),
        ("EURUSD1M-", "on each side"),
        ("EURUSD1M-2M-3M", "3 legs"),
        ("EURUSD3M-1M", "far leg 1M must come after the near leg 3M"),
        ("EURUSD1M-2W", "must come after"),
        ("EURUSD12M-1Y", "must come after"),
        ("EURUSDSP-SP", "must come after"),
        ("EURUSD20260312-20260311", "must come after"),
        ("EURUSD" + "1" * 10**6, "longer than 40"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_an_error_says_what_is_wrong(text, cause):
    with pytest.raises(DefinitionError, match=cause):
        parse_symbol(text)


@given(st.text("0123456789-WMYIONSPT ", max_size=20))
def test_any_text_is_refused_or_reads_back_the_same(text):
    symbol = None
    with suppress(DefinitionError):
        symbol = parse_symbol("EURUSD" + text)
    assert symbol is None or parse_symbol(symbol.pair + symbol.tenor) == symbol
