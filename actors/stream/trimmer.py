"""Retention. Rows go only once every table that follows the stream has a base snapshot that covers them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from time import monotonic, time_ns
from typing import Any

from tickplant.client.answers import item_to_piece
from tickplant.query.changes import COMPLETE
from tickplant.storage import framed
from tickplant.storage.log import Log
from tickplant.storage.reader import Reader
from tickplant.storage.retention import Retention
from tickplant.supervision.host import Host
from tickplant.transport.call import Caller, Request
from tickplant.transport.follower import Follower
from tickplant.transport.link import DEFAULT_TIMEOUT_SECONDS, NODE, Link
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import DiskFullError, Error, NotFoundError, ProtocolError
from tickplant.tuples.position import Position

# A read from the first row must not fail just because it meets a trim, nor a stalled reader fill the disk.
_GRACE_SECONDS = 10.0


def base_path(folder: Path, table_identity: str) -> Path:
    if not str(table_identity).isalnum():
        raise ProtocolError("malformed table identity")
    return folder / f"{table_identity}.base"


class Trimmer:
    def __init__(self, host: Host, log: Log, retention: Retention, readers: set[Reader]) -> None:
        self._roll_trouble: str | None = None
        self._trim_trouble: str | None = None
        self._host, self._log, self._retention, self._readers = host, log, retention, readers
        # The row that each table's base reaches, for bases taken by this process.
        self._covered: dict[str, int] = {}
        self._takers: dict[str, _BaseTaker] = {}
        self._is_asking = self._has_newcomer = False
        self._behind_since: dict[Reader, float] = {}
        # Rows before this are kept only for readers that were already under way, or new ones could keep them for ever.
        self.first_offered = 0

    def note_newcomer(self, identity: str) -> None:
        """A table is about to read from its base or the first row, and the node's answer may be too old to list it."""
        self._has_newcomer, self.first_offered = True, 0
        # A base that is still arriving from its last run would let rows go that this run has yet to read.
        if taker := self._takers.pop(identity, None):
            taker.cancel()

    @property
    def trouble(self) -> str | None:
        return self._roll_trouble or self._trim_trouble

    def check(self) -> None:
        try:
            if self._retention.wants_roll(self._log, time_ns()):
                with self._host.pulse:
                    self._log.roll()
            self._roll_trouble = None
        except DiskFullError as error:
            self._roll_trouble = f"retention is held up: {error}"
        if not self._is_asking and self._retention.first_row_to_keep(self._log, time_ns()) > self._log.start.row:
            self._is_asking, self._has_newcomer = True, False
            link = Link(self._host.reactor, self._host.url, NODE)
            caller = Caller(NODE, True, lambda: None)
            question = pack_value(["tables_of", {"stream": self._log.state.identity}])
            caller.submit(Request(question, True, lambda tables, error: self._on_tables(link, tables)))
            link.begin(caller, None)

    def _on_tables(self, link: Link, tables: dict[str, str] | None) -> None:
        link.close()
        self._is_asking = False
        if tables is None or self._has_newcomer:
            return
        start, keep_from = self._log.start.row, self._retention.first_row_to_keep(self._log, time_ns())
        for identity in self._takers.keys() - tables.keys():
            self._takers.pop(identity).cancel()
        for identity, name in tables.items():
            if not base_path(self._log.folder, identity).exists():
                self._covered.pop(identity, None)
            if self._covered.get(identity, 0) < keep_from and identity not in self._takers:
                self._takers[identity] = _BaseTaker(self._host, self._log, name, identity, self._on_base)
        for path in [*self._log.folder.glob("*.base"), *self._log.folder.glob("*.reach")]:
            if path.stem not in tables:
                path.unlink(missing_ok=True)
        row = min([keep_from, *(self._covered.get(identity, 0) for identity in tables)])
        if row == keep_from:
            self._trim_trouble = None
        row = max(first for each in self._log.segments if (first := each.opening.first_row) <= max(row, start))
        being_read, self.first_offered = self._rows_being_read(row), row
        try:
            with self._host.pulse:
                self._log.trim(min([row, *being_read]), tables, time_ns())
        except DiskFullError as error:
            self._trim_trouble = f"retention is held up: {error}"

    def _rows_being_read(self, keep_from: int) -> list[int]:
        now, earlier = monotonic(), self._behind_since
        self._behind_since = {
            each: earlier.get(each, now)
            for each in self._readers
            if each.row < keep_from and (each in earlier or each.row >= self.first_offered)
        }
        return [reader.row for reader, since in self._behind_since.items() if now - since < _GRACE_SECONDS]

    def _on_base(self, identity: str, outcome: int | Exception) -> None:
        name = self._takers.pop(identity).name
        if isinstance(outcome, Exception):
            self._trim_trouble = f"retention is waiting for a snapshot of {name}: {outcome}"
        else:
            self._covered[identity] = outcome
            self.check()


