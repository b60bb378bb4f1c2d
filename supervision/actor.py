"""pykka's actor, run in a process of its own with the poll loop as its inbox."""

import sys
from types import TracebackType
from typing import Any

import pykka

from tickplant.supervision import host
from tickplant.supervision.messages import Describe, Report, describe
from tickplant.supervision.reports import report_sessions
from tickplant.transport.server import Handler, Session
from tickplant.tuples.errors import ProtocolError


class ProcessActor(pykka.Actor):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        # For tickplant's own actors. The base classes do not read it, since a user's may keep a host name here.
        self._host = host.current()

    @staticmethod
    def _create_actor_inbox() -> Any:
        return host.current()

    @staticmethod
    def _create_future() -> pykka.Future[Any]:
        return pykka.ThreadingFuture()

    def _start_actor_loop(self) -> None:
        if host.current().actor is not None:
            pykka.ActorRegistry.unregister(self.actor_ref)
            raise pykka.ActorDeadError("a process holds one actor; start another with self.plant.spawn")
        host.current().actor = self
        self._actor_loop()

    def _actor_loop_setup(self) -> None:
        super()._actor_loop_setup()
        if not self.actor_stopped.is_set():
            host.current().report_ready()

    def _handle_receive(self, message: Any) -> Any:
        if isinstance(message, host.Raised):
            raise message.error
        if isinstance(message, Report):
            return self._system_report(message)
        return describe(self) if isinstance(message, Describe) else super()._handle_receive(message)

    def _handle_failure(
        self,
        exception_type: type[BaseException] | None,
        exception_value: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if exception_value is not None:
            host.current().note_failure(exception_value)
        pykka.ActorRegistry.unregister(self.actor_ref)
        self.actor_stopped.set()

    def _stop(self) -> None:
        # pykka takes sys.exit(1) and its like for an ordinary stop.
        if (error := sys.exception()) is not None and not (isinstance(error, SystemExit) and not error.code):
            host.current().note_failure(error)
        super()._stop()

    def _accept(self, session: Session, hello: dict[str, Any]) -> Handler:
        """Opens a conversation other than `call`."""
        raise ProtocolError(f"{host.current().name} does not take part in {session.conversation!r}")

    def _system_report(self, request: Report) -> dict[str, Any]:
        return {"sessions": report_sessions(host.current().server)}
