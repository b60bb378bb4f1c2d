"""W2 in one process, beside Deephaven: updates a second, and bytes a row."""

from collections.abc import Iterator
from statistics import median

from benchmarks import deephaven_peer
from benchmarks.results import Row
from benchmarks.weighing import WeighedTable
from benchmarks.workload import QUERIES, Workload, check_frames, scaled

KEYS = (1_000_000, 10_000_000)
UPDATES, BATCH = 200_000, 1000


def run(rounds: int, share: float) -> Iterator[Row]:
    """Filling takes long, so each side is filled once, and runs all its rounds after one that is not counted."""
    deephaven, updates = deephaven_peer.shared(share), scaled(UPDATES, BATCH, share)
    standing = [(sql, {}) for sql in QUERIES]
    for keys in (int(each * share) for each in KEYS):
        workload = Workload("W2", keys // 5, 5)
        table = WeighedTable(quotes := workload.quotes(updates * (rounds + 1)))
        table.feed(keys, 10_000)
        bare = table.weigh()
        table.stand(standing)
        table.feed(updates, BATCH)
        weight = table.weigh()
        table.stand(standing, is_mirrored=True)
        rate = updates / median(table.feed(updates, BATCH) for _ in range(rounds))
        answers = {"tickplant": table.answers()}
        del table

        their_rate = their_weight = None
        if deephaven:
            outcome = deephaven.measure(workload, quotes, BATCH, parts=rounds + 1, weighs=True)
            their_rate, their_weight = median(outcome.rates[1:]), outcome.heap_bytes / keys
            answers["Deephaven"] = outcome.answers
        check_frames(quotes, answers)
        name = f"W2, {keys:,} keys"
        yield Row(name, rate, "rows/s", {"Deephaven": their_rate}, at_least=20, is_headline=True)
        yield Row(f"{name}, with its queries", weight / keys, "bytes a row", {"Deephaven": their_weight}, under=120)
        yield Row(f"{name}, the table alone", bare / keys, "bytes a row")
