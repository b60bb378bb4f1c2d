"""One target under libFuzzer: `python -m tests.fuzz.guided TARGET FOLDER SECONDS`. `make fuzz` runs this.

An exception is noted once for each place that raises it, and the run goes on. A bad access or a hang ends it.
"""

import logging
import os
import random
import sys
import tempfile
import traceback
from pathlib import Path

import atheris
import msgpack

with atheris.instrument_imports(include=["tickplant"], enable_loader_override=False):
    import tickplant.query.parser  # noqa: F401 - it is otherwise imported when first needed
    from tests.fuzz.mutating import mutated
    from tests.fuzz.targets import TARGETS

_HANG_SECONDS = 20
_MOST_BYTES = 16_384


def main(name, folder, seconds):
    target, corpus, places = TARGETS[name], Path(folder, "corpus"), set()
    words, seeds = target.words(), list(target.seeds())
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(msgpack.packb(seed))
    scratch = Path(tempfile.gettempdir(), name)

    def mutate(data, most_bytes, seed):
        case = msgpack.unpackb(data) if len(data) > 1 else seeds[0]
        case = mutated(case, random.Random(seed), words, lambda part: atheris.Mutate(part, len(part) + 16))
        return packed if len(packed := msgpack.packb(case)) <= most_bytes else data

    def run(data):
        try:
            target.run(*(msgpack.unpackb(data) if len(data) > 1 else seeds[0]), scratch)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            if (place := (type(error), frames[-1].filename, frames[-1].lineno)) not in places:
                places.add(place)
                Path(folder, f"raised-{len(places)}").write_bytes(data)
                Path(folder, f"raised-{len(places)}.txt").write_text(traceback.format_exc())

    logging.disable(logging.WARNING)
    os.fsync = os.fdatasync = lambda descriptor: None
    options = (
        f"max_total_time={seconds} timeout={_HANG_SECONDS} max_len={_MOST_BYTES} rss_limit_mb=4096 print_final_stats=1"
    )
    arguments = [name, str(corpus), f"-artifact_prefix={folder}/", *(f"-{each}" for each in options.split())]
    atheris.Setup(arguments, run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
