import os

import pytest


@pytest.fixture(autouse=True)
def synced(monkeypatch):
    """The size that each file had when it was last synced, by inode. Real syncs would only slow these tests."""
    sizes = {}

    def sync(descriptor):
        status = os.fstat(descriptor)
        sizes[status.st_ino] = status.st_size

    monkeypatch.setattr(os, "fsync", sync)
    monkeypatch.setattr(os, "fdatasync", sync, raising=False)
    monkeypatch.delattr("fcntl.F_FULLFSYNC", raising=False)
    return sizes
