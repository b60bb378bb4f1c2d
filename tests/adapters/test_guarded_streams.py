"""What the lock or the truncation of its streams does to an adapter."""

from contextlib import suppress
from decimal import Decimal

import pytest

from tests.adapters.test_base import wait_for_rows
from tests.helpers import status_of, wait_for

REPLAYING = """
import lines, tickplant
class Out(lines.LinesOut):
    inputs = {"Prices": tickplant.Port(lines.PRICES.fields, replays=True)}
"""
OUT = 'streams.Out { fields = "time timestamp, symbol string, price decimal(4)", time = time }'
SIMULATED = """
streams.Made.fields = "n long"
adapters.made { type = simulation, into = Made, rate = 200 }
"""


def test_a_replaying_port_starts_again_from_the_rows_that_are_left(start, tmp_path):
    (tmp_path / "again.py").write_text(REPLAYING)
    plant, destination = start('class = "again:Out", ports.Prices = Out', OUT)
    plant.publish("Out", [(1, "A", Decimal(1)), (9, "B", Decimal(2)), (2, "C", Decimal(3))])
    lines = (first := destination.accept()).makefile()
    assert [lines.readline()[0] for _ in range(3)] == ["A", "B", "C"]
    plant.truncate("Out", 5)
    plant.publish("Out", [(9, "D", Decimal(4))])
    assert lines.read() == ""
    first.close()
    lines = destination.accept().makefile()
    assert [lines.readline()[0] for _ in range(3)] == ["A", "C", "D"]


@pytest.mark.slow
def test_adapters_and_simulations_wait_out_a_lock(start):
    plant, feed = start('class = "lines:LinesIn", ports.Prices = Out', OUT + SIMULATED)
    (peer := feed.accept()).sendall(b"A 1\n")
    wait_for_rows(plant, "SELECT symbol FROM Out", 1)
    with plant.lock("Out"), plant.lock("Made"):
        made = len(plant.read("Made"))

        def is_waiting(name):
            return "lock" in ((row := status_of(plant, name))["error"] or "") and row["state"] == "reconnecting"

        def tick():
            """A writer raises a refusal from its next call, which only a tick brings about."""
            with suppress(OSError):
                peer.sendall(b"B 2\n")

        wait_for(lambda: is_waiting("adapter/a") or tick())
        wait_for(lambda: is_waiting("adapter/made"))
    feed.accept().sendall(b"C 3\n")
    assert wait_for_rows(plant, "SELECT symbol FROM Out", 2) == [("A",), ("C",)]
    assert wait_for_rows(plant, "SELECT reason FROM a.Gaps", 1) == [("the adapter was away",)]
    wait_for(lambda: len(plant.read("Made")) > made)
