"""The client for asyncio programs."""

import asyncio
import functools
import inspect
import os
import socket
import subprocess
import sys
import threading

import pykka
import pytest

import tickplant
from tests.helpers import ROOT, kill_and_await_successor, wait_for
from tests.supervision.cast import Probe, RefusedError
from tickplant.transport.reactor import Reactor


def in_a_loop(test):
    """Runs the test with `aplant`, and with `plant` to act on the node from outside."""

    async def run(plant, fixtures):
        plant.create_table("Quotes", "symbol string, bid long", "symbol")
        async with await tickplant.connect_async(plant.url, timeout=60) as aplant:
            await test(aplant, plant, **fixtures)

    @functools.wraps(test)
    def wrapper(plant, **fixtures):
        asyncio.run(run(plant, fixtures))

    wrapper.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[1:])
    return wrapper


async def started(*coroutines):
    """Tasks that have had their chance to run. If one blocked the loop, this would not return."""
    tasks = [asyncio.ensure_future(each) for each in coroutines]
    for _ in range(10):
        await asyncio.sleep(0)
    return tasks


def bids(rows):
    return [row["bid"] for row in rows]


@in_a_loop
async def test_it_publishes_deletes_queries_and_reads(aplant, plant):
    await aplant.publish("Quotes", [("A", 1), ("B", 2), ("C", 3)])
    await aplant.delete(name="Quotes", keys=[{"symbol": "B"}])
    assert bids(await aplant.query("SELECT * FROM Quotes WHERE bid > $least", params={"least": 1})) == [3]
    assert len(await aplant.read("Quotes", start=1)) == 3
    with pytest.raises(tickplant.RowError, match="row 0, field 'bid'"):
        await aplant.publish("Quotes", [("A", "high")])
    with pytest.raises(tickplant.NotFoundError):
        await aplant.follow("Absent")


@in_a_loop
async def test_it_administers(aplant, plant):
    await aplant.create_stream("Trades", "n long", fsync=False)
    assert (await aplant.describe("Trades"))["fsync"] is False
    await aplant.drop("Quotes")
    assert [row["name"] for row in await aplant.status()] == ["stream/Trades"]


@pytest.mark.parametrize("name", ["Plant", "Writer", "Live", "Follow", "ReplaySession", "Lock"])
def test_it_has_every_method_of_the_blocking_client(name):
    def public(kind):
        return {each for each in dir(kind) if not each.startswith("_")}

    assert public(getattr(tickplant, name)) == public(getattr(tickplant, f"Async{name}"))


@in_a_loop
async def test_catching_up_loses_no_change_when_it_is_cancelled(aplant, plant):
    async with await aplant.live("SELECT * FROM Quotes") as live:
        await aplant.stop_actor("table/Quotes")
        await aplant.publish("Quotes", [("A", 1)])
        [cancelled] = await started(live.catch_up())
        cancelled.cancel()
        await aplant.start_actor("table/Quotes")
        snapshot, *later = await live.catch_up()
        assert len(snapshot.added) == 0 and [bid for each in later for bid in bids(each.added)] == [1]
        assert bids(live.to_dicts()) == [1]


@in_a_loop
async def test_a_writer_stores_in_order_and_keeps_its_cursor(aplant, plant):
    async with await aplant.writer("Quotes", producer="feed") as writer:
        await asyncio.gather(*(writer.write([("A", bid)], cursor=b"%d" % bid) for bid in range(200)))
        await writer.flush()
        assert (writer.rows_stored, writer.cursor) == (200, b"199")
        await writer.delete([{"symbol": "A"}])
    assert bids(plant.read("Quotes").to_dicts()[:-1]) == list(range(200))
    assert len(plant.query("SELECT * FROM Quotes")) == 0


@in_a_loop
async def test_publishes_that_begin_in_order_are_stored_in_order(aplant, plant):
    await asyncio.gather(*(aplant.publish("Quotes", [("A", bid)]) for bid in range(100)))
    assert bids(plant.read("Quotes")) == list(range(100))


