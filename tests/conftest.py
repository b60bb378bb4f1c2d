import signal
from contextlib import suppress

import hypothesis
import pytest

import tickplant

hypothesis.settings.register_profile("quick", deadline=None, derandomize=True, database=None)
hypothesis.settings.register_profile("thorough", deadline=None, max_examples=5000)
hypothesis.settings.load_profile("quick")
# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """A build takes minutes, which at the end the other workers would spend idle."""
    items.sort(key=lambda item: item.get_closest_marker("install") is None)


@pytest.fixture(scope="module")
def _module_plant(tmp_path_factory):
    with tickplant.start(data=tmp_path_factory.mktemp("data")) as plant:
        yield plant


@pytest.fixture
def plant(_module_plant):
    """An empty node. Starting one takes half a second, so a module's tests take turns with one."""
    yield _module_plant
    while rows := _module_plant.status():
        with suppress(tickplant.NotFoundError):  # A query's process ends by itself.
            _module_plant.drop(rows[-1]["name"])
