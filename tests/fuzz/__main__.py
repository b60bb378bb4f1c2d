"""`make fuzz`: builds the package under AddressSanitizer in build/fuzz/, and runs each target in turn.

A finding is left in build/fuzz/TARGET/, and `--replay FILE` runs it again. The corpus there grows from run to run.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris
import msgpack

from tests.fuzz.targets import TARGETS
from tests.helpers import ROOT

FOLDER = ROOT / "build/fuzz"
_FINDINGS = ("raised-*", "crash-*", "timeout-*", "oom-*")


def build():
    if not shutil.which("clang"):
        sys.exit("fuzzing needs clang and its sanitizers, as from: apt-get install clang libclang-rt-dev")
    flags = "-O1 -g1 -fsanitize=address,fuzzer-no-link"
    environment = os.environ | {"CC": "clang", "LDSHARED": "clang -shared", "TICKPLANT_CFLAGS": flags}
    command = [sys.executable, "setup.py", "-q", "build", "--build-base", FOLDER, "--build-lib", FOLDER / "lib"]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)


def sanitized(*arguments, **options):
    environment = os.environ | {
        "LD_PRELOAD": str(Path(atheris.path(), "asan_with_fuzzer.so")),
        # Python frees little at its exit, and its own allocator would hide an overrun of a small object.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(FOLDER / "lib"),
    }
    with tempfile.TemporaryDirectory() as scratch:
        return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment | {"TMPDIR": scratch}, **options)


def fuzz(name, seconds):
    """Says whether it found nothing."""
    (folder := FOLDER / name).mkdir(exist_ok=True)
    for old in [path for pattern in _FINDINGS for path in folder.glob(pattern)]:
        old.unlink()
    with (folder / "log").open("w") as log:
        ended = sanitized("-m", "tests.fuzz.guided", name, folder, str(seconds), stdout=log, stderr=log).returncode
    text = (folder / "log").read_text(errors="replace")
    [tried, edges] = [re.findall(pattern, text)[-1:] or ["?"] for pattern in (r"executed_units: (\d+)", r"cov: (\d+)")]
    found = [path.name for pattern in _FINDINGS for path in sorted(folder.glob(pattern)) if not path.suffix]
    outcome = f"see {' '.join(['log', *found])} in {folder}" if found or ended else "nothing found"
    print(f"{name:8} {tried[0]:>9} inputs {edges[0]:>6} edges  {outcome}", flush=True)
    return not (found or ended)


def main():
    parser = argparse.ArgumentParser(prog="make fuzz ARGS=...")
    parser.add_argument("targets", nargs="*", help=f"of: {' '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one finding, without the sanitizer")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}")
    if options.replay:
        print(case := msgpack.unpackb(options.replay.read_bytes()))
        with tempfile.TemporaryDirectory() as scratch:
            return TARGETS[options.replay.parent.name].run(*case, Path(scratch, "log"))
    build()
    return sys.exit(sum(not fuzz(name, options.seconds) for name in options.targets or TARGETS))


main()
