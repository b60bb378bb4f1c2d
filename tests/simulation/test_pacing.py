"""The player, on a clock that the test turns."""

import random
from itertools import accumulate

import pytest

from tests.simulation.rig import NOW, SECOND, all_rows, rows_of
from tickplant.actors.simulation.player import Place
from tickplant.tuples.errors import DefinitionError, SettingError

MILLISECOND = SECOND // 1000


def ticks(rig, *milliseconds):
    lines = [f"{n},{'' if each is None else NOW + each * MILLISECOND}\n" for n, each in enumerate(milliseconds)]
    return {"file": rig.write("ticks.csv", "n,time\n" + "".join(lines)), "time": "time"}


def schedule(track, place=None):
    """For each row, the millisecond at which it goes to a caller that is never late."""
    player, now, sent = track.player(place or Place()), 0, []
    while (at := player.next_at(now)) is not None:
        now = max(now, at)
        sent += [now / MILLISECOND] * len(rows_of(track, player.due(now, NOW)))
    return sent


@pytest.mark.parametrize("rate", [0.3, 7, 1000, 123_457])
def test_a_rate_does_not_drift_however_late_the_calls(rig, rate):
    player, now, draw = rig.track(["id long"], rate=rate).player(Place()), 0, random.Random(1)
    for _ in range(200):
        while player.due(now, NOW):
            pass
        assert -0.001 < player.place.sent - now * rate / SECOND < 1.001
        now += draw.randrange(SECOND // 10)


def test_what_is_due_goes_in_one_batch(rig):
    player = rig.track(["id long"], rate=1000).player(Place())
    player.due(0, NOW)
    assert [each.columns["id"].size for each in player.due(SECOND // 2, NOW)] == [500]


def test_after_a_stall_it_makes_up_one_second_and_skips_no_row(rig):
    track = rig.track(["id long"], rate=100)
    player = track.player(Place())
    sent = [rows_of(track, player.due(now * SECOND, NOW)) for now in (0, 3600, 3600, 3601)]
    assert list(map(len, sent)) == [1, 101, 0, 100]
    assert [row["id"] for rows in sent for row in rows] == list(range(1, 203))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0, 0, 40, 40, 40, 5000]),
        ({"speed": 10}, [0, 0, 4, 4, 4, 500]),
        ({"speed": 0.5}, [0, 0, 80, 80, 80, 10_000]),
        ({"rate": 100}, [0, 10, 20, 30, 40, 50]),
        ({"flat_out": True}, [0] * 6),
        ({"rows": 3}, [0, 0, 40]),
        ({"loop": True, "rows": 9}, [0, 0, 40, 40, 40, 5000, 5000, 6000, 6040]),
    ],
    ids=str,
)
def test_paces_with_late_ticks_and_missing_times(rig, settings, expected):
    assert schedule(rig.track(**ticks(rig, None, 100, 140, 120, None, 5100), **settings)) == expected


def test_a_file_with_no_times_has_a_default_rate_and_no_speed(rig):
    file = rig.write("plain.csv", "n\n1\n2\n3\n")
    assert schedule(rig.track(file=file)) == [0, 100, 200]
    with pytest.raises(SettingError, match="no time column"):
        rig.track(file=file, speed=2)


def test_a_newest_first_file_plays_oldest_first(rig):
    track = rig.track(**ticks(rig, 30, 20, 0))
    assert ([row["n"] for row in all_rows(track)], schedule(track)) == ([2, 1, 0], [0, 20, 30])


def test_a_loop_moves_the_times_on_and_keeps_the_rest(rig):
    rows = rig.rows(**ticks(rig, 0, None, 10), loop=True, rows=7)
    assert [row["n"] for row in rows] == [0, 1, 2, 0, 1, 2, 0]
    assert [row["time"] and (row["time"] - NOW) // MILLISECOND for row in rows] == [0, None, 10, 15, None, 25, 30]


def test_a_loop_never_wraps_a_time_round(rig):
    settings = ticks(rig, 0, 50 * 365 * 86_400_000) | {"loop": True, "rows": 20}
    with pytest.raises(DefinitionError, match="past the year 2262"):
        rig.rows(**settings)
    assert len(rig.rows(**settings, stamp="time")) == 20


def test_a_loop_of_no_rows_ends(rig):
    assert rig.rows(["n long"], file=rig.write("none.csv", "n\n"), loop=True) == []


def test_stamps_are_the_time_of_sending_and_always_rise(rig):
    rows = rig.rows(**ticks(rig, 0, 1), stamp="time", loop=True, rows=4)
    assert [row["time"] for row in rows] == [NOW, NOW + 1, NOW + 2, NOW + 3]


@pytest.mark.parametrize("order", [1, -1])
def test_it_goes_on_from_any_place_with_the_same_rows_and_gaps(rig, order):
    times = list(accumulate(random.Random(2).choices([0, 1, 50], k=8)))[::order]
    track = rig.track(**ticks(rig, *times), loop=True, rows=20)
    whole, when, player, now = all_rows(track), schedule(track), track.player(Place()), 0
    while (now := player.next_at(now)) is not None:
        place = player.due(now, NOW)[-1].place
        assert all_rows(track, place) == whole[place.sent :]
        assert schedule(track, place) == pytest.approx([each - when[place.sent] for each in when[place.sent :]])
    assert place.sent == 20
