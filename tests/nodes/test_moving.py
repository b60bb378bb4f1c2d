"""A node with no streams is started elsewhere while its old copy still runs."""

from itertools import groupby

import pytest

import tickplant
from tests.helpers import cli, kill_and_await_successor, status_of, wait_for
from tests.nodes.counting import FIELDS, acknowledged, check_whole, counter_on
from tests.nodes.rig import Nodes, free_url, rows, wait_until

CONF = f"""
streams.Ticks {{ fields = {FIELDS} }}
streams.Bulk {{ fields = ["text string"], retain-bytes = 64KiB }}
tables.Total {{ node = b, query = "SELECT count() AS n FROM Bulk" }}
"""


def test_the_new_copy_goes_on_from_the_old_one_which_stops(tmp_path):
    notes, addresses = tmp_path / "notes", tmp_path / "addresses"
    with Nodes(tmp_path, "ab", CONF + counter_on("b", notes)) as nodes:
        a, b = nodes.start_all(a=["--addresses", addresses])
        a.create_table("Longest", query="SELECT count() AS n, max(length(text)) AS most FROM Bulk", node="b")
        a.create_alert("Long", query="SELECT * FROM Longest WHERE most > 5000", node="b")
        for size in range(2000, 1900, -1):
            a.publish("Bulk", [("x" * size,)])
        # From here on only the bases hold the tables' first rows.
        wait_for(lambda: len(a.read("Bulk")) < 100 and acknowledged(notes))
        rules, old_run = a.alerts(), status_of(b, "actor/counter")["pid"]

        nodes.freeze("b")
        host, port = (url := free_url("127.0.0.9")).removeprefix("tcp://").split(":")
        new = nodes.start("b", "--generation", "1", "--host", host, "--port", port, data="b2")
        addresses.write_bytes(f"\ufeff# moved\r\n\r\nb\t{url}\r\n".encode())
        wait_for(lambda: acknowledged(notes)[-1][1] != old_run)
        wait_for(lambda: status_of(a, "node/b")["pid"] == nodes.processes["b2"].pid)
        assert rows(a, "SELECT * FROM Total") == [(100,)] and rows(new, "SELECT * FROM Longest") == [(100, 2000)]
        assert a.alerts() == new.alerts() == rules
        a.publish("Bulk", [("x" * 6000,)])
        wait_for(lambda: rows(a, "SELECT AlertRuleName FROM LVAlerts WHERE Event = 'raised'") == [("Long",)])
        assert rows(a, "SELECT AlertRuleName FROM LVAlerts WHERE Event = 'gap'") == [("Long",)]

        kill_and_await_successor(a, "stream/Ticks")
        nodes.freeze("b", False)
        assert nodes.processes["b"].wait(30) == 1 and "a later copy of the node b has taken over" in nodes.log("b")
        so_far = len(acknowledged(notes))
        wait_for(lambda: len(acknowledged(notes)) > so_far)
        runs = [run for run, _ in groupby(run for _, run in check_whole(a, notes))]
        assert runs[0] == old_run and old_run not in runs[1:]
        assert status_of(a, "node/b")["pid"] == nodes.processes["b2"].pid and "Traceback" not in nodes.log("b2")


@pytest.mark.slow
def test_a_node_moves_back_to_a_folder_that_is_out_of_date(tmp_path):
    conf = 'streams.S.fields = "n long"\ntables.Sum { node = b, query = "SELECT sum(n) AS n FROM S" }'
    with Nodes(tmp_path, "ab", conf) as nodes:
        a, _ = nodes.start_all(b=["--generation", "1"])
        with pytest.raises(tickplant.DefinitionError, match="the node b may move"):
            a.create_stream("Rows", "n int", node="b")
        a.publish("S", [(1,)])
        a.create_table("Old", query="SELECT count() AS n FROM S", node="b")
        added = cli("replicate", "--source-stream", "S", "--target-stream", "Copy", "--node", "b", url=a.url)
        assert added.stdout == "replication/Copy\n", added.stderr
        live = a.live("SELECT * FROM Sum")

        nodes.kill("b")
        assert [(each["name"], each["state"]) for each in a.replications()] == [("replication/Copy", "unreachable")]
        nodes.start("b", "--generation", "2", data="b2")
        a.publish("S", [(2,)])
        wait_until(live, lambda _, result: result == [{"n": 3}])
        a.drop("Old")
        a.create_table("New", query="SELECT max(n) AS n FROM S", node="b")

        nodes.kill("b2")
        nodes.start("b", "--generation", "3")
        a.publish("S", [(4,)])
        wait_until(live, lambda _, result: result == [{"n": 7}])
        assert rows(a, "SELECT * FROM New") == [(4,)] and a.verify("Copy").rows == 3
        assert status_of(a, "replication/Copy")["node"] == "b"
        assert [each["name"] for each in a.describe() if each["kind"] == "table"] == ["Sum", "New"]
