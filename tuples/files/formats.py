"""The ways in which vendors spell a time, as strptime formats."""

import re

from tickplant.tuples.errors import DefinitionError

EPOCH_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_FULL_MONTH = f"{_MONTH}(?i:uary|ruary|ch|il|e|y|ust|tember|ober|ember)"
# In these formats, < and > stand for the day and the month, in an order that is yet to be found.
_DATES = [
    (r"\d{4}([-/.])\d\d?([-/.])\d\d?", r"%Y\1%m\2%d"),
    (r"\d\d?([-/.])\d\d?([-/.])\d{4}", r"<\1>\2%Y"),
    (rf"\d\d?([- /]){_MONTH}([- /])\d{{4}}", r"%d\1%b\2%Y"),
    (rf"\d\d?([- /]){_FULL_MONTH}([- /])\d{{4}}", r"%d\1%B\2%Y"),
    (rf"{_MONTH} \d\d?(,? )\d{{4}}", r"%b %d\1%Y"),
    (rf"{_FULL_MONTH} \d\d?(,? )\d{{4}}", r"%B %d\1%Y"),
    (r"\d\d?([-/.])\d\d([-/.])\d\d", r"<\1>\2%y"),
    (r"\d\d?/\d/\d\d", "</>/%y"),
    (rf"\d\d?([- /]){_MONTH}([- /])\d\d", r"%d\1%b\2%y"),
]
_COMPACT_DATE = (r"(?:19|20)\d{6}", "%Y%m%d")
_CLOCKS = [
    (r"\d\d?:\d\d:\d\d([.,])\d{1,9}", r"%H:%M:%S\1%n"),
    (r"\d\d?:\d\d:\d\d", "%H:%M:%S"),
    (r"\d\d?:\d\d", "%H:%M"),
    (r"\d{6}([.,])\d{1,9}", r"%H%M%S\1%n"),
    (r"\d{6}(?:\d{3}){1,3}", "%H%M%S%n"),
    (r"\d{6}", "%H%M%S"),
    (r"\d{4}", "%H%M"),
]
_BEFORE_CLOCK = r"(?:[T_D-]|,? +)"
_OFFSET = r"[-+](?:0\d|1[0-4])(?::?[0-5]\d)?"
_AFTER_CLOCK = re.compile(rf"( ?[AaPp][Mm])?( ?(?:Z|UTC|GMT)?)({_OFFSET})?")
_DIRECTIVES = {"Y": r"\d{4}", "y": r"\d\d", "n": r"\d{1,9}", "z": _OFFSET, "%": "%"}

# Narrower than what can be read: unless a user says so, 20240119 is a number and 20240119-0001 is an order's id.
TIME = (
    rf"(?:{'|'.join(date for date, _ in _DATES)})(?:{_BEFORE_CLOCK}\d.*)?"
    r"|(?:19|20)\d{6}(?:[T ]\d{6}|[T -]\d\d?:\d\d).*"
)


def format_of(text: str) -> str | None:
    for date_pattern, date_format in [*_DATES, _COMPACT_DATE]:
        if date := re.match(date_pattern, text, re.ASCII):
            if date.end() == len(text):
                return date.expand(date_format)
            gap = re.match(_BEFORE_CLOCK + "?" * (date_pattern == _COMPACT_DATE[0]), text[date.end() :])
            if gap and (clock := _clock_format(text[date.end() + gap.end() :])):
                return date.expand(date_format) + gap[0] + clock
    return None


def _clock_format(text: str) -> str | None:
    for pattern, format_ in _CLOCKS:
        if (clock := re.match(pattern, text, re.ASCII)) and (rest := _AFTER_CLOCK.fullmatch(text, clock.end())):
            noon, zone, offset = rest.groups("")
            format_ = clock.expand(format_)
            return (f"{format_.replace('%H', '%I')}{noon[:-2]}%p" if noon else format_) + zone + ("%z" * bool(offset))
    return None


def in_order(format_: str, is_day_first: bool) -> str:
    return format_.replace("<", "%d" if is_day_first else "%m").replace(">", "%m" if is_day_first else "%d")


def checked_format(given: str) -> str:
    """A user's format as DuckDB spells it. Python's %f stops at six digits, and DuckDB's %n goes on to nine."""
    if (unit := {"%s": "s", "µs": "us"}.get(given, given)) in EPOCH_UNITS:
        return unit
    longhand = {"%f": "%n", "%g": "%n", "%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%e": "%d"}
    format_ = re.sub("%-?(.)", lambda found: longhand.get(f"%{found[1]}", f"%{found[1]}"), given)
    used = set(re.findall("%(.?)", format_))
    if "Z" in used:
        raise DefinitionError(
            "a zone's abbreviation can mean several zones; write it out in --time-format, and pass --tz"
        )
    for unknown in used - set("YymdbBjaAHIMSnpz%"):
        raise DefinitionError(
            f"--time-format does not know %{unknown}; it takes a format such as '%d/%m/%Y %H:%M:%S.%f'"
        )
    if not (used & set("Yy") and used & set("mbBj")):
        raise DefinitionError(
            "--time-format needs a year and a month, as in '%d/%m/%Y %H:%M:%S.%f', or is an epoch's unit: "
            "s, ms, us or ns. For two columns, put a space between their formats"
        )
    if ("I" in used) != ("p" in used):
        raise DefinitionError("in --time-format, %I goes with %p (AM or PM), and %H without it")
    return format_


def pattern_of(format_: str) -> str:
    """Stricter than strptime, which would read 2020111 as a date and 24 as a year of the first century."""
    tokens = re.findall("%.|.", format_, re.DOTALL)
    is_digits = [token[1:] in list("YymdjHIMSn") for token in ["", *tokens, ""]]
    parts = []
    for at, token in enumerate(tokens, 1):
        if len(token) == 1:
            parts.append(" +" if token == " " else re.escape(token))
        elif token[1] in _DIRECTIVES:
            parts.append(_DIRECTIVES[token[1]])
        elif is_digits[at]:
            width = 3 if token == "%j" else 2
            parts.append(rf"\d{{{width if is_digits[at - 1] or is_digits[at + 1] else 1},{width}}}")
        else:
            parts.append("[A-Za-z]+")
    return "".join(parts)


def names_its_zone(format_: str) -> bool:
    return "%z" in format_ or format_.endswith(("Z", "UTC", "GMT"))
