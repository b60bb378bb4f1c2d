"""The generated jobs on real Nomad, while hosts die and are cut off. `make cluster-test` runs it."""

import getpass
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from time import monotonic

import pytest

from tests.helpers import COMMAND, cli, wait_for
from tests.hosts.network import Network, why_unavailable
from tests.hosts.nomad import Nomad, find_nomad

pytestmark = [
    pytest.mark.skipif(not os.environ.get("TICKPLANT_CLUSTER_TEST"), reason="run by `make cluster-test`"),
    pytest.mark.timeout(1800),
]

PATIENCE = 300
PROJECT = """
keys = keys
actor-ports = "8100-8199"
http-host = 127.0.0.1
nodes { store.url = "tcp://192.0.2.2:8011", work.url = "tcp://192.0.2.99:8011" }
default-node = store

streams.Ticks { fields = ["n long", "generation long", "host string", "label string"] }
adapters.counter {
  node = work, class = "counter:Counter", label = ${LABEL}, ports.Ticks = Ticks, reconnect-interval = 1s
}
tables.Totals { node = work, query = "SELECT count() AS rows, sum(n) AS total FROM Ticks" }
"""
COUNTER = """
import itertools, os, time
from dataclasses import dataclass
import tickplant

class Counter(tickplant.Adapter):
    @dataclass
    class Settings:
        label: str

    outputs = {"Ticks": tickplant.Port("n long, generation long, host string, label string")}
    is_replayable = True

    def connect(self):
        self.read_in_thread(time.sleep(0.02) or n for n in itertools.count(self.cursor("Ticks") or 0))

    def on_message(self, n):
        row = n, int(os.environ["TICKPLANT_GENERATION"]), os.environ["NOMAD_IP_node"], self.settings.label
        self.emit("Ticks", [row], cursor=n + 1)
"""
LABEL = "a label"


