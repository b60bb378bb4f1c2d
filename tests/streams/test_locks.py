import signal
import subprocess

import pytest

import tickplant
from tests.helpers import COMMAND, cli, kill_and_await_successor, wait_for
from tests.streams.streams import numbers
from tickplant.tuples.errors import LockedError


@pytest.fixture
def other(plant):
    plant.create_stream("Ticks", "n long")
    with tickplant.connect(plant.url) as other:
        yield other


@pytest.fixture
def holder(plant, other):
    with subprocess.Popen([*COMMAND, "lock", "Ticks", "--url", plant.url], stderr=subprocess.PIPE, text=True) as holder:
        try:
            assert "holding" in holder.stderr.readline()
            yield holder
        finally:
            holder.kill()


def test_only_the_holder_writes_truncates_or_alters(plant, other):
    early = other.writer("Ticks")
    with plant.lock("Ticks") as lock:
        plant.publish("Ticks", [(1,)])
        plant.alter_stream("Ticks", add=["venue string"])
        for refused in (
            lambda: other.publish("Ticks", [{"n": 2}]),
            lambda: (early.write([(3,)]), early.flush()),
            lambda: other.writer("Ticks", producer="feed"),
            lambda: other.truncate("Ticks", 0),
            lambda: other.alter_stream("Ticks", add=["size long"]),
            lambda: other.lock("Ticks"),
        ):
            with pytest.raises(LockedError, match=r":\d+ holds the stream's write lock"):
                refused()
        assert lock.is_held
        late = plant.writer("Ticks")
    other.publish("Ticks", [{"n": 4}])
    plant.publish("Ticks", [{"n": 5}])
    with pytest.raises(tickplant.FencedError, match="released"), late:
        late.write([{"n": 6}])
    assert numbers(plant.read("Ticks")) == [1, 4, 5]


def test_a_holder_writes_under_any_name_of_the_stream(plant, other):
    plant.create_table("Last", stream="Ticks", key="n")
    for locked in ("Ticks", "Last"):
        with plant.lock(locked):
            plant.publish("Ticks", [(1,)])
            plant.publish("Last", [(2,)])
            with pytest.raises(LockedError):
                other.publish("Last", [(3,)])
    assert numbers(plant.read("Ticks")) == [1, 2, 1, 2]


def test_a_lock_outlasts_its_stream_and_ends_with_its_plant(plant, other):
    lock = other.lock("Ticks")
    kill_and_await_successor(plant, "stream/Ticks")
    with pytest.raises(LockedError):
        plant.publish("Ticks", [(1,)])
    other.publish("Ticks", [(2,)])
    other.close()
    assert not lock.is_held
    plant.publish("Ticks", [(3,)])
    assert numbers(plant.read("Ticks")) == [2, 3]


def test_a_lock_ends_when_its_holder_dies(plant, holder):
    with pytest.raises(LockedError, match=f":{holder.pid} holds"):
        plant.publish("Ticks", [(1,)])
    holder.kill()
    with plant.lock("Ticks", wait=30):
        plant.publish("Ticks", [(2,)])
    assert numbers(plant.read("Ticks")) == [2]


@pytest.mark.slow
def test_a_frozen_holder_loses_its_lock_for_good(plant, holder):
    holder.send_signal(signal.SIGSTOP)
    plant.lock("Ticks", wait=30).close()
    holder.send_signal(signal.SIGCONT)
    wait_for(lambda: holder.poll() is not None)
    assert holder.returncode == 1 and "lapsed" in holder.stderr.read()


def test_mistakes(plant, other):
    with pytest.raises(tickplant.NotFoundError, match="did you mean 'Ticks'"):
        plant.lock("Tick")
    with pytest.raises(tickplant.WriteError, match="tickplant's own"):
        plant.writer("Ticks", producer=":lock")
    with pytest.raises(tickplant.DefinitionError, match="not an ISO 8601 time"):
        plant.truncate("Ticks", "noon")
    assert "not a replica" in cli("promote", "Ticks", url=plant.url).stderr
