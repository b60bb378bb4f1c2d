"""ZeroMQ sockets, set up so that they neither drop a message nor deliver a stale one."""

import os
import struct
import weakref
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Any

import zmq
import zmq.backend
from zmq.utils import z85

from tickplant.project.node import parse_node_url
from tickplant.transport.frames import MAX_FRAME_BYTES, Body
from tickplant.transport.keys import KeyPair
from tickplant.transport.reactor import Reactor
from tickplant.tuples.errors import UnavailableError

DEFAULT_URL = "tcp://127.0.0.1:8011"
# One socket's share of a turn, so that a flood cannot starve timers and other sockets.
_MESSAGES_PER_TURN = 256
_BYTES_PER_TURN = 4 << 20
# Far above what credit and windows allow, so only a peer that breaks the protocol can reach it.
_HIGH_WATER_MARK = 100_000
_DO_NOT_WAIT, _MORE = int(zmq.DONTWAIT), int(zmq.SNDMORE)
# CURVE adds a command's name, a nonce and an authenticator to each frame.
_CURVE_BYTES = 64
_ZAP_ADDRESS = "inproc://zeromq.zap.01"
_EVENT = struct.Struct("=HI")
_HANDSHAKE_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)

# pyzmq's wrappers around these cost as much as the calls themselves.
_send: Any = zmq.backend.Socket.send
_receive: Any = zmq.backend.Socket.recv
_poll: Any = zmq.zmq_poll


class Loss(Enum):
    """How a connection ended."""

    GONE = auto()
    KEY_REFUSED = auto()
    # One end encrypts, and the other does not.
    MISMATCH = auto()
    # As a server does when it cannot read a greeting that was sealed for another key.
    HANDSHAKE_CUT = auto()


def parse_url(url: str) -> str:
    return parse_node_url(url).url


@cache
def this_host() -> str:
    """The same only for processes that share a kernel and a network, as two containers or namespaces do not."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/net")
    except OSError:
        return os.uname().nodename


def _open(kind: int) -> zmq.Socket[bytes]:
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context.instance()
    context.set(zmq.MAX_SOCKETS, 30_000)
    try:
        socket = context.socket(kind)
    except zmq.ZMQError as error:
        raise UnavailableError(f"cannot open a socket ({error}); close unused queries, or raise `ulimit -n`") from None
    socket.set(zmq.LINGER, 0)
    socket.set(zmq.MAXMSGSIZE, MAX_FRAME_BYTES + _CURVE_BYTES)
    socket.set(zmq.SNDHWM, _HIGH_WATER_MARK)
    socket.set(zmq.TCP_KEEPALIVE, 1)
    socket.set(zmq.TCP_KEEPALIVE_IDLE, 10)
    return socket


class Connection:
    """One attempt to reach one address. It never reconnects, since the new peer would get the old one's messages."""

    def __init__(
        self,
        reactor: Reactor,
        address: str,
        key: KeyPair | None,
        on_frame: Callable[[Body], None],
        on_lost: Callable[[Loss], None],
    ) -> None:
        self._reactor, self._on_frame, self._on_lost = reactor, on_frame, on_lost
        self._socket = _open(zmq.DEALER)
        self._socket.set(zmq.RECONNECT_IVL, 1 << 30)
        self._socket.set(zmq.IPV6, "[" in address)
        if key is not None and address.startswith("tcp:"):
            self._socket.set(zmq.CURVE_SERVERKEY, key.plant.encode())
            self._socket.set(zmq.CURVE_PUBLICKEY, key.public.encode())
            self._socket.set(zmq.CURVE_SECRETKEY, key.secret.encode())
        self._polled = [(self._socket, int(zmq.POLLIN))]
        self._monitor = self._socket.get_monitor_socket(
            zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED | _HANDSHAKE_FAILED, f"inproc://{os.urandom(12).hex()}"
        )
        self._finalizer = weakref.finalize(self, _close_in_order, self._socket, self._monitor, os.getpid())
        self._finalizer.atexit = False
        self._socket.connect(address)
        reactor.watch(self._socket, self._read)
        reactor.watch(self._monitor, self._lose)

    def send(self, frame: bytes) -> None:
        try:
            _send(self._socket, frame, _DO_NOT_WAIT)
        except zmq.Again:  # The connection broke in its handshake.
            self._reactor.soon(self._lose)

    def close(self) -> None:
        self._reactor.unwatch(self._socket)
        self._reactor.unwatch(self._monitor)
        self._finalizer()

    def _read(self) -> None:
        for _ in range(_MESSAGES_PER_TURN):
            if not self._finalizer.alive or not _poll(self._polled, 0):
                return
            self._on_frame(_receive(self._socket, _DO_NOT_WAIT, False).buffer)

    def _lose(self) -> None:
        while self._finalizer.alive and _poll(self._polled, 0):
            self._read()
        if self._finalizer.alive:
            self._on_lost(self._loss())

    def _loss(self) -> Loss:
        if not self._monitor.poll(0):
            return Loss.GONE
        event, detail = _EVENT.unpack(self._monitor.recv_multipart()[0])
        if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
            return Loss.KEY_REFUSED
        if (event, detail) == (zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL, zmq.PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH):
            return Loss.MISMATCH
        return Loss.HANDSHAKE_CUT if event & _HANDSHAKE_FAILED else Loss.GONE


