"""Streams, tables, derived tables and wide tables as sources, and `load` reading the files back."""

import random
from decimal import Decimal

import pytest

import tickplant
from tests.spool.rig import FIELDS, KEY, TODAY, fact, line
from tickplant.actors.spool.preview import preview
from tickplant.actors.spool.redelivery import redeliver

BARS = ["symbol string", "day timestamp", "open decimal(2)", "close decimal(2)", "volume long", "note string"]
DAY = TODAY.isoformat()


def key(relation):
    return dict(zip(KEY, fact(relation), strict=False))


def test_a_table_gives_every_write_with_deletions_and_nulls(bare):
    bare.plant.create_table(bare.name, [*FIELDS, "note string"], KEY)
    bare.subscribe()
    bare.publish(key("A") | {"value": 1}, key("A") | {"value": 2}, key("A") | {"note": "x"}, key("B") | {"value": None})
    bare.plant.delete(bare.name, [key("A")])
    bare.run()
    assert bare.take(band="low") == [line(*"A", value=each) for each in (1.0, 2.0)] + [
        line("B", value=""),
        line("A", value="DELETED"),
    ]


def test_rows_that_are_no_facts_are_counted(bare):
    bare.plant.create_stream(bare.name, FIELDS)
    bare.subscribe()
    bare.publish(fact(None), ("A", "Close", None, 1), fact("A"))
    assert bare.run().warnings == ["left out for lack of a relation, a column or a date: 2 of the rows"]
    assert bare.take() == [line("A")]


def test_a_wide_table_is_mapped_to_facts(bare):
    bare.plant.create_table(bare.name, BARS, ["symbol", "day"])
    bare.subscribe(lines="IBM, Close\nIBM, volume")
    bare.publish(("IBM", DAY, 1, Decimal("2.50"), 300, "x"))
    bare.publish({"symbol": "IBM", "day": DAY, "volume": 400})
    bare.plant.delete(bare.name, [{"symbol": "IBM", "day": DAY}])
    for settings, cause in (({}, "list the fields of a wide table"), ({"columns": "note"}, "must be a number")):
        with pytest.raises(tickplant.DefinitionError, match=cause):
            bare.run(**settings)
    bare.run(columns="open, Close=close, volume")
    changes = [("Close", "2.50"), ("volume", 300), ("volume", 400), ("Close", "DELETED"), ("volume", "DELETED")]
    assert bare.take() == [line("IBM", column, value=value) for column, value in changes]


@pytest.mark.parametrize(
    ("fields", "settings", "rows", "values"),
    [
        (["id long"], {"key": "id"}, [{"id": 1, **key("A"), "value": 1}, {"id": 1, "value": 2}], [1.0, 2.0]),
        ([], {"key": KEY, "update_rules": {"value": "old.value + 5"}}, [fact("A", value=1)] * 2, [1.0, 6.0]),
    ],
    ids=["another key", "field rules"],
)
def test_a_table_whose_stream_does_not_show_its_facts(bare, fields, settings, rows, values):
    bare.plant.create_table(bare.name, FIELDS + fields, **settings)
    bare.subscribe()
    for row in rows:
        bare.publish(row)
        bare.run()
    assert bare.take() == [line("A", value=value) for value in values]


def test_a_derived_table_gives_each_subscriber_the_difference_from_what_it_had(bare):
    plant, pick = bare.plant, random.Random(1)
    plant.create_table("Raw", FIELDS, KEY, fsync=False)
    plant.create_table(bare.name, query="SELECT relation, `column`, date, value * 2 AS value FROM Raw WHERE value > 0")
    had = {"spock": {}, "kirk": {}}
    for round_ in range(12):
        plant.publish("Raw", [fact(pick.choice("ABCDEF"), value=pick.randrange(3)) for _ in range(3)])
        plant.delete("Raw", [key(pick.choice("ABCDEF"))])
        if round_ == 5:
            plant.restart_actor(f"table/{bare.name}")
        bare.subscribe()
        bare.subscribe("kirk", "/., Close" if round_ % 4 == 3 else "bad")
        bare.run()
        now = {row["relation"]: row["value"] for row in plant.query(f"SELECT * FROM {bare.name}")}
        for name in ["spock"] + ["kirk"] * (round_ % 4 == 3):
            expected = [line(each, value="DELETED") for each in sorted(had[name].keys() - now.keys())]
            expected += [line(each, value=value) for each, value in sorted(now.items() - had[name].items())]
            assert bare.take(name) == expected
            had[name] = now
    assert now and len(list((bare.spool / ".tickplant/copies").iterdir())) == 1
    with pytest.raises(tickplant.PositionError, match="only whole"):
        redeliver(plant, bare.spec(), "spock", 3, None)
    redeliver(plant, bare.spec(), "spock", "beginning", None)
    bare.run()
    assert bare.take() == [line(each, value=value) for each, value in sorted(now.items())]

    query = plant.describe(bare.name)["query"]
    plant.drop(bare.name)
    plant.drop("Raw")
    plant.create_table("Raw", FIELDS, KEY)
    plant.create_table(bare.name, query=query)
    assert "recreated" in bare.run().held["spock"] and bare.take() == []


