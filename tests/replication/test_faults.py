import os
import random
import signal
import threading

import pytest

from tests.helpers import wait_for
from tests.replication.rig import FIELDS, copied, failure, numbers, pull, rows, trades, write
from tests.streams.streams import folder_of, stopped


def test_50_random_sigkills_under_load_leave_the_copy_equal(here, there):
    trades(there, count=0)
    whole, part = pull(here, there), pull(here, there, target_stream="Part", instruments="B")
    chance, written, is_done = random.Random(7), [], threading.Event()

    def load():
        sizes = random.Random(8)
        with there.writer("Trades") as writer:
            while not is_done.is_set():
                # Few distinct times, in no order, would defeat any resuming by time.
                batch = [
                    (sizes.randrange(5), sizes.choice("AB"), len(written) + n) for n in range(sizes.choice([1, 7, 60]))
                ]
                written.extend(batch)
                writer.write(batch)
                if sizes.random() < 0.3:
                    writer.flush()

    def running(plant, name):
        return next((row for row in plant.status() if row["name"] == name and row["state"] == "running"), None)

    (loader := threading.Thread(target=load)).start()
    try:
        victims = [(there, "stream/Trades"), (here, "stream/Copy"), (here, whole), (here, part), (here, "stream/Part")]
        killed = set()
        # None is killed more than ten times, which is what a supervisor puts up with in a hurry.
        for plant, name in chance.sample(victims * 10, 50):
            before = running(here, whole)
            if before and before["position"] and chance.random() < 0.5:
                wait_for(lambda: (now := running(here, whole)) and (now["position"] or 0) > before["position"])  # noqa: B023
            pid = wait_for(lambda: (row := running(plant, name)) and row["pid"] not in killed and row["pid"])  # noqa: B023
            killed.add(pid)
            os.kill(pid, signal.SIGKILL)
    finally:
        is_done.set()
        loader.join()
    assert here.verify(whole).rows == len(written) > 1000 and here.verify(whole).equal and here.verify(part).equal
    assert [tuple(row.values()) for row in rows(here)] == written
    assert [tuple(row.values()) for row in rows(here, "Part")] == [row for row in written if row[1] == "B"]


def test_a_target_put_back_from_a_copy_is_filled_again(here, there, tmp_path):
    trades(there)
    copied(here, name := pull(here, there))
    folder = folder_of(here, "Copy")
    with stopped(here, "stream/Copy"):
        saved = {path: path.read_bytes() for path in folder.glob("*.log")}
    write(there, [3])
    copied(here, name)
    with stopped(here, "stream/Copy"):
        for path, content in saved.items():
            path.write_bytes(content)
    assert copied(here, name) == [0, 1, 2, 3]


def test_a_source_put_back_from_a_copy_stops_the_pair(here, there):
    trades(there)
    name, folder = pull(here, there), folder_of(there, "Trades")
    with stopped(there, "stream/Trades"):
        saved = {path: path.read_bytes() for path in folder.glob("*.log")}
    write(there, [3])
    copied(here, name)
    with stopped(there, "stream/Trades"):
        for path, content in saved.items():
            path.write_bytes(content)
    write(there, [13, 14])
    assert "it was restored" in failure(here, name)
    assert numbers(here) == [0, 1, 2, 3] and not here.verify(name).equal


def test_damage_at_the_source_does_not_spread(here, there):
    there.create_stream("Trades", "n long, text string")
    there.publish("Trades", [(0, "sound")])
    there.publish("Trades", [(1, "damaged")])
    there.publish("Trades", [(2, "later")])
    [segment] = folder_of(there, "Trades").glob("*.log")
    with segment.open("r+b") as file:
        file.seek(segment.read_bytes().index(b"damaged"))
        file.write(b"D")
    assert "is damaged at byte" in failure(here, pull(here, there))
    assert numbers(here) in ([], [0])


def test_verify_compares_what_retention_has_left_at_both_ends(here, there):
    there.create_stream("Trades", "n long", retain_bytes=256 << 10)
    here.create_stream("Copy", "n long", retain_bytes=64 << 10)
    short, whole = pull(here, there), pull(here, there, target_stream="Whole")
    for start in range(0, 60_000, 1000):
        there.publish("Trades", {"n": range(start, start + 1000)})
    wait_for(lambda: numbers(there, "Trades")[0] and numbers(here)[0] > numbers(there, "Trades")[0])
    assert copied(here, whole, "Whole") == list(range(60_000))
    found = [here.verify(each).pairs[0] for each in (short, whole)]
    assert all(each["equal"] and each["from_row"] + each["rows"] == 60_000 for each in found), found
    assert found[0]["from_row"] > found[1]["from_row"] > 0


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
@pytest.mark.slow
def test_random_writes_changes_and_truncations_reach_a_chain_of_replicas(here, there, seed):
    chance, is_keyed = random.Random(seed), seed % 2
    classes = {"Trade": FIELDS}
    there.create_stream("Trades", classes=classes, time="time", symbol="symbol", key=["symbol"] * is_keyed)
    first = pull(here, there, instruments="A,B", type_mapping=["Field,Trade.n,Trade.m"] * (seed % 3 == 2))
    second = there.replicate(source_url=here.url, source_stream="Copy", target_stream="Back")
    names, extra, count = ["Trade"], [], 0
    for step in range(40):
        roll = chance.random()
        if roll < 0.6:
            batch = [
                {"time": chance.randrange(50), "symbol": chance.choice("ABC"), "n": (count := count + 1)}
                | {each: chance.choice([None, "x", "y"]) for each in extra if chance.random() < 0.5}
                | ({"_class": chance.choice(names)} if len(names) > 1 else {})
                for _ in range(chance.randint(1, 9))
            ]
            there.publish("Trades", batch)
        elif roll < 0.68 and is_keyed:
            there.delete("Trades", [{"symbol": chance.choice("ABC")}])
        elif roll < 0.8 and (held := there.read("Trades", details=True).to_dicts()):
            there.truncate("Trades", chance.choice(held[len(held) // 2 :])["_committed" if is_keyed else "time"])
        elif roll < 0.85:
            extra.append(f"f{step}")
            there.alter_stream("Trades", add=[f"f{step} string"])
        elif roll < 0.88:
            names.append(f"C{step}")
            there.alter_stream(
                "Trades", add_classes={names[-1]: ", ".join([FIELDS, *(f"{each} string" for each in extra)])}
            )
        else:
            chance.choice([here.stop_actor, here.start_actor])(first)
    here.start_actor(first)
    for plant, name in ((here, first), (there, second)):
        assert (found := plant.verify(name)).equal, (found.difference, plant.replications())

    def plain(plant, name):
        read = rows(plant, name)
        return [
            {"n" if field == "m" else field: value for field, value in row.items() if value is not None} for row in read
        ]

    assert (
        plain(there, "Back") == plain(here, "Copy") == [row for row in plain(there, "Trades") if row["symbol"] != "C"]
    )
