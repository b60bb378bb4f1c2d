"""ORDER BY with LIMIT on tables large enough that most rows are kept in no order."""

import random

import pytest

from tests.query.rig import table_of

SIZES = {
    "random": lambda choose, step: choose.randrange(10**6),
    "rising": lambda choose, step: step,
    "falling": lambda choose, step: -step,
    "tied": lambda choose, step: choose.choice([1, 2, 3, None]),
}


@pytest.mark.parametrize("limit", [0, 1, 20, 700])
@pytest.mark.parametrize("pattern", SIZES)
def test_the_first_rows_stay_right_while_the_best_keep_leaving(pattern, limit):
    choose, steps = random.Random(limit), iter(range(10**6))

    def rows(keys):
        return [(key, SIZES[pattern](choose, next(steps)), choose.random() < 0.9) for key in keys]

    table = table_of("k long, size long, firm bool", rows(range(2000)), key=["k"])
    live = table.live(f"SELECT k FROM t WHERE firm ORDER BY size DESC, k LIMIT {limit}")
    for _ in range(40):
        firm = [row for row in table.stream.rows.values() if row["firm"]]
        best = [row["k"] for row in sorted(firm, key=lambda row: (row["size"] is None, -(row["size"] or 0), row["k"]))]
        assert [key for (key,) in live.rows()] == best[:limit]
        leaving = best[: choose.choice([1, 5, 150])]
        if choose.random() < 0.3:
            table.stream.delete([{"k": key} for key in leaving])
        else:
            table.stream.write(rows(leaving + choose.choices(range(2500), k=choose.choice([1, 300]))))
        table.step()
