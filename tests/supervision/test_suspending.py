import pytest

import tickplant
from tests.helpers import cli, status_of, wait_for, wait_for_state


class Listener(tickplant.Actor):
    def on_start(self):
        self.heard, self.ticks = [], 0
        self.follow("T", lambda batch: self.heard.extend(row["n"] for row in batch))
        self.every(0.001, self.tick)

    def tick(self):
        self.ticks += 1

    def on_suspend(self):
        self.heard.append("suspended")
        self.after(0, lambda: self.heard.append("due"))
        self.after(0, lambda: self.heard.append("cancelled")).cancel()

    def on_resume(self):
        self.heard.append("resumed")

    def on_receive(self, message):
        if message == "fail":
            raise ValueError
        return self.heard, self.ticks


def test_a_suspended_actor_answers_but_does_nothing_and_then_misses_nothing(plant):
    plant.create_stream("T", "n long")
    listener = plant.spawn(Listener, "listener", supervisor=plant.supervise("desk"))
    assert cli("suspend", "listener", url=plant.url).returncode == 0
    before = listener.ask(None)
    assert before[0] == ["suspended"] and status_of(plant, "supervisor/desk")["state"] == "suspended"
    children = plant.query("SELECT Name, State FROM LVActors WHERE Supervisor = 'supervisor/desk'")
    assert children.to_dicts() == [{"Name": "actor/listener", "State": "suspended"}]
    plant.publish("T", [(1,), (2,)])
    assert len(plant.read("T")) == 2 and listener.ask(None) == before
    listener.tell("fail")
    wait_for(lambda: status_of(plant, "actor/listener")["restarts"])
    wait_for_state(plant, "actor/listener", "suspended")
    assert listener.ask(None) == (["suspended"], 0)
    assert cli("resume", "desk", url=plant.url).returncode == 0
    wait_for(lambda: len(listener.ask(None)[0]) == 5 and listener.ask(None)[1])
    assert [each for each in listener.ask(None)[0] if each != "due"] == ["suspended", "resumed", 1, 2]


def test_a_suspended_table_is_stale_and_then_catches_up(plant):
    plant.create_table("T", "n long", "n")
    plant.publish("T", [(1,)])
    with plant.live("SELECT * FROM T") as live:
        live.catch_up()
        plant.suspend_actor("table/T")
        plant.publish("T", [(2,)])
        wait_for(lambda: live.next(0.01) or live.stale)
        with pytest.raises(tickplant.UnavailableError, match="table/T is suspended"):
            plant.query("SELECT * FROM T")
        assert plant.query("SELECT * FROM T", allow_stale=True).to_dicts() == live.to_dicts() == [{"n": 1}]
        plant.resume_actor("table/T")
        live.catch_up()
        assert (len(live.to_dicts()), live.stale) == (2, False)
    with pytest.raises(tickplant.DefinitionError, match="cannot be suspended"):
        plant.suspend_actor("stream/T")
