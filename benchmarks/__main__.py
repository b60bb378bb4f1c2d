"""Runs each benchmark beside its peers, checks every side's answers, and keeps the rows in build/bench.json."""

import argparse
import io
import multiprocessing
import sys
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

from benchmarks import deephaven_peer, results

# Each is a module whose `run(rounds, share)` yields rows. `share` is how much of its full size to run.
BESIDE_DEEPHAVEN = ["live-queries", "by-value", "many-keys"]
BENCHMARKS = [
    *BESIDE_DEEPHAVEN,
    "worst-case",
    "encrypted",
    "log",
    "actors",
    "scaling",
    "projects",
    "gateway",
    "load",
    "websocket",
    "fix",
    "page",
    "replication",
    "replay",
    "spool",
    "long-run",
]
_BRIEF_SHARE = 0.01
# About half of a brief run. Replication weighs, and replay pins, all of their process's children.
_RUN_ASIDE = {"page", "replication", "replay", "spool", "long-run"}


def run(name: str, rounds: int, share: float) -> results.Run:
    print(f"{name}:", flush=True)
    outcome, started = results.Run(rounds, results.machine()), time.monotonic()
    try:
        for row in import_module(f"benchmarks.{name.replace('-', '_')}").run(rounds, share):
            outcome.rows.append(row)
            print(f"  {row}", flush=True)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        outcome.failure = f"{type(error).__name__}: {error}".splitlines()[0]
    outcome.seconds = time.monotonic() - started
    print(f"  {'FAILED after' if outcome.failure else 'Took'} {outcome.seconds:.1f} s.\n", flush=True)
    return outcome


def in_turn(names: list[str], rounds: int, share: float) -> Iterator[tuple[str, results.Run]]:
    try:
        for name in names:
            if name not in BESIDE_DEEPHAVEN:
                deephaven_peer.stop()
            yield name, run(name, rounds, share)
    finally:
        deephaven_peer.stop()


def briefly(names: list[str]) -> Iterator[tuple[str, results.Run]]:
    """Two at a time, since the figures mean nothing."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as other:
        aside = {name: other.submit(_run_silently, name) for name in names if name in _RUN_ASIDE}
        yield from in_turn([name for name in names if name not in aside], 1, _BRIEF_SHARE)
        for name, future in aside.items():
            outcome, printed = future.result()
            print(printed, end="", flush=True)
            yield name, outcome


def _run_silently(name: str) -> tuple[results.Run, str]:
    with redirect_stdout(io.StringIO()) as printed:
        return run(name, 1, _BRIEF_SHARE), printed.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=BENCHMARKS)
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="each figure is the median of N (3)")
    parser.add_argument("--brief", action="store_true", help="only to see that they work; the figures mean nothing")
    parser.add_argument("--report", action="store_true", help="run nothing; print the kept rows and draw their chart")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds is 1 or more")
    # A brief run's figures must not replace real ones.
    kept = Path("build/bench-brief.json" if options.brief else "build/bench.json")
    if options.report:
        from benchmarks import report

        report.write(kept, BENCHMARKS, Path("build" if options.brief else "docs", "performance.svg"))
        return
    names, failed = [each for each in BENCHMARKS if each in (options.only or BENCHMARKS)], []
    for name, outcome in briefly(names) if options.brief else in_turn(names, options.rounds, 1.0):
        results.keep(kept, name, outcome)
        failed += [name] if outcome.failure else []
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}. The others' rows are in {kept}.")


if __name__ == "__main__":
    main()