def _close_in_order(socket: zmq.Socket[bytes], monitor: zmq.Socket[bytes], pid: int) -> None:
    if pid == os.getpid() and not socket.closed:
        # An event for a monitor that is already closed would block ZeroMQ's thread.
        socket.disable_monitor()
        monitor.close(0)
        socket.close(0)


class Listener:
    def __init__(self, reactor: Reactor, on_frame: Callable[[bytes, Body], None]) -> None:
        self._reactor, self._on_frame = reactor, on_frame
        self._socket = _open(zmq.ROUTER)
        self._socket.set(zmq.ROUTER_MANDATORY, 1)
        self._socket.set(zmq.BACKLOG, 1024)
        self._polled = [(self._socket, int(zmq.POLLIN))]
        self._zap: zmq.Socket[bytes] | None = None
        reactor.watch(self._socket, self._read)

    def encrypt(self, key: KeyPair, is_listed: Callable[[str], bool]) -> None:
        """What is bound from now on takes only CURVE, from listed keys. A process can have one such listener."""

        def answer() -> None:
            while zap.poll(0):
                version, number, _, _, _, mechanism, *shown = zap.recv_multipart()
                public = z85.encode(shown[0]) if mechanism == b"CURVE" else b""
                verdict = [b"200", b"OK", public] if is_listed(public.decode()) else [b"400", b"Unknown key", b""]
                zap.send_multipart([version, number, *verdict, b""])

        # ZeroMQ asks here about each handshake (RFC 27), and with no one to ask would let any key in.
        self._zap = zap = _open(zmq.REP)
        zap.bind(_ZAP_ADDRESS)
        self._reactor.watch(zap, answer)
        self._socket.set(zmq.CURVE_SERVER, 1)
        self._socket.set(zmq.CURVE_SECRETKEY, key.secret.encode())

    def key_of(self, frame: Body) -> str | None:
        """The public key of the peer that sent it, unless it came in the clear."""
        with suppress(zmq.ZMQError):
            return None if self._zap is None else str(frame.obj.get("User-Id"))  # type: ignore[union-attr]
        return None

    def bind_tcp(self, host: str, port: int) -> int:
        """Port 0 picks a free one."""
        self._socket.set(zmq.IPV6, ":" in host)
        try:
            self._socket.bind(f"tcp://{f'[{host}]' if ':' in host else host}:{port or '*'}")
        except zmq.ZMQError as error:
            reason = os.strerror(error.errno or 0)
            raise UnavailableError(f"cannot listen on {host}:{port} ({reason}); choose another with --port") from None
        return int(self._socket.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])

    def bind_tcp_within(self, host: str, ports: tuple[int, int] | None) -> int:
        if ports is None:
            return self.bind_tcp(host, 0)
        first, count = ports[0], ports[1] - ports[0] + 1
        # Processes that start together then seldom try the same ones.
        for offset in range(os.getpid(), os.getpid() + count):
            with suppress(UnavailableError):
                return self.bind_tcp(host, first + offset % count)
        raise UnavailableError(f"no port from {ports[0]} to {ports[1]} is free on {host}; widen actor-ports")

    def bind_ipc(self, path: str) -> None:
        self._socket.bind(f"ipc://{path}")

    def send(self, peer: bytes, frame: bytes) -> bool:
        """False if the peer has gone."""
        try:
            _send(self._socket, peer, _DO_NOT_WAIT | _MORE)
            _send(self._socket, frame, _DO_NOT_WAIT)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EHOSTUNREACH, zmq.EAGAIN):
                raise
            return False
        return True

    def discard_input(self) -> None:
        """A peer is known to have gone only once all that it sent has been read."""
        for _ in range(_MESSAGES_PER_TURN):
            if _poll(self._polled, 0):
                self._socket.recv_multipart()

    def close(self) -> None:
        for socket in filter(None, (self._socket, self._zap)):
            self._reactor.unwatch(socket)
            socket.close(0)

    def _read(self) -> None:
        size = 0
        for _ in range(_MESSAGES_PER_TURN):
            if size > _BYTES_PER_TURN or not _poll(self._polled, 0):
                return
            peer, frame = _receive(self._socket, _DO_NOT_WAIT), _receive(self._socket, _DO_NOT_WAIT, False)
            if frame.more:  # No peer of ours sends several frames.
                self._socket.recv_multipart()
                continue
            size += len(frame)
            self._on_frame(peer, frame.buffer)
