"""Real vendors' files equal a plain parse, however they are saved."""

import csv
import gzip
import io

import pytest

from tests.files.files import ns, read
from tests.helpers import shared_file

PARSERS = {
    "s": str,
    "i": int,
    "f": lambda text: None if text == "N/A" else float(text),
    "b": {"True": True, "False": False}.get,
    "t": ns,
    "m": lambda text: int(text) * 10**6,
    "u": lambda text: int(text) * 10**3,
    "D": lambda text: ns(text, "%d/%m/%Y %H:%M:%S"),
    "H": lambda text: ns(text, "%Y%m%d %H%M%S%f"),
    "T": lambda text: ns(text, "%Y%m%d %H:%M:%S.%f"),
}
VENDORS = {
    "big_nasdaq_9_symbols": ("tssififffi", {}),
    "binance_aggtrades_ms": ("iffiimbb", {"columns": "id,price,size,first,last,time,maker,best", "time": "time"}),
    "dukascopy_style_eurusd_h1": ("Dfffff", {}),
    "ecb_eurofxref_hist": ("t" + "f" * 41, {}),
    "histdata_eurusd_ticks": ("Hffi", {"columns": "time,bid,ask,volume"}),
    "tardis_btcusdt_quotes": ("ssuiffff", {"time": "timestamp"}),
    "tardis_btcusdt_trades": ("ssuiisff", {"time": "timestamp"}),
    "truefx_usdjpy_ticks": ("sTff", {"columns": "symbol,time,bid,ask"}),
    "yahoo_orcl_daily": ("tfffffi", {}),
}


def parse(vendor, limit=None):
    kinds, settings = VENDORS[vendor]
    text = shared_file(f"data/ticks/{vendor}.csv").read_text()
    lines = list(csv.reader(io.StringIO(text), delimiter=";" if "dukascopy" in vendor else ","))[:limit]
    names, *rows = [settings["columns"].split(","), *lines] if "columns" in settings else lines
    return lines, [
        {name.strip(): PARSERS[kind](cell) for name, kind, cell in zip(names, kinds, row, strict=False)} for row in rows
    ]


def save(lines, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(lines)
    return text.getvalue()


def with_decimal_commas(lines):
    return [[cell if ":" in cell else cell.replace(".", ",") for cell in line] for line in lines]


SAVES = {
    "windows": (lambda lines: save(lines).encode("utf-8-sig"), {}),
    "unicode text": (
        lambda lines: save(lines, delimiter="\t").encode("utf-16"),
        {"encoding": "utf-16", "decimal_comma": False},
    ),
    "all quoted": (lambda lines: save(lines, quoting=csv.QUOTE_ALL, lineterminator="\r"), {}),
    "german": (lambda lines: save(with_decimal_commas(lines), delimiter=";"), {"decimal_comma": True}),
    "with a title": (lambda lines: save([["Prices"], [], *lines[:3], [" "], *lines[3:], [""] * len(lines[0])]), {}),
    "typed by hand": (lambda lines: "".join(", ".join(line) + "\r\n"[at % 2 :] for at, line in enumerate(lines)), {}),
    "gzipped": (lambda lines: gzip.compress(save(lines).encode()), {}),
}


def test_every_file_is_covered():
    assert {path.stem for path in shared_file("data/ticks").glob("*.csv")} == VENDORS.keys()


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_vendors_file_loads_and_equals_a_plain_parse(plant, vendor):
    _, expected = parse(vendor)
    assert plant.load(shared_file(f"data/ticks/{vendor}.csv"), "T", **VENDORS[vendor][1]) == len(expected)
    assert plant.read("T").to_dicts() == (expected[::-1] if "ecb" in vendor else expected)


@pytest.mark.parametrize("how", SAVES)
@pytest.mark.parametrize("vendor", VENDORS)
def test_it_reads_the_same_when_saved_again(tmp_path, vendor, how):
    lines, expected = parse(vendor, 400)
    write, settings = SAVES[how]
    assert read(tmp_path / "ticks", write(lines), **VENDORS[vendor][1], **settings) == expected
