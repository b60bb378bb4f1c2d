from contextlib import suppress

import pytest

import tickplant
from tests.gateway.clients import client_of


@pytest.fixture(scope="package")
def _served():
    with tickplant.start(http_port=0) as plant:
        yield plant


@pytest.fixture
def plant(_served):
    """A node with nothing but a gateway."""
    yield _served
    for each in reversed([row["name"] for row in _served.status() if row["kind"] != "gateway"]):
        with suppress(tickplant.NotFoundError):
            _served.drop(each)


@pytest.fixture
def http(plant):
    with client_of(plant.http_url) as client:
        yield client
