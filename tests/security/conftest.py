import pytest

from tests.helpers import running_node
from tests.security.site import Site


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """One node with keys and users."""
    site = Site(tmp_path_factory.mktemp("site"))
    with running_node(site.folder / "data", 0, str(site.folder), "--log-level", "debug", stderr=site.log) as node:
        site.url = node.url
        with site.connect("plant") as site.owner:
            site.owner.publish("Quotes", [("A", 1.0)])
            site.owner.publish("Secrets", [("A", 2.0)])
            yield site
