"""Backups of a node that is hard at work, and what becomes of them."""

import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest

import tickplant
from tests.helpers import cli, wait_for
from tests.nodes.rig import Nodes, rows
from tests.replay import rig
from tests.storage.logs import SCHEMA
from tests.streams.streams import numbered, numbers
from tickplant.node.backups import back_up, check_backup, restore
from tickplant.storage.copying import HeldLog
from tickplant.storage.log import Entry, Log
from tickplant.storage.record import RecordKind

BATCH = 200
# More for a longer run.
RESTORES = int(os.environ.get("TICKPLANT_TEST_RESTORES", "2"))


def define(plant):
    """A segment of Ticks or Fills holds about five rounds, and each keeps eight segments."""
    plant.create_table("Ticks", "n long", retain_bytes=64 << 10)
    plant.create_table("Totals", query="SELECT count(*) AS rows, sum(n) AS total, max(n) AS last FROM Ticks")
    plant.create_stream("Fills", f"{rig.FIELDS}, padding blob", retain_bytes=64 << 10)
    plant.create_feed("X", stream="Fills", user="account", **rig.reset_at(rig.YESTERDAY))
    plant.create_stream("Orders", "n long")
    plant.create_alert("each", query="SELECT n FROM Orders", message="$n")
    return plant.replicate(source_url=plant.url, source_stream="Orders", target_stream="Copy")


@contextmanager
def load_on(url):
    """Gives a list whose length is the number of rounds that have been acknowledged."""
    rounds, done = [], threading.Event()

    def write():
        with tickplant.connect(url) as plant, plant.writer("Ticks", producer="feed") as ticks:
            while not done.is_set():
                n = len(rounds)
                ticks.write(numbered(n * BATCH, (n + 1) * BATCH), cursor=b"%d" % (n + 1))
                plant.publish("Fills", [("alice", n, bytes(2000))])
                plant.publish("Orders", [(n,)])
                ticks.flush()
                rounds.append(n)

    (thread := threading.Thread(target=write)).start()
    try:
        yield rounds
        assert thread.is_alive()
    finally:
        done.set()
        thread.join()


