"""The table in docs/limits.md, and the case or the reason that each of its rows has."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/limits.md"
_UNITS = {"KiB": 1 << 10, "MiB": 1 << 20}


def figures():
    """Each row's "What" and "At most"."""
    rows = [line.split("|")[2:4] for line in PAGE.read_text().splitlines() if line.startswith("|")]
    return [(what.strip(), figure.strip()) for what, figure in rows[2:]]


def number_in(figure):
    digits, unit = re.match(r"([\d,]+) ?(\w*)", figure).groups()
    return int(digits.replace(",", "")) * _UNITS.get(unit, 1)


class Past(Exception):
    """What a user is told, or sees, of a limit that raises no error of tickplant's own."""


@dataclass
class Case:
    # Given a size, it returns if that works, and raises tickplant's error or Past if it does not.
    attempt: Callable[[int], None]
    # How many times the limit is far past it. It is None where things come one at a time, so none gets further.
    far: float | None = 100
    # What a size in bytes must leave for the framing around it.
    slack: int = 0
    # How far past it a size may still be let through.
    grace: int = 0
    # A pattern for the refusal, which otherwise must give the figure.
    says: str | None = None
    # The attempts, of "at", "past" and "far", that are left to `make limits`.
    costly: tuple[str, ...] = ()
    # Whether merely reaching the limit needs larger caps than the rest have.
    is_heavy: bool = False

    def sizes(self, limit):
        return {"at": limit - self.slack, "past": limit + self.grace + 1} | (
            {"far": int(limit * self.far)} if self.far else {}
        )


AT, FAR, ALL = ("at",), ("far",), ("at", "past", "far")
CASES: dict[str, list[Case]] = {}


def case(what, **options):
    def register(attempt):
        CASES.setdefault(what, []).append(Case(attempt, **options))
        return attempt

    return register


def all_kept(count, wanted):
    """For a limit past which something is cut short or forgotten."""
    if count != wanted:
        raise Past(f"only {count:,} were kept")
