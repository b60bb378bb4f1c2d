"""Market data messages (W and X) as rows, one for each entry."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from tickplant.actors.fix.message import DAY, SECOND, Message, parse_date, parse_time, parse_timestamp
from tickplant.project.adapters.ports import Port
from tickplant.tuples.errors import SettingError, suggest
from tickplant.tuples.types import Field, Kind, Type, parse_fields

ENTRIES = "Entries"
SNAPSHOT, INCREMENT = "W", "X"
ENTRY_TYPES = {
    "0": "bid",
    "1": "offer",
    "2": "trade",
    "3": "index",
    "4": "open",
    "5": "close",
    "6": "settlement",
    "7": "high",
    "8": "low",
    "9": "vwap",
    "A": "imbalance",
    "B": "volume",
    "C": "open_interest",
    "H": "mid",
    "J": "empty_book",
}
_ACTIONS = {"0": "new", "1": "change", "2": "delete", "3": "delete_thru", "4": "delete_from", "5": "overlay"}
_FIELDS = (
    "time timestamp, symbol string, action string, type string, price decimal(38, 12), size decimal(38, 8), "
    "position int, orders int, entry_id string, ref_id string, market string, text string, "
    "entry int, entries int, sequence long, request_id string, sent timestamp, received timestamp"
)
OUTPUTS = {ENTRIES: Port(_FIELDS, time="time", symbol="symbol", is_open=True)}
_TAGS = {"price": 270, "size": 271, "position": 290, "orders": 346, "entry_id": 278, "ref_id": 280, "market": 275}
_TAGS |= {"text": 58, "sequence": 34, "request_id": 262}
_COMPUTED = {field.name: field.type for field in parse_fields(_FIELDS) if field.name not in _TAGS}
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_CLOCK_SKEW = 3600 * SECOND


class Entries:
    """Fills the fields of the user's stream by name. `tags` gives the tag of each field that we do not know."""

    def __init__(self, fields: Sequence[Field], tags: Mapping[str, int]) -> None:
        names = [field.name for field in fields]
        for name, tag in tags.items():
            if name in _COMPUTED or tag < 1:
                raise SettingError(f"the field {name} cannot be filled from tag {tag}", "tags", name)
            if name not in names:
                hint = suggest(name, names) or "; define its stream, with that field"
                raise SettingError(f"the port {ENTRIES} has no field {name!r}{hint}", "tags", name)
        tags = {**_TAGS, **tags}
        if faults := [fault for field in fields if (fault := _fault(field, tags))]:
            raise SettingError(f"the port {ENTRIES}: {'; '.join(faults)}")
        self._computed = [name for name in _COMPUTED if name in names]
        self._copied = [(each.name, tags[each.name], _reader(each.type)) for each in fields if each.name in tags]

    def rows(self, message: Message, received: int | None, requested: str | None = None) -> list[dict[str, Any]]:
        """`requested` is the symbol of the request that it answers."""
        head, entries = message.group(268)
        is_snapshot, count = message.type == SNAPSHOT, len(entries)
        sent = parse_timestamp(stamp) if (stamp := head.get(52)) else received
        common = message.values if is_snapshot else head
        named = _symbol(common) or requested
        previous = common.get(48)
        rows = []
        for index, entry in enumerate(entries or [{}] * is_snapshot):
            action = "snapshot" if is_snapshot else _action(entry)
            symbol = _symbol(entry) or named or entry.get(48)
            # An entry that is changed by its id may be of any instrument. Otherwise the last one named still holds.
            if symbol is None and (action in ("snapshot", "new") or 278 not in entry or 48 in head):
                symbol = previous
            previous, code = symbol, entry.get(269)
            computed: dict[str, Any] = {
                "time": _time(entry, head, sent),
                "symbol": symbol,
                "action": action,
                "type": ENTRY_TYPES.get(code, code) if code else None,
                "entry": index,
                "entries": count,
                "sent": sent if stamp else None,
                "received": received,
            }
            row = {name: computed[name] for name in self._computed}
            for name, tag, read in self._copied:
                value = entry.get(tag) or head.get(tag)
                try:
                    row[name] = read(value) if value else None
                except ValueError as error:
                    raise ValueError(f"tag {tag} of entry {index}: {error}") from None
            rows.append(row)
        return rows


def _fault(field: Field, tags: Mapping[str, int]) -> str | None:
    if field.name in _COMPUTED:
        wanted = _COMPUTED[field.name]
        fits = field.type == wanted or (field.type.is_integer and wanted.is_integer)
        return None if fits else f"the field {field.name} must be {wanted}, not {field.type}"
    if field.name not in tags:
        hint = suggest(field.name, [*_COMPUTED, *tags]) or "; give its tag in `tags`"
        return f"nothing fills the field {field.name}{hint}"
    return f"the field {field.name} cannot be a {field.type}" if field.type.kind in (Kind.LIST, Kind.TUPLE) else None


def _symbol(fields: Mapping[int, str]) -> str | None:
    return None if (symbol := fields.get(55)) in ("", "[N/A]") else symbol


def _action(entry: Mapping[int, str]) -> str:
    if not (code := entry.get(279)):
        raise ValueError("an entry has no MDUpdateAction (279)")
    return _ACTIONS.get(code, code)


def _time(entry: Mapping[int, str], head: Mapping[int, str], sent: int | None) -> int | None:
    if not (clock := entry.get(273) or head.get(273)):
        return parse_timestamp(stamp) if (stamp := entry.get(60) or head.get(60)) else sent
    if "-" in clock[8:9] and clock[:8].isdigit():
        return parse_timestamp(clock)
    if day := entry.get(272) or head.get(272):
        return parse_date(day) + parse_time(clock)
    if sent is None:
        return None
    latest = sent + _CLOCK_SKEW
    return latest - (latest - parse_time(clock)) % DAY


def _number(text: str) -> str:
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{text[:40]!r} is not a number")
    return text


def _flag(text: str) -> bool:
    if text not in ("Y", "N"):
        raise ValueError(f"{text[:40]!r} is not Y or N")
    return text == "Y"


def _reader(type_: Type) -> Callable[[str], object]:
    if type_.is_decimal:
        return _number
    if type_.is_integer:
        return lambda text: int(text) if text.isascii() and text.isdigit() else Decimal(_number(text))
    readers: dict[Kind, Callable[[str], object]] = {
        Kind.DOUBLE: lambda text: float(_number(text)),
        Kind.TIMESTAMP: lambda text: parse_timestamp(text) if "-" in text else parse_date(text),
        Kind.BOOL: _flag,
        Kind.BLOB: str.encode,
    }
    return readers.get(type_.kind, str)
