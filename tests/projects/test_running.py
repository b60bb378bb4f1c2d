import re
import subprocess
from decimal import Decimal

import pytest

import tickplant
from tests.helpers import cli, running_node, status_of, wait_for, wait_for_state
from tests.projects.projects import aggregation, columns, lvconf, problems, rows, write
from tickplant.node.checking import node_settings
from tickplant.project.problems import Level
from tickplant.project.reading import read_project

QUOTES = columns("symbol string, venue string, bid double, size int", "symbol, venue")
FEED = """
import tickplant

class Feed(tickplant.Actor):
    def __init__(self, table, key=""):
        super().__init__()
        self.plant.publish(table, [("EURUSD", "feed", 1.5, len(key))])
        self.log.warning("logging in with %s", key)
        self._key = key

    def on_receive(self, message):
        raise ValueError(f"the vendor refused {self._key!r}")
"""
SERVER = 'name = x, version = 1, type = "com.tibco.ep.ldm.configuration.ldmclientapilistener"\n'


def test_files_and_python_give_the_same_definitions(tmp_path, plant):
    conf = '''
    streams.Trades { fields = ["time timestamp", "symbol string", "price decimal(4)"], time = time, retain-for = 2h }
    tables.High { node = b, query = """SELECT max(price) AS high FROM Last""", publish-interval = 250ms }
    tables.Last { stream = Trades, key = [symbol], indices = [price] }
    nodes { a.url = "tcp://127.0.0.1:8011", b.url = "tcp://127.0.0.2:8011" }
    default-node = a
    '''
    plant.create_stream("Trades", "time timestamp, symbol string, price decimal(4)", time="time", retain_for=7200)
    plant.create_table("Last", stream="Trades", key="symbol", indices=["price"])
    plant.create_table("High", query="SELECT max(price) AS high FROM Last", publish_interval=0.25)
    with tickplant.start(write(tmp_path, {"tickplant.conf": conf}), log_level="error") as project:
        ours, theirs = ([each | {"origin": 0, "created": 0} for each in one.describe()] for one in (project, plant))
        assert ours == theirs and project.describe("High")["origin"] == "tickplant.conf"
        project.publish("Trades", [(0, "A", Decimal(2))])
        assert rows(project, "SELECT * FROM High") == [(2,)]
        with pytest.raises(tickplant.DefinitionError, match=r"tickplant\.conf defines table/High"):
            project.drop("High")


def test_a_flat_lvconf_project_with_all_that_a_table_can_have(tmp_path):
    rules = '<insert field="ticks">1</insert><update field="ticks">old.ticks + 1</update>'
    quotes = '<import-schema from="my.shapes" schema="Quote"/>' + columns("ticks long", "symbol, venue")
    quotes += f'<indices><index><field ref="venue"/></index></indices><field-rules><rule><default>{rules}</default>'
    best = columns("bid double, symbol string, size long, spare string", "symbol")
    best += aggregation(
        "Quotes", "sum(size) AS size, symbol, max(bid) bid", "<predicate>venue != 'X' -- shut</predicate>"
    )
    files = lvconf("Quotes", quotes + "</rule></field-rules>", attributes='table-space-ref="Fast" description="All"')
    files |= lvconf("Best", best, attributes='table-space-ref="Fast" group="own" publish-interval-millis="1"')
    files |= lvconf("Fast", "", "table-space", 'group="fx" publish-interval-millis="40"')
    files |= lvconf("App", '<tables><table table-ref="Quotes"/></tables>', "publisher", 'filename="com.x.App"')
    files = {name.rpartition("/")[2]: text for name, text in files.items()}
    schema = QUOTES.split("\n")[0].replace("<fields>", '<schema name="Quote">').replace("</fields>", "</schema>")
    files["my/shapes.sbint"] = f"<application><named-schemas>{schema}</named-schemas></application>"
    assert "nothing feeds Quotes" in problems(tmp_path, files, Level.WARNING)[0]
    stand_in = {"feed.py": FEED, "tickplant.conf": 'actors.App { class = "feed:Feed", args = [Quotes] }'}
    stand_in["tickplant.conf"] += "\ntables.Quotes.keep-rows = 100"
    stand_in["feed.py"] = FEED.replace("len(key))", "7, None)")
    assert problems(tmp_path, stand_in, Level.WARNING) == []
    with tickplant.start(tmp_path, data=tmp_path / "data", log_level="error") as plant:
        shown = ("group", "publish_interval", "description", "indices", "keep_rows")
        assert [plant.describe("Quotes")[each] for each in shown] == ["fx", 0.04, "All", [["venue"]], 100]
        assert [plant.describe("Best")[each] for each in shown] == ["own", 0.005, None, [], None]
        plant.publish("Quotes", [("EURUSD", "feed", None, 8, None), ("EURUSD", "X", 9.0, 1, None)])
        assert rows(plant, "SELECT bid, size, ticks FROM Quotes WHERE venue = 'feed'") == [(1.5, 8, 2)]
    with tickplant.start(data=tmp_path / "data") as plant:
        assert rows(plant, "SELECT * FROM Best") == [(1.5, "EURUSD", 8, None)]


