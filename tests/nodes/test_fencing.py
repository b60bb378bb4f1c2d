"""A stream and the writers of a node's copies. This process plays each copy in turn."""

import pytest

import tickplant
from tests.helpers import kill_and_await_successor, wait_for
from tickplant.transport.producer import write_as


@pytest.fixture(autouse=True)
def _as_no_node():
    yield
    write_as(None)


def opened(plant, node, generation, producer=None):
    write_as([node, generation])
    return plant.writer("Log", producer=producer)


def store(writer, text, **options):
    writer.write([(text,)], **options)
    writer.flush()


def test_a_later_generation_fences_every_writer_of_the_earlier_for_good(plant):
    plant.create_stream("Log", "text string", retain_bytes=64 << 10)
    named, anonymous, other = opened(plant, "b", 0, "feed"), opened(plant, "b", 0), opened(plant, "c", 0)
    store(named, "old", cursor=b"1")
    new = opened(plant, "b", 3, "feed")
    assert new.cursor == b"1"
    for old in (named, anonymous):
        with pytest.raises(tickplant.FencedError):
            store(old, "too late")
    store(other, "another node")
    assert [row["text"] for row in plant.read("Log").to_dicts()] == ["old", "another node"]

    for _ in range(100):
        store(new, "x" * 2000)
    wait_for(lambda: len(plant.read("Log")) < 100)
    kill_and_await_successor(plant, "stream/Log")
    for producer in ("feed", "unheard of", None):
        with pytest.raises(tickplant.FencedError, match="a later copy of the node b"):
            opened(plant, "b", 2, producer)
    write_as(["b", 3])
    store(new, "still the writer")
    assert plant.read("Log").to_dicts()[-1] == {"text": "still the writer"}
