"""`load` on the CSV of MIM's file loader."""

import pytest

import tickplant
from tickplant.tuples.convert import to_dicts
from tickplant.tuples.files import reading
from tickplant.tuples.files.settings import Settings
from tickplant.tuples.files.source import Source
from tickplant.tuples.times import format_timestamp

CLEAN = 'Top:User:NG, Close, 02/01/2024, 2.5, "Gas, at the hub"\nNG, Close, 1/2/2024 9:30, -1234.25\n'
FACTS = [
    ("Top:User:NG", "Close", "2024-02-01T00:00:00Z", 2.5, "Gas, at the hub"),
    ("NG", "Close", "2024-01-02T09:30:00Z", -1234.25, None),
]


def read(tmp_path, text, columns=(), time_format=None, tz=None):
    (path := tmp_path / "upd.csv").write_bytes(text.encode())
    settings = Settings.of((), columns, (), time_format, tz, None, None, None)
    with reading.scratch() as stack:
        contents = reading.read(Source(path, None, stack), settings, None, stack, lambda *_: None)
        rows = [row for batch in contents.batches() for row in to_dicts(batch, contents.fields)]
    assert not contents.is_newest_first
    return [tuple(format_timestamp(v) if name == "date" else v for name, v in row.items()) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        '# a "comment, with, many, commas\n\n' + CLEAN.replace("\nNG", "\n  # another\n,,,,\nNG"),
        'Prices,,,,\n"# a, comment",,,,\n' + CLEAN.replace("25\n", "25,\n"),
        CLEAN.replace(", ", ";").replace("Gas;", "Gas, ").replace(".", ","),
        CLEAN.replace(' "Gas, at the hub"', '" ""Gas"," at the hub"""'),
        CLEAN.replace(", Close, 02/01/2024", '," Close"," 02/01/2024"'),
        CLEAN.replace(", ", "\t").replace("Gas\t", "Gas, "),
        CLEAN.replace("-1234.25", '"(1,234.25)"').replace("9:30", "9:30:00 AM").replace(", Close", " ,Close "),
    ],
)
def test_the_loaders_csv_needs_no_options_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == FACTS


def test_a_guess_at_the_order_of_day_and_month_is_announced(tmp_path, caplog):
    read(tmp_path, "A,x,01/13/2024,1\n")
    assert not caplog.text
    read(tmp_path, CLEAN)
    assert "month first" in caplog.text


def test_a_zone_moves_times_and_not_days(tmp_path):
    assert [row[2] for row in read(tmp_path, CLEAN, tz="Asia/Tokyo")] == [
        "2024-02-01T00:00:00Z",
        "2024-01-02T00:30:00Z",
    ]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("NG, Close, 13/01/2024, 1", "month first"),
        ("NG, Close, 02/30/2024, 1", "not a time"),
        ("NG, Close, 01/03/2024, abc", "not a number"),
        (", Close, 01/03/2024, 1", "no relation"),
        ("NG, Close", "2 values"),
        ("NG, Close, 01/03/2024", "3 values"),
        ("NG, Close, 01/03/2024, 1,234.5", "quotes"),
        ("NG, Close, 01/03/2024, 1, a, b", "6 values"),
        ('"NG, Close, 01/03/2024, 1', "quote is not closed"),
    ],
)
def test_a_bad_line_is_named(tmp_path, bad, cause):
    with pytest.raises(tickplant.RowError, match=f"line 4.*{cause}"):
        read(tmp_path, f"# first\n{CLEAN}{bad}\n")


def test_other_files_with_no_header_are_not_taken_for_it(tmp_path):
    assert read(tmp_path, "A,B,31/01/2024,5,100\n")[0][3:] == (5, 100)
    assert read(tmp_path, "A,B,01/02/2024,5\n", "a,b,date,d", "%d/%m/%Y") == [("A", "B", "2024-02-01T00:00:00Z", 5)]


def test_a_new_table_is_keyed_by_fact_and_later_lines_win(bare, tmp_path):
    text = "A,x,01/03/2024,1\nA,x,01/03/2024,2\nB,x,01/02/2024,3\nB,x,01/02/2024,DELETED\n"
    (path := tmp_path / "facts.csv").write_text(text)
    assert bare.plant.load(path, bare.name) == 4
    assert [(row["relation"], row["value"]) for row in bare.plant.query(f"SELECT * FROM {bare.name}")] == [("A", 2.0)]
    bare.plant.create_stream("Keyless", bare.plant.describe(bare.name)["fields"])
    with pytest.raises(tickplant.DefinitionError, match="deletes facts, and Keyless has no key"):
        bare.plant.load(path, "Keyless")
