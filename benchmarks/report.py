"""The kept rows as Markdown tables, and the headline ones as a chart."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks import results
from benchmarks.results import Row, figure

_HEAD = "| Measure | tickplant | Beside | Ratio | Target | |\n|---|---:|---|---:|---|---|"
# The chart has its own background, and so reads the same on a light page and a dark one.
_PAPER, _INK, _FAINT, _MET, _MISSED = "#ffffff", "#1f2328", "#d0d7de", "#2f6fbd", "#d9822b"


def write(kept: Path, order: list[str], chart: Path) -> None:
    runs, versions = results.load(kept)
    if not (runs := {name: runs[name] for name in order if name in runs}):
        raise SystemExit(f"there are no rows in {kept}; run `make bench` first")
    machines = " and on ".join(sorted({run.machine for run in runs.values()}))
    rounds = " or ".join(map(str, sorted({run.rounds for run in runs.values()})))
    peers = ", ".join(f"{name} {version}" for name, version in versions.items())
    print(f"Measured on {machines}, with `--rounds` {rounds}.\nPeers: {peers or 'none'}.")
    if absent := [f"`{name}`" for name in order if name not in runs]:
        print(f"Not run: {', '.join(absent)}.")
    if headlines := [row for run in runs.values() for row in run.rows if row.is_headline and row.ratio]:
        draw(headlines, chart)
        print(f"\n![How many times as fast as the faster peer]({chart.name})")
    for name, run in runs.items():
        print(f"\n**`{name}`**" + (f" failed: {run.failure}" if run.failure else ""))
        if run.rows:
            print("", _HEAD, *(f"| {' | '.join(row.cells())} |" for row in run.rows), sep="\n")


def draw(rows: list[Row], path: Path) -> None:
    style = {"font.size": 9, "svg.hashsalt": "", "text.color": _INK, "xtick.color": _INK, "ytick.color": _INK}
    with rc_context(style):
        chart = Figure((7.6, 0.9 + 0.25 * len(rows)), facecolor=_PAPER, layout="constrained")
        axes, extent = chart.subplots(), [1.0]
        for at, row in enumerate(rows):
            # For a time, less is faster.
            speed, target = (row.ratio, row.at_least) if row.at_least else (1 / row.ratio, 1 / row.at_most)
            axes.barh(at, speed - 1, 0.62, left=1, color=_MISSED if row.verdict == "MISSED" else _MET)
            axes.plot([target] * 2, [at - 0.42, at + 0.42], color=_INK, linewidth=1.4)
            label = f"{figure(speed)}x {row.best_peer}" + (", missed" if row.verdict == "MISSED" else "")
            axes.annotate(label, (max(speed, target), at), (5, 0), textcoords="offset points", va="center")
            extent += [speed, target]
        axes.set(xscale="log", xlim=(min(extent) * 0.8, max(extent) * 9), ylim=(len(rows) - 0.4, -0.6))
        ticks = [each for each in (0.1, 1, 10, 100, 1000) if min(extent) * 0.8 <= each <= max(extent) * 9]
        axes.set_xticks(ticks, [f"{each:,}x" for each in ticks])
        axes.set_yticks(range(len(rows)), [row.measure for row in rows])
        axes.tick_params(which="both", length=0)
        axes.grid(axis="x", color=_FAINT)
        axes.set_axisbelow(True)
        axes.spines[:].set_visible(False)
        chart.suptitle("How many times as fast as the faster peer. The black mark is the target.", fontsize=10)
        chart.savefig(path, metadata={"Date": None, "Creator": None})
