from contextlib import suppress

import pytest

import tickplant


def clear(plant):
    """The system's tables stay, since starting them again would take most of a test's time."""
    while names := [row["name"] for row in plant.status() if not row["name"].startswith(("stream/LV", "table/LV"))]:
        with suppress(tickplant.NotFoundError):  # A query's process ends by itself.
            plant.drop(max(reversed(names), key=lambda name: name.startswith("alert/")))


@pytest.fixture
def plant(_module_plant):
    _module_plant.create_table("Q", "symbol string, price double", key="symbol")
    yield _module_plant
    clear(_module_plant)
