"""A watch's transitions against those of a plain model that looks after every row."""

import random
from collections import defaultdict

import pytest

from tickplant.project.specs import StreamSpec
from tickplant.query.layout import Relation
from tickplant.query.plain import PlainEngine
from tickplant.query.recipe import Recipe
from tickplant.query.watching import DerivedWatch, TableWatch
from tickplant.tuples.convert import from_rows, to_values
from tickplant.tuples.types import LONG


def totals(rows, by):
    return {each[by] for each in rows if sum(row["x"] or 0 for row in rows if row[by] == each[by]) > 6}


QUERIES = {
    "SELECT k FROM T WHERE x > 2": lambda rows: {row["k"] for row in rows if (row["x"] or 0) > 2},
    "SELECT g FROM T GROUP BY g HAVING sum(x) > 6": lambda rows: totals(rows, "g"),
    "SELECT k FROM T GROUP BY k HAVING sum(x) > 6": lambda rows: totals(rows, "k"),
    "SELECT 0 FROM T HAVING sum(x) > 6": lambda rows: {0} if sum(row["x"] or 0 for row in rows) > 6 else set(),
    "SELECT k FROM T ORDER BY x DESC, k LIMIT 2": lambda rows: {
        row["k"] for row in sorted(rows, key=lambda row: (row["x"] is None, -(row["x"] or 0), row["k"]))[:2]
    },
}


@pytest.mark.parametrize(
    ("sql", "is_keyed"), [(sql, True) for sql in QUERIES] + [(sql, False) for sql in QUERIES if "HAVING" in sql]
)
def test_no_batching_hides_a_transition(sql, is_keyed):
    for seed in range(5):
        check(sql, is_keyed, random.Random(seed))


def check(sql, is_keyed, chance):
    schema = StreamSpec("T", "k long, g long, x long", ["k"] * is_keyed).schema()
    recipe = Recipe(sql, [relation := Relation.of_stream(schema)])
    watch = TableWatch(recipe, PlainEngine(relation)) if is_keyed else DerivedWatch(recipe)
    found, expected, table, matching, number = defaultdict(list), defaultdict(list), {}, set(), 0

    def on_step(change, mark):
        for sign, rows in [("-", change.gone()), ("+", change.inserted())] if change else []:
            for key in to_values(rows.batch()[0], LONG):
                found[key].append((sign, mark[1]))

    watch.on_step, watch.sees_every_write = on_step, True
    for time in range(1, 25):
        is_delete = is_keyed and chance.random() < 0.2
        rows = [
            {"k": chance.randrange(8), "g": chance.randrange(3), "x": chance.choice([None, *range(-6, 8)])}
            for _ in range(chance.randrange(1, 12))
        ]
        for row in rows:
            if is_keyed and chance.random() < 0.2:
                del row["x"]
        watch.append(from_rows(rows, schema.fields), number, time, is_delete)
        for row in rows:
            key, number = row["k"] if is_keyed else number, number + 1
            table[key] = table.get(key, {"x": None}) | row
            if is_delete:
                del table[key]
            before, matching = matching, QUERIES[sql](list(table.values()))
            for each in before ^ matching:
                expected[each].append(("+" if each in matching else "-", time))
    assert found == expected and expected