def test_a_later_start_compiles_only_what_changed_or_depends_on_it(tmp_path):
    def start():
        with running_node(tmp_path / "data", 0, tmp_path, stderr=subprocess.PIPE) as node:
            node.terminate()
            return re.search("compiled (.*); took", node.stderr.read())[1]

    def files(more):
        conf = 'tables.Count.query = "SELECT count() FROM Best"\ntables.Apart.fields = "n long"'
        best = columns("symbol string, bid double", "symbol") + aggregation("Quotes", "max(bid) AS bid")
        return lvconf("Quotes", QUOTES + more) | lvconf("Best", best) | {"tickplant.conf": conf}

    write(tmp_path, files(""))
    assert sorted(start().split(", ")) == ["Apart", "Best", "Count", "Quotes"]
    write(tmp_path, files("<!-- only a comment -->"))
    assert start() == "nothing"
    write(tmp_path, files('<indices><index><field ref="venue"/></index></indices>'))
    assert start() == "Quotes, Best, Count"
    (tmp_path / "data/tables/compiled.cache").write_bytes(b"damaged")
    assert len(start().split(", ")) == 4


@pytest.mark.parametrize("given", ["${file:key.txt}", "${VENDOR_KEY}", "${VENDOR_KEY:-none}"])
def test_a_secret_reaches_its_actor_and_nothing_else(tmp_path, monkeypatch, capfd, given):
    secret = 'hunter2"# ${x}\\'
    monkeypatch.setenv("VENDOR_KEY", secret)
    conf = f'actors.feed {{ class = "feed:Feed", args = [Quotes, {given}], restart = temporary }}'
    write(tmp_path, lvconf("Quotes", QUOTES) | {"tickplant.conf": conf, "feed.py": FEED, "key.txt": secret + "\n"})
    with tickplant.start(tmp_path, data=tmp_path / "data", log_level="debug") as plant:
        assert rows(plant, "SELECT size FROM Quotes") == [(len(secret),)]
        plant.lookup("feed").tell("fail")
        assert wait_for_state(plant, "actor/feed", "failed")["error"] == "ValueError: the vendor refused '***'"
    logged = capfd.readouterr().err
    assert "logging in with ***" in logged and "hunter2" not in logged
    assert not any(b"hunter2" in each.read_bytes() for each in (tmp_path / "data").rglob("*") if each.is_file())
    [refused] = problems(tmp_path, {"tickplant.conf": f'log-level = "k="{given}'})
    assert "hunter2" not in refused


@pytest.mark.parametrize(
    ("port", "variable", "expected"),
    [
        ("${LV_PORT:-10080}", None, 10080),
        ("${LV_PORT:-10080}", "9000", 9000),
        ('"${LV_PORT:-"10080"}"', None, 10080),
        ('"1${LV_PORT}"', "234", 1234),
        ("7 // or ${UNSET}", None, 7),
        ("${LV_PORT}", None, "LV_PORT is not set"),
        ("${LV_PORT}", "1 }, other {", "a port is a number"),
    ],
)
def test_the_port_of_a_listener(tmp_path, monkeypatch, port, variable, expected):
    monkeypatch.setenv("LV_PORT", variable) if variable else monkeypatch.delenv("LV_PORT", raising=False)
    listener = f"{SERVER}configuration.ClientAPIListener {{\nportNumber = {port}\n}}"
    found = problems(tmp_path, lvconf("Quotes", QUOTES) | {"src/main/configurations/listener.conf": listener})
    if isinstance(expected, str):
        assert len(found) == 1 and found[0].startswith("listener.conf:3: ") and expected in found[0]
    else:
        assert (found, node_settings(read_project(tmp_path))) == ([], {"http_port": expected})


def test_init_writes_a_project_that_works(tmp_path):
    folder = tmp_path / "new"
    assert cli("init", folder).returncode == 0
    assert "no errors and no warnings" in cli("check", cwd=folder).stderr
    assert "exists already" in cli("init", folder).stderr
    with running_node(tmp_path / "data", 0, folder) as node, tickplant.connect(node.url) as plant:
        wait_for(lambda: len(plant.query("SELECT * FROM Best")) > 1)
        assert status_of(plant, "adapter/quotes")["state"] == "running"
        assert cli("--url", node.url, "reload").stderr == "nothing has changed\n"
        ran = cli("--url", node.url, "reload", folder)
        assert ran.returncode == 1 and "reload takes no folder" in ran.stderr and f"Leave out {folder}," in ran.stderr
