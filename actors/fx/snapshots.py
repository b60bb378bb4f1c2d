"""A FIX MarketDataSnapshotFullRefresh (W) as an Update."""

import re
from collections.abc import Sequence
from datetime import date
from decimal import Decimal

from tickplant.actors.fix.message import Message, parse_timestamp
from tickplant.actors.fx.link import Subscription, Update
from tickplant.actors.fx.settlement import BROKEN, Leg, Tags, parse_day

Entry = dict[int, str]

_SIDES = {"0": "Bid", "1": "Ask"}
# An engine may move a date on which nothing settles to the next good day.
_MOST_DAYS_MOVED = 7
_NUMBER = re.compile(r"-?(?:[0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})")


def parse_number(text: str) -> Decimal:
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{text[:40]!r} is not a number")
    return Decimal(text)


class Snapshots:
    def __init__(self, tags: Tags, are_points_in_pips: bool, extras: Sequence[str]) -> None:
        """`extras` name further tags to pass on as text: `58` of the message, or `Bid.282` of one entry."""
        self._tags, self._are_points_in_pips = tags, are_points_in_pips
        self._extras = [(name, name.rpartition(".")[0], int(name.rpartition(".")[2])) for name in extras]

    def read(self, message: Message, subscription: Subscription, legs: list[Leg]) -> Update:
        head, entries = message.group(268)
        if head.get(55, "").replace("/", "") not in ("", subscription.symbol.pair):
            raise ValueError(f"the subscription is to {subscription.text}, and the prices are for {head[55][:20]}")
        update: Update = {"SendingTime": parse_timestamp(message[52])}
        chosen: dict[str, Entry] = {}
        entries = [entry for entry in entries if entry.get(269) in _SIDES]
        for entry, prefix in zip(entries, self._prefixes(entries, legs), strict=True):
            name = prefix + _SIDES[entry[269]]
            if name in chosen and not self._is_better(entry, chosen[name]):
                continue
            chosen[name] = entry
            if day := entry.get(self._tags.SettlDate):
                update["NearDate" if prefix else "ValueDate"] = parse_day(day)
        for name, entry in chosen.items():
            sources = {name: 270, f"{name}Size": 271, f"{name}Points": self._tags.MDEntryForwardPoints}
            sources[f"{name[:-3]}Spot{name[-3:]}"] = self._tags.MDEntrySpotRate
            update |= {field: parse_number(entry[tag]) for field, tag in sources.items() if tag in entry}
            if f"{name}Points" in update and not self._are_points_in_pips:
                update[f"{name}Points"] /= subscription.pip
        for name, side, tag in self._extras:
            if (text := chosen.get(side, {}).get(tag) if side else message.get(tag)) is not None:
                update[name] = text
        return update

    def _prefixes(self, entries: list[Entry], legs: list[Leg]) -> list[str]:
        """Which leg each entry is for. A price for some other date must never pass for the one asked for."""
        tags = self._tags
        named = [(entry.get(tags.SettlType), entry.get(tags.SettlDate)) for entry in entries]
        prefixes = {}
        for type_, text in set(named):
            day = parse_day(text) if text else None
            fitting = [at for at, leg in enumerate(legs) if _fits(leg, type_, day)]
            if len(fitting) == 2 and len(days := sorted({each for _, each in named if each})) == 2 and text:
                fitting = [days.index(text)]
            if len(fitting) != 1:
                fault = "could be for either leg" if fitting else "is not for what was subscribed to"
                raise ValueError(f"an entry with SettlType {type_} and SettlDate {text} {fault}")
            prefixes[type_, text] = "Near" if fitting[0] < len(legs) - 1 else ""
        return [prefixes[each] for each in named]

    @staticmethod
    def _is_better(entry: Entry, other: Entry) -> bool:
        if 270 not in entry or 270 not in other:
            return False
        gain = parse_number(entry[270]) - parse_number(other[270])
        return gain > 0 if entry[269] == "0" else gain < 0


def _fits(leg: Leg, type_: str | None, day: date | None) -> bool:
    if leg.day is not None and day is not None:
        return abs((day - leg.day).days) <= _MOST_DAYS_MOVED * (type_ in (None, BROKEN))
    return type_ in (None, leg.type) or (type_ == BROKEN and day is not None)
