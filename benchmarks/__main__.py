"""Runs each side in turn, checks its answers, and prints ratios of medians."""

import argparse
from collections.abc import Callable
from statistics import median

from benchmarks import (
    by_value,
    end_to_end,
    fix,
    gateway,
    in_process,
    load,
    long_run,
    page,
    perspective_peer,
    projects,
    replay,
    replication,
    spool,
    supervision,
    websocket,
)
from benchmarks.workload import W4, W

# By batch size: how many updates we and Perspective get, which is about a second's worth for each.
UPDATES = {1: (50_000, 300), 100: (1_000_000, 15_000), 1000: (2_000_000, 80_000), 10_000: (3_000_000, 300_000)}


def verdict(ratio: float, target: float) -> str:
    return f"{ratio:8,.{1 if ratio > 2 else 2}f}x {'met' if ratio >= target else 'MISSED':6}"


def scaled(updates: int, batch_size: int, share: float) -> int:
    return max(int(updates * share) // batch_size, 1) * batch_size


def live_queries(rounds: int, share: float) -> None:
    print("W, in rows a second. Targets: 15x Perspective in one process, and 3x end to end.")
    print(f"{'batch':>6} {'Perspective':>12} {'one process':>12} {'':16} {'end to end':>12}")
    with end_to_end.node() as plant:
        for size, counts in UPDATES.items():
            ours, theirs = (W.quotes(scaled(count, size, share)) for count in counts)
            rates = [
                (
                    perspective_peer.measure(W, theirs, size),
                    in_process.measure(W, ours, size),
                    end_to_end.measure(plant, W, ours, size),
                )
                for _ in range(rounds)
            ]
            peer, alone, whole = map(median, zip(*rates, strict=True))
            print(f"{size:6,} {peer:12,.0f} {alone:12,.0f} {verdict(alone / peer, 15)}", end=" ")
            print(f"{whole:12,.0f} {verdict(whole / peer, 3)}")
        middle, tail = end_to_end.measure_latency(plant, max(int(2000 * share), 10))
    print(f"One publish to its change: median {middle * 1e3:.2f} ms, 99th percentile {tail * 1e3:.2f} ms")


def worst_case(rounds: int, share: float) -> None:
    print("W4 beside W, in one process, in rows a second. Target: a fifth of W.")
    for size, (count, _) in UPDATES.items():
        given = [(workload, workload.quotes(scaled(count, size, share))) for workload in (W, W4)]
        rates = [[in_process.measure(*each, size) for each in given] for _ in range(rounds)]
        usual, worst = map(median, zip(*rates, strict=True))
        print(f"{size:6,} {usual:12,.0f} {worst:12,.0f} {verdict(worst / usual, 0.2)}")


def actors(rounds: int, share: float) -> None:
    with end_to_end.node() as plant:
        sizes = supervision.idle_megabytes(plant)
        ours = supervision.our_restart_seconds(plant, rounds)
    theirs = supervision.supervisord_restart_seconds(rounds)
    listed = ", ".join(f"{kind} {size:.1f} MB" for kind, size in sizes.items())
    print(f"Idle, target under 12 MB: {listed}: {'met' if max(sizes.values()) < 12 else 'MISSED'}")
    print(f"SIGKILL to serving, target 10x: {ours * 1e3:.0f} ms,", end=" ")
    print(f"supervisord {theirs * 1e3:,.0f} ms: {verdict(theirs / ours, 10)}")


BENCHMARKS: dict[str, Callable[[int, float], None]] = {
    "live-queries": live_queries,
    "worst-case": worst_case,
    "by-value": by_value.run,
    "actors": actors,
    "projects": projects.run,
    "gateway": gateway.run,
    "load": load.run,
    "websocket": websocket.run,
    "fix": fix.run,
    "page": page.run,
    "replication": replication.run,
    "replay": replay.run,
    "spool": spool.run,
    "long-run": long_run.run,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=BENCHMARKS)
    parser.add_argument("--brief", action="store_true", help="only to see that they work; the figures mean nothing")
    options = parser.parse_args()
    for name in options.only or BENCHMARKS:
        BENCHMARKS[name](*((1, 0.01) if options.brief else (5, 1.0)))
        print(flush=True)
