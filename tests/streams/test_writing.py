import gc
import os
import signal
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest

import tickplant
from tests.helpers import kill_and_await_successor, running_node, status_of, wait_for
from tests.streams.streams import (
    folder_of,
    newest_segment,
    no_room_beyond,
    numbered,
    numbers,
    process_of,
    stopped,
    suspended,
)
from tickplant.tuples.inputs import PIECE_ROWS

GOOD = {"symbol": "A", "price": 1, "size": 1}


@pytest.fixture
def ticks(plant):
    plant.create_stream("Ticks", "n long")
    return plant


def test_s5_rows_equal_in_every_field_are_all_kept(plant):
    plant.create_table("Trades", "symbol string, price decimal(2), size int")
    plant.publish("Trades", [GOOD, GOOD])
    plant.publish("Trades", [GOOD, GOOD])
    assert plant.read("Trades").to_dicts() == plant.query("SELECT * FROM Trades").to_dicts() == [GOOD] * 4


def test_a_bad_row_is_named_and_nothing_of_its_batch_is_stored(plant):
    plant.create_stream("Trades", "symbol string, price decimal(2), size int, note blob", key="symbol")
    for row, field, reason in [
        (GOOD | {"size": "ten"}, "size", "expected int"),
        (GOOD | {"size": 2**31}, "size", "out of range"),
        (GOOD | {"price": "1.005"}, "price", "decimal places"),
        (GOOD | {"prise": 1}, "prise", "did you mean 'price'"),
        (GOOD | {"symbol": None}, "symbol", "key cannot be null"),
        ({"price": 1}, "symbol", "key cannot be null"),
        (GOOD | {"note": bytes(9 << 20)}, "note", "the limit is 8,388,608"),
    ]:
        with pytest.raises(tickplant.RowError, match=f"^row 2, field '{field}': .*{reason}.*0 rows were") as raised:
            plant.publish("Trades", [GOOD, GOOD, row, GOOD])
        assert (raised.value.row, raised.value.field, raised.value.rows_stored) == (2, field, 0)
    plant.publish("Trades", [GOOD])
    assert plant.read("Trades").to_dicts() == [GOOD]


def test_a_large_input_is_split_and_its_error_counts_the_rows_stored(ticks):
    ticks.publish("Ticks", [(-1,)])
    rows = [(n,) for n in range(3 * PIECE_ROWS)]
    rows[bad := 2 * PIECE_ROWS + 5] = ("x",)
    with pytest.raises(tickplant.RowError, match=f"^row {bad}, field 'n'.*131,072 rows were stored") as raised:
        ticks.publish("Ticks", rows)
    assert numbers(ticks.read("Ticks", 1)) == list(range(raised.value.rows_stored))


def test_an_input_larger_than_any_message_is_stored_whole(plant):
    plant.create_stream("Blobs", "n long, pad blob")
    rows = [{"n": n, "pad": bytes([n]) * (7 << 20)} for n in range(6)]
    plant.publish("Blobs", rows)
    assert plant.read("Blobs").to_dicts() == rows


def test_a_refused_write_halts_its_writer_after_the_writes_before_it(ticks):
    writer = ticks.writer("Ticks")
    for n in range(100):
        writer.write([(n,)])
    with pytest.raises(tickplant.RowError, match=r"^row 1 of this write \(the writer's row 101\), field 'n'") as raised:
        writer.write([(100,), ("x",)])
    assert (raised.value.row, raised.value.rows_stored) == (1, 100)
    for call in (writer.flush, lambda: writer.write([(100,)])):
        with pytest.raises(tickplant.RowError):
            call()
    assert numbers(ticks.read("Ticks")) == list(range(100))


@pytest.mark.parametrize("bad", [("Z", "dear"), (None, 1.0), {"price": 1.0}, ("Z",)])
def test_single_rows_that_pile_up_keep_their_order_and_stop_at_a_bad_one(plant, bad):
    plant.create_stream("Quotes", ["symbol string", "price double"], key=["symbol"])
    rows = [{"symbol": f"S{n % 7}"} | ({"price": n if n % 3 else None} if n % 5 else {}) for n in range(3000)]
    with pytest.raises(tickplant.RowError, match="row 1 of this write") as raised, plant.writer("Quotes") as writer:
        for row in rows:
            writer.write([row])
        writer.write([("Y", 1.0), bad])
    assert raised.value.rows_stored == len(rows)
    assert plant.read("Quotes", start=0).to_dicts() == rows


def test_a_generator_that_raises_learns_how_many_rows_were_stored(ticks):
    def rows():
        yield from ((n,) for n in range(PIECE_ROWS + 5))
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError, match="65,536 rows were stored"):
        ticks.publish("Ticks", rows())
    assert len(ticks.read("Ticks")) == PIECE_ROWS


def test_deletes_need_a_key_and_keep_their_place_among_upserts(ticks):
    with pytest.raises(tickplant.WriteError, match="has no key"):
        ticks.delete("Ticks", [(1,)])
    ticks.create_stream("Keyed", "n long", key="n")
    with ticks.writer("Keyed") as writer:
        for n in range(300):
            (writer.write if n % 3 else writer.delete)([(n,)])
    assert [(row["n"], "_deleted" in row) for row in ticks.read("Keyed")] == [(n, not n % 3) for n in range(300)]


