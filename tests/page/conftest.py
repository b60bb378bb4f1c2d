import os
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import tickplant
from benchmarks.browser import CHROMIUM, chromium
from tests.page.rig import ADMIN_TOKEN, PROJECT

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def _node(tmp_path_factory):
    (project := tmp_path_factory.mktemp("project")).joinpath("tickplant.conf").write_text(PROJECT)
    with tickplant.start(project, data=tmp_path_factory.mktemp("data"), http_port=0) as plant:
        yield plant


@pytest.fixture
def plant(_node):
    """A node with users and a gateway. A test's tables are dropped after it."""
    yield _node
    for each in reversed(_node.describe()):
        if each["kind"] == "table" and not each["name"].startswith("LV"):
            _node.drop(each["name"])


# Playwright keeps an event loop running in this thread, which must be gone before other packages' tests.
@pytest.fixture(scope="package")
def _context():
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium on the PATH")
    with chromium() as browser:
        yield browser.new_context(viewport={"width": 1400, "height": 900}, color_scheme="light")


@pytest.fixture
def visit(plant, _context):
    """Opens the page at a link. Whatever reaches its console, a breach of the policy included, fails the test."""
    complaints = []

    def open_page(*link, token=ADMIN_TOKEN, allowed=(), **named):
        def note(message):
            if not any(each in message.text for each in allowed):
                complaints.append(f"{message.text} at {message.location['url']}")

        _context.clear_cookies()
        if token:
            assert _context.request.post(f"{plant.http_url}/lv/api/v1/login", data={"token": token}).ok
        page = _context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.goto(f"{plant.http_url}/#{urlencode([*named.items(), *link])}")
        return page

    yield open_page
    for page in _context.pages:
        page.close()
    assert not complaints
