"""A table's answer to a query, put together from its pieces."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tickplant.client.parameters import pack_parameters
from tickplant.client.result import Change, Result
from tickplant.query.changes import COMPLETE, RESET, STALE, Mirror, Piece, check_size
from tickplant.query.kernel.delta import Selection
from tickplant.query.kernel.ordering import sort_batch
from tickplant.query.layout import Layout
from tickplant.transport.follower import Follower
from tickplant.transport.frames import Body, Head
from tickplant.tuples.column import Column
from tickplant.tuples.decoding import decode
from tickplant.tuples.errors import Error, NotFoundError, QueryError
from tickplant.tuples.limits import MAX_RESULT_ROWS
from tickplant.tuples.types import Field

# A reader that has fallen this far behind gets what is waiting as one net change.
_MERGE_FROM = 8


def piece_to_item(piece: Piece) -> tuple[Head, Body]:
    return ["data", piece.flags, piece.position, len(piece.deleted)], piece.deleted + piece.rows


def item_to_piece(head: Head, body: Body) -> Piece:
    _, flags, position, split = head
    return Piece(flags, tuple(map(tuple, position)), bytes(body[:split]), bytes(body[split:]))


class Route(NamedTuple):
    """A query, with what the node says of it: which actor answers it, and its parsed form."""

    sql: str
    target: str
    parsed: bytes


class Answers:
    def __init__(
        self,
        route: Route,
        params: Mapping[str, Any] | None,
        timeout: float | None,
        allow_stale: bool,
        once: bool,
        on_news: Callable[[], None] = lambda: None,
        max_rows: int = MAX_RESULT_ROWS,
        key_names: list[str] | None = None,
    ) -> None:
        """With `key_names`, the result is the keys of the rows instead, under those names."""
        if type(max_rows) is not int or not 0 <= max_rows < 1 << 63:
            raise QueryError(f"max_rows is a whole number; got {max_rows!r}")
        self._max_rows, self._key_names = max_rows, key_names
        self._request: dict[str, Any] = {"sql": route.sql, "parsed": route.parsed, "params": pack_parameters(params)}
        self._request |= {"once": once, "max_rows": max_rows}
        # By this a node finds the process that it started for a snapshot, should the reader have to ask again.
        self._request["ticket"] = os.urandom(8) if once else b""
        self._first_terms = {"timeout": timeout, "allow_stale": allow_stale}
        self.follower = Follower(self._hello, on_news)
        self._mirror: Mirror | None = None
        self._table: str | None = None
        self._latest: Piece | None = None

    @property
    def is_stale(self) -> bool:
        return self._latest is not None and bool(self._latest.flags & STALE)

    def poll_whole(self) -> Result | None:
        while (piece := self._take()) is not None:
            assert self._mirror is not None
            if piece.flags & COMPLETE and piece.flags & RESET and piece.rows:
                # All of it came in one piece, which needs no mirror.
                self._latest = piece
                return self._result(decode(piece.rows, self._mirror.layout.fields), sort=True)
            if self._receive(piece):
                return self.result()
        return None

    def poll(self) -> Change | None:
        is_first = self._latest is None
        while True:
            merge = not is_first and len(self.follower.items) >= _MERGE_FROM
            has_moved = False
            while not has_moved or (merge and self.follower.items):
                if (piece := self._take()) is None:
                    break
                has_moved |= self._receive(piece)
            if not has_moved:
                return None
            assert self._mirror is not None
            delta = self._mirror.commit()
            if is_first or delta.added.size or delta.removed.size:
                return Change(
                    self._part(delta.inserted(), is_first), self._part(delta.updated()), self._part(delta.gone())
                )

    def result(self) -> Result:
        assert self._mirror is not None
        return self._result(self._mirror.rows(), sort=True)

    def _hello(self) -> dict[str, Any]:
        # Once it has had a result it waits for as long as it takes, and never goes back to an older one.
        return self._request | (self._first_terms if self._latest is None else {})

    def _take(self) -> Piece | None:
        while (item := self.follower.take()) is not None:
            head, body = item
            if head[0] == "data":
                return item_to_piece(head, body)
            if head[0] == "welcome":
                self._begin(head[1]["table"], Layout.from_wire(head[1]["layout"]))
        return None

    def _begin(self, table: str, layout: Layout) -> None:
        if self._mirror is not None and table != self._table:
            self._end(NotFoundError("the table was dropped and created again; run the query afresh"))
        elif self._mirror is None or self._latest is None:
            self._table, self._mirror = table, Mirror(layout)
        elif layout != self._mirror.layout:
            self._end(QueryError("the query's columns have changed with the table's definition; run it again"))

    def _end(self, error: Error) -> None:
        self.follower.items.clear()
        self.follower.failed(error)

    def _receive(self, piece: Piece) -> bool:
        assert self._mirror is not None
        self._mirror.receive(piece)
        if piece.flags & COMPLETE:
            self._latest = piece
            check_size(len(self._mirror), self._max_rows)
        return bool(piece.flags & COMPLETE)

    def _part(self, rows: Selection, sort: bool = False) -> Result:
        return self._result(rows.batch(), sort)

    def _result(self, columns: list[Column], sort: bool) -> Result:
        assert self._mirror is not None and self._latest is not None
        layout = self._mirror.layout
        if self._key_names is not None:
            fields = tuple(Field(name, key.type) for name, key in zip(self._key_names, layout.key_fields, strict=True))
            return Result(fields, columns[0].size, lambda: [columns[at] for at in layout.key], self._latest.position)
        return Result(
            layout.fields[: layout.visible],
            columns[0].size,
            lambda: sort_batch(columns, layout.order) if sort else columns,
            self._latest.position,
            self.is_stale,
        )