@in_a_loop
async def test_live_and_follow_carry_on_through_restarts(aplant, plant):
    async with await aplant.live("SELECT * FROM Quotes") as live, await aplant.follow("Quotes") as follow:
        assert len((await live.next()).added) == 0
        assert await live.next(timeout=0) is await follow.next(timeout=0.01) is None
        for bid, victim in enumerate(["table/Quotes", "stream/Quotes"]):
            waiting = await started(anext(live), anext(follow))
            await asyncio.to_thread(kill_and_await_successor, plant, victim)
            await aplant.publish("Quotes", [("A", bid)])
            change, batch = await asyncio.gather(*waiting)
            assert bids([*change.added, *change.updated]) == bids(batch) == bids(live.to_dicts()) == [bid]
        assert follow.position == batch.position


@in_a_loop
async def test_a_waiting_subscription_is_woken_by_its_socket(aplant, plant, monkeypatch):
    prepare = Reactor.prepare_to_wait

    def without_timers(reactor):
        descriptors, seconds = prepare(reactor)
        return descriptors, 600 if descriptors else seconds

    monkeypatch.setattr(Reactor, "prepare_to_wait", without_timers)
    async with await aplant.follow("Quotes") as follow:
        for bid in range(50):
            [waiting] = await started(follow.next())
            await aplant.publish("Quotes", [("A", bid)])
            assert bids(await waiting) == [bid]


@in_a_loop
async def test_the_loop_and_other_calls_go_on_while_calls_wait_for_a_stopped_actor(aplant, plant):
    plant.create_table("Other", "n long")
    writer = await aplant.writer("Quotes")
    plant.stop_actor("table/Quotes")
    plant.stop_actor("stream/Quotes")
    await writer.write([("W", 1)])
    stuck = await started(
        writer.flush(),
        aplant.live("SELECT * FROM Quotes"),
        aplant.follow("Quotes"),
        aplant.read("Quotes"),
        *(aplant.publish("Quotes", [("A", bid)]) for bid in range(100)),
        *(aplant.query("SELECT * FROM Quotes") for _ in range(100)),
    )
    await aplant.publish("Other", [(1,)])
    assert len(await aplant.query("SELECT * FROM Other")) == 1
    assert not any(task.done() for task in stuck)
    assert threading.active_count() < 30
    await aplant.start_actor("stream/Quotes")
    await aplant.start_actor("table/Quotes")
    await asyncio.gather(*stuck)
    assert len(await aplant.read("Quotes")) == 101


@in_a_loop
async def test_many_waiting_subscriptions_take_no_threads(aplant, plant):
    lives = [await aplant.live("SELECT * FROM Quotes WHERE bid = $n", {"n": n}) for n in range(100)]
    await asyncio.gather(*(live.next() for live in lives))
    waiting = await started(*(live.next() for live in lives))
    assert threading.active_count() < 10
    await aplant.publish("Quotes", [(str(n), n) for n in range(100)])
    assert [bids(change.added) for change in await asyncio.gather(*waiting)] == [[n] for n in range(100)]


@in_a_loop
async def test_a_next_that_is_cancelled_at_any_step_loses_nothing(aplant, plant):
    async with await aplant.follow("Quotes") as follow, await aplant.live("SELECT * FROM Quotes") as live:
        publishing = asyncio.gather(*(aplant.publish("Quotes", [(str(bid), bid)]) for bid in range(200)))
        followed, added, attempt, cancelled = [], [], 0, 0
        while len(followed) < 200 or len(added) < 200:
            tasks = [asyncio.create_task(each.next()) for each in (follow, live)]
            for _ in range((attempt := attempt + 1) % 7):
                await asyncio.sleep(0)
            cancelled += sum(task.cancel() for task in tasks)
            batch, change = await asyncio.gather(*tasks, return_exceptions=True)
            followed += [] if tasks[0].cancelled() else bids(batch)
            added += [] if tasks[1].cancelled() else bids(change.added)
            assert len(live.result()) == len(added)
        await publishing
    assert cancelled and followed == sorted(added) == list(range(200))


