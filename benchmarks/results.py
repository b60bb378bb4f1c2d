"""The row through which every benchmark reports, and the file that keeps the rows."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import psutil

_FORMAT = 1

# Of the peers that have run. Each peer's module adds its own.
versions: dict[str, str] = {}


@dataclass(frozen=True)
class Row:
    measure: str
    ours: float
    unit: str
    # What ours is set beside, by name. None is a peer that could not be run.
    peers: dict[str, float | None] = field(default_factory=dict)
    # A target is one of these three: a bound on the ratio, or on our figure.
    at_least: float | None = None
    at_most: float | None = None
    under: float | None = None
    # Whether the chart shows it.
    is_headline: bool = False

    @property
    def best_peer(self) -> str | None:
        present = [name for name, figure in self.peers.items() if figure is not None]
        return (max if self.unit.endswith("/s") else min)(present, key=self.peers.get, default=None)

    @property
    def ratio(self) -> float | None:
        """Ours over the best peer's."""
        theirs = self.peers.get(self.best_peer)
        return self.ours / theirs if theirs else None

    @property
    def target(self) -> str:
        if self.under is not None:
            return f"under {self.under:,g} {self.unit}"
        if self.at_least is not None:
            return f"at least {self.at_least:g}x"
        return "" if self.at_most is None else f"at most {self.at_most:g}x"

    @property
    def verdict(self) -> str:
        if self.under is not None:
            return "met" if self.ours < self.under else "MISSED"
        if not self.target:
            return ""
        if self.ratio is not None and not (self.at_least or 0) <= self.ratio <= (self.at_most or self.ratio):
            return "MISSED"
        return "not judged" if self.ratio is None or None in self.peers.values() else "met"

    def cells(self) -> list[str]:
        peers = [f"{name} {'left out' if each is None else figure(each)}" for name, each in self.peers.items()]
        ratio = "" if self.ratio is None else f"{figure(self.ratio)}x"
        return [self.measure, f"{figure(self.ours)} {self.unit}", "; ".join(peers), ratio, self.target, self.verdict]

    def __str__(self) -> str:
        measure, ours, peers, ratio, target, verdict = self.cells()
        return f"{measure}: " + " | ".join(filter(None, [ours, peers, ratio, target and f"{target}: {verdict}"]))


@dataclass
class Run:
    """One benchmark's last run."""

    rounds: int
    machine: str
    rows: list[Row] = field(default_factory=list)
    seconds: float = 0
    failure: str | None = None


def figure(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux, Python {platform.python_version()}"
    )


def load(path: Path) -> tuple[dict[str, Run], dict[str, str]]:
    """The runs by benchmark, and the peers' versions."""
    kept = json.loads(path.read_text()) if path.exists() else {}
    if kept.get("format") != _FORMAT:
        return {}, {}
    runs = {name: Run(**run | {"rows": [_row(row) for row in run["rows"]]}) for name, run in kept["runs"].items()}
    return runs, kept["versions"]


def keep(path: Path, name: str, run: Run) -> None:
    """In place of that benchmark's earlier run. The others' stay."""
    runs, earlier_versions = load(path)
    plain = {
        each: asdict(kept) | {"rows": [_plain(row) for row in kept.rows]} for each, kept in (runs | {name: run}).items()
    }
    path.parent.mkdir(exist_ok=True)
    kept = {"format": _FORMAT, "versions": earlier_versions | versions, "runs": plain}
    (draft := path.with_suffix(".new")).write_text(json.dumps(kept, indent=1))
    draft.replace(path)


def _plain(row: Row) -> dict[str, Any]:
    return asdict(row) | {"ratio": row.ratio, "verdict": row.verdict}


def _row(plain: dict[str, Any]) -> Row:
    return Row(**{name: value for name, value in plain.items() if name not in ("ratio", "verdict")})
