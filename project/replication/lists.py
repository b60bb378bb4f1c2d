"""The instrument list and the type-mapping file, as editors and spreadsheets save them."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path

from tickplant.project.files import FileError, read_bytes
from tickplant.project.replication.mapping import Rule, parse_rule
from tickplant.tuples.errors import DefinitionError

# The symbols go to the source in one message's head.
MAX_INSTRUMENTS, MAX_INSTRUMENT_BYTES = 50_000, 900_000

# TimeBase's. Only these are taken for a type when a spreadsheet has put it in a cell of its own.
_TYPES = {"EQUITY", "OPTION", "FUTURE", "BOND", "FX", "INDEX", "ETF", "CUSTOM", "SIMPLE_OPTION", "EXCHANGE", "CFD"}
_TYPES |= {"TRADING_SESSION", "STREAM", "DATA_CONNECTOR", "EXCHANGE_TRADED_SYNTHETIC", "SYSTEM", "UNKNOWN"}
_INSTRUMENT_HEADING = re.compile(r"(instrument|symbol|ticker|type|instrument[ _]?type)s?", re.IGNORECASE)
_MAPPING_HEADING = re.compile(r"(source|target|from|to|old|new|kind|type|stream|mapping|class|field|name|[ _/])+", re.I)


def instrument(text: str) -> str:
    """As `TYPE:SYMBOL`, or a bare symbol, which may be of any type."""
    type_, colon, symbol = (part.strip() for part in text.partition(":"))
    if not type_ or (colon and not (symbol and type_.isidentifier())):
        raise DefinitionError(f"{text[:60]!r} is not an instrument; write TYPE:SYMBOL, as in FX:EUR/USD, or a symbol")
    return f"{type_.upper()}:{symbol}" if colon else type_


def read_instruments(path: Path) -> list[str]:
    """A line that might be a symbol is never passed over, since its rows would be missing from the copy unnoticed."""
    lines = [(number, _entries(cells)) for number, cells in _lines(path)]
    while lines and _is_title(lines):
        del lines[0]
    traits = [set().union(*map(_traits, entries)) for _, entries in lines]
    counts = Counter(trait for each in traits for trait in each)
    found: list[str] = []
    for (number, entries), own in zip(lines, traits, strict=True):
        # Titles are likeliest at the top. Further down, BRK B or btcusdt is no surprise, and alone nor is Brent.
        suspect = {"phrase"} if len(lines) == 1 else {"phrase", "capitalised"} if found else own
        if any(2 * (counts[trait] - 1) < len(lines) for trait in own & suspect):
            raise FileError(
                f"{', '.join(entries)[:60]!r} is unlike the other instruments, and may be a title. If it is, put # "
                "before it; if not, give its type, as in EQUITY:BRK B",
                path,
                number,
            )
        try:
            found += map(instrument, entries)
        except DefinitionError as error:
            raise FileError(str(error), path, number) from None
    if not found:
        raise FileError("it names no instrument; to copy them all, give no list", path)
    return found


def read_mapping(path: Path) -> list[str]:
    rules: list[Rule] = []
    for number, cells in _lines(path):
        is_title = len(cells) == 1 and " " in cells[0] and cells[0].split()[0].lower() not in ("class", "field")
        if not rules and (is_title or all(map(_MAPPING_HEADING.fullmatch, cells))):
            continue
        try:
            rules.append(parse_rule(cells))
        except DefinitionError as error:
            raise FileError(str(error), path, number) from None
    return list(map(str, rules))


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The cells of each line that says something. No name holds a separator, so any of them will do."""
    content = read_bytes(path)
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise FileError("it is not UTF-8; save it so", path, content.count(b"\n", 0, error.start) + 1) from None
    for number, line in enumerate(text.splitlines(), 1):
        cells = [cell for each in re.split(r"[,;\t|]", line) if (cell := each.strip().strip('"').strip())]
        if cells and not cells[0].startswith("#") and cells != ["sep="]:
            yield number, cells


def _entries(cells: list[str]) -> list[str]:
    if len(cells) == 2 and not any(map(_is_typed, cells)):
        for type_, symbol in (cells, cells[::-1]):
            if type_.upper() in _TYPES:
                return [f"{type_}:{symbol}"]
    # A symbol may hold a space, so spaces part instruments only where each has its type.
    return [each for cell in cells for each in (cell.split() if all(map(_is_typed, cell.split())) else [cell])]


def _is_title(lines: list[tuple[int, list[str]]]) -> bool:
    """Whether the first is beyond doubt: the columns' headings, or a phrase above instruments that all have types."""
    first = lines[0][1]
    if all(map(_INSTRUMENT_HEADING.fullmatch, first)):
        return True
    rest = dropwhile(_is_phrase, (entries for _, entries in lines))
    return _is_phrase(first) and {_has_plain_type(each) for entries in rest for each in entries} == {True}


def _is_phrase(entries: list[str]) -> bool:
    return not any(map(_has_plain_type, entries)) and "phrase" in _traits(entries[0])


def _traits(entry: str) -> set[str]:
    """What it has in common with a title. Symbols have each too, but then most of a list does."""
    if _has_plain_type(entry):
        return set()
    words = entry.replace(":", " ").split()
    has = {
        "spaced": len(words) > 1,
        "lower case": entry.islower(),
        "capitalised": any(each.isalpha() and each.istitle() and len(each) > 2 for each in words),
        "phrase": len(words) > 1 and any(each.isalpha() and each.islower() and len(each) > 1 for each in words),
    }
    return {trait for trait, is_so in has.items() if is_so}


def _has_plain_type(entry: str) -> bool:
    """Unlike `Desk: London`."""
    type_, _, symbol = entry.partition(":")
    return _is_typed(entry) and (type_.strip().upper() in _TYPES or not symbol[0].isspace())


def _is_typed(text: str) -> bool:
    return re.match(r"[A-Za-z_]\w*\s*:\s*\S", text) is not None
