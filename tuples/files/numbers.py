"""Numbers as people write them, to numbers that are exactly those."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tickplant.tuples.arrow import arrow_type
from tickplant.tuples.files.cells import (
    DIGITS,
    Cells,
    Found,
    Misfit,
    conform,
    flags,
    matches,
    present,
    refuse,
    show,
    text_bytes,
)
from tickplant.tuples.types import DOUBLE, LONG, STRING, Kind, Type, decimal_type

_SPACERS = " \u00a0\u202f\u2009'\u2019"
_MINUS = "\u2212"
_OTHER_MARK = {".": ",", ",": "."}
_NOT_A_NUMBER = "(?i:[-+]?nan)"
_NOT_FINITE = f"{_NOT_A_NUMBER}|(?i:[-+]?inf(?:inity)?)"


def _signed(digits: str) -> str:
    """Accountants put a negative number in brackets, or its sign last."""
    return rf"[-+{_MINUS}]?(?:{digits})|\((?:{digits})\)|(?:{digits})-"


def _number(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACERS}]\d{{3}})+"
    return _signed(rf"(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|{grouped}(?:[{mark}]\d+)?")


_NUMBER = {mark: _number(mark) for mark in ".,"}
_THREE_DIGITS_AFTER = {mark: _signed(rf"[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ".,"}
# NAN and INF are tickers.
NUMBER = "|".join([*_NUMBER.values(), "NaN|nan|-?(?:inf|Inf|Infinity)"])


def decimal_mark(columns: list[Cells], separator: str) -> str:
    """The mark that the file's numbers show. Raises Misfit where they could be read two ways."""
    has_commas = any(ord(",") in each.alphabet for each in columns)
    if separator == "," and not has_commas:
        return "."

    def first(mark: str, pattern: str, unless: str | None = None) -> Found | None:
        return _earliest(each.first(pattern, unless) for each in columns if ord(mark) in each.alphabet)

    fractions = {mark: first(mark, _NUMBER[mark], _NUMBER[other]) for mark, other in _OTHER_MARK.items()}
    # 1,234,567 shows the mark as surely as 0.5 does.
    groups = {mark: first(other, _NUMBER[mark], f"[^{other}]*|{_NUMBER[other]}") for mark, other in _OTHER_MARK.items()}
    point, comma = (fractions[mark] or groups[mark] for mark in ".,")
    if point and comma:
        earlier, later = sorted([point, comma])
        raise later.misfit(f"and the earlier {show(earlier.text)} have different decimal marks; correct one of them")
    mark = "," if comma else "."
    other = _OTHER_MARK[mark]
    if not (point or comma):
        doubt = _earliest(first(each, _THREE_DIGITS_AFTER[each]) for each in ".,")
    elif groups[mark]:
        doubt = None
    else:
        # One mistyped mark must not make a price a thousand times larger. Volumes such as 1,234 are no such case.
        suspects = [each for each in columns if ord(other) in each.alphabet and (comma or ord(".") in each.alphabet)]
        doubt = _earliest(each.first(_THREE_DIGITS_AFTER[other]) for each in suspects)
    if doubt:
        raise doubt.misfit(
            "could be a fraction or have a thousands mark; "
            "pass --decimal-comma if a half is written 0,5 here, or --no-decimal-comma if it is 0.5"
        )
    return mark


def number_type(cells: Cells, mark: str) -> Type:
    """For a column that is mostly numbers. One with a whole number such as 0700, or a huge one, holds codes."""
    if not cells.holds_only(DIGITS + b"-") and cells.first(rf".*\d.*[{mark}eE].*|[^{mark}]*[{mark}]\d.*|{_NOT_FINITE}"):
        return DOUBLE
    for piece in cells:
        texts = pc.ascii_trim_whitespace(piece)
        lengths = pc.binary_length(texts).fill_null(0).to_numpy()
        odd = texts.filter((lengths > 18) | (flags(pc.starts_with(texts, "0")) & (lengths > 1)))
        if matches(odd, r"0\d+|-?\d{20,}").any():
            return STRING
        try:
            odd.filter(matches(odd, r"-?\d+")).cast(pa.int64())
        except pa.ArrowInvalid:
            return STRING
    return LONG


def read_numbers(cells: Cells, type_: Type, mark: str) -> Cells:
    # Arrow's own parsers are strict enough for these characters, and much faster than a pattern.
    is_plain = cells.holds_only(DIGITS + b"-" + (b"" if type_.is_integer else mark.encode()))

    def read(piece: pa.Array) -> pa.Array:
        if is_plain:
            with suppress(pa.ArrowInvalid, Misfit):
                return _parse(piece if mark == "." else pc.replace_substring(piece, mark, "."), type_)
        return _parse(_plain(piece, type_, mark), type_)

    return cells.map(read)


def _plain(piece: pa.Array, type_: Type, mark: str) -> pa.Array:
    """With a decimal point, a leading minus if any, and no other marks."""
    texts = present(piece)
    if type_.kind is not Kind.DOUBLE:
        texts = pc.if_else(matches(texts, _NOT_A_NUMBER), None, texts)
    allowed = f"{_NUMBER[mark]}|{_NOT_FINITE}" if type_.kind is Kind.DOUBLE else _NUMBER[mark]
    is_bad = flags(texts.is_valid()) & ~matches(texts, allowed)
    is_foreign = is_bad.any() and re.fullmatch(_NUMBER[_OTHER_MARK[mark]], str(texts[int(is_bad.argmax())]), re.ASCII)
    refuse(is_bad, texts, f"is not a number{f' with {mark!r} as its decimal mark' if is_foreign else ''}")
    data = text_bytes(texts)
    for old, new in [
        *((each, "") for each in f"{_OTHER_MARK[mark]}{_SPACERS})"),
        (",", "."),
        (_MINUS, "-"),
        ("(", "-"),
    ]:
        if old.encode() in data:
            texts = pc.replace_substring(texts, old, new)
    if pc.any(pc.ends_with(texts, "-")).as_py():
        texts = pc.replace_substring_regex(texts, "^(.*)-$", r"-\1")
    return pc.ascii_ltrim(texts, "+")


def _parse(texts: pa.Array, type_: Type) -> pa.Array:
    if type_.kind is Kind.DOUBLE:
        return _to_doubles(texts)
    if type_.is_decimal:
        return conform(texts, type_)
    with suppress(pa.ArrowInvalid):
        return texts.cast(arrow_type(type_))
    try:
        whole = conform(texts, decimal_type(0, 38))  # 12.0 and 1e3 are whole, and must not pass through a float.
    except Misfit as misfit:
        raise Misfit(misfit.row, f"{show(str(texts[misfit.row]))} does not fit the type {type_}") from None
    return conform(whole, type_)


def _to_doubles(texts: pa.Array) -> pa.Array:
    doubles = texts.cast(pa.float64())
    values = doubles.to_numpy(zero_copy_only=False)
    if (is_large := np.abs(values) >= 2.0**53).any():
        refuse(np.isinf(values) & ~matches(texts, _NOT_FINITE), texts, "is too large for a double")
        for row in np.flatnonzero(is_large & matches(texts, r"-?\d{1,300}")):
            if int(texts[row].as_py()) != int(values[row]):
                raise Misfit(int(row), f"{show(str(texts[row]))} has more digits than a double holds")
    return doubles


def _earliest(found: Iterable[Found | None]) -> Found | None:
    return min(filter(None, found), default=None)
