"""W, in one process and end to end, beside Deephaven and Perspective."""

from collections.abc import Iterator
from importlib.metadata import version
from statistics import median

from benchmarks import deephaven_peer, end_to_end, in_process, perspective_peer, results
from benchmarks.results import Row
from benchmarks.workload import W, check_frames, scaled

# By batch size, how many updates we, Perspective and Deephaven get, which is about a second's worth for each.
UPDATES = {
    1: (50_000, 300, 2000),
    100: (1_000_000, 15_000, 100_000),
    1000: (2_000_000, 80_000, 200_000),
    10_000: (3_000_000, 300_000, 500_000),
}


def run(rounds: int, share: float) -> Iterator[Row]:
    deephaven, whole_rows = deephaven_peer.shared(share), []
    results.versions["Perspective"] = version("perspective-python")
    with end_to_end.node() as plant:
        for size, counts in UPDATES.items() if share == 1 else [(1000, UPDATES[1000])]:
            ours, for_perspective, for_deephaven = (W.quotes(scaled(count, size, share)) for count in counts)
            alone, whole, perspective_rates, deephaven_rates = [], [], [], []
            for _ in range(rounds):
                if deephaven:
                    outcome = deephaven.measure(W, for_deephaven, size)
                    check_frames(for_deephaven, {"Deephaven": outcome.answers})
                    deephaven_rates += outcome.rates
                perspective_rates.append(perspective_peer.measure(W, for_perspective, size))
                alone.append(in_process.measure(W, ours, size))
                whole.append(end_to_end.measure(plant, W, ours, size))
            peers = {"Deephaven": deephaven and median(deephaven_rates), "Perspective": median(perspective_rates)}
            yield Row(
                f"W in one process, batches of {size:,}", median(alone), "rows/s", peers, at_least=20, is_headline=True
            )
            whole_rows.append(
                Row(f"W end to end, batches of {size:,}", median(whole), "rows/s", peers, at_least=5, is_headline=True)
            )
        yield from whole_rows
        middle, tail = end_to_end.measure_latency(plant, max(int(2000 * share), 10))
    yield Row("One publish to its change, median", middle * 1e3, "ms")
    yield Row("One publish to its change, 99th percentile", tail * 1e3, "ms")
