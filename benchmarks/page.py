"""Opening, sorting and scrolling a large table in the page, in Chromium, while a feed changes it."""

import http.client
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from urllib.parse import urlsplit

import numpy as np
from playwright.sync_api import Page

import tickplant
from benchmarks.browser import CHROMIUM, chromium
from benchmarks.results import Row

ROWS = 1_000_000
UPDATES_PER_SECOND = 10_000
TARGET_STALL_MS = 250

_FIELDS = "id long, symbol string, price decimal(4), size long, time timestamp"
# A timer that should fire every few milliseconds is late by as long as the main thread was busy.
_WATCH_STALLS = """() => {
    let last = performance.now();
    window.longestStall = 0;
    setInterval(() => {
        longestStall = Math.max(longestStall, performance.now() - last);
        last = performance.now();
    }, 4);
}"""


def _rows(ids: np.ndarray, draw: np.random.Generator) -> dict[str, object]:
    return {
        "id": ids,
        "symbol": np.char.add("SYM", (ids % 2000).astype(str)),
        "price": draw.integers(1, 10**7, ids.size) / 10**4,
        # In no order, but never changed, so that the sorted rows can be checked.
        "size": ids * 7919 % 1_000_003,
        "time": ids + time.time_ns(),
    }


@contextmanager
def _repeating(call: Callable[[], object], pause: float) -> Iterator[None]:
    is_done = threading.Event()

    def repeat() -> None:
        while not is_done.wait(pause):
            call()

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()


def _measure(page: Page, url: str, rows: int) -> list[float]:
    other, waits = http.client.HTTPConnection(urlsplit(url).netloc), [0.0]

    def ask_as_another_client() -> None:
        start = time.perf_counter()
        other.request("GET", "/lv/api/v1/me")
        other.getresponse().read()
        waits.append(time.perf_counter() - start)

    def seconds_until(act: Callable[[], object], row: int, expected_id: int) -> float:
        start = time.perf_counter()
        act()
        page.locator(f".ag-row[row-index='{row}'] [col-id='0']").filter(
            has_text=re.compile(f"^{expected_id}$")
        ).wait_for()
        return time.perf_counter() - start

    by_size = np.argsort(np.arange(rows) * 7919 % 1_000_003)
    page.goto(f"{url}/#panel=actors")
    page.locator("#actors tbody").first.wait_for()
    page.get_by_label("Query").fill("SELECT * FROM Large")
    page.evaluate(_WATCH_STALLS)
    with _repeating(ask_as_another_client, 0.01):
        opening = seconds_until(lambda: page.keyboard.press("Enter"), 5, 5)
        sorting = seconds_until(page.locator(".ag-header-cell[col-id='3']").click, 5, by_size[5])
        page.keyboard.press("g")
        scrolling = seconds_until(lambda: page.keyboard.press("Control+End"), rows - 1, by_size[-1])
    return [opening, sorting, scrolling, page.evaluate("longestStall") / 1000, max(waits)]


def run(rounds: int, share: float) -> Iterator[Row]:
    if CHROMIUM is None:
        raise SystemExit("this benchmark needs chromium on the PATH, which Debian has under that name")
    rows, draw, figures = int(ROWS * share), np.random.default_rng(1), []
    with tickplant.start(http_port=0) as plant, chromium() as browser:
        plant.create_table("Large", _FIELDS, key="id")
        plant.publish("Large", _rows(np.arange(rows), draw))
        plant.query("SELECT * FROM Large LIMIT 1")
        with _repeating(
            lambda: plant.publish("Large", _rows(draw.integers(0, rows, UPDATES_PER_SECOND // 10), draw)), 0.1
        ):
            for _ in range(rounds):
                with browser.new_page(viewport={"width": 1920, "height": 1080}) as page:
                    figures.append(_measure(page, plant.http_url, rows))
    opening, sorting, scrolling, _, _ = map(median, zip(*figures, strict=True))
    *_, stall, wait = map(max, zip(*figures, strict=True))
    yield Row(f"The first of {rows:,} rows", opening, "s")
    yield Row("Sorting them", sorting, "s")
    yield Row("Going to the last", scrolling, "s")
    yield Row("The page's longest stall", stall * 1e3, "ms", under=TARGET_STALL_MS)
    yield Row("Another client's longest wait", wait * 1e3, "ms", under=TARGET_STALL_MS)
