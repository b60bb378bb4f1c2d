import re

import tickplant
from tests.helpers import ROOT


def test_the_examples_of_the_manual_run_in_order(plant):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/streams.md").read_text(), re.DOTALL)
    names = {"tickplant": tickplant, "plant": plant}
    for example in examples:
        exec(example, names)
    assert len(plant.read("Trades")) == 71
