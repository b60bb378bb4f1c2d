import pytest

import tickplant
from tests.helpers import kill_and_await_successor, status_of, wait_for, wait_for_state
from tests.streams.streams import folder_of, no_room_beyond, numbered, numbers, stopped, take

LIMIT = 64 << 10
TOTALS = "SELECT count(*) AS rows, sum(n) AS total FROM Ticks"


def fill(plant, start=0, stop=40_000):
    for n in range(start, stop, 1000):
        plant.publish("Ticks", numbered(n, n + 1000))


def is_trimmed(plant):
    """A segment holds two of these batches, and it takes five to reach the limit."""
    try:
        # New readers stop being offered rows a little before those are removed.
        plant.read("Ticks", 0)
    except tickplant.PositionError:
        return len(plant.read("Ticks")) <= 10_000
    return False


def totals(start, stop):
    return [{"rows": stop - start, "total": sum(range(start, stop))}]


@pytest.fixture
def trimmed(plant):
    plant.create_table("Ticks", "n long", retain_bytes=LIMIT)
    fill(plant)
    wait_for(lambda: is_trimmed(plant))
    return plant


def test_by_size_the_oldest_rows_go_and_a_reader_of_them_is_told(plant):
    plant.create_stream("Ticks", "n long", retain_bytes=LIMIT)
    position = plant.read("Ticks").position
    fill(plant)
    wait_for(lambda: is_trimmed(plant))
    kept = numbers(plant.read("Ticks"))
    assert kept == list(range(kept[0], 40_000)) and len(kept) >= 8000
    for start in (0, position):
        with pytest.raises(tickplant.PositionError, match=r"rows 0 to \d+ have been removed by retention"):
            plant.read("Ticks", start)


def test_a_reader_that_is_under_way_is_not_overtaken_at_once(plant):
    plant.create_stream("Ticks", "n long", retain_bytes=LIMIT)
    folder = folder_of(plant, "Ticks")
    with plant.follow("Ticks") as follow:
        # More batches than it has credit for.
        fill(plant, 0, 120_000)
        wait_for(lambda: not (folder / f"{1:012}.log").exists())
        # Later readers are not given the rows that wait for this one, so they cannot keep them waiting.
        wait_for(lambda: is_trimmed(plant))
        assert take(follow, 120_000) == list(range(120_000))
    wait_for(lambda: len(list(folder.glob("*.log"))) <= 6)


def test_by_age_a_quiet_stream_empties_but_keeps_its_numbers_cursors_and_tables(plant):
    plant.create_table("Ticks", "n long", key="n", retain_for=0.2)
    with plant.follow("Ticks") as follow, plant.writer("Ticks", producer="feed") as writer:
        writer.write(numbered(5), cursor=b"five")
        assert take(follow, 5) == [0, 1, 2, 3, 4]
        writer.delete([(0,)])
        assert take(follow, 1) == [0]
        wait_for(lambda: not len(plant.read("Ticks")))
        for name in ("stream/Ticks", "table/Ticks"):
            kill_and_await_successor(plant, name)
        assert plant.query(TOTALS).to_dicts() == totals(1, 5)
        writer.write([(5,)])
        assert take(follow, 1) == [5]
    assert status_of(plant, "stream/Ticks")["position"] == 7
    with plant.writer("Ticks", producer="feed") as writer:
        assert writer.cursor == b"five"


def test_a_table_is_rebuilt_whole_from_its_base_and_the_log(trimmed):
    for start in (40_000, 60_000):
        kill_and_await_successor(trimmed, "stream/Ticks")
        fill(trimmed, start, start + 20_000)
        kill_and_await_successor(trimmed, "table/Ticks")
        assert trimmed.query(TOTALS).to_dicts() == totals(0, start + 20_000)
        wait_for(lambda: is_trimmed(trimmed))


def test_rows_are_kept_for_a_table_that_has_failed_to_take_them(trimmed):
    [base] = folder_of(trimmed, "Ticks").glob("*.base")
    trimmed.stop_actor("table/Ticks")
    content = base.read_bytes()
    base.write_bytes(content[:-100])
    with pytest.raises(tickplant.Error, match=f"{base} is damaged at byte"):
        trimmed.start_actor("table/Ticks")
        trimmed.query(TOTALS)
    fill(trimmed, 40_000, 60_000)
    wait_for(lambda: "waiting for a snapshot of table/Ticks" in (status_of(trimmed, "stream/Ticks")["error"] or ""))
    assert len(trimmed.read("Ticks", 40_000)) == 20_000
    base.write_bytes(content)
    trimmed.start_actor("table/Ticks")
    wait_for(lambda: is_trimmed(trimmed) and status_of(trimmed, "stream/Ticks")["error"] is None)
    assert trimmed.query(TOTALS).to_dicts() == totals(0, 60_000)


def test_a_missing_base_fails_its_table_until_the_table_is_made_again(trimmed):
    [base] = folder_of(trimmed, "Ticks").glob("*.base")
    trimmed.stop_actor("table/Ticks")
    with stopped(trimmed, "stream/Ticks"):
        base.unlink()
    with pytest.raises(tickplant.Error, match=f"{base} is missing"):
        trimmed.start_actor("table/Ticks")
        trimmed.query(TOTALS)
    assert "see docs/damage.md" in wait_for_state(trimmed, "table/Ticks", "failed")["error"]
    trimmed.drop("table/Ticks")
    first = numbers(trimmed.read("Ticks"))[0]
    trimmed.create_table("Ticks", stream="Ticks")
    assert trimmed.query(TOTALS).to_dicts() == totals(first, 40_000)


def test_a_table_made_after_trimming_keeps_the_rows_that_it_began_with(plant):
    plant.create_stream("Ticks", "n long", retain_bytes=LIMIT)
    fill(plant)
    wait_for(lambda: is_trimmed(plant))
    plant.create_table("Ticks", stream="Ticks")
    first = 40_000 - plant.query(TOTALS).to_dicts()[0]["rows"]
    fill(plant, 40_000, 60_000)
    wait_for(lambda: is_trimmed(plant))
    kill_and_await_successor(plant, "table/Ticks")
    assert plant.query(TOTALS).to_dicts() == totals(first, 60_000)


def test_a_dropped_table_loses_its_base_and_holds_nothing_back(trimmed):
    folder = folder_of(trimmed, "Ticks")
    trimmed.drop("table/Ticks")
    fill(trimmed, 40_000, 60_000)
    wait_for(lambda: is_trimmed(trimmed) and not list(folder.glob("*.base*")))


def test_with_no_room_for_a_base_no_rows_go(trimmed):
    with no_room_beyond(trimmed, "Ticks", 100_000):
        fill(trimmed, 40_000, 60_000)
        wait_for(lambda: "retention is waiting" in (status_of(trimmed, "stream/Ticks")["error"] or ""))
        kill_and_await_successor(trimmed, "table/Ticks")
        assert trimmed.query(TOTALS).to_dicts() == totals(0, 60_000)
    wait_for(lambda: is_trimmed(trimmed))
    assert status_of(trimmed, "stream/Ticks")["restarts"] == 0
