"""A real node's folder, with every kind of file in it: through fsck, and then through a node again."""

import json
import shutil
import threading

import pytest

import tickplant
from tests.fsck.rig import damage_in, everything, spoilt
from tests.helpers import cli, wait_for, wait_for_state
from tests.storage.logs import flip, row_spans
from tests.streams.streams import folder_of, numbers
from tickplant.node.fsck import DAMAGE, NOTICE, Checker, check_folder
from tickplant.node.repairing import repair_stream
from tickplant.storage import framed

LATEST = "SELECT k, n FROM Latest ORDER BY k"
EXPECTED = [{"k": -1, "n": 7}, {"k": 0, "n": 11}]
QUIET = {"log_level": "off"}


def one(data, pattern):
    [path] = data.glob(pattern)
    return path


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    data = tmp_path_factory.mktemp("original")
    with tickplant.start(data=data, **QUIET) as plant:
        plant.create_table("Latest", "k long, n long", key=["k"], retain_bytes=64 << 10)
        plant.create_table("Fills", "account string, n long")
        plant.create_feed("X", "Fills", "account")
        plant.create_alert("high", query="SELECT * FROM Fills WHERE n > 2")
        # Only the base will hold this row.
        plant.publish("Latest", [(-1, 7)])
        for n in range(12):
            plant.publish("Latest", {"k": [0] * 600, "n": [n] * 600})
        for n in range(5):
            plant.publish("Fills", [("ann", n)])
        with plant.replay_session("ann") as session:
            session.subscribe("X")
            assert session.get_sequence_id("X") == 4
        wait_for(
            lambda: not list(data.glob("streams/Latest-*/000000000003.log")) and list(data.glob("jobs/alert*.state"))
        )
    # A table writes a checkpoint only after millions of rows, and a base is the same thing.
    base = one(data, "streams/*/*.base")
    shutil.copy(base, data / f"tables/Latest-{base.stem}.checkpoint")
    return data


@pytest.fixture
def data(original, tmp_path):
    return shutil.copytree(original, tmp_path / "data")


def test_a_sound_folder_has_no_findings_and_is_left_as_it_is(data):
    before = everything(data)
    ran = cli("fsck", data)
    assert (ran.returncode, ran.stdout) == (0, "") and "no damage and no notices" in ran.stderr
    assert everything(data) == before


@pytest.mark.parametrize(
    ("pattern", "severity", "actor"),
    [
        ("streams/*/*.base", DAMAGE, "table/Latest"),
        ("streams/*/*.reach", DAMAGE, "stream/Latest"),
        ("streams/*/*.feed", DAMAGE, "stream/Fills"),
        ("tables/*.checkpoint", NOTICE, "table/Latest"),
        ("jobs/alert*.state", DAMAGE, "alert/high"),
    ],
)
def test_a_framed_file_that_is_spoilt_at_any_byte_is_refused_and_found(data, pattern, severity, actor):
    whole = (path := one(data, pattern)).read_bytes()
    sound = list(framed.read_frames(path, whole[:8]))
    for how in ("flip", "cut"):
        for at, content in spoilt(whole, how):
            path.write_bytes(content)
            given = []
            with pytest.raises(tickplant.DamageError) as raised:
                given.extend(framed.read_frames(path, whole[:8]))
            assert given == sound[: len(given)]
            if at % 41 == 0:
                [found] = Checker(data, {actor}).findings()
                offset = getattr(raised.value, "offset", None)
                assert found[:4] == (severity, actor, str(path.relative_to(data)), offset)


def test_a_catalogue_that_is_cut_or_lost_still_has_its_logs_checked(data):
    catalogue, log = data / "catalogue.json", one(data, "streams/Fills-*/*.log")
    flip(log, row_spans(log)[1][1] - 1)
    for spoil in (lambda: catalogue.write_bytes(catalogue.read_bytes()[:-9]), catalogue.unlink):
        spoil()
        assert [data / each.file for each in damage_in(data)] == [catalogue, log]
    assert not catalogue.exists()


def test_the_other_files(data):
    store = one(data, "jobs/feed*/messages.sqlite")
    flip(store, store.read_bytes().rindex(b"account"))
    flip(data / "tables/compiled.cache", 30)
    (data / "streams/Gone-0123").mkdir()
    one(data, "streams/*/*.base").unlink()
    catalogue = data / "catalogue.json"
    stored = json.loads(catalogue.read_text())
    stored["streams"][1]["fields"][1] = "n int"
    stored["jobs"].append({"kind": "replication", "name": "r", "settings": {}, "identity": "1"})
    catalogue.write_text(json.dumps(stored))
    (data / "jobs/replication-r-1.state").write_text('{"format": 1, "hal')
    assert [(each.severity, each.actor) for each in check_folder(data).findings] == [
        (DAMAGE, "table/Latest"),
        (DAMAGE, "stream/Fills"),
        (NOTICE, "feed/X"),
        (DAMAGE, "replication/r"),
        (NOTICE, None),
        (NOTICE, None),
    ]


def test_a_base_that_a_cut_log_no_longer_fits(data):
    first = min(data.glob("streams/Latest-*/*.log"))
    flip(first, row_spans(first)[0][1] - 1)
    flip(one(data, "streams/*/*.reach"), 20)
    repair_stream(data, "Latest", "earlier")
    [found] = damage_in(data)
    assert found.file.endswith(".base") and "a history that the log no longer has" in found.problem


