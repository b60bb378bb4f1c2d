"""append, as the producer speaks it: numbered batches, kept until the stream acknowledges them."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from tickplant.transport.frames import Body, Head, Send
from tickplant.tuples.controls import Tally
from tickplant.tuples.errors import (
    AccessError,
    Error,
    FencedError,
    OutcomeUnknownError,
    ProtocolError,
    UnavailableError,
    WriteError,
)
from tickplant.tuples.schema import Schema

_placement: list[Any] | None = None


def write_as(placement: list[Any] | None) -> None:
    """Sets the name and the generation of the node for which this process writes."""
    global _placement
    _placement = placement


class Batch(NamedTuple):
    kind: int
    class_index: int
    rows: int
    payload: Body
    # The producer's place in its own source once this batch is stored.
    cursor: bytes | None = None
    publishers: Tally | None = None
    # If any, the payload is this many whole records of another stream. Each takes a number.
    records: int = 0


class Producer:
    """Once it has an error it is finished: nothing that it sent after the refused batch is stored."""

    name = "append"
    resumable = True

    def __init__(
        self,
        producer: str | None = None,
        generation: int = 0,
        lock: bytes | None = None,
        on_news: Callable[[], object] = lambda: None,
    ) -> None:
        # The stream's when it first answered. Every batch is encoded for this one, whatever the stream's is by then.
        self.schema: Schema | None = None
        self.is_outdated = False
        self.cursor: bytes | None = None
        self.error: Error | None = None
        self.rows_stored = 0
        self.unacknowledged: deque[Batch] = deque()
        self.unacknowledged_bytes = 0
        self._instance = os.urandom(12)
        self._producer = self._instance if producer is None else producer
        self._generation, self._lock, self._on_news = generation, lock, on_news
        self._restarts: int | None = None
        self._identity: str | None = None
        self._acknowledged = self._highest_sent = self._submitted = 0
        # The stream's clock when it last spoke. If it has forgotten no one since then, it has not forgotten us.
        self._heard_at = 0
        self._stored_at = 0
        self._send: Send | None = None

    def submit(self, batch: Batch) -> None:
        self.unacknowledged.append(batch)
        self.unacknowledged_bytes += len(batch.payload)
        self._submitted += batch.records or 1
        self._transmit(self._submitted, batch)

    def hello(self) -> dict[str, Any]:
        return {
            "producer": self._producer,
            "instance": self._instance,
            "generation": self._generation,
            "restarts": self._restarts,
            "lock": self._lock,
            "placement": _placement,
            "identity": self._identity,
            "schema": self.schema and self.schema.to_wire(),
            "acknowledged": self._acknowledged,
            "in_doubt": self._highest_sent > self._acknowledged,
            "heard_at": self._heard_at,
            "stored_at": self._stored_at,
        }

    def opened(self, send: Send, welcome: Any) -> None:
        if self.error is not None:
            return
        if self._identity is None:
            self.cursor = welcome["cursor"]
        self._identity, self._restarts, self._send = welcome["identity"], welcome["restarts"], send
        current = Schema.from_wire(welcome["schema"])
        self.schema = self.schema or current
        self.is_outdated = self.schema != current
        self._stored_at = welcome["stored_at"]
        self._acknowledge(welcome["stored"], welcome["time"])
        number = self._acknowledged
        for batch in self.unacknowledged:
            self._transmit(number := number + (batch.records or 1), batch)

    def receive(self, head: Head, body: Body) -> None:
        _, number, self._stored_at = head
        self._acknowledge(number, self._stored_at)

    def lost(self, orderly: bool) -> None:
        self._send = None

    def failed(self, error: Error) -> None:
        # A stream acknowledges what it has stored before it refuses. After a lost connection there is no such word.
        is_in_doubt, self._send = self._send is None and self._highest_sent > self._acknowledged, None
        if is_in_doubt and isinstance(error, UnavailableError | ProtocolError | FencedError | AccessError):
            kind = FencedError if isinstance(error, FencedError) else OutcomeUnknownError
            error = kind(f"{error}. Rows that were on their way may or may not be stored")
        self.error = self.error or error
        self._on_news()

    def _transmit(self, number: int, batch: Batch) -> None:
        if self._send is not None:
            self._highest_sent = max(self._highest_sent, number)
            head: Head = ["batch", number, batch.kind, batch.class_index, batch.cursor]
            if batch.records:
                head = ["run", number, batch.records, batch.cursor]
            self._send([*head, batch.publishers] if batch.publishers else head, batch.payload)

    def _acknowledge(self, number: int, stream_time: int) -> None:
        if number > self._highest_sent:
            return self.failed(WriteError("the stream acknowledged a batch that was never sent"))
        self._heard_at = stream_time
        # A run that is stored in part is sent again whole.
        while self.unacknowledged and self._acknowledged + (self.unacknowledged[0].records or 1) <= number:
            batch = self.unacknowledged.popleft()
            self._acknowledged += batch.records or 1
            self.rows_stored += batch.rows
            self.unacknowledged_bytes -= len(batch.payload)
            if batch.cursor is not None:
                self.cursor = batch.cursor
        self._on_news()
        return None