def assert_whole(plant, least, replication):
    with plant.writer("Ticks", producer="feed") as writer:
        count = int(writer.cursor) * BATCH
    assert count >= least * BATCH
    assert rows(plant, "SELECT * FROM Totals") == [(count, sum(range(count)), count - 1)]
    orders = numbers(plant.read("Orders"))
    assert orders == list(range(len(orders))) and len(orders) >= least
    # The stream has lost the first fills, so only the feed's own copy can give them.
    fills = numbers(plant.read("Fills"))
    assert fills[0] > 0 and fills[-1] + 1 >= least
    assert rig.numbered(rig.everything(plant)) == [(n, n) for n in range(fills[-1] + 1)]
    # The writer takes the streams in turn, so one moment finds them within a round of each other.
    assert fills[-1] - orders[-1] in (0, 1) and abs(count // BATCH - len(orders)) <= 1
    wait_for(lambda: numbers(plant.read("Copy")) == orders)
    wait_for(lambda: [each["Message"] for each in plant.read("LVAlerts")] == list(map(str, orders)))
    assert [(row["name"], row["error"]) for row in plant.status() if row["error"] or row["restarts"]] == []
    assert replication in [row["name"] for row in plant.status() if row["state"] == "running"]


def test_backups_taken_under_load_restore_whole(tmp_path):
    data, taken = tmp_path / "data", []

    def oldest(stream):
        return min((int(path.stem) for path in data.glob(f"streams/{stream}-*/*.log")), default=0)

    with tickplant.start(data=data) as plant:
        replication, port = define(plant), int(plant.url.rpartition(":")[2])
        with load_on(plant.url) as rounds:
            wait_for(lambda: oldest("Ticks") > 1 and oldest("Fills") > 1)
            began_with = oldest("Ticks")
            taken.append((len(rounds), tmp_path / "by command"))
            assert "backed up" in cli("backup", tmp_path / "by command", "--data", data, check=True).stderr
            while len(taken) < RESTORES or oldest("Ticks") == began_with:
                taken.append((len(rounds), target := tmp_path / str(len(taken))))
                plant.create_stream("Passing", "n long")
                (dropping := threading.Thread(target=plant.drop, args=["Passing"])).start()
                back_up(data, target)
                dropping.join()
    for least, backup in taken[:1] + taken[1 - RESTORES :]:
        shutil.rmtree(data)
        assert "restored" in cli("restore", backup, "--data", data, check=True).stderr
        assert list(data.glob("streams/Ticks-*/*.base")) and list(data.glob("streams/Ticks-*/*.reach"))
        with tickplant.start(data=data, port=port) as plant:
            assert_whole(plant, least, replication)


@pytest.mark.slow
def test_one_of_several_nodes_is_restored_under_the_tables_of_another(tmp_path):
    conf = """streams.Ticks { fields = ["n long"] }
              streams.Other { node = b, fields = ["n long"] }
              tables.Total { node = b, query = "SELECT sum(n) AS n FROM Ticks" }"""
    with Nodes(tmp_path, ["a", "b"], conf) as nodes:
        a, b = nodes.start_all()
        a.publish("Ticks", [(1,)])
        back_up(tmp_path / "a", tmp_path / "backup")
        a.publish("Ticks", [(10,)])
        assert rows(b, "SELECT * FROM Total") == [(11,)]
        nodes.kill("a")
        restore(tmp_path / "backup", tmp_path / "restored")
        nodes.start("a", data="restored").publish("Ticks", [(100,)])
        assert rows(b, "SELECT * FROM Total") == [(101,)]


def write(log, now, rows=1):
    log.commit([Entry(RecordKind.UPSERT, bytes(100), [b"p", log.state.next_row + 1, None], rows=rows)], now)


@pytest.fixture
def log(tmp_path):
    """Each of its segments holds two rows."""
    Log.create(tmp_path / "log", "abc", SCHEMA)
    opened = Log(tmp_path / "log", 0, segment_bytes=300)
    yield opened
    opened.close(0)


def rows_in(folder):
    copy = Log(folder, 0)
    copy.close(0)
    assert copy.notices == []
    return copy.start.row, copy.state.next_row


@pytest.mark.parametrize("until", [0, *range(5, 11)])
def test_a_held_log_outlasts_retention_and_ends_at_the_moment_but_never_before_what_it_first_saw(log, tmp_path, until):
    for now in range(1, 6):
        write(log, now)
    with ExitStack() as stack:
        held = HeldLog(log.folder, stack)
        for now in range(6, 11):
            write(log, now)
        held.extend()
        write(log, 10)
        log.trim(10, [], 10)
        assert log.start.row > 5
        held.copy_to(tmp_path / "copy", until)
    assert rows_in(tmp_path / "copy") == (0, max(until, 5))


def test_a_write_that_is_under_way_is_left_out(log, tmp_path):
    write(log, 1)
    write(log, 2)
    whole = (path := log.segments[-1].path).read_bytes()
    for missing in (1, 50, 101, 150):
        path.write_bytes(whole[:-missing])
        with ExitStack() as stack:
            HeldLog(log.folder, stack).copy_to(tmp_path / str(missing), 2)
        assert rows_in(tmp_path / str(missing)) == (0, 1)


@pytest.fixture(scope="module")
def _stopped(tmp_path_factory):
    with tickplant.start(data=(data := tmp_path_factory.mktemp("stopped"))) as plant:
        plant.create_stream("Ticks", "n long", retain_bytes=64 << 10)
        for n in range(0, 6000, 1000):
            plant.publish("Ticks", numbered(n, n + 1000))
    return data


@pytest.fixture
def data(_stopped, tmp_path):
    return shutil.copytree(_stopped, tmp_path / "data")


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("which", [0, -1])
def test_damage_is_not_backed_up(data, tmp_path, which):
    flip(path := sorted(data.glob("streams/*/*.log"))[which], 4000)
    with pytest.raises(tickplant.Error, match=f"{path} .* at byte"):
        back_up(data, tmp_path / "backup")
    path.unlink()
    with pytest.raises(tickplant.Error, match=f"{path} is missing"):
        back_up(data, tmp_path / "backup")
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize("name", ["catalogue.json", "table.base"])
def test_a_change_that_the_logs_may_depend_on_makes_it_begin_again(data, tmp_path, monkeypatch, name):
    path = data / name if (data / name).exists() else next(data.glob("streams/*")) / name
    content = (data / "catalogue.json").read_bytes() + b"\n"

    def change_and_tell_the_time():
        path.write_bytes(content)
        return time.time_ns()

    monkeypatch.setattr("tickplant.node.moment.time_ns", change_and_tell_the_time)
    back_up(data, tmp_path / "backup")
    assert (tmp_path / "backup" / path.relative_to(data)).read_bytes() == content


def test_a_backup_with_no_room_leaves_nothing(data, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    ran = cli("backup", tmp_path / "backup", "--data", data, preexec_fn=limit)
    assert ran.returncode == 1 and ran.stderr.startswith("tickplant: no backup was made")
    assert list(tmp_path.iterdir()) == [data]


def test_a_backup_or_a_restore_that_is_killed_cannot_pass_for_whole(data, tmp_path):
    def killed(call, *paths):
        code = "import os, sys, pathlib, tickplant.node.backups as b; b.sync_data = lambda _: os._exit(9); "
        code += f"b.{call}(*map(pathlib.Path, sys.argv[1:]))"
        assert subprocess.run([sys.executable, "-P", "-c", code, *paths]).returncode == 9

    killed("back_up", data, tmp_path / "first")
    assert not (tmp_path / "first").exists()
    with pytest.raises(tickplant.Error, match="unfinished backup"):
        restore(tmp_path / "first.unfinished", tmp_path / "new")
    with pytest.raises(tickplant.Error, match="was cut short"):
        back_up(data, tmp_path / "first")
    back_up(data, tmp_path / "second")
    killed("restore", tmp_path / "second", tmp_path / "new")
    with pytest.raises(tickplant.Error, match=r"catalogue\.json is missing"):
        tickplant.start(data=tmp_path / "new")


def test_a_backup_that_has_changed_is_refused(data, tmp_path):
    files = back_up(data, backup := tmp_path / "backup").files
    # One of each kind.
    names = {name.rpartition(".")[2]: name for name in files}.values()
    for name, spoil in itertools.product(names, (lambda path: path.write_text("other"), os.unlink)):
        content = (backup / name).read_bytes()
        spoil(backup / name)
        for attempt in (lambda: check_backup(backup), lambda: restore(backup, tmp_path / "new")):
            with pytest.raises(tickplant.Error, match=f"{name} (has changed|is missing)"):
                attempt()
        assert list((tmp_path / "new").iterdir()) == []
        (backup / name).write_bytes(content)
    assert "is whole" in cli("restore", backup, "--dry-run", check=True).stderr
    listed = json.loads((backup / "backup.json").read_text())
    for change, reason in [({"format": 2}, "newer"), ({"files": listed["files"] | {"../out": [0, ""]}}, "damaged")]:
        (backup / "backup.json").write_text(json.dumps(listed | change))
        with pytest.raises(tickplant.Error, match=reason):
            restore(backup, tmp_path / "new")


def test_nothing_is_written_over(data, tmp_path):
    back_up(data, backup := tmp_path / "backup")
    for attempt, reason in [
        (lambda: back_up(data, backup), "exists"),
        (lambda: back_up(data, data / "streams/x"), "inside the data folder"),
        (lambda: back_up(tmp_path, tmp_path.parent / "x"), "not a data folder"),
        (lambda: restore(backup, data), "not empty"),
        (lambda: restore(tmp_path / "nowhere", tmp_path / "new"), "no folder"),
    ]:
        with pytest.raises(tickplant.Error, match=reason):
            attempt()
    assert check_backup(backup).files.keys() >= {str(path.relative_to(data)) for path in data.rglob("*.log")}
