"""Rights hold whichever node is asked, and whichever has the table."""

import pytest

import tickplant
from tests.helpers import status_of, wait_for
from tests.nodes.rig import Nodes
from tests.security.site import TOKEN
from tickplant.transport.keys import make_key

PROJECT = f"""
keys = keys
streams.Ticks {{ fields = "n long" }}
tables.Total {{ node = b, query = "SELECT sum(n) AS n FROM Ticks" }}
tables.Private {{ node = b, query = "SELECT max(n) AS n FROM Ticks" }}
roles.r {{ read = [Total], publish = [Ticks], admin = ["*b"] }}
users.ann {{ roles = [r], token = "{TOKEN}" }}
"""


def test_a_login_goes_on_to_the_node_that_has_the_table_and_nodes_compare_their_logins(tmp_path, monkeypatch):
    with Nodes(tmp_path, "ab", PROJECT) as nodes:
        monkeypatch.setenv("TICKPLANT_KEY_FILE", str(make_key(nodes.project / "keys", "plant")))
        key = make_key(nodes.project / "keys", "desk")
        a, b = nodes.start_all()
        for total, url in enumerate(nodes.urls.values(), 1):
            with tickplant.connect(url, key_file=key, token=TOKEN) as plant:
                plant.publish("Ticks", [(1,)])
                assert plant.query("SELECT * FROM Total").to_dicts() == [{"n": total}]
                assert plant.status() == []
                for call, argument in [
                    (plant.query, "SELECT * FROM Private"),
                    (plant.read, "Ticks"),
                    (plant.stop_actor, "table/Private@b"),
                    (plant._call, "passed_on"),
                ]:
                    with pytest.raises(tickplant.AccessError):
                        call(argument)
        edit_logins_on_one_node_at_a_time(nodes, a, b)


def edit_logins_on_one_node_at_a_time(nodes, a, b):
    def check(text):
        a.reload()
        assert text in status_of(a, "node/b")["error"] and text in status_of(b, "node/a")["error"]
        b.reload()
        assert status_of(a, "node/b")["error"] is status_of(b, "node/a")["error"] is None

    assert status_of(a, "node/b")["error"] is None
    nodes.write(PROJECT.replace(TOKEN, TOKEN[::-1]))
    check("differ in the secrets of user/ann;")
    (nodes.project / "keys" / "desk.key").unlink()
    check("list different keys")


def test_nodes_with_users_and_no_keys_say_what_they_lack(tmp_path, monkeypatch):
    monkeypatch.setenv("TICKPLANT_TOKEN", TOKEN)
    with Nodes(tmp_path, "ab", PROJECT.replace("keys = keys", "").replace("*b", "*")) as nodes:
        nodes.launch("b")
        plant = nodes.start("a")
        wait_for(lambda: "the plant's keys" in (status_of(plant, "node/b")["error"] or ""))
