"""Several message classes in one stream."""

import json
import re

import pandas
import pytest

import tickplant
from tests.gateway.clients import client_of
from tests.helpers import cli, wait_for
from tests.projects.projects import problems, rows, write
from tickplant.node.checking import check_project
from tickplant.project.specs import StreamSpec, settings_of
from tickplant.tuples.schema import Schema

BAR = "deltix.qsrv.hf.pub.BarMessage"
CLASSES = {"Trade": ["s string", "price double", "size long"], BAR: ["close double", "s string", "size long"]}
MIXED = [
    {"s": "A", "price": 1.5, "size": 1, "close": None, "_class": "Trade"},
    {"s": "B", "price": None, "size": 2, "close": 2.5, "_class": BAR},
    {"s": "A", "price": None, "size": None, "close": 3.5, "_class": BAR},
    {"s": "B", "price": 4.5, "size": 4, "close": None, "_class": "Trade"},
]


def schema(name="S", **settings):
    return StreamSpec(name, **settings).schema()


def test_what_is_read_can_be_published_again_in_every_form(plant, tmp_path):
    plant.create_table("T", classes=CLASSES, symbol="s")
    plant.publish("T", MIXED)
    read = plant.read("T")
    assert read.to_dicts() == MIXED and read.columns == list(MIXED[0])
    columns = {name: [row[name] for row in MIXED] for name in read.columns}
    forms = [columns, [tuple(row.values()) for row in MIXED], iter(MIXED), pandas.DataFrame(MIXED)]
    forms += [read.to_arrow(), read.to_pandas(), read.to_polars()]
    for form in forms:
        plant.publish("T", form)
    read.to_pandas().to_csv(tmp_path / "a.csv", index=False)
    assert [plant.load(tmp_path / "a.csv", "T") for _ in range(2)] == [4, 0]
    times = len(forms) + 2
    assert plant.read("T").to_dicts() == plant.query("SELECT * FROM T").to_dicts() == MIXED * times
    assert plant.read("T", symbols="B").to_dicts() == MIXED[1::2] * times
    assert plant.read("T", 2).to_dicts() == (MIXED * times)[2:]
    assert rows(plant, "SELECT sum(size) FROM T WHERE _class = 'Trade'") == [(5 * times,)]


def test_a_row_that_does_not_fit_its_class_keeps_the_whole_write_out(plant, tmp_path):
    plant.create_stream("S", classes=CLASSES)
    for row, message in [
        ({"_class": BAR, "price": 1.0}, f"row 4, field 'price': the class {BAR} has no such field"),
        ({"_class": "trade"}, "row 4, field '_class': there is no class 'trade'; did you mean 'Trade'?"),
        ({"s": "A"}, "row 4, field '_class': the row names no class"),
        ({"_class": 1}, "row 4, field '_class': expected string"),
    ]:
        with pytest.raises(tickplant.RowError, match=re.escape(message)):
            plant.publish("S", [*MIXED, row])
    with pytest.raises(tickplant.RowError, match="the class Trade has no such field"):
        plant.publish("S", {"close": [1.0]})
    (tmp_path / "a.csv").write_text(f"_class,price\nTrade,1\n{BAR},2\n")
    with pytest.raises(tickplant.RowError, match="row 1, field 'price'"):
        plant.load(tmp_path / "a.csv", "S")
    assert not len(plant.read("S"))
    with pytest.raises(tickplant.RowError, match="row 70000, field 'close'") as raised:
        plant.publish("S", [MIXED[0]] * 70_000 + [MIXED[0] | {"close": 1.0}])
    assert raised.value.rows_stored == len(plant.read("S")) == 65_536


def test_a_cursor_vouches_for_rows_of_one_class(plant):
    plant.create_stream("S", classes=CLASSES)
    with pytest.raises(tickplant.WriteError, match="must be of one class"), plant.writer("S", producer="p") as writer:
        for at, row in enumerate(MIXED):
            writer.write([row], cursor=b"%d" % at)
        writer.write([], cursor=b"none")
        writer.write(MIXED, cursor=b"all")
    with plant.writer("S", producer="p") as writer:
        assert (writer.cursor, plant.read("S").to_dicts()) == (b"none", MIXED)


