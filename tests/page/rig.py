"""The tests' users, and ways to read the page and its socket."""

import json
from contextlib import contextmanager, suppress

from websockets.sync.client import connect

from tests.helpers import wait_for

ADMIN_TOKEN, READER_TOKEN = "the-admin's-token-for-tests", "the-reader's-token-for-tests"
PROJECT = f"""
roles.admins.admin = ["*"]
roles.readers.read = ["Open*", LVActors]
users.admin {{ roles = [admins], token = "{ADMIN_TOKEN}" }}
users.reader {{ roles = [readers], token = "{READER_TOKEN}", password = "only for tests" }}
"""

_ROWS = """() => [...document.querySelectorAll("#grid .ag-row")]
    .sort((a, b) => a.getAttribute("row-index") - b.getAttribute("row-index"))
    .map((row) => [...row.querySelectorAll(".ag-cell")]
        .sort((a, b) => a.ariaColIndex - b.ariaColIndex)
        .map((cell) => (cell.querySelector(".null:only-child") ? null : cell.textContent)))"""


def rows_of(page):
    """The rows that the grid has drawn, with None for what it shows as a null."""
    return page.evaluate(_ROWS)


def await_rows(page, expected, part=lambda rows: rows):
    with suppress(AssertionError):
        wait_for(lambda: part(rows_of(page)) == expected, 20)
    assert part(rows_of(page)) == expected


def cell(page, row, column):
    return page.locator(f"#grid .ag-row[row-index='{row}'] .ag-cell[col-id='{column}']")


def heading(page, column):
    return page.locator(f"#grid .ag-header-cell[col-id='{column}'] .ag-header-cell-text")


WHOLE = {"columns": None, "sort": [], "start": 0, "count": 100}


class Client:
    def __init__(self, socket):
        self.socket, self.held, self.order = socket, {}, []

    def send(self, do, **more):
        self.socket.send(json.dumps({"do": do, **more}))

    def open(self, sql, id=1, params=None, **window):
        self.send("open", id=id, sql=sql, params=params or {}, **WHOLE | window)

    def take(self, acknowledge=True):
        while (message := json.loads(self.socket.recv(20)))["kind"] == "loading":
            self.send("ack", id=message["id"])
        if message["kind"] == "rows":
            self.held |= {number: cells for number, *cells in message["rows"]}
            self.order = message.get("order", self.order)
            if acknowledge:
                self.send("ack", id=message["id"])
        return message

    def await_rows(self, expected):
        while [self.held[number] for number in self.order] != expected:
            self.take()


@contextmanager
def client_of(plant, token=ADMIN_TOKEN, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    url = f"{plant.http_url.replace('http', 'ws')}/socket"
    with connect(url, additional_headers=headers, proxy=None, max_size=None, **options) as socket:
        yield Client(socket)
