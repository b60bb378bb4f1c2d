"""Live queries as server-sent events."""

import asyncio
import random
from contextlib import ExitStack

import pytest

from tests.gateway.clients import watching, watching_through_a_small_window
from tests.helpers import wait_for
from tickplant.actors.gateway.hub import Hub
from tickplant.client.aio import connect_async
from tickplant.tuples.convert import to_dicts


def readers_of(plant, table):
    return len(plant.query("SELECT * FROM LVSessionQueries WHERE Actor = $t", {"t": f"table/{table}"}))


def test_events_say_which_row_they_mean_though_the_key_is_not_selected(plant, http):
    plant.create_table("Q", "symbol string, venue string, bid double", key="symbol, venue")
    plant.publish("Q", [("A", "x,y", 1.5), ("A,x", "y", 1.5)])
    with watching(http, "SELECT bid FROM Q WHERE bid < $b ORDER BY bid DESC", **{"$b": 9}) as live:
        order = [{"column": "bid", "descending": True}]
        assert live.next() == ("begin_snapshot", {"schema": {"bid": "double"}, "order": order})
        assert live.step() == {"position": plant.query("SELECT * FROM Q").position, "stale": False}
        assert len(live.rows) == 2
        for row, bids in [(("A", "x,y", 2.5), [1.5, 2.5]), (("A", "x,y", 9.5), [1.5]), (("B", "x", 3.5), [1.5, 3.5])]:
            plant.publish("Q", [row])
            assert live.step()["position"] == plant.query("SELECT * FROM Q").position
            assert sorted(each["bid"] for each in live.rows.values()) == bids
    assert live.kinds == ["begin_snapshot", "add", "end_snapshot", "update", "remove", "add"]


def test_clients_share_a_subscription_and_a_newcomer_sees_every_earlier_write(plant, http):
    plant.create_table("T", "id int", key="id")
    with ExitStack() as stack:
        for count in range(1, 11):
            plant.publish("T", [(count,)])
            (live := stack.enter_context(watching(http, "SELECT * FROM T"))).step()
            assert len(live.rows) == count
        assert readers_of(plant, "T") == 1
    wait_for(lambda: readers_of(plant, "T") == 0)


def test_it_says_when_it_is_stale_and_ends_with_an_error_when_the_table_goes(plant, http):
    plant.create_table("T", "id int", key="id")
    with watching(http, "SELECT * FROM T") as live:
        live.step()
        plant.stop_actor("table/T")
        assert live.step()["stale"] and live.kinds[-1] == "status"
        plant.publish("T", [(1,)])
        plant.start_actor("table/T")
        assert not live.step()["stale"] and list(live.rows.values()) == [{"id": 1}]
        plant.drop("T")
        while (event := live.next())[0] == "status":
            pass
        assert event[0] == "error" and event[1]["error"]["status"] == 404


def test_a_join(plant, http):
    plant.create_table("A", "id int, a int", key="id")
    plant.create_table("B", "id int, b int", key="id")
    with watching(http, "SELECT a, b FROM A JOIN B USING (id)") as live:
        plant.publish("A", [(1, 10)])
        plant.publish("B", [(1, 20)])
        live.until([{"a": 10, "b": 20}])


def test_a_frozen_client_delays_nobody_and_later_gets_the_net_change(plant, http):
    plant.create_table("T", "id int, text string", key="id")
    sql, rounds, size = "SELECT * FROM T", 40, 100
    with watching_through_a_small_window(plant.http_url, sql) as frozen, watching(http, sql) as live:
        frozen.step()
        for turn in range(rounds):
            rows = [{"id": each, "text": f"{turn:5000}"} for each in range(turn, turn + size)]
            plant.delete("T", [{"id": turn - 1}])
            plant.publish("T", rows)
            live.until(rows)
        frozen.until(rows)
    assert frozen.kinds.count("begin_snapshot") == 1 and frozen.rows_received < 0.7 * live.rows_received


@pytest.mark.parametrize("sql", ["SELECT * FROM T WHERE n > 1", "SELECT n, count() AS c FROM T GROUP BY n"])
def test_readers_at_any_pace_end_with_the_result_run_afresh(plant, sql):
    plant.create_table("T", "id int, n int", key="id")
    chance = random.Random(1)

    def take(subscription, rows, most):
        for _ in range(most):
            if (event := subscription.poll()) is None:
                return
            if event.kind == "begin_snapshot":
                rows.clear()
            for row in to_dicts(event.columns, event.layout.fields) if event.columns else ():
                key = tuple(row[each.name] for each in event.layout.key_fields)
                assert (key in rows) == (event.kind != "add")
                visible = dict(list(row.items())[: event.layout.visible])
                rows.pop(key) if event.kind == "remove" else rows.update({key: visible})

    async def run():
        async with await connect_async(plant.url) as client:
            hub, route = Hub(client), plant._route(sql)
            async with hub.subscribe(route, None) as slow, hub.subscribe(route, None) as frozen:
                readers = {slow: {}, frozen: {}}
                take(frozen, readers[frozen], 9)
                for turn in range(120):
                    ids = chance.sample(range(12), 3)
                    plant.publish("T", [(each, chance.randrange(6)) for each in ids[:2]])
                    plant.delete("T", [{"id": ids[2]}])
                    await slow.feed.catch_up()
                    slow.feed.snapshot()
                    take(slow, readers[slow], chance.choice([0, 0, 0, 1, 2]))
                    if turn == 60:
                        frozen.read_at -= 60
                        hub.trim(limit=frozen.bytes_held + slow.bytes_held - 1)
                        assert not frozen.bytes_held and hub.bytes_held == slow.bytes_held
                    if turn % 40 == 39:
                        for subscription, rows in readers.items():
                            take(subscription, rows, 99)
                            assert sorted(rows.values(), key=str) == sorted(plant.query(sql), key=str)
            assert not hub.feeds

    asyncio.run(run())