def test_a_key_spans_the_classes_unless_the_class_is_part_of_it(plant):
    plant.create_table("Merged", classes=CLASSES, key="s")
    plant.create_table("Apart", classes=CLASSES, key="s, _class")
    for name in ("Merged", "Apart"):
        plant.publish(name, MIXED)
    assert rows(plant, "SELECT * FROM Merged ORDER BY s") == [("A", 1.5, None, 3.5, BAR), ("B", 4.5, 4, 2.5, "Trade")]
    plant.delete("Merged", [("A",)])
    plant.publish("Merged", [{"_class": BAR, "s": "B", "CQSDelete": True}, {"_class": BAR, "s": "C"}])
    assert rows(plant, "SELECT s, _class FROM Merged") == [("C", BAR)]
    plant.delete("Apart", [("A", BAR)])
    assert plant.delete_where("SELECT * FROM Apart WHERE price > 4") == 1
    assert plant.query("SELECT * FROM Apart ORDER BY s").to_dicts() == MIXED[:2]
    with pytest.raises(tickplant.RowError, match="'_class': a key cannot be null"):
        plant.delete("Apart", [{"s": "A"}])


def test_one_named_class_reads_plainly_and_may_be_named_in_a_write(plant):
    plant.create_stream("S", classes={BAR: "n long"})
    plant.publish("S", [{"n": 0}, {"n": 1, "_class": BAR}])
    plant.publish("S", pandas.DataFrame({"n": [2], "_class": [BAR]}))
    for wrong in ([{"n": 3, "_class": "S"}], {"n": [3], "_class": ["S"]}):
        with pytest.raises(tickplant.RowError, match=f"one class is {BAR}, not 'S'"):
            plant.publish("S", wrong)
    assert plant.read("S").to_dicts() == [{"n": n} for n in range(3)]
    plant.create_stream("Own", "_class long")
    plant.publish("Own", [{"_class": 1}])
    assert plant.read("Own").to_dicts() == [{"_class": 1}]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": {"A": "n int", "B": "n long"}}, "n is int in A and long in B"),
        ({"classes": {"A": "n int", "B": "m int"}, "key": "n"}, "in the class B, the key column 'n' is not a field"),
        ({"classes": {"A": "n int", "B": "_class string"}}, "'_class' is reserved"),
        ({"classes": {"A b": "n int"}}, "a class's name is"),
        ({"classes": {"A": []}}, "between 1 and 1024 fields"),
        ({"classes": ["A"]}, "a map from each class's name"),
        ({"classes": {"A": "n int"}, "fields": "m int"}, "not both"),
        ({"fields": "n int", "instrument_type": "n"}, "must be a string"),
    ],
)
def test_unsound_definitions(settings, message):
    with pytest.raises(tickplant.DefinitionError, match=message):
        StreamSpec("S", **settings)


def test_a_schema_as_settings_and_the_least_that_holds_two():
    one = schema(fields="s string, size int, kind string", instrument_type="kind")
    other = schema(classes={"Q": "kind string, size long, s string", "S": "v int, kind string, s string"}, symbol="s")
    both = one.joined_with(other)
    joined = {"S": "s string, size long, kind string, v int", "Q": "kind string, size long, s string"}
    assert both == schema(classes=joined, symbol="s", instrument_type="kind") == both.joined_with(one)
    assert not one.objections_to(both)
    for each in (one, other, both):
        assert schema("Another", **settings_of(each)) == schema(**settings_of(each)) == each
        assert Schema.from_wire(each.to_wire()) == each
    with pytest.raises(tickplant.DefinitionError, match="size cannot be both int and string"):
        one.joined_with(schema(fields="size string"))
    with pytest.raises(tickplant.DefinitionError, match="the key would change"):
        one.joined_with(schema(fields="s string", key="s"))


