from contextlib import suppress

import pytest

import tickplant


@pytest.fixture(scope="package")
def _sites(tmp_path_factory):
    with (
        tickplant.start(data=tmp_path_factory.mktemp("there")) as there,
        tickplant.start(data=tmp_path_factory.mktemp("here")) as here,
    ):
        yield there, here


@pytest.fixture
def sites(_sites):
    yield _sites
    for plant in reversed(_sites):
        # Replications go first, or they would create their targets again.
        while names := [row["name"] for row in plant.status() if ":" not in row["name"]]:
            with suppress(tickplant.NotFoundError):
                plant.drop(next((each for each in names if each.startswith("replication/")), names[-1]))


@pytest.fixture
def there(sites):
    """The source's site."""
    return sites[0]


@pytest.fixture
def here(sites):
    """The target's site, which runs the replications."""
    return sites[1]
