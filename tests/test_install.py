"""The package, built and installed as its users would, and run from outside the checkout."""

import csv
import os
import shutil
import subprocess
import sys
import urllib.request
from contextlib import contextmanager

import duckdb
import pytest

from tests.helpers import ROOT, shared_file
from tests.query.rig import assert_same

pytestmark = [pytest.mark.install, pytest.mark.slow, pytest.mark.timeout(900)]

SUMMARY = "SELECT id, count(price), min(price), max(price), avg(price) FROM Ticks GROUP BY id ORDER BY id"
# Only the packaging is under test, and the optimiser takes most of a build's time.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"TICKPLANT_CFLAGS": "-O0"}


def run(*command, folder):
    ran = subprocess.run(list(map(str, command)), cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def copy_of_the_checkout(folder):
    """As a repository of its own, so that changes count before they are committed."""
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", folder=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", folder=folder)
    run("git", "add", ".", folder=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Copy", folder=folder)
    return folder


@contextmanager
def node(command, folder):
    arguments = [command, "run", "--data", "data", "--port", "0"]
    with subprocess.Popen(arguments, cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
        try:
            _, url, page = process.stdout.readline().split()
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(page) as answer:
                assert b"<title>" in answer.read()
            yield url
        finally:
            process.terminate()


@pytest.mark.parametrize("way", ["wheel from the sdist", "git"])
def test_an_install_loads_real_ticks_and_agrees_with_duckdb_through_a_restart(tmp_path, way):
    ticks, source = shared_file("data/ticks/big_nasdaq_9_symbols.csv"), copy_of_the_checkout(tmp_path / "source")
    if way == "git":
        package = f"git+{source.as_uri()}"
    else:
        # It builds the sdist, and then the wheel from that alone, as pip does with an sdist.
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", folder=source)
        [package] = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "venv", folder=tmp_path)
    run(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--no-compile", package, folder=tmp_path)
    shutil.rmtree(source)

    command = tmp_path / "venv/bin/tickplant"
    if way != "git":
        assert "EURUSD" in run(command, "demo", "--duration", 0, folder=tmp_path)
    expected = duckdb.connect().execute(f"WITH Ticks AS (FROM read_csv(?)) {SUMMARY}", [str(ticks)]).fetchall()
    for is_restart in (False, True):
        with node(command, tmp_path) as url:
            if not is_restart:
                run(command, "load", ticks, "--into", "Ticks", "--url", url, folder=tmp_path)
            printed = run(command, "query", SUMMARY, "--format", "csv", "--url", url, folder=tmp_path)
        _, *rows = csv.reader(printed.splitlines())
        assert_same([(symbol, *map(float, figures)) for symbol, *figures in rows], expected)
        assert len(rows) == 9
