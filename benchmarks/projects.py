"""How long a project of 50 tables takes to start, beside a project of one, and what it weighs."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil

import tickplant
from benchmarks.results import Row

_TABLES = 50
_LVCONF = """<liveview-configuration><data-table id="T{number}">
<fields><field name="symbol" type="string"/><field name="bid" type="double"/>
<field name="ticks" type="long"><insert-rule>1</insert-rule><update-rule>old.ticks + 1</update-rule></field></fields>
<primary-key><field ref="symbol"/></primary-key></data-table></liveview-configuration>"""


def _start(folder: Path, tables: int) -> tuple[float, float, str]:
    """Seconds to the ready line, megabytes in all its processes once each table has served, and what it compiled."""
    command = [sys.executable, "-m", "tickplant.cli", "run", folder, "--data", folder / "data", "--port", "0"]
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as node:
            try:
                url, seconds = node.stdout.readline().split()[1], time.perf_counter() - started
                with tickplant.connect(url) as plant:
                    for number in range(tables):
                        plant.publish(f"T{number}", [{"symbol": folder.name + str(started), "bid": 1.0}] * 2)
                        assert plant.query(f"SELECT max(ticks) AS n FROM T{number}").to_dicts() == [{"n": 2}]
                processes = [own := psutil.Process(node.pid), *own.children(recursive=True)]
                size = sum(each.memory_full_info().pss for each in processes) / 1e6
            finally:
                node.terminate()
        log.seek(0)
        return seconds, size, re.findall("compiled (.*); took", log.read())[0]


def _start_twice(tables: int) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as name:
        for number in range(tables):
            Path(name, f"T{number}.lvconf").write_text(_LVCONF.format(number=number))
        (first, size, compiled), (second, _, recompiled) = (_start(Path(name), tables) for _ in range(2))
    assert (len(compiled.split(", ")), recompiled) == (tables, "nothing")
    return first, second, size


def run(rounds: int, share: float) -> Iterator[Row]:
    tables = max(int(_TABLES * share), 1)
    taken = [{count: _start_twice(count) for count in {1, tables}} for _ in range(rounds)]
    one, one_again, _, many, many_again, size = map(
        median, zip(*(each[1] + each[tables] for each in taken), strict=True)
    )
    yield Row(f"First start of {tables} tables", many, "s", {"one table": one}, at_most=20)
    yield Row("Second start, which compiles nothing", many_again, "s", {"one table": one_again}, at_most=20)
    yield Row("All its processes", size, "MB", under=1300)
