"""A stream's schema changes while it is in use."""

import random
import threading
from collections import Counter

import pytest

import tickplant
from tests.alerts.rig import await_alerts
from tests.helpers import kill_and_await_successor, wait_for
from tests.projects.projects import pids, rows, write
from tests.streams.streams import take
from tickplant.project.specs import StreamSpec, settings_of

QUOTE = {"Quote": "s string, bid double"}


def test_everything_that_is_open_carries_on():
    with tickplant.start(log_level="error") as plant:
        plant.create_table("T", "s string, n int", key="s")
        plant.create_table("Count", query="SELECT count(*) AS n FROM T")
        plant.create_stream("Log", "s string, n int")
        plant.create_alert("tens", query="SELECT n FROM Log WHERE n % 10 = 0", message="$n")
        live, direct = plant.live("SELECT * FROM Count"), plant.live("SELECT count(*) AS n FROM Log")
        follow, written, done = plant.follow("T"), [], threading.Event()

        def feed():
            with plant.writer("T") as writer:
                while not done.is_set() or len(written) % 10 != 1:
                    writer.write([(f"s{len(written)}", len(written))])
                    plant.publish("Log", [{"s": "A", "n": len(written)}])
                    written.append(len(written))

        (thread := threading.Thread(target=feed)).start()
        try:
            for change in ({"add": "venue string"}, {"widen": "n long"}, {"add_classes": QUOTE}):
                for name in ("T", "Log"):
                    wait_for(lambda had=len(written): len(written) > had)  # noqa: B008
                    plant.alter_stream(name, **change)
        finally:
            done.set()
            thread.join()
        assert take(follow, len(written)) == written
        for name in ("T", "Log"):
            assert rows(plant, f"SELECT n, _class FROM {name} ORDER BY n") == [(n, name) for n in written]
        for each in (live, direct):
            while each.to_dicts() != [{"n": len(written)}]:
                assert each.next(timeout=30) is not None
        assert [int(each["Message"]) for each in await_alerts(plant, "tens", len(written[::10]))] == written[::10]


def test_a_repeat_does_nothing_and_a_refusal_changes_nothing(plant):
    plant.create_stream("S", "s string, n int, price decimal(4)", symbol="s")
    plant.create_table("Last", stream="S", key="n")
    change = {"add": ["venue string"], "widen": ["n long"], "add_classes": {"Q": "s string, n long"}}
    plant.alter_stream("S", **change)
    before = plant.describe(), pids(plant)
    assert plant.describe("S")["classes"]["Q"] == ["s string", "n long", "venue string"]
    plant.alter_stream("S", **change)
    for wrong, message in [
        ({"add": "extra int, n string"}, "n is long already, not string"),
        ({"add": {"R": "m int"}}, "there is no class 'R'"),
        ({"add": "_row long"}, "reserved"),
        ({"add": 5}, "add is a list"),
        ({"widen": "n int"}, "n is long, which int does not hold"),
        ({"widen": "price decimal(6)"}, "does not hold"),
        ({"widen": "m long"}, "'m' is not a field"),
        ({"add_classes": {"Q": "m int"}}, "the class Q exists with other fields"),
        ({"add_classes": {"R": "n long"}}, "in the class R, the symbol 's' is not a field"),
        ({"add_classes": {"R": "s string"}}, "table/Last would not fit"),
    ]:
        with pytest.raises(tickplant.DefinitionError, match=message):
            plant.alter_stream("S", **wrong)
    with pytest.raises(tickplant.NotFoundError):
        plant.alter_stream("Nothing", add="m int")
    assert (plant.describe(), pids(plant)) == before
    with pytest.raises(tickplant.DefinitionError, match="system table"):
        plant.alter_stream("LVAlerts", add="m int")


def test_to_a_whole_schema_that_must_hold_the_old(plant):
    plant.create_stream("S", "s string, n int", fsync=False, retain_for=60)
    wanted = StreamSpec("Source", classes={"S": "n long, s string"} | QUOTE, symbol="s").schema()
    plant._call("alter_stream", name="S", settings=settings_of(wanted))
    plant.create_stream("S", **settings_of(wanted), fsync=False, retain_for=60)
    with pytest.raises(tickplant.DefinitionError, match="the field n would go"):
        plant._call("alter_stream", name="S", settings={"classes": {"S": "s string"} | QUOTE})


def test_beside_a_project_which_is_left_alone_and_leaves_it_alone(tmp_path):
    conf = 'tables.P { fields = "s string, m int", key = s }, alerts.a.query = "SELECT * FROM P"'
    with tickplant.start(write(tmp_path, {"tickplant.conf": conf}), log_level="error") as plant:
        plant.create_table("T", "s string, n int", key="s")
        plant.create_table("Both", query="SELECT T.s, n, m FROM T JOIN P ON T.s = P.s")
        plant.publish("T", [("A", 1)])
        plant.publish("P", [("A", 2)])
        before = pids(plant)
        plant.alter_stream("T", widen="n double")
        assert not any(plant.reload().values())
        assert {name for name, pid in pids(plant).items() if before[name] != pid} == {
            "stream/T",
            "table/T",
            "table/Both",
        }
        assert rows(plant, "SELECT * FROM Both") == [("A", 1.0, 2)]


