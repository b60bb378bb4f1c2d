"""Publishing: rows to checked batches, pipelined to a stream."""

from __future__ import annotations

import atexit
import logging
import os
from collections.abc import Callable, Iterator
from time import monotonic
from types import TracebackType
from typing import Any, NoReturn

from tickplant.client.batching import Batcher, ClassPiece
from tickplant.client.wire import Wire
from tickplant.storage.record import RecordKind
from tickplant.transport.background import background
from tickplant.transport.producer import Batch, Producer
from tickplant.tuples.column import Column, extend_batch
from tickplant.tuples.controls import tally
from tickplant.tuples.convert import append_rows
from tickplant.tuples.encoding import encode, page_end, weigh
from tickplant.tuples.errors import Error, NotFoundError, OutcomeUnknownError, RowError, UnavailableError, WriteError
from tickplant.tuples.limits import MAX_CURSOR_BYTES, MAX_NAME_LENGTH, PAGE_BYTES

# With this many batches on their way, small writes are gathered into one instead of adding to them.
_BATCHES_BEFORE_GATHERING = 4
# Likewise after as many with no pause between them, or quick acknowledgements would keep a busy feed's batches small.
_PAUSE_SECONDS = 0.00005
_HURRIED_GATHERING_SECONDS = 0.0005
_GATHER_BYTES = PAGE_BYTES // 2
_FEW_ROWS = 256
_WINDOW_BYTES = 8 << 20
_WINDOW_BATCHES = 256
_POLL_SECONDS = 0.0002
_BACKGROUND_SECONDS = 0.002
_UPSERT = RecordKind.UPSERT

log = logging.getLogger(__name__)

# Writers with rows on their way, or with an error that no caller has seen. They must outlive their last reference,
# so that closing the plant or leaving the program can finish them.
_unsettled: dict[Writer, int] = {}


class StreamNotFoundError(WriteError, NotFoundError):
    """The stream was dropped under its writer. Either kind of `except` catches it."""


class StreamUnavailableError(WriteError, UnavailableError):
    """The stream went out of reach while none of the writer's rows were in doubt."""


