"""Two ways for an adapter to hear its feed without blocking its loop: a TCP connection, and a thread."""

from __future__ import annotations

import os
import queue
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tickplant.supervision import host

if TYPE_CHECKING:
    import ssl

_CONNECT_SECONDS = _SEND_SECONDS = 10.0
_BYTES_PER_TURN = 256 << 10
_MESSAGES_WAITING = 1024

# Given a callback: whether the adapter is paused, in which case that is called when it is resumed.
Hold = Callable[[Callable[[], object]], bool]


class _Source:
    def __init__(self, descriptor: int, hold: Hold) -> None:
        self._descriptor, self._hold = descriptor, hold
        self._watch()

    def _watch(self) -> None:
        host.current().reactor.watch(self._descriptor, self._on_readable)

    def _on_readable(self) -> None:
        if self._hold(self._watch):
            host.current().reactor.unwatch(self._descriptor)
        else:
            self._read()

    def _read(self) -> None:
        raise NotImplementedError


class Connection(_Source):
    def __init__(
        self,
        address: tuple[str, int],
        tls: ssl.SSLContext | bool,
        on_bytes: Callable[[bytes], object],
        lose: Callable[[str], object],
        hold: Hold,
    ) -> None:
        self._on_bytes, self._lose, self._peer = on_bytes, lose, f"{address[0]}:{address[1]}"
        self._would_block: tuple[type[OSError], ...] = (BlockingIOError,)
        try:
            self._socket = socket.create_connection(address, _CONNECT_SECONDS)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if tls:
                import ssl  # Most actors never need it, and all would have to hold it.

                context = ssl.create_default_context() if tls is True else tls
                self._socket = context.wrap_socket(self._socket, server_hostname=address[0])
                self._would_block += (ssl.SSLWantReadError, ssl.SSLWantWriteError)
        except OSError as error:
            raise OSError(f"cannot connect to {self._peer}: {error.strerror or error}") from None
        self._socket.setblocking(False)
        super().__init__(self._socket.fileno(), hold)

    def send(self, data: bytes) -> None:
        """A peer that takes nothing for ten seconds counts as lost."""
        try:
            self._socket.settimeout(_SEND_SECONDS)
            with host.current().pulse:
                self._socket.sendall(data)
            self._socket.setblocking(False)
        except OSError as error:
            self._lose(f"cannot send to {self._peer}: {error.strerror or error}")

    def _read(self) -> None:
        parts, size, ending = [], 0, None
        try:
            # TLS gives one record at a time, and each whole, so nothing waits in it unseen.
            while size < _BYTES_PER_TURN and not ending:
                parts.append(self._socket.recv(_BYTES_PER_TURN))
                size, ending = size + len(parts[-1]), None if parts[-1] else f"{self._peer} closed the connection"
        except self._would_block:
            pass
        except OSError as error:
            ending = f"the connection to {self._peer} was lost: {error.strerror or error}"
        if size:
            self._on_bytes(b"".join(parts))
        if ending:
            self._lose(ending)


class Thread(_Source):
    """The thread waits while the adapter is behind, so the feed's own flow control holds."""

    def __init__(
        self, messages: Iterable[Any], receive: Callable[[Any], object], lose: Callable[[str], object], hold: Hold
    ) -> None:
        self._receive, self._lose = receive, lose
        self._queue: queue.Queue[tuple[Any, str | None]] = queue.Queue(_MESSAGES_WAITING)
        woken, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        super().__init__(woken, hold)
        threading.Thread(target=self._run, args=[messages], daemon=True).start()

    def _run(self, messages: Iterable[Any]) -> None:
        try:
            for message in messages:
                self._put(message, None)
            self._put(None, "the feed has ended")
        except Exception as error:
            self._put(None, f"the feed was lost: {type(error).__name__}: {error}")

    def _put(self, message: Any, ending: str | None) -> None:
        self._queue.put((message, ending))
        with suppress(BlockingIOError):
            os.write(self._wake, b"\0")

    def _read(self) -> None:
        os.read(self._descriptor, 1 << 16)
        for _ in range(self._queue.qsize()):
            message, ending = self._queue.get()
            self._receive(message) if ending is None else self._lose(ending)
