"""Java's date patterns as strptime formats."""

import re

from tickplant.tuples.errors import DefinitionError

_BY_RUN = {"yy": "%y", "YY": "%y", "MMM": "%b", "MMMM": "%B"}
_BY_LETTER = dict(zip("yYMdDHhmsSaEZX", ["%" + each for each in "YYmdjHIMSfpazz"], strict=True))


def to_strptime(pattern: str) -> str:
    def translate(found: re.Match[str]) -> str:
        if found["letter"] is None:
            return (found[0][1:-1].replace("''", "'") or "'" if found[0][0] == "'" else found[0]).replace("%", "%%")
        if (directive := _BY_RUN.get(found[0]) or _BY_LETTER.get(found["letter"])) is None:
            raise DefinitionError(f"{found[0][:9]!r} in TimestampFormat cannot be read; give time-format in its place")
        return directive

    format_ = re.sub(r"'(?:[^']|'')*'|(?P<letter>[A-Za-z])(?P=letter)*|%", translate, pattern)
    # People write hh for HH, and Java then reads hours past 12 all the same.
    return format_ if "%p" in format_ else format_.replace("%I", "%H")
