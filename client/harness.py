"""What an adapter gets for free: its status, the record of what it missed, and its place in its inputs."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import time_ns
from typing import TYPE_CHECKING, Any, NoReturn

from tickplant.client.outputs import Emitted, Output, Outputs
from tickplant.client.result import Result
from tickplant.project.adapters.ports import ERRORS, GAPS, STANDARD, STATUS
from tickplant.storage.files import check_cursor_version
from tickplant.supervision import host
from tickplant.supervision.logs import without_secrets
from tickplant.tuples.errors import Error, PositionError, ReconnectError, RowError, UnavailableError, WriteError
from tickplant.tuples.inputs import Converted
from tickplant.tuples.position import parse_position_token
from tickplant.tuples.times import format_timestamp

if TYPE_CHECKING:
    from tickplant.client.adapter import Adapter

_CURSOR_VERSION = 1
_TICK_SECONDS = 0.25
# After a kill, the span that it was away begins this much too early at most.
_TICKS_PER_MARK = 20
_TICKS_PER_SECOND = 4
_LONGEST_TEXT = 1 << 16
_GOOD_NEWS = ("CONNECTED", "SUBSCRIBED", "UNSUBSCRIBED")


class Harness:
    """StatusOut's cursor holds the time up to which all that was heard is stored, and a position in each input."""

    def __init__(self, adapter: Adapter, streams: dict[str, str]) -> None:
        self._adapter, self._streams, self._host = adapter, streams, host.current()
        self._soon = self._host.reactor.soon
        self.outputs = Outputs({}, self._on_misfit)
        self._inputs, self._own_outputs = adapter.ports(adapter.settings)
        self._is_connected = self._is_dropping = self._was_suspended_at_start = False
        self._heard_at: int | None = None
        self._covered_until: int | None = None
        self._suspended_at: int | None = None
        self._positions: dict[str, str] = {}
        self._saved: Any = None
        self._dropped: Counter[str] = Counter()
        self._ticks = self._quiet_ticks = 0
        # So that a feed of nothing but bad messages cannot flood the log, or the status.
        self._complained_at: dict[str, int] = {}

    def begin(self) -> None:
        adapter = self._adapter
        self._is_dropping = self._was_suspended_at_start = self._host.is_suspended and not adapter.is_replayable
        with self._waiting_for_streams():
            for name, port in {**STANDARD, **self._own_outputs}.items():
                if name in self._streams:
                    declared = None if port.is_open else port.fields
                    producer = f"{adapter.name}/{name}"[:128]
                    self.outputs.by_port[name] = Output(adapter.plant, self._streams[name], producer, declared)
        if saved := self.outputs.by_port[STATUS].cursor:
            check_cursor_version(saved, _CURSOR_VERSION, f"{adapter.name}'s {STATUS}")
            _, self._covered_until, self._positions = self._saved = saved[:3]
            self._positions = dict(self._positions)
        self.report("CONNECTION", "INITIALIZING", "initializing")
        self._write()
        self._host.reactor.every(_TICK_SECONDS, self._tick)
        if not self.hold(self._connect):
            self._connect()

    def end(self) -> None:
        if STATUS in self.outputs.by_port:
            with suppress(Error):  # Its stream is out of reach, and the next run records the span.
                self._save()

    def hold(self, callback: Callable[[], object]) -> bool:
        return self._adapter.is_replayable and self._host.hold(callback)

    def emit(self, emitted: Emitted) -> None:
        port, rows, _, _ = emitted
        # A cursor alone is still stored: it may hold a session's numbers, which go on while it is suspended.
        if self._is_dropping and (rows or port in STANDARD):
            self._dropped[port] += rows.columns[0].size if isinstance(rows, Converted) else len(rows)
        else:
            self.outputs.pending.append(emitted)
            self._soon(self._write)

    def note_heard(self) -> None:
        self._heard_at, self._quiet_ticks = time_ns(), 0

    def note_connected(self) -> None:
        if self._is_connected:
            return
        self._is_connected = True
        self.note_heard()
        self.report("CONNECTION", "CONNECTED", "connected")
        if not self._is_dropping:
            self._record_absence("the adapter was away" if self._covered_until else None)
        self._soon(self._follow_inputs)

    def lose(self, reason: str) -> NoReturn:
        self.report("CONNECTION", "DISCONNECTED" if self._is_connected else "UNAVAILABLE", reason, is_logged=False)
        raise ReconnectError(reason)

    def report(self, type_: str, action: str | None, message: str, is_logged: bool = True) -> None:
        if is_logged:
            self._adapter.log.log(logging.INFO if action in _GOOD_NEWS else logging.WARNING, "%s", message)
        self.emit(
            (STATUS, [(type_, self._adapter.name.partition("/")[2], action, as_text(message), time_ns())], None, None)
        )

    def reject(self, message: Any, reason: str) -> None:
        is_kept = ERRORS in self._streams
        if is_kept:
            self.emit((ERRORS, [(time_ns(), as_text(reason), as_text(message))], None, None))
        if self._may_complain(ERRORS):
            where = (
                f"{self._streams[ERRORS]} has it, and any others" if is_kept else f"it was {as_text(message)!r:.200}"
            )
            self._adapter.log.warning("a message was refused: %.500s; %s", reason, where)

    def suspend(self) -> None:
        if STATUS in self.outputs.by_port:
            with self._waiting_for_streams():
                self._save()
        if not self._is_dropping:
            self._suspended_at = time_ns()
        self._is_dropping = not self._adapter.is_replayable

    def resume(self) -> None:
        if not self._is_dropping:
            return
        self._is_dropping, dropped, self._dropped = False, self._dropped, Counter()
        counts = ", ".join(f"{count:,} of {port}" for port, count in dropped.items()) or "none"
        # What an earlier process dropped is not known.
        is_partial, self._was_suspended_at_start = self._was_suspended_at_start, False
        if self._is_connected:
            began = self._covered_until if is_partial else self._suspended_at
            span = f"{f'from {format_timestamp(began)} ' if began else ''}until {format_timestamp(time_ns())}"
            reason = f"the adapter was suspended {span}; rows dropped: {'at least ' * is_partial}{counts}"
            self.report("CONNECTION", "CONNECTED", reason)
            rows = sum(count for port, count in dropped.items() if port not in STANDARD)
            self._record_absence(reason, None if is_partial else rows)
            self._write()

    def _connect(self) -> None:
        try:
            with self._host.pulse, self._waiting_for_streams():
                self._adapter.connect()
        except OSError as error:
            self.lose(str(error))
        if not self._adapter.has_handshake:
            self.note_connected()

    def _record_absence(self, reason: str | None, rows: int | None = None) -> None:
        now, has_feed = time_ns(), self._own_outputs and not self._adapter.is_replayable
        if has_feed and reason:
            self.emit((GAPS, [(now, reason, self._covered_until, now, None, None, None, rows)], None, None))
        self._heard_at = now
        if has_feed and self._covered_until is None:
            # Before any row, so that even a first run that loses its first rows is known to have been there.
            self._covered_until = now
            with self._waiting_for_streams():
                self._store_state()
                self.outputs.by_port[STATUS].writer.flush()
        self._soon(self._mark)

    def _follow_inputs(self) -> None:
        for name, port in self._inputs.items():
            stream, start = self._streams[name], self._positions.get(name)
            if port.replays:
                with self._waiting_for_streams():
                    history = self._adapter.plant.read(stream, details=port.details)
                start = history.position
                self._on_input(name, history)
            elif start is not None:
                start = self._place_to_go_on(name, start)
            on_rows, on_truncate = partial(self._on_input, name), partial(self._on_truncate, name)
            self._adapter.follow(stream, on_rows, start, details=port.details, on_truncate=on_truncate)

    def _on_truncate(self, port: str, first_row: int) -> None:
        reason = f"{port} was truncated, and rows that were taken from number {first_row} on may be gone"
        if self._inputs[port].replays:
            # What it has built from that history can only be built again.
            self.lose(reason)
        self._adapter.record_gap(reason, first_id=first_row)

    def _place_to_go_on(self, port: str, saved: str) -> str:
        """If the stream no longer has the saved place, every start would fail on it."""
        place = self._place_in(port, None)
        (last, *_), (first, *_) = parse_position_token(saved), parse_position_token(place)
        if first.identity != last.identity:
            self._adapter.record_gap(f"{port} is now another stream, which is taken from its start")
        elif first.row > last.row:
            reason = f"retention removed rows {last.row} to {first.row - 1} of {port} before they were taken"
            self._adapter.record_gap(reason, first_id=last.row, last_id=first.row - 1, rows=first.row - last.row)
        elif self._has_passed_through(port, saved):
            return saved
        else:
            # Nothing shows which of its rows came after the restore, and taking the rest again would repeat them.
            place = self._place_in(port, "now")
            self._adapter.record_gap(
                f"{port} was restored or cut short, and lacks rows that were taken. It goes on from the end, at row "
                f"{parse_position_token(place)[0].row}, and leaves out any that were written meanwhile"
            )
        self._positions[port] = place
        return place

    def _has_passed_through(self, port: str, place: str) -> bool:
        try:
            self._place_in(port, place)
        except PositionError as error:
            if "retention" in str(error):  # It has only just overtaken the place, which the next start will see.
                self.lose(str(error))
            return False
        return True

    def _place_in(self, port: str, start: str | None) -> str:
        with self._waiting_for_streams(), self._adapter.plant.follow(self._streams[port], start) as probe:
            return probe.position

    def _on_input(self, port: str, rows: Result) -> None:
        try:
            self._adapter.on_input(port, rows)
        except OSError as error:
            self.lose(str(error))
        if not self._inputs[port].replays:
            self._positions[port] = rows.position

    def _tick(self) -> None:
        """It counts ticks and not time, so that waiting for a stream is not taken for the feed's silence."""
        self._ticks += 1
        is_paused = self._adapter.is_replayable and self._host.is_suspended
        self._quiet_ticks = 0 if is_paused else self._quiet_ticks + 1
        if (limit := self._adapter.idle_timeout) is not None and (self._quiet_ticks - 1) * _TICK_SECONDS >= limit:
            self.lose(f"nothing was heard for {limit:g} s")
        has_moved = self._ticks % _TICKS_PER_SECOND == 0 and self._saved and self._saved[2] != self._positions
        if has_moved or self._ticks % _TICKS_PER_MARK == 0:
            self._mark()

    def _mark(self) -> None:
        with self._waiting_for_streams():
            self._save()

    def _save(self) -> None:
        self.outputs.settle()
        if self._is_connected and not self._is_dropping and not self._adapter.is_replayable:
            self._covered_until = self._heard_at
        self._store_state()

    def _store_state(self) -> None:
        if (state := [_CURSOR_VERSION, self._covered_until, dict(self._positions)]) != self._saved:
            self.outputs.by_port[STATUS].write([], state)
            self._saved = state

    def _write(self) -> None:
        with self._waiting_for_streams():
            self.outputs.write()

    def _on_misfit(self, port: str, message: Any, error: RowError) -> None:
        reason = f"a row does not fit {port}: {f'the field {error.field}: ' * bool(error.field)}{error.reason}"
        if port not in STANDARD:
            self.reject(message, reason)
        if self._may_complain(STATUS):
            self.report("ERROR", None, reason)

    def _may_complain(self, kind: str) -> bool:
        if is_due := self._ticks - self._complained_at.get(kind, -_TICKS_PER_MARK) >= _TICKS_PER_MARK:
            self._complained_at[kind] = self._ticks
        return is_due

    @contextmanager
    def _waiting_for_streams(self) -> Iterator[None]:
        """A stream that is stopped or full is no fault of the adapter's, which tries again for as long as it takes."""
        try:
            yield
        except (WriteError, UnavailableError) as error:
            reason, status = f"cannot emit: {error}", self.outputs.by_port.get(STATUS)
            # What was heard since the last mark may be lost, so nothing more is vouched for.
            self.outputs.by_port, self.outputs.pending = {}, []
            with suppress(Error):
                if status is not None and not self._is_dropping:
                    self.report("ERROR", None, reason, is_logged=False)
                    status.write(status.convert(self.outputs.pending.pop()[1]), None)
            raise ReconnectError(reason) from None


def as_text(message: Any) -> str:
    """Whatever it is, as text that a stream will take."""
    if isinstance(message, bytes | bytearray | memoryview):
        message = bytes(message[: 2 * _LONGEST_TEXT]).decode(errors="backslashreplace")
    return without_secrets(str(message))[:_LONGEST_TEXT].encode(errors="backslashreplace").decode()
