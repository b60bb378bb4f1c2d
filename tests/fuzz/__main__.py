"""`make fuzz`: builds the package under AddressSanitizer in build/fuzz/, and runs each target in turn.

A finding is left in build/fuzz/TARGET/, and `--replay FILE` runs it again. The corpus there grows from run to run.
"""

import argparse
import os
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


def build():
    if not shutil.which("clang"):
        sys.exit("fuzzing needs clang and its sanitizers, as from: apt-get install clang libclang-rt-dev")
    flags = "-O1 -g1 -fsanitize=address,fuzzer-no-link"
    environment = os.environ | {"CC": "clang", "LDSHARED": "clang -shared", "TICKPLANT_CFLAGS": flags}
    command = [sys.executable, "setup.py", "-q", "build", "--build-base", FOLDER, "--build-lib", FOLDER / "lib"]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)


def sanitized(*arguments):
    # libFuzzer looks for our mutator as it is loaded, and would otherwise silently use its own.
    preloaded = [Path(atheris.path(), "asan_with_fuzzer.so"), *Path(atheris.__file__).parent.glob("custom_mutator*.so")]
    environment = os.environ | {
        "LD_PRELOAD": ":".join(map(str, preloaded)),
        # Python frees little at its exit, and its own allocator would hide an overrun of a small object.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0:quarantine_size_mb=64",
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(FOLDER / "lib"),
    }
    with tempfile.TemporaryDirectory() as scratch:
        return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment | {"TMPDIR": scratch})


def main():
    parser = argparse.ArgumentParser(prog="make fuzz ARGS=...")
    parser.add_argument("targets", nargs="*", help=f"of: {' '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one finding, without the sanitizer")
    parser.add_argument("--as-built", action="store_true", help="use the last build, whatever has changed since")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}")
    if options.replay:
        print(case := msgpack.unpackb(options.replay.read_bytes()))
        with tempfile.TemporaryDirectory() as scratch:
            return TARGETS[options.replay.parent.name].run(*case, Path(scratch, "log"))
    if not options.as_built:
        build()
    return sys.exit(
        sanitized("-m", "tests.fuzz.guided", FOLDER, str(options.seconds), *(options.targets or TARGETS)).returncode
    )


main()
