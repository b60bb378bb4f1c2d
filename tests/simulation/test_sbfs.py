"""What .sbfs files say, and what is played for it."""

import bz2
import shutil
from collections import Counter
from decimal import Decimal
from itertools import pairwise

import pytest

from tests.helpers import shared_file
from tests.simulation.rig import NOW, all_rows, column, custom, describing, drawn, field, filed, sbfs
from tests.simulation.test_pacing import schedule
from tickplant import Error
from tickplant.project.simulation.spec import SimulationSpec
from tickplant.project.specs import StreamSpec
from tickplant.tuples.times import parse_timestamp

BY_NAME = 'ColumnMappingMethod="NAME"'
TRADE = field("symbol", "string"), field("price", "double")


def play(rig, stream, data=None, **settings):
    if data is not None:
        (rig.folder / "data.csv").write_bytes(data.encode())
    return rig.rows(file=rig.write("feed.sbfs", sbfs(stream)), **settings)


def values(rig, type_, inside, rows=2000):
    return [row["v"] for row in play(rig, custom(field("v", type_, inside)), rows=rows)]


def enumerated(**weights):
    entries = "".join(f'<EnumeratedDist value="{value}" weight="{weight}"/>' for value, weight in weights.items())
    return drawn("Enumerated", 'EnumeratedDistMethod="SpecifiedValues"', entries)


def conditional(on, *cases):
    tests = [(f'Value="{value}"' if value else 'MatchAnyValue="true"', then) for value, then in cases]
    inside = "".join(f'<Cases><NamesAndValues Name="{on}" {test}/>{then}</Cases>' for test, then in tests)
    return drawn(
        "Conditional", "", f"<ConditionalCases><FieldDependedOn>{on}</FieldDependedOn>{inside}</ConditionalCases>"
    )


def constant(value):
    return drawn("Constant", f'ConstantValue="{value}"')


@pytest.mark.parametrize(
    ("type_", "inside", "expected"),
    [
        ("int", constant("1.0E3"), [1000] * 5),
        ("string", constant("null"), [None] * 5),
        ("string", constant(""), [""] * 5),
        ("bool", constant("true"), [True] * 5),
        ("timestamp", drawn("Random"), [NOW] * 5),
        ("long", drawn("Incremented"), [0, 1, 2, 3, 4]),
        ("long", drawn("Incremented", 'MinValue="1.0" MaxValue="3.0" StartValue="2.0"'), [2, 3]),
        ("int", drawn("Incremented", 'MinValue="1.0" MaxValue="3.0" StartValue="2.0" Cycle="true"'), [2, 3, 1, 2, 3]),
        ("double", drawn("Incremented", 'StartValue="0.5"'), [0.5, 1.5, 2.5, 3.5, 4.5]),
        ("int", drawn("Random", 'MinValue="7" MaxValue="7"'), [7] * 5),
    ],
)
def test_methods_with_one_answer(rig, type_, inside, expected):
    assert values(rig, type_, inside, rows=5) == expected


def test_methods_that_draw(rig):
    counts = Counter(values(rig, "string", enumerated(a=3, never=0, b=1)))
    assert counts.keys() == {"a", "b"} and 1400 < counts["a"] < 1600
    assert len(set(values(rig, "string", drawn("Enumerated", 'NumRandomEnumValues="6"')))) == 6
    assert set(values(rig, "int", drawn("Uniform", 'MinValue="-2" MaxValue="2.0"'))) == {-2, -1, 0, 1, 2}
    huge = values(rig, "long", drawn("Uniform", 'MinValue="-9.223372036854776E18" MaxValue="9.223372036854776E18"'))
    assert min(huge) < -9e18 and max(huge) > 9e18
    assert set(map(len, values(rig, "blob", drawn("Random", 'UseRandomSize="true" BlobMinSize="2"')))) == {
        2,
        3,
        4,
        5,
        6,
    }
    walk = values(rig, "double", drawn("Random", 'MinValue="5" MaxValue="20" StartValue="10"'), rows=20_000)
    assert walk[0] == 10 and 5 <= min(walk) < 6 and 19 < max(walk) <= 20
    assert max(abs(after - before) for before, after in pairwise(walk)) < 1


def test_nested_fields_and_cases_that_depend_on_later_fields(rig):
    size = conditional("side", (None, constant(0)), ("buy", constant(1)))
    leg = field("size", "int", size) + field("side", "string", enumerated(buy=1, sell=1))
    leg += field("note", "string", conditional("size", ("1", constant("bought"))))
    legs = f"""<DataType DataTypeName="list"><ElementType DataTypeName="tuple"><Schema>{leg}</Schema></ElementType>
        {drawn("ListSize", 'MinValue="0" MaxValue="2"')}</DataType>"""
    found = values(rig, "list", legs)
    assert set(map(len, found)) == {0, 1, 2}
    assert {tuple(each.values()) for legs in found for each in legs} == {(1, "buy", "bought"), (0, "sell", None)}


