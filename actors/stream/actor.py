"""The stream's process: it ties the log to the append and follow conversations."""

from pathlib import Path
from time import time_ns
from typing import Any

from tickplant.actors.stream.report import StandingSource, report_stream
from tickplant.actors.stream.sources import BaseSource, IncidentSource, LogSource
from tickplant.actors.stream.trimmer import Trimmer
from tickplant.project.specs import StreamSpec
from tickplant.storage.files import damage
from tickplant.storage.log import Log
from tickplant.storage.reader import Reader
from tickplant.storage.retention import Retention
from tickplant.supervision.actor import ProcessActor
from tickplant.supervision.messages import Report
from tickplant.transport.intake import LEASE_TICK_SECONDS, Intake
from tickplant.transport.outflow import Outflow
from tickplant.transport.server import Handler, Session
from tickplant.tuples.errors import DamageError
from tickplant.tuples.schema import Schema

_SEAL_SECONDS = 0.25
_SYNC_SECONDS_WITHOUT_FSYNC = 1.0
_TRIM_SECONDS = 0.25
_EXPIRE_SECONDS = 60.0


class StreamActor(ProcessActor):
    def __init__(self, spec: dict[str, Any], folder: str) -> None:
        super().__init__()
        self._spec, self._folder = StreamSpec(**spec), Path(folder)

    def on_start(self) -> None:
        spec, host, reactor = self._spec, self._host, self._host.reactor
        retention = Retention(None if spec.retain_for is None else int(spec.retain_for * 1e9), spec.retain_bytes)
        with host.pulse:
            self._log = Log(self._folder, time_ns(), spec.fsync, retention.segment_bytes)
        if not self._folder.name.endswith(self._log.state.identity):
            raise damage(f"{self._folder} holds the log of another stream, or of an earlier one of this name")
        with host.pulse:
            self._adopt(spec.schema())
        self._notice = "; ".join(self._log.notices) or None
        self._outflow = Outflow(lambda: reactor.soon(self._pump))
        self._intake = Intake(self._log, time_ns, lambda: reactor.soon(self._commit), self._on_commit)
        self._readers: set[Reader] = set()
        self._trimmer = Trimmer(host, self._log, retention, self._readers)
        self._on_commit()
        reactor.every(_SEAL_SECONDS if spec.fsync else _SYNC_SECONDS_WITHOUT_FSYNC, self._seal)
        reactor.every(LEASE_TICK_SECONDS, self._tick_lease)
        reactor.every(_EXPIRE_SECONDS, self._intake.expire_producers)
        if retention != Retention():
            reactor.every(_TRIM_SECONDS, self._trimmer.check)

    def _adopt(self, schema: Schema) -> None:
        """The log is behind its definition after a change, and again if an older copy of it is put back."""
        if schema == self._log.state.schema:
            return
        if objections := self._log.state.schema.objections_to(schema):
            if not self._log.fsync:  # Or its next start would report rows that may have been lost.
                self._log.close(time_ns())
            raise DamageError(
                f"the rows in {self._folder} cannot be read under the stream's definition: "
                f"{' and '.join(objections)}. Put back the definition that they were stored under, or drop the stream"
            )
        self._log.change_schema(schema, time_ns())

    def on_stop(self) -> None:
        self._commit()
        self._log.close(time_ns())

    def _accept(self, session: Session, hello: dict[str, Any]) -> Handler:
        if session.conversation == "append":
            return self._intake.open(session, hello)
        if session.conversation != "follow":
            return super()._accept(session, hello)
        if "standing" in hello:
            return self._outflow.open(session, hello, StandingSource(self._log, self._intake.guard), {})
        if "base" in hello:
            self._trimmer.note_newcomer(hello["base"])
            welcome = {"first_schema": self._log.state.first_schema.to_wire()}
            return self._outflow.open(session, hello, BaseSource(self._log, hello["base"]), welcome)
        if "incidents" in hello:
            return self._outflow.open(session, hello, IncidentSource(self._log), {})
        if hello.get("start") is None and self._trimmer.first_offered > self._log.start.row:
            hello["start"] = self._trimmer.first_offered
        with self._host.pulse:
            source = LogSource(self._log, hello, self._readers)
        return self._outflow.open(session, hello, source, source.welcome())

    def _commit(self) -> None:
        with self._host.pulse:
            self._intake.commit()

    def _tick_lease(self) -> None:
        with self._host.pulse:
            self._intake.tick_lease()

    def _on_commit(self) -> None:
        self._host.pulse.set_row(self._log.state.next_row)
        self._report_trouble()
        self._pump()

    def _pump(self) -> None:
        with self._host.pulse:
            self._outflow.pump()

    def _seal(self) -> None:
        with self._host.pulse:
            self._log.seal(time_ns())
        self._pump()
        self._report_trouble()

    def _report_trouble(self) -> None:
        refusing = self._intake.refusing
        self._host.notify((refusing and str(refusing)) or self._trimmer.trouble or self._notice)

    def _system_report(self, request: Report) -> dict[str, Any]:
        return report_stream(self._log, self._host.server)
