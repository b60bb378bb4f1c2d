"""The command and the adapter, on a real node."""

import csv
import json
import re
import signal
import subprocess
from dataclasses import asdict
from xml.etree import ElementTree

import pytest

import tickplant
from tests.helpers import (
    COMMAND,
    cli,
    is_gone,
    kill_and_await_successor,
    running_node,
    shared_file,
    wait_for,
    wait_for_state,
)
from tests.simulation.rig import custom, drawn, field, sbfs
from tickplant.project.simulation.spec import SimulationSpec

ACTOR = "actor/feed"
TRADES = ["id long", "symbol string", "price decimal(2)", "time timestamp"]


def spawn(plant, folder, **settings):
    plant.spawn(SimulationSpec.ACTOR, "feed", args=(asdict(SimulationSpec(**settings)), str(folder)))


def play(plant, folder, **settings):
    spawn(plant, folder, **settings)
    assert wait_for_state(plant, ACTOR, "stopped")["restarts"] == 0
    plant.drop(ACTOR)


def simulate(plant, *args):
    ran = cli("simulate", *args, url=plant.url)
    assert ran.returncode == 0, ran.stderr
    return ran.stderr


def test_real_ticks_arrive_as_the_file_has_them(plant):
    path = shared_file("data/ticks/tardis_btcusdt_trades.csv")
    with path.open() as file:
        expected = [(int(row["id"]), int(row["timestamp"]) * 1000, float(row["price"])) for row in csv.DictReader(file)]
    speed = (expected[-1][1] - expected[0][1]) / 0.3e9
    said = simulate(plant, path, "--into", "Trades", "--time", "timestamp", "--key", "ID", "--speed", speed)
    assert f"stored {len(expected):,} rows in Trades" in said
    assert [(row["id"], row["timestamp"], row["price"]) for row in plant.read("Trades")] == expected
    assert (plant.describe("Trades")["key"], plant.describe("Trades")["time"]) == (["id"], "timestamp")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ecb_eurofxref_hist.csv", {}),
        ("truefx_usdjpy_ticks.csv", {"columns": "pair,time,bid,ask", "tz": "America/New_York"}),
    ],
    ids=["newest first", "no header"],
)
def test_a_replay_equals_a_load(plant, name, settings):
    path = shared_file(f"data/ticks/{name}")
    plant.load(path, "Loaded", **settings)
    plant.create_stream("Played", plant.describe("Loaded")["fields"])
    play(plant, path.parent, file=name, into="Played", flat_out=True, **settings)
    assert plant.read("Played").to_arrow().equals(plant.read("Loaded").to_arrow())


@pytest.mark.parametrize(
    ("name", "table", "time"),
    [
        ("ItemsSales", "ItemsSales", "transactionTime"),
        ("geoSimulation", "geoMapTable", "sTime"),
        ("regionSimulation", "regionMapTable", "regionTime"),
    ],
)
def test_a_real_projects_simulations(plant, name, table, time):
    project = shared_file("data/liveview/lv-1node")
    definition = ElementTree.parse(project / f"src/main/liveview/{table}.lvconf")
    key, schema = definition.find(".//primary-key/field").get("ref"), definition.find(".//fields")
    if (imported := definition.find(".//import-schema")) is not None:
        (interface,) = project.rglob(imported.get("from").rpartition(".")[2] + ".sbint")
        schema = ElementTree.parse(interface).find(".//schema")
    fields = [f"{each.get('name')} {each.get('type')}" for each in schema]
    plant.create_table(table, fields, key, null_keeps_value=True)
    play(plant, project, file=f"{name}.sbfs", into=table, stamp=time, flat_out=True, rows=500)
    rows = plant.query(f"SELECT * FROM {table}").to_dicts()
    assert len(rows) == (46 if key == "editor_statecode" else 500)
    assert all(value is not None for row in rows for value in row.values())
    if name == "ItemsSales":
        assert {(row["category"], row["color"]) for row in rows if row["sku"] == "Ulysses"} == {("book", "red")}
        assert all(0 <= row["quantityRemaining"] <= 40 for row in rows if row["sku"] == "Wagon")

    said = simulate(plant, project / f"src/main/resources/{name}.sbfs", "--flat-out", "--rows", 9)
    assert "warning" not in said
    own = re.search(r"stored 9 rows in (\w+)", said)[1]
    assert plant.read(own).columns == plant.read(table).columns


