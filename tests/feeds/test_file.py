"""The file adapter in its own process."""

import os
import random
import signal
from decimal import Decimal

import pytest

from tests.feeds.test_tail import rotate
from tests.helpers import kill_and_await_successor, status_of, wait_for

STREAM = 'streams.TNAME.fields = ["symbol string", "price decimal(4)"]'


def follow(run, path):
    plant, name = run(f'type = file, path = "{path}", columns = [symbol, price], ports.Rows = TNAME', STREAM)
    wait_for(lambda: any("does not exist" in row["Message"] for row in plant.read(f"{name}.StatusOut")))
    return plant, name


def rows(plant, name, count):
    wait_for(lambda: len(plant.read(f"T{name}")) >= count)
    return [tuple(row.values()) for row in plant.read(f"T{name}")]


def test_f2_a_partial_line_waits_and_a_new_file_follows(run, tmp_path):
    plant, name = follow(run, path := tmp_path / "t.csv")
    with path.open("wb", buffering=0) as file:
        file.write(b"A,10")
        wait_for(lambda: any(row["Action"] == "CONNECTED" for row in plant.read(f"{name}.StatusOut")))
        file.write(b"1.5\n")
    path.rename(tmp_path / "old")
    path.write_text("B,7\n")
    assert rows(plant, name, 2) == [("A", Decimal("101.5")), ("B", 7)]
    assert not len(plant.read(f"{name}.ErrorOut")) and not len(plant.read(f"{name}.Gaps"))


@pytest.mark.slow
def test_suspending_pauses_it_also_through_a_rotation_and_a_kill(run, tmp_path):
    plant, name = follow(run, path := tmp_path / "t.csv")
    path.write_text("A,1\n")
    rows(plant, name, 1)
    plant.suspend_actor(f"adapter/{name}")
    with path.open("a") as file:
        file.write("A,2\n")
    rotate(path, "rename")
    path.write_text("A,3\n")
    os.kill(pid := status_of(plant, f"adapter/{name}")["pid"], signal.SIGKILL)
    wait_for(lambda: (now := status_of(plant, f"adapter/{name}"))["pid"] != pid and now["state"] == "suspended")
    assert len(plant.read(f"T{name}")) == 1
    plant.resume_actor(f"adapter/{name}")
    assert rows(plant, name, 3) == [("A", 1), ("A", 2), ("A", 3)]
    assert not len(plant.read(f"{name}.Gaps"))


@pytest.mark.slow
def test_kills_during_writes_and_rotations_lose_and_repeat_nothing(run, tmp_path):
    plant, name = follow(run, path := tmp_path / "t.csv")
    draw, count = random.Random(1), 0
    for _ in range(3):
        for _ in range(4):
            size = draw.choice([1, 50, 20_000])
            with path.open("a") as file:
                file.writelines(f"S,{at}\n" for at in range(count, count + size))
            count += size
            if draw.random() < 0.6:
                rotate(path, draw.choice(["rename", "copy", "gzip"]))
        wait_for(lambda: len(plant.read(f"T{name}")) > count // 2)  # noqa: B023
        kill_and_await_successor(plant, f"adapter/{name}")
    with path.open("a") as file:
        file.write(f"S,{count}\nS,bad\nS,{count + 1}\n")
    assert rows(plant, name, count + 2) == [("S", at) for at in range(count + 2)]
    assert [row["message"] for row in plant.read(f"{name}.ErrorOut")] == ["S,bad"]
    assert not len(plant.read(f"{name}.Gaps"))
