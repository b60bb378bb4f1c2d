"""The page in Chromium: outages, actors, alerts and logins."""

import os
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.helpers import status_of, wait_for, wait_for_state
from tests.page.rig import await_rows, client_of, rows_of

GATEWAY = "gateway/http"


def test_the_page_says_when_the_gateway_is_killed_and_recovers_with_the_right_rows(plant, visit):
    plant.create_table("Quotes", "symbol string, bid long", key="symbol")
    plant.publish("Quotes", [("A", 1), ("B", 2)])
    page = visit(q="SELECT * FROM Quotes", panel="actors", allowed=["net::ERR_", "WebSocket connection"])
    await_rows(page, [["A", "1"], ["B", "2"]])
    # The gateway is back so soon that the warning could come and go between two looks.
    page.evaluate("""() => {
        window.seen = new Set();
        const note = () => outage.hidden || seen.add(document.getElementById("result-state").textContent);
        new MutationObserver(note).observe(outage, { attributes: true });
    }""")
    os.kill(pid := status_of(plant, GATEWAY)["pid"], signal.SIGSTOP)
    plant.delete("Quotes", [("A",)])
    plant.publish("Quotes", [("B", 3), ("C", 4)])
    os.kill(pid, signal.SIGKILL)
    await_rows(page, [["B", "3"], ["C", "4"]])
    assert page.evaluate("[...seen]") == ["Disconnected"]
    expect(page.locator("#outage")).to_be_hidden()
    expect(page.locator("#result-state")).to_have_text("Live")
    plant.publish("Quotes", [("C", 5)])
    await_rows(page, [["B", "3"], ["C", "5"]])


@pytest.mark.slow
def test_a_gateway_that_hangs_is_noticed(plant, visit):
    plant.create_table("Quotes", "symbol string", key="symbol")
    page = visit(q="SELECT * FROM Quotes", allowed=["net::ERR_", "WebSocket connection"])
    page.clock.install()
    page.reload()
    expect(page.locator("#result-state")).to_have_text("Live")
    os.kill(pid := status_of(plant, GATEWAY)["pid"], signal.SIGSTOP)
    try:
        page.clock.run_for(12_000)
        expect(page.locator("#outage")).to_contain_text("Disconnected from the gateway. What you see is from")
    finally:
        os.kill(pid, signal.SIGCONT)
    expect(page.locator("#result-state")).to_have_text("Live")


@pytest.mark.slow
def test_a_page_that_draws_no_frames_gets_the_net_change_later(plant, visit):
    plant.create_table("Quotes", "symbol string, bid long", key="symbol")
    plant.publish("Quotes", [("A", 0)])
    page = visit(q="SELECT * FROM Quotes")
    await_rows(page, [["A", "0"]])
    # As in a hidden tab, which a browser with no window cannot have.
    page.evaluate("""() => {
        const [request, parse] = [requestAnimationFrame, JSON.parse];
        Object.assign(window, { due: [], bids: [], requestAnimationFrame: (call) => due.push(call) });
        JSON.parse = (text) => (bids.push(...(/"A","(\\d+)"/.exec(text)?.slice(1) ?? [])), parse(text));
        window.showTab = () => due.map((call) => (window.requestAnimationFrame = request)(call));
    }""")
    plant.publish("Quotes", [("A", 1)])
    wait_for(lambda: page.evaluate("bids"))
    with client_of(plant) as other:
        other.open("SELECT * FROM Quotes")
        for bid in (2, 3, 4):
            plant.publish("Quotes", [("A", bid)])
            other.await_rows([["A", str(bid)]])
    assert rows_of(page) == [["A", "0"]]
    page.evaluate("showTab()")
    await_rows(page, [["A", "4"]])
    assert page.evaluate("bids") == ["1", "4"]


