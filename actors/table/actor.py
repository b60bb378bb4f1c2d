"""A table's process. It starts from a checkpoint or a base, or from nothing, and then follows its inputs."""

import logging
import re
from functools import partial
from pathlib import Path
from time import time_ns
from typing import Any

from tickplant.actors.table.bases import Bases
from tickplant.actors.table.checkpoint import WORK_PER_RECORD, Checkpoint
from tickplant.actors.table.pace import Pace
from tickplant.actors.table.server import TableServer
from tickplant.actors.table.source import QuerySource, StateSource
from tickplant.client.track import TruncatedError
from tickplant.project.specs import LATE_SUFFIX
from tickplant.query.changes import Piece
from tickplant.query.compiling import new_engine
from tickplant.query.engine import Engine
from tickplant.query.parsed import select_of
from tickplant.query.plain import PlainEngine
from tickplant.transport.server import Handler, Session
from tickplant.transport.values import unpack_value
from tickplant.tuples.errors import DamageError, PositionError, ReconnectError, RowError

# Each new notice is also a line in the log.
_NOTICE_SECONDS = 1.0
_BASE_REMEDY = "Restore all of its streams from one backup, or drop the table and create it again; see docs/damage.md"

log = logging.getLogger(__name__)


class TableActor(TableServer):
    def __init__(self, identity: str, inputs: list[Any], settings: dict[str, Any], checkpoint: str) -> None:
        super().__init__(identity, inputs)
        self._settings = settings
        self._checkpoint = Checkpoint(Path(checkpoint), self._host)
        self._is_from_checkpoint = False
        self._name = self._host.name.partition("/")[2]

    def on_start(self) -> None:
        engine = self._new_engine()
        try:
            self._is_from_checkpoint = self._checkpoint.restore(engine)
        except (DamageError, RowError, OSError) as error:
            log.warning("rebuilding from the stream, since the checkpoint cannot be used: %s", error)
            engine = self._new_engine()
        self._connect(engine)
        if isinstance(engine, PlainEngine) and (rules := engine.rules) is not None:
            self._reactor.every(_NOTICE_SECONDS, lambda: self._host.notify(rules.notice))
        if self._is_from_checkpoint:
            self._follow()
        else:
            Bases(self._host, self._identity, self._streams, self._start_from, self._relations)

    def on_suspend(self) -> None:
        self._upstream.own_trouble = f"{self._host.name} is suspended", True
        self._reactor.soon(self._serve)

    def on_resume(self) -> None:
        self._upstream.own_trouble = None
        self._outflow.wake_all()
        self._reactor.soon(self._step)

    def _new_engine(self) -> Engine:
        return new_engine(self._relations, self._settings, time_ns())

    def _start_from(self, base: list[Piece]) -> None:
        while base:
            self._engine.restore(base.pop(0))
        self._follow()

    def _accept(self, session: Session, hello: dict[str, Any]) -> Handler:
        if session.conversation != "follow":
            return super()._accept(session, hello)
        table = self._engine.table
        welcome: dict[str, Any] = {"table": self._identity}
        if hello.get("state"):
            welcome["streams"] = {feed.identity: feed.link.target for feed in self._streams}
            return self._outflow.open(session, hello, StateSource(self._engine.save, self._upstream), welcome)
        if hello.get("rows"):
            source = QuerySource(table, partial(table.subscribe_to_rows, tells_position=True), self._upstream, hello)
        else:
            sql, parsed = str(hello["sql"]), bytes(hello.get("parsed", b""))
            if self._lateness is not None and select_of(sql, parsed).source.name == self._name + LATE_SUFFIX:
                table = self._lateness.table
            parameters, terms = dict(unpack_value(hello["params"])), (bool(hello.get("once")), int(hello["max_rows"]))
            interval = self._settings.get("publish_interval")
            pace = Pace(interval / 1e9, self._reactor, self._outflow.on_work) if interval else None
            source = QuerySource(
                table, lambda: table.subscribe(sql, parameters, time_ns(), *terms, parsed), self._upstream, hello, pace
            )
        return self._outflow.open(session, hello, source, welcome | {"layout": source.layout.to_wire()})

    def _step(self) -> None:
        try:
            super()._step()
        except PositionError as error:
            if isinstance(error, TruncatedError):
                start_is_at_fault = any(feed.began_with_removed_rows for feed in self._streams)
            else:
                start_is_at_fault = any(feed.follower.error is error and not feed.has_begun for feed in self._streams)
            # Its remedy is for a program that reads the stream.
            reason = re.split("[.;] [Ss]tart ", str(error))[0]
            if start_is_at_fault and not self._is_from_checkpoint:
                raise DamageError(f"the table's base does not fit its stream: {reason}. {_BASE_REMEDY}") from None
            self._checkpoint.discard()
            raise ReconnectError(f"rebuilding from the stream, because {reason}") from None

    def _on_commit(self) -> None:
        work = sum([feed.rows_taken + WORK_PER_RECORD * feed.records_taken for feed in self._streams])
        self._checkpoint.begin_if_due(self._engine, work)
        if self._lateness is not None and self._lateness.count:
            self._host.notify(f"rows came too late for the join; see SELECT * FROM {self._name}{LATE_SUFFIX}")
