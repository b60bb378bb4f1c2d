import pytest

from tests.helpers import ROOT, cli
from tests.projects.projects import LVCONF, aggregation, columns, lvconf, problems, write
from tickplant.node.checking import check_project
from tickplant.project.problems import Level
from tickplant.project.reading import read_project

QUOTES = columns("symbol string, bid double, size int", "symbol")
TOTALS = columns("symbol string, n int", "symbol")
CONF = "tickplant.conf"


def assert_found(found, *expected):
    assert len(found) == len(expected), "\n".join(found)
    for text, (place, *parts) in zip(found, expected, strict=True):
        assert text.startswith(f"{place}: ") and all(part in text for part in parts), text


def test_every_error_is_reported_at_once_with_its_place(tmp_path):
    conf = """\
streams.Trades {
  fields = ["time timestamp",
            "price dubble",
            "size lng"]
  time = tim
  retain-fro = 1d
  fsync = maybe
}
tables.Bars { query = "SELECT sum(sise) FROM Quotes" }
tables.Cheap { query = "SELECT * FROM Trades WHERE price < 1" }
tables.Lost { stream = Trade }
tables.OfLost { query = "SELECT * FROM Lost" }
tables.A { query = "SELECT * FROM B" }
tables.B { query = "SELECT * FROM A" }
tabels.C { fields = "n long" }
actors.feed { class = "nowhere:Feed", restart = always }
adapters.play { type = simulator }
port = 70000
"""
    files = {CONF: conf} | lvconf("Quotes", QUOTES + '<indexes/>\n<indices><index><field ref="ask"/></index></indices>')
    files |= lvconf("Totals", TOTALS + aggregation("Quotes", "max(bid) AS n, count() AS m"))
    files |= lvconf("Orphan", TOTALS + aggregation("Qoutes", "count() AS n"))
    files[f"{LVCONF}/Named.lvconf"] = lvconf("Other", TOTALS)[f"{LVCONF}/Other.lvconf"]
    files[f"{LVCONF}/Bomb.lvconf"] = '<!DOCTYPE a [\n<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><a>&b;</a>'
    assert_found(
        problems(tmp_path, files),
        ("Bomb.lvconf:2", "entities are refused"),
        ("Named.lvconf:2", "has the id 'Other'", "rename the file to Other.lvconf"),
        ("Orphan.lvconf:5", "did you mean 'Quotes'"),
        ("Quotes.lvconf:5", "<indexes>", "did you mean 'indices'"),
        ("Quotes.lvconf:6", "no field 'ask'"),
        ("Totals.lvconf:5", "n is declared as int, and its value is of type double", "no field 'm'"),
        ("tickplant.conf:3", "unknown type 'dubble'"),
        ("tickplant.conf:4", "unknown type 'lng'"),
        ("tickplant.conf:5", "did you mean 'time'"),
        ("tickplant.conf:6", "'retain-fro'; did you mean 'retain-for'"),
        ("tickplant.conf:7", "true or false"),
        ("tickplant.conf:9", "did you mean 'size'", "^"),
        ("tickplant.conf:11", "did you mean 'Trades'"),
        ("tickplant.conf:13", "A is made from B, which is made from A"),
        ("tickplant.conf:15", "did you mean 'tables'"),
        ("tickplant.conf:16", "no restart 'always'"),
        ("tickplant.conf:16", "no module nowhere"),
        ("tickplant.conf:17", "did you mean 'simulation'"),
        ("tickplant.conf:18", "0 to 65535"),
    )
    for command in (["check", tmp_path], ["run", tmp_path, "--port", 0]):
        ran = cli(*command, cwd=tmp_path)
        assert ran.returncode == 1 and "19 errors" in ran.stderr and "Traceback" not in ran.stderr
        assert f"{tmp_path}/tickplant.conf:11: error: " in ran.stderr
    assert not (tmp_path / "data").exists()


RULE = '<fields><field name="k" type="int"/><field name="n" type="int">{}</field></fields>\n'
RULE += '<primary-key><field ref="k"/></primary-key>\n'


