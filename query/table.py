"""A table's rows and its live queries."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from tickplant.query.changes import Piece, apply_piece
from tickplant.query.kernel.expression import Expression, Reference
from tickplant.query.kernel.pipeline import Pipeline
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout
from tickplant.query.parser import parse
from tickplant.query.planner import plan
from tickplant.query.subscription import Subscription, View
from tickplant.query.syntax import PlacedError
from tickplant.tuples.column import Column, counting_column
from tickplant.tuples.errors import QueryError
from tickplant.tuples.schema import ROW_COLUMN
from tickplant.tuples.types import LONG, Field

_SLOTS_PER_FILL = 1 << 15


class Table:
    """Write, then `commit`, and only then serve. Each row keeps the sequence number of its last write."""

    def __init__(self, fields: tuple[Field, ...], key: tuple[int, ...], null_keeps_value: bool = False) -> None:
        self.fields = fields
        self.key = key
        self.position: tuple[object, ...] = ()
        self._stored = Layout((*fields, Field(ROW_COLUMN, LONG)), len(fields), key or (len(fields),), ())
        self._store = Store([field.type for field in self._stored.fields], key, null_keeps_value)
        self._views: dict[Hashable, View] = {}

    def __len__(self) -> int:
        return self._store.size

    def upsert(self, columns: list[Column], first_row: int) -> None:
        self._store.upsert([*columns, counting_column(LONG, first_row, 1, columns[0].size)])

    def delete(self, columns: list[Column]) -> None:
        self._store.delete([columns[index] for index in self.key])

    def commit(self, position: tuple[object, ...]) -> None:
        self.position = position
        delta = self._store.commit()
        for view in self._views.values():
            view.position = position
            if view.error is not None:
                continue
            try:
                deleted, rows = view.pipeline.apply(delta)
            except QueryError as error:
                view.error = error
                continue
            if deleted or rows:
                view.publish(deleted, rows)

    def fill(self) -> bool:
        """Takes new queries a step further through the rows that were there before them. Says if steps remain."""
        unfilled = [view for view in self._views.values() if not view.pipeline.is_filled and view.error is None]
        for view in unfilled:
            try:
                view.pipeline.fill(max(_SLOTS_PER_FILL // len(unfilled), 1024))
            except QueryError as error:
                view.error = error
        return any(not view.pipeline.is_filled for view in unfilled)

    def subscribe(self, sql: str, parameters: Mapping[str, Any]) -> Subscription:
        select = parse(sql)
        # Not the values themselves, since 1, 1.0 and True are equal.
        identity = (select, repr(sorted(parameters.items())))
        if identity not in self._views or self._views[identity].error is not None:
            try:
                self._views[identity] = View(*plan(select, parameters, self.fields, self._store), self.position)
            except PlacedError as error:
                raise error.pointing_into(sql) from None
        return Subscription(self._views[identity])

    def subscribe_to_state(self) -> Subscription:
        """Its pieces, up to the first complete one, are what `restore` takes."""
        outputs: list[Expression] = [Reference(field.type, at) for at, field in enumerate(self._stored.fields)]
        pipeline = Pipeline(self._store, [], outputs, self._stored.key)
        view = self._views[object()] = View(pipeline, self._stored, self.position)
        return Subscription(view)

    def unsubscribe(self, subscription: Subscription) -> None:
        subscription.view.subscriptions.remove(subscription)
        if not subscription.view.subscriptions:
            self._views = {identity: view for identity, view in self._views.items() if view is not subscription.view}

    def restore(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            apply_piece(piece, self._store, self._stored.fields, self._stored.key_fields)
            self.commit(piece.position)