def test_an_array_may_be_reused_as_soon_as_write_returns(ticks):
    array = np.zeros(10, "i8")
    with ticks.writer("Ticks") as writer, suspended(process_of(ticks, "stream/Ticks")):
        for n in range(50):
            array[:] = n
            writer.write({"n": array})
    assert numbers(ticks.read("Ticks")) == [n // 10 for n in range(500)]


def test_threads_keep_their_own_order(ticks):
    def publish(lane):
        for n in range(lane, 200, 4):
            ticks.publish("Ticks", [(n,)])

    threads = [threading.Thread(target=publish, args=[lane]) for lane in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    stored = numbers(ticks.read("Ticks"))
    assert sorted(stored, key=lambda n: n % 4) == sorted(range(200), key=lambda n: n % 4)


def test_a_writer_that_falls_silent_still_delivers_through_a_restart(ticks):
    writer = ticks.writer("Ticks")
    (stream := process_of(ticks, "stream/Ticks")).suspend()
    for n in range(100):
        writer.write([(n,)])
    del writer
    stream.kill()
    wait_for(lambda: numbers(ticks.read("Ticks")) == list(range(100)))


def test_a_silent_connection_is_replaced_and_what_it_carried_is_stored_once(ticks, monkeypatch):
    monkeypatch.setattr("tickplant.transport.link._DROP_AFTER_SECONDS", 0.5)
    # As from another host, where the stream's Unix socket is out of reach.
    monkeypatch.setattr(os, "access", lambda *_: False)
    with ticks.writer("Ticks") as writer, suspended(process_of(ticks, "stream/Ticks")):
        for n in range(100):
            writer.write([(n,)])
        wait_for(lambda: not writer._wire.link.is_open)
    assert numbers(ticks.read("Ticks")) == list(range(100))


def test_writers_left_open_are_flushed_when_the_program_ends(ticks):
    script = "w = __import__('tickplant').connect().writer('Ticks')\nfor n in range(5000): w.write([(n,)])"
    subprocess.run([sys.executable, "-P", "-c", script], env=os.environ | {"TICKPLANT_URL": ticks.url}, check=True)
    assert numbers(ticks.read("Ticks")) == list(range(5000))


def test_an_error_in_the_background_is_logged_and_raised_on_close(ticks, caplog):
    client = tickplant.connect(ticks.url)
    with no_room_beyond(ticks, "Ticks", 0):
        client.writer("Ticks").write([(1,)])
        wait_for(lambda: "a writer to stream/Ticks has stopped: no room" in caplog.text)
    gc.collect()
    with pytest.raises(tickplant.DiskFullError, match="0 rows were stored"):
        client.close()


def test_a_block_that_raises_keeps_its_exception_and_its_rows(ticks):
    with pytest.raises(ZeroDivisionError), ticks.writer("Ticks") as writer:
        writer.write(numbered(3))
        raise ZeroDivisionError
    with no_room_beyond(ticks, "Ticks", 0):
        with pytest.raises(ZeroDivisionError, match="no room"), ticks.writer("Ticks") as writer:
            writer.write(numbered(3))
            raise ZeroDivisionError
        with pytest.raises(ZeroDivisionError, match="no room"), tickplant.connect(ticks.url) as client:
            client.writer("Ticks").write(numbered(3))
            raise ZeroDivisionError
    assert numbers(ticks.read("Ticks")) == [0, 1, 2]


def test_ctrl_c_during_a_flush_says_that_rows_are_in_doubt(ticks, monkeypatch):
    writer = ticks.writer("Ticks")
    with suspended(process_of(ticks, "stream/Ticks")), writer._wire.lock:
        writer.write([(1,)])
        monkeypatch.setattr(writer._wire.reactor, "turn", lambda timeout: signal.default_int_handler(2, None))
        with pytest.raises(KeyboardInterrupt, match="may or may not be stored"):
            writer.flush()
    with pytest.raises(tickplant.OutcomeUnknownError):
        writer.write([(2,)])


def test_a_dropped_stream_is_both_not_found_and_a_write_error(ticks):
    writer = ticks.writer("Ticks")
    writer.write(numbered(2))
    writer.flush()
    ticks.drop("Ticks")
    with pytest.raises(tickplant.NotFoundError) as raised, writer:
        writer.write(numbered(2))
    assert isinstance(raised.value, tickplant.WriteError) and raised.value.rows_stored == 2
    with pytest.raises(tickplant.NotFoundError):
        ticks.publish("Ticks", numbered(2))


def test_a_writer_does_not_run_on_into_a_recreated_stream_but_publish_does(ticks):
    with tickplant.connect(ticks.url) as client:
        writer = client.writer("Ticks")
        client.publish("Ticks", [(1,)])
        ticks.drop("Ticks")
        ticks.create_stream("Ticks", "n long")
        with pytest.raises(tickplant.WriteError, match="created again"), writer:
            writer.write([(2,)])
        client.publish("Ticks", [(3,)])
    assert numbers(ticks.read("Ticks")) == [3]


def test_a_named_producer_gets_its_cursor_back_even_with_no_rows(ticks):
    with ticks.writer("Ticks", producer="feed") as writer:
        assert writer.cursor is None
        writer.write(numbered(2), cursor=b"two")
        writer.write([], cursor=b"idle")
    kill_and_await_successor(ticks, "stream/Ticks")
    with ticks.writer("Ticks", producer="feed") as writer, ticks.writer("Ticks", producer="other") as other:
        assert (writer.cursor, other.cursor) == (b"idle", None)
    assert numbers(ticks.read("Ticks")) == [0, 1]


def test_a_killed_producer_resumes_from_its_cursor_exactly_once(ticks):
    script = """
import itertools, os, sys, tickplant
writer, step = tickplant.connect().writer("Ticks", producer="feed"), int(sys.argv[1])
for n in itertools.count(int(writer.cursor or 0), step):
    writer.write({"n": range(n, n + step)}, cursor=b"%d" % (n + step))
    if writer.rows_stored > 2000:
        os.kill(os.getpid(), 9)
"""
    for step in (7, 100, 1):
        run = subprocess.run(
            [sys.executable, "-P", "-c", script, str(step)], env=os.environ | {"TICKPLANT_URL": ticks.url}
        )
        assert run.returncode == -9
    with ticks.writer("Ticks", producer="feed") as writer:
        assert numbers(ticks.read("Ticks")) == list(range(int(writer.cursor)))


@pytest.mark.parametrize("restart", [False, True])
def test_a_newer_producer_fences_the_older_for_good(ticks, restart):
    older = ticks.writer("Ticks", producer="feed")
    older.write([(0,)])
    older.flush()
    with ticks.writer("Ticks", producer="feed") as newer:
        newer.write([(1,)])
    if restart:
        kill_and_await_successor(ticks, "stream/Ticks")
    with pytest.raises(tickplant.FencedError, match=r"'feed'.*1 row was stored"), older:
        older.write([(2,)])
    assert numbers(ticks.read("Ticks")) == [0, 1]


def test_bad_names_and_cursors_are_refused(ticks):
    for name in ("", b"feed", 7, "x" * 129):
        with pytest.raises(tickplant.WriteError, match="a producer's name is text"):
            ticks.writer("Ticks", producer=name)
    for rows, cursor in [([(1,)], "text"), ([(1,)], bytes(65_537)), ({"n": np.arange(2_000_000)}, b"large")]:
        with pytest.raises(tickplant.WriteError, match="at most"):
            ticks.writer("Ticks", producer="feed").write(rows, cursor=cursor)
    assert len(ticks.read("Ticks")) == 0


def test_a_full_disk_refuses_writes_serves_reads_and_recovers(ticks):
    room = newest_segment(folder_of(ticks, "Ticks")).stat().st_size + 6_000_000
    with no_room_beyond(ticks, "Ticks", room):
        with pytest.raises(tickplant.DiskFullError, match="free some space") as raised:
            ticks.publish("Ticks", {"n": np.arange(2_000_000)})
        stored = raised.value.rows_stored
        assert 0 < stored == len(ticks.read("Ticks"))
        wait_for(lambda: "no room" in (status_of(ticks, "stream/Ticks")["error"] or ""))
    ticks.publish("Ticks", numbered(stored, stored + 10))
    wait_for(lambda: status_of(ticks, "stream/Ticks")["error"] is None)
    assert kill_and_await_successor(ticks, "stream/Ticks")["restarts"] == 1
    assert np.array_equal(ticks.read("Ticks").to_arrow()["n"], np.arange(stored + 10))
    assert len(ticks.incidents("Ticks")) == 0


def test_a_stopped_stream_fails_calls_after_the_timeout(ticks):
    with tickplant.connect(ticks.url, timeout=0.5) as client, stopped(ticks, "stream/Ticks"):
        for call in (lambda: client.publish("Ticks", [(1,)]), lambda: client.read("Ticks")):
            with pytest.raises(tickplant.UnavailableError, match="stream/Ticks is stopped"):
                call()


def test_rows_in_flight_when_the_node_goes_are_of_unknown_outcome(tmp_path):
    with running_node(tmp_path) as node, tickplant.connect(node.url, timeout=1) as client:
        client.create_stream("Ticks", "n long")
        writer = client.writer("Ticks")
        writer.write(numbered(3))
        writer.flush()
        process_of(client, "stream/Ticks").suspend()
        writer.write(numbered(3))
        node.kill()
        with pytest.raises(tickplant.OutcomeUnknownError, match=r"may or may not be stored \(3 rows were"):
            writer.close()


@pytest.mark.timeout(15)
@pytest.mark.parametrize("is_silent", [False, True], ids=["closed port", "silent port"])
def test_a_client_with_no_server_says_so_within_seconds(is_silent):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if is_silent:
            ours.listen()
        url = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(tickplant.UnavailableError, match=f"no node answers at {url}; start one"):
            tickplant.connect(url, **({"timeout": 0.5} if is_silent else {}))
