"""The process that copies one stream into another."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from time import time_ns
from typing import Any

from tickplant.actors.replication.copier import Copier, TargetChangedError
from tickplant.actors.replication.cursor import Cursor, producer_name
from tickplant.actors.replication.ends import ANEW, PROMOTED, ends_of, objection
from tickplant.actors.replication.errands import Errands, Steps
from tickplant.actors.replication.gauge import Gauge
from tickplant.actors.replication.selection import Selection
from tickplant.actors.replication.target import Target
from tickplant.client.standing import Standing
from tickplant.client.track import Start, Track
from tickplant.project.replication.mapping import Mapping
from tickplant.project.replication.spec import ReplicationSpec
from tickplant.supervision.actor import ProcessActor
from tickplant.transport.link import DEFAULT_TIMEOUT_SECONDS
from tickplant.transport.producer import Producer
from tickplant.tuples.errors import (
    DiskFullError,
    Error,
    FencedError,
    HaltError,
    NotFoundError,
    OutcomeUnknownError,
    PositionError,
    UnavailableError,
    WriteError,
)

_RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


class PairActor(ProcessActor):
    """It keeps nothing of its own: where it has got to is in the target."""

    def __init__(self, settings: dict[str, Any], created: int, source: str, target: str) -> None:
        super().__init__()
        self._spec, self._created = ReplicationSpec(**settings), created
        self._source, self._target = ends_of(self._spec, source, target, self._host.url)
        self._errands = Errands(self._host, DEFAULT_TIMEOUT_SECONDS if self._spec.runs_once else None)
        self._gauge = Gauge(self._host, self._source)

    def on_start(self) -> None:
        self._errands.run(self._run())
        if self._spec.low_latency:
            self._spin()

    def on_suspend(self) -> None:
        """Having this lets it be suspended, which holds its errands."""

    def _spin(self) -> None:
        """A loop that always has something to do never sleeps, and so need not be woken."""
        if not self._host.hold(self._spin):
            self._host.reactor.soon(self._spin)

    def _run(self) -> Steps[None]:
        reason = None
        try:
            while not (yield from self._try_to_copy()):
                pass
        except Error as error:
            reason = str(error)
        yield from self._errands.call(self._host.url, "halt", name=self._host.name, reason=reason)
        if reason is not None:
            raise HaltError(reason)
        self.stop()

    def _try_to_copy(self) -> Steps[bool]:
        """Says whether its work is done. Otherwise it is to connect again."""
        try:
            yield from self._connect()
            return True
        except TargetChangedError:
            return False
        except (NotFoundError, UnavailableError, DiskFullError, OutcomeUnknownError) as error:
            # The last is a target that was put back from a copy, whose own cursor says where to go on.
            if self._spec.runs_once:
                raise
            self._errands.trouble = f"waiting: {error}"
        yield from self._errands.pause(_RETRY_SECONDS)
        return False

    def _connect(self) -> Steps[None]:
        errands, spec = self._errands, self._spec
        target = Target(errands, self._target)
        source = yield from errands.standing(self._source.url, self._source.stream)
        mapping, selection = Mapping(spec.type_mapping, self._source.stream), Selection(spec, source.schema)
        standing = yield from target.find_or_create(mapping.apply(source.schema))
        if reason := objection(spec, source, standing):
            raise HaltError(reason)
        mapping.fit_to(source.schema, standing.schema, self._target.stream)
        for idle in mapping.idle_names(source.schema):
            log.warning("the type mapping names %s, which the source does not have", idle)
        name = producer_name(source.end.identity, spec)
        if standing.replication != name or standing.cursor is None:
            yield from target.make_hold(mapping.apply(source.schema), spec.reload_mode)
        producer = Producer(name, on_news=errands.wake)
        try:
            with errands.link(self._target.url, f"stream/{self._target.stream}", producer):
                yield from errands.until(lambda: producer.error or producer.schema)
                if producer.error is not None:
                    raise producer.error
                errands.trouble = None
                yield from self._copy(
                    source,
                    producer,
                    lambda cursor: Copier(
                        errands, producer, target, mapping, selection, self._gauge, spec.reload_mode, cursor
                    ),
                    selection,
                )
        except (PositionError, FencedError) as error:
            yield from self._explain(error)
        except WriteError:
            now = yield from errands.standing(*self._target[:2])
            if (now.end.identity, now.schema) == (standing.end.identity, producer.schema or now.schema):
                raise
            raise TargetChangedError from None

    def _copy(
        self, source: Standing, producer: Producer, copier_from: Callable[[Cursor], Copier], selection: Selection
    ) -> Steps[None]:
        errands, spec = self._errands, self._spec
        copier = None if producer.cursor is None else copier_from(Cursor.unpack(producer.cursor))
        while True:
            if copier is not None and spec.schedule is not None:
                yield from self._wait_for_schedule(copier, spec.schedule)
            began = time_ns()
            start: Start = (
                [copier.cursor.position_in(source.end.identity)] if copier else (yield from self._first_start(source))
            )
            track = Track(start, selection.options | {"once": spec.mode == "batch"}, errands.wake)
            with errands.link(self._source.url, f"stream/{self._source.stream}", track.follower):
                yield from errands.until(track.take)
                if track.position.identity != source.end.identity:
                    raise NotFoundError("the source was dropped")
                is_first = copier is None
                copier = copier or copier_from(Cursor(*track.position[1:], track.row, source.end.events, began))
                yield from copier.flush()
                if not (is_first and spec.schedule is not None):
                    yield from copier.copy(track)
            copier.cursor = copier.cursor._replace(ran_at=began)
            yield from copier.flush()
            if spec.runs_once:
                return

    def _first_start(self, source: Standing) -> Steps[Start]:
        if not self._spec.start_from_current_time:
            return None
        # All the rows of a stream that is younger than the replication are new.
        described = yield from self._errands.call(self._source.url, "describe", name=self._source.stream)
        return None if (described["created"] or 0) > self._created else [source.end]

    def _wait_for_schedule(self, copier: Copier, cron: str) -> Steps[None]:
        """A time that passed while the pair was down counts, once."""
        from tickplant.project.alerts.schedule import Schedule  # Other pairs need not hold it.

        due = next(Schedule(cron, self._spec.schedule_tz).after(copier.cursor.ran_at), math.inf)
        while time_ns() < due:
            yield from copier.wait()

    def _explain(self, error: Error) -> Steps[None]:
        source = None if isinstance(error, FencedError) else (yield from self._errands.standing(*self._source[:2]))
        target = yield from self._errands.standing(*self._target[:2])
        if source is None:
            raise HaltError(PROMOTED if target.is_promoted else "another replication has taken over the target")
        reason = (
            "the source no longer has rows that the target was given: it was restored, or lost what it had not synced"
        )
        raise HaltError(
            objection(self._spec, source, target) or f"{reason}. Promote the target to keep them. Or: {ANEW.lower()}"
        )