def test_control_columns_in_a_file_delete_rows(plant, rig):
    plant.create_table("T", ["id long", "v int"], "id")
    file = rig.write(
        "a.csv", "PublisherID,PublisherSN,CQSDelete,id,v\np,1,,1,5\np,2,,2,6\np,3,true,1,\np,4,false,3,7\n"
    )
    play(plant, rig.folder, file=file, into="T", flat_out=True)
    assert plant.query("SELECT * FROM T ORDER BY id").to_dicts() == [{"id": 2, "v": 6}, {"id": 3, "v": 7}]


@pytest.mark.slow
def test_a_captured_stream_keeps_its_deletes_and_partial_rows(plant):
    plant.create_table("Book", TRADES, "id", time="time")
    plant.publish("Book", [(1, "A", 1, 1000), (2, "B", 2, 2000)])
    plant.delete("Book", [(1,)])
    plant.publish("Book", [{"id": 2, "price": 3}])
    assert "stored 4 rows" in simulate(plant, "--stream", "Book", "--into", "Copy")
    captured = plant.read("Book").to_dicts()
    assert plant.read("Copy").to_dicts() == captured
    assert plant.query("SELECT id, symbol, price FROM Copy").to_dicts() == [{"id": 2, "symbol": "B", "price": 3}]
    simulate(plant, "--stream", "Book", "--into", "Book", "--loop", "--rows", 8, "--flat-out")
    moved = [row | {"time": row["time"] + 1333} if "time" in row else row for row in captured]
    assert plant.read("Book").to_dicts() == captured * 2 + moved


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_an_interrupt_stops_it_with_the_true_count(plant, number):
    plant.create_stream("Trades", TRADES)
    command = [*COMMAND, "simulate", "--into", "Trades", "--rate", "20000", "--url", plant.url]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as playing:
        wait_for(lambda: len(plant.read("Trades")) > 100)
        playing.send_signal(number)
        said = playing.stderr.read()
    assert playing.returncode == 0 and f"stored {len(plant.read('Trades')):,} rows in Trades" in said


def test_a_dry_run_needs_no_node_and_always_ends(rig):
    file = rig.write("feed.sbfs", sbfs(custom(field("id", "long", drawn("Incremented")))))
    ran = cli("simulate", file, "--dry-run", "--format", "jsonl", url="tcp://127.0.0.1:1", cwd=rig.folder)
    assert [json.loads(line)["id"] for line in ran.stdout.splitlines()] == list(range(20))


@pytest.mark.slow
def test_a_mistake_gets_one_message_and_stores_nothing(plant, rig):
    file = rig.folder / rig.write("a.csv", "id,price\n1,2.5\n2,3.5\n3,x\n")
    ran = cli("simulate", file, "--into", "T", url=plant.url)
    assert ran.returncode == 1 and "line 4" in ran.stderr and ran.stderr.count("\n") == 1
    assert "T" not in [each["name"] for each in plant.describe()]
    plant.create_stream("T", ["id long", "price double"])
    spawn(plant, rig.folder, file="a.csv", into="T")
    status = wait_for_state(plant, ACTOR, "failed")
    assert "line 4" in status["error"] and status["restarts"] == 0 and not len(plant.read("T"))


