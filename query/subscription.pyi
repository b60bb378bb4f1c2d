from collections.abc import Callable, Hashable
from typing import Protocol

from tickplant.query.changes import Piece, Place
from tickplant.query.kernel.delta import Delta
from tickplant.query.kernel.pipeline import Pipeline
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout
from tickplant.query.timing import Clock
from tickplant.tuples.errors import Error

class _Moment(Protocol):
    """Where a table is. Its views are there too, even those that its last commits passed over."""

    position: Place
    version: int

class View:
    pipeline: Pipeline
    layout: Layout
    moment: _Moment
    identity: Hashable
    subscriptions: list[Subscription]
    error: Error | None
    clock: Clock | None
    groups: Store | None
    tells_position: bool
    def __init__(
        self, pipeline: Pipeline, layout: Layout, moment: _Moment, max_rows: int | None, identity: Hashable
    ) -> None: ...
    def advance(self, delta: Delta, now: int) -> None: ...
    def fill(self, slots: int) -> None: ...

class Subscription:
    view: View
    on_news: Callable[[], None]
    is_paced: bool
    version: int
    def __init__(self, view: View) -> None: ...
    @property
    def is_idle(self) -> bool: ...
    def next_piece(self) -> Piece | None: ...
    def flush(self) -> None: ...