@pytest.mark.slow
def test_a_table_that_is_dropped_and_made_with_other_columns_is_shown_afresh(plant, visit):
    plant.create_table("Quotes", "symbol string, bid long", key="symbol")
    plant.publish("Quotes", [("A", 1)])
    page = visit(q="SELECT * FROM Quotes", desc="bid")
    await_rows(page, [["A", "1"]])
    plant.drop("Quotes")
    expect(page.locator("#query-error")).to_contain_text("Quotes")
    await_rows(page, [])
    plant.create_table("Quotes", "id int, venue string, ask double", key="id")
    plant.publish("Quotes", [(7, "X", 0.5)])
    await_rows(page, [["7", "X", "0.5"]])
    expect(page.locator("#query-error")).to_be_hidden()
    expect(page.locator("#about")).to_contain_text("venue")


@pytest.mark.slow
def test_actors_are_controlled_and_a_result_says_when_it_is_stale(plant, visit):
    plant.create_table("Quotes", "symbol string", key="symbol")
    page = visit(q="SELECT * FROM Quotes", panel="actors")
    state, table = page.locator("#result-state"), page.locator("#actors tbody", has_text="table/Quotes")
    expect(state).to_have_text("Live")
    pid = status_of(plant, "table/Quotes")["pid"]
    page.get_by_label("Restart table/Quotes").click()
    expect(page.locator("#notice")).to_contain_text("table/Quotes")
    assert wait_for_state(plant, "table/Quotes", "running")["pid"] != pid

    page.get_by_label("Suspend table/Quotes").click()
    expect(table).to_contain_text("suspended")
    plant.publish("Quotes", [("A",), ("B",)])
    expect(state).to_have_text("Stale")
    expect(table.locator("td").nth(2)).to_have_text("2")
    page.get_by_label("Resume table/Quotes").click()
    await_rows(page, [["A"], ["B"]])
    expect(state).to_have_text("Live")

    plant.stop_actor("table/Quotes")
    expect(state).to_have_text(re.compile("Stale|Failed"))
    page.get_by_label("Start table/Quotes", exact=True).click()
    expect(state).to_have_text("Live")


def test_alerts_are_shown_with_their_clearing_and_their_failed_deliveries(plant, visit):
    plant.create_table("Quotes", "symbol string, bid long", key="symbol")
    plant.create_table("Log", "id long", key="id")
    page = visit(panel="alerts")
    expect(page.locator("#alerts")).to_contain_text("No alerts")
    # A key cannot be null, so the delivery fails.
    action = {"publish": "Log", "row": {"id": "$nothing"}}
    query = "SELECT *, nullif(bid, bid) AS nothing FROM Quotes WHERE bid > 9"
    plant.create_alert("High", query=query, message="$symbol is at $bid", severity=5, actions=[action])
    plant.publish("Quotes", [("<i>A</i>", 10)])
    alert = page.locator(".alert", has_text="is at")
    expect(alert).to_contain_text("highHigh<i>A</i> is at 10")
    expect(alert.locator(".fault")).to_contain_text("publish failed")
    expect(page.locator("#alerts-count")).to_have_text("1")
    plant.publish("Quotes", [("<i>A</i>", 1)])
    expect(alert).to_contain_text("cleared in")
    expect(page.locator("#alerts-count")).to_have_text("")
    plant.drop("alert/High")


def test_a_user_logs_in_and_is_offered_only_what_is_allowed(plant, visit):
    for name in ("Open", "Secret"):
        plant.create_table(name, "id long", key="id")
        plant.publish(name, [(1,)])
    page = visit(q="SELECT * FROM Open", panel="actors", token=None, allowed=["status of 401"])
    page.get_by_label("User").fill("reader")
    page.get_by_label("Password").fill("a slip")
    page.keyboard.press("Enter")
    expect(page.locator("#login-error")).to_contain_text("wrong")
    page.get_by_label("Password").fill("only for tests")
    page.keyboard.press("Enter")
    await_rows(page, [["1"]])
    expect(page.locator("#tables button")).to_have_text(["Open", "LVActors"])
    expect(page.get_by_label("Restart table/Open")).to_be_disabled()
    page.get_by_label("Query").fill("SELECT * FROM Secret")
    page.keyboard.press("Enter")
    expect(page.locator("#query-error")).to_contain_text("lacks the right")
    page.get_by_role("button", name="Log out reader").click()
    expect(page.locator("#login")).to_be_visible()
