import pytest

import tickplant
from tests.helpers import cli, status_of, wait_for
from tests.projects.projects import pids, rows, write

BASE = {
    "tables.Quotes": '{ fields = "symbol string, bid double", key = symbol }',
    "tables.Best": '{ query = "SELECT max(bid) AS bid FROM Quotes" }',
    "tables.Other": '{ fields = "n int" }',
    "actors.echo": '{ class = "echo:Echo" }',
}
ECHO = "import tickplant, words\nclass Echo(tickplant.Actor):\n    def on_receive(self, _): return words.WORD\n"
WIDER = '{ fields = "symbol string, ask double, bid double", key = symbol }'


class Running:
    def __init__(self, folder):
        self.folder, self.blocks = folder, dict(BASE)
        write(folder, {"echo.py": ECHO, "words.py": "WORD = 1"})
        self.edit()

    def edit(self, **changes):
        self.blocks |= {name.replace("_", ".", 1): block for name, block in changes.items()}
        write(self.folder, {"tickplant.conf": "".join(f"{k} {v}\n" for k, v in self.blocks.items() if v)})

    def start(self, **options):
        self.plant = tickplant.start(self.folder, data=self.folder / "data", log_level="error", **options)
        return self.plant

    def reload(self, discard=(), **changes):
        """Checks the report against the processes."""
        self.edit(**changes)
        before = pids(self.plant)
        report = self.plant.reload(discard=discard)
        after = pids(self.plant)
        changed = {name for name in before | after if before.get(name) != after.get(name) and "query/" not in name}
        assert changed == {*report["started"], *report["restarted"], *report["stopped"]}
        return {what: sorted(names) for what, names in report.items() if names}

    def refused(self, message, **changes):
        kept, stored = dict(self.blocks), (self.folder / "data/catalogue.json").read_bytes()
        self.edit(**changes)
        before = pids(self.plant)
        with pytest.raises(tickplant.DefinitionError, match=f"(?s)nothing was changed.*{message}"):
            self.plant.reload()
        assert (pids(self.plant), (self.folder / "data/catalogue.json").read_bytes()) == (before, stored)
        self.blocks = kept
        self.edit()


@pytest.fixture
def project(tmp_path):
    running = Running(tmp_path)
    running.start().publish("Quotes", [("A", 1.0), ("B", 2.0)])
    yield running
    running.plant.close()


def test_only_what_an_edit_affects_is_restarted(project):
    plant = project.plant
    assert project.reload() == {}
    assert project.reload(tables_Best='{ query = "SELECT min(bid) AS bid FROM Quotes" }') == {
        "compiled": ["Best"],
        "restarted": ["table/Best"],
    }
    assert rows(plant, "SELECT * FROM Best") == [(1.0,)]
    assert project.reload(tables_Other='{ fields = "n int", description = "Numbers" }') == {}
    assert plant.describe("Other")["description"] == "Numbers"
    assert project.reload(tables_Other=None, tables_Best=None, tables_New="{ stream = Quotes }") == {
        "compiled": ["New"],
        "started": ["table/New"],
        "stopped": ["stream/Other", "table/Best", "table/Other"],
    }
    assert len(list(project.folder.glob("data/streams/*"))) == 1
    echo = plant.lookup("echo")
    write(project.folder, {"words.py": "WORD = 22"})
    assert project.reload() == {"restarted": ["actor/echo"]} and echo.ask(None) == 22
    assert project.reload(actors_echo=None) == {"stopped": ["actor/echo"]}


def test_an_added_field_keeps_the_rows_the_writers_and_the_readers(project):
    plant = project.plant
    plant.create_table("Mine", query="SELECT * FROM Quotes")
    with (
        plant.writer("Quotes") as writer,
        plant.live("SELECT * FROM Best") as best,
        plant.live("SELECT a.symbol, b.bid FROM Quotes a JOIN Mine b USING (symbol)") as joined,
    ):
        assert project.reload(tables_Quotes=WIDER)["restarted"] == [
            "stream/Quotes",
            "table/Best",
            "table/Mine",
            "table/Quotes",
        ]
        writer.write([("C", 3.0)])
        writer.flush()
        plant.publish("Quotes", [{"symbol": "A", "ask": 9.0}])
        best.catch_up()
        assert best.to_dicts() == [{"bid": 3.0}]
        with pytest.raises(tickplant.Error, match="afresh"):
            joined.catch_up()
    expected = [("A", 9.0, 1.0), ("B", None, 2.0), ("C", None, 3.0)]
    assert rows(plant, "SELECT * FROM Mine") == expected
    plant.close()
    assert rows(project.start(), "SELECT * FROM Quotes") == rows(project.plant, "SELECT * FROM Mine") == expected


def test_a_broken_edit_or_one_that_would_lose_rows_changes_nothing(project):
    project.refused("did you mean 'bid'", tables_Quotes=WIDER, tables_Best='{ query = "SELECT bdi FROM Quotes" }')
    project.refused("not HOCON", tables_Quotes="{")
    project.refused("echo has no class", actors_echo='{ class = "echo:Gone" }')
    for fields, key, reason in [
        ("symbol string, bid long", "symbol", "bid would change from double to long"),
        ("symbol string, bid double", "[symbol, bid]", "key would change"),
    ]:
        project.refused(f"{reason}.*--discard Quotes", tables_Quotes=f'{{ fields = "{fields}", key = {key} }}')
    project.refused("no longer defines it.*--discard Quotes", tables_Quotes=None, tables_Best=None)
    project.plant.create_table("Mine", query="SELECT n FROM Other")
    project.refused("Mine was made at run time.*no column 'n'", tables_Other='{ fields = "m int" }')
    project.plant.spawn("tickplant:Actor", "mine")
    project.refused("actor/mine was spawned", actors_mine='{ class = "echo:Echo" }')
    assert rows(project.plant, "SELECT * FROM Best") == [(2.0,)]


