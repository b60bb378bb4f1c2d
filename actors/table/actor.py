"""The table's process. It starts from a checkpoint or a base, or from nothing, and then applies the log."""

import logging
from pathlib import Path
from typing import Any

from tickplant.actors.table.checkpoint import Checkpoint
from tickplant.actors.table.source import QuerySource, Upstream
from tickplant.client.answers import item_to_piece
from tickplant.client.track import Track
from tickplant.query.table import Table
from tickplant.supervision.actor import ProcessActor
from tickplant.transport.follower import Follower
from tickplant.transport.link import Link
from tickplant.transport.outflow import Outflow
from tickplant.transport.server import Handler, Session
from tickplant.tuples.errors import DamageError, PositionError, ReconnectError
from tickplant.tuples.position import Position
from tickplant.tuples.schema import Schema
from tickplant.tuples.types import find_field

# More than this at once would keep subscribers waiting. Less would conflate less when the table is behind.
_BYTES_PER_COMMIT = 2 << 20
_CHECK_SECONDS = 0.25

log = logging.getLogger(__name__)


class TableActor(ProcessActor):
    def __init__(self, identity: str, stream: str, schema: dict[str, Any], key: list[str], checkpoint: str) -> None:
        super().__init__()
        self._identity, self._schema, self._key = identity, Schema.from_wire(schema), key
        self._reactor = self._host.reactor
        self._link = Link(self._reactor, self._host.url, stream)
        self._checkpoint = Checkpoint(Path(checkpoint), self._host)
        self._outflow = Outflow(lambda: self._reactor.soon(self._serve))
        self._track = Track(None, {}, lambda: self._reactor.soon(self._apply_log))
        self._upstream = Upstream(self._link, self._track.follower)
        self._is_from_checkpoint = False

    def on_start(self) -> None:
        self._table = self._new_table()
        try:
            self._is_from_checkpoint = self._checkpoint.restore(self._table)
        except (DamageError, OSError) as error:
            log.warning("rebuilding from the stream, since the checkpoint cannot be used: %s", error)
            self._table = self._new_table()
        if self._is_from_checkpoint:
            self._follow_log()
        else:
            self._base = Follower(lambda: {"base": self._identity}, lambda: self._reactor.soon(self._apply_base))
            self._link.begin(self._base, None)
        # Queries that wait for the stream have deadlines to keep.
        self._reactor.every(_CHECK_SECONDS, self._serve)

    def _new_table(self) -> Table:
        fields = self._schema.fields
        return Table(
            fields, tuple(find_field(fields, name, "key") for name in self._key), self._schema.null_keeps_value
        )

    def _accept(self, session: Session, hello: dict[str, Any]) -> Handler:
        if session.conversation != "follow":
            return super()._accept(session, hello)
        source = QuerySource(self._table, self._upstream, hello)
        welcome = {"table": self._identity, "layout": source.layout.to_wire()}
        return self._outflow.open(session, hello, source, welcome)

    def _apply_base(self) -> None:
        while (item := self._base.take()) is not None:
            if item[0][0] == "data":
                self._table.restore([item_to_piece(*item)])
            elif item[0][0] == "end":
                self._follow_log()

    def _follow_log(self) -> None:
        if self._table.position:
            self._track.start = [Position._make(self._table.position)]
            self._upstream.has_state = True
        self._link.begin(self._track.follower, None)

    def _apply_log(self) -> None:
        table, track, size = self._table, self._track, 0
        try:
            while size < _BYTES_PER_COMMIT and (batch := track.take()) is not None:
                for rows in batch:
                    if rows.is_delete:
                        table.delete(rows.decode(table.fields))
                    else:
                        table.upsert(rows.decode(table.fields), rows.first_row)
                    size += len(rows.payload) + 1024
                    self._checkpoint.note_work(rows.size)
        except PositionError as error:
            if track.schema is None and not self._is_from_checkpoint:
                raise DamageError(f"the table's base does not fit its stream: {error}") from None
            self._checkpoint.discard()
            raise ReconnectError(f"rebuilding from the stream, because {error}") from None
        if track.follower.has_news:
            self._reactor.soon(self._apply_log)
        if track.schema is not None:
            table.commit(track.position)
            self._upstream.has_state = True
            self._host.pulse.set_row(track.row)
            self._checkpoint.begin_if_due(table)
        self._serve()

    def _serve(self) -> None:
        if self._table.fill():
            self._reactor.soon(self._serve)
        self._outflow.pump()
