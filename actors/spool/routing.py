"""Which facts each subscriber wants, and for how many days back in each band."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tickplant.actors.spool.facts import FACTS_PER_PAGE
from tickplant.actors.spool.matching import Matcher
from tickplant.project.spool.lines import Wish
from tickplant.project.spool.subscriptions import Subscription

_MOST_RELATIONS = 500_000
_MOST_CELLS = 16_000_000
# Of the relations' names and the interests.
_MOST_BYTES = 64 << 20
_UNWANTED = (-1, -1)

# A column or None for all, and the days of the low and the high band.
Want = tuple[str | None, int, int]


class Router:
    """A relation is matched once. What a subscriber wants of it is then a number, which many relations share."""

    def __init__(self, subscriptions: dict[str, Subscription]) -> None:
        self.subscriptions = subscriptions
        self._numbers = {name: number for number, name in enumerate(subscriptions)}
        self._matcher = Matcher(self._wishes())
        self._most = max(min(_MOST_RELATIONS, _MOST_CELLS // max(len(subscriptions), 1)), FACTS_PER_PAGE)
        # By subscriber, a line that may have a slip of letter case, or None once that has been reported.
        self._doubts: dict[str, str | None] = {}
        self._forget()

    def take_doubts(self) -> list[str]:
        doubts = [f"{name} asks for {doubt}, and letter case matters" for name, doubt in self._doubts.items() if doubt]
        self._doubts = dict.fromkeys(self._doubts)
        return doubts

    def slots(self, relations: pa.DictionaryArray) -> Any:
        """For a page of facts. They are good until the next call."""
        names = relations.dictionary.to_pylist()
        if self._bytes > _MOST_BYTES:
            self._forget()
        slots = np.fromiter(map(self._slots.get, names, repeat(-1)), np.int32, len(names))
        if len(self._slots) + np.count_nonzero(slots < 0) > self._most:
            self._forget()
            slots[:] = -1
        for at in np.flatnonzero(slots < 0).tolist():
            slots[at] = self._learn(names[at])
        return slots[relations.indices.to_numpy()]

    def route(self, subscriber: str, slots: Any, columns: pa.DictionaryArray) -> tuple[Any, Any]:
        """The rows that the subscriber wants, and for each the days of its low and its high band."""
        interests = self._interest_of[self._numbers[subscriber]].take(slots)
        rows, names = np.flatnonzero(interests), columns.dictionary.to_pylist()
        pairs = pc.dictionary_encode(interests[rows].astype(np.int64) * len(names) + columns.indices.to_numpy()[rows])
        distinct = (divmod(pair, len(names)) for pair in pairs.dictionary.to_pylist())
        widths = np.array(
            [self._widths(subscriber, interest, names[column]) for interest, column in distinct], np.int32
        )
        widths = widths.reshape(-1, 2).take(pairs.indices.to_numpy(), axis=0)
        is_wanted = widths[:, 0] >= 0
        return (rows, widths) if is_wanted.all() else (rows[is_wanted], widths[is_wanted])

    def _wishes(self) -> Iterator[tuple[Wish, tuple[int, Want]]]:
        shared: dict[tuple[int, Want], tuple[int, Want]] = {}
        for number, subscription in enumerate(self.subscriptions.values()):
            for group in subscription.groups.values():
                for wish in group.wishes.values():
                    tag = number, (wish.column, group.low, group.high)
                    yield wish, shared.setdefault(tag, tag)

    def _forget(self) -> None:
        self._slots: dict[str, int] = {}
        # By subscriber and slot. Interest 0 is none.
        self._interest_of = np.zeros((len(self.subscriptions), self._most), np.int32)
        self._interests: list[dict[str | None, tuple[int, int]]] = [{}]
        self._interest_numbers: dict[frozenset[Want], int] = {}
        self._bytes = 0

    def _learn(self, relation: str) -> int:
        slot = self._slots[relation] = len(self._slots)
        self._bytes += len(relation)
        wants: dict[int, list[Want]] = {}
        for subscriber, want in self._matcher.tags(relation):
            wants.setdefault(subscriber, []).append(want)
        for subscriber, own in wants.items():
            key = frozenset(own)
            self._interest_of[subscriber, slot] = self._interest_numbers.get(key) or self._add_interest(key)
        spelling, tags = self._matcher.near_miss(relation)
        for subscriber in [each for each, _ in tags if each not in wants]:
            self._doubts.setdefault(list(self.subscriptions)[subscriber], f"{spelling!r}, which is not {relation!r}")
        return slot

    def _add_interest(self, wants: frozenset[Want]) -> int:
        widest: dict[str | None, tuple[int, int]] = {}
        for column, low, high in wants:
            widest[column] = _wider(widest.get(column, _UNWANTED), (low, high))
        self._bytes += 150 * len(wants) + 500
        self._interests.append(widest)
        return self._interest_numbers.setdefault(wants, len(self._interests) - 1)

    def _widths(self, subscriber: str, interest: int, column: str) -> tuple[int, int]:
        widest = self._interests[interest]
        if column not in widest and None not in widest:
            for spelling in {column.lower(), column.upper(), column.title()} & widest.keys():
                self._doubts.setdefault(subscriber, f"the column {spelling!r}, which is not {column!r}")
        return _wider(widest.get(column, _UNWANTED), widest.get(None, _UNWANTED))


def _wider(one: tuple[int, int], other: tuple[int, int]) -> tuple[int, int]:
    return max(one[0], other[0]), max(one[1], other[1])