@pytest.mark.parametrize(
    ("inside", "line", "message"),
    [
        (QUOTES.split("\n")[0], 2, "needs a key"),
        (QUOTES.replace("primary-key", "primary_key"), 4, "did you mean 'primary-key'"),
        (QUOTES.replace('type="double"', 'typ="double"'), 3, "did you mean 'type'"),
        (QUOTES.replace('"string"', '"text"'), 3, "symbol: unknown type 'text'"),
        (QUOTES.replace('"size"', '"bid"'), 3, "two fields are named 'bid'"),
        (QUOTES.replace("</fields>", ""), 6, "mismatched tag"),
        (RULE.format("<insert-rule>'one'</insert-rule>"), 3, "int"),
        (RULE.format("<update-rule>old.m + 1</update-rule>"), 3, "'m'"),
        (RULE.format("") + "<field-rules><rule><when/></rule></field-rules>", 5, "<when> is not known"),
        ('<import-schema from="a.b" schema="c"/><primary-key><field ref="k"/></primary-key>', 3, "a/b.sbint"),
        (TOTALS + '<data-sources><data-source><application application-ref="X"/></data-source></data-sources>', 5, "X"),
        (TOTALS + aggregation("Q", "count() AS n", "<projection>1 AS n</projection>"), 5, "takes one <projection>"),
        (columns("bid string, n int", "bid") + aggregation("Q", "count() AS n"), 5, "bid is declared as string"),
        (TOTALS + aggregation("Q", "count()"), 5, "no field 'count()'"),
        (TOTALS + aggregation("Q", "count() AS n", "<filter>bid > 1</filter>"), 5, "<filter> is not known"),
        (columns("venue string, n int", "venue") + aggregation("Q", "count() AS n"), 5, "no column 'venue'"),
    ],
)
def test_one_mistake_in_an_lvconf_file_is_one_error(tmp_path, inside, line, message):
    files = lvconf("T", inside) | lvconf("Q", QUOTES) | {CONF: 'tables.Over.query = "SELECT * FROM T"'}
    assert_found(problems(tmp_path, files), (f"T.lvconf:{line}", message))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("\ntables.T { query = SELECT * FROM U }", 2, "put text in quotes"),
        ("tables.T { fields = ${NO_SUCH_VARIABLE} }", 1, "NO_SUCH_VARIABLE:-default"),
        ('\ninclude "absent.conf"', None, "cannot be read"),
        ('include "tickplant.conf"', None, "tickplant.conf"),
        ('tables.T { feilds = "n long" }', 1, "did you mean 'fields'"),
        ('tables.T { fields = "n long", keep-rows = 1, keep_rows = 2 }', 1, "given twice"),
        ('tables.T { fields = "n long", retain-for = soon }', 1, "a span such as"),
        ('tables.T { fields = "n long", lateness = 1 }', 1, "goes with query"),
        ('tables.T { fields = "n long", node = b }', 1, "no node 'b'"),
        ('tables.LVTables { fields = "n long" }', 1, "system table"),
        ('tables."a/b" { fields = "n long" }', 1, "a name is"),
        ("tables.T = 1", 1, "block of settings"),
        ("tables = [1]", 1, "named blocks"),
        ("tables.T { keep-rows = 1 }", 1, "give a table one of"),
        ("actors.a { args = [] }", 1, "name its class"),
        ('actors.a { class = "feed:Fed" }', 1, "did you mean 'Feed'"),
        ('actors.a { class = "typo:Feed" }', 1, "typo.py:1 is not Python"),
        ("tables.A { stream = S } }\ntables.B { stream = S }", 1, "closes nothing"),
        ("\nactors.a.args = [wss://host/feed\n]", 2, "address in quotes"),
        ('tables.T { query = """SELECT Name,\n\n  Stat FROM LVActors""" }', 3, "did you mean 'State'"),
        ('tables.T { query = "SELECT 1", time = "\\ud800" }', None, "not Unicode"),
        ("data = ${file:~nobody-at-all/x}", 1, "cannot be read"),
        ("a = " + "[" * 5000, None, "deep"),
        ("a0 = xy\n" + "".join(f"a{n + 1} = ${{a{n}}}${{a{n}}}\n" for n in range(60)), 17, "once substituted"),
        ("a = xy\n" + "a = ${a}${a}\n" * 60, 61, "once substituted"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_one_mistake_in_tickplant_conf_is_one_error(tmp_path, text, line, message):
    [found] = problems(tmp_path, {CONF: text, "feed.py": "class Feed: pass", "typo.py": "class Feed"})
    assert message in found and (line is None or found.startswith(f"{CONF}:{line}: "))


def test_nothing_in_an_lvconf_file_is_passed_over_in_silence(tmp_path):
    extras = "<table-delete-rule>bid > 1</table-delete-rule>\n<variables/>\n<novelty/>\n<persistence folder='x'/>"
    files = lvconf("T", QUOTES + extras, attributes='snapshot-parallelism="2"') | lvconf("M", "1", "expr-macro")
    files[f"{LVCONF}/old/U.lvconf"] = ""
    assert_found(
        problems(tmp_path, files, Level.WARNING),
        ("M.lvconf:2", "<expr-macro> is not applied"),
        ("T.lvconf:5", "<table-delete-rule> is not applied", "keep-for"),
        ("T.lvconf:7", "<novelty> is not known"),
        ("U.lvconf:None", "subfolders"),
    )
    assert_found(problems(tmp_path, level=Level.NOTE), ("T.lvconf:2", "parallelism"), ("T.lvconf:8", "<persistence>"))
    assert cli("check", tmp_path).returncode == 0


def test_settings_may_be_typed_in_other_ways(tmp_path):
    clean = 'tables.T { fields = ["k string", "n int"], key = [k], retain-for = 90, retain-bytes = 1048576 }'
    clean += '\ntables.T { fsync = false, insert-rules.n = "1" }'
    typed = (
        '\ufeff// shared\r\nbase { Retain_For: 1.5 minutes, RETAIN-BYTES = 1MiB, fsync = No }\r\ninclude "more.conf"'
    )
    more = 'Tables { T = ${base} { fields = "k STRING, n Int", key = k, insert_rules { n = 1 } } }'
    one, other = (
        check_project(write(tmp_path / name, files))
        for name, files in {"clean": {CONF: clean}, "typed": {CONF: typed, "more.conf": more}}.items()
    )
    assert not other.project.problems.of(*Level)
    assert [each.spec for each in one.draft.contents.by_actor().values()] == [
        each.spec for each in other.draft.contents.by_actor().values()
    ]


def test_variables_keep_their_text_and_all_that_are_unset_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("VERSION", "1.10")
    block = '{ a = ${VERSION:-x}, b = ${U:-tcp://host:80/x#y}, c = ${U:-7}, d = ${U:-[1]}, e = "${VERSION}", c = 8 }'
    write(tmp_path, {CONF: f'actors.a.kwargs {block}\ntables {{ include "more.conf" }}', "more.conf": "\nT.x = 1"})
    expected = {"a": "1.10", "b": "tcp://host:80/x#y", "c": 8, "d": [1], "e": "${VERSION}"}
    assert read_project(tmp_path).definitions["actor/a"].settings["kwargs"] == expected
    assert_found(
        problems(tmp_path, level=Level.WARNING), (f"{CONF}:1", "is plain text"), (f"{CONF}:1", "replaces the c")
    )
    assert problems(tmp_path)[0].startswith("more.conf:2: T: a table has no setting 'x'")
    found = problems(tmp_path, {CONF: "port = ${AA}\nhost = ${BB}"})
    assert_found(found, (f"{CONF}:1", "AA is not set"), (f"{CONF}:2", "BB is not set"))


def test_a_folder_that_is_no_project_says_so(tmp_path):
    for folder, message in [(tmp_path, "neither tickplant.conf nor lvconf"), (tmp_path / "absent", "not a folder")]:
        ran = cli("check", folder)
        assert ran.returncode == 1 and message in ran.stderr


def test_the_demo_is_an_ordinary_project():
    assert not check_project(ROOT / "examples/demo").project.problems.of(*Level)


def test_each_faulty_item_of_a_list_is_reported_on_its_own_line(tmp_path):
    actions = "[\n{ publish = Nowhere }\n{ publish = T }\n{ command = absent }\n]"
    conf = 'tables.T.fields = "n long"\ntables.U.fields = "n long"\n'
    conf += f'alerts.a {{ query = "SELECT * FROM U", actions = {actions} }}'
    assert_found(problems(tmp_path, {CONF: conf}), (f"{CONF}:4", "Nowhere"), (f"{CONF}:6", "absent"))
