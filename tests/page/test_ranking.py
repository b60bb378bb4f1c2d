"""A ranking against Python's own sort, with leaves so small that they split and merge all the time."""

import math
import random
from decimal import Decimal

import pytest

from tickplant.actors.gateway.page.ranking import Ranking
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout
from tickplant.tuples.convert import from_rows, to_values
from tickplant.tuples.types import parse_fields

FIELDS = parse_fields("id long, big long, wide decimal(38, 2), real double, text string")
LAYOUT = Layout(FIELDS, 5, (0,), ((4, True),))
CHOICES = [
    [None, *(2**62 + step for step in range(5)), -(2**63)],
    [None, *(Decimal(f"{10**33 + step}.01") for step in range(5)), Decimal("-0.01")],
    [None, math.nan, math.inf, -math.inf, 0.1, 0.1 + 2e-17, 0.0],
    [None, "", "a common start", "a common start, and more", "é", "Z"],
]


def in_order(rows, order):
    rows = sorted(rows)
    for at, descends in reversed(order):
        present = [row for row in rows if row[at] is not None]
        present.sort(key=lambda row: (True, 0) if row[at] != row[at] else (False, row[at]), reverse=descends)
        rows = present + [row for row in rows if row[at] is None]
    return [row[0] for row in rows]


@pytest.mark.parametrize("seed", range(12))
def test_any_run_of_rows_is_as_a_whole_sort_would_give(seed):
    draw = random.Random(seed)
    sort = [(at, draw.random() < 0.5) for at in draw.sample(range(5), seed % 3)]
    ranking = Ranking(LAYOUT, (*((FIELDS[at].name, way) for at, way in sort), ("absent", True)), leaf_cells=80)
    store, model = Store([field.type for field in FIELDS], (0,)), {}
    for step in range(60):
        is_shrinking = step % 20 >= 14
        gone = draw.sample(sorted(model), min(len(model), draw.randrange(120 if is_shrinking else 10)))
        rows = [
            (draw.randrange(400), *map(draw.choice, CHOICES)) for _ in range(draw.randrange(3 if is_shrinking else 90))
        ]
        store.delete(from_rows([(key,) for key in gone], FIELDS[:1]))
        store.replace(from_rows(rows, FIELDS))
        model = {key: row for key, row in model.items() if key not in gone} | {row[0]: row for row in rows}
        delta = store.commit(True)
        list(ranking.change(delta.removed.batch(), delta.added.batch()))

        expected = in_order(model.values(), [*sort, *LAYOUT.order])
        start, count = draw.randrange(len(model) + 5), draw.randrange(60)
        assert to_values(ranking.rows(0, 1000)[0], FIELDS[0].type) == expected
        assert to_values(ranking.rows(start, start + count)[0], FIELDS[0].type) == expected[start : start + count]
        assert len(ranking._leaves) <= len(model) // 2 + 1
