"""W end to end with TCP and CURVE on every hop, beside its rate on one host.

Three network namespaces are the hosts: one has the stream, one the table, and one the writer and the subscriber.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import tickplant
from benchmarks import end_to_end
from benchmarks.live_queries import UPDATES
from benchmarks.results import Row
from benchmarks.workload import W, scaled
from tests.hosts.network import Network, why_unavailable
from tickplant.transport.keys import make_key

_HOSTS = end_to_end.Hosts("streams", "tables", "desk")
_TOKEN = "only for this benchmark"


def run(rounds: int, share: float) -> Iterator[Row]:
    if reason := why_unavailable():
        print(f"  Skipped: {reason}.")
        return
    Path("build").mkdir(exist_ok=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="build"))).absolute()
        network = stack.enter_context(Network(_HOSTS))
        urls = {host: f"tcp://{address}:8011" for host, address in network.addresses.items()}
        make_key(folder / "keys", "plant")
        key_file = make_key(folder / "keys", "client")
        (folder / "tickplant.conf").write_text(
            "".join(f'nodes.{host} {{ url = "{url}", data = {host} }}\n' for host, url in urls.items())
            + f"default-node = {_HOSTS.stream}, keys = keys, http = false, log-level = error\n"
            + f'roles.ops.admin = ["*"], users.bench {{ roles = [ops], token = "{_TOKEN}" }}\n'
        )

        def launch(host: str, *arguments: object) -> subprocess.Popen[str]:
            command = network.command(host, sys.executable, "-m", *arguments)
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(process.terminate)
            return process

        for node in [launch(host, "tickplant.cli", "run", folder, "--node", host) for host in _HOSTS]:
            if not node.stdout.readline().startswith("ready"):
                raise SystemExit("a node did not start")
        desk = launch(_HOSTS.subscriber, __name__, urls[_HOSTS.subscriber], key_file, rounds, share)
        for size, apart, together in map(json.loads, desk.stdout):
            yield Row(f"W over CURVE, batches of {size:,}", apart, "rows/s", {"on one host": together}, at_least=0.5)
        if desk.wait():
            raise SystemExit("the measuring process failed")


def _measure(url: str, key_file: str, rounds: int, share: float) -> None:
    with tickplant.connect(url, key_file=key_file, token=_TOKEN) as spread, end_to_end.node() as whole:
        while any(row["state"] != "running" for row in spread.status()):
            time.sleep(0.01)
        for size, (count, *_) in UPDATES.items() if share == 1 else [(1000, UPDATES[1000])]:
            quotes = W.quotes(scaled(count, size, share))
            rates = [
                (end_to_end.measure(spread, W, quotes, size, _HOSTS), end_to_end.measure(whole, W, quotes, size))
                for _ in range(rounds)
            ]
            print(json.dumps([size, *map(median, zip(*rates, strict=True))]), flush=True)


if __name__ == "__main__":
    _measure(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))
