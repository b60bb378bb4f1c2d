"""A definition changes between two runs of a node on one port, so that its clients outlive the change."""

import json
import os
import random
import shutil
import subprocess
from decimal import Decimal

import pytest

import tickplant
from tests.helpers import COMMAND, ROOT, kill_and_await_successor, wait_for, wait_for_state
from tests.storage.logs import contents
from tests.streams.streams import process_of, take
from tests.tables import test_format as format1
from tickplant.actors.table.feeds import StreamFeed, TableFeed
from tickplant.project.specs import StreamSpec
from tickplant.query.layout import Relation
from tickplant.transport.link import Link
from tickplant.transport.reactor import Reactor
from tickplant.tuples.convert import to_dicts
from tickplant.tuples.position import parse_position_token


class Site:
    def __init__(self, folder):
        self.folder, self.node = folder, tickplant.start(data=folder, log_level="error")
        self.plant = tickplant.connect(self.node.url, timeout=60)

    def restart(self, meanwhile=lambda: None, **changes):
        """Each change is a stream's name, and its new fields or settings."""
        self.node.close()
        meanwhile()
        catalogue = json.loads((path := self.folder / "catalogue.json").read_text())
        for stream in catalogue["streams"]:
            change = changes.get(stream["name"], {})
            stream |= {"fields": change} if isinstance(change, str) else change
        path.write_text(json.dumps(catalogue))
        for checkpoint in self.folder.glob("tables/*.checkpoint"):
            checkpoint.unlink()
        self.node = tickplant.start(data=self.folder, port=int(self.plant.url.rpartition(":")[2]), log_level="error")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.plant.close()
        finally:
            self.node.close()


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "data") as site:
        yield site


def test_open_writers_followers_and_queries_carry_on(site):
    plant = site.plant
    plant.create_table("T", "s string, venue string, n int, m int, t timestamp", key="s", time="t", symbol="s")
    plant.publish("T", [("A", "X", 0, None, 10), {"s": "B", "venue": "A", "n": 1, "t": 20}])
    writer, follow, only_a = plant.writer("T"), plant.follow("T"), plant.follow("T", symbols="A")
    everything, same = plant.live("SELECT * FROM T"), plant.live("SELECT s, t FROM T")
    assert take(follow, 2) == [0, 1]
    process_of(plant, "stream/T").suspend()
    writer.write([("A", "Y", 2, 20, 30)])
    process_of(plant, "stream/T").kill()

    site.restart(T={"fields": "t timestamp, m double, n long, bid double, venue string, s string", "symbol": "venue"})
    writer.write([("C", "A", 3, 30, 40)])
    writer.flush()
    plant.publish("T", [(50, 0.5, 4, 1.5, "Z", "A")])
    stored = [
        {"t": 10, "m": None, "n": 0, "venue": "X", "s": "A"},
        {"t": 20, "n": 1, "venue": "A", "s": "B"},
        {"t": 30, "m": 20.0, "n": 2, "venue": "Y", "s": "A"},
        {"t": 40, "m": 30.0, "n": 3, "venue": "A", "s": "C"},
        {"t": 50, "m": 0.5, "n": 4, "bid": 1.5, "venue": "Z", "s": "A"},
    ]
    assert plant.read("T").to_dicts() == stored
    assert plant.read("T", symbols="A").to_dicts() == [stored[1], stored[3]]
    assert plant.read("T", from_time=20, until_time=40).to_dicts() == stored[1:3]
    assert take(only_a, 3) == [0, 2, 4]
    assert take(follow, 3) == [2, 3, 4]
    writer.delete([("B",)])
    writer.close()
    assert follow.next(timeout=30).columns == ["t", "m", "n", "bid", "venue", "s", "_deleted"]
    same.catch_up()
    assert same.to_dicts() == [{"s": "A", "t": 50}, {"s": "C", "t": 40}]
    with pytest.raises(tickplant.QueryError, match=r"columns have changed.*run it again"):
        everything.catch_up()


def test_tail_prints_a_new_header(site):
    site.plant.create_stream("T", "a long, b long")
    site.plant.publish("T", [(1, 2)])
    command = [*COMMAND, "tail", "T", "--follow", "--format", "csv"]
    with subprocess.Popen(
        command, env=os.environ | {"TICKPLANT_URL": site.plant.url}, stdout=subprocess.PIPE, text=True
    ) as tail:
        try:
            assert [tail.stdout.readline() for _ in range(2)] == ["a,b\n", "1,2\n"]
            site.restart(T="c long, b long, a long")
            site.plant.publish("T", [{"a": 3, "b": 4, "c": 5}])
            assert [tail.stdout.readline() for _ in range(2)] == ["c,b,a\n", "5,4,3\n"]
        finally:
            tail.terminate()


@pytest.mark.slow
def test_an_older_copy_is_changed_too_and_an_objection_changes_nothing(site, tmp_path):
    site.plant.create_stream("T", "a int")
    site.plant.publish("T", [(1,)])
    [folder] = site.folder.glob("streams/T-*")
    site.restart(lambda: shutil.copytree(folder, tmp_path / "copy"), T="b string, a long")
    site.plant.publish("T", [("lost", 2)])
    site.restart(lambda: shutil.copytree(tmp_path / "copy", folder, dirs_exist_ok=True))
    assert site.plant.read("T").to_dicts() == [{"b": None, "a": 1}]

    before = {}
    site.restart(lambda: before.update(contents(folder)), T="a int")
    reason = str(wait_for_state(site.plant, "stream/T", "failed"))
    assert "the field b would go and the field a would change from long to int" in reason
    assert contents(folder) == before