class _BaseTaker:
    """Follows a table's whole state into a file, which it keeps once each of the table's streams has agreed to."""

    def __init__(
        self, host: Host, log: Log, name: str, identity: str, on_done: Callable[[str, int | Exception], None]
    ) -> None:
        self.name = name
        self._host, self._log, self._identity, self._on_done = host, log, identity, on_done
        self._file: framed.FramedWriter | None = None
        self._link: Link | None = None
        # By identity, the actors of the table's streams that have yet to be asked; and the state's place in each.
        self._streams: dict[str, str] = {}
        self._places: dict[str, Position] = {}
        self._ask(name, {"state": True, "once": True})

    def cancel(self) -> None:
        if self._file is not None:
            self._file.abandon()
        if self._link is not None:
            self._link.close()
        self._link = self._file = None

    def _ask(self, actor: str, request: dict[str, Any]) -> None:
        if self._link is not None:
            self._link.close()
        self._follower = Follower(lambda: request, lambda: self._host.reactor.soon(self._drain))
        self._link = Link(self._host.reactor, self._host.url, actor)
        self._link.begin(self._follower, DEFAULT_TIMEOUT_SECONDS)

    def _drain(self) -> None:
        outcome: int | Exception | None = None
        try:
            while self._link is not None and outcome is None and (item := self._follower.take()) is not None:
                with self._host.pulse:
                    outcome = self._ask_next_stream() if self._places else self._store(*item)
        except (Error, OSError) as error:
            outcome = error
        if outcome is not None and self._link is not None:
            self.cancel()
            self._on_done(self._identity, outcome)

    def _store(self, head: list[Any], body: Any) -> int | None:
        if head[0] == "welcome":
            if head[1]["table"] != self._identity or self._log.state.identity not in head[1]["streams"]:
                raise NotFoundError("it has been dropped")
            if self._file is not None:
                self._file.abandon()
            self._file = framed.FramedWriter(base_path(self._log.folder, self._identity), framed.SNAPSHOT)
            self._streams = {key: actor for key, actor in head[1]["streams"].items() if key != self._log.state.identity}
        elif head[0] == "data" and self._file is not None:
            self._file.add(piece := item_to_piece(head, body))
            if piece.flags & COMPLETE:
                self._places = {each[0]: Position._make(each) for each in piece.position}
                return self._ask_next_stream()
        return None

    def _ask_next_stream(self) -> int | None:
        """The base holds the other streams' rows too, so they must refuse from now on to truncate those."""
        if self._streams:
            identity, actor = self._streams.popitem()
            self._ask(
                actor, {"start": "now", "once": True, "reach": [self._identity, self.name, self._places[identity]]}
            )
            return None
        assert self._file is not None
        position = self._places[self._log.state.identity]
        self._log.note_base(self._identity, self.name, position, time_ns())
        self._file.finish(durable=True)
        self._file = None
        return position.row
