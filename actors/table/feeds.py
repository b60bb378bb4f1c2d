"""A table's inputs, each a stream's records or another table's changes."""

from collections.abc import Callable
from typing import Any

from tickplant.client.answers import item_to_piece
from tickplant.client.track import Track, TruncatedError
from tickplant.query.changes import COMPLETE, Piece, Place
from tickplant.query.layout import Layout, Relation
from tickplant.transport.follower import Follower
from tickplant.transport.link import Link
from tickplant.tuples.errors import ReconnectError
from tickplant.tuples.position import Position
from tickplant.tuples.schema import Schema, field_objections

# A message costs about as much as this many of its bytes do.
_BYTES_PER_MESSAGE = 1024


class Feed:
    follower: Follower

    def __init__(self, link: Link, identity: str) -> None:
        self.link, self.identity = link, identity
        # None until the engine has been given the input as it was at some position, and again in mid-change.
        self.position: Place | None = None
        self.upstream_trouble: tuple[str, bool] | None = None

    @property
    def trouble(self) -> tuple[str, bool] | None:
        """Why new rows are out of reach, and whether that is because an actor has failed."""
        return self.upstream_trouble if self.link.is_open else (self.link.trouble, self.link.has_failed_target)

    def begin(self, position: Place) -> None:
        self.link.begin(self.follower, None)

    def take(self) -> int:
        """Gives the engine one message, and returns its weight in bytes."""
        raise NotImplementedError

    def _check(self, identity: str) -> None:
        if identity != self.identity:
            raise ReconnectError(f"{self.link.target} has been made anew")


class StreamFeed(Feed):
    def __init__(
        self,
        link: Link,
        identity: str,
        relation: Relation,
        append: Callable[..., None],
        options: dict[str, Any],
        on_news: Callable[[], None],
    ) -> None:
        super().__init__(link, identity)
        self._fields, self._append = relation.layout.fields[:-1], append
        if options.get("symbols") is not None and relation.symbol is not None:
            options = options | {"symbol_field": self._fields[relation.symbol].name}
        self._track = Track(None, options, on_news)
        self._checked: Schema | None = None
        self.follower = self._track.follower
        self.rows_taken = self.records_taken = 0
        # For whoever keeps nothing of the rows that it has had.
        self.ignores_truncation = False

    @property
    def has_begun(self) -> bool:
        return self._track.schema is not None

    @property
    def began_with_removed_rows(self) -> bool:
        start, first = self._track.start, self._track.taken_back
        return first is not None and isinstance(start, list) and first < start[0].row

    def begin(self, position: Place) -> None:
        if own := [Position._make(each) for each in position if each[0] == self.identity]:
            self._track.start, self.position = own, tuple(own)
        super().begin(position)

    def begin_at_end(self) -> None:
        self._track.start = "now"
        self.begin(())

    def take(self) -> int:
        batch, weight = self._track.take() or [], _BYTES_PER_MESSAGE
        if (first := self._track.taken_back) is not None and not self.ignores_truncation:
            self.position = None
            raise TruncatedError(f"{self.link.target} was truncated, from row {first}", first)
        if self._track.schema is not None:
            self.position = (position := self._track.position,)
            self._check(position.identity)
        if (newest := self._track.newest) is not self._checked and newest is not None:
            # The stream has restarted with its new definition before this table has.
            if field_objections(newest.fields, self._fields):
                raise ReconnectError(f"the fields of {self.link.target} have changed")
            self._checked = newest
        for rows in batch:
            self._append(rows.decode(self._fields), rows.first_row, rows.commit_time, rows.is_delete)
            weight += len(rows.payload) + _BYTES_PER_MESSAGE
            self.rows_taken += rows.size
        self.records_taken += len(batch)
        return weight


class TableFeed(Feed):
    def __init__(
        self,
        link: Link,
        identity: str,
        receive: Callable[[Piece], None],
        on_news: Callable[[], None],
        relation: Relation,
    ) -> None:
        super().__init__(link, identity)
        self._receive, self._relation = receive, relation
        self.follower = Follower(lambda: {"rows": True}, on_news)

    def take(self) -> int:
        head, body = self.follower.take() or ([None], b"")
        if head[0] == "welcome":
            self._check(head[1]["table"])
            if Layout.from_wire(head[1]["layout"]) != self._relation.layout:
                raise ReconnectError(f"the columns of {self.link.target} have changed")
            self.upstream_trouble = None
        elif head[0] == "trouble":
            self.upstream_trouble = head[1] and tuple(head[1])
        elif head[0] == "data":
            self._receive(piece := item_to_piece(head, body))
            self.position = piece.position if piece.flags & COMPLETE else None
        return len(body) + _BYTES_PER_MESSAGE
