"""What the processes of tables and of single queries share: inputs go to an engine, and its rows to readers."""

from functools import partial
from time import monotonic, time_ns
from typing import Any

from tickplant.actors.table.feeds import Feed, StreamFeed, TableFeed
from tickplant.actors.table.readers import Readers
from tickplant.actors.table.report import report_table
from tickplant.actors.table.upstream import Upstream
from tickplant.query.derived import DerivedEngine
from tickplant.query.engine import Engine
from tickplant.query.layout import Relation
from tickplant.supervision.actor import ProcessActor
from tickplant.supervision.messages import Report
from tickplant.transport.link import Link
from tickplant.transport.reactor import Timer

_CHECK_SECONDS = 0.25
_TICK_SECONDS = 0.02
# A few late rows may repair this many in a join, and more. As long again is then spent taking input before the next
# commit, or loading a day's quotes after its trades would repair the rest of the day for every batch.
_MANY_REPAIRS = 50_000


class TableServer(ProcessActor):
    def __init__(self, identity: str, inputs: list[tuple[str, str, list[Any]]]) -> None:
        """An input is an actor's name, its identity and its relation."""
        super().__init__()
        self._identity, self._inputs = identity, [(name, id_, Relation.from_wire(wire)) for name, id_, wire in inputs]
        self._relations = [relation for _, _, relation in self._inputs]
        self._reactor = self._host.reactor
        self._outflow = Readers(lambda: self._reactor.soon(self._serve))
        self._next_step: Timer | None = None
        self._rest_until = 0.0
        self._is_following = False

    def _connect(self, engine: Engine) -> None:
        self._engine = engine
        self._derived = derived = engine if isinstance(engine, DerivedEngine) else None
        self._lateness = None if derived is None else derived.lateness
        self._tables = [engine.table] if self._lateness is None else [engine.table, self._lateness.table]
        feeds: list[Feed] = []
        for index, (name, identity, relation) in enumerate(self._inputs):
            link, on_news = Link(self._reactor, self._host.url, name), partial(self._reactor.soon, self._step)
            if derived is None or relation.is_stream:
                scan = {} if derived is None else derived.scan
                feeds.append(StreamFeed(link, identity, relation, partial(engine.append, index), scan, on_news))
            else:
                feeds.append(TableFeed(link, identity, partial(derived.receive, index), on_news, relation))
        self._streams = [feed for feed in feeds if isinstance(feed, StreamFeed)]
        self._upstream = Upstream(feeds, None if self._lateness is None else self._lateness.laggard)
        # Queries that wait for a source have deadlines to keep.
        self._reactor.every(_CHECK_SECONDS, self._serve)

    def _follow(self) -> None:
        self._is_following = True
        for feed in self._upstream.feeds:
            feed.begin(self._engine.table.position)
        self._reactor.soon(self._step)

    def _step(self) -> None:
        # A commit before the base is in would disturb its restoring.
        if not self._is_following or self._host.hold(self._step):
            return
        with self._host.pulse:
            if self._upstream.take():
                self._reactor.soon(self._step)
            position = self._upstream.position
            if self._derived is not None and self._upstream.is_catching_up:
                position = None
            if position is not None and (started := monotonic()) >= self._rest_until:
                self._engine.commit(position, time_ns())
                self._upstream.note_commit()
                if self._derived is not None and self._derived.excess_repairs > _MANY_REPAIRS:
                    self._rest_until = 2 * monotonic() - started
                self._host.pulse.set_row(sum([each[3] for each in position]))
                self._on_commit()
            elif self._derived is not None and not self._upstream.has_state:
                # No reader sees this, and it saves doing all the work in one long step.
                self._derived.warm_up(time_ns())
        self._serve()

    def _on_commit(self) -> None:
        pass

    def _serve(self) -> None:
        is_timed = self._derived is not None and self._derived.needs_clock
        for table in self._tables:
            table.fill()
        if self._upstream.failure is not None or self._upstream.trouble is not None:
            self._outflow.wake_all()
        self._outflow.pump()
        for table in self._tables:
            if table.is_filling:
                self._reactor.soon(self._serve)
            is_timed |= table.needs_clock
        if self._next_step is None and (is_timed or self._upstream.is_dirty):
            self._next_step = self._reactor.after(_TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        self._next_step = None
        self._step()

    def _system_report(self, request: Report) -> dict[str, Any]:
        return report_table(self._engine.table, self._upstream, self._host.server, request.with_barrier)
