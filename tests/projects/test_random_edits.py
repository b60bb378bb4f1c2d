"""A project is edited again and again under open writers and readers, and its processes are killed as it reloads."""

import json
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

import tickplant
from tests.helpers import running_node, wait_for
from tests.projects.desk_model import STREAMS, TABLES, Desk, Settings, replay, totals, totals_of
from tests.projects.projects import pids, write
from tickplant.query.changes import Piece
from tickplant.storage import framed

QUERIES = {
    "SELECT * FROM {}": None,
    "SELECT c, t FROM {} WHERE s = 'A'": lambda rows: [(row["c"], row["t"]) for row in rows if row["s"] == "A"],
    "SELECT count() FROM {} WHERE s IN ('B', 'C') AND k > 9": lambda rows: [
        (sum(row["s"] in ("B", "C") and row["k"] > 9 for row in rows),)
    ],
}


class Run:
    def __init__(self, folder, seed, has_retention, stack):
        self.folder, self.stack, self.rng = folder, stack, random.Random(seed)
        self.desk = Desk(self.rng, has_retention)
        write(folder, {"tickplant.conf": self.desk.conf()})
        self.start_node(0)
        self.plant = stack.enter_context(tickplant.connect(self.node.url, timeout=60))
        self.writers, self.lives = {name: [] for name in STREAMS}, {}
        self.followers = {name: self.plant.follow(name) for name in STREAMS}
        self.rows_followed = dict.fromkeys(STREAMS, 0)
        # By table, the eras that it may have had, since a base may be taken at any moment.
        self.histories = {name: {((0, Settings()),)} for name in TABLES}
        for name, fields in self.desk.fields.items() if has_retention else ():
            for _ in range(8):
                self.plant.publish(name, self.desk.new_rows(name, fields, 500))
                self.check_followers()
        wait_for(lambda: not has_retention or all(map(self.base_row, TABLES)))

    def start_node(self, port):
        arguments = self.folder / "data", port, str(self.folder), "--log-level", "error"
        # Here and in a reload, since a table with a base may be given tighter limits only so.
        discards = [f"--discard={name}" for name in TABLES]
        self.node = self.stack.enter_context(running_node(*arguments, *discards))

    def write(self, stream, fields):
        """Leaves the rows on their way."""
        if not self.writers[stream] or self.rng.random() < 0.4:
            self.writers[stream].append((self.plant.writer(stream), dict(fields)))
        writer, fields = self.rng.choice(self.writers[stream])
        writer.write(self.desk.new_rows(stream, fields, self.rng.choice([1, 30, 300])))
        return lambda: writer.write(self.desk.new_rows(stream, fields, 20)), writer.flush

    def base_row(self, table):
        tables = json.loads((self.folder / "data/catalogue.json").read_text())["tables"]
        [identity] = [each["identity"] for each in tables if each["name"] == table]
        for path in self.folder.glob(f"data/streams/*/{identity}.base"):
            return Piece(*list(framed.read_frames(path, framed.SNAPSHOT))[-1]).position[0][3]
        return 0

    def step(self):
        desk, before = self.desk, dict(self.desk.settings)
        writes = [self.write(name, fields) for name, fields in desk.fields.items()]
        desk.edit()
        edited = [name for name in TABLES if desk.settings[name] != before[name]]
        is_quiet = desk.has_retention and edited
        if is_quiet:
            self.wait_for_tables(writes)
        starts = {name: {self.base_row(name)} for name in edited}
        write(self.folder, {"tickplant.conf": desk.conf()})
        self.reload_under_fire([] if is_quiet else [more for more, _ in writes])
        self.wait_for_tables(writes)
        for name in edited:
            starts[name].add(self.base_row(name))
            self.histories[name] = {
                (*(era for era in eras if era[0] < start + is_kept), (start, desk.settings[name]))
                for eras in self.histories[name]
                for start in starts[name]
                for is_kept in (0, 1)
            }
        self.check()

    def wait_for_tables(self, writes):
        for _, flush in writes:
            flush()
        for name in TABLES:
            self.plant.query(f"SELECT count() FROM {name}")

    def reload_under_fire(self, writes):
        rng = self.rng
        victims = rng.choices(sorted(name for name in pids(self.plant) if "query/" not in name), k=rng.randrange(3))
        with ThreadPoolExecutor(1) as pool:
            reloading = pool.submit(self.plant.reload, discard=list(TABLES))
            for victim in victims:
                time.sleep(rng.random() * 0.1)  # Waits for nothing, and only spreads the kills over the reload.
                for more in writes:
                    more()
                if pid := pids(self.plant).get(victim):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            if rng.random() < 0.25:
                time.sleep(rng.random() * 0.1)
                self.node.kill()
                self.node.wait()
                self.start_node(int(self.node.url.rpartition(":")[2]))
            # A node that is started again applies the edit itself, and may be asked to while it does.
            if "still being applied" not in str(reloading.exception()):
                assert not reloading.result()["failures"]

    def check_followers(self):
        for name, follower in self.followers.items():
            expected, seen = self.desk.logs[name][self.rows_followed[name] :], []
            while len(seen) < len(expected):
                seen += follower.next(timeout=30).to_dicts()
            assert list(map(filled, seen)) == list(map(filled, expected))
            self.rows_followed[name] += len(seen)

    def check(self):
        self.check_followers()
        desk = self.desk
        held = {name: replay(desk.logs[name], key, [(0, Settings())]) for name, key in STREAMS.items()}
        for name, (stream, key) in TABLES.items():
            found = list(map(filled, self.plant.query(f"SELECT * FROM {name}").to_dicts()))
            models = {eras: replay(desk.logs[stream], key, eras) for eras in self.histories[name]}
            self.histories[name] = {eras for eras, rows in models.items() if list(map(filled, rows)) == found}
            assert self.histories[name], f"{name} has {len(found)} rows, and fits none of {list(models)}"
            held[name] = rows = models[next(iter(self.histories[name]))]
            whole = [tuple(map(row.get, desk.fields[stream])) for row in rows]
            for sql, model in QUERIES.items():
                self.check_query(sql.format(name), whole if model is None else model(rows))
        for name, least in desk.least.items():
            self.check_query(f"SELECT * FROM {name}", totals(held[name[2:]], least))
        top = sorted(totals(held["Rows"], desk.least["OfRows"]), key=lambda each: -each[1])[:2]
        self.check_query("SELECT * FROM Top", top)
        self.check_query(
            totals_of("Last JOIN OfTape USING (s)", 0).replace("(c,", "(Last.c,"),
            [each for each in totals(held["Last"], 0) if each[0] in dict(totals(held["Tape"], desk.least["OfTape"]))],
        )

    def check_query(self, sql, expected):
        if sql in self.lives:
            try:
                self.lives[sql].catch_up()
            except (tickplant.QueryError, tickplant.NotFoundError) as error:
                assert "run it again" in str(error) or "afresh" in str(error)
                self.lives.pop(sql).close()
        if sql not in self.lives:
            self.lives[sql] = self.plant.live(sql, snapshot=False)
        for result in (self.lives[sql], self.plant.query(sql)):
            assert [tuple(row.values()) for row in result.to_dicts()] == expected, sql


def filled(row):
    return {name: value for name, value in row.items() if value is not None}


@pytest.mark.parametrize("has_retention", [False, True], ids=["whole", "retention"])
@pytest.mark.slow
def test_streams_tables_and_live_queries_agree_with_a_model(tmp_path, has_retention):
    with ExitStack() as stack:
        run = Run(tmp_path, 1, has_retention, stack)
        for _ in range(4):
            run.step()
