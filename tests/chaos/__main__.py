"""`make chaos`. docs/faults.md describes it."""

import argparse
import logging
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.chaos import campaign
from tests.chaos.checker import check
from tests.chaos.faults import WEIGHTS
from tests.chaos.patches import WITHOUT

_EXAMPLES = 5

parser = argparse.ArgumentParser(prog="make chaos ARGS=", description="Runs a fault campaign, and checks its history.")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--faults", type=int, default=250)
parser.add_argument("--only", nargs="+", choices=WEIGHTS, default=list(WEIGHTS), metavar="KIND", help="of fault")
parser.add_argument("--without", choices=WITHOUT, help="takes a safeguard out, to see the checker fail")
parser.add_argument("--keep", action="store_true", help="keeps the logs and the history even if it passes")
options = parser.parse_args()
# Writers log their errors, which the history has too.
logging.disable()
signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its nodes are stopped.

folder = Path(tempfile.mkdtemp(prefix="chaos-")).resolve()
print(f"seed {options.seed}, in {folder}", flush=True)
history = campaign.run(folder, options.seed, options.faults, options.only, options.without)
history.save(folder / "history.jsonl")
kinds = Counter(each["kind"] for each in history.of("fault"))
print(f"{kinds.total()} faults in {history.now:.0f} s")
for kind in options.only:
    print(f"{kinds[kind]:8} {kind}")
print(f"{sum(each['end'] for each in history.of('stream', site='a')):8} rows stored")
for event in ("result", "message", "file", "fenced", "ended", "gave up", "failed"):
    print(f"{len(history.of(event)):8} {event!r} events")
breaches, shown = check(history), Counter()
for breach, detail in breaches:
    shown[breach] += 1
    if shown[breach] <= _EXAMPLES:
        print(f"{breach}: {detail}")
if breaches:
    sys.exit(f"FAILED: {dict(shown)}. The logs and the history are in {folder}")
print("every promise was kept")
if not options.keep:
    shutil.rmtree(folder)