@pytest.mark.slow
def test_tables_keep_what_retention_has_removed_through_changes_and_kills(site):
    plant, rng, log = site.plant, random.Random(4), []
    plant.create_stream("T", "k int, n int, px decimal(2)", key="k", retain_bytes=64 << 10)
    plant.create_table("Last", stream="T", key="k")
    plant.create_table("Total", query="SELECT count() AS keys, sum(n) AS n FROM T")
    changes = [
        "px decimal(38, 6), a int, n long, k long",
        "k long, b int, n long, a double, px decimal(38, 6)",
        "c int, n long, b long, px decimal(38, 6), k long, a double",
    ]
    writers = []
    for fields in changes:
        writers.append((plant.writer("T"), plant.read("T", "now").columns))
        first = len(log)
        for _ in range(30):
            writer, names = rng.choice(writers)
            rows = [
                {name: rng.choice([None, rng.randrange(99)]) for name in names if rng.random() < 0.8}
                | {"k": rng.randrange(5000), "px": Decimal(rng.randrange(-999, 999)) / 100}
                for _ in range(300)
            ]
            writer.write(rows)
            writer.delete(gone := [{"k": rng.randrange(5000)} for _ in range(30)])
            writer.flush()
            log += rows + [each | {"_deleted": True} for each in gone]
        wait_for(lambda first=first: plant.read("T", details=True).to_arrow()["_row"][0].as_py() > first)
        site.restart(T=fields)
        kill_and_await_successor(plant, rng.choice(["stream/T", "table/Last", "table/Total"]))

        table, empty = {}, dict.fromkeys(each.split()[0] for each in StreamSpec("T", fields).fields)
        for row in log:
            table[row["k"]] = None if "_deleted" in row else (table.get(row["k"]) or empty) | row
        expected = [table[key] for key in sorted(table) if table[key]]
        assert plant.query("SELECT * FROM Last ORDER BY k").to_dicts() == expected
        total = sum(row["n"] or 0 for row in expected)
        assert plant.query("SELECT * FROM Total").to_dicts() == [{"keys": len(expected), "n": total}]
        kept = plant.read("T").to_dicts()
        assert kept == log[-len(kept) :]


@pytest.mark.slow
def test_bases_that_name_no_inputs_restore_under_new_fields(tmp_path):
    def rows(plant):
        names = ("Latest", "Recent", "Paid.late", *format1.DERIVED)
        return {name: plant.query(f"SELECT * FROM {name}").to_dicts() for name in names if name != "Large"}

    shutil.unpack_archive(ROOT / "tests/tables/format1.zip", tmp_path)
    with Site(tmp_path) as site:
        site.plant.drop("Large")  # Its own columns would change.
        before = rows(site.plant)
        assert not any(b"inputs" in path.read_bytes() for path in tmp_path.glob("streams/*/*.base"))
        site.restart(
            Trades="x double, size long, added string, price decimal(2), symbol string, time timestamp",
            Quotes="ask double, bid double, time timestamp, symbol string",
        )
        for name in ("Latest", "Recent"):
            before[name] = [row | {"added": None} for row in before[name]]
        assert rows(site.plant) == before

        # vwap and stdev would take their saved sums for sums of the new type, and be wrong without a sign of it.
        site.restart(Trades="x double, size long, added string, price decimal(38, 4), symbol string, time timestamp")
        assert "added up from price decimal(2)" in str(wait_for_state(site.plant, "table/Totals", "failed"))


def test_a_feed_converts_to_a_newer_relation_and_gives_way_under_an_older_one(plant):
    plant.create_table("T", "a int, b int")
    plant.publish("T", [(1, 2)])
    identity = parse_position_token(plant.read("T").position)[0].identity
    reactor, taken = Reactor(), []

    def run(feed, is_done):
        feed.begin(())
        try:
            wait_for(lambda: [reactor.turn(0.01), feed.take(), is_done()][-1])
        finally:
            feed.link.close()

    def relation(fields):
        return Relation.of_stream(StreamSpec("T", fields).schema())

    def of_stream(fields):
        def append(columns, *_):
            taken.append(to_dicts(columns, relation(fields).layout.fields[:-1], True))

        return StreamFeed(Link(reactor, plant.url, "stream/T"), identity, relation(fields), append, {}, lambda: None)

    run(of_stream("c int, b long, a int"), lambda: taken)
    assert taken == [[{"a": 1, "b": 2}]]
    with pytest.raises(tickplant.ReconnectError, match="fields of stream/T have changed"):
        run(of_stream("a int"), lambda: False)
    feed = TableFeed(Link(reactor, plant.url, "table/T"), "", taken.append, lambda: None, relation("b int, a int"))
    feed._check = lambda identity: None
    with pytest.raises(tickplant.ReconnectError, match="columns of table/T have changed"):
        run(feed, lambda: False)
    assert len(taken) == 1
