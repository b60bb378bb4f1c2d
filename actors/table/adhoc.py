"""The process of one query that no table can answer alone: a join, or a query on a stream. It ends with its readers."""

from time import monotonic, time_ns
from typing import Any

from tickplant.actors.table.server import TableServer
from tickplant.actors.table.source import QuerySource
from tickplant.client.track import TruncatedError
from tickplant.query.derived import DerivedEngine
from tickplant.query.recipe import Recipe
from tickplant.transport.server import Handler, Session
from tickplant.transport.values import unpack_value
from tickplant.tuples.errors import Error, ReconnectError

_FIRST_READER_SECONDS = 30.0


class QueryActor(TableServer):
    def __init__(self, identity: str, inputs: list[Any], settings: dict[str, Any], parameters: bytes) -> None:
        super().__init__(identity, inputs)
        self._recipe = Recipe(relations=self._relations, parameters=unpack_value(parameters), **settings)
        self._wanted_until = monotonic() + _FIRST_READER_SECONDS
        self._is_outdated = False

    def on_start(self) -> None:
        self._connect(DerivedEngine(self._recipe, time_ns()))

    def _accept(self, session: Session, hello: dict[str, Any]) -> Handler:
        if session.conversation != "follow":
            return super()._accept(session, hello)
        if self._upstream.failure is not None:
            raise self._upstream.failure
        if not self._is_following:
            self._wanted_until = 0
            self._follow()
        table = self._engine.table
        source = QuerySource(table, table.subscribe_to_rows, self._upstream, hello)
        return self._outflow.open(session, hello, source, {"table": self._identity, "layout": table.layout.to_wire()})

    def _step(self) -> None:
        if self._upstream.failure is None and not self._is_outdated:
            try:
                super()._step()
            except (ReconnectError, TruncatedError):
                # An input has been redefined or truncated. Its readers ask the node again, which starts the query anew.
                self._is_outdated = True
                self.stop()
            except Error as error:
                # The readers get it, since a restart would only meet it again.
                self._upstream.failure = error
                self._serve()

    def _serve(self) -> None:
        super()._serve()
        if not self._outflow.outlets and monotonic() > self._wanted_until:
            self._wanted_until = float("inf")
            self.stop()
