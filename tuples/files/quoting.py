"""Lines that people type, cut into cells. The csv module would not say which spaces stood inside quotes."""

import re
from functools import cache


@cache
def _cell(separator: str) -> re.Pattern[str]:
    pad, mark = rf"[^\S{re.escape(separator)}]*+", re.escape(separator)
    return re.compile(rf'{pad}(?:"((?:[^"]++|"")*+)"{pad}|(?!")([^{mark}]*+))({mark}|\Z)')


def split_cells(line: str, separator: str) -> list[str] | None:
    """Without the spaces round them. None if a quote is left open, or has text straight after it."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    cells, at = [], 0
    while found := _cell(separator).match(line, at):
        cells.append(found[2].strip() if found[1] is None else found[1].replace('""', '"'))
        if not found[3]:
            return cells
        at = found.end()
    return None
