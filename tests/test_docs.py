"""The manual's code runs, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys
from dataclasses import fields

import pytest

import tickplant
from tests.helpers import ROOT, cli, shared_file, wait_for
from tickplant.project.actors import ActorSpec
from tickplant.project.node import NodeSpec
from tickplant.project.settings import TABLE_SETTINGS
from tickplant.query.functions import AGGREGATES, FUNCTIONS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def run(code, folder):
    ran = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.mark.parametrize("vendor", ["made up", pytest.param("tardis", marks=pytest.mark.slow)])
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


def test_the_page_on_projects(tmp_path):
    (tmp_path / "tickplant.conf").write_text("".join(blocks("docs/projects.md", "hocon")).replace("${VENDOR_KEY}", "k"))
    (tmp_path / "feeds.py").write_text("class Vendor: ...")
    assert "no errors and no warnings, in 2 tables, 1 stream, 1 adapter, 1 actor" in cli("check", tmp_path).stderr


def test_the_page_on_liveview(tmp_path):
    shutil.copytree(shared_file("data/liveview/lv-1node"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "tickplant.conf").write_text(blocks("docs/liveview.md", "hocon")[0].partition("\n")[2])
    with tickplant.start(tmp_path, log_level="error") as plant:
        wait_for(lambda: len(plant.query("SELECT * FROM ItemsInventory")))
        assert len(plant.query("SELECT * FROM ItemsSales WHEN transactionTime BETWEEN now() - minutes(1) AND now()"))
        assert plant.query("SELECT Publisher FROM LVSessionPublishers WHERE Publisher = 'feedsim'").to_dicts()


def test_the_settings_reference_is_whole():
    text = (ROOT / "docs/settings.md").read_text()
    names = {each.name for spec in (NodeSpec, ActorSpec) for each in fields(spec)}.union(*TABLE_SETTINGS.values())
    assert {name for name in names if f"`{name.replace('_', '-')}`" not in text} == {"actor_class"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
