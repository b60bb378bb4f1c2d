"""The page in Chromium: rows, values and the view."""

import csv
import random
import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.helpers import wait_for
from tests.page.rig import await_rows, cell, heading, rows_of

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
BARS = "time timestamp, symbol string, open decimal(2), high decimal(2), low decimal(2), close decimal(2)"


def test_published_rows_appear_in_the_querys_order_and_changed_cells_flash(plant, visit):
    plant.create_table("Quotes", "symbol string, bid long, ask long", key="symbol")
    page = visit(q="SELECT * FROM Quotes ORDER BY bid DESC")
    expect(page.locator("#result-empty")).to_contain_text("No rows yet")
    big = 2**62
    plant.publish("Quotes", [("A", big, big), ("B", 5, 6), ("C", 1, 2)])
    await_rows(page, [["A", str(big), str(big)], ["B", "5", "6"], ["C", "1", "2"]])
    expect(page.get_by_role("button", name=re.compile("^Quotes"))).to_contain_text("Quotes3")

    # As doubles these would not have moved.
    plant.publish("Quotes", [("A", big + 1, big - 1)])
    expect(cell(page, 0, 1)).to_have_attribute("data-moved", "up")
    expect(cell(page, 0, 2)).to_have_attribute("data-moved", "down")
    plant.delete("Quotes", [("A",)])
    await_rows(page, [["B", "5", "6"], ["C", "1", "2"]])
    assert page.locator("[data-moved]").count() == 0, "a row that only moved up has not changed"
    expect(page.locator("#result-bar")).to_contain_text(re.compile(r"Live\s+2 rows\s+last change .* ago"))


def test_every_digit_reaches_the_screen_the_sort_and_the_download(plant, visit):
    plant.create_table("Exact", "id long, price decimal(38, 18), time timestamp, note string", key="id")
    price, time = "12345678901234567890.12345678901234567", "2024-03-01T14:30:00.12345678"
    rows = [(2**63 - 1 - at, f"{price}{at}", f"{time}{at + 1}Z", note) for at, note in enumerate([None, "", "null"])]
    plant.publish("Exact", [(id, Decimal(price), time, note) for id, price, time, note in rows])
    shown = [[str(id), price, time.replace("T", " ")[:-1], note] for id, price, time, note in rows]
    page = visit(q="SELECT * FROM Exact WHERE id > $least", chart="none", **{"$least": 2**63 - 4})
    await_rows(page, shown[::-1])
    for column in (1, 2):
        heading(page, column).click()
        await_rows(page, shown)
        heading(page, column).click()
        await_rows(page, shown[::-1])
    assert page.evaluate("[...document.querySelectorAll('.ag-cell')].every((e) => e.scrollWidth <= e.clientWidth)")
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    _, *lines = csv.reader(download.value.path().read_text().splitlines())
    assert lines == [[str(id), price, time, note or ""] for id, price, time, note in rows[::-1]]