@in_a_loop
async def test_a_cancelled_publish_is_not_overtaken_and_one_that_had_not_begun_is_not_stored(aplant, plant):
    plant.stop_actor("stream/Quotes")
    begun, queued, last = await started(*(aplant.publish("Quotes", [("A", bid)]) for bid in (1, 2, 3)))
    begun.cancel()
    queued.cancel()
    await aplant.start_actor("stream/Quotes")
    await last
    assert bids(plant.read("Quotes")) == [1, 3]


@in_a_loop
async def test_what_a_cancelled_call_opens_is_closed_and_what_it_raises_is_logged(aplant, plant, caplog, monkeypatch):
    closed, close = [], tickplant.Live.close
    monkeypatch.setattr(tickplant.Live, "close", lambda live: closed.append(close(live)))
    plant.stop_actor("table/Quotes")
    for task in await started(aplant.live("SELECT * FROM Quotes"), aplant.query("SELECT absent FROM Quotes")):
        task.cancel()
    await aplant.start_actor("table/Quotes")
    await asyncio.to_thread(wait_for, lambda: closed and "failed after it was cancelled" in caplog.text)
    assert "absent" in caplog.text


@in_a_loop
async def test_closing_ends_iteration_flushes_writers_and_refuses_later_calls(aplant, plant):
    async def drain(subscription):
        return [each async for each in subscription]

    plant.create_stream("Trades", "n long")
    live, follow = await aplant.live("SELECT * FROM Quotes"), await aplant.follow("Quotes")
    writer = await aplant.writer("Trades")
    draining = await started(drain(live), drain(follow))
    await live.close()
    assert len(await draining[0]) == 1
    await writer.write([(1,)])
    await aplant.close()
    assert await draining[1] == []
    assert writer.rows_stored == 1
    for call in (aplant.status, live.next):
        with pytest.raises(tickplant.UnavailableError, match="closed"):
            await call()


@in_a_loop
async def test_dropping_the_table_ends_a_live_query_with_an_error(aplant, plant):
    live = await aplant.live("SELECT * FROM Quotes")
    await aplant.drop("Quotes")
    with pytest.raises(tickplant.NotFoundError):
        async for _ in live:
            pass


@in_a_loop
async def test_an_actors_futures_are_awaited_without_blocking(aplant, plant, tmp_path):
    plant.spawn(Probe, "probe")
    ref = await aplant.lookup("probe")
    proxy = ref.proxy()
    assert await proxy.pid() != os.getpid()
    waiting = await started(proxy.work_until(str(tmp_path / "go")), ref.ask(1, block=False).map(str))
    assert not any(task.done() for task in waiting)
    (tmp_path / "go").touch()
    assert await asyncio.gather(*waiting) == [None, "1"]
    with pytest.raises(RefusedError):
        await proxy.refuse(1)
    assert await ref.stop(block=False) is True
    with pytest.raises(pykka.ActorDeadError):
        await ref.ask(1, block=False)


def test_with_no_node_it_says_so():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(tickplant.UnavailableError, match="no node answers"):
            asyncio.run(tickplant.connect_async(f"tcp://127.0.0.1:{deaf.getsockname()[1]}", timeout=0.1))


def test_asyncio_is_loaded_only_for_those_who_ask():
    program = """
import sys, tickplant
print("asyncio" in sys.modules, hasattr(tickplant, "absent"))
from tickplant import *
print("asyncio" in sys.modules, connect_async.__name__)
"""
    printed = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True).stdout
    assert printed == "False False\nTrue connect_async\n"


def test_the_example_runs():
    printed = subprocess.check_output([sys.executable, ROOT / "examples" / "asyncio_quotes.py"], text=True)
    assert printed.splitlines()[-1] == "[{'symbol': 'EURUSD', 'bid': 102.0, 'venues': 3}]"
