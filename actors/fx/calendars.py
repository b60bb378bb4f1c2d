"""The days on which each currency settles, and a user's corrections to them."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date, timedelta
from functools import cache
from pathlib import Path

from tickplant.tuples.errors import DefinitionError, Error, NotFoundError
from tickplant.tuples.times import format_timestamp

FIRST_YEAR, LAST_YEAR = 2000, 2099
CURRENCIES = ("AUD", "CAD", "CHF", "EUR", "GBP", "JPY", "MXN", "NOK", "NZD", "SEK", "USD")
_MAX_CORRECTIONS = 100_000
_COLUMNS = "a holidays file has the columns currency, date (as 2027-01-31) and, if any row is a removal, action"


class Calendars:
    def __init__(self, corrections: Mapping[tuple[str, date], bool] | None = None) -> None:
        """A correction says whether a currency is closed on a day."""
        self._corrections = corrections or {}
        self._listed_years = {(currency, day.year) for currency, day in self._corrections}

    def is_open(self, currency: str, day: date) -> bool:
        if currency not in CURRENCIES and (currency, day.year) not in self._listed_years:
            raise NotFoundError(
                f"there is no holiday calendar for {currency} in {day.year}; list its holidays in a holidays file. "
                f"Those built in are {', '.join(CURRENCIES)}"
            )
        if not FIRST_YEAR <= day.year <= LAST_YEAR:
            raise NotFoundError(f"holiday calendars run from {FIRST_YEAR} to {LAST_YEAR}, and {day} is outside them")
        return day.weekday() < 5 and not self._corrections.get((currency, day), day in _holidays(currency, day.year))


class Weekdays(Calendars):
    def is_open(self, currency: str, day: date) -> bool:
        return day.weekday() < 5


@cache
def _holidays(currency: str, year: int) -> frozenset[date]:
    from holidays import country_holidays, financial_holidays

    def market(code: str) -> list[date]:
        return list(financial_holidays(code, years=year))

    def country(code: str, part: str | None = None, *categories: str) -> list[date]:
        return list(country_holidays(code, part, year, categories=categories or None))

    def monday(month: int, nth: int) -> date:
        first = date(year, month, 1)
        return first + timedelta(-first.weekday() % 7 + 7 * (nth - 1))

    sources: dict[str, Callable[[], Iterable[date]]] = {
        "AUD": lambda: country("AU", "NSW", "public", "bank"),
        # Payments close on the federal holidays, and on Toronto's Family Day and Civic Holiday.
        "CAD": lambda: [*country("CA", None, "government"), monday(8, 1), *[monday(2, 3)] * (year >= 2008)],
        "CHF": lambda: [*country("CH", "ZH"), date(year, 1, 2)],
        "EUR": lambda: market("XECB"),
        "GBP": lambda: country("GB", "ENG"),
        "JPY": lambda: country("JP", None, "public", "bank"),
        "MXN": lambda: market("XMEX"),
        "NOK": lambda: [*country("NO"), date(year, 12, 24)],
        "NZD": lambda: [*country("NZ", "WGN"), *country("NZ", "AUK")],
        "SEK": lambda: country("SE", None, "public", "de_facto"),
        # Unlike the government, the Federal Reserve is open on the Friday before a Saturday's holiday.
        "USD": lambda: market("XFED"),
    }
    return frozenset(sources.get(currency, list)())


def read_calendars(path: Path | None) -> Calendars:
    """The built-in calendars, with the corrections in a holidays file."""
    corrections: dict[tuple[str, date], bool] = {}
    for currency, day, action in [] if path is None else _read_rows(path):
        code, verb = str(currency or "").strip().upper(), str(action or "add").strip().lower()
        row = f"{path}, the row for {code or 'no currency'} on {day or 'no date'}"
        if not (len(code) == 3 and code.isascii() and code.isalpha() and day):
            raise DefinitionError(f"{row}: each row needs a currency code of three letters, and a date")
        if verb not in ("add", "remove"):
            raise DefinitionError(f"{row}: the action is add or remove; got {action!r}")
        if corrections.setdefault((code, day), verb == "add") != (verb == "add"):
            raise DefinitionError(f"{row}: that day is both added and removed; keep one")
    return Calendars(corrections)


def _read_rows(path: Path) -> list[tuple[object, date | None, object]]:
    from tickplant.tuples.convert import to_dicts
    from tickplant.tuples.files import reading
    from tickplant.tuples.files.settings import Settings
    from tickplant.tuples.files.source import Source

    settings = Settings.of(None, None, "date", None, None, None, None, None)
    with reading.scratch() as stack:
        source = Source(path, None, stack)
        try:
            contents = reading.read(source, settings, None, stack, lambda step, share: None)
        except Error as error:
            raise DefinitionError(f"{_without_options(str(error))}; {_COLUMNS}") from None
        if contents.size > _MAX_CORRECTIONS:
            raise DefinitionError(f"{path} has {contents.size:,} rows; the limit is {_MAX_CORRECTIONS:,}")
        read = [row for batch in contents.batches() for row in to_dicts(batch, contents.fields, sparse=True)]
    rows = [{name.strip().lower(): value for name, value in row.items()} for row in read]
    for name, value in (item for row in rows for item in row.items()):
        # Other columns are notes, but a removal under a misspelt heading must not pass for an addition.
        if name != "action" and str(value).strip().lower() == "remove":
            raise DefinitionError(f"{path} has {value!r} in the column {name!r}; {_COLUMNS}")
    return [(row.get("currency"), _day(row.get("date"), path), row.get("action")) for row in rows]


def _without_options(message: str) -> str:
    """The loader's remedies are options of `tickplant load`, which do not apply here."""
    return re.sub(r"[;.,] [^;.]*--[a-z].*", "", message.replace("--time names", "it needs"))


def _day(time: int | None, path: Path) -> date | None:
    if time is None:
        return None
    days, rest = divmod(time, 86_400 * 10**9)
    if rest:
        raise DefinitionError(f"{path}: {format_timestamp(time)} has a time of day; give the date alone")
    return date(1970, 1, 1) + timedelta(days)
