"""Fetching the snapshot that a stream keeps for a table whose early rows it no longer has."""

from collections.abc import Callable

from tickplant.actors.table.feeds import StreamFeed
from tickplant.client.answers import item_to_piece
from tickplant.query.changes import Piece
from tickplant.query.layout import Relation
from tickplant.query.reshaping import reshape_saved
from tickplant.storage.files import distrusting
from tickplant.supervision.host import Host
from tickplant.transport.follower import Follower
from tickplant.tuples.schema import Schema
from tickplant.tuples.types import Field


class Bases:
    """Each stream's base is the whole table, so the newest serves for all."""

    def __init__(
        self,
        host: Host,
        table: str,
        feeds: list[StreamFeed],
        on_done: Callable[[list[Piece]], None],
        relations: list[Relation],
    ) -> None:
        self._relations = relations
        # The places of the feeds among the inputs, and by those the fields that each stream was created with.
        self._places = [at for at, relation in enumerate(relations) if relation.is_stream]
        self._first_fields: dict[int, tuple[Field, ...]] = {}
        self._host, self._table, self._feeds, self._on_done = host, table, list(feeds), on_done
        self._newest: list[Piece] = []
        self._arriving: list[Piece] = []
        self._follower: Follower | None = None
        self._ask_next()

    def _ask_next(self) -> None:
        if not self._feeds:
            self._follower, newest, self._newest, self._arriving = None, self._newest, [], []
            with self._host.pulse, distrusting("the table's base"):
                # In place of the saved pieces, so that each is let go as it is restored.
                newest = newest and reshape_saved(newest, self._relations, self._first_fields)
                self._on_done(newest)
            return
        self._follower = Follower(lambda: {"base": self._table}, lambda: self._host.reactor.soon(self._drain))
        self._feeds.pop().link.begin(self._follower, None)

    def _drain(self) -> None:
        while self._follower is not None and (item := self._follower.take()) is not None:
            if item[0][0] == "welcome":
                self._arriving = []
                first = Schema.from_wire(item[0][1]["first_schema"])
                self._first_fields[self._places[len(self._feeds)]] = first.fields
            elif item[0][0] == "data":
                self._arriving.append(item_to_piece(*item))
            elif item[0][0] == "end":
                self._newest = max(self._newest, self._arriving, key=_rows_covered)
                self._ask_next()


def _rows_covered(base: list[Piece]) -> int:
    return sum(position[3] for position in base[-1].position) if base else -1
