"""What a feed simulation file says of its CSV file. mapped.py reads one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

# By the names down to a field that is not a tuple, its column: a name in the header, or a number from 1.
Places = Mapping[tuple[str, ...], str | int]


@dataclass(frozen=True)
class Dialect:
    places: Places
    skip_lines: int
    quote: str
    time_format: str | None
    # The column that gives the rows their timing.
    clock: int | None


def dated(format_: str) -> str:
    """A time of day alone is on 1970-01-01, as in Java."""
    return f"%Y-%m-%d {format_}" if re.search("%[HIT]", format_) and not re.search("%[YymdbBjF]", format_) else format_