def test_rows_go_only_when_they_are_discarded_by_name_and_cannot_be_kept(project):
    assert project.reload(tables_Other='{ fields = "n string" }')["restarted"] == ["stream/Other", "table/Other"]
    project.plant.publish("Other", [("x",)])
    project.reload(discard="Quotes", tables_Quotes=WIDER)
    assert len(project.plant.query("SELECT * FROM Quotes")) == 2
    project.edit(tables_Quotes='{ fields = "bid long" }')
    assert "--discard Quotes" in cli("reload", url=project.plant.url).stderr
    assert "restarted stream/Quotes" in cli("reload", "--discard", "Quotes", url=project.plant.url).stderr
    project.plant.publish("Quotes", [(5,)])
    assert rows(project.plant, "SELECT * FROM Best") == [(5,)]
    assert len(list(project.folder.glob("data/streams/*"))) == 2
    project.plant.close()
    project.edit(tables_Other=None)
    with pytest.raises(tickplant.DefinitionError, match="Other has stored rows"):
        project.start()
    assert "stream/Other" not in pids(project.start(discard="Other"))


def test_what_only_a_base_holds_is_kept_or_the_edit_is_refused(project):
    plant, ticks = project.plant, '{{ fields = "{}", retain-bytes = 64KiB }}'.format
    project.reload(
        streams_Ticks=ticks("k long, v long"),
        tables_Last="{ stream = Ticks, key = k }",
        tables_Sum='{ query = "SELECT sum(v) AS v FROM Ticks" }',
        tables_Big='{ query = "SELECT k % 2 AS g, count() FROM Ticks WHERE g = 1 GROUP BY k % 2" }',
    )
    for start in range(0, 20_000, 500):
        plant.publish("Ticks", [(each, 1) for each in range(start, start + 500)])
    wait_for(lambda: len(plant.read("Ticks")) < 10_000)
    project.refused("Sum alone holds.*--discard Sum", tables_Sum='{ query = "SELECT count() AS v FROM Ticks" }')
    project.refused("Last alone holds", tables_Last="{ stream = Ticks, key = k, keep-rows = 10 }")
    project.refused("Last has stored rows", tables_Last=None)
    project.refused("Big alone holds", streams_Ticks=ticks("k long, v long, g long"))
    project.reload(streams_Ticks=ticks("k long, w long, v long"))
    assert rows(plant, "SELECT count(), count(w), sum(v) FROM Last") == [(20_000, 0, 20_000)]
    assert rows(plant, "SELECT * FROM Sum") == [(20_000,)]


def test_edited_rules_apply_to_the_stored_rows(project):
    ruled = '{{ fields = "symbol string, bid double, n int", key = symbol, insert-rules.n = {} }}'.format
    project.reload(tables_Quotes=ruled(1))
    assert project.reload(tables_Quotes=ruled(2))["restarted"] == ["table/Quotes"]
    assert rows(project.plant, "SELECT n FROM Quotes") == [(2,), (2,)]


def test_an_actor_that_cannot_start_is_reported(project):
    project.edit(actors_other='{ class = "echo:Other" }')
    write(project.folder, {"echo.py": ECHO + "class Other(Echo):\n    def __init__(self): 1 / 0\n"})
    ran = cli("reload", url=project.plant.url)
    assert ran.returncode == 1 and "applied, but actor/other has failed: ZeroDivisionError" in ran.stderr
    write(project.folder, {"echo.py": ECHO + "Other = Echo\n"})
    assert "failures" not in project.reload() and status_of(project.plant, "actor/other")["state"] == "running"


def test_a_node_with_no_project_has_none_to_reload(plant):
    with pytest.raises(tickplant.DefinitionError, match="no project"):
        plant.reload()


def test_what_read_a_table_through_its_stream_follows_the_table_once_they_differ(project):
    plant = project.plant
    project.reload(tables_T='{ fields = "symbol string, v long" }', streams_S='{ fields = "v long" }')
    plant.publish("T", [("A", 1), ("B", 1)])
    plant.create_table("Mine", query="SELECT sum(v) AS v FROM T")
    with plant.live("SELECT sum(v) FROM T JOIN Quotes USING (symbol)") as joined, plant.live("SELECT * FROM S") as s:
        ruled = '{ fields = "symbol string, v long", insert-rules.v = 100 }'
        project.reload(tables_T=ruled, streams_S=None, tables_S='{ fields = "v long", insert-rules.v = 7 }')
        assert rows(plant, "SELECT * FROM Mine") == [(200,)]
        for live in (joined, s):
            with pytest.raises(tickplant.Error, match="afresh"):
                live.catch_up()


def test_a_stream_keeps_some_limit_once_a_table_with_no_key_has_a_base(project):
    plant = project.plant
    project.reload(tables_T='{ fields = "v long", retain-bytes = 64KiB }')
    for _ in range(40):
        plant.publish("T", {"v": range(1000)})
    wait_for(lambda: len(plant.read("T")) < 20_000)
    project.refused("T alone holds.*retain-for = 36500d", tables_T='{ fields = "v long" }')
    project.reload(
        tables_T='{ fields = "v long", retain-for = 36500d }', tables_N='{ query = "SELECT count() FROM T" }'
    )
    assert rows(plant, "SELECT * FROM N") == [(40_000,)]