def test_numbers_take_the_tables_types(rig):
    stream = custom(field("price", "double", drawn("Uniform")), field("count", "int", drawn("Uniform")))
    for row in play(rig, stream, fields=["count double", "price decimal(2)", "other string"], rows=50):
        assert type(row["price"]) is Decimal and row["count"].is_integer()


def test_several_streams_keep_their_own_paces_and_limits(rig):
    streams = (
        custom(*TRADE, options='DataRatePerSecond="2.0" MaxTuples="3"'),
        custom(*TRADE, options='MaxTuples="2"', name="R"),
    )
    file = rig.write("feed.sbfs", sbfs(*streams))
    assert [(each.part.into, schedule(each)) for each in rig.tracks(file=file)] == [
        ("S", [0, 500, 1000]),
        ("R", [0, 100]),
    ]
    assert schedule(rig.track(file=file, sim_stream="S", speed=5, rows=2)) == [0, 100]
    assert rig.rows(file=file, sim_stream="R") == all_rows(rig.tracks(file=file)[1])
    with pytest.raises(Error, match="choose one of S, R"):
        rig.tracks(["symbol string", "price double"], file=file)


@pytest.mark.parametrize(
    ("fields", "schema", "source", "data"),
    [
        (TRADE, "", "", "A ,1.5\nB,-\n"),
        (TRADE, "", 'SkipLineCount="2"', 'an "odd title\r\nX,9\r\nA,1.5\r\nB,\r\n'),
        (TRADE, "", 'SkipLineCount="300"', "X,9\n" * 300 + "A,1.5\nB,\n"),
        (TRADE, "", 'SkipLineCount="1"', "\ufeffs\tp\nA\t1.5\nB\t\n"),
        (TRADE, "", 'SkipLineCount="1"', "s,p\rA,1.5\rB,\r"),
        (TRADE, "", "", "Symbol,Price\nA,1.5\nB,\n"),
        (TRADE, "", 'QuoteChar="39"', "'A','1.5','x,\"y'\n'B',,z\n"),
        (TRADE, BY_NAME, "", "extra,Price,symbol\nx,1.5,A\ny,,B\n"),
        (TRADE, BY_NAME, 'SkipLineCount="1"', "price,symbol\n1.5,A\n,B\n"),
        (TRADE, BY_NAME, 'SkipLineCount="1"', "Trades\nprice,symbol\n1.5,A\n,B\n"),
        (
            (field("symbol", "string", column(3)), field("price", "double", "<DataSourceMapping/>")),
            "",
            "",
            "1.5,x,A\n,y,B",
        ),
    ],
)
def test_mapping_columns(rig, fields, schema, source, data):
    rows = play(rig, filed(*fields, schema=schema, source=source), data)
    assert rows == [{"symbol": "A", "price": 1.5}, {"symbol": "B", "price": None}]


def test_another_quote_leaves_both_quotes_in_the_text(rig):
    rows = play(rig, filed(*TRADE, source='QuoteChar="39"'), "'it''s 5\", or so',1\n")
    assert rows == [{"symbol": "it's 5\", or so", "price": 1}]


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("MM/dd/yyyy HH:mm:ss", "3/7/2011 9:05:01", "2011-03-07T09:05:01"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSZ", "2011-03-07T09:05:01.250-0500", "2011-03-07T14:05:01.25"),
        ("EEE, d MMM yy h:mm a", "Mon, 7 Mar 11 2:05 PM", "2011-03-07T14:05"),
        ("yyyyMMdd hh:mm", "20110307 14:05", "2011-03-07T14:05"),
        ("HH:mm:ss.SSS", "09:30:00.125", "1970-01-01T09:30:00.125"),
        ("", "2011-03-07 09:05:01.250-0500", "2011-03-07T14:05:01.25"),
    ],
)
def test_java_patterns(rig, pattern, text, expected):
    stream = filed(field("n", "int"), field("at", "timestamp"), source=f'TimestampFormat="{pattern}"')
    assert play(rig, stream, f'1,"{text}"\n') == [{"n": 1, "at": parse_timestamp(expected)}]


@pytest.mark.parametrize("clock", [["0", "0.25", "2"], [f"2020-01-01 00:00:0{each}" for each in ("1", "1.25", "3")]])
def test_a_packed_file_loops_at_the_timing_of_an_unmapped_column(rig, clock):
    (rig.folder / "data.csv.bz2").write_bytes(bz2.compress("".join(f"A,1.5,{each}\n" for each in clock).encode()))
    options = 'DataGenRateMethod="TimestampFromColumn" TimeStampColumn="3" LoopOnTupleBuffer="true" MaxTuples="5"'
    file = rig.write("feed.sbfs", sbfs(filed(*TRADE, options=options, file="data.csv.bz2")))
    assert schedule(rig.track(file=file)) == [0, 250, 2000, 3000, 3250]
    (rig.folder / "data.csv.bz2").write_bytes(bz2.compress(b"A,1.5,0\n")[:20] + b"damage" * 9)
    with pytest.raises(Error, match="damaged"):
        rig.track(file=file)


