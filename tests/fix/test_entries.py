import pytest

from tickplant.actors.fix.entries import ENTRIES, OUTPUTS, Entries
from tickplant.actors.fix.message import Message, parse_timestamp
from tickplant.tuples.errors import SettingError
from tickplant.tuples.types import parse_fields


def column(name, text, requested=None, fields=OUTPUTS[ENTRIES].fields, tags=None):
    message = Message(f"8=FIX.4.4|9=0|{text}|10=000|".replace("|", "\x01").encode())
    return [row[name] for row in Entries(parse_fields(fields), tags or {}).rows(message, 7, requested)]


@pytest.mark.parametrize(
    ("text", "requested", "symbols"),
    [
        ("35=X|268=3|279=0|55=A|279=0|279=0|55=B", None, ["A", "A", "B"]),
        ("35=X|268=2|279=0|55=A|279=2|278=id", None, ["A", None]),
        ("35=X|268=2|279=0|55=A|279=0|48=123", None, ["A", "123"]),
        ("35=X|55=A|268=1|279=2|278=id", None, ["A"]),
        ("35=X|268=2|279=2|278=id|279=0|55=B", "A", ["A", "B"]),
        ("35=W|55=[N/A]|48=123|268=1|269=0", None, ["123"]),
        ("35=W|268=2|269=0|269=1|55=A", None, ["A", "A"]),
        ("35=W|55=A|268=0", None, ["A"]),
        ("35=X|268=0", None, []),
    ],
)
def test_whose_entry_it_is(text, requested, symbols):
    assert column("symbol", text, requested) == symbols


@pytest.mark.parametrize(
    ("sent", "entry", "time"),
    [
        ("20240301-12:00:00.5", "", "20240301-12:00:00.5"),
        ("20240301-12:00:00", "|272=20240228|273=23:00:00.123456789", "20240228-23:00:00.123456789"),
        ("20240301-12:00:00", "|273=20240301-11:00:00", "20240301-11:00:00"),
        ("20240301-12:00:00", "|60=20240301-11:00:00", "20240301-11:00:00"),
        ("20240301-00:00:01", "|273=23:59:59", "20240229-23:59:59"),
        ("20240229-23:59:59", "|273=00:00:01", "20240301-00:00:01"),
        ("20240301-21:00:00", "|273=08:00:00", "20240301-08:00:00"),
    ],
)
def test_when_it_happened(sent, entry, time):
    assert column("time", f"35=X|52={sent}|268=1|279=0{entry}") == [parse_timestamp(time)]


@pytest.mark.parametrize("entry", ["270=1,5", "270=NaN", "270=1_0", "271=1 000", "273=noon", "290=x"])
def test_a_bad_value_spoils_the_whole_message(entry):
    with pytest.raises(ValueError, match="is not a"):
        column("price", f"35=X|52=20240301-12:00:00|268=2|279=0|270=1|279=0|{entry}")


def test_fields_of_ones_own_come_from_the_entry_or_else_the_message():
    options = {"fields": "price double, feed string, again bool", "tags": {"feed": 1180, "again": 43}}
    text = "35=X|43=Y|1180=A|268=2|279=0|270=1.5|279=0|1180=B"
    found = [column(name, text, **options) for name in ("price", "feed", "again")]
    assert found == [[1.5, None], ["A", "B"], [True, True]]


@pytest.mark.parametrize(
    ("fields", "tags", "reason"),
    [
        ("prize double, time long", {}, "nothing fills the field prize.*price.*time must be timestamp"),
        ("price double", {"change": 451}, "has no field 'change'"),
        ("symbol string", {"symbol": 48}, "cannot be filled"),
    ],
)
def test_fields_that_cannot_be_filled_are_named(fields, tags, reason):
    with pytest.raises(SettingError, match=reason):
        Entries(parse_fields(fields), tags)
