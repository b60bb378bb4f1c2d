"""Power cuts at moments that a campaign seldom finds."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import tickplant
from tests.chaos.disk import Disk, Trap, build_shim
from tests.chaos.history import History
from tests.chaos.sites import Site
from tests.helpers import wait_for


def restart(site):
    site.stop()
    site.start()
    wait_for(lambda: site.look() and site.is_ready, 60)
    return tickplant.connect(site.url, timeout=60)


def test_a_stream_whose_creation_was_cut_short_keeps_what_it_then_acknowledges(tmp_path):
    with closing(Site("a", "streams", tmp_path, build_shim(tmp_path), [], History())) as site:
        with restart(site) as plant, ThreadPoolExecutor() as threads:
            # Its steps are before and after the write, the sync and the rename.
            site.disk.set_trap(Trap.KILL, "catalogue.json", 6)
            creating = threads.submit(plant.create_stream, "New", "n long")
            assert site.node.wait(60) == -signal.SIGKILL
            site.stop()
            site.start()
            creating.result()
            plant.publish("New", [(1,)])
        site.stop()
        site.disk.lose_unsynced(Random(0))  # With this seed, unsynced names are lost.
        with restart(site) as plant:
            assert plant.read("New").to_dicts() == [{"n": 1}]


def test_a_file_whose_delivery_was_cut_short_is_still_delivered(tmp_path):
    def run(code):
        start = "import sys; from tickplant.actors.spool.outbox import *; box = Outbox(Path(sys.argv[1]), 'x')"
        command = [sys.executable, "-P", "-c", f"{start}; box.recover(); {code}", disk.root]
        return subprocess.run(command, env=os.environ | disk.environment).returncode

    disk = Disk(tmp_path, build_shim(tmp_path))
    # Its steps are before and after the write, the sync and the rename.
    disk.set_trap(Trap.KILL, ".csv.part", 6)
    assert run("box.add('full', b'line', 1); box.commit(State(Mark(())))") == -signal.SIGKILL
    assert run("") == 0
    disk.lose_unsynced(Random(0))
    assert run("") == 0
    assert (disk.root / "x/full/000000000001.csv").read_bytes() == b"line"
