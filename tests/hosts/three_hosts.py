"""What test_three_hosts.py runs on a fourth host, as a client that no fault cuts off."""

import subprocess
import sys
from pathlib import Path

import pytest

import tickplant
from tests.helpers import COMMAND, status_of, wait_for, wait_for_state
from tests.hosts.network import Network
from tests.nodes.counting import FIELDS, acknowledged, check_whole, counter_on
from tests.nodes.rig import ENVIRONMENT, rows, wait_until
from tickplant.transport.keys import make_key

NODES = ["store", "feed", "tables"]
HOSTS = [*NODES, "desk"]
SUMS = "SELECT symbol, count() AS ticks, sum(n) AS total FROM Ticks GROUP BY symbol"


class Scenario:
    def __init__(self, folder, network):
        self.folder, self.network, self.notes = folder, network, folder / "notes"
        self.urls = {name: f"tcp://{network.addresses[name]}:8011" for name in NODES}
        self.keys = {name: make_key(folder / "keys", name) for name in ("plant", "ann", "gone")}
        (folder / "keys" / "gone.key").unlink()
        nodes = "\n".join(f'nodes.{name} {{ url = "{url}", data = {name} }}' for name, url in self.urls.items())
        (folder / "tickplant.conf").write_text(f"""{nodes}
            default-node = store, keys = keys, http = false, actor-ports = "8100-8199"
            roles.reader {{ read = [Sums] }}
            users.ann {{ roles = [reader], keys = [ann] }}
            streams.Ticks {{ fields = {FIELDS} }}
            tables.Sums {{ node = tables, query = "{SUMS}" }}
            {counter_on("feed", self.notes)}""")

    def start(self, *hosts):
        commands = [self.network.command(host, *COMMAND, "run", self.folder, "--node", host) for host in hosts]
        started = [subprocess.Popen(each, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT) for each in commands]
        assert [each.stdout.readline() for each in started] == [f"ready {self.urls[host]}\n" for host in hosts]

    def connect(self, host, key="plant", timeout=60):
        return tickplant.connect(self.urls[host], key_file=self.keys[key], timeout=timeout)

    def see_it_flow(self, live):
        """Until the live result has rows that were acknowledged only after now."""
        least = len(acknowledged(self.notes)) + 50
        wait_until(live, lambda stale, result: not stale and sum(row["ticks"] for row in result) > least)

    def run(self):
        self.start(*reversed(NODES))
        store, feed, tables = map(self.connect, NODES)
        live = feed.live("SELECT * FROM Sums")
        self.see_it_flow(live)
        self.refuse_strangers()

        self.network.cut("store", "feed", "tables")
        wait_until(live, lambda stale, _: stale)
        wait_for_state(tables, "stream/Ticks", "unreachable")
        assert status_of(tables, "node/feed")["state"] == "running"
        assert tables.query("SELECT * FROM Sums", allow_stale=True).stale and len(store.read("Ticks"))
        self.network.heal()
        self.see_it_flow(live)

        for host in NODES:
            self.network.lose(host, 10)
        self.see_it_flow(live)
        self.network.heal()

        for hosts in (["store"], ["feed", "tables"]):
            for host in hosts:
                self.network.kill(host)
            self.start(*hosts)
            self.see_it_flow(live)

        store.stop_actor("actor/counter")
        stored = check_whole(tables, self.notes)
        by_symbol = {symbol: [n for n, _ in stored if "ABC"[n % 3] == symbol] for symbol in "ABC"}
        expected = [(symbol, len(each), sum(each)) for symbol, each in by_symbol.items()]
        wait_for(
            lambda: (
                live.next(timeout=0.1) is None and sorted(tuple(row.values()) for row in live.to_dicts()) == expected
            )
        )
        assert rows(store, "SELECT * FROM Sums") == expected
        print(f"{len(stored)} rows are whole")

    def refuse_strangers(self):
        with pytest.raises(tickplant.AccessError):
            self.connect("tables", "gone")
        with self.connect("feed", "ann") as ann:
            assert len(ann.query("SELECT * FROM Sums")) == 3
            for refused in (lambda: ann.publish("Ticks", [(0, 0, "A")]), lambda: ann.stop_actor("table/Sums")):
                with pytest.raises(tickplant.AccessError, match="ann lacks the right"):
                    refused()


if __name__ == "__main__":
    Scenario(Path(sys.argv[1]), Network(HOSTS, sys.argv[2])).run()
