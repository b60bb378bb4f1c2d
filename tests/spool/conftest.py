import itertools

import pytest

import tickplant
from tests.spool.rig import FIELDS, KEY, Rig

_numbers = itertools.count()


@pytest.fixture(scope="package")
def node(tmp_path_factory):
    with tickplant.start(data=tmp_path_factory.mktemp("data"), log_level="error") as plant:
        yield plant


@pytest.fixture
def bare(node, tmp_path):
    """A rig whose source, `.name`, is for the test to create."""
    rig = Rig(node, tmp_path, name := f"Facts{next(_numbers)}")
    rig.name, rig.publish = name, lambda *rows: node.publish(name, list(rows))
    yield rig
    for actor in reversed([row["name"] for row in node.status() if row["kind"] in ("stream", "table", "spool")]):
        node.drop(actor)


@pytest.fixture
def rig(bare):
    bare.plant.create_stream(bare.name, FIELDS, key=KEY, fsync=False)
    return bare
