"""W4 beside W, in one process."""

from collections.abc import Iterator
from statistics import median

from benchmarks import in_process
from benchmarks.results import Row
from benchmarks.workload import W4, W, scaled

UPDATES = {1: 20_000, 100: 500_000, 1000: 1_000_000, 10_000: 2_000_000}


def run(rounds: int, share: float) -> Iterator[Row]:
    for size, count in UPDATES.items():
        given = [(workload, workload.quotes(scaled(count, size, share))) for workload in (W, W4)]
        rates = [[in_process.measure(*each, size) for each in given] for _ in range(rounds)]
        usual, worst = map(median, zip(*rates, strict=True))
        yield Row(f"W4, batches of {size:,}", worst, "rows/s", {"W": usual}, at_least=0.2)
