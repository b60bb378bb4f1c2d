import itertools
import re

import pytest

import tickplant


@pytest.fixture(scope="module")
def _node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "tickplant.conf").write_text("")
    with tickplant.start(folder, log_level="off") as plant:
        yield plant, folder / "tickplant.conf", itertools.count()


@pytest.fixture
def run(_node):
    """Runs one adapter, in place of the last. Gives the node, and the adapter's name, which NAME stands for."""
    plant, conf, numbers = _node

    def run(block, more=""):
        name = f"a{next(numbers)}"
        before = conf.read_text()
        conf.write_text(f"adapters.NAME {{ reconnect-interval = 20ms\n{block} }}\n{more}".replace("NAME", name))
        plant.reload(discard=re.findall(r"streams\.(\w+)", before))
        return plant, name

    return run
