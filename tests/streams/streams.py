"""What the tests of streams have in common."""

import resource
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.helpers import wait_for_state


def numbered(*bounds):
    return {"n": range(*bounds)}


def numbers(result):
    return [row["n"] for row in result]


def take(follow, count):
    found = []
    while len(found) < count:
        batch = follow.next(timeout=30)
        assert batch is not None, f"only {len(found)} of {count} rows came"
        found += numbers(batch)
    return found


def process_of(plant, name):
    return psutil.Process(wait_for_state(plant, name, "running")["pid"])


def folder_of(plant, stream):
    files = process_of(plant, f"stream/{stream}").open_files()
    return next(Path(each.path).parent for each in files if f"/streams/{stream}-" in each.path)


def newest_segment(folder):
    return max(folder.glob("*.log"))


@contextmanager
def stopped(plant, name):
    plant.stop_actor(name)
    yield
    plant.start_actor(name)


@contextmanager
def suspended(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


@contextmanager
def no_room_beyond(plant, stream, size):
    """A limit on the size of its files gives the stream the short writes and the refusals of a full disk."""
    process = process_of(plant, f"stream/{stream}")
    if not hasattr(process, "rlimit"):
        pytest.skip("needs prlimit")
    limits = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        process.rlimit(resource.RLIMIT_FSIZE, limits)
