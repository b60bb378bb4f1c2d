"""A little of each target, seeded and with no sanitizer. `make fuzz` goes much further."""

import random

import pytest

from tests.fuzz.mutating import mutated
from tests.fuzz.targets import TARGETS
from tests.storage.conftest import synced  # noqa: F401

# For the quick ones, many more.
_CASES = {"batches": 3000, "runs": 3000, "symbols": 2000, "fix": 1000, "lines": 1000}


@pytest.mark.parametrize("name", TARGETS)
def test_no_input_raises_anything_but_our_own_errors(name, tmp_path):
    target, chance = TARGETS[name], random.Random(0)
    seeds, words = list(target.seeds()), target.words()
    for case in [*seeds, *(mutated(chance.choice(seeds), chance, words) for _ in range(_CASES.get(name, 200)))]:
        try:
            target.run(*case, tmp_path / "log")
        except Exception as error:
            error.add_note(f"The case: {case!r}")
            raise
