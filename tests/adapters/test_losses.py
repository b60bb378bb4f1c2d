"""Ways in which an adapter could lose a row, or change one, and leave no record."""

import shutil
from decimal import Decimal
from time import time_ns

from tests.adapters.test_base import actions, wait_for_rows
from tests.helpers import wait_for
from tests.projects.projects import rows
from tests.streams.streams import folder_of
from tickplant.tuples.times import format_timestamp

QUOTES = """
import lines, tickplant
class In(lines.LinesIn):
    outputs = {"Quotes": tickplant.Port("bid long, ask long")}
    seen, row, columns = 0, {}, {"bid": [0], "ask": [0]}
    def on_message(self, line):
        self.seen += 1
        self.emit("Quotes", ((bid, bid + 1) for bid in [int(line)]))
        self.emit("Quotes", ((3, 4),))
        for bid in (5, 7):
            self.row.update(bid=bid, ask=bid + 1)
            self.emit("Quotes", [self.row])
        for bid in (9, 11):
            self.columns["bid"][0], self.columns["ask"][0] = bid, bid + 1
            self.emit("Quotes", self.columns)
"""


def test_rows_of_any_shape_are_stored_as_they_were_when_emitted_and_counted_when_dropped(start, tmp_path):
    (tmp_path / "quotes.py").write_text(QUOTES)
    plant, feed = start('class = "quotes:In", ports.Quotes = Q', 'streams.Q.fields = "ask long, bid long"')
    (peer := feed.accept()).sendall(b"1\nbad\n")
    assert wait_for_rows(plant, "SELECT bid, ask FROM Q", 6) == [(bid, bid + 1) for bid in range(1, 12, 2)]
    assert wait_for_rows(plant, "SELECT message FROM a.ErrorOut", 1) == [("bad\n",)]
    before = format_timestamp(time_ns())
    plant.suspend_actor("adapter/a")
    peer.sendall(b"1\n")
    wait_for(lambda: plant.lookup("adapter/a").proxy().seen.get() == 3)
    plant.resume_actor("adapter/a")
    [(count, reason)] = wait_for_rows(plant, "SELECT rows, reason FROM a.Gaps", 1)
    assert count == 6 and reason.partition("suspended from ")[2] > before


def test_a_first_run_that_dies_with_its_first_rows_leaves_a_gap(start, tmp_path):
    (tmp_path / "doomed.py").write_text(
        "import lines, os, pathlib\nclass In(lines.LinesIn):\n    has_handshake = True\n"
        "    def on_message(self, line):\n        self.connected()\n"
        "        if line == b'die\\n':\n            os._exit(1)\n"
    )
    plant, feed = start('class = "doomed:In"')
    feed.accept().sendall(b"die\n")
    feed.accept().sendall(b"live\n")
    wait_for(lambda: "CONNECTED" in actions(plant))
    assert wait_for_rows(plant, "SELECT reason FROM a.Gaps", 1) == [("the adapter was away",)]


def test_a_malformed_message_does_not_withdraw_a_gap_and_no_gap_holds_a_secret(start, tmp_path):
    (tmp_path / "token").write_text("s3cret")
    (tmp_path / "gappy.py").write_text(
        "import dataclasses, lines\nclass In(lines.LinesIn):\n"
        "    @dataclasses.dataclass\n    class Settings(lines.Address):\n        token: str = ''\n"
        "    def on_message(self, line):\n        self.record_gap(line.decode())\n        super().on_message(line)\n"
    )
    plant, feed = start('class = "gappy:In", token = ${file:token}')
    feed.accept().sendall(b"s3cret\n")
    assert wait_for_rows(plant, "SELECT reason FROM a.Gaps", 1) == [("***\n",)]


def test_an_input_that_is_another_stream_after_a_reload_is_taken_from_its_start(start, tmp_path):
    plant, destination = start('class = "lines:LinesOut", ports.Prices = Old')
    plant.publish("Old", [(0, "A", Decimal(1))])
    assert destination.accept().makefile().readline() == "A 1.0000\n"
    (conf := tmp_path / "tickplant.conf").write_text(conf.read_text().replace("Old", "New"))
    plant.reload()
    plant.publish("New", [(0, "B", Decimal(2))])
    assert destination.accept().makefile().readline() == "B 2.0000\n"
    assert "another stream" in wait_for_rows(plant, "SELECT reason FROM a.Gaps", 1)[0][0]


def test_rows_of_an_input_that_retention_removed_are_a_gap(start):
    stream = 'streams.Out { fields = "time timestamp, symbol string, price decimal(4)", retain-bytes = 65536 }'
    plant, destination = start('class = "lines:LinesOut", ports.Prices = Out', stream)
    plant.publish("Out", [(0, "A", Decimal(0))])
    assert destination.accept().makefile().readline() == "A 0.0000\n"
    plant.stop_actor("adapter/a")
    for at in range(1, 8):
        plant.publish("Out", [(0, f"{at:x<60000}", Decimal(at))])
    wait_for(lambda: rows(plant, "SELECT min(price) FROM Out")[0][0] > 1)
    plant.start_actor("adapter/a")
    first = Decimal(destination.accept().makefile().readline().split()[1])
    assert wait_for_rows(plant, "SELECT first_id, last_id, rows FROM a.Gaps", 1) == [(1, first - 1, first - 1)]


def test_the_truncation_of_an_input_is_a_gap_and_nothing_is_sent_again(start):
    stream = 'streams.Out { fields = "time timestamp, symbol string, price decimal(4)", time = time }'
    plant, destination = start('class = "lines:LinesOut", ports.Prices = Out', stream)
    plant.publish("Out", [(1, "A", Decimal(1)), (2, "B", Decimal(2))])
    lines = destination.accept().makefile()
    assert [lines.readline(), lines.readline()] == ["A 1.0000\n", "B 2.0000\n"]
    plant.truncate("Out", 2)
    plant.publish("Out", [(2, "C", Decimal(3))])
    assert lines.readline() == "C 3.0000\n"
    [(reason, first)] = wait_for_rows(plant, "SELECT reason, first_id FROM a.Gaps", 1)
    assert "Prices was truncated" in reason and first == 1


def test_an_input_that_is_restored_from_an_older_backup_is_a_gap_and_nothing_is_sent_again(start, tmp_path):
    plant, destination = start('class = "lines:LinesOut", ports.Prices = Out')
    plant.publish("Out", [(1, "A", Decimal(1))])
    folder = folder_of(plant, "Out")
    shutil.copytree(folder, tmp_path / "older")
    plant.publish("Out", [(2, "B", Decimal(2))])
    lines = destination.accept().makefile()
    assert [lines.readline(), lines.readline()] == ["A 1.0000\n", "B 2.0000\n"]
    plant.stop_actor("adapter/a")
    plant.stop_actor("stream/Out")
    shutil.rmtree(folder)
    (tmp_path / "older").rename(folder)
    plant.start_actor("stream/Out")
    plant.start_actor("adapter/a")
    [(reason,)] = wait_for_rows(plant, "SELECT reason FROM a.Gaps", 1)
    assert "Prices was restored" in reason and "at row 1," in reason
    plant.publish("Out", [(3, "C", Decimal(3))])
    assert destination.accept().makefile().readline() == "C 3.0000\n"