def test_users_text_stays_text(plant, visit):
    names = ["__proto__", "a.b", MARKUP, "constructor"]
    types = ["string", "timestamp", "double", "string"]
    plant.create_table("Odd", [f"`{n}` {t}" for n, t in zip(names, types, strict=True)], description=MARKUP)
    plant.publish("Odd", [(MARKUP, 0, 1.5, "&amp;\nmore")])
    link = {"q": "SELECT * FROM Odd", "chart": "line", "x": "a.b", "y": MARKUP, "by": "__proto__", "asc": "__proto__"}
    page = visit(**link)
    await_rows(page, [[MARKUP, "1970-01-01 00:00:00", "1.5", "&amp;↵more"]])
    for column, name in enumerate(names):
        expect(heading(page, column)).to_contain_text(name)
    for part in ("#legend", "#chart-controls", "#about-text", "#about-fields"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    page.get_by_label("Query").fill(f"SELECT * FROM `{MARKUP}`")
    page.keyboard.press("Enter")
    expect(page.locator("#query-error")).to_contain_text(MARKUP)
    assert page.locator("#desk img, #desk b:text-is('bold')").count() == 0


@pytest.mark.slow
def test_an_error_is_marked_where_it_is_and_parameters_get_boxes(plant, visit):
    plant.create_table("Quotes", "symbol string, bid long", key="symbol")
    plant.publish("Quotes", [("A", 1), ("B' OR '1' = '1", 2)])
    page = visit(q="SELECT symbol, '😀' AS bidd,\n\t'😀' + bidx\nFROM Quotes")
    expect(page.locator("#sql-shown mark")).to_have_text("bidx")
    expect(page.locator("#query-error")).to_contain_text(re.compile(r"did you mean.*line 2"))
    page.get_by_label("Query").fill("SELECT bid FROM Quotes WHERE symbol = $s AND symbol <> '$not' -- $nor")
    expect(page.locator("#parameters input")).to_have_count(1)
    page.get_by_label("$s").fill("B' OR '1' = '1")
    page.keyboard.press("Enter")
    await_rows(page, [["2"]])
    expect(page.locator("#query-error")).to_be_hidden()
    page.go_back()
    expect(page.locator("#sql-shown mark")).to_have_text("bidx")


@pytest.mark.slow
def test_a_chart_is_guessed_follows_the_rows_and_is_restored_by_the_link(plant, visit):
    plant.create_table("Bars", BARS, key="time, symbol")
    plant.publish("Bars", [(at * 60 * 10**9, symbol, 2, 4, 1, 3) for at in range(5) for symbol in "AB"])
    page = visit(q="SELECT * FROM Bars WHERE low > $least", **{"$least": 0})
    legend = page.locator("#legend")
    expect(legend).to_have_text("AO2.00H4.00L1.00C3.00")
    expect(page.locator("#legend-x")).to_have_text("1970-01-01 00:04:00")
    picture = "document.querySelector('#plot canvas').toDataURL()"
    before = page.evaluate(picture)
    plant.publish("Bars", [(300 * 10**9, symbol, 3, 9, 2, Decimal("2.50")) for symbol in "AB"])
    expect(legend).to_contain_text("C2.50")
    wait_for(lambda: page.evaluate(picture) != before)
    cell(page, 1, 1).click()
    expect(legend).to_contain_text("BO3.00")

    page.get_by_role("button", name="Line").click()
    page.get_by_label("Y", exact=True).select_option("high")
    heading(page, 3).click()
    heading(page, 3).click()
    page.locator("#show-actors").click()
    await_rows(page, ["9.00", "9.00", "4.00"], lambda rows: [row[3] for row in rows[:3]])
    again = visit()
    again.goto("about:blank")
    again.goto(page.url)
    expect(again.locator("#legend")).to_have_text("A9.00B9.00")
    assert rows_of(again)[:3] == rows_of(page)[:3]
    expect(again.get_by_label("$least")).to_have_value("0")
    expect(again.locator("#actors")).to_be_visible()
    expect(again.locator("#alerts")).to_be_hidden()


@pytest.mark.slow
def test_a_large_result_is_scrolled_and_sorted_whole_by_keyboard(plant, visit):
    sizes = random.Random(1).sample(range(10**7), 200_000)
    plant.create_table("Big", "id long, size long", key="id")
    plant.publish("Big", {"id": list(range(len(sizes))), "size": sizes})
    page = visit(panel="none")
    expect(page.locator("#tables")).to_contain_text("200,000")
    page.keyboard.press("t")
    page.keyboard.type("bi\n")
    expect(page.locator("#result-rows")).to_have_text("200,000 rows")
    for key in ("Escape", "g", "Control+End"):
        page.keyboard.press(key)
    await_rows(page, [["199999", str(sizes[-1])]], lambda rows: rows[-1:])
    page.keyboard.press("Control+Home")
    expect(cell(page, 0, 0)).to_be_focused()
    for key in ("ArrowRight", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    await_rows(page, list(map(str, sorted(sizes)[:10])), lambda rows: [size for _, size in rows[:10]])

    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Go to the grid")
    page.keyboard.press("Escape")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.keyboard.type("dd")
    expect(page.locator("body")).not_to_have_css("background-color", light)
    page.keyboard.type("d")
    expect(page.locator("body")).to_have_css("background-color", light)
