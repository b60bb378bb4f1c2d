"""Deephaven in a process and an environment of its own. It is started and warmed once, for all who ask for it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks import results
from benchmarks.workload import STANDING_SYMBOLS, WIDE_SPREAD, W, Workload

_WARM_SECONDS = 20
# A batch size, how many updates, and W3's symbols or else W.
_WARMING = [(1, 2000, None), (100, 50_000, None), (10_000, 300_000, None), (1000, 200_000, STANDING_SYMBOLS)]
_running = ExitStack()


@dataclass(frozen=True)
class Outcome:
    rates: list[float]
    answers: list[pa.Table]
    heap_bytes: int | None


class Deephaven:
    def __init__(self, python: Path, java: Path) -> None:
        self._folder = Path(_running.enter_context(tempfile.TemporaryDirectory()))
        # -P keeps this folder's modules from standing in for Deephaven's own imports.
        command = [python, "-P", Path(__file__).with_name("deephaven_worker.py")]
        with (self._folder / "log").open("w") as log:
            self._worker = subprocess.Popen(
                command,
                cwd=self._folder,
                env={"JAVA_HOME": str(java.resolve().parents[1]), **os.environ},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        _running.enter_context(self._worker)
        _running.callback(self._worker.kill)
        results.versions["Deephaven"] = self._reply()

    def measure(
        self,
        workload: Workload,
        quotes: pa.Table,
        batch_size: int,
        *,
        symbols: list[str] | None = None,
        parts: int = 1,
        weighs: bool = False,
    ) -> Outcome:
        """W's three queries, or one for each of `symbols`."""
        # A new file, since the worker may still have the last one mapped.
        (path := self._folder / "quotes.arrow").unlink(missing_ok=True)
        quotes = quotes.drop_columns("k")
        with pa.ipc.new_file(path, quotes.schema) as file:
            file.write_table(quotes)
        request = {"keys": workload.keys, "size": batch_size, "parts": parts, "symbols": symbols, "weighs": weighs}
        print(json.dumps(request | {"spread": WIDE_SPREAD}), file=self._worker.stdin, flush=True)
        reply = self._reply()
        files = [self._folder / f"answer{number}.arrow" for number in range(reply["answers"])]
        answers = [pa.ipc.open_file(each.read_bytes()).read_all() for each in files]
        return Outcome(reply["rates"], answers, reply["bytes"])

    def warm(self) -> None:
        """Only time spent on updates counts, and not that of setting up."""
        seconds = 0.0
        while seconds < _WARM_SECONDS:
            for size, updates, symbols in _WARMING:
                seconds += updates / self.measure(W, W.quotes(updates), size, symbols=symbols).rates[0]

    def _reply(self) -> Any:
        if not (line := self._worker.stdout.readline()):
            log = (self._folder / "log").read_text()
            stop()
            raise RuntimeError(f"Deephaven stopped. The end of its log:\n{log[-4000:]}")
        return json.loads(line)


@cache
def shared(share: float) -> Deephaven | None:
    """None, with the reason printed, if it cannot run here."""
    python = Path(os.environ.get("DEEPHAVEN_VENV", Path(sys.prefix, "deephaven")), "bin/python").absolute()
    if not python.exists():
        print(f"Deephaven is left out: there is no {python}. `make bench` installs it, unless given --brief.")
        return None
    if (java := shutil.which("java")) is None:
        print("Deephaven is left out: it needs Java 17 or newer on the PATH, such as Debian's default-jdk-headless.")
        return None
    deephaven = Deephaven(python, Path(java))
    if share == 1:
        deephaven.warm()
    return deephaven


def stop() -> None:
    _running.close()
    shared.cache_clear()
