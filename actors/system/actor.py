"""A system table's process: an ordinary table whose one input is a survey of the node."""

from collections.abc import Callable, Iterator
from time import monotonic, time_ns
from typing import Any

from tickplant.actors.system.rows import VIEWS, Rates, Row
from tickplant.actors.system.survey import WAIT_SECONDS, Survey
from tickplant.actors.table.actor import TableActor
from tickplant.actors.table.feeds import Feed
from tickplant.actors.table.server import TableServer
from tickplant.actors.table.upstream import Upstream
from tickplant.query.plain import PlainEngine
from tickplant.supervision.host import Host
from tickplant.transport.follower import Follower
from tickplant.transport.frames import Body, Head
from tickplant.transport.reactor import Timer
from tickplant.tuples.convert import from_rows

_POLL_SECONDS = 1.0


class SystemTableActor(TableActor):
    def __init__(self, name: str, relation: list[Any]) -> None:
        TableServer.__init__(self, name, [(f"table/{name}", name, relation)])
        self._name, self._settings = name, {}

    def on_start(self) -> None:
        self._connect(engine := PlainEngine(self._relations[0]))
        self._feed = _SurveyFeed(self._host, self._name, engine, lambda: self._reactor.soon(self._step))
        self._streams, self._upstream = [], Upstream([self._feed])
        self._reactor.every(_POLL_SECONDS, self._poll)
        self._follow()

    def _poll(self) -> None:
        if self._outflow.outlets:
            self._feed.refresh()
        else:
            self._feed.rest()

    def _on_commit(self) -> None:
        """There is nothing worth a checkpoint."""


class _SurveyFeed(Feed):
    """Each survey ends as a barrier, which stands for all that were asked for before it began."""

    def __init__(self, host: Host, name: str, engine: PlainEngine, on_news: Callable[[], None]) -> None:
        self._reactor, self._view, self._engine = host.reactor, VIEWS[name], engine
        self._survey = Survey(host.reactor, host.url, self._view.needs, lambda: host.reactor.soon(self._advance))
        super().__init__(self._survey.node.link, name)
        self.follower = Follower(dict, on_news)
        self._rates = Rates()
        self._rows: dict[tuple[Any, ...], Row] = {}
        self._rows_written = self._asked = self._covered = 0
        self._steps: Iterator[float] | None = None
        self._timer: Timer | None = None

    @property
    def trouble(self) -> tuple[str, bool] | None:
        node = self._survey.node
        is_silent = node.is_waiting and monotonic() - node.asked_at > 2 * WAIT_SECONDS
        return ("the node does not answer", False) if is_silent else None

    def begin(self, position: Any) -> None:
        self.follower.opened(self._note_barrier, None)
        self.follower.take()

    def refresh(self) -> None:
        if self._steps is None:
            self._steps, self._covered = self._survey.run(is_exact=self._asked > self._covered), self._asked
            self._advance()

    def rest(self) -> None:
        if self._steps is None:
            self._survey.hang_up()

    def take(self) -> int:
        self.follower.take()
        layout = self._engine.table.layout
        fields, key = layout.fields[: layout.visible], [field.name for field in layout.key_fields]
        blank = dict.fromkeys(field.name for field in fields)
        rows = {tuple(row[name] for name in key): blank | row for row in self._view.rows(self._survey, self._rates)}
        self._rates.forget_unused()
        gone = [row for key, row in self._rows.items() if key not in rows]
        changed = [row for key, row in rows.items() if self._rows.get(key) != row]
        for batch, is_delete in ((gone, True), (changed, False)):
            if batch:
                self._engine.append(0, from_rows(batch, fields), self._rows_written, time_ns(), is_delete)
                self._rows_written += len(batch)
        # These rows come from no stream, and so are at no place in one.
        self._rows, self.position = rows, ()
        if self._asked > self._covered:
            self._reactor.soon(self.refresh)
        return 1

    def _note_barrier(self, head: Head, body: Body = b"", /) -> None:
        self._asked = head[1]
        self._reactor.soon(self.refresh)

    def _advance(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._steps is None:
            return
        if (seconds := next(self._steps, None)) is None:
            self._steps = None
            self.follower.receive(["barrier", self._covered], b"")
        else:
            self._timer = self._reactor.after(seconds, self._advance)
