"""Targets under libFuzzer: `python -m tests.fuzz.guided FOLDER SECONDS TARGET...`. `make fuzz` runs this.

An exception is noted once for each place that raises it, and the run goes on. A bad access or a hang ends the run.
"""

import logging
import os
import random
import re
import sys
import tempfile
import traceback
from pathlib import Path

import atheris
import msgpack

_GUIDING = "tuples storage query transport client.track actors.stream.sources actors.fix actors.fx"

with atheris.instrument_imports(include=[f"tickplant.{each}" for each in _GUIDING.split()]):
    import tickplant.query.parser  # noqa: F401 - it is otherwise imported when first needed
    from tests.fuzz.mutating import mutated
    from tests.fuzz.targets import TARGETS

_OPTIONS = "-timeout=60 -max_len=16384 -rss_limit_mb=4096 -print_final_stats=1 -print_funcs=0"
_FINDINGS = ("raised-*", "crash-*", "timeout-*", "oom-*")


def fuzz(name, folder, seconds):
    """It ends the process."""
    target, corpus, places = TARGETS[name], folder / "corpus", set()
    words, seeds, scratch = target.words(), list(target.seeds()), Path(tempfile.gettempdir(), name)
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(msgpack.packb(seed))

    def case_of(data):
        return msgpack.unpackb(data) if len(data) > 1 else seeds[0]

    def mutate(data, most_bytes, seed):
        case = mutated(case_of(data), random.Random(seed), words, lambda part: atheris.Mutate(part, len(part) + 16))
        return packed if len(packed := msgpack.packb(case)) <= most_bytes else data

    def run(data):
        try:
            target.run(*case_of(data), scratch)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            if (place := (type(error), frames[-1].filename, frames[-1].lineno)) not in places:
                places.add(place)
                (folder / f"raised-{len(places)}").write_bytes(data)
                (folder / f"raised-{len(places)}.txt").write_text(traceback.format_exc())

    arguments = [name, str(corpus), f"-artifact_prefix={folder}/", f"-max_total_time={seconds}", *_OPTIONS.split()]
    atheris.Setup(arguments, run, custom_mutator=mutate)
    atheris.Fuzz()


def fuzz_in_child(name, folder, seconds):
    """Says whether it found nothing. A fork spares each target the imports, which are slow under the sanitizer."""
    folder.mkdir(exist_ok=True)
    for old in [path for pattern in _FINDINGS for path in folder.glob(pattern)]:
        old.unlink()
    with (folder / "log").open("w") as log:
        if not (child := os.fork()):
            os.dup2(log.fileno(), sys.stderr.fileno())
            fuzz(name, folder, seconds)
            sys.exit()
    _, status = os.waitpid(child, 0)
    text = (folder / "log").read_text(errors="replace")
    [tried], [edges] = (
        re.findall(pattern, text)[-1:] or ["?"] for pattern in (r"executed_units: (\d+)", r"cov: (\d+)")
    )
    found = [path.name for pattern in _FINDINGS for path in sorted(folder.glob(pattern)) if not path.suffix]
    outcome = f"see {' '.join(['log', *found])} in {folder}" if found or status else "nothing found"
    print(f"{name:8} {tried:>9} inputs {edges:>6} edges  {outcome}", flush=True)
    return not (found or status)


if __name__ == "__main__":
    folder, seconds, *names = sys.argv[1:]
    # The symbolizer, which the sanitizer starts, cannot load what this process needed.
    os.environ.pop("LD_PRELOAD", None)
    logging.disable(logging.WARNING)
    os.fsync = os.fdatasync = lambda descriptor: None
    sys.exit(sum(not fuzz_in_child(name, Path(folder, name), seconds) for name in names))