class Model:
    """A stream and its table by `k`, in plain Python."""

    def __init__(self, rng):
        self.rng, self.rows = rng, []
        self.types, self.classes = {"k": "int", "f0": "int"}, {"S": ["k", "f0"]}

    def alter(self):
        rng, new = self.rng, f"f{len(self.types)}"
        narrow = [name for name, type_ in self.types.items() if type_ == "int" and name != "k"]
        if narrow and rng.random() < 0.3:
            self.types[name := rng.choice(narrow)] = rng.choice(["long", "double"])
            return {"widen": self.declared([name])}
        self.types[new] = rng.choice(["int", "string"])
        names = list(dict.fromkeys([new, rng.choice(list(self.types)), "k"]))
        if rng.random() < 0.5:
            self.classes[name := f"a.C{len(self.classes)}"] = names
            return {"add_classes": {name: self.declared(names)}}
        chosen = list(self.classes) if rng.random() < 0.5 else [rng.choice(list(self.classes))]
        for name in chosen:
            self.classes[name] = self.classes[name] + [each for each in names if each not in self.classes[name]]
        return {"add": self.declared(names) if len(chosen) > 1 else {chosen[0]: self.declared(names)}}

    def declared(self, names):
        return [f"{name} {self.types[name]}" for name in names]

    def write(self, classes, types):
        """Rows for a writer that knows these."""
        rng, start = self.rng, len(self.rows)
        for _ in range(rng.randrange(1, 30)):
            n, name = rng.randrange(1000), rng.choice(list(classes))
            values = {"int": n, "long": n << 40, "double": n / 8, "string": f"x{n}"}
            row = {each: rng.choice([values[types[each]], None]) for each in classes[name] if rng.random() < 0.8}
            self.rows.append(row | {"k": n % 7, "_class": name})
        return self.rows[start:]

    def as_read(self, given):
        names = [*self.types, *["_class"] * (len(self.classes) > 1)]
        return [{name: row.get(name) for name in names} for row in given]

    def table(self):
        by_key = {}
        for row in self.rows:
            by_key.setdefault(row["k"], {}).update(row)
        return self.as_read(row for _, row in sorted(by_key.items()))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_random_alters_and_writes_against_a_model(tmp_path, seed):
    model = Model(rng := random.Random(seed))
    node = tickplant.start(data=tmp_path, log_level="error")
    try:
        with tickplant.connect(node.url, timeout=60) as plant:
            plant.create_stream("S", "k int, f0 int")
            plant.create_table("Last", stream="S", key="k")
            plant.create_table("Counts", query="SELECT k, count(*) AS n FROM S GROUP BY k")
            follow, writers = plant.follow("S"), []
            for step in range(8):
                writers.append((plant.writer("S"), dict(model.classes), dict(model.types)))
                (chosen := rng.choice(writers))[0].write(model.write(*chosen[1:]))
                plant.alter_stream("S", **model.alter())
                if step == 4:
                    node.close()
                    node = tickplant.start(data=tmp_path, port=int(node.url.rpartition(":")[2]), log_level="error")
                elif rng.random() < 0.4:
                    kill_and_await_successor(plant, rng.choice(["stream/S", "table/Last"]))
                chosen[0].flush()
                plant.publish("S", model.write(model.classes, model.types))
                assert plant.read("S").to_dicts() == model.as_read(model.rows)
                assert plant.query("SELECT * FROM Last ORDER BY k").to_dicts() == model.table()
                assert dict(rows(plant, "SELECT k, n FROM Counts")) == Counter(row["k"] for row in model.rows)
            followed = []
            while len(followed) < len(model.rows):
                followed += follow.next(timeout=30)
            assert len(model.classes) > 1 and model.as_read(followed) == model.as_read(model.rows)
    finally:
        node.close()


def test_what_a_user_has_stopped_stays_stopped_and_later_starts_with_the_change(plant):
    plant.create_table("Held", "id int", key="id")
    plant.create_alert("held", query="SELECT * FROM Held")
    plant.publish("Held", [(1,)])
    for name in (names := ["table/Held", "alert/held"]):
        plant.stop_actor(name)
    plant.alter_stream("Held", add="note string")
    assert [row["state"] for row in plant.status() if row["name"] in names] == ["stopped"] * 2
    plant.start_actor("table/Held")
    assert plant.query("SELECT * FROM Held").to_dicts() == [{"id": 1, "note": None}]