@pytest.mark.parametrize("source", ["made up", "file", "stream"])
@pytest.mark.slow
def test_kills_lose_and_repeat_no_row(plant, rig, source):
    plant.create_stream("Trades", TRADES, time="time")
    settings = {"seed": 3}
    if source != "made up":
        lines = [f"{n},S{n % 7},{n}.25,{1_700_000_000 + n}\n" for n in range(700)]
        file = rig.write("a.csv", "id,symbol,price,time\n" + "".join(lines))
        plant.load(rig.folder / file, "Captured", time="time", types={"price": "decimal(2)"})
        settings = {"loop": True} | ({"file": file} if source == "file" else {"stream": "Captured"})
    spawn(plant, rig.folder, into="Trades", rate=20_000, **settings)
    for victim in (ACTOR, "stream/Trades", ACTOR, ACTOR):
        before = len(plant.read("Trades"))
        wait_for(lambda before=before: len(plant.read("Trades")) > before + 1000)
        kill_and_await_successor(plant, victim)
        if source == "stream":
            plant.publish("Captured", [{"id": -1}])
    before = len(plant.read("Trades"))
    wait_for(lambda: len(plant.read("Trades")) > before + 1000)
    plant.drop(ACTOR)
    stored = plant.read("Trades").to_dicts()
    if source == "made up":
        expected = rig.rows(TRADES, rows=len(stored), seed=3)
        assert [row | {"time": 0} for row in stored] == [row | {"time": 0} for row in expected]
        assert [row["id"] for row in stored] == list(range(1, len(stored) + 1))
    else:
        expected = [(n % 700, (1_700_000_000 + n) * 10**9) for n in range(len(stored))]
        assert [(row["id"], row["time"]) for row in stored] == expected


@pytest.mark.slow
def test_a_projects_adapter_outlasts_its_node_and_plays_again_only_after_a_change(rig):
    def finished(plant):
        wait_for_state(plant, "adapter/feed", "stopped")
        return [row["n"] for row in plant.read("T")]

    rig.write("a.csv", "n\n" + "".join(f"{n}\n" for n in range(3000)))
    conf = 'streams.T.fields = ["n long"]\nadapters.feed { type = simulation, file = a.csv, into = T, rate = 3000 }'
    rig.write("tickplant.conf", conf)
    with running_node(rig.folder / "data", 0, rig.folder) as node:
        plant = tickplant.connect(node.url)
        wait_for(lambda: len(plant.read("T")))
        pids = [row["pid"] for row in plant.status() if row["pid"]]
        node.kill()
    wait_for(lambda: all(map(is_gone, pids)))
    with tickplant.start(rig.folder, data=rig.folder / "data") as plant:
        assert finished(plant) == list(range(3000))
        plant.start_actor("adapter/feed")
        assert finished(plant) == list(range(3000))
        rig.write("a.csv", "n\n-1\n")
        plant.reload()
        assert finished(plant)[2999:] == [2999, -1]
        rig.write("tickplant.conf", conf.replace("rate = 3000", "flat-out = true"))
        plant.reload()
        assert finished(plant)[2999:] == [2999, -1]
        rig.write("tickplant.conf", conf.replace("rate = 3000", "encoding = cp1252"))
        plant.reload()
        assert finished(plant)[2999:] == [2999, -1, -1]


@pytest.mark.slow
def test_another_pace_or_limit_repeats_no_row(plant, rig):
    plant.create_stream("T", ["n long", "time timestamp"], time="time")
    file = rig.write("a.csv", "n,time\n" + "".join(f"{n},{1_700_000_000 + n}\n" for n in range(10)))
    for settings in ({"speed": 1e4, "rows": 3}, {"rate": 1e4, "rows": 6}, {"flat_out": True}, {"speed": 1e4}):
        play(plant, rig.folder, file=file, into="T", **settings)
    assert [row["n"] for row in plant.read("T")] == list(range(10))
    play(plant, rig.folder, file=file, into="T", speed=1e4, loop=True, rows=15)
    assert [row["time"] for row in plant.read("T")] == [(1_700_000_000 + n) * 10**9 for n in range(15)]
