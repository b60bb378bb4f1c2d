"""The symbol grammar: <CCY1><CCY2><POINT>[-<POINT>]."""

import math
import re
from dataclasses import dataclass
from datetime import date

from tickplant.tuples.errors import DefinitionError

_LONGEST_SYMBOL = 40
_MOST = {"W": 2600, "M": 600, "Y": 50, "IMM": 200}
_POINTS = "ON, TN, SP, SN, SW, a tenor such as 2W, 3M or 1Y, IMM1, or a date as YYYYMMDD"
# The least and most days from spot, before any holiday. They tell a swap that runs backwards on every trade date.
_DAYS = {"ON": (-1, -1), "TN": (0, 0), "SP": (0, 0), "SN": (1, 1), "W": (7, 7), "M": (28, 31), "Y": (365, 366)}


@dataclass(frozen=True, slots=True)
class Tenor:
    """The unit is ON, TN, SP, SN, W, M, Y or IMM."""

    unit: str
    count: int = 1

    def __str__(self) -> str:
        if self.unit == "IMM":
            return f"IMM{self.count}"
        return f"{self.count}{self.unit}" if self.unit in _MOST else self.unit


Point = Tenor | date
ON, TN, SP, SN = map(Tenor, ("ON", "TN", "SP", "SN"))


@dataclass(frozen=True, slots=True)
class Symbol:
    base: str
    terms: str
    far: Point
    near: Point | None = None

    @property
    def pair(self) -> str:
        return self.base + self.terms

    @property
    def tenor(self) -> str:
        points = [self.far] if self.near is None else [self.near, self.far]
        return "-".join(str(point).replace("-", "") for point in points)

    @property
    def is_swap(self) -> bool:
        return self.near is not None or self.far in (ON, TN, SN)


def parse_symbol(text: str) -> Symbol:
    try:
        return _parse(text.strip())
    except ValueError as error:
        shown = text if len(text) <= _LONGEST_SYMBOL else text[:_LONGEST_SYMBOL] + "..."
        raise DefinitionError(f"{shown!r} is not an FX symbol: {error}") from None


def _parse(text: str) -> Symbol:
    if len(text) > _LONGEST_SYMBOL:
        raise ValueError(f"it is longer than {_LONGEST_SYMBOL} characters")
    if not re.match("[A-Za-z]{6}", text):
        raise ValueError("it must begin with two currency codes of three letters, with nothing between, as EURCHF3M")
    base, terms, rest = text[:3].upper(), text[3:6].upper(), text[6:]
    if base == terms:
        raise ValueError(f"both currencies are {base}")
    if not rest:
        raise ValueError(f"a tenor or a date must follow the currencies; for spot, write {base}{terms}SP")
    if re.search(r"\d{4}-\d\d-\d\d(?!\w)", rest):
        raise ValueError("write a date as YYYYMMDD, since a hyphen parts the two legs of a swap")
    if len(legs := rest.split("-")) > 2:
        raise ValueError(f"it has {len(legs)} legs, and a swap has two")
    if not all(legs):
        raise ValueError("a hyphen needs a tenor or a date on each side, as in EURUSD1M-3M")
    *near, far = map(_parse_point, legs)
    if near and _runs_backwards(near[0], far):
        raise ValueError(f"the far leg {legs[1]} must come after the near leg {legs[0]}")
    return Symbol(base, terms, far, *near)


def _parse_point(given: str) -> Point:
    text = given.upper() if given.isascii() else ""
    if text in ("ON", "TN", "SP", "SN"):
        return Tenor(text)
    if text == "SW":
        return Tenor("W")
    if parts := re.fullmatch(r"(?P<count>\d+)(?P<unit>[WMY])", text) or re.fullmatch(
        r"(?P<unit>IMM)(?P<count>\d+)", text
    ):
        unit, count = parts["unit"], int(parts["count"])
        if not 1 <= count <= _MOST[unit]:
            raise ValueError(f"the tenor {given} is outside {Tenor(unit)} to {Tenor(unit, _MOST[unit])}")
        return Tenor(unit, count)
    if not text.isdigit():
        raise ValueError(f"{given!r} is neither a tenor nor a date; write {_POINTS}")
    if len(text) != 8:
        raise ValueError(f"{given} needs W, M or Y to be a tenor, or eight digits to be a date as YYYYMMDD")
    try:
        return date(int(text[:4]), int(text[4:6]), int(text[6:]))
    except ValueError as error:
        raise ValueError(f"{given} is not a date as YYYYMMDD ({error})") from None


def _runs_backwards(near: Point, far: Point) -> bool:
    if isinstance(near, date) or isinstance(far, date):
        return isinstance(near, date) and isinstance(far, date) and far <= near
    months = {"M": 1, "Y": 12}
    if near.unit == far.unit or {near.unit, far.unit} == months.keys():
        return far.count * months.get(far.unit, 1) <= near.count * months.get(near.unit, 1)
    earliest, latest = _DAYS.get(near.unit, (1, math.inf))[0], _DAYS.get(far.unit, (1, math.inf))[1]
    return latest * far.count <= earliest * near.count