def test_classes_in_a_file_keep_their_dots_their_order_and_their_lines(tmp_path):
    conf = 'tables.T.classes {\n a.b.X = ["n int"]\n "c.Y" = "m int"\n a.b.Z = [\n"n int",\n"%s"]\n}'
    built = check_project(write(tmp_path, {"tickplant.conf": conf % "z long"}))
    assert list(built.draft.contents.streams["T"].spec.classes) == ["a.b.X", "c.Y", "a.b.Z"]
    [problem] = problems(tmp_path, {"tickplant.conf": conf % "z lung"})
    assert problem.startswith("tickplant.conf:6: T: unknown type 'lung'")


@pytest.mark.slow
def test_a_project_with_a_simulation_an_alert_and_the_gateway(tmp_path):
    conf = """
        tables.T { classes { Trade = "s string, price double", %s } }
        streams.Out { classes { Note = "text string", Jump = "s string" } }
        alerts.jump { query = "SELECT s FROM T WHERE s = 'X'", actions = [{ publish = Out, row = { %s } }] }
        adapters.sim { type = simulation, into = T, rows = 3, flat-out = true }
    """
    bar, row = 'a.Bar = "close double, s string"', '_class = Jump, s = "$s"'
    [problem] = problems(tmp_path, {"tickplant.conf": conf % (bar, 's = "$s"')})
    assert "the class Note has no field 's'" in problem
    write(tmp_path, {"tickplant.conf": conf % (bar, row)})
    with tickplant.start(tmp_path, http_port=0, log_level="error") as plant, client_of(plant.http_url) as http:
        wait_for(lambda: rows(plant, "SELECT _class FROM T") == [("Trade",)] * 3)
        assert http.get("/tables/T").json()["classes"]["a.Bar"] == {"close": "double", "s": "string"}
        assert http.post("/tables/T/tuples", json=[{"_class": "a.Bar", "s": "X", "close": 0.5}]).is_success
        assert http.post("/tables/T/tuples", json=[{"_class": "a.Bar", "price": 0.5}]).status_code == 400
        found = http.get("/tables/T/tuples", params={"query": "SELECT * FROM T WHERE _class = 'a.Bar'"}).json()
        assert found["data"] == [{"s": "X", "price": None, "close": 0.5, "_class": "a.Bar"}]
        assert wait_for(lambda: plant.read("Out").to_dicts()) == [{"text": None, "s": "X", "_class": "Jump"}]
        assert rows(plant, "SELECT Fields FROM LVTables WHERE Name = 'T'")[0][0].endswith("_class string")

        with pytest.raises(tickplant.DefinitionError, match="change it there and reload"):
            plant.alter_stream("T", add="venue string")
        write(tmp_path, {"tickplant.conf": conf % (f'{bar}, Halt = "why string"', row)})
        plant.reload()
        plant.publish("T", [{"_class": "Halt"}])
        assert [each["_class"] for each in plant.read("T")][-3:] == ["Trade", "a.Bar", "Halt"]


@pytest.mark.slow
def test_the_commands(plant):
    def run(*arguments):
        ran = cli(*arguments, url=plant.url)
        return ran.stderr if ran.returncode else ran.stdout

    options = ["--class", "a.Trade=s string, size int", "--class", "Quote=s string, bid decimal(38, 4)"]
    assert not run("create-stream", "S", *options, "--symbol", "s", "--retain-for", "2h", "--retain-bytes", "1MiB")
    options = ["--add-to", "Quote=ask double", "--widen", "size long", "--add-class", "Halt=s string"]
    assert not run("alter-stream", "S", *options)
    classes = {
        "a.Trade": "s string, size long",
        "Quote": "s string, bid decimal(38, 4), ask double",
        "Halt": "s string",
    }
    plant.create_stream("S", classes=classes, symbol="s", retain_for=7200, retain_bytes=1 << 20)
    assert json.loads(run("describe", "S", "--format", "jsonl")) == plant.describe("S")
    assert 'class a.Trade,"s string, size long"' in run("describe", "S", "--format", "csv").splitlines()
    assert run("alter-stream", "S", "--add", "size int").startswith("tickplant: the field size is long already")
    assert not run("drop", "S")
    assert run("describe", "--format", "csv") == "name,kind,key,time,fields\n"
