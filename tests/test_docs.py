"""The manual's code runs, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, shared_file
from tickplant.query.functions import AGGREGATES, FUNCTIONS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def run(code, folder):
    ran = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.mark.parametrize("vendor", ["made up", "tardis"])
def test_the_tutorial(tmp_path, vendor):
    for name in ("trades.csv", "quotes.csv"):
        given = (
            ROOT / "examples/tutorial" / name
            if vendor == "made up"
            else shared_file(f"data/ticks/tardis_btcusdt_{name}")
        )
        shutil.copy(given, tmp_path / name)
    first, *rest = blocks("docs/tutorial.md", "python")
    bars = run(first, tmp_path)
    printed = run("".join([first, *rest]), tmp_path)
    assert "BTCUSDT" in bars and printed.startswith(bars) and "'close': 62010.5" in printed
    assert "'close': 62010.5" in run("".join([first, *rest]), tmp_path)


def test_the_readme(tmp_path):
    assert "'bid': 1.0851" in run("".join(blocks("README.md", "python")), tmp_path)


def test_the_page_on_tables(plant):
    exec("".join(blocks("docs/tables.md", "python")), {"plant": plant})
    assert plant.describe("Slippage")["lateness"] == 5


def test_the_query_reference(plant):
    exec("".join(blocks("docs/queries.md", "python")), {"plant": plant})
    for sql in ";".join(blocks("docs/queries.md", "sql")).split(";"):
        with plant.live(sql) as live:
            assert live.next().added.columns == plant.query(sql).columns
    text = (ROOT / "docs/queries.md").read_text()
    spelled_otherwise = {"cast", "try_cast", "like", "ilike", "count_distinct"}
    assert {name for name in FUNCTIONS | AGGREGATES if f"`{name}(" not in text} == spelled_otherwise


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