class Writer:
    """Writes are stored in order and exactly once, through restarts of the stream or its node.

    After an error it takes no more, and the error's `rows_stored` says how many of its rows are stored.
    """

    def __init__(
        self, url: str, name: str, timeout: float, producer: str | None = None, lock: bytes | None = None
    ) -> None:
        if producer is not None and not (isinstance(producer, str) and 0 < len(producer) <= MAX_NAME_LENGTH):
            raise WriteError(f"a producer's name is text of 1 to {MAX_NAME_LENGTH} characters; got {producer!r:.60}")
        self._wire = Wire(url, f"stream/{name}")
        self._producer = Producer(producer, lock=lock)
        self._gathered: list[Column] | None = None
        self._gathered_class, self._gathered_kind = 0, RecordKind.UPSERT
        self._gathered_cursor: bytes | None = None
        self._gathered_bytes = 0
        self._is_joinable = False
        self._called_at = self._sent_at = self._gathers_until = 0.0
        self._batches_with_no_pause = 0
        # It keeps its texts in the pool, or each batch would make the same symbols anew, and free them.
        self._last_sent: list[Column] | None = None
        self._counted_from = 0
        self._polled_at = 0.0
        self._is_tended = False
        self._error: Error | None = None
        self._wire.link.begin(self._producer, timeout)
        try:
            self._wait(lambda: self._producer.schema is not None)
        except BaseException:
            self._wire.close()
            raise
        assert self._producer.schema is not None
        self._schema = self._producer.schema
        self._batcher = Batcher(self._schema)
        # Of the first class, which is what adapters and simulations write.
        self._fields, self._key, _ = self._schema.roles[0]

    @property
    def rows_stored(self) -> int:
        """How many rows are acknowledged so far."""
        return self._producer.rows_stored - self._counted_from

    @property
    def cursor(self) -> bytes | None:
        """The last cursor that is stored under this producer's name, by this writer or an earlier one."""
        return self._producer.cursor

    def write(self, rows: Any, *, cursor: bytes | None = None) -> None:
        """Returns without waiting for the disk. A cursor is stored together with its rows, or neither is."""
        with self._wire.lock:
            if cursor is not None or not self._join_gathered(rows):
                self._add(RecordKind.UPSERT, rows, cursor)
                self._tend_in_background()

    def delete(self, keys: Any, *, cursor: bytes | None = None) -> None:
        with self._wire.lock:
            self._add(RecordKind.DELETE, keys, cursor)
            self._tend_in_background()

    def flush(self) -> None:
        """Waits until everything written is acknowledged."""
        with self._wire.lock:
            self._check()
            if not self._wire.is_closed:
                self._step(self._send_gathered)
                self._step(self._wait, lambda: not self._producer.unacknowledged)

    def close(self) -> None:
        """Flushes first."""
        try:
            if not self._wire.is_closed:
                self.flush()
        finally:
            self._shut()

    def __enter__(self) -> Writer:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self.close()
        except WriteError as failure:
            if error is None:
                raise
            error.add_note(f"The writer could not finish either: {failure}")

    def _write_and_wait(self, kind: RecordKind, rows: Any) -> None:
        """For `publish`, which uses a writer again and counts rows from each call."""
        self._counted_from = self._producer.rows_stored
        self._add(kind, rows, None)
        self.flush()

    def _is_still_connected(self) -> bool:
        """If not, the stream may have been replaced or changed, and a new writer finds out."""
        if monotonic() - self._polled_at > _POLL_SECONDS:
            self._poll()
        if not self._wire.link.is_open or self._producer.is_outdated:
            self._wire.close()
        return not self._wire.is_closed

    def _join_gathered(self, rows: Any) -> bool:
        """The short way, for a busy feed's few rows. It is not taken if they need anything else, such as an error."""
        if type(rows) is not list or len(rows) > _FEW_ROWS or not self._is_joinable or self._gathered is None:
            return False
        if monotonic() - self._polled_at > _POLL_SECONDS or self._producer.error is not None or self._wire.is_closed:
            return False
        weight = append_rows(self._gathered, rows, self._fields, self._key, _GATHER_BYTES // 2 - self._gathered_bytes)
        self._gathered_bytes += weight or 0
        return weight is not None

    def _add(self, kind: RecordKind, rows: Any, cursor: bytes | None) -> None:
        if self._wire.is_closed:
            raise self._error or WriteError("the writer is closed")
        self._called_at = monotonic()
        if self._called_at - self._polled_at > _POLL_SECONDS:
            self._step(self._poll)
        self._check()
        is_plain = cursor is None and kind is _UPSERT
        pieces, taken = self._batcher.pieces(kind, rows) if is_plain else self._convert(kind, rows, cursor), 0
        while True:
            try:
                piece = next(pieces, None)
            except BaseException as error:
                self._refuse(error, taken)
            if piece is None:
                return
            taken += piece[2][0].size
            self._step(self._gather, *piece, cursor)

    def _refuse(self, error: BaseException, taken: int) -> NoReturn:
        """The input is at fault. All that came before is stored first, so that `rows_stored` says where to go on."""
        try:
            self.flush()
        except WriteError as failure:
            if isinstance(error, WriteError):
                raise
            error.add_note(f"The writer could not finish either: {failure}")
            raise error from None
        if not isinstance(error, WriteError):
            # The caller's own, as from a generator of rows.
            error.add_note(f"tickplant: {_stored(self.rows_stored)}")
            self._settle(WriteError(f"the writer stopped when its input raised {error!r}"))
            raise error
        if isinstance(error, RowError) and error.row is not None and (earlier := self.rows_stored - taken):
            # `row` indexes what this call was given, and `rows_stored` counts from the writer's first row.
            place = f"row {error.row}"
            error.args = (
                str(error).replace(place, f"{place} of this write (the writer's row {earlier + error.row})", 1),
            )
        raise self._settle(error) from None

    def _step(self, step: Callable[..., None], *arguments: Any) -> None:
        """Ctrl-C can land between any two lines of the bookkeeping, which cannot be trusted afterwards."""
        try:
            step(*arguments)
        except KeyboardInterrupt as interrupt:
            reason = "the writer was interrupted, and the rows that were on their way may or may not be stored"
            interrupt.add_note(f"tickplant: {self._settle(OutcomeUnknownError(reason))}")
            raise

    def _convert(self, kind: RecordKind, rows: Any, cursor: bytes | None) -> Iterator[ClassPiece]:
        if kind == RecordKind.DELETE and not self._schema.key:
            # The name may be that of a table, with a key of its own, over a stream with none.
            name = self._wire.link.target.partition("/")[2]
            raise WriteError(f"the stream of {name} has no key, so rows cannot be deleted; create the stream with key=")
        if cursor is None:
            yield from self._batcher.pieces(kind, rows)
        elif not isinstance(cursor, bytes) or len(cursor) > MAX_CURSOR_BYTES:
            raise WriteError(f"a cursor is bytes, at most {MAX_CURSOR_BYTES} of them")
        else:
            yield self._batcher.one_piece(kind, rows)

    def _gather(self, class_index: int, kind: RecordKind, columns: list[Column], cursor: bytes | None) -> None:
        weight = weigh(columns)
        # A batch's cursor vouches for all its rows, so rows with no cursor do not join rows that have one.
        is_alike = kind == self._gathered_kind and class_index == self._gathered_class
        fits = is_alike and (cursor is not None or self._gathered_cursor is None)
        if self._gathered is not None and not (
            fits and len(columns) == len(self._gathered) and self._gathered_bytes + weight <= _GATHER_BYTES
        ):
            self._send_gathered()
        now = monotonic()
        if self._gathered is None:
            self._gathered, self._gathered_class, self._gathered_kind = columns, class_index, kind
            has_paused = self._called_at - self._sent_at > _PAUSE_SECONDS
            self._batches_with_no_pause = 0 if has_paused else self._batches_with_no_pause + 1
            is_hurried = self._batches_with_no_pause >= _BATCHES_BEFORE_GATHERING
            self._gathers_until = now + _HURRIED_GATHERING_SECONDS if is_hurried else now
        else:
            extend_batch(self._gathered, columns)
        self._gathered_bytes += weight
        self._gathered_cursor = cursor
        self._is_joinable = kind is _UPSERT and cursor is None and self._batcher.classes is None
        is_due = now >= self._gathers_until and len(self._producer.unacknowledged) < _BATCHES_BEFORE_GATHERING
        if is_due or self._gathered_bytes >= _GATHER_BYTES // 2:
            self._send_gathered()

    def _send_gathered(self) -> None:
        columns, cursor, producer = self._gathered, self._gathered_cursor, self._producer
        if columns is None:
            return
        kind, class_index = self._gathered_kind.value, self._gathered_class
        is_one_batch = cursor is not None or self._gathered_bytes <= PAGE_BYTES
        self._last_sent = columns if self._gathered_bytes <= PAGE_BYTES else None
        self._gathered, self._gathered_cursor, self._gathered_bytes = None, None, 0
        start, size, width = 0, columns[0].size, len(self._schema.classes[class_index].fields)
        while True:
            if not self._has_room():
                self._wait(self._has_room)
            stop = size if is_one_batch else page_end(columns, start)
            # Control columns weigh on a page, which keeps its tally within the limit on a message's head.
            publishers = tally(columns[width:], start, stop) if len(columns) > width else None
            payload = encode(columns[:width], start, stop)
            producer.submit(Batch(kind, class_index, stop - start, payload, cursor, publishers))
            if (start := stop) == size:
                self._sent_at = monotonic()
                return

    def _has_room(self) -> bool:
        return (
            self._producer.unacknowledged_bytes < _WINDOW_BYTES and len(self._producer.unacknowledged) < _WINDOW_BATCHES
        )

    def _wait(self, is_done: Callable[[], bool]) -> None:
        self._wire.wait_for(lambda: self._producer.error or is_done() or None)
        self._check()
        self._polled_at = monotonic()

    def _poll(self) -> None:
        self._wire.reactor.turn(0)
        self._polled_at = monotonic()

    def _check(self) -> None:
        if (error := self._error or self._producer.error) is not None:
            raise self._settle(error)

    def _settle(self, error: Error) -> Error:
        """Ends the writer. Returns its first error, which says how many rows are stored."""
        if self._error is None and self._producer.schema is not None:
            error = _as_write_error(error)
            error.rows_stored = self.rows_stored
            error.args = (f"{error} ({_stored(self.rows_stored)})",)
        self._error = self._error or error
        self._shut()
        return self._error

    def _shut(self) -> None:
        self._wire.close()
        _unsettled.pop(self, None)

    def _tend_in_background(self) -> None:
        """The caller's own thread does the work while it keeps writing. This is for when it falls silent."""
        if not self._is_tended:
            self._is_tended, _unsettled[self] = True, os.getpid()
            thread = background()
            thread.submit(lambda: thread.reactor.after(_BACKGROUND_SECONDS, self._tend))

    def _tend(self) -> None:
        if self._wire.lock.acquire(blocking=False):
            try:
                if not self._wire.is_closed:
                    self._poll()
                if self._wire.is_closed:
                    return
                if (error := self._producer.error) is not None:
                    # The caller hears of it at its next call, but may never make one.
                    log.error(
                        "a writer to %s has stopped: %s (%s)", self._wire.link.target, error, _stored(self.rows_stored)
                    )
                    return
                if self._has_room():
                    self._send_gathered()
                if not self._producer.unacknowledged:
                    self._is_tended = False
                    del _unsettled[self]
                    return
            finally:
                self._wire.lock.release()
        background().reactor.after(_BACKGROUND_SECONDS, self._tend)


def _as_write_error(error: Error) -> WriteError:
    if isinstance(error, WriteError):
        return error
    if isinstance(error, NotFoundError):
        return StreamNotFoundError(str(error))
    return (StreamUnavailableError if isinstance(error, UnavailableError) else WriteError)(str(error))


def _stored(rows: int) -> str:
    return f"{rows:,} {'row was' if rows == 1 else 'rows were'} stored"


@atexit.register
def _finish_writers() -> None:
    for writer, pid in list(_unsettled.items()):
        try:
            if pid == os.getpid():
                writer.close()
        except WriteError as error:
            log.error("a writer to %s was left open, and could not finish: %s", writer._wire.link.target, error)
