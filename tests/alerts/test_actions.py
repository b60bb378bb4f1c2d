"""Deliveries, to receivers on loopback."""

import email
import email.policy
import json
import re
import socket
import sys
from decimal import Decimal
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller

import tickplant
from tests.alerts.conftest import clear
from tests.alerts.rig import await_alerts, await_deliveries, recorded, status_row, webhook_receiver
from tests.helpers import is_gone, kill_and_await_successor, status_of, wait_for

HIGH = {"query": "SELECT * FROM Q WHERE price > 100", "message": "$symbol is high"}
CONF = """
alerting {
  webhook-hosts = ["HOOKS"]
  mail { host = "127.0.0.1", port = MAIL, from = "plant@example.com" }
  commands.note { args = ["PYTHON", "note.py", "$symbol", "--price=$price"] }
  commands.hang { args = ["sh", "-c", "sleep 60 & echo $! > pid; wait"], timeout = 500ms }
  commands.tell { args = ["PYTHON", "-c", "import sys; sys.exit('bad key ' + sys.argv[1])", ${file:key.txt}] }
  commands.ramble { args = ["PYTHON", "-c", "import sys; sys.exit(sys.argv[1] * 60)", ${file:key.txt}] }
}
"""
NOTE = """
import json, os, sys
print(json.dumps([sys.argv[1:], os.environ["TICKPLANT_DELIVERY_ID"], json.load(sys.stdin)]), file=open("notes", "a"))
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    folder, mail = tmp_path_factory.mktemp("project"), Controller(inbox := Inbox(), "127.0.0.1", port)
    mail.start()
    with webhook_receiver() as hooks, pytest.MonkeyPatch.context() as patch:
        patch.setenv("http_proxy", hooks.url)  # Through a proxy, a request's path would be the whole address.
        patch.setenv("no_proxy", "")
        conf = CONF.replace("HOOKS", hooks.host).replace("MAIL", str(port)).replace("PYTHON", sys.executable)
        for name, text in {"tickplant.conf": conf, "note.py": NOTE, "key.txt": "hunter2-key"}.items():
            (folder / name).write_text(text)
        with tickplant.start(folder) as plant:
            yield SimpleNamespace(plant=plant, hooks=hooks, inbox=inbox, folder=folder, conf=conf)
    mail.stop()


@pytest.fixture
def plant(site):
    site.plant.create_table("Q", "symbol string, price decimal(2)", key="symbol")
    yield site.plant
    clear(site.plant)


def test_a_webhook_gets_each_alert_with_an_id(plant, site):
    plain = {
        "webhook": f"{site.hooks.url}/$symbol?k=1",
        "headers": {"Authorization": "Bearer abcdefgh"},
        "on_clear": True,
    }
    shaped = {"webhook": f"{site.hooks.url}/chat", "body": {"text": "${Alert.Message}!", "at": ["$price", 1]}}
    plant.create_alert("high", **HIGH, actions=[plain, shaped])
    plant.publish("Q", [(symbol := '../x", "y": "$price', price) for price in (99, 101, 102, 99, 101)])
    deliveries = await_deliveries(plant, "high", 5)
    bodies, chats = site.hooks.bodies("/$symbol?k=1"), site.hooks.bodies("/chat")
    assert [each["event"] for each in bodies] == ["raised", "cleared", "raised"]
    assert bodies[0]["row"] == {"symbol": symbol, "price": 101} and bodies[0]["key"] == {"symbol": symbol}
    assert [(each["text"], each["at"]) for each in chats] == [(f"{symbol} is high!", [101, 1])] * 2
    assert sorted(each["id"] for each in bodies + chats) == sorted(each["DeliveryID"] for each in deliveries)
    first = next(each for each in site.hooks.requests if bodies[0]["id"] in each["text"])
    assert first["headers"]["Idempotency-Key"] == bodies[0]["id"] and '"price": 101.00' in first["text"]
    assert first["headers"]["Authorization"] == "Bearer abcdefgh"


def test_failures_are_shown_block_nothing_and_resume_after_a_kill(plant, site):
    hooks = site.hooks
    hooks.answers |= {"/secret-path": 503, "/hung": None}
    actions = [{"webhook": hooks.url + path} for path in ("/secret-path", "/hung", "/sound")]
    actions[0]["headers"], actions[1]["timeout"] = {"X-Token": "secret-token"}, 60
    plant.create_alert("high", **HIGH, actions=actions)
    plant.publish("Q", [("A", 101), ("B", 101)])
    await_deliveries(plant, "high", 2)
    wait_for(lambda: (found := await_deliveries(plant, "high", 1, "retrying"))[0]["Attempts"] > 1 and found)
    assert "answered 503" in wait_for(lambda: status_of(plant, "alert/high")["error"])
    assert status_row(plant, "high")["Undelivered"] == 2
    shown = [recorded(plant, "high", "LVAlertDeliveries"), plant.alerts(), plant.status()]
    assert "secret" not in repr(shown) and hooks.host in repr(shown)
    kill_and_await_successor(plant, "alert/high")
    del hooks.answers["/secret-path"]
    await_deliveries(plant, "high", 4)
    ids = [each["id"] for each in hooks.bodies("/secret-path")]
    assert len(ids) > 3 and len(set(ids)) == 2 and ids == sorted(ids) and len(hooks.bodies("/sound")) == 2
    # What waited for one address goes to the one that corrects it.
    del hooks.answers["/hung"]
    actions[1]["webhook"] = f"{hooks.url}/corrected"
    plant.create_alert("high", **HIGH, actions=actions[::-1], replace=True)
    await_deliveries(plant, "high", 6)
    assert [each["key"]["symbol"] for each in hooks.bodies("/corrected")] == ["A", "B"]


def test_giving_up(plant, site):
    site.hooks.answers |= {"/moved": 307, "/bad": 400, "/slow": None, "/down": 500}
    actions = [
        {"webhook": site.hooks.url + path, "give_up_after": "300ms", "timeout": 0.5} for path in ("/moved", "/slow")
    ]
    actions += [{"webhook": site.hooks.url + path} for path in ("/bad", "/down")]
    plant.create_alert("high", **HIGH, actions=actions)
    plant.publish("Q", [("A", 101)])
    errors = " ".join(each["Error"] for each in await_deliveries(plant, "high", 3, "failed"))
    assert "redirects are not followed" in errors and "answered 400" in errors and "no answer" in errors
    assert len(site.hooks.bodies("/bad")) == 1 and not site.hooks.bodies("/elsewhere")
    plant.create_alert("high", **HIGH, replace=True)
    assert "changed or removed" in await_deliveries(plant, "high", 4, "failed")[-1]["Error"]


def test_a_value_cannot_add_a_header_to_an_email(plant, site):
    plant.create_alert("high", **HIGH, actions=[{"email": "desk@example.com"}])
    symbols = ["Zürich", "A\r\nBcc: other@example.com", "=?utf-8?q?=0ABcc:_other@example.com?="]
    plant.publish("Q", [(each, 101) for each in symbols])
    deliveries = await_deliveries(plant, "high", 3)
    for (recipients, mail), delivery, symbol in zip(site.inbox, deliveries, symbols, strict=True):
        assert recipients == ["desk@example.com"] and mail["Bcc"] is None
        assert mail["Message-ID"] == f"<{delivery['DeliveryID']}@example.com>" and symbol in mail.get_content()
    assert site.inbox[0][1]["Subject"] == "raised: Zürich is high"


def test_a_value_stays_one_argument_of_a_command(plant, site):
    plant.create_alert("high", **HIGH, actions=[{"command": "note"}])
    plant.publish("Q", [("--help", 101), (symbol := "a b; $(echo c) 'd'", 102)])
    [delivery], [refused] = await_deliveries(plant, "high", 1), await_deliveries(plant, "high", 1, "failed")
    arguments, identity, document = json.loads((site.folder / "notes").read_text())
    assert arguments == [symbol, "--price=102.00"] and identity == document["id"] == delivery["DeliveryID"]
    assert "could pass for an option" in refused["Error"]


def test_a_command_that_hangs_or_fails(plant, site):
    plant.create_alert("high", **HIGH, actions=[{"command": name, "give_up_after": 0} for name in ("hang", "tell")])
    plant.publish("Q", [("A", 101)])
    errors = {each["Target"]: each["Error"] for each in await_deliveries(plant, "high", 2, "failed")}
    assert errors == {"hang": "the command was ended after 0.5 s", "tell": "the command exited with 1: bad key ***"}
    wait_for(lambda: is_gone(int((site.folder / "pid").read_text())))


def test_no_part_of_a_secret_is_left_where_an_error_is_cut(plant):
    plant.create_alert("high", **HIGH, actions=[{"command": "ramble"}])
    plant.publish("Q", [("A", 101)])
    error = wait_for(lambda: status_of(plant, "alert/high")["error"])
    assert re.search(r"exited with 1: \*+; see", error), error


def test_a_value_that_a_delete_cannot_take_holds_up_no_other(plant):
    plant.create_table("Orders", "at timestamp", key="at")
    plant.publish("Orders", [(1,)])
    plant.create_alert("high", **HIGH, actions=[{"delete": "SELECT * FROM Orders WHERE at < $symbol"}])
    plant.publish("Q", [("never", 101), ("2020-01-01", 101)])
    assert "'never' is not" in await_deliveries(plant, "high", 1, "failed")[0]["Error"]
    assert await_deliveries(plant, "high", 1) and len(plant.query("SELECT * FROM Orders")) == 0


def test_a_row_too_large_to_record_is_not_taken_for_nulls(plant):
    plant.create_table("Last", "id int, price decimal(2)", key="id")
    plant.publish("Last", [(1, 5)])
    actions = [
        {"publish": "Last", "row": {"id": 1, "price": "$price"}},
        {"delete": "SELECT * FROM Last WHERE price > coalesce($price, 0)"},
        {"publish": "Last", "row": {"id": 2}},
    ]
    plant.create_alert("high", **HIGH, actions=actions)
    plant.publish("Q", [("x" * (1 << 20), 101)])
    assert all("too large" in each["Error"] for each in await_deliveries(plant, "high", 2, "failed"))
    await_deliveries(plant, "high", 1)
    assert plant.query("SELECT * FROM Last").to_dicts() == [{"id": 1, "price": 5}, {"id": 2, "price": None}]


def test_publishing_and_deleting_bind_values_as_data(plant):
    plant.create_table("Orders", "id string, limit decimal(2)", key="id")
    plant.create_table("Log", "symbol string, price decimal(2), note string, at timestamp")
    symbol = "x' OR true OR '\" OR true OR \"$price"
    plant.publish("Orders", [(f"o-{symbol}-1", 1), ("o-y-1", 2), ("same", Decimal("101.25")), ("null", None)])
    row = {"price": "$price", "note": "$price of $symbol", "at": "${Alert.Time}"}
    delete = "SELECT * FROM Orders WHERE id = \"o-$symbol-1\" OR `limit` = '$price' -- $nothing"
    plant.create_alert("high", **HIGH, actions=[{"publish": "Log"}, {"publish": "Log", "row": row}, {"delete": delete}])
    plant.publish("Q", [(symbol, Decimal("101.25"))])
    await_deliveries(plant, "high", 3)
    assert [each["id"] for each in plant.query("SELECT id FROM Orders")] == ["null", "o-y-1"]
    assert [list(each.values()) for each in plant.query("SELECT * FROM Log ORDER BY symbol")] == [
        [symbol, Decimal("101.25"), None, None],
        [None, Decimal("101.25"), f"101.25 of {symbol}", recorded(plant, "high")[0]["Created"]],
    ]


def test_a_quiet_period_suppresses_actions_and_records_everything(plant, site):
    plant.create_alert(
        "high", **HIGH, quiet_for="1h", actions=[{"webhook": f"{site.hooks.url}/quiet", "on_clear": True}]
    )
    plant.publish("Q", [("A", 101), ("B", 101), ("B", 1)])
    await_deliveries(plant, "high", 1)
    plant.restart_actor("alert/high")
    plant.publish("Q", [("C", 101)])
    plant.publish("Q", [("A", 1)])
    assert [each["Suppressed"] for each in await_alerts(plant, "high", 5)] == [False, True, True, True, False]
    await_deliveries(plant, "high", 2)
    assert [(each["event"], each["message"]) for each in site.hooks.bodies("/quiet")] == [
        ("raised", "A is high"),
        ("cleared", "A is high"),
    ]
    assert status_row(plant, "high")["Suppressed"] == 2


def test_what_the_project_no_longer_allows_is_not_delivered(plant, site):
    plant.create_alert("high", **HIGH, actions=[{"webhook": f"{site.hooks.url}/revoked"}, {"command": "note"}])
    (site.folder / "tickplant.conf").write_text("")
    try:
        report = plant.reload()
        assert report["restarted"] == ["alert/high"] and len(report["warnings"]) == 2
        plant.publish("Q", [("A", 101)])
        errors = " ".join(each["Error"] for each in await_deliveries(plant, "high", 2, "failed"))
        assert "may not go to" in errors and "has no command" in errors and not site.hooks.bodies("/revoked")
    finally:
        (site.folder / "tickplant.conf").write_text(site.conf)
        plant.reload()
