"""A table's rows and its live queries."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import msgpack

from tickplant.query.changes import COMPLETE, NOTE, Batch, Piece, Place, apply_piece
from tickplant.query.dispatch import Dispatch
from tickplant.query.equalities import Equalities
from tickplant.query.indexing import Indexing
from tickplant.query.keeping import Keep, Keeper
from tickplant.query.kernel.delta import Delta
from tickplant.query.kernel.expression import Expression, Reference
from tickplant.query.kernel.pipeline import Pipeline
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout, Relation
from tickplant.query.parsed import select_of
from tickplant.query.planner import plan
from tickplant.query.subscription import Subscription, View
from tickplant.query.syntax import PlacedError
from tickplant.query.timing import Clock
from tickplant.tuples.errors import QueryError
from tickplant.tuples.limits import MAX_RESULT_ROWS

_SLOTS_PER_FILL = 1 << 15
_LEAST_SLOTS_PER_FILL = 1024


class Table:
    """Write, then `commit`, and only then serve."""

    def __init__(
        self,
        layout: Layout,
        store: Store,
        keep: Keep | None = None,
        written_at: Callable[[int], int] | None = None,
        indices: Sequence[Sequence[str]] = (),
    ) -> None:
        self.layout = layout
        # How its queries see it.
        self.relation = Relation(layout)
        self.position: Place = ()
        # Counts commits. The position would not do, since the clock changes a result too.
        self.version = 0
        self.keeper = None if keep is None else Keeper(store, keep)
        self.on_commit: Callable[[Delta], None] | None = None
        self._store, self._written_at = store, written_at
        self._views: dict[Hashable, View] = {}
        self._unfilled: list[View] = []
        self._indexing, self._dispatch = Indexing(layout, store, indices), Dispatch(store)

    def __len__(self) -> int:
        return self._store.size

    @property
    def store(self) -> Store:
        return self._store

    @property
    def bytes_held(self) -> int:
        """Roughly. Texts are left out, since the whole process shares one copy of each."""
        return self._store.bytes_held + self._indexing.bytes_held

    @property
    def needs_clock(self) -> bool:
        """Whether some query would change with nothing but time, and so wants a `commit` now and then."""
        return self._dispatch.needs_clock

    def write(self, deleted: Batch, rows: Batch) -> None:
        if deleted is not None:
            self._store.delete(deleted)
        if rows is not None:
            slots = self._store.upsert(rows)
            if self.keeper is not None:
                self.keeper.note(slots)

    def commit(self, position: Place, now: int, skip_unchanged: bool = False) -> None:
        self.position = position
        self.version += 1
        delta = self._store.commit(skip_unchanged)
        self._indexing.apply(delta)
        self._dispatch.advance(delta, now)
        if self.on_commit is not None:
            self.on_commit(delta)

    @property
    def is_filling(self) -> bool:
        return bool(self._unfilled)

    def fill(self) -> None:
        """Takes new queries a step further through the rows that were there before them."""
        if unfilled := self._unfilled:
            for view in unfilled:
                view.fill(max(_SLOTS_PER_FILL // len(unfilled), _LEAST_SLOTS_PER_FILL))
            self._unfilled = [view for view in unfilled if not view.pipeline.is_filled and view.error is None]

    def subscribe(
        self,
        sql: str,
        parameters: Mapping[str, Any],
        now: int,
        once: bool = False,
        max_rows: int = MAX_RESULT_ROWS,
        parsed: bytes = b"",
    ) -> Subscription:
        select = select_of(sql, parsed)
        if select.joins:
            raise QueryError("a join runs in a process of its own; ask the node for it")
        is_stopped = once and select.uses_clock
        # Not the parameters themselves, since 1, 1.0 and True are equal.
        identity = object() if is_stopped else (select, repr(sorted(parameters.items())), max_rows)
        if identity not in self._views or self._views[identity].error is not None:
            inputs, clock = [(self.relation, self._store)], Clock(now, is_running=not is_stopped)
            try:
                planned = plan(select, parameters, inputs, clock, written_at=self._written_at)
            except PlacedError as error:
                raise error.pointing_into(sql) from None
            view = View(planned.pipeline, planned.layout, self, max_rows, identity)
            view.clock = clock if clock.is_needed else None
            view.groups = None if planned.grouping is None else planned.grouping.store
            self._add(view, planned.equalities)
        return Subscription(self._views[identity])

    def subscribe_to_rows(self, tells_position: bool = False) -> Subscription:
        """To the rows as they are stored, hidden columns and all."""
        outputs: list[Expression] = [Reference(field.type, at) for at, field in enumerate(self.layout.fields)]
        pipeline = Pipeline(self._store, [], outputs, self.layout.key)
        view = View(pipeline, self.layout, self, None, object())
        view.tells_position = tells_position
        self._add(view, {})
        return Subscription(view)

    def unsubscribe(self, subscription: Subscription) -> None:
        view = subscription.view
        view.subscriptions.remove(subscription)
        if not view.subscriptions:
            self._dispatch.remove(view)
            self._unfilled = [each for each in self._unfilled if each is not view]
            # One that failed may have been replaced.
            if self._views.get(view.identity) is view:
                del self._views[view.identity]

    def _add(self, view: View, equalities: Equalities) -> None:
        if (find := self._indexing.finder(equalities)) is not None:
            view.pipeline.narrow(find)
        self._dispatch.add(view, equalities)
        self._views[view.identity] = view
        if not view.pipeline.is_filled:
            self._unfilled.append(view)

    def save(self, note: Callable[[], dict[str, Any]]) -> Iterator[Piece]:
        """A page at a time, while the table goes on. The note is taken at the position that the pages come to."""
        subscription = self.subscribe_to_rows()
        try:
            while True:
                piece = subscription.next_piece()
                assert piece is not None
                if piece.position == self.position:
                    noted = msgpack.packb(note())
                yield piece._replace(flags=piece.flags & ~COMPLETE)
                if piece.flags & COMPLETE:
                    yield Piece(NOTE | COMPLETE, piece.position, b"", noted)
                    return
        finally:
            self.unsubscribe(subscription)

    def restore(self, piece: Piece) -> None:
        slots = apply_piece(piece, self._store, self.layout)
        if slots is not None and self.keeper is not None:
            self.keeper.note(slots)
        self.commit(piece.position, 0)
