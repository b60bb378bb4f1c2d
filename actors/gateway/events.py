"""What happens to a live result, cut into pages. All its readers share each event, and each encoding of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from tickplant.actors.gateway.limits import PAGE_CELLS
from tickplant.query.kernel.delta import Delta
from tickplant.query.layout import Layout
from tickplant.tuples.column import Column
from tickplant.tuples.encoding import page_end, weigh

Encoded = TypeVar("Encoded")


class Moment(NamedTuple):
    position: str
    is_stale: bool


@dataclass(eq=False)
class Event:
    # begin_snapshot, end_snapshot and status have no rows. add, update and remove have at least one.
    kind: str
    layout: Layout
    moment: Moment
    # All the layout's, the hidden ones too. Removed rows are as they last were.
    columns: list[Column] = field(default_factory=list)
    # Whether more must be applied before the result is the one at this moment.
    has_more: bool = True
    _encodings: dict[object, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.weight = weigh(self.columns) if self.columns else 0

    def encoded(self, encode: Callable[[Event], Encoded]) -> Encoded:
        """Calls each function once, however many readers ask."""
        if encode not in self._encodings:
            self._encodings[encode] = encode(self)
        return self._encodings[encode]  # type: ignore[no-any-return]


def pages_of(columns: list[Column]) -> Iterator[list[Column]]:
    start = 0
    while start < columns[0].size:
        page = [each.slice(start, min(start + max(PAGE_CELLS // len(columns), 1), each.size)) for each in columns]
        if (stop := page_end(page, 0)) < page[0].size:
            page = [each.slice(0, stop) for each in page]
        start += stop
        yield page


def snapshot_events(rows: list[Column], layout: Layout, moment: Moment) -> list[Event]:
    adds = [Event("add", layout, moment, page) for page in pages_of(rows)]
    return [Event("begin_snapshot", layout, moment), *adds, Event("end_snapshot", layout, moment, has_more=False)]


def change_events(delta: Delta, layout: Layout, moment: Moment, was_stale: bool) -> list[Event]:
    parts = ("remove", delta.gone()), ("update", delta.updated()), ("add", delta.inserted())
    events = [Event(kind, layout, moment, page) for kind, rows in parts if rows.size for page in pages_of(rows.batch())]
    if moment.is_stale != was_stale:
        events.append(Event("status", layout, moment))
    if events:
        events[-1].has_more = False
    return events
