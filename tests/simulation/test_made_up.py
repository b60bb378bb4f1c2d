"""Rows made up for a schema."""

import random
from itertools import pairwise

import pytest

from tests.simulation.rig import NOW, SECOND, all_rows, rows_of
from tickplant.actors.simulation.player import Place

TYPES = [
    *["bool", "int", "long", "double", "timestamp", "string", "blob"],
    *["decimal(0)", "decimal(1)", "decimal(4)", "decimal(16)", "decimal(18)", "decimal(38, 0)", "decimal(38, 20)"],
    *["decimal(38, 38)", "list(string)", "list(tuple(px decimal(2), qty long, at timestamp))", "tuple(a list(blob))"],
    "list(" * 16 + "int" + ")" * 16,
]
EVERY_TYPE = [f"{name}{at} {type_}" for at, type_ in enumerate(TYPES) for name in ("f", "size_")]
QUOTES = ["symbol string", "venue string", "bid decimal(2)", "ask decimal(2)", "size long", "time timestamp"]


def test_the_seed_alone_decides_the_rows(rig):
    # Enough rows for a walk to be drawn in both of its ways.
    whole = rig.rows(EVERY_TYPE, rows=1100, seed=5)
    assert all(value is not None for row in whole for value in row.values())
    track = rig.track(EVERY_TYPE, rows=1100, seed=5, rate=1000)
    player, draw, now, paced = track.player(Place()), random.Random(3), 0, []
    while player.next_at(now) is not None:
        paced += rows_of(track, player.due(now, NOW))
        now += draw.randrange(SECOND // 4)
    assert paced == whole
    assert all_rows(track, Place(sent=1034, row=1034)) == whole[1034:]
    assert rig.rows(EVERY_TYPE, rows=10, seed=6) != whole[:10]


@pytest.mark.parametrize("type_", TYPES)
def test_keys_come_from_a_small_set(rig, type_):
    rows = rig.rows([f"a {type_}", f"b {type_}", "c int", "v double"], ["a", "b", "c"], rows=400)
    assert 1 < len({repr((row["a"], row["b"], row["c"])) for row in rows}) <= 32


def test_quotes_are_plausible(rig):
    rows = rig.rows(QUOTES, ["venue", "symbol"], rows=5000)
    assert len({(row["symbol"], row["venue"]) for row in rows}) == 32
    assert all(0 < row["bid"] < row["ask"] and 0 < row["size"] <= 1000 and row["time"] == NOW for row in rows)
    bids = [row["bid"] for row in rows if row["symbol"] == "IBM"]
    assert max(abs(after / before - 1) for before, after in pairwise(bids)) < 0.005 and len(set(bids)) > 20
