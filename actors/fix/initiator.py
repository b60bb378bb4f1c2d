"""Ties a session to an adapter's connection, timers and standard ports."""

from __future__ import annotations

import logging
from collections.abc import Callable
from time import time
from typing import TYPE_CHECKING

from tickplant.actors.fix.message import Fields, Message, shown
from tickplant.actors.fix.session import Session
from tickplant.actors.fix.settings import SessionSettings
from tickplant.storage.files import check_cursor_version

if TYPE_CHECKING:
    from tickplant.client.adapter import Adapter

_TICK_SECONDS = 0.2
_CURSOR_VERSION = 1
# A crash may lose the record of the last numbers used. One that is too high is mended by a gap fill; too low is fatal.
_SPARE_NUMBERS = 100


class Initiator:
    """Make one in the `connect` of an adapter that `has_handshake`.

    It calls the adapter's `connected` after the logon, `receive` with each application message or Reject, `reject`
    with what is garbled, `record_gap` for what is never resent, and `lose` when the session ends. `on_end` is told
    before `lose`, and `on_gap` after `record_gap`. Unless they are reset on logon, the session's numbers are kept as
    the cursor of the output `port`.
    """

    def __init__(
        self,
        adapter: Adapter,
        settings: SessionSettings,
        port: str,
        *,
        on_gap: Callable[[str], object] = lambda reason: None,
        on_end: Callable[[str], object] = lambda reason: None,
    ) -> None:
        self._adapter, self._on_gap, self._on_end = adapter, on_gap, on_end
        self._port = None if settings.reset_on_logon else port
        self._is_closing = False
        saved = adapter.cursor(self._port) if self._port else None
        check_cursor_version(saved, _CURSOR_VERSION, "the FIX session")
        _, next_in, next_out = saved or (_CURSOR_VERSION, 1, 1)
        self.session = Session(settings.terms(), self, next_in=next_in, next_out=next_out)
        self._connection = adapter.open(
            settings.host, settings.port, self._on_bytes, tls=settings.tls_context(), on_lost=self.session.end
        )
        adapter.every(_TICK_SECONDS, self._tick)
        self.session.start(time())

    def send(self, kind: str, fields: Fields) -> int:
        """Returns its MsgSeqNum."""
        return self.session.send(kind, fields, time())

    def close(self) -> None:
        """Logs out, for an adapter that is stopping."""
        self._is_closing = True
        self.session.log_out(time())
        self.session.end("stopped")

    def transmit(self, data: bytes) -> None:
        self._trace("sent", data)
        self._keep_numbers()
        self._connection.send(data)

    def on_logon(self) -> None:
        self._adapter.connected()

    def on_message(self, message: Message) -> None:
        self._trace("received", message.raw)
        self._adapter.receive(message)

    def on_garbled(self, text: str, reason: str) -> None:
        self._adapter.reject(text, reason)

    def on_gap(self, first: int, last: int, reason: str) -> None:
        reason = f"messages {first} to {last} are missing: {reason}"
        self._keep_numbers()
        self._adapter.record_gap(reason, first_id=first, last_id=last)
        self._on_gap(reason)

    def on_end(self, reason: str) -> None:
        self._keep_numbers()
        if not self._is_closing:
            self._on_end(reason)
            self._adapter.lose(reason)

    def _on_bytes(self, data: bytes) -> None:
        self._keep_numbers()
        # Closing a gap delivers all that was held behind it, which can take seconds.
        with self._adapter.busy():
            self.session.receive(data, time())

    def _tick(self) -> None:
        with self._adapter.busy():
            self.session.tick(time())

    def _keep_numbers(self) -> None:
        if self._port:
            self._adapter.emit(self._port, [], cursor=self._numbers)

    def _numbers(self) -> list[int]:
        session = self.session
        return [_CURSOR_VERSION, session.next_in, session.next_out + (0 if session.has_ended else _SPARE_NUMBERS)]

    def _trace(self, verb: str, raw: bytes) -> None:
        if self._adapter.log.isEnabledFor(logging.DEBUG):
            self._adapter.log.debug("%s %s", verb, self.session.masked(shown(raw)))