def nested_lists(depth):
    type_, inside = ("list", nested_lists(depth - 1)) if depth else ("int", "")
    return f'<ElementType DataTypeName="{type_}">{inside}</ElementType>' + drawn("ListSize", 'MaxValue="1000"')


@pytest.mark.parametrize(
    ("stream", "data", "message"),
    [
        ("", None, "has 0 SimStreams"),
        (custom(*TRADE) * 2, None, "two SimStreams"),
        (custom(), None, "between 1 and 1024 fields"),
        (custom(field("f", "function")), None, r"feed.sbfs:2: DataTypeName 'function' cannot be played"),
        (custom(field("v", "int", drawn("Unifrom"))), None, "did you mean 'Uniform'"),
        (custom(field("v", "int", constant("1.5"))), None, "does not fit the type int"),
        (custom(field("v", "int", drawn("Uniform", 'MinValue="5" MaxValue="1"'))), None, "above MaxValue"),
        (custom(field("v", "int", drawn("Uniform", 'MaxValue="1E999999999"'))), None, "MaxValue is a number"),
        (custom(field("v", "string", enumerated(a=0))), None, "some above it"),
        (custom(field("v", "int", conditional("v", ("1", constant(1))))), None, "depend on each other"),
        (custom(field("v", "int", conditional("w", ("1", constant(1))))), None, "no field 'w'"),
        (custom(field("v", "list", nested_lists(2))), None, "at most 500,000 values"),
        (custom(*TRADE, options='DataRatePerSecond="0"'), None, "DataRatePerSecond is from"),
        (custom(*TRADE).replace("Custom", "JDBC"), None, "'JDBC' cannot be played"),
        (filed(*TRADE), None, "data.csv, which is missing"),
        (filed(*TRADE, source='TimestampFormat="yyyy-ww"'), "", "'ww' in TimestampFormat"),
        (filed(*TRADE, source='SkipLineCount="1"'), "title\nA,1\nB,2\nC,x\n", "data.csv, line 4, column 'price'"),
        (filed(*TRADE), "A,oops\nB,2\nC,3\n", "'A,oops' is a bad row or a header"),
        (filed(field("v", "int", column(3))), "1,2\n", "has 2 columns"),
        (filed(*TRADE, schema=BY_NAME), "symbol,prize\nA,1\n", "no column named 'price'"),
        (filed(*TRADE, schema=BY_NAME), "A,1\n", "no header"),
    ],
    ids=range(21),
)
def test_faults_are_named(rig, stream, data, message):
    with pytest.raises(Error, match=message):
        play(rig, stream, data, rows=1)


def test_nothing_is_ignored_silently(rig):
    stream = custom(field("v", "int", drawn("Random", 'Step="2"', "<Bias/>")), options='LogToInput="true"')
    spec = SimulationSpec(file=rig.write("feed.sbfs", sbfs(stream)))
    log, step, bias = spec.check(rig.folder, describing(StreamSpec("S", ["v int"])))
    assert "feed.sbfs:1: LogToInput" in log and "feed.sbfs:2: the attribute Step" in step and "element Bias" in bias


TOY = 'attributes,class\n"[0.5,1.5]",1\n', {"class": 1, "attributes": [0.5, 1.5]}
NUMBERED = ",".join(f"c{n}" for n in range(1, 96)) + "\n" + ",".join(map(str, range(1, 96)))
EDIT = {"pageName": "Tick, tock", "diffURL": "u", "editor": "e", "lineDelta": -3, "comment": "c"}


@pytest.mark.parametrize(
    ("name", "files", "data", "expected"),
    [
        ("BatchTester", ["toyTesting.csv"], *TOY),
        ("BatchTrainer", ["toyTraining.csv"], *TOY),
        ("OnlineSample", ["toyTraining.csv", "toyTesting.csv"], *TOY),
        ("SmileOps", ["SimpleTestCoded.csv"], NUMBERED, {"Y": 1, "data": list(range(2, 12))}),
        ("CorrelationSample", ["SensorData.csv"], NUMBERED, {"Outcome": 4, "data": list(range(6, 96))}),
        ("recording", ["recording.csv"], f'{",".join(EDIT)}\n"Tick, tock",u,e,-3,c\n', EDIT),
    ],
    ids=range(6),
)
def test_real_files_name_the_data_that_they_lack_and_play_with_it(rig, name, files, data, expected):
    (real,) = shared_file("data/liveview").rglob(f"{name}.sbfs")
    shutil.copy(real, rig.folder)
    for file in files:
        with pytest.raises(Error, match=f"{file}, which is missing"):
            rig.tracks(file=real.name)
        rig.write(file, data)
    played = [row for track in rig.tracks(file=real.name) for row in all_rows(track)]
    flat = [{name: list(each.values()) if type(each) is dict else each for name, each in row.items()} for row in played]
    assert flat == [expected] * len(files)
