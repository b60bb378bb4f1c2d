"""How plant1.zip was made: `python -m tests.upgrade.write_plant FILE.zip`. A later format gets a new file beside it.

It holds the data folders of the nodes a and b, and their project, with a spool's folders in it.
"""

import sys
import tempfile
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np

from tests.helpers import wait_for
from tests.nodes.rig import Nodes
from tests.projects.projects import write
from tests.storage.test_format import FIELDS, FULL

DAY = 86_400 * 10**9
PROJECT = {
    "plant.conf": """
streams.Ticks { fields = ["id int", "n int"], retain-bytes = 65536 }
tables.Latest { stream = Ticks, key = id }
tables.Totals { node = b, query = "SELECT id, count() AS ticks, sum(n) AS total FROM Ticks GROUP BY id" }
streams.Remote { node = b, fields = ["n int"] }

tables.Bars { fields = ["symbol string", "day timestamp", "close decimal(2)"], key = [symbol, day] }
tables.Highs.query = "SELECT symbol, max(day) AS day, max(close) AS close FROM Bars GROUP BY symbol"
spools.Each {
  config = config, spool = each, source = Bars, columns = ["Close=close"], relation-field = symbol, date-field = day
  today = "1970-01-03", interval = 1h, settle = 0
}
spools.Highs = ${spools.Each} { spool = highs, source = Highs }
""",
    "config/desk/all.cfg": "ALL, 0, 1\n",
    "config/desk/groups/ALL": "/., Close\n",
}


def write_streams(plant):
    plant.create_table("Types", FIELDS, key="symbol")
    plant.publish("Types", [FULL, {"symbol": "nulls"}, {"symbol": "gone"}, {"symbol": "partial", "size": 1}])
    plant.publish("Types", [{"symbol": "partial", "id": 2, "PublisherID": "desk", "PublisherSN": 41}])
    plant.delete("Types", [{"symbol": "gone"}])

    classes = {"Trade": "time timestamp, size int", "Quote": "time timestamp, bid decimal(2)"}
    plant.create_stream("Market", classes=classes, time="time")
    plant.replicate(source_stream="Market", target_stream="Copy")
    with plant.writer("Market", producer="vendor") as writer:
        writer.write([{"_class": "Trade", "time": 1, "size": 10}], cursor=b"line 1")
        writer.write([{"_class": "Quote", "time": time, "bid": Decimal("1.25")} for time in (2, 9)], cursor=b"line 3")
    plant.truncate("Market", 9)
    plant.alter_stream("Market", add={"Trade": ["venue string"]}, widen=["size long"])
    plant.publish("Market", [{"_class": "Trade", "time": 3, "size": 1 << 40, "venue": "X"}])
    wait_for(lambda: plant.read("Copy").to_dicts() == plant.read("Market").to_dicts(), 120)


def write_ticks(plant, data):
    """A table writes its first checkpoint after two million rows, and retention keeps only the last few batches."""

    def publish(start, stop):
        numbers = np.arange(start, stop, dtype="int32")
        plant.publish("Ticks", {"id": numbers % 3, "n": numbers})
        assert len(plant.query("SELECT * FROM Latest")) == len(plant.query("SELECT * FROM Totals")) == 3

    publish(0, 1_985_000)
    for start in range(1_985_000, 2_000_000, 500):
        publish(start, start + 500)
    wait_for(lambda: len(plant.read("Ticks")) < 10_000 and len(list(data.glob("*/tables/*.checkpoint"))) == 2, 120)


def write_deliveries(plant):
    plant.create_stream("Fills", "account string, price decimal(4)")
    plant.create_feed("Customers", stream="Fills", user="account", keep_weeks=5200)
    plant.publish("Fills", [("alice", "1.0851"), ("bob", "151.2"), ("alice", "1.271")])
    with plant.replay_session("alice") as session:
        session.subscribe("Customers")
        assert session.get_sequence_id("Customers") == 1
    plant.replicate(source_stream="Fills", target_stream="Once", mode="batch")
    wait_for(lambda: len(plant.read("Once")) == 3 and plant.replications("Once")[0]["state"] == "finished", 120)

    plant.create_alert("High", query="SELECT symbol FROM Bars WHERE close > 100", message="$symbol")
    plant.publish("Bars", [("A", DAY, 101), ("B", DAY, 102), ("A", 2 * DAY, 5)])
    wait_for(lambda: len(plant.query("SELECT * FROM LVAlerts")) == 2, 120)
    plant.run_spool("Each")
    plant.run_spool("Highs")


def main(target):
    with tempfile.TemporaryDirectory() as name:
        write((folder := Path(name)) / "project", PROJECT)
        with Nodes(folder, "ab", 'include "plant.conf"') as nodes:
            plant, _ = nodes.start_all()
            plant.publish("Remote", [(7,)])
            write_streams(plant)
            write_ticks(plant, folder)
            write_deliveries(plant)
            for process in nodes.processes.values():
                process.terminate()
                assert process.wait() == 0
        (folder / "project/tickplant.conf").unlink()
        with zipfile.ZipFile(target, "x", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(folder.glob("*/**/*")):
                archive.write(path, path.relative_to(folder))


if __name__ == "__main__":
    main(sys.argv[1])
