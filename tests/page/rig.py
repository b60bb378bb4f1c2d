"""The tests' users, and ways to read the page."""

from contextlib import suppress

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
