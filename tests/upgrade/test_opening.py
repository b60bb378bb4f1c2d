"""plant1.zip is a plant as version 1 of the formats wrote it. It must open for ever; never write it again.

write_plant.py says what is in it. Nothing here may depend on how long ago that was.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from tests.helpers import wait_for
from tests.nodes.rig import Nodes, rows
from tests.storage.test_format import FULL, set_version
from tickplant import DamageError
from tickplant.actors.fx.subscriptions import Subscriptions
from tickplant.actors.replay.numbering import Numbering
from tickplant.actors.replay.store import verify_store
from tickplant.actors.spool import outbox
from tickplant.actors.websocket.ids import Ids
from tickplant.node.catalogue import Catalogue
from tickplant.node.halts import read_halts
from tickplant.storage import framed
from tickplant.storage.reaches import read_reach
from tickplant.storage.segment import Segment

DAY = 86_400 * 10**9
TICKS = 2_000_000


def unpacked(folder):
    shutil.unpack_archive(Path(__file__).parent / "plant1.zip", folder)
    return folder


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with Nodes(unpacked(tmp_path_factory.mktemp("plant")), "ab", 'include "plant.conf"') as nodes:
        nodes.plant, _ = nodes.start_all()
        yield nodes


@pytest.fixture
def plant(nodes):
    return nodes.plant


def test_every_type_in_a_keyed_table(plant):
    nulls = dict.fromkeys(FULL)
    assert plant.query("SELECT * FROM Types ORDER BY symbol").to_dicts() == [
        nulls | {"symbol": "nulls"},
        nulls | {"symbol": "partial", "size": 1, "id": 2},
        FULL,
    ]
    plant.delete("Types", [{"symbol": "nulls"}])
    written = [(row["_row"], row["symbol"]) for row in plant.read("Types", details=True)]
    assert written == list(enumerate(["€UR", "nulls", "gone", "partial", "partial", "gone", "nulls"]))
    [publisher] = plant.query("SELECT * FROM LVSessionPublishers WHERE Publisher = 'desk'")
    assert 41 in publisher.values()


def test_classes_a_truncation_a_new_schema_a_producer_and_a_replica(plant):
    def held(name):
        return [tuple(row[each] for each in ("_class", "time", "size", "bid", "venue")) for row in plant.read(name)]

    stored = [("Trade", 1, 10, None, None), ("Quote", 2, None, Decimal("1.25"), None), ("Trade", 3, 1 << 40, None, "X")]
    assert held("Market") == held("Copy") == stored
    with plant.writer("Market", producer="vendor") as writer:
        assert writer.cursor == b"line 3"
        writer.write([{"_class": "Quote", "time": 4, "bid": 2}], cursor=b"line 4")
    wait_for(lambda: len(held("Copy")) > 3)
    assert held("Market") == held("Copy") == [*stored, ("Quote", 4, None, 2, None)]
    for name in ("Market", "Copy"):
        assert [row["_row"] for row in plant.read(name, details=True)] == [0, 1, 3, 4]


def check_ticks(plant, count):
    of_each = [range(id_, count, 3) for id_ in range(3)]
    assert rows(plant, "SELECT * FROM Latest") == [(each[0], each[-1]) for each in of_each]
    assert rows(plant, "SELECT * FROM Totals") == [(each[0], len(each), sum(each)) for each in of_each]


def test_tables_from_their_checkpoints_and_then_from_their_bases(nodes, plant):
    kept = plant.read("Ticks", details=True).to_dicts()
    assert [(row["_row"], row["n"]) for row in kept] == [(n, n) for n in range(TICKS - 8000, TICKS)]
    check_ticks(plant, TICKS)
    assert "checkpoint" not in nodes.log("a") + nodes.log("b")
    for path in nodes.folder.glob("*/tables/*.checkpoint"):
        path.unlink()
    for name in ("Latest", "Totals"):
        plant.restart_actor(f"table/{name}")
    plant.publish("Ticks", [(TICKS % 3, TICKS)])
    check_ticks(plant, TICKS + 1)


def test_the_other_nodes_stream(plant):
    plant.publish("Remote", [(8,)])
    assert [(row["_row"], row["n"]) for row in plant.read("Remote", details=True)] == [(0, 7), (1, 8)]


def test_a_feed_and_a_finished_replication(plant):
    plant.publish("Fills", [("alice", 2)])
    with plant.replay_session("alice") as session:
        session.resume("Customers", None)
        messages = (each for each in iter(lambda: session.next(timeout=60), None) if each.kind == "message")
        first, second, new = (next(messages) for _ in range(3))
    assert [each.row["price"] for each in (first, second, new)] == [Decimal("1.0851"), Decimal("1.271"), 2]
    assert (first.sequence, second.sequence, new.sequence) == (0, 1, 2 if new.week == first.week else 0)
    assert plant.replications("Once")[0]["state"] == "finished" and len(plant.read("Once")) == 3


def test_an_alert_rule_and_spools_go_on_from_where_they_were(nodes, plant):
    def delivered(spool):
        plant.run_spool(spool)
        return [each.read_text() for each in sorted(nodes.project.glob(f"{spool.lower()}/desk/full/*.csv"))]

    assert rows(plant, "SELECT * FROM Highs") == [("A", 2 * DAY, 101), ("B", DAY, 102)]
    plant.publish("Bars", [("B", DAY, 99)])
    sql = "SELECT Number, Event, Message FROM LVAlerts"
    wait_for(lambda: len(rows(plant, sql)) > 2)
    assert rows(plant, sql) == [(1, "raised", "A"), (2, "raised", "B"), (3, "cleared", "B")]
    new = "B,Close,01/02/1970,99.00\n"
    assert delivered("Each") == ["A,Close,01/02/1970,101.00\nB,Close,01/02/1970,102.00\nA,Close,01/03/1970,5.00\n", new]
    assert delivered("Highs") == ["A,Close,01/03/1970,101.00\nB,Close,01/02/1970,102.00\n", new]


def frames(path):
    return list(framed.read_frames(path, path.read_bytes()[:8]))


# Each kind of file, and what reads it.
READERS = {
    "catalogue.json": lambda path: Catalogue(path.parent, only_read=True),
    "*.log": Segment,
    "*.index": frames,
    "*.base": frames,
    "*.reach": read_reach,
    "*.feed": Numbering.load,
    "*.checkpoint": frames,
    "compiled.cache": frames,
    "alert-*.state": frames,
    "replication-*.state": read_halts,
    "messages.sqlite": lambda path: verify_store(path.parent),
    "state.json": outbox._read,
}


def make_newer(path):
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 2")
    elif path.read_bytes().startswith(b"{"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    else:
        set_version(path, 2)


def test_every_stored_file_has_a_version_and_a_newer_one_is_refused_by_name(tmp_path):
    stored = [*unpacked(tmp_path).glob("[ab]/**/*"), *tmp_path.glob("project/*/.tickplant/**/*")]
    for path in [each for each in stored if each.is_file() and each.suffix != ".first"]:
        if path.suffix == ".arrow":
            assert pa.ipc.open_file(path.read_bytes()).schema.metadata == {b"tickplant-format": b"1"}
            continue
        [read] = [each for pattern, each in READERS.items() if path.match(pattern)]
        read(path)
        make_newer(path)
        with pytest.raises(DamageError, match=f"{path} has format version 2, which needs a newer tickplant"):
            read(path)


@pytest.mark.parametrize(
    "read", [lambda saved: Subscriptions([], {}, saved), lambda saved: Ids("T", True, saved, None)]
)
def test_an_adapters_newer_cursor_is_refused(read):
    with pytest.raises(DamageError, match="has version 2, which needs a newer tickplant"):
        read([2, "anything"])