def test_a_base_that_is_ahead_of_another_of_its_streams_is_found_and_fails_its_table_with_a_remedy(tmp_path):
    with tickplant.start(data=(data := tmp_path / "data"), **QUIET) as plant:
        plant.create_stream("Fills", "k long")
        plant.create_stream("Rates", "k long, pad blob", key="k", retain_bytes=64 << 10)
        plant.create_table("Both", query="SELECT Fills.k FROM Fills JOIN Rates ON Fills.k = Rates.k")
        shutil.copytree(fills := one(data, "streams/Fills-*"), tmp_path / "older")
        plant.publish("Fills", [(1,)])
        assert len(plant.query("SELECT * FROM Both")) == 0
        for _ in range(12):
            plant.publish("Rates", [(1, bytes(9000))])
        wait_for(lambda: list(data.glob("streams/Rates-*/*.base")))
        plant.stop_actor("stream/Fills")
        assert damage_in(data) == []
        shutil.rmtree(fills)
        (tmp_path / "older").rename(fills)
        [found] = damage_in(data)
        assert found.actor == "table/Both" and found.problem.startswith("does not fit the stream Fills")
        plant.start_actor("stream/Fills")
        error = wait_for_state(plant, "table/Both", "failed")["error"]
        assert "create it again" in error and "row number" not in error


def test_through_a_node_a_bad_checkpoint_changes_nothing_and_a_bad_base_fails_its_table(data):
    base, checkpoint = one(data, "streams/*/*.base"), one(data, "tables/*.checkpoint")
    sound, [*rows, note] = base.read_bytes(), framed.read_frames(base, framed.SNAPSHOT)
    cases = [list(spoilt(sound, how))[at][1] for how, at in [("flip", 90), ("cut", len(sound) - 8)]]
    # This one has the right checksums.
    forged = framed.FramedWriter(checkpoint, framed.SNAPSHOT)
    for frame in [*rows, (*note[:3], b"\x01")]:
        forged.add(frame)
    forged.finish(durable=False)
    with tickplant.start(data=data, **QUIET) as plant:
        for content in [*cases, checkpoint.read_bytes()]:
            checkpoint.write_bytes(content)
            plant.restart_actor("table/Latest")
            assert plant.query(LATEST).to_dicts() == EXPECTED
            base.write_bytes(content)
            with pytest.raises(tickplant.Error, match=r"damaged at byte|malformed"):
                plant.restart_actor("table/Latest")
                plant.query(LATEST)
            base.write_bytes(sound)


@pytest.mark.slow
def test_from_a_finding_to_a_stream_that_has_its_sound_rows_again(data):
    log = one(data, "streams/Fills-*/*.log")
    start, end = row_spans(log)[2]
    flip(log, end - 1)
    ran = cli("fsck", data, "--format", "jsonl")
    found = json.loads(ran.stdout)
    assert (ran.returncode, found["byte"], found["sound_until"], found["sound_from"]) == (1, start, 2, 3)
    ran = cli("fsck", data, "--repair", "Fills", "--keep", "earlier")
    assert ran.returncode == 0 and "saved 2 rows" in ran.stderr
    with tickplant.start(data=data, **QUIET) as plant:
        assert cli("load", one(data, "set-aside/*/rows.jsonl"), "--into", "Fills", url=plant.url).returncode == 0
        assert numbers(plant.read("Fills")) == sorted(numbers(plant.query("SELECT n FROM Fills"))) == [0, 1, 3, 4]
        [incident] = plant.incidents("Fills")
        assert incident["row"] == 2 and "set-aside" in incident["what"]
        with pytest.raises(tickplant.UnavailableError, match="stop it before a repair"):
            repair_stream(data, "Fills", "earlier")


def test_a_folder_that_is_none_is_refused(tmp_path):
    with pytest.raises(tickplant.NotFoundError, match="is not a data folder"):
        check_folder(tmp_path / "nothing")


def test_a_running_node_that_writes_and_trims_shows_no_damage(plant):
    plant.create_table("Busy", "k long, n long", key=["k"], retain_bytes=64 << 10)
    data, is_done = (folder := folder_of(plant, "Busy")).parent.parent, threading.Event()

    def write():
        while not is_done.wait(0.002):
            plant.publish("Busy", {"k": [0] * 600, "n": range(600)})

    (writer := threading.Thread(target=write)).start()
    try:
        firsts = set()
        while len(firsts) < 4:
            assert damage_in(data) == []
            firsts.update(folder.glob("*.first"))
    finally:
        is_done.set()
        writer.join()


@pytest.mark.parametrize("settings", [{}, {"instruments": ["A"]}], ids=["runs", "filtered"])
def test_damage_reaches_no_replica(plant, settings):
    plant.create_stream("Source", "n long, symbol string", symbol="symbol")
    for n in range(4):
        plant.publish("Source", [(n, "A")])
    log = one(folder_of(plant, "Source"), "*.log")
    start, end = row_spans(log)[2]
    name = None
    # In the first row's number, in the meta, and in the value.
    for at in (start + 32, start + 75, log.read_bytes().index((2).to_bytes(8, "little") + b"\x08", start, end)):
        flip(log, at)
        if name is None:
            name = plant.replicate(source_stream="Source", target_stream="Copy", source_url=plant.url, **settings)
        else:
            with pytest.raises(tickplant.Error):
                plant.start_actor(name)
                plant.verify(name)
        assert f"damaged at byte {start}" in wait_for_state(plant, name, "failed")["error"]
        assert numbers(plant.read("Copy")) in ([], [0], [0, 1])
        assert [each.actor for each in damage_in(log.parents[2])] == ["stream/Source"]
        flip(log, at)
    plant.start_actor(name)
    assert plant.verify(name).equal and numbers(plant.read("Copy")) == [0, 1, 2, 3]
    plant.drop(name)