def test_a_field_that_is_widened_and_a_class_with_no_facts(bare):
    bare.plant.create_stream(bare.name, [*FIELDS[:3], "value int"])
    bare.subscribe()
    bare.publish(fact("A", value=1))
    bare.plant.alter_stream(bare.name, widen=["value long"], add_classes={"News": ["relation string", "text string"]})
    bare.publish({"_class": "News", "relation": "A", "text": "up"}, key("A") | {"_class": bare.name, "value": 2**40})
    assert bare.run().warnings == []
    assert bare.take() == [line("A", value=1), line("A", value=2**40)]


def test_bars_that_age_out_of_a_table_are_not_deleted(bare):
    bare.plant.create_stream("Trades", ["time timestamp", "symbol string", "price double"], time="time")
    query = "SELECT symbol, time_bucket(days(1), time) AS day, max(price) AS High FROM Trades GROUP BY symbol, day"
    bare.plant.create_table(bare.name, query=query, keep_for=86_400)
    bare.subscribe()
    with bare.publisher(columns="High") as publisher:
        for days, price in ((9, 1), (9, 2), (0, 3)):
            bare.plant.publish("Trades", [(fact("", days_ago=days)[2] + "T10:00", "IBM", price)] * 2)
            publisher.take_turn()
    assert len(bare.plant.query(f"SELECT * FROM {bare.name}")) == 1
    assert bare.take() == [line("IBM", "High", 9, 1.0), line("IBM", "High", 9, 2.0), line("IBM", "High", 0, 3.0)]


def test_a_derived_table_with_two_values_for_a_fact_is_refused(bare):
    bare.plant.create_stream("Raw", FIELDS)
    bare.plant.create_table(bare.name, query="SELECT * FROM Raw")
    bare.subscribe()
    bare.plant.publish("Raw", [fact("A"), fact("A")])
    bare.run()
    assert bare.take() == [line("A")]
    bare.plant.publish("Raw", [fact("A", value=2)])
    with pytest.raises(tickplant.DefinitionError, match="two values for A, Close at 2024-03-28"):
        bare.run()


NAMES = [
    "7203",
    "A,B",
    'say "x"',
    "two\nlines",
    "cr\r\n#x",
    "=cmd()",
    "'=x",
    "-1",
    "#no",
    " pad ",
    "é;\t",
    '{"',
    "NA",
    "",
]
TIMES = ["2024-01-02", "2024-01-02T14:30Z", "2023-11-05T05:30Z", "2023-11-05T06:30Z", "2024-03-04T01:02:03.000000004Z"]


@pytest.mark.parametrize(
    ("type_", "values", "tz"),
    [
        ("double", [0.1 + 0.2, -1e-300, 1.7976931348623157e308, float("inf"), 1.234, None], "America/New_York"),
        ("decimal(38, 20)", [Decimal("-123456789012345678.12345678901234567891"), Decimal("1e-20")], "UTC"),
        ("long", [2**63 - 1, -5], "Asia/Kolkata"),
    ],
)
def test_load_reads_the_files_back_to_the_same_facts(bare, type_, values, tz):
    plant, pick = bare.plant, random.Random(2)
    plant.create_table(bare.name, [*FIELDS[:3], f"value {type_}"], KEY, fsync=False)
    plant.create_table("Copy", [*FIELDS[:3], f"value {type_}"], KEY, fsync=False)
    bare.subscribe(lines="/.*, [[all]]")
    keys = [dict(zip(KEY, (name, pick.choice(NAMES), time), strict=True)) for name in NAMES for time in TIMES]
    with bare.publisher(tz=tz) as publisher:
        for _ in range(2):
            plant.publish(bare.name, [each | {"value": pick.choice(values)} for each in pick.sample(keys, 60)])
            plant.delete(bare.name, pick.sample(keys, 10))
            publisher.take_turn()
        # The first of these files is the same as the third.
        for value in (values[0], values[1], values[0]):
            bare.publish(keys[0] | {"value": value})
            publisher.take_turn()
    for path in bare.files():
        plant.load(path, "Copy", tz=tz)
    sql = "SELECT * FROM {} ORDER BY relation, `column`, date"
    assert plant.query(sql.format("Copy")).to_dicts() == plant.query(sql.format(bare.name)).to_dicts()
    assert b"\n=" not in (text := b"\n" + bare.files()[0].read_bytes()) and b'"\'=cmd()"' in text


def test_the_preview_shows_what_each_line_matches(bare):
    bare.plant.create_table(bare.name, FIELDS, KEY)
    bare.publish(*(fact(name, column) for name in ("NG_1", "T:NG_2", "ING") for column in ("Open", "Close")))
    bare.subscribe(lines="/^NG_, Close\n/NG, [[all]]\ning, Close\nING, close")
    bare.subscribe("kirk", "bad")
    fault, *rows = preview(bare.plant, bare.spec(), None)
    assert "kirk/groups/G:1" in fault["note"] and not bare.spool.exists()
    assert [[row[each] for each in ("line", "relations", "series", "examples", "note")] for row in rows] == [
        [1, 2, 2, "NG_1 T:NG_2", None],
        [2, 3, 6, "ING NG_1 T:NG_2", "it matches every relation"],
        [3, 0, 0, "", "no relation matches; did you mean 'ING'?"],
        [4, 0, 0, "", "no column matches; did you mean 'Close'?"],
    ]
