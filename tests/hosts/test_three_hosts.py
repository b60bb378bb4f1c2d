"""A feed, its stream and a table on three hosts, through a partition, packet loss and each host's restart."""

import subprocess
import sys

import pytest

from tests.helpers import ROOT
from tests.hosts.network import Network, why_unavailable
from tests.hosts.three_hosts import HOSTS


@pytest.mark.skipif(why_unavailable() is not None, reason=str(why_unavailable()))
@pytest.mark.timeout(400)
def test_nothing_acknowledged_is_lost_or_repeated_and_live_results_converge(tmp_path):
    output = tmp_path / "output"
    with Network(HOSTS) as network, output.open("w") as file:
        command = network.command("desk", sys.executable, "-m", "tests.hosts.three_hosts", tmp_path, network.prefix)
        ran = subprocess.run(command, cwd=ROOT, stdout=file, stderr=file)
    assert ran.returncode == 0 and "rows are whole" in output.read_text(), output.read_text()[-10_000:]