class Plant:
    """As a user sees it from the server's host, through the node that stays."""

    def __init__(self, nomad, project):
        self.nomad, self.network = nomad, nomad.network
        self._environment = os.environ | {
            "TICKPLANT_URL": "tcp://192.0.2.2:8011",
            "TICKPLANT_KEY_FILE": str(project / "keys/plant.key_secret"),
        }

    def rows(self, *arguments, origin="control"):
        command = self.network.command(origin, *COMMAND, *arguments, "--format", "jsonl")
        ran = subprocess.run(command, capture_output=True, text=True, env=self._environment)
        return [json.loads(line) for line in ran.stdout.splitlines()] if ran.returncode == 0 else []

    def last_tick(self, origin="control"):
        return next(reversed(self.rows("tail", "Ticks", origin=origin)), {"n": -1, "generation": 0})

    def host_of(self, tick):
        return next(host for host, address in self.network.addresses.items() if address == tick["host"])

    def await_writer_after(self, earlier):
        return wait_for(lambda: (tick := self.last_tick())["generation"] > earlier["generation"] and tick, PATIENCE)

    def await_more(self, origin="control"):
        least = self.last_tick(origin)["n"] + 50
        return wait_for(lambda: (tick := self.last_tick(origin))["n"] > least and tick, PATIENCE)

    def check(self):
        """Returns the generations that have written, in order."""
        least = self.await_more()["n"]
        [totals] = wait_for(lambda: self.rows("query", "SELECT * FROM Totals"), PATIENCE)
        assert totals["rows"] > least and totals["total"] == sum(range(totals["rows"]))
        ticks = self.rows("tail", "Ticks")
        assert [tick["n"] for tick in ticks] == list(range(len(ticks))) and len(ticks) >= totals["rows"]
        assert {tick["label"] for tick in ticks} == {LABEL}
        turns = [turn for turn, _ in itertools.groupby((tick["generation"], tick["host"]) for tick in ticks)]
        generations = [generation for generation, _ in turns]
        assert generations == sorted(set(generations)), turns
        return generations


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    assert not why_unavailable(), why_unavailable()
    assert find_nomad(), "needs Nomad on PATH, or NOMAD=/path/to/nomad"
    folder = tmp_path_factory.mktemp("nomad")
    # Its name must reach the node as it is.
    (project := folder / 'a "desk" $HOME {{ 1 }} \\n').mkdir()
    (project / "tickplant.conf").write_text(PROJECT)
    (project / "counter.py").write_text(COUNTER)
    cli("keys", "new", "--keys", project / "keys", check=True)
    options = ["--output", folder / "jobs", "--data-root", folder / "data", "--user", getpass.getuser()]
    # Nothing else then fits beside the stream, so the work always has a host of its own to lose.
    options += ["--program", Path(sys.executable).with_name("tickplant"), "--memory", "9000"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LABEL", LABEL)
        jobs = cli("deploy", "nomad", project, *options, check=True).stdout.splitlines()
    with Network(["control", "disk", "one", "two"]) as network, Nomad(network, folder) as nomad:
        nomad.start()
        for job in jobs:
            name = Path(job).name.partition(".")[0]
            nomad.run("var", "put", f"nomad/jobs/{name}", f"LABEL={LABEL}")
            nomad.run("job", "run", "-detach", job)
            wait_for(lambda: nomad.running(name), PATIENCE)  # noqa: B023
        (plant := Plant(nomad, project)).await_writer_after({"generation": 0})
        yield plant
        print(f"\nrequests to the stub for Consul and Docker: {sorted(set(nomad.stub_requests))}")


def await_move(plant, old, fault):
    began, host = monotonic(), plant.host_of(old)
    fault(host)
    new = plant.await_writer_after(old)
    print(f"\nthe work moved from {host} to {plant.host_of(new)} in {monotonic() - began:.0f} s")
    assert plant.host_of(new) != host
    assert plant.check()[-2:] == [old["generation"], new["generation"]]
    return new


def test_the_work_leaves_a_host_that_dies(plant):
    plant.check()
    new = await_move(plant, old := plant.last_tick(), plant.network.kill)
    plant.nomad.boot(plant.host_of(old))
    plant.nomad.await_client(plant.host_of(old), "ready")
    assert plant.check()[-1] == new["generation"]


@pytest.mark.parametrize("cut_from", [[], ["control"]], ids=["from all", "from Nomad but not from the stream"])
def test_the_work_leaves_a_host_that_is_cut_off_and_the_old_copy_never_writes_again(plant, cut_from):
    new = await_move(plant, old := plant.await_more(), lambda host: plant.network.cut(host, *cut_from))
    plant.network.heal()
    plant.nomad.await_client(plant.host_of(old), "ready")
    assert plant.check()[-1] == new["generation"]


def test_a_stream_stays_with_its_disk_and_serves_while_nomad_cannot_see_it(plant):
    def stream():
        return [row["pid"] for row in plant.rows("status") if row["name"] == "stream/Ticks"]

    [allocation], [pid] = plant.nomad.running("tickplant-store"), stream()
    assert allocation["NodeName"] == "disk"
    plant.network.cut("disk", "control")
    plant.nomad.await_client("disk", "disconnected")
    plant.await_more(origin="one")
    plant.network.heal()
    [after] = wait_for(lambda: plant.nomad.running("tickplant-store"), PATIENCE)
    assert (after["ID"], wait_for(stream, PATIENCE)) == (allocation["ID"], [pid])
    plant.check()


def test_a_stream_comes_back_with_its_host(plant):
    before = plant.check()
    plant.network.kill("disk")
    plant.nomad.await_client("disk", "disconnected")
    plant.nomad.boot("disk")
    wait_for(lambda: plant.last_tick()["n"] > 0, PATIENCE)
    assert plant.check() == before
    assert {each["NodeName"] for each in plant.nomad.get("job/tickplant-store/allocations")} == {"disk"}
