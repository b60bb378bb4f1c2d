"""A vendor refreshes all its history, and twenty subscribers get their parts of it, by patterns and without."""

import random
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa

import tickplant
from benchmarks import end_to_end
from benchmarks.results import Row

RELATIONS, COLUMNS, DAYS = 50_000, ["Close", "Volume"], 50
SUBSCRIBERS, NAMES, PATTERNS = 20, 10_000, 50
CONTRACTS_PER_ROOT = 20
LOW, HIGH = 3, 20
TODAY = date(2024, 3, 28)
TARGET_RATIO, TARGET_MEGABYTES = 1.5, 500

_FIELDS = ["relation string", "column string", "date timestamp", "value decimal(4)"]


def run(rounds: int, share: float) -> Iterator[Row]:
    roots = max(int(RELATIONS * share) // CONTRACTS_PER_ROOT, 2)
    paths = [f"TopRelation:Futures:R{root}:R{root}_{at}" for root in range(roots) for at in range(CONTRACTS_PER_ROOT)]
    seconds: dict[str, list[float]] = {"patterns": [], "names": []}
    megabytes, outputs = 0.0, []
    with end_to_end.node() as plant, tempfile.TemporaryDirectory(dir="build") as name:
        folder = Path(name)
        wanted = _write_configs(folder, paths, share)
        _refresh(plant, paths)
        for kind in [*seconds] * rounds:
            start = time.perf_counter()
            settings = {"config": folder / kind, "spool": folder / "out", "today": TODAY, "settle": 0}
            # The schedule leaves the work to the call that is timed.
            plant.create_spool("Out", source="Facts", cron="0 0 29 2 *", **settings)
            plant.run_spool("Out")
            seconds[kind].append(time.perf_counter() - start)
            megabytes = max(megabytes, *(_peak_megabytes(row["pid"]) for row in plant.status() if row["pid"]))
            plant.drop("spool/Out")
            outputs.append(_check(folder / "out", wanted) if not outputs else _checksums(folder / "out"))
            shutil.rmtree(folder / "out")
    if any(each != outputs[0] for each in outputs):
        raise AssertionError("the patterns and the names gave different files")
    with_patterns, without = map(median, seconds.values())
    facts, lines = (relations * len(COLUMNS) * DAYS for relations in (len(paths), sum(wanted.values())))
    measure = f"A refresh of {facts:,} facts, as {lines:,} lines for {len(wanted)} subscribers, by patterns"
    yield Row(measure, with_patterns, "s", {"by names": without}, at_most=TARGET_RATIO)
    yield Row("The largest process at its peak, resident", megabytes, "MB", under=TARGET_MEGABYTES)


def _write_configs(folder: Path, paths: list[str], share: float) -> dict[str, int]:
    """One with patterns, and one that names what Python's own engine finds by them. Counts each one's relations."""
    pick, wanted = random.Random(7), {}
    by_root = [paths[at : at + CONTRACTS_PER_ROOT] for at in range(0, len(paths), CONTRACTS_PER_ROOT)]
    for subscriber in [f"s{each:02}" for each in range(SUBSCRIBERS if share >= 0.1 else 2)]:
        names = [path.rpartition(":")[2] for path in pick.sample(paths, max(int(NAMES * share), 1))]
        patterns, found = [], set()
        for at, root in enumerate(pick.sample(range(len(by_root)), max(int(PATTERNS * share), 2))):
            patterns.append(f"//TopRelation:Futures:R{root}:R{root}_.*" if at % 2 else f"/^R{root}_[0-9]{{1,2}}$")
            for path in by_root[root]:
                name = path.rpartition(":")[2]
                found |= {name} if re.search(patterns[-1].lstrip("/"), path if at % 2 else name) else set()
        wanted[subscriber] = len(found.union(names))
        for kind, lines in (("patterns", names + patterns), ("names", names + sorted(found))):
            (groups := folder / kind / subscriber / "groups").mkdir(parents=True)
            (groups / "ALL").write_text("".join(f"{each}, [[all]]\n" for each in lines))
            (groups.parent / "all.cfg").write_text(f"ALL, {LOW}, {HIGH}\n")
    return wanted


def _refresh(plant: tickplant.Plant, paths: list[str]) -> None:
    """A day at a time, which is the harder order: each page of facts has tens of thousands of relations."""
    plant.create_stream("Facts", _FIELDS, key=["relation", "column", "date"])
    size, prices = len(paths) * len(COLUMNS), np.random.default_rng(7)
    series = {"relation": pa.array(paths).take(np.arange(size) // len(COLUMNS)), "column": COLUMNS * len(paths)}
    with plant.writer("Facts") as writer:
        for age in reversed(range(DAYS)):
            day = np.full(size, np.datetime64(TODAY - timedelta(age), "ns"))
            writer.write(pa.table(series | {"date": day, "value": prices.integers(1, 10**7, size) / 10**4}))


def _check(spool: Path, wanted: dict[str, int]) -> dict[Path, str]:
    for subscriber, relations in wanted.items():
        for band, days in (("full", DAYS), ("high", HIGH + 1), ("low", LOW + 1)):
            text = b"".join(path.read_bytes() for path in (spool / subscriber / band).glob("*.csv"))
            ages = range(days) if band == "low" else ()
            counts = {text.count(f",{TODAY - timedelta(age):%m/%d/%Y},".encode()) for age in ages}
            if text.count(b"\n") != relations * len(COLUMNS) * days or counts - {relations * len(COLUMNS)}:
                raise AssertionError(f"{subscriber} has the wrong lines in its {band} band")
    return _checksums(spool)


def _checksums(spool: Path) -> dict[Path, str]:
    return {path: path.read_text() for path in spool.glob("*/*/*.sha256")}


def _peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
