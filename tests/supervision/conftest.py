import pytest


@pytest.fixture
def journal(tmp_path):
    """Call it for the lines that probes have written to its `path`."""

    def read():
        return read.path.read_text().splitlines()

    read.path = tmp_path / "journal"
    read.path.touch()
    return read
